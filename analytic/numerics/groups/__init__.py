"""The multilevel twin: the prior on the group effects, their posterior, and predictions."""
