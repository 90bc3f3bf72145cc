"""One PyMC template per prior, and their parts: `parts`, `group_terms` and `joint_whitening`."""
