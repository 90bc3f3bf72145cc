"""Placing nodes over a density of unknown scale and shape, and knowing when that has failed."""
