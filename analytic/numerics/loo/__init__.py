"""Leave-one-out prediction without refits."""
