"""Grouping factors: their labels, the order of their levels, and their saved summaries."""
