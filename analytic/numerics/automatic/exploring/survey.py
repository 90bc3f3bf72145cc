"""Nodes over a terrain, or the reason why none can be trusted.

First every peak is found, and the tails are seen to fall (`modes`). Then a grid is laid, if there
are one or two coordinates and the density is smooth (`grid`). Otherwise nodes are sampled
(`weighing`), and `scouts` look for mass that they have missed.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.automatic.exploring.grid import lay_grid
from linzoo.analytic.numerics.automatic.exploring.ground import Frame, Ground
from linzoo.analytic.numerics.automatic.exploring.modes import find_peaks
from linzoo.analytic.numerics.automatic.exploring.terrain import Terrain
from linzoo.analytic.numerics.automatic.exploring.weighing import weigh
from linzoo.analytic.numerics.errors import NoPosteriorError, NoTwinError
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.progress import progress_bar
from linzoo.analytic.numerics.solvers.nodes.placing import place_nodes
from linzoo.analytic.numerics.solvers.nodes.rule import Nodes
from linzoo.analytic.numerics.streams import Stream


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
            if grid := lay_grid(frame, peaks):
                return Survey(grid, grid.unseen)
            sample = weigh(frame, peaks, simulation)
            return Survey(sample.at_points(), sample.unseen)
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
