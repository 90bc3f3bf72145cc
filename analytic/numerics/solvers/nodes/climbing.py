"""Find the peaks of a density, by Newton's method from many starts at once.

Derivatives come from differences along the axes of the last curvature found, over a small share of
the width along each. So they are as good on a very narrow peak as on a wide one.
"""

from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics.arrays import Array, row_squares
from linzoo.analytic.numerics.solvers.nodes.rule import Integrand

# Differences span this share of a width.
SPAN = 0.05
# These multiples of Newton's step are tried together.
MULTIPLES = np.array([0.1, 0.4, 1.0, 2.0, 4.0])
# In sides of the box: the first width and longest step, and the bounds on a peak's width.
FIRST_WIDTH, FIRST_REACH, NARROWEST, WIDEST = 0.02, 0.15, 1e-10, 0.5
# A climb ends when it expects to gain fewer nats than the first. Below the second, its curvature
# is good enough to say which other climbs have come to the same peak.
AT_THE_TOP, NEAR_THE_TOP = 0.02, 1.0
MAX_STEPS, USUAL_STEPS = 60, 10
# A peak with less than this share of the integral, and of every moment, is left out.
NEGLIGIBLE = 1e-11
# The share that a shoulder is first taken to have.
SHOULDER = 1e-3
# A search has so many starts, and one more for each dimension, if they cost less than this long.
# With fewer, it also looks at so many points each way along each axis.
BASE_STARTS, SEARCH_SECONDS, LOOKS = 4, 2.0, 4
# Of the points where two coordinates have changed places, only so many are climbed from.
MOST_SWAPS = 3


@dataclass(frozen=True, eq=False)
class Peak:
    """A normal approximation: centre + root @ z, for standard normal z. It has `share` of all."""

    centre: Array
    root: Array
    share: float


