"""One PyMC template per prior, and in `parts` what they share."""
