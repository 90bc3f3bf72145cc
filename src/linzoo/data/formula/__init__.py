"""From a formula and clean rows to X, y and their summary."""
