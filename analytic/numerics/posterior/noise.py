"""The distribution of a response around its mean, given a draw of the parameters."""

import numpy as np
from scipy import special

from linzoo.analytic.numerics.arrays import LOG_2PI, Array
from linzoo.analytic.numerics.posterior.parameters import Draws
from linzoo.analytic.numerics.summary.rows import Covariates


class Noise:
    """Row i's noise is N(0, σ²/weights[i]). A model with other noise overrides these methods.

    Results have the draws' leading axes, then one entry for each row.
    """

    @property
    def has_variance(self) -> bool:
        return True

    def scale(self, draws: Draws, rows: Covariates) -> Array:
        sigma = draws["sigma"][..., None]
        scale = sigma if rows.weights is None else sigma / np.sqrt(rows.weights)
        return np.broadcast_to(scale, (*sigma.shape[:-1], len(rows)))

    def variance(self, draws: Draws) -> Array:
        """Of an average row of weight one, for each draw."""
        return draws["sigma"] ** 2

    def draw(self, draws: Draws, rows: Covariates, rng: np.random.Generator) -> Array:
        scale = self.scale(draws, rows)
        noise = rng.standard_normal(scale.shape)
        noise *= scale
        return noise

    def log_density(self, residuals: Array, draws: Draws, rows: Covariates) -> Array:
        scale = self.scale(draws, rows)
        density: Array = -((residuals / scale) ** 2 + LOG_2PI) / 2 - np.log(scale)
        return density

    def log_density_in_turn(self, residuals: Array, draws: Draws, rows: Covariates) -> Array:
        """Of each row given those before it, so that these add up to the likelihood."""
        return self.log_density(residuals, draws, rows)

    def cdf(self, residuals: Array, draws: Draws, rows: Covariates) -> Array:
        return special.ndtr(residuals / self.scale(draws, rows))
