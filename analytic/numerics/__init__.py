"""The numerics that the twins share."""
