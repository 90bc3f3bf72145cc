"""Reading a PyTensor graph: its values at many points, and its degree as a polynomial."""
