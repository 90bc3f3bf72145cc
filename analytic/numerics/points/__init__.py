"""Posteriors with no Gaussian block to integrate out. Each node fixes every parameter."""
