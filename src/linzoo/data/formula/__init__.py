"""From a formula and clean rows to X and y."""
