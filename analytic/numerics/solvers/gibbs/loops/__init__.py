"""The compiled part of the sampler. `sweep` is the place to start."""
