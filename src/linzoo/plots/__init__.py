"""Figures. Each function returns a matplotlib Figure, labelled in the data's names."""
