"""Look out from a peak, along lines and at its mirror images, for places to climb from."""

from itertools import combinations

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices, row_squares
from linzoo.analytic.numerics.automatic.exploring.ascent import Climb
from linzoo.analytic.numerics.automatic.exploring.ground import Ground
from linzoo.analytic.numerics.errors import NoTwinError

# A ray is read at these distances, in widths.
DISTANCES = np.array([2, 3, 4.5, 7, 10, 15, 25, 40, 70, 120, 250, 1e3, 1e4, 1e6, 1e9])
# A tail is judged once it is known so far out. One that ends in NaN is judged from the first.
NEAR, FAR = 7, 100
# At the end of a ray, a tail may add this share of the variance for each e-fold of distance.
HEAVY = 0.01
# A dip of fewer nats than this may be rounding.
DIP = 0.02
# The scans along all coordinates may take this long, and have so many points between them.
SCAN_SECONDS, LEAST_SCAN, FIRST_SCAN = 0.05, 32, 400
# A scan passes evenly between every so many of the prior's draws, and on by this share of them.
QUANTILE_STEP, PAST_THE_DRAWS = 8, 0.3
# A scan with so many summits is repeated more finely, until it has so many points for each.
RIPPLED, POINTS_PER_SUMMIT, FINER = 3, 16, 4
FINEST_SECONDS, FINEST_SCAN = 10.0, 200_000
# Of the summits of one scan, so many are worth a climb.
BEST_SUMMITS = 24
# A line from a peak to a draw from the prior is read at these shares of the way.
SHARES = np.array([0.06, 0.15, 0.3, 0.5, 0.75, 1, 1.5, 2.5])
# All such lines may take this long, and have so many points between them.
LINE_SECONDS, LEAST_LINE_POINTS, MOST_LINE_POINTS = 0.05, 100, 6000


class Rays:
    """The density out from a peak: along each coordinate, and each of the peak's own axes."""

    def __init__(self, ground: Ground, top: Climb) -> None:
        sds = np.sqrt(row_squares(top.root))
        ways = [np.diag(sds), top.root.T]
        # Separated data are fitted ever better as all the coefficients grow together.
        if (reach := np.sqrt(top.distances(np.zeros(ground.size)))) > 0:
            ways.append(top.point[None] / reach)
        directions = np.vstack([*ways, *(-way for way in ways)])
        self.names = [ground.name(direction / sds) for direction in directions]
        self.points = top.point + directions[:, None] * DISTANCES[:, None]
        self.heights = ground.raw_heights(self.points) - top.height

    def summits(self) -> Array:
        return np.asarray(self.points[_summits(np.fmax(self.heights, -np.inf))])

    def require_fall(self) -> None:
        for ray, name in zip(self.heights, self.names, strict=True):
            _require_fall(ray, name)


def _require_fall(ray: Array, name: str) -> None:
    known = int(np.logical_and.accumulate(np.isfinite(ray)).sum())
    if known < 2:
        return
    reach, ended = DISTANCES[known - 1], known < len(ray)
    # A near −inf is a bound that the model sets. A far one is more often an overflow.
    bounded = ended and ray[known] == -np.inf
    if reach < (FAR if bounded else NEAR):
        return
    before, last = ray[known - 2 : known]
    log_before, log_last = np.log(DISTANCES[known - 2 : known])
    if abs(last - before) < (log_last - log_before) / 2:
        raise NoTwinError(
            f"The posterior seems improper: its density does not fall away along {name}. "
            "A proper prior on it is the cure."
        )
    if reach > FAR and not bounded and last + 3 * log_last > np.log(HEAVY):
        raise NoTwinError(
            f"The posterior's tail along {name} is so heavy that it may have no mean or sd, or be "
            "improper. A prior with lighter tails is the cure."
        )


def _summits(heights: Array) -> tuple[Indices, ...]:
    """The entries above both their neighbours, along the last axis."""
    middle = heights[..., 1:-1]
    above = np.minimum(middle - heights[..., :-2], middle - heights[..., 2:])
    *rows, columns = np.nonzero((above > 0) & (middle > heights[..., :-2] + DIP))
    return (*rows, columns + 1)


