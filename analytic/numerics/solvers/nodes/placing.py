"""Choose how to place nodes: a grid where one is affordable, and otherwise importance sampling."""

from dataclasses import replace

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.parallel import blocks
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.progress import Bar, progress_bar
from linzoo.analytic.numerics.solvers.nodes.mesh import Mesh, UnresolvedError, lay_mesh, refined
from linzoo.analytic.numerics.solvers.nodes.rule import Integrand, Nodes
from linzoo.analytic.numerics.solvers.nodes.sampling.importance import SampledNodes
from linzoo.analytic.numerics.solvers.nodes.sampling.runner import sample
from linzoo.analytic.numerics.solvers.nodes.trapezoid import GridNodes

# A grid in two dimensions may cost this long. None has fewer nodes than the first bound, and every
# later result would be slow with more than the second.
GRID_SECONDS, SMALLEST_GRID, LARGEST_GRID = 20.0, 500, 200_000
# Points are evaluated in batches of about this long, between which the bar moves.
BATCH_SECONDS = 0.2
# Steps of this share of their length make interpolation about thirty times as good.
SHRINKING = 0.6


def place_nodes(integrand: Integrand, simulation: Simulation) -> Nodes:
    """Nodes whose weights follow the integrand. It may have up to about 30 coordinates."""
    size = len(integrand.start)
    if simulation.saved and "log_ratios" in simulation.saved:
        return SampledNodes.restored(simulation.saved, size)
    if simulation.saved and "cells" in simulation.saved:
        return GridNodes.restored(integrand, simulation.saved)
    if size == 0:
        nothing, cell = np.zeros(0), np.zeros((1, 0), np.intp)
        return GridNodes(
            integrand, Mesh(nothing, nothing, cell, *integrand.evaluate(nothing[None]))
        )
    with progress_bar("Nodes", simulation.progress) as bar:
        counted = _counted(integrand, bar)
        if size == 1:
            return _grid(integrand, counted, LARGEST_GRID)
        most = min(integrand.affordable(GRID_SECONDS), LARGEST_GRID)
        if size == 2 and most >= SMALLEST_GRID:
            try:
                return _grid(integrand, counted, most)
            except UnresolvedError:
                pass
        return sample(counted, simulation)


def _grid(integrand: Integrand, counted: Integrand, most: int) -> GridNodes:
    """One that reads rows is refined until draws can be interpolated."""
    mesh, past_a_wall = lay_mesh(counted, most)
    while True:
        nodes = GridNodes(integrand, mesh, past_a_wall)
        if not integrand.reads_rows or nodes.smooth:
            return nodes
        mesh = refined(counted, mesh, SHRINKING, most)


def sample_nodes(integrand: Integrand, simulation: Simulation) -> SampledNodes:
    """Never a grid, since costly work on points must be able to stop at a few of them."""
    with progress_bar("Nodes", simulation.progress) as bar:
        return sample(_counted(integrand, bar), simulation)


def _counted(integrand: Integrand, bar: Bar) -> Integrand:
    """The same integrand, which moves the bar. Any density that is not finite becomes zero."""

    def evaluate(points: Array) -> tuple[Array, Array]:
        batches = []
        for block in blocks(len(points), integrand.affordable(BATCH_SECONDS)):
            batches.append(integrand.evaluate(points[block]))
            bar.update(block.stop - block.start)
        values, kept = (np.concatenate(arrays) for arrays in zip(*batches, strict=True))
        return np.where(np.isfinite(values), values, -np.inf), kept

    return replace(integrand, evaluate=evaluate)
