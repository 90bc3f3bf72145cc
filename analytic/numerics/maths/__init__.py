"""Numerical methods that know nothing of regression."""
