"""Linear combinations of the coefficients: contrasts, effects, and the lines behind predictions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from linzoo.analytic.numerics.arrays import Array, Indices, require_room
from linzoo.analytic.numerics.maths import student
from linzoo.analytic.numerics.parallel import blocks, thread_map
from linzoo.analytic.numerics.posterior import subsamples
from linzoo.analytic.numerics.posterior.components import BLOCK_NUMBERS, Components
from linzoo.analytic.numerics.posterior.marginals import Distribution, student_mixture
from linzoo.analytic.numerics.posterior.weighted import Mixture, with_variances

type Which = slice | Indices

# Marginals that are found together hold about this many locations.
MARGINAL_NUMBERS = 2_000_000


@dataclass(frozen=True, eq=False)
class Combinations:
    """The distribution of matrix @ θ + shift. Row i also gets noise of variance σ² · noise[i].

    In each component a row is a t, so over the mixture it is a mixture of them.
    """

    mixture: Mixture
    matrix: Array
    noise: Array
    shift: Array | None = None

    @staticmethod
    def of(mixture: Mixture, matrix: ArrayLike) -> "Combinations":
        """Without noise, from a copy of a caller's matrix."""
        rows = np.array(matrix, dtype=float, ndmin=2)
        if rows.shape[1:] != (mixture.size,):
            raise ValueError(
                f"Each combination needs a weight for each of the {mixture.size} coefficients, "
                f"intercept first; got an array of shape {rows.shape}."
            )
        if not np.isfinite(rows).all():
            raise ValueError("The weights of a combination must be finite.")
        return Combinations(mixture, rows, np.zeros(len(rows)))

    def __len__(self) -> int:
        return len(self.matrix)

    def shifted(self, shift: Array) -> Self:
        """With a known number added to each row."""
        return replace(self, shift=shift)

    def _shift(self, which: Which) -> Array | float:
        return 0.0 if self.shift is None else self.shift[which]

    def rows(self, which: Which) -> Array:
        """Some of the combinations, with one column for each coefficient."""
        return self.matrix[which]

    @property
    def tolerance(self) -> float:
        """The share of an sd by which a quantile may differ from the whole mixture's."""
        return 0.0

    @property
    def mean(self) -> Array:
        mean: Array = self.table([])[0]
        return mean

    @property
    def sd(self) -> Array:
        sd: Array = self.table([])[1]
        return sd

    @property
    def variance(self) -> Array:
        return self.sd**2

    @property
    def cov(self) -> Array:
        require_room("The covariance matrix", len(self) ** 2, "Use variance, or fewer rows.")
        covariance = self.mixture.covariance(np.nan_to_num(self.rows(slice(None))))
        covariance[np.diag_indices(len(self))] += self.mixture.noise_variance * self.noise
        return with_variances(covariance, self.variance)

    def quantiles(self, probabilities: ArrayLike) -> Array:
        """One row per combination and one column per probability."""
        return self.table(probabilities)[2:].T

    def marginal(self, row: int) -> Distribution:
        return next(self.marginals(np.array([row])))

    def marginals(self, rows: Indices) -> Iterator[Distribution]:
        """Rows are projected together, since a component may have to be factorised each time."""
        components, weights = self.mixture.components, self.mixture.weights
        for block in blocks(len(rows), MARGINAL_NUMBERS // len(components)):
            locs, scales = self.location_and_scale(components, rows[block])
            for loc, scale, tail in zip(locs, scales, self.tail_indices[rows[block]], strict=True):
                yield student_mixture(loc, scale, weights, components.df, float(tail))

    def probability_positive(self) -> Array:
        components, weights = self.mixture.components, self.mixture.weights

        def of_block(block: slice) -> Array:
            loc, scale = self.location_and_scale(components, block)
            # With no spread, as in a subset that leaves a slope out, zero is not above zero.
            z = np.divide(loc, scale, out=np.where(loc > 0, np.inf, -np.inf), where=scale > 0)
            return np.asarray(student.cdf(z, components.df) @ weights)

        return np.concatenate(components.map_rows(of_block, len(self))).clip(0, 1)

    def mean_errors(self) -> Array | None:
        """The Monte Carlo error of each mean, or None if no Markov chain lies behind them."""
        errors = self.mixture.chain_errors(self.rows(slice(None)))
        return None if errors is None else np.where(self.tail_indices > 2, errors, np.nan)

    def table(self, probabilities: ArrayLike) -> Array:
        """Rows of means, sds and then each quantile. A combination with a NaN gives NaN."""
        levels, components = np.asarray(probabilities, dtype=float), self.mixture.components
        table = np.empty((2 + len(levels), len(self)))
        if components.quick_variances:
            parts = blocks(len(self), BLOCK_NUMBERS // self.mixture.size)
            # What all rows share is worked out first, in this thread, where Ctrl-C can stop it.
            self.mixture.variances(np.zeros((0, self.mixture.size)))
            thread_map(partial(self._fill_as_one_t, table, levels), parts)
            if len(components) > 1 and len(levels):
                self._fill_quantiles(table, levels)
        else:
            components.map_rows(partial(self._fill_by_projecting, table, levels), len(self))
        return self._without_missing_moments(table)

    def _without_missing_moments(self, table: Array) -> Array:
        tails = self.tail_indices
        if tails.min(initial=np.inf) <= 2:
            table[1, (tails <= 2) & ~np.isnan(table[1])] = np.inf
            table[0, tails <= 1] = np.nan
        return table

    @cached_property
    def tail_indices(self) -> Array:
        """The moments of a row exist below this order."""
        tails, components = self.mixture.tails, self.mixture.components
        if tails.all_alike(components):
            return np.broadcast_to(tails.noise, len(self))
        indices = np.empty(len(self))
        for block in blocks(len(self), BLOCK_NUMBERS // self.mixture.size):
            indices[block] = tails.of_rows(components, *self._split(self.rows(block), block))
        return indices

    def location_and_scale(self, components: Components, which: Which) -> tuple[Array, Array]:
        """The t parameters of some combinations (rows) in each component (columns)."""
        rows = self.rows(which)
        pulled, gaussian = self._split(rows, which)
        loc, variance = components.project(pulled)
        loc += (rows @ self.mixture.problem.base + self._shift(which))[:, None]
        variance += gaussian[:, None]
        variance *= components.scale_squared
        return loc, np.sqrt(variance, out=variance)

    def _split(self, rows: Array, which: Which) -> tuple[Array, Array]:
        """The rows in terms of γ, and the variance of the rest in units of σ²."""
        problem = self.mixture.problem
        return problem.lift.pull(rows), self.mixture.flat_variances(rows) + self.noise[which]

    def _fill_as_one_t(self, table: Array, levels: Array, block: slice) -> None:
        """Means and sds, and the quantiles of the t that has them: exact for one component."""
        mixture, rows, df = self.mixture, self.rows(block), self.mixture.components.df
        variance = mixture.variances(rows) + mixture.noise_variance * self.noise[block]
        mean, sd = (
            rows @ mixture.centre + self._shift(block),
            np.sqrt(variance, out=table[1, block]),
        )
        mean[np.isnan(sd)] = np.nan
        sd[np.isnan(mean)] = np.nan
        table[0, block] = mean
        standard = student.quantile(levels, df) * student.scale_per_sd(df)
        np.add(mean, standard[:, None] * sd, out=table[2:, block])

    def _fill_by_projecting(self, table: Array, levels: Array, block: slice) -> None:
        """Everything in one pass, for components whose variances alone would cost as much."""
        components, weights = self.mixture.components, self.mixture.weights
        loc, scale = self.location_and_scale(components, block)
        table[:, block] = student.describe_mixtures(levels, loc, scale, weights, components.df)

    def _fill_quantiles(self, table: Array, levels: Array) -> None:
        """Give each row more components until they meet the tolerance, and at last all."""
        waiting = np.flatnonzero(table[1] > 0)
        if self.tolerance > 0 and len(waiting):
            allowed = self.tolerance / self._sensitivity(levels, table[1])
            for size in subsamples.sizes(len(self.mixture.weights)):
                if len(waiting):
                    sample = self.mixture.subsample(size)
                    waiting = self._fill_from_sample(table, levels, waiting, sample, allowed)
        if len(waiting) == 0:
            return
        components, weights = self.mixture.weighty(levels)

        def fill(block: slice) -> None:
            loc, scale = self.location_and_scale(components, waiting[block])
            quantiles = student.mixture_quantiles(levels, loc, scale, weights, components.df)[0]
            table[2:, waiting[block]] = quantiles.T

        components.map_rows(fill, len(waiting))

    def _sensitivity(self, levels: Array, sd: Array) -> Array:
        """Of each row's quantiles to the components that a sample leaves out."""
        mixture, reach = self.mixture, np.full(len(self), np.inf)
        if np.minimum(levels, 1 - levels).min() < subsamples.FAR_TAIL:
            of_shrunk, of_noise = mixture.largest_departures
            noise = mixture.noise_variance * self.noise
            noise_share = np.divide(noise, sd**2, out=np.zeros(len(sd)), where=sd > 0)
            reach = (1 - noise_share) * of_shrunk + of_noise
        return subsamples.sensitivity(levels, mixture.components.df, reach)

    def _fill_from_sample(
        self, table: Array, levels: Array, waiting: Indices, sample: Components, allowed: Array
    ) -> Indices:
        """Fill the rows for which the sample is enough, and return the others."""

        def fill(block: slice) -> Indices:
            which = waiting[block]
            mean, sd = table[0, which, None], table[1, which, None]
            loc, scale = self.location_and_scale(sample, which)
            loc -= mean
            loc /= sd
            scale /= sd * student.scale_per_sd(sample.df)
            settled, standard = subsamples.matched_quantiles(
                levels, loc, scale, sample.df, allowed[which]
            )
            table[2:, which[settled]] = (mean[settled] + sd[settled] * standard).T
            return which[~settled]

        return np.concatenate(sample.map_rows(fill, len(waiting)))
