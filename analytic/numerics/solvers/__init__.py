"""The ways to place a mixture's components."""