def search(integrand: Integrand, rng: np.random.Generator) -> list[Peak]:
    """The peaks above the guess, and above as many points across the box as can be afforded."""
    if integrand.modes is not None:
        extra = [Peak(centre, np.diag(sds), SHOULDER) for centre, sds in integrand.shoulders]
        return climb(integrand, integrand.modes) + extra
    size, side = len(integrand.start), integrand.high - integrand.low
    wanted = BASE_STARTS + size
    per_climb = USUAL_STEPS * (len(stencil_of(size)) + len(MULTIPLES))
    count = min(wanted, integrand.affordable(SEARCH_SECONDS) // per_climb)
    # A Latin hypercube: along each axis, one start in each of equal stretches.
    spread = rng.permuted(np.tile(np.arange(count) + 0.5, (size, 1)), axis=1).T / max(count, 1)
    peaks = climb(integrand, np.vstack([integrand.start, integrand.low + side * spread]))
    rises = _rises_on_swapping(integrand, peaks[0].centre)
    if count < wanted:
        rises = np.vstack([rises, _rises_along_axes(integrand, peaks[0].centre)])
    if len(rises):
        peaks = climb(integrand, np.vstack([*(peak.centre for peak in peaks), rises]))
    return peaks


def _rises_on_swapping(integrand: Integrand, centre: Array) -> Array:
    """Where two coordinates of a peak have changed places, and a valley lies between.

    Either of two like terms may explain the data, and no look along one axis finds the other peak.
    """
    first, second = np.triu_indices(len(centre), 1)
    if not len(first):
        return np.empty((0, len(centre)))
    points, each = np.tile(centre, (len(first), 1)), np.arange(len(first))
    points[each, first], points[each, second] = centre[second], centre[first]
    values = integrand.evaluate(np.vstack([points, (points + centre) / 2]))[0].reshape(2, -1)
    risen = np.flatnonzero(values[0] > values[1])
    return np.asarray(points[risen[np.argsort(-values[0, risen])][:MOST_SWAPS]])


def _rises_along_axes(integrand: Integrand, centre: Array) -> Array:
    """Going out from a peak along each axis, the points at which the density has risen again."""
    shares = np.arange(1, LOOKS + 1)[:, None, None] / LOOKS
    ways = np.vstack([np.diag(integrand.low - centre), np.diag(integrand.high - centre)])
    points = centre + shares * ways
    values = integrand.evaluate(points.reshape(-1, len(centre)))[0].reshape(LOOKS, -1)
    return np.asarray(points[1:][values[1:] > values[:-1]])


def climb(integrand: Integrand, starts: Array) -> list[Peak]:
    """The distinct peaks above the starts that hold any mass, the heaviest first."""
    side, (count, size) = integrand.high - integrand.low, starts.shape
    points, stencil = starts.astype(float), stencil_of(size)
    # Axes (columns), widths and reaches are measured in sides of the box.
    axes, widths = np.tile(np.eye(size), (count, 1, 1)), np.full((count, size), FIRST_WIDTH)
    reach, gains = np.full(count, FIRST_REACH), np.full(count, np.inf)
    heights, distinct, active = np.full(count, -np.inf), np.ones(count, bool), np.arange(count)

    def log_density(around: Array, offsets: Array) -> Array:
        trials = around[:, None] + offsets * side
        return integrand.evaluate(trials.reshape(-1, size))[0].reshape(len(around), -1)

    for _ in range(MAX_STEPS):
        spans = SPAN * widths[active]
        values = log_density(points[active], (stencil * spans[:, None]) @ axes[active].mT)
        heights[active] = values[:, 0]
        # A climb that meets a wall ends there.
        clear = np.isfinite(values).all(axis=1)
        active = active[clear]
        slopes, curvatures = derivatives(values[clear], spans[clear])
        bends, turns = np.linalg.eigh(curvatures)
        axes[active] = axes[active] @ turns
        # Where the density bends the wrong way, the bend's size still says how far to go.
        widths[active] = np.clip(np.abs(bends), WIDEST**-2, NARROWEST**-2) ** -0.5
        slopes = np.vecmat(slopes, turns)
        steps = np.clip(slopes * widths[active] ** 2, -reach[active, None], reach[active, None])
        gains[active] = np.vecdot(slopes, steps) / 2
        distinct &= ~_repeats(points / side, heights, axes / widths[:, None], gains)
        going = (gains[active] > AT_THE_TOP) & distinct[active]
        active, steps = active[going], steps[going]
        if not len(active):
            break
        offsets = MULTIPLES[:, None] * np.matvec(axes[active], steps)[:, None]
        values = log_density(points[active], offsets)
        best, rose = values.argmax(axis=1), values.max(axis=1) > heights[active]
        points[active[rose]] += side * offsets[rose, best[rose]]
        heights[active[rose]] = values[rose, best[rose]]
        failed = np.abs(steps).max(axis=1) * MULTIPLES[0] / 2
        grown = reach[active] * np.maximum(MULTIPLES[best] / 2, 1)
        reach[active] = np.where(rose, grown, failed)

    found = distinct & np.isfinite(heights)
    if not found.any():
        raise ValueError("The posterior density cannot be computed at any point that was tried.")
    points, roots = points[found], (side[:, None] * axes * widths[:, None])[found]
    shares = integrand.shares(points, heights[found] + np.log(widths[found]).sum(axis=1))
    order = [i for i in np.argsort(-shares[0]) if shares[:, i].max() > NEGLIGIBLE]
    return [Peak(points[i], roots[i], float(shares[:, i].max())) for i in order]


def stencil_of(size: int) -> Array:
    """The centre, a step up each axis, a step down each, and a step up each pair of axes."""
    unit, (first, second) = np.eye(size), np.triu_indices(size, 1)
    return np.vstack([np.zeros(size), unit, -unit, unit[first] + unit[second]])


def derivatives(values: Array, spans: Array) -> tuple[Array, Array]:
    """The gradient and minus the Hessian, from each row of values on the stencil."""
    size = spans.shape[1]
    rises = values[:, 1:] - values[:, :1]
    up, down, both = rises[:, :size], rises[:, size : 2 * size], rises[:, 2 * size :]
    first, second = np.nonzero(~np.tri(size, dtype=bool))
    bends = -(up + down)[:, :, None] * np.eye(size)
    bends[:, first, second] = bends[:, second, first] = up[:, first] + up[:, second] - both
    return (up - down) / (2 * spans), bends / (spans[:, :, None] * spans[:, None])


def _repeats(points: Array, heights: Array, whiteners: Array, gains: Array) -> Array:
    """Whether each point lies on the cap of a higher one that is near its top."""
    distances = row_squares((points - points[:, None]) @ whiteners)
    rank = np.argsort(np.argsort(-heights, kind="stable"))
    covers = (distances < points.shape[1]) & (rank[:, None] < rank)
    return np.asarray(covers[gains < NEAR_THE_TOP].any(axis=0))
