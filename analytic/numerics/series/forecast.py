"""The rows that follow a series."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linzoo.analytic.numerics.arrays import Array, require_room
from linzoo.analytic.numerics.generalised.components import Triangles
from linzoo.analytic.numerics.generalised.prediction import Decorrelated
from linzoo.analytic.numerics.parallel import blocks
from linzoo.analytic.numerics.posterior.combinations import Which
from linzoo.analytic.numerics.posterior.components import BLOCK_NUMBERS
from linzoo.analytic.numerics.posterior.weighted import with_variances
from linzoo.analytic.numerics.series.autocorrelation import Autocorrelation
from linzoo.analytic.numerics.series.decay import Decay, gaps_before
from linzoo.analytic.numerics.series.neighbours import Neighbours


@dataclass(frozen=True, eq=False, kw_only=True)
class Forecast(Decorrelated):
    """Rows without `times` are far from the data and from each other, so their noise is stationary.

    A row among the data's own times is conditioned on both sides, and has no joint distribution.
    """

    covariance: Autocorrelation
    neighbours: Neighbours
    times: Array | None

    def _centres(self, components: Triangles, which: Which) -> tuple[Array, Array, Array]:
        t = self.covariance.atanh_rho(components.points)
        return self.neighbours.take(which).centres(self.matrix[which], components, t)

    def location_and_variance(self, components: Triangles, which: Which) -> tuple[Array, Array]:
        loc, variance, noise = self._centres(components, which)
        loc += np.reshape(self._shift(which), (-1, 1))
        return loc, variance + noise * self.noise[which, None]

    @property
    def noise_variance(self) -> Array:
        if self.posterior.tails.noise <= 2:
            return np.full(len(self), np.inf)
        components = self.posterior.components
        weights = self.posterior.weights * components.noise_variance
        parts = blocks(len(self), BLOCK_NUMBERS // len(components))
        means = [self._centres(components, block)[2] @ weights for block in parts]
        return np.concatenate([np.zeros(0), *means])

    @cached_property
    def _gaps(self) -> Array:
        """From each row back to the one before it, and from the first to the data's last."""
        gaps = gaps_before(self.times, len(self), self.covariance.steps.last_time[0])
        if np.any(gaps <= 0):
            raise ValueError("A joint forecast needs rising times, all after the data's.")
        return gaps

    @property
    def _last(self) -> Array:
        return np.asarray(self.neighbours.known[-1])

    @property
    def cov(self) -> Array:
        require_room("The covariance matrix", len(self) ** 2, "Use variance, or fewer rows.")
        components, weights = self.posterior.components, self.posterior.weights
        t, matrix = self.covariance.atanh_rho(components.points), np.nan_to_num(self.matrix)
        ahead = Decay.over(np.cumsum(self._gaps), t)
        sizes = (weights * components.noise_variance)[:, None]

        # Two rows share the earlier one's noise, decayed over the lag between them.
        covariance = np.diag((sizes * ahead.variance).sum(axis=0))
        if self.times is not None:
            earlier, later = np.triu_indices(len(self), 1)
            lags, places = np.unique(self.times[later] - self.times[earlier], return_inverse=True)
            shared = (sizes * ahead.variance).T @ Decay.over(lags, t).kept
            covariance[earlier, later] = covariance[later, earlier] = shared[earlier, places]

        def along(vectors: Array) -> Array:
            return np.asarray(vectors @ matrix.T - ahead.kept * (vectors @ self._last[:-1, None]))

        loc = along(components.means()) + ahead.kept * self._last[-1]
        loc -= weights @ loc
        covariance += loc.T @ (weights[:, None] * loc)
        for column in range(self.posterior.size):
            root = along(components.roots[:, :, column])
            covariance += root.T @ (sizes * root)
        return with_variances(covariance, self.variance)

    def _draw_means(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """The noise is drawn here too, so none is left to add row by row."""
        draws, points = self.posterior.draw_with_nodes(n, rng)
        coefficients = self.posterior.coefficients(draws)
        decay = Decay.over(self._gaps, self.covariance.atanh_rho(points))
        innovations = rng.standard_normal((n, len(self))) * np.sqrt(decay.variance)
        innovations *= draws["sigma"][:, None]
        residual = self._last[-1] - coefficients @ self._last[:-1]
        innovations[:, :1] += decay.kept[:, :1] * residual[:, None]
        return coefficients @ self.matrix.T + decay.series(innovations), np.zeros(n)

    def decorrelate(self, components: Triangles, responses: Array) -> tuple[Array, Array, Array]:
        decay = Decay.over(self._gaps, self.covariance.atanh_rho(components.points))
        last = np.append(self._last[:-1], np.full(responses.shape[1], self._last[-1]))
        rows = np.vstack([last, np.hstack([self.matrix, responses])])
        innovations = np.diff(rows, axis=0) + decay.lost[:, :, None] * rows[:-1]
        matrix, responses = np.split(innovations, [self.posterior.size], axis=2)
        return matrix, responses, decay.variance
