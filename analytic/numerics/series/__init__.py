"""Regressions whose errors are a stationary AR(1) series, which may have gaps."""
