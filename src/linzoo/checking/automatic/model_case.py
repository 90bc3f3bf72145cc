"""Draws beside an automatic twin, which has no formulas: its own draws say what to expect."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from linzoo.analytic.numerics import Array, Draws, Indices, Stream, serial_blas
from linzoo.checking.automatic.matching import Matched
from linzoo.checking.draws.case import Case, reference_sizes
from linzoo.checking.draws.comparisons import Cloud, Quantities
from linzoo.checking.draws.gaps import LEVELS
from linzoo.checking.draws.wild import QUARTILE_RANGE, Ellipsoid, Furthest, View
from linzoo.checking.verdict import Shown
from linzoo.mcmc.support.transforms import kind
from linzoo.mcmc.twin.solution import Solution

# The twin's reference draws may take about this long.
SECONDS = 15.0
# A value that varies by less than this share of its size is a constant, but for rounding.
CONSTANT = 1e-13
# A plotted density is smoothed over this share of the panel's width.
SMOOTHING = 0.01


class ModelCase(Case):
    """Each row of `values`, and of the twin's `reference`, is one value of a free variable.

    Constants, such as the diagonal of a correlation matrix, are left out.

    Attributes:
        labels, owners: each row's label, and its variable.
        reference_points, pilot: the twin's two sets of draws, unconstrained.
    """

    tested, title = "sampler", "Automatic twin"

    @serial_blas()
    @np.errstate(all="ignore")
    def __init__(self, solution: Solution, matched: Matched, seed: int) -> None:
        self.solution, self.matched = solution, matched
        self.trace, self.draws, self.tolerance = matched.trace, matched.values, _error(solution)
        density, split = solution.density, solution.split
        count, pilot = reference_sizes(len(density.start), solution.affordable(SECONDS))
        points = solution.draw(count + pilot, Stream.REFERENCE_DRAWS.generator(seed))
        self.reference_points, self.pilot = points[:count], points[count:]

        names = [*split.gaussian, *split.others]
        reference = _rows(density.values(self.reference_points, names), names)
        varies = np.ptp(reference, axis=1) > CONSTANT * np.abs(reference).max(axis=1)
        self.reference, self.values = reference[varies], _rows(self.draws, names)[varies]
        pairs = [(label, name) for name in names for label in solution.labels(name)]
        self.labels: list[str] = [pairs[k][0] for k in np.flatnonzero(varies)]
        self.owners: list[str] = [pairs[k][1] for k in np.flatnonzero(varies)]

        # A positive value may span many powers of ten, and have no mean.
        transforms = density.model.rvs_to_transforms
        positive = [each.name for each in density.model.free_RVs if kind(transforms[each]) == "log"]
        logged = np.isin(self.owners, positive)
        compared = [f"log {x}" if log else x for x, log in zip(self.labels, logged, strict=True)]
        sampled, exact = self.values.copy(), self.reference.copy()
        for side in (sampled, exact):
            side[logged] = np.log(np.maximum(side[logged], np.finfo(float).tiny))
        unknown, quantiles = np.full(len(exact), np.nan), np.full((len(exact), len(LEVELS)), np.nan)
        self.known = Quantities(
            compared, sampled, exact, unknown, unknown, unknown, quantiles, self._cloud()
        )
        rows = self.reference
        self.shown = Shown(
            self.labels, compared, logged, self.values.T, lambda k: _Drawn(rows[k]), compared
        )

    def _cloud(self) -> Cloud:
        """The Gaussian block, or else everything. Unconstrained, no value is a sum of others."""
        split = self.solution.split
        name = "the Gaussian variables" if split.gaussian and split.others else "all variables"
        columns = split.columns(split.gaussian or split.others)
        ellipsoid = Ellipsoid.around(self.pilot[:, columns])
        sampled, reference = (
            ellipsoid.squared_distance(side[:, columns])
            for side in (self.matched.points, self.reference_points)
        )
        return Cloud(name, sampled, reference, sum(x in split.gaussian for x in self.owners))

    def views(self) -> list[View]:
        split = self.solution.split
        return [_Others(self), _Whole(self)] if split.gaussian and split.others else [_Whole(self)]


class _Whole(View):
    def __init__(self, case: ModelCase) -> None:
        self.case, self.points, self.typical = case, case.matched.points, case.pilot

    def rough_log_density(self, points: Array) -> Array:
        return self.case.solution.density.log_density(points)

    def log_density(self, which: Indices) -> tuple[Array, float]:
        nodes = self.case.solution.nodes
        exact = self.rough_log_density(self.points[which]) - nodes.log_integral
        return exact, nodes.log_integral_error

    def furthest(self, which: int, z: Array) -> Furthest:
        """A transform may mix values, so the coordinates do not say which is furthest."""
        case = self.case
        low, middle, high = np.quantile(case.known.reference, [0.25, 0.5, 0.75], axis=1)
        gaps = (case.known.sampled[:, which] - middle) * QUARTILE_RANGE / (high - low)
        k = int(np.nanargmax(np.abs(gaps)))
        median = float(np.median(case.reference[k]))
        return Furthest(case.labels[k], median, case.values[k, which], gaps[k])


class _Others(_Whole):
    """The values that are not Gaussian, with the block integrated out."""

    def __init__(self, case: ModelCase) -> None:
        columns = case.solution.split.columns(case.solution.split.others)
        self.case = case
        self.points, self.typical = case.matched.points[:, columns], case.pilot[:, columns]

    def rough_log_density(self, points: Array) -> Array:
        """A normal's, since the twin's own takes a factorisation for each draw."""
        return -Ellipsoid.around(self.typical).squared_distance(points) / 2

    def log_density(self, which: Indices) -> tuple[Array, float]:
        solution = self.case.solution
        exact = solution.log_marginal(self.case.matched.points[which])
        # Where the block cannot be integrated, the whole density is left to judge.
        return np.where(np.isnan(exact), np.inf, exact), solution.nodes.log_integral_error


class _Drawn:
    """A marginal to plot, from the twin's draws."""

    def __init__(self, draws: Array) -> None:
        self.draws = draws

    def ppf(self, q: ArrayLike) -> Array:
        return np.asarray(np.quantile(self.draws, np.asarray(q, dtype=float)))

    def pdf(self, x: ArrayLike) -> Array:
        """`x` is the whole of a panel's grid."""
        grid = np.asarray(x, dtype=float)
        shares = np.gradient(np.searchsorted(np.sort(self.draws), grid)) / len(self.draws)
        smooth = ndimage.gaussian_filter1d(shares, SMOOTHING * len(grid))
        return np.asarray(smooth / np.gradient(grid))


def _rows(values: Draws, names: list[str]) -> Array:
    return np.vstack([values[name].reshape(len(values[name]), -1).T for name in names], dtype=float)


def _error(solution: Solution) -> float:
    """The twin's own error in any average, as a share of its sd.

    Evenly spread nodes meet the tolerance on a mean. On a step or a wave they may do no better
    than as many independent ones.
    """
    if not solution.tolerance:
        return 0.0
    return max(solution.tolerance, float(np.linalg.norm(solution.nodes.weights)))
