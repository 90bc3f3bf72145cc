"""The automatic twin: any PyMC model's posterior and evidence, with no Markov chain."""
