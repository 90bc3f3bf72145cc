"""Adaptive quasi-Monte Carlo importance sampling, for more dimensions than a grid can cover."""
