"""Climb a density of unknown scale, by Newton's method from many starts at once.

Each climb carries its own axes, one width long, along which it takes differences. Every step turns
and stretches them to the curvature found, so no scale or correlation is special.
"""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from linzoo.analytic.numerics.arrays import Array, row_squares
from linzoo.analytic.numerics.automatic.exploring.ground import Ground
from linzoo.analytic.numerics.solvers.nodes.climbing import derivatives, stencil_of
from linzoo.analytic.numerics.solvers.nodes.sampling.adaptation import flattened

# A first width is one of these.
LADDER = 10.0 ** np.array([-10, -8, -6, -4, -2.5, -1, 0, 1, 2.5, 4, 6, 8])
# Differences span this share of a width: enough to see over a kink, or over rounding noise.
SPAN = 0.2
# A bend must be this share of the log density to stand clear of its rounding.
CLEAR = 1e-9
# A sharper bend is taken for a wall, since its eigenvalues might overflow.
SHARPEST = 1e100
# These multiples of Newton's step are tried together.
MULTIPLES = np.array([1e-6, 1e-4, 0.003, 0.03, 0.15, 0.5, 1, 2, 5, 20])
# In one step a width may change by these factors. It is steady if it changes by less than the last.
SHRINKING, GROWTH, STEADY = 0.01, 10.0, 2.0
# A climb ends after a steady step that gains fewer nats than this, or after so many unsteady ones.
AT_THE_TOP, MOST_IDLE = 0.01, 12
MOST_STEPS, MOST_BUMPS, MOST_JOLTS = 80, 8, 5
# Rounding hides the shape of a ridge that is so many times longer than it is wide.
THINNEST = 1e8
# A swarm has so many points for each dimension. Its weights keep this share in effective size.
SWARM, LEAST_SWARM, SWARM_SHARE, SWARM_ROUNDS = 30, 200, 0.25, 150


class End(Enum):
    """How a climb ended."""

    TOP = auto()
    KNOWN_TOP = auto()
    WALL = auto()
    RIDGE = auto()
    RISING = auto()


@dataclass(eq=False)
class Climb:
    """Where a climb has come to. The columns of `root` are its axes; `move` was its last step."""

    point: Array
    height: float
    root: Array
    move: Array
    end: End = End.RISING

    @property
    def log_mass(self) -> float:
        """Laplace's estimate, up to a constant."""
        return self.height + float(np.linalg.slogdet(self.root)[1])

    def distances(self, points: Array) -> Array:
        """Squared, in widths."""
        return row_squares(np.linalg.solve(self.root, (points - self.point).T).T)


def first_axes(ground: Ground, points: Array) -> Array:
    """For each point, how far one can go along each coordinate before the density bends much."""
    unit, heights = np.eye(ground.size), ground.heights(points)[:, None, None]
    offsets = np.multiply.outer([-1, 1], LADDER[:, None, None] * unit)
    down, up = ground.heights(points[:, None, None] + offsets[:, None]) - heights
    # Beside a wall, the change on the open side must do.
    bends = np.abs(np.where(np.isfinite(down + up), down + up, np.maximum(down, up)))
    gentle = np.logical_and.accumulate(bends < np.maximum(1, CLEAR * np.abs(heights)), axis=1)
    return np.asarray(LADDER[np.maximum(gentle.sum(axis=1) - 1, 0)][:, None] * unit)


def points_per_step(size: int) -> int:
    return len(stencil_of(size)) + len(MULTIPLES)


