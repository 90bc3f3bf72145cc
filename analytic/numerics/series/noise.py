"""A series of errors, given a draw of σ and ρ."""

from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics.arrays import LOG_2PI, Array
from linzoo.analytic.numerics.posterior.noise import Noise
from linzoo.analytic.numerics.posterior.parameters import Draws
from linzoo.analytic.numerics.series.decay import Decay, between, gaps_before
from linzoo.analytic.numerics.summary.rows import Covariates


@dataclass(frozen=True, eq=False)
class SeriesNoise(Noise):
    """`scale` and `cdf` are those of one error alone. `rho` is None if the draws have it."""

    rho: float | None

    def _rho(self, draws: Draws) -> Array:
        return draws["rho"] if self.rho is None else np.full(np.shape(draws["sigma"]), self.rho)

    def _decay(self, draws: Draws, rows: Covariates) -> Decay:
        return Decay.over(gaps_before(rows.times, len(rows)), np.arctanh(self._rho(draws)))

    def variance(self, draws: Draws) -> Array:
        rho = self._rho(draws)
        return np.asarray(draws["sigma"] ** 2 / ((1 - rho) * (1 + rho)))

    def scale(self, draws: Draws, rows: Covariates) -> Array:
        return super().scale({"sigma": np.sqrt(self.variance(draws))}, rows)

    def draw(self, draws: Draws, rows: Covariates, rng: np.random.Generator) -> Array:
        decay = self._decay(draws, rows)
        sds = draws["sigma"][..., None] * np.sqrt(decay.variance)
        return decay.series(sds * rng.standard_normal(sds.shape))

    def log_density(self, residuals: Array, draws: Draws, rows: Covariates) -> Array:
        """Of each given all the others, as leave-one-out needs. Their sum is no likelihood."""
        gaps = gaps_before(rows.times, len(rows))
        # Rolling makes the two ends neighbours, but across an infinite gap.
        left, right, variance = between(gaps, np.roll(gaps, -1), np.arctanh(self._rho(draws)))
        centres = left * np.roll(residuals, 1, axis=-1) + right * np.roll(residuals, -1, axis=-1)
        return _log_normal(residuals - centres, variance, draws)

    def log_density_in_turn(self, residuals: Array, draws: Draws, rows: Covariates) -> Array:
        decay = self._decay(draws, rows)
        innovations = residuals - decay.kept * np.roll(residuals, 1, axis=-1)
        return _log_normal(innovations, decay.variance, draws)


def _log_normal(errors: Array, relative_variance: Array, draws: Draws) -> Array:
    variance = relative_variance * draws["sigma"][..., None] ** 2
    return np.asarray(-(errors**2 / variance + np.log(variance) + LOG_2PI) / 2)
