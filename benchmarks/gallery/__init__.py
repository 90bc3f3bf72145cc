"""PyMC models as people write them, for testing and timing `lz.twin`."""
