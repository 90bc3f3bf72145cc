"""The numerics of the automatic twin, which know a model only through its log density."""