def along_axes(ground: Ground, top: Climb, rng: np.random.Generator) -> Array:
    """The summits met as each coordinate in turn ranges over its prior."""
    count = ground.budget(SCAN_SECONDS, LEAST_SCAN, FIRST_SCAN) // ground.size
    count, axes, found = max(count, LEAST_SCAN // 2), np.arange(ground.size), []
    draws = np.sort(filled(ground, ground.prior, top, rng), axis=0)
    # The prior goes on past its most extreme draws.
    further = PAST_THE_DRAWS * (draws[-1] - draws[0])
    quantiles = np.vstack([draws[0] - further, draws[::QUANTILE_STEP], draws[-1] + further])
    while len(axes):
        if count * len(axes) > ground.budget(FINEST_SECONDS, 2 * FIRST_SCAN, FINEST_SCAN):
            raise NoTwinError(
                f"The density has too many peaks along {ground.terrain.labels[axes[0]]} to be sure "
                "of finding the highest. A narrower prior on it is the cure."
            )
        points = np.tile(top.point, (len(axes), count, 1))
        ranks, known = np.linspace(0, 1, count), np.linspace(0, 1, len(quantiles))
        for scan, axis in zip(points, axes, strict=True):
            scan[:, axis] = np.interp(ranks, known, quantiles[:, axis])
        heights = ground.heights(points)
        scans, places = _summits(heights)
        summits = np.bincount(scans, minlength=len(axes))
        best = np.argsort(-heights[scans, places])[:BEST_SUMMITS]
        found.append(points[scans[best], places[best]])
        axes = axes[(summits >= RIPPLED) & (POINTS_PER_SUMMIT * summits > count)]
        count *= FINER
    return np.vstack(found)


class Lines:
    """The density from a peak through draws of the prior. A line costs far less than a climb."""

    def __init__(self, ground: Ground, top: Climb, rng: np.random.Generator) -> None:
        count = ground.budget(LINE_SECONDS, LEAST_LINE_POINTS, MOST_LINE_POINTS) // len(SHARES)
        # Draws are slow to make, so more are made by shuffling each coordinate of those at hand.
        more = [rng.permuted(ground.prior, axis=0) for _ in range(count // len(ground.prior))]
        draws = filled(ground, np.vstack([ground.prior, *more])[:count], top, rng)
        self.points = top.point + SHARES[:, None] * (draws - top.point)[:, None]
        self.heights = ground.heights(self.points) - top.height

    def summits(self) -> Array:
        """A line that is still rising at its end has a summit there."""
        padded = np.pad(self.heights, ((0, 0), (1, 1)), constant_values=(0, -np.inf))
        lines, places = _summits(padded)
        return np.asarray(self.points[lines, places - 1])

    def bulges(self) -> Array:
        """Where a line crosses the flank of another peak; the most marked first.

        Under one normal peak, the fall is in proportion to the square of the distance. Under a
        heavy tail it is ever less. Where it is less and then more again, something is in the way.
        """
        excess = np.log(SHARES**2 / -self.heights)
        lines, places = _summits(excess)
        marked = 2 * excess[lines, places] - excess[lines, places - 1] - excess[lines, places + 1]
        order = np.argsort(-marked)[np.isinf(marked).sum() :]
        return np.asarray(self.points[lines[order], places[order]])


def filled(ground: Ground, points: Array, top: Climb | None, rng: np.random.Generator) -> Array:
    """Draws from the prior, with each NaN replaced by a value at some scale around the peak."""
    centre, sds = ground.terrain.start, np.ones(ground.size)
    if top is not None:
        centre, sds = top.point, np.sqrt(row_squares(top.root))
    scales = 10 ** rng.uniform(0, 3, (len(points), 1))
    around = centre + scales * sds * rng.standard_normal(points.shape)
    return np.where(np.isfinite(points), points, around)


def mirror_images(ground: Ground, point: Array) -> Array:
    """With the signs of one or two coordinates or variables changed, or two of them swapped."""
    unit = np.eye(ground.size, dtype=bool)
    variables = [unit[variable].any(axis=0) for variable in ground.terrain.variables]
    pairs = [first | second for first, second in combinations(variables, 2)]
    flips = np.unique([*unit, *variables, *pairs, unit.any(axis=0)], axis=0)
    images = [*np.where(flips, -point, point)]
    for first, second in combinations(variables, 2):
        if first.sum() == second.sum():
            swapped = point.copy()
            swapped[first], swapped[second] = point[second], point[first]
            images.append(swapped)
    return np.vstack([images, ground.terrain.images(point).reshape(-1, ground.size)])
