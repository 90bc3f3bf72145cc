"""Regressions whose errors have covariance σ² V, where a few unknown parameters set V.

A node fixes those parameters. What is left is generalised least squares, which is conjugate.
"""