def ascend(
    ground: Ground, points: Array, roots: Array, known: list[Climb], steps: int = MOST_STEPS
) -> list[Climb]:
    """A climb from each point. One that has fewer axes than coordinates keeps to their span."""
    points, roots, heights = points.copy(), roots.copy(), ground.heights(points)
    count, _, size = roots.shape
    ends, moves, stencil = np.full(count, End.RISING), np.zeros(points.shape), stencil_of(size)
    idle, bumps, jolts = np.zeros((3, count), int)
    ends[np.isinf(heights)] = End.WALL
    for _ in range(steps):
        going = np.flatnonzero(ends == End.RISING)
        if not len(going):
            break
        spans = SPAN * np.sqrt(np.maximum(1, CLEAR * np.abs(heights[going])))
        offsets = spans[:, None, None] * stencil @ roots[going].mT
        values = ground.heights(points[going, None] + offsets)
        slopes, curvatures = derivatives(values, np.outer(spans, np.ones(size)))
        clear = (np.abs(curvatures) < SHARPEST).all(axis=(1, 2))
        roots[going[~clear]] /= GROWTH
        bumps[going[~clear]] += 1
        ends[bumps >= MOST_BUMPS] = End.WALL
        going = going[clear]

        # Where the density bends the wrong way, the bend's size still says how far to go.
        bends, turns = np.linalg.eigh(curvatures[clear])
        widths = np.minimum(np.abs(bends) ** -0.5, GROWTH)
        axes = roots[going] @ turns
        newton = np.matvec(axes, np.vecmat(slopes[clear], turns) * widths**2)
        roots[going] = axes * np.maximum(widths, SHRINKING)[:, None]
        trials = MULTIPLES[:, None] * newton[:, None]
        reached = ground.heights(points[going, None] + trials)
        gains, best = reached.max(axis=1) - heights[going], reached.argmax(axis=1)
        rose = gains > 0
        moves[going[rose]] = trials[rose, best[rose]]
        points[going[rose]] += moves[going[rose]]
        heights[going[rose]] = reached[rose, best[rose]]

        level = gains < AT_THE_TOP
        idle[going] = np.where(level, idle[going] + 1, 0)
        steady = (np.abs(np.log(widths)) < np.log(STEADY)).all(axis=1)
        ends[going[(level & steady) | (idle[going] >= MOST_IDLE)]] = End.TOP
        # A jump in the density shrinks the widths time and again, so it counts as a wall.
        jolts[going] += level & (widths.min(axis=1) < 1 / STEADY)
        ends[jolts >= MOST_JOLTS] = End.WALL
        ends[going[_too_thin(roots[going])]] = End.RIDGE
        for top in known:
            on_cap = (top.distances(points[going]) < size) & (heights[going] < top.height + 1)
            ends[going[on_cap & (heights[going] > top.height - size)]] = End.KNOWN_TOP
    return [Climb(*each) for each in zip(points, heights.tolist(), roots, moves, ends, strict=True)]


def _too_thin(roots: Array) -> Array:
    scaled = np.nan_to_num(roots / np.sqrt(row_squares(roots))[..., None])
    return np.asarray(np.linalg.svd(scaled, compute_uv=False)[:, -1] < 1 / THINNEST)


def swarm(ground: Ground, climb: Climb, rng: np.random.Generator) -> Climb:
    """Carry on from a wall without derivatives: fit a normal to its own weighted draws, repeatedly.

    Spread is measured about the old centre, so the normal stretches the way that it is moving.
    """
    size, best = ground.size, climb
    count, unit = max(SWARM * size, LEAST_SWARM), np.eye(size)
    centre, root, calm = climb.point, first_axes(ground, climb.point[None])[0], 0
    for _ in range(SWARM_ROUNDS):
        normals = rng.standard_normal((count, size))
        points = centre + normals @ root.T
        heights = ground.heights(points)
        inside = np.isfinite(heights)
        if not inside.any():
            centre, root = best.point, root / 2
            continue
        least = SWARM_SHARE * inside.sum()
        weights = flattened(heights + row_squares(normals) / 2, least)
        weights /= weights.sum()
        shift, trust = weights @ normals, least / (least + 2 * size)
        spread = trust * (normals.T * weights @ normals) + (1 - trust) * unit
        move = root @ shift
        centre, root = centre + move, root @ np.linalg.cholesky(spread)
        typical = np.argmin(np.where(inside, row_squares(normals - shift), np.inf))
        best = Climb(points[typical], float(heights[typical]), root, move, End.WALL)
        still = shift @ shift < 2 * size / least and inside.mean() > SWARM_SHARE
        calm = calm + 1 if still and abs(np.trace(spread) / size - 1) < 0.2 else 0
        if calm == 3:
            return Climb(best.point, best.height, root, move, End.TOP)
    return best
