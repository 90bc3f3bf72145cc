"""Nodes over a terrain, or the reason why none can be trusted.

First every peak is found, and the tails are seen to fall. Then a grid is laid, if there are one or
two coordinates and the density is smooth. Otherwise nodes are sampled, and scouts check them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.automatic.exploring.ground import Frame, Ground
from linzoo.analytic.numerics.automatic.exploring.modes import find_peaks
from linzoo.analytic.numerics.automatic.exploring.terrain import Terrain
from linzoo.analytic.numerics.automatic.exploring.weighing import UNSEEN, weigh
from linzoo.analytic.numerics.errors import NoPosteriorError, NoTwinError
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.progress import progress_bar
from linzoo.analytic.numerics.solvers.nodes.climbing import Peak
from linzoo.analytic.numerics.solvers.nodes.mesh import STRIDES, Mesh, UnresolvedError, lay_mesh
from linzoo.analytic.numerics.solvers.nodes.placing import GRID_SECONDS, SMALLEST_GRID, place_nodes
from linzoo.analytic.numerics.solvers.nodes.rule import Nodes
from linzoo.analytic.numerics.solvers.nodes.sampling.importance import SampledNodes
from linzoo.analytic.numerics.solvers.nodes.trapezoid import GridNodes
from linzoo.analytic.numerics.streams import Stream

# Sampling is the quicker past so many nodes of a grid.
LARGEST_GRID = 40_000
# So small a share of the mass may lie past a bound, and a grid still be used.
NOTHING = 1e-8
# The mass past a wall is taken to lie so many sds from the mean.
WALL_DISTANCE = 10.0
# A grid has every node within 23 nats of the top. Within so many, the density is high.
HIGH = 12.0


@dataclass(frozen=True, eq=False)
class Survey:
    """`unseen` says of each point whether the density is high there, yet the nodes have no mass."""

    nodes: Nodes
    unseen: Callable[[Array], Array]


def survey(terrain: Terrain, simulation: Simulation) -> Survey:
    # Far points overflow, and what comes of that is judged where it is used.
    with progress_bar("Nodes", simulation.progress) as bar, np.errstate(all="ignore"):
        rng = Stream.EXPLORING.generator(simulation.seed)
        ground = Ground(terrain, bar, rng)
        if not ground.size:
            return _single_node(ground, simulation)
        try:
            peaks = find_peaks(ground, rng)
            frame = Frame.at(ground, peaks[0])
            peaks = [frame.placed(peak) for peak in peaks]
            return _by_grid(frame, peaks) or _by_sampling(frame, peaks, simulation)
        except (np.linalg.LinAlgError, NoPosteriorError) as error:
            raise NoTwinError(
                "The posterior is too thin, or too much of it cannot be computed, for its shape "
                "to be measured. It may be improper, or a funnel."
            ) from error


def _single_node(ground: Ground, simulation: Simulation) -> Survey:
    nodes = place_nodes(Frame(ground, np.zeros(0), np.eye(0)).integrand(), simulation)
    if not np.isfinite(nodes.log_integral):
        raise NoTwinError("The posterior is improper, or its density cannot be computed.")
    return Survey(nodes, lambda points: np.zeros(len(points), bool))


def _by_grid(frame: Frame, peaks: list[Peak]) -> Survey | None:
    ground = frame.ground
    most = ground.budget(GRID_SECONDS, 0, min(LARGEST_GRID, ground.room))
    if ground.size > 2 or (ground.size == 2 and most < SMALLEST_GRID):
        return None
    try:
        mesh, past_a_wall = lay_mesh(frame.integrand(), max(most, SMALLEST_GRID), peaks)
    except (UnresolvedError, NoPosteriorError):
        return None
    if past_a_wall > NOTHING and _meets_a_bound(frame, mesh):
        return None

    def unseen(places: Array, values: Array) -> Array:
        cells = np.clip((places - mesh.origin) / mesh.step, -(2**29), 2**29).round()
        nearest = mesh.find(cells.astype(np.intp) @ STRIDES[: ground.size])
        expected = np.append(mesh.values, -np.inf)[nearest]
        return np.asarray((values > mesh.values.max() - HIGH) & (values > expected + UNSEEN))

    return Survey(_FramedGrid(frame, mesh, past_a_wall), _of_points(frame, unseen))


def _meets_a_bound(frame: Frame, mesh: Mesh) -> bool:
    """Whether the model forbids a point next to a node. A grid would blur that edge."""
    side, axis, node = np.nonzero(mesh.neighbours < 0)
    beyond = mesh.points[node] + (2 * side[:, None] - 1) * np.diag(mesh.step)[axis]
    return bool(np.isinf(frame.ground.raw_heights(frame.points(beyond))).any())


def _by_sampling(frame: Frame, peaks: list[Peak], simulation: Simulation) -> Survey:
    sample = weigh(frame, peaks, simulation)
    placed = sample.nodes
    arrays = frame.points(placed.points), placed.kept, placed.log_ratios, placed.positions
    nodes = SampledNodes(*arrays, placed.drawn, placed.tolerance, placed.bias)
    return Survey(nodes, _of_points(frame, sample.unseen))


def _of_points(frame: Frame, judge: Callable[[Array, Array], Array]) -> Callable[[Array], Array]:
    """From a test of places and their log densities, to one of points."""

    @np.errstate(all="ignore")
    def unseen(points: Array) -> Array:
        return judge(frame.places(points), frame.ground.heights(points) + frame.log_volume)

    return unseen


class _FramedGrid(GridNodes):
    """A grid over a frame's places, which speaks of points. Its errors count what a wall hides."""

    def __init__(self, frame: Frame, mesh: Mesh, past_a_wall: float) -> None:
        super().__init__(frame.integrand(), mesh, past_a_wall)
        self._frame, self.points = frame, frame.points(mesh.points)
        self.log_integral_error = past_a_wall

    def errors(self, values: Array) -> Array:
        centred = values - (values @ self.weights)[..., None]
        return np.asarray(WALL_DISTANCE * self._past_a_wall * np.sqrt(centred**2 @ self.weights))

    def draw(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        places, kept = super().draw(n, rng)
        return self._frame.points(places), kept

    def at_draws(self, values: Array, points: Array) -> Array:
        return super().at_draws(values, self._frame.places(points))
