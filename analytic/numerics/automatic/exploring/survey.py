"""Nodes over a terrain, or the reason why none can be trusted."""

import numpy as np

from linzoo.analytic.numerics.automatic.exploring.terrain import Terrain
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.solvers.nodes.placing import place_nodes
from linzoo.analytic.numerics.solvers.nodes.rule import Integrand, Nodes

REACH = 15.0


def survey(terrain: Terrain, simulation: Simulation) -> Nodes:
    start = terrain.start
    box = start - REACH, start + REACH
    integrand = Integrand(
        terrain.evaluate, terrain.watched, start, *box, np.zeros(len(start)), work=terrain.work
    )
    return place_nodes(integrand, simulation)
