"""The test of any draws against any twin. It loads no PyMC."""
