"""One self-contained PyMC template per prior. Each file can be copied out on its own."""
