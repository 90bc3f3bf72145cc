"""The cross-check: a calibrated test of a sampler or a model against the twin."""
