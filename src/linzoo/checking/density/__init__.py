"""The test of a PyMC model's log density against a twin's. It needs no draws."""
