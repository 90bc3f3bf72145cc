"""Nodes over a terrain, or the reason why none can be trusted."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.automatic.exploring.terrain import Terrain
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.solvers.nodes.placing import place_nodes
from linzoo.analytic.numerics.solvers.nodes.rule import Integrand, Nodes

REACH = 15.0


@dataclass(frozen=True, eq=False)
class Survey:
    """`unseen` says of each point whether the density is high there, yet the nodes have no mass."""

    nodes: Nodes
    unseen: Callable[[Array], Array]


def survey(terrain: Terrain, simulation: Simulation) -> Survey:
    start = terrain.start
    box = start - REACH, start + REACH
    integrand = Integrand(
        terrain.evaluate, terrain.watched, start, *box, np.zeros(len(start)), work=terrain.work
    )
    return Survey(place_nodes(integrand, simulation), lambda points: np.zeros(len(points), bool))
