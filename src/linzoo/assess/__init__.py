"""Judging a fit: predictive checks, leave-one-out and comparison."""
