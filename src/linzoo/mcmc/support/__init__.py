"""Where a model's transforms let its variables go, and what that does to its evidence."""
