"""A grid over one or two coordinates, which states the error of what it leaves out."""

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.automatic.exploring.ground import Frame
from linzoo.analytic.numerics.errors import NoPosteriorError
from linzoo.analytic.numerics.solvers.nodes.climbing import Peak
from linzoo.analytic.numerics.solvers.nodes.interpolation import interpolate
from linzoo.analytic.numerics.solvers.nodes.mesh import (
    MATTERS,
    STRIDES,
    Mesh,
    UnresolvedError,
    lay_mesh,
)
from linzoo.analytic.numerics.solvers.nodes.placing import GRID_SECONDS, SMALLEST_GRID
from linzoo.analytic.numerics.solvers.nodes.trapezoid import GridNodes

# Past the first so many nodes, sampling is the quicker. A grid may still grow for this long.
EVEN_WITH_SAMPLING, LARGEST_GRID, SPARE_SECONDS = 6000, 40_000, 0.5
# So small a share of the mass may lie past a bound, and a grid still be used.
NOTHING = 1e-8
# The mass past a wall is taken to lie so many sds from the mean.
WALL_DISTANCE = 10.0
# Nodes of less weight make up the rim. If a tail has a variance, less lies past the rim than in it.
RIM = 30 * MATTERS
# With more than this share of a variance in the rim, the grid would give too small an sd.
HEAVY_RIM = 0.02
# The density is also read between the nodes: for about this long, at so many points, where the
# weights are above this. It may differ from the grid's interpolation by so many nats.
SPOT_SECONDS, LEAST_SPOTS, MOST_SPOTS, SPOT_WEIGHT, SURPRISE = 0.05, 40, 500, 1e-5, 0.5
# A grid has every node within 23 nats of the top. Within the first, the density is high. It is
# unseen if it is the second above that of the nearest node.
HIGH, UNSEEN = 12.0, 10.0


class Grid(GridNodes):
    """Laid over a frame's places, but it speaks of points."""

    def __init__(self, frame: Frame, mesh: Mesh, past_a_wall: float) -> None:
        super().__init__(frame.integrand(), mesh, past_a_wall)
        self._frame, self.points = frame, frame.points(mesh.points)
        self._rim = np.where(self.weights < RIM, self.weights, 0.0)
        # Far above the error of a smooth density, but near it if there is a kink.
        between_nodes = mesh.disagreement(self.weights).max()
        self.log_integral_error = float(past_a_wall + self._rim.sum() + between_nodes)

    def errors(self, values: Array) -> Array:
        """What may lie past a wall or past the rim. `roughness` bounds the rest."""
        centred = values - (values @ self.weights)[..., None]
        walled = WALL_DISTANCE * self._past_a_wall * np.sqrt(centred**2 @ self.weights)
        return np.asarray(walled + np.abs(centred) @ self._rim)

    @property
    def holds_the_variance(self) -> bool:
        squares = (self.points - self.weights @ self.points) ** 2
        return bool((self._rim @ squares < HEAVY_RIM * self.weights @ squares).all())

    def foresees_the_density(self, rng: np.random.Generator) -> bool:
        """A gap or a spike that falls between the nodes leaves no sign in them."""
        mesh, ground = self._mesh, self._frame.ground
        count = ground.budget(SPOT_SECONDS, LEAST_SPOTS, MOST_SPOTS)
        chances = np.sqrt(np.where(self.weights > SPOT_WEIGHT, self.weights, 0))
        # Evenly spaced in the running total, so that in one dimension no stretch is passed over.
        ranks = (np.arange(count) + rng.random()) / count
        totals = np.cumsum([0, *chances]) / chances.sum()
        positions = np.interp(ranks, totals, np.arange(len(totals)))
        nodes = positions.astype(np.intp)
        offsets = np.column_stack([positions - nodes, rng.random((count, ground.size - 1))]) - 0.5
        expected = interpolate(mesh, mesh.values[:, None], nodes, offsets)[:, 0]
        points = self._frame.points(mesh.points[nodes] + mesh.step * offsets)
        found = ground.heights(points) + self._frame.log_volume
        return bool((np.abs(found - expected) < SURPRISE).all())

    def draw(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        places, kept = super().draw(n, rng)
        return self._frame.points(places), kept

    def at_draws(self, values: Array, points: Array) -> Array:
        return super().at_draws(values, self._frame.places(points))

    @np.errstate(all="ignore")
    def unseen(self, points: Array) -> Array:
        frame, mesh = self._frame, self._mesh
        values = frame.ground.heights(points) + frame.log_volume
        cells = np.clip((frame.places(points) - mesh.origin) / mesh.step, -(2**29), 2**29).round()
        nearest = mesh.find(cells.astype(np.intp) @ STRIDES[: len(mesh.step)])
        expected = np.append(mesh.values, -np.inf)[nearest]
        return np.asarray((values > mesh.values.max() - HIGH) & (values > expected + UNSEEN))


def lay_grid(frame: Frame, peaks: list[Peak], rng: np.random.Generator) -> Grid | None:
    """None if there are too many coordinates, or there is a kink, a bound or a heavy tail."""
    ground = frame.ground
    wanted = ground.budget(SPARE_SECONDS, EVEN_WITH_SAMPLING, LARGEST_GRID)
    most = ground.budget(GRID_SECONDS, 0, min(wanted, ground.room))
    if ground.size > 2 or (ground.size == 2 and most < SMALLEST_GRID):
        return None
    try:
        mesh, past_a_wall = lay_mesh(frame.integrand(), max(most, SMALLEST_GRID), peaks)
    except (UnresolvedError, NoPosteriorError):
        return None
    if past_a_wall > NOTHING and _meets_a_bound(frame, mesh):
        return None
    grid = Grid(frame, mesh, past_a_wall)
    return grid if grid.holds_the_variance and grid.foresees_the_density(rng) else None


def _meets_a_bound(frame: Frame, mesh: Mesh) -> bool:
    """Whether the model forbids a point next to a node. A grid would blur that edge."""
    side, axis, node = np.nonzero(mesh.neighbours < 0)
    beyond = mesh.points[node] + (2 * side[:, None] - 1) * np.diag(mesh.step)[axis]
    return bool(np.isinf(frame.ground.raw_heights(frame.points(beyond))).any())
