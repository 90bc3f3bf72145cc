"""New rows, each with its own spread at each node."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from linzoo.analytic.numerics.arrays import Array, require_room, row_squares
from linzoo.analytic.numerics.errors import warn
from linzoo.analytic.numerics.generalised.components import Triangles
from linzoo.analytic.numerics.generalised.prediction import Decorrelated
from linzoo.analytic.numerics.parallel import blocks
from linzoo.analytic.numerics.posterior.combinations import Which
from linzoo.analytic.numerics.posterior.components import BLOCK_NUMBERS
from linzoo.analytic.numerics.posterior.weighted import with_variances
from linzoo.analytic.numerics.spread.reach import NO_VARIANCE, TailsInReach, capped
from linzoo.analytic.numerics.spread.variances import MAX_LOG_VARIANCE, RowVariances

# A row's variance is well within the nodes' reach if its log has a smaller posterior sd than this.
SAFE_LOG_SD = 0.5
# A quantile this many times σ may owe its size to the cut-off in the variances.
OVERFLOW = np.exp(MAX_LOG_VARIANCE / 2 - 10)


@dataclass(frozen=True, eq=False, kw_only=True)
class WithOwnSpread(Decorrelated):
    """Row i's noise has the variance σ² · noise[i] · exp(2 zᵀγ), with z from spread[i]."""

    variances: RowVariances
    tails: TailsInReach
    spread: Array

    @property
    def inputs(self) -> list[Array]:
        return [self.matrix, self.spread]

    def _noise_at(self, points: Array, which: Which) -> Array:
        """Rows by nodes, in units of σ²."""
        own, _ = self.posterior.regression.split(points)
        return np.asarray(self.variances.of_rows(self.spread[which], own) * self.noise[which, None])

    def location_and_variance(self, components: Triangles, which: Which) -> tuple[Array, Array]:
        loc, variance = components.project(self.matrix[which])
        loc += np.reshape(self._shift(which), (-1, 1))
        variance += self._noise_at(components.points, which)
        return loc, variance

    @cached_property
    def _beyond(self) -> Array:
        """Whether each row's variance is out of the nodes' reach."""
        components, weights = self.posterior.components, self.posterior.weights
        suspect = np.ones(len(self), dtype=bool)
        if not self.tails.coefficients_beyond.any():
            scaling = self.variances.scaling
            gammas = scaling.gammas(self.posterior.regression.split(components.points)[0])
            root = np.linalg.qr((gammas - weights @ gammas) * np.sqrt(weights)[:, None], "r")
            squares = row_squares(2 * scaling.standardised(self.spread) @ root.T)
            suspect = (squares > SAFE_LOG_SD**2) & (self.noise > 0)
        rows, beyond = np.flatnonzero(suspect), np.zeros(len(self), dtype=bool)
        for block in blocks(len(rows), BLOCK_NUMBERS // len(components)):
            _, variances = self.location_and_variance(components, rows[block])
            # A row that is cut off at every node looks the same at them all.
            overflows = variances @ weights > OVERFLOW**2
            beyond[rows[block]] = self.tails.beyond(variances) | overflows
        return beyond

    @cached_property
    def tail_indices(self) -> Array:
        return capped(super().tail_indices, self._beyond)

    def _table(self, probabilities: ArrayLike) -> Array:
        mixture, table = self.mixture, np.empty((2, len(self)))
        if np.size(probabilities):
            table = super().table(probabilities)
            table[2:][np.abs(table[2:]) > OVERFLOW * np.sqrt(mixture.noise_variance)] *= np.inf
        # Quantiles may stop at some of the nodes. Moments are cheap enough to take them all.
        table[1] = np.sqrt(mixture.variances(self.matrix) + self._mean_noise)
        table[0] = self.matrix @ mixture.centre + self._shift(slice(None))
        table[0, np.isnan(table[1])] = np.nan
        return self._without_missing_moments(table)

    def quantiles(self, probabilities: ArrayLike) -> Array:
        return self._table(probabilities)[2:].T

    def table(self, probabilities: ArrayLike) -> Array:
        table = self._table(probabilities)
        if count := int((self._beyond & (self.tail_indices == NO_VARIANCE)).sum()):
            ends = (
                "intervals overflow too"
                if np.isinf(table[2:]).any()
                else "intervals are approximate"
            )
            warn(
                f"The spread is so uncertain in {count:,} of these rows that the sd is too large "
                f"to compute, and is given as inf; the {ends}. They lie far from the data in the "
                "spread columns, or in a level with few rows."
            )
        return table

    @cached_property
    def _mean_noise(self) -> Array:
        """Over the nodes, so it is finite even where the posterior's is not."""
        if not self.noise.any():
            return np.zeros(len(self))
        components = self.posterior.components
        weights = self.posterior.weights * components.noise_variance
        parts = blocks(len(self), BLOCK_NUMBERS // len(components))
        means = [self._noise_at(components.points, block) @ weights for block in parts]
        return np.concatenate([np.zeros(0), *means])

    @property
    def noise_variance(self) -> Array:
        missing = (self.tail_indices <= NO_VARIANCE) & (self._mean_noise > 0)
        return np.where(missing, np.inf, self._mean_noise)

    @property
    def cov(self) -> Array:
        require_room("The covariance matrix", len(self) ** 2, "Use variance, or fewer rows.")
        covariance = self.mixture.covariance(np.nan_to_num(self.matrix))
        covariance[np.diag_indices(len(self))] += np.nan_to_num(self._mean_noise)
        return with_variances(covariance, self.variance)

    def _draw_means(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        draws, points = self.posterior.draw_with_nodes(n, rng)
        scales = np.sqrt(self.variances.of_rows(self.spread, points).T) * draws["sigma"][:, None]
        return self.posterior.coefficients(draws) @ self.matrix.T, scales

    def decorrelate(self, components: Triangles, responses: Array) -> tuple[Array, Array, Array]:
        return self.matrix, responses, self._noise_at(components.points, slice(None)).T
