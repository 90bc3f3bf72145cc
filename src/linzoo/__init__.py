"""Bayesian linear regression: PyMC templates beside their exact twins."""
