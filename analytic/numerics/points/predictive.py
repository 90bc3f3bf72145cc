"""New rows under weighted points: each is a mixture, over the points, of the model's noise."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices, log_sum_exp, require_room
from linzoo.analytic.numerics.errors import ConvergenceWarning, warn
from linzoo.analytic.numerics.parallel import blocks
from linzoo.analytic.numerics.points.combinations import PointCombinations
from linzoo.analytic.numerics.points.noisy import NoisyRow, noisy_quantiles
from linzoo.analytic.numerics.posterior.components import BLOCK_NUMBERS
from linzoo.analytic.numerics.posterior.distribution import Distribution
from linzoo.analytic.numerics.posterior.predictive import Predictive
from linzoo.analytic.numerics.summary.rows import Covariates

# A bin is narrower than the Monte Carlo error of a quantile.
BINS, BINS_PER_SD = 800, 100


@dataclass(frozen=True, eq=False)
class PointPredictive(PointCombinations, Predictive):
    """Row i's noise is √noise[i] times that of a row of weight one. All rows have some, or none."""

    @property
    def noise_variance(self) -> Array:
        if self.mixture.tails.response > 2:
            return super().noise_variance
        return np.where(self.noise > 0, np.inf, 0.0)

    def marginal(self, row: int) -> Distribution:
        if not self.noise[row]:
            return super().marginal(row)
        which = np.array([row])
        mean, sd = self.centres(which)[0], self._one(row).sd[0]
        spread = np.sqrt(self.noise[row])
        tail_index = float(self.tail_indices[row])
        return NoisyRow(self.mixture, mean, self.offsets(which)[0], spread, sd, tail_index)

    def _one(self, row: int) -> "PointPredictive":
        return replace(self, matrix=self.matrix[[row]], noise=self.noise[[row]], shift=None)

    def _centred_quantiles(self, levels: Array, which: Indices) -> Array:
        if not self.noise.any():
            of_block = partial(self._binned_quantiles, levels, which)
            return np.hstack(self.mixture.components.map_rows(of_block, len(which)))
        spreads = np.sqrt(self.noise[which])
        rows = self.rows(which) / spreads[:, None]
        return np.array([spreads * noisy_quantiles(self.mixture, rows, each) for each in levels])

    def _binned_quantiles(self, levels: Array, waiting: Indices, block: slice) -> Array:
        """From a histogram of each row's values, which is ten times as quick as sorting them."""
        which, posterior = waiting[block], self.mixture
        rows, each = self.rows(which), np.arange(len(which))
        widths = np.sqrt(posterior.variances(rows)) / BINS_PER_SD
        places = rows / widths[:, None] @ posterior.offsets.T
        np.clip(places, -BINS / 2, BINS / 2 - 1, out=places)
        places += BINS * (each[:, None] + 0.5)
        weights = np.tile(posterior.weights, len(which))
        totals = np.bincount(places.astype(np.intp).ravel(), weights, BINS * len(which))
        masses = totals.reshape(-1, BINS)
        below = masses.cumsum(axis=1)
        wanted = np.append(levels, [0.25, 0.75])[:, None]
        bins = np.minimum((below < wanted[:, :, None]).sum(axis=2), BINS - 1)
        inside = 1 - (below[each, bins] - wanted) / masses[each, bins]
        quantiles = ((bins + inside - BINS / 2) * widths)[:-2]
        # Heavy tails inflate the sd, and leave the bins too wide.
        poor = (bins[-1] - bins[-2] < BINS_PER_SD / 2) | (bins % (BINS - 1) == 0).any(axis=0)
        if poor.any():
            quantiles[:, poor] = super()._centred_quantiles(levels, which[poor])
        return np.asarray(quantiles)

    def rvs(
        self, size: int | None = None, random_state: int | np.random.Generator | None = None
    ) -> Array:
        n, rng = 1 if size is None else size, np.random.default_rng(random_state)
        require_room(f"{n:,} draws of {len(self):,} rows", n * len(self), "Ask for fewer.")
        posterior, order = self.mixture, rng.permutation(n)
        draws = {name: values[order] for name, values in posterior.draw(n, rng).items()}
        values = posterior.noise.draw(draws, Covariates(self.matrix), rng)
        values *= np.sqrt(self.noise)
        values += posterior.line(posterior.coefficients(draws), self.matrix)
        values += self._shift(slice(None))
        return values[0] if size is None else values

    def _log_densities(self, responses: Array) -> Array:
        posterior, gaps = self.mixture, responses - self.centres(slice(None))
        densities, doubtful = np.empty(len(gaps)), False
        for k, gap in enumerate(gaps):
            terms = np.log(posterior.weights)
            for block in blocks(len(self), BLOCK_NUMBERS // len(terms)):
                rows = Covariates(self.matrix[block], 1 / self.noise[block])
                residuals = gap[block] - self.offsets(block).T
                terms += posterior.noise.log_density(residuals, posterior.scales, rows).sum(axis=1)
            densities[k] = log_sum_exp(terms)
            if np.isfinite(densities[k]) and len(self) > 1 and not doubtful:
                doubtful = len(posterior.uncovered(np.exp(terms - densities[k])[None])) > 0
        if doubtful:
            warn(
                "These rows say so much that a few nodes carry their joint density, which is "
                "unreliable. Take the rows one by one, or the change in evidence on update().",
                ConvergenceWarning,
            )
        return densities
