"""Regression with Student-t noise: its density, its modes, and when it has no posterior."""
