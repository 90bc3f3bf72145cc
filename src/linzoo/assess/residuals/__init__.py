"""Held-out residuals, their statistics, and how those are distributed if the model is right."""
