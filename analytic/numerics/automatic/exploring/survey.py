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
# A grid is not used if more than this share of the mass seems to lie past a wall or a bound.
CUT_OFF = 1e-7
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
        ground = Ground(terrain, bar)
        if not ground.size:
            return _single_node(ground, simulation)
        try:
            peaks = find_peaks(ground, Stream.EXPLORING.generator(simulation.seed))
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
    if past_a_wall > CUT_OFF:
        return None

    def unseen(places: Array, values: Array) -> Array:
        cells = np.clip((places - mesh.origin) / mesh.step, -(2**29), 2**29).round()
        nearest = mesh.find(cells.astype(np.intp) @ STRIDES[: ground.size])
        expected = np.append(mesh.values, -np.inf)[nearest]
        return np.asarray((values > mesh.values.max() - HIGH) & (values > expected + UNSEEN))

    return Survey(_FramedGrid(frame, mesh), _of_points(frame, unseen))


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
    """A grid over a frame's places, which speaks of points."""

    def __init__(self, frame: Frame, mesh: Mesh) -> None:
        super().__init__(frame.integrand(), mesh)
        self._frame, self.points = frame, frame.points(mesh.points)

    def draw(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        places, kept = super().draw(n, rng)
        return self._frame.points(places), kept

    def at_draws(self, values: Array, points: Array) -> Array:
        return super().at_draws(values, self._frame.places(points))
