"""The average over some subsets as a mixture, and its error if they are only a sample."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from linzoo.analytic.numerics.arrays import Array, Indices, log_sum_exp, row_squares
from linzoo.analytic.numerics.maths import student
from linzoo.analytic.numerics.parallel import blocks
from linzoo.analytic.numerics.posterior.combinations import Combinations
from linzoo.analytic.numerics.posterior.components import BLOCK_NUMBERS, Components
from linzoo.analytic.numerics.posterior.tails import Tails
from linzoo.analytic.numerics.posterior.weighted import Mixture
from linzoo.analytic.numerics.streams import Stream
from linzoo.analytic.numerics.subsets.components import LeastSquares, Subsets
from linzoo.analytic.numerics.subsets.enumeration import Models, Sample

# The share of an sd to which anything that is sampled is held.
TOLERANCE = 0.01
# Up to this many components, a prediction uses them all.
FEW_COMPONENTS = 8192
# A node with less than this share of its subset's mass is lost in rounding.
NEGLIGIBLE_NODE = 1e-14


class Average(Mixture):
    """The `whole` heaviest subsets keep every node of g, and the others draw two nodes each."""

    components: Subsets

    def __init__(self, models: Models, sample: Sample, whole: int) -> None:
        fits = LeastSquares(models.problem, models.columns_of(sample.masks))
        self._chance = sample.chance
        self._draws_g = np.zeros(len(sample.masks), dtype=bool)
        if len(models.family.g) > 1:
            self._draws_g[np.argsort(-sample.weights)[whole:]] = True
        subset, node, share = map(np.concatenate, zip(*self._nodes(models, fits), strict=True))
        weights = sample.weights[subset] * share
        kept = weights > 0
        self.weights = weights[kept] / weights.sum()
        g = models.family.g[node[kept]]
        self.components = Subsets.at(models.problem, models.noise, fits, subset[kept], g)
        self.tails = Tails(self.components.df)
        self.sampled = bool(self._draws_g.any() or np.any(self._chance < 1))
        if self.sampled or np.count_nonzero(self.weights > 1e-13) > FEW_COMPONENTS:
            self.tolerance = TOLERANCE

    def _nodes(
        self, models: Models, fits: LeastSquares
    ) -> Iterator[tuple[Indices, Indices, Array]]:
        """Pairs of a subset and a node of g, and the share of the subset's mass that each holds."""
        rng, count = Stream.SUBSET_NODES.generator(0), len(models.family.g)
        for block in blocks(len(fits.left), BLOCK_NUMBERS // count):
            terms = models.family.log_terms(models.share(fits.left[block]), fits.widths[block])
            shares, drawn = np.exp(terms - log_sum_exp(terms)[:, None]), self._draws_g[block]
            subset, node = np.nonzero((shares > NEGLIGIBLE_NODE) & ~drawn[:, None])
            yield block.start + subset, node, shares[subset, node]
            subset, cumulative = block.start + np.flatnonzero(drawn), shares[drawn].cumsum(axis=1)
            for uniform in rng.random((2, len(subset), 1)):
                yield subset, np.argmax(cumulative > uniform, axis=1), np.full(len(subset), 0.5)

    def _pick(
        self, n: int, rng: np.random.Generator
    ) -> Iterator[tuple[Components, dict[str, Array]]]:
        chosen = rng.choice(len(self.weights), n, p=self.weights)
        for block in blocks(n, BLOCK_NUMBERS // self.size):
            yield self.components.take(chosen[block]), {}

    def _standard_error(self, values: Array) -> float:
        """Of the weighted average of a number that each component has."""
        terms, subset = self.weights * (values - values @ self.weights), self.components.subset
        sums = np.bincount(subset, terms, len(self._chance))
        squares = np.bincount(subset, terms**2, len(self._chance))
        # Horvitz and Thompson's variance for the subsets, plus the squared gap of each pair of g.
        of_g = np.maximum(2 * squares - sums**2, 0.0)[self._draws_g]
        return float(np.sqrt((1 - self._chance) @ sums**2 + of_g.sum()))

    def error(self, wanted: Combinations, levels: Array) -> float:
        """The largest standard error of any mean, sd or quantile, as a share of its sd."""

        def of_rows(block: slice) -> float:
            loc, scale = wanted.location_and_scale(self.components, block)
            return max(self._error_of_row(*row, levels) for row in zip(loc, scale, strict=True))

        return max(self.components.map_rows(of_rows, len(wanted)), default=0.0)

    def _error_of_row(self, loc: Array, scale: Array, levels: Array) -> float:
        weights, df = self.weights, self.components.df
        squares = (loc - loc @ weights) ** 2 + (scale / student.scale_per_sd(df)) ** 2
        sd = float(np.sqrt(squares @ weights))
        if not (sd > 0 and scale.any()):
            return 0.0

        def quantiles(at: Array) -> Array:
            return np.asarray(
                student.mixture_quantiles(at, loc[None], scale[None], weights, df)[0][0]
            )

        errors = [self._standard_error(loc), self._standard_error(squares) / (2 * sd)]
        for level, quantile in zip(levels, quantiles(levels), strict=True):
            # Woodruff's method: move the level by the error of the probability below the quantile.
            # The normal is close enough to the t for that, and far quicker.
            below = special.ndtr(student.standardised(quantile, loc, scale))
            step = min(self._standard_error(below), level / 2, (1 - level) / 2)
            errors.append(float(np.ptp(quantiles(np.array([level - step, level + step])))) / 2)
        return max(errors) / sd

    def mean_errors(self, rows: Array) -> Array:
        """The standard error that the choice of subsets gives the mean of each row of rows @ θ."""
        components, count = self.components, len(self._chance)
        mass = np.bincount(components.subset, self.weights, count)
        shrunk = np.bincount(components.subset, self.weights * components.shrink, count)
        gaps = shrunk[:, None] * components.fits.estimates
        gaps -= np.outer(mass, components.mean(self.weights))
        root = np.linalg.qr(gaps * np.sqrt(1 - self._chance)[:, None], mode="r")
        return np.sqrt(row_squares(self.problem.lift.pull(rows) @ root.T))
