"""The sampled side of a pair. Only this package and the templates import PyMC."""
