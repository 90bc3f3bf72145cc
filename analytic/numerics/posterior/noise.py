"""The distribution of a response around its mean, given a draw of the parameters."""

import numpy as np
from scipy import special

from linzoo.analytic.numerics.arrays import LOG_2PI, Array
from linzoo.analytic.numerics.posterior.parameters import Draws


class Noise:
    """Row i's noise is N(0, σ²/weights[i]). A model with other noise overrides these methods.

    Results have the draws' leading axes, then one entry for each row of X.
    """

    def scale(self, draws: Draws, X: Array, weights: Array | None) -> Array:
        sigma = draws["sigma"][..., None]
        scale = sigma if weights is None else sigma / np.sqrt(weights)
        return np.broadcast_to(scale, (*sigma.shape[:-1], len(X)))

    def variance(self, draws: Draws) -> Array:
        """Of a row of weight one, for each draw."""
        return draws["sigma"] ** 2

    def draw(
        self, draws: Draws, X: Array, weights: Array | None, rng: np.random.Generator
    ) -> Array:
        scale = self.scale(draws, X, weights)
        noise = rng.standard_normal(scale.shape)
        noise *= scale
        return noise

    def log_density(self, residuals: Array, draws: Draws, X: Array, weights: Array | None) -> Array:
        scale = self.scale(draws, X, weights)
        density: Array = -((residuals / scale) ** 2 + LOG_2PI) / 2 - np.log(scale)
        return density

    def cdf(self, residuals: Array, draws: Draws, X: Array, weights: Array | None) -> Array:
        return special.ndtr(residuals / self.scale(draws, X, weights))
