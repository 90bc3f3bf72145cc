"""Nodes over a terrain, or the reason why none can be trusted.

First every peak is found, and the tails are seen to fall (`modes`). Then a grid is laid, if there
are one or two coordinates and the density is smooth (`grid`). Otherwise nodes are sampled
(`weighing`), and `scouts` look for mass that they have missed.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.automatic.exploring.correlations import by_correlations, pack, unpack
from linzoo.analytic.numerics.automatic.exploring.grid import lay_grid
from linzoo.analytic.numerics.automatic.exploring.ground import Frame, Ground
from linzoo.analytic.numerics.automatic.exploring.modes import find_peaks
from linzoo.analytic.numerics.automatic.exploring.terrain import Terrain
from linzoo.analytic.numerics.automatic.exploring.weighing import Sample, weigh
from linzoo.analytic.numerics.errors import NoPosteriorError, NoTwinError
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.progress import progress_bar
from linzoo.analytic.numerics.solvers.nodes.placing import place_nodes
from linzoo.analytic.numerics.solvers.nodes.rule import Nodes
from linzoo.analytic.numerics.solvers.nodes.sampling.importance import SampledNodes
from linzoo.analytic.numerics.streams import Stream


@dataclass(frozen=True, eq=False)
class Survey:
    """`unseen` says of each point whether the density is high there, yet the nodes have no mass."""

    nodes: Nodes
    unseen: Callable[[Array], Array]


# Far points overflow, and what comes of that is judged where it is used.
@np.errstate(all="ignore")
def survey(terrain: Terrain, simulation: Simulation) -> Survey:
    with progress_bar("Nodes", simulation.progress) as bar:
        rng = Stream.EXPLORING.generator(simulation.seed)
        ground = Ground(by_correlations(terrain), bar, rng)
        if not ground.size:
            return _single_node(ground, simulation)
        try:
            peaks = find_peaks(ground, rng)
            frame = Frame.at(ground, peaks[0])
            peaks = [frame.placed(peak) for peak in peaks]
            # A factor with a correlation has three coordinates, which is too many for a grid.
            if grid := lay_grid(frame, peaks, rng):
                return Survey(grid, grid.unseen)
            return _in_own_coordinates(weigh(frame, peaks, simulation), terrain.factors)
        except (np.linalg.LinAlgError, NoPosteriorError) as error:
            raise NoTwinError(
                "The posterior is too thin, or too much of it cannot be computed, for its shape "
                "to be measured. It may be improper, or a funnel."
            ) from error


def _in_own_coordinates(sample: Sample, factors: tuple[slice, ...]) -> Survey:
    """A change of coordinates moves the nodes, and leaves their weights as they are."""
    placed = sample.nodes
    points = pack(sample.frame.points(placed.points), factors)[0]
    arrays = points, placed.kept, placed.log_ratios, placed.positions
    nodes = SampledNodes(*arrays, placed.drawn, placed.tolerance, placed.bias)

    @np.errstate(all="ignore")
    def unseen(points: Array) -> Array:
        return sample.unseen(unpack(points, factors))

    return Survey(nodes, unseen)


def _single_node(ground: Ground, simulation: Simulation) -> Survey:
    nodes = place_nodes(Frame(ground, np.zeros(0), np.eye(0)).integrand(), simulation)
    if not np.isfinite(nodes.log_integral):
        raise NoTwinError("The posterior is improper, or its density cannot be computed.")
    return Survey(nodes, lambda points: np.zeros(len(points), bool))
