"""A model's log density and gradient as machine code, which is kept on disk."""
