"""Placing nodes over a few parameters, for any model: a grid, or importance sampling."""
