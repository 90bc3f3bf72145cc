"""The posterior over every subset of terms, under a g-prior.

Probabilities count every subset. An average needs a matrix for each, so beyond a few thousand it
uses a sample, which grows until what was asked of it meets the tolerance.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from linzoo.analytic.numerics.arrays import Array, row_squares
from linzoo.analytic.numerics.errors import ConvergenceWarning, warn
from linzoo.analytic.numerics.posterior.combinations import Combinations
from linzoo.analytic.numerics.posterior.noise import Noise
from linzoo.analytic.numerics.posterior.parameters import Draws
from linzoo.analytic.numerics.posterior.predictive import Predictive
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.reduction import shrinkage_problem
from linzoo.analytic.numerics.solvers.grid import ScalePrior
from linzoo.analytic.numerics.streams import Stream
from linzoo.analytic.numerics.subsets.averaging import TOLERANCE, Average
from linzoo.analytic.numerics.subsets.enumeration import (
    Models,
    Ranking,
    enumerate_subsets,
    rank_subsets,
)
from linzoo.analytic.numerics.subsets.g_family import GFamily
from linzoo.analytic.numerics.summary import Summary
from linzoo.analytic.numerics.summary.rows import Covariates

# An average over so few subsets is exact. Otherwise that is the size of the first sample.
FEW_SUBSETS, GROWTH, MOST_SUBSETS = 4096, 4, 262_144
# Subsets times columns squared. A subset has about half the columns, so this is about 350 MB.
MOST_NUMBERS = 170_000_000
# In a sample, one subset in so many keeps every node of g.
WHOLE_ONE_IN = 16
PROBES, MOST_PILOTS = 2, 3
# Subsets explain about one of the probes on average, unless the pilot missed some that matter.
MOST_EXPLAINED = 4.0
# Of many new rows, the error is measured on so many: those whose means are the least certain.
HARDEST_ROWS = 12
USUAL_LEVELS = (0.025, 0.5, 0.975)


class ModelSpace:
    """`terms` lists each term's columns, and `parents` the mask of the terms that it needs.

    The prior over subsets is uniform, or else uniform on their number of terms.
    """

    noise = Noise()

    def __init__(
        self,
        summary: Summary,
        terms: Sequence[Sequence[int]],
        parents: Sequence[int],
        *,
        uniform: bool,
        intercept: bool,
        g: ScalePrior | float,
        intercept_mean: float,
        intercept_precision: float,
        a0: float,
        b0: float,
    ) -> None:
        problem = shrinkage_problem(summary, intercept, True, intercept_mean, intercept_precision)
        noise = NoisePrior(a0, b0)
        floor, sizes = 2 * noise.b0, np.arange(len(terms) + 1)
        least = max((floor + problem.spectrum.residual) / (floor + problem.total_squares), 1e-30)
        family = GFamily(g, noise.shape(problem), least, problem.shrunk)
        log_prior = np.zeros(len(sizes)) if uniform else special.betaln(sizes + 1, sizes[::-1] + 1)
        self._models = Models(problem, noise, family, terms, parents, log_prior)
        self.found = enumerate_subsets(self._models)
        self._most = min(MOST_SUBSETS, MOST_NUMBERS // max(problem.shrunk, 1) ** 2)
        self._averages: dict[int, Average] = {}

    @property
    def inclusion(self) -> Array:
        """The probability that each coefficient, intercept first, is in the model."""
        problem = self._models.problem
        slopes = np.empty(problem.shrunk)
        for columns, probability in zip(self._models.terms, self.found.inclusion, strict=True):
            slopes[list(columns)] = probability
        return np.append(1.0, slopes) if problem.intercept else slopes

    def combinations(self, matrix: ArrayLike, levels: ArrayLike = USUAL_LEVELS) -> Combinations:
        """As a posterior's. Means, sds and the quantiles at `levels` meet the tolerance."""
        return self._accurate(lambda average: Combinations.of(average, matrix), levels)

    def predictive(
        self, rows: Covariates, noise: bool, levels: ArrayLike = USUAL_LEVELS
    ) -> Predictive:
        """The distribution of new rows' responses; of their means, without `noise`."""
        first, X, own = self._average(FEW_SUBSETS), rows.X, rows.variances(noise)
        whole = Predictive(first, X, own)
        if not first.sampled:
            return whole
        sd = np.sqrt(first.variances(whole.rows(slice(None))) + first.noise_variance * own)
        usable = np.flatnonzero(sd > 0)
        errors = first.mean_errors(whole.rows(usable)) / sd[usable]
        hardest = usable[np.argsort(errors)[-HARDEST_ROWS:]]
        checked = self._accurate(lambda each: Predictive(each, X[hardest], own[hardest]), levels)
        return Predictive(checked.mixture, X, own)

    def draw(self, n: int, rng: np.random.Generator) -> Draws:
        """n independent draws of `beta`, `sigma` and any `intercept`."""
        return self.combinations(np.eye(self._models.problem.size), ()).mixture.draw(n, rng)

    def coefficients(self, draws: Draws) -> Array:
        return self._average(FEW_SUBSETS).coefficients(draws)

    def _accurate(self, ask: Callable[[Average], Combinations], levels: ArrayLike) -> Combinations:
        """What is asked, of the first average that is accurate enough for it."""
        count = FEW_SUBSETS
        while True:
            average = self._average(count)
            wanted = ask(average)
            error = average.error(wanted, np.ravel(levels)) if average.sampled else 0.0
            if error <= TOLERANCE:
                return wanted
            if count >= MOST_SUBSETS:
                break
            count *= GROWTH
        warn(
            f"The average uses {min(self._most, self.found.count):,} of the {self.found.count:,} "
            f"subsets, and its largest error is {error:.1%} of an sd, not {TOLERANCE:.0%}. "
            "Drop some terms, or fit them all under Horseshoe().",
            ConvergenceWarning,
        )
        return wanted

    def _average(self, count: int) -> Average:
        if count not in self._averages:
            sample = self._ranking.first(min(count, self._most))
            whole = count if len(self._ranking.masks) <= FEW_SUBSETS else count // WHOLE_ONE_IN
            self._averages[count] = Average(self._models, sample, whole)
        return self._averages[count]

    @cached_property
    def _ranking(self) -> Ranking:
        models, count = self._models, min(FEW_SUBSETS, self._most)
        rank = partial(rank_subsets, models, self.found.log_total)
        ranking = rank(count, np.zeros((0, len(models.problem.design))))
        if len(ranking.masks) <= count:
            return ranking
        for _ in range(MOST_PILOTS):
            probes = self._probes(Average(models, ranking.first(count), whole=0))
            ranking = rank(self._most, probes)
            if ranking.explained <= MOST_EXPLAINED:
                break
            # Left as they are, the probes would crowd the probable subsets out of the sample.
            ranking = rank(self._most, probes / np.sqrt(ranking.explained))
        return ranking

    def _probes(self, pilot: Average) -> Array:
        """Targets that single out improbable subsets which hold much of a slope's variance.

        Such a subset has a rare term, or near-duplicate columns. Of a target t with Xᵀt = h, a
        subset explains hᵀ(XᵀX)⁻¹h. With h random, and in units of one over the slopes' sds, that
        is about its variance of the slopes relative to the average's.
        """
        problem = pilot.problem
        # The pilot may have missed a rare term, but about this much variance is sure to be there.
        least = self.inclusion[int(problem.intercept) :] / row_squares(problem.design.T)
        variances = pilot.components.axis_variances(pilot.weights) / pilot.noise_variance
        # Rounding error in a much longer probe would swamp what ordinary subsets explain.
        inverse = np.linalg.pinv(problem.design)
        variances = np.maximum.reduce([variances, least, 1e-12 * row_squares(inverse)])
        h = Stream.SUBSET_PROBES.generator(0).standard_normal((problem.shrunk, PROBES))
        h /= np.sqrt(variances * h.size)[:, None]
        return np.asarray(h.T @ inverse)
