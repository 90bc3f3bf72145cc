"""Leaving rows out of a posterior over nodes, whose errors have a covariance of their own."""
