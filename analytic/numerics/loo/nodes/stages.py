"""Reweight the nodes for each unit that is left out: a row, or all the rows of a level.

A unit starts with a few of the nodes, and takes more until the error of its log density is small
enough. Those that even all the nodes do not cover are left for a refit.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices, row_squares
from linzoo.analytic.numerics.generalised.posterior import OverNodes
from linzoo.analytic.numerics.loo.refits import (
    MAX_REFITS,
    REFIT_WORK,
    ROUGH,
    refits,
    worth_refitting,
)
from linzoo.analytic.numerics.loo.reweighting import TINY, LeaveOneOut, Reweigh, reweighted
from linzoo.analytic.numerics.maths import psis
from linzoo.analytic.numerics.parallel import blocks
from linzoo.analytic.numerics.points.posterior import OverPoints
from linzoo.analytic.numerics.posterior.components import Components
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.progress import Bar, progress_bar
from linzoo.analytic.numerics.solvers.nodes.rule import LEAST_SECONDS, WORK_PER_SECOND, Nodes
from linzoo.analytic.numerics.solvers.nodes.sketch import Sketch, sketches
from linzoo.analytic.numerics.streams import Stream
from linzoo.analytic.numerics.summary.observations import Observations
from linzoo.analytic.numerics.thresholds import MAX_PARETO_K

# The first stage has as many nodes as this long affords. Too large a grid is sketched first.
FIRST_SECONDS, MOST_FIRST_NODES, GROWTH = 0.5, 1024, 4
# What a row costs at a node, and what a refit costs besides its nodes: once, and for each row.
ROW_SECONDS, REFIT_SECONDS, REFIT_ROW_SECONDS = 2e-7, 0.02, 1e-7
BOUND_SECONDS = 10.0
# Weights that keep this share of the nodes' effective size have no tail worth fitting.
EVEN = 0.5
# Each block of units factorises every node again, so the blocks are as large as memory allows.
TABLE_NUMBERS = 10_000_000

# Enters some units in the result, from these components, their weights and a way to reweigh them.
type Fill = Callable[[Indices, Any, Array, Reweigh], None]


@dataclass(eq=False)
class Stages:
    """Unit i occurs counts[i] times, and `errors[i]` is that of its log density.

    Attributes:
        rows: how many rows the units hold between them.
    """

    posterior: OverNodes | OverPoints
    result: LeaveOneOut
    counts: Array
    rows: int

    def __post_init__(self) -> None:
        self.errors = np.zeros(len(self.counts))
        # What each node adds to the total. To first order, that varies as the total does.
        self._totals = np.zeros(len(self.posterior.weights))
        self._own_error = np.zeros(len(self.counts), dtype=bool)

    def run(self, units: Indices, fill: Fill, bar: Bar) -> None:
        for stage in self._stages():
            if not len(units):
                break
            components, waiting = self.posterior.components_at(stage), []
            for block in blocks(len(units), TABLE_NUMBERS // len(components)):
                waiting.append(self._fill(units[block], stage, components, fill))
                bar.update(block.stop - block.start - len(waiting[-1]))
            units = np.concatenate(waiting)
        # A doubtful unit's weights may look even, but they are of no use.
        self.result.pareto_k[self.result.doubtful] = np.inf

    def to_refit(self) -> Indices:
        """The units that need it most, within the bound. A grid's is on their work alone."""
        nodes, units = self.posterior.nodes, np.flatnonzero(self._own_error | self.result.doubtful)
        # Placing the nodes takes about as many again as are kept.
        seconds = 2 * len(nodes.weights) * self._node_seconds
        seconds += REFIT_SECONDS + self.rows * REFIT_ROW_SECONDS
        most = MAX_REFITS if nodes.tolerance else len(units)
        return worth_refitting(self.result, units, REFIT_WORK * seconds / BOUND_SECONDS, most)

    def total_error(self) -> float:
        """Of the sum of all the log densities, but for what refits share."""
        if not self.posterior.tolerance:
            return 0.0
        own = (self.counts * self.errors)[self._own_error | self.result.refitted]
        return float(np.sqrt(self.posterior.nodes.errors(self._totals) ** 2 + own @ own))

    @property
    def _node_seconds(self) -> float:
        return LEAST_SECONDS + self.posterior.node_work / WORK_PER_SECOND

    def _stages(self) -> Iterator[Nodes | Sketch]:
        nodes = self.posterior.nodes
        affordable = FIRST_SECONDS / (self._node_seconds + self.rows * ROW_SECONDS)
        if not nodes.tolerance and len(nodes.weights) > max(affordable, 1):
            yield from sketches(nodes, self.posterior.node_work)
        wanted = min(affordable, MOST_FIRST_NODES) / 2
        for some in nodes.growing():
            if some is nodes or len(some.weights) > wanted:
                yield some
                wanted = (GROWTH - 1) * len(some.weights)

    def _fill(
        self, units: Indices, stage: Nodes | Sketch, components: Components, fill: Fill
    ) -> Indices:
        """Enter some units, and return those that need more nodes."""
        result, nodes, sums = self.result, self.posterior.nodes, dict[int, Array]()
        waiting = np.zeros(len(self.counts), dtype=bool)

        def reweigh(which: Indices, log_density: Array) -> tuple[Array, Array]:
            weights, mixed = reweighted(stage.weights, log_density)
            ratios = weights / np.maximum(stage.weights, TINY)
            self.errors[which] = errors = stage.errors(ratios)
            if isinstance(stage, Sketch):
                waiting[which] = ~(errors <= stage.tolerance)
            elif not nodes.tolerance:
                result.doubtful[which[nodes.uncovered(weights)]] = True
            else:
                result.pareto_k[which] = shapes = _pareto_k(weights, stage.weights)
                allowed = ROUGH * nodes.tolerance if stage is nodes else nodes.tolerance
                good = (shapes <= MAX_PARETO_K) & (errors <= allowed) & ~result.doubtful[which]
                (self._own_error if stage is nodes else waiting)[which] = ~good
                sums[which[0]] = self.counts[which[good]] @ (weights[good] - stage.weights)
            return weights, mixed

        fill(units, components, stage.weights, reweigh)
        if sums:
            # Each set of sampled nodes is the start of the next. Threads finish in any order.
            first = slice(len(components))
            added = sum(sums[key] for key in sorted(sums))
            self._totals[first] += added / np.maximum(nodes.weights[first], TINY)
        return np.flatnonzero(waiting)


def leave_out_rows(
    result: LeaveOneOut,
    posterior: OverNodes | OverPoints,
    data: Observations,
    simulation: Simulation,
    fill: Fill,
    enter_refit: Callable[[Any, Observations, int], tuple[float, float]],
) -> LeaveOneOut:
    """Fill in every row by reweighting, and then again by a refit where that falls short.

    `enter_refit` takes the posterior without a row. It gives the row's own error, and that which
    the row shares with others.
    """
    stages, seeds = Stages(posterior, result, data.counts, len(data)), fresh_seeds(simulation)
    shared_error = 0.0
    with progress_bar("Rows left out", simulation.progress) as bar:
        bar.total = len(data)
        stages.run(np.arange(len(data)), fill, bar)
        rows = stages.to_refit()
        bar.total += len(rows)
        for row, others in refits(
            posterior.problem, data, rows, lambda rest: posterior.solve_again(rest, next(seeds))
        ):
            stages.errors[row], shared = enter_refit(others, data, row)
            shared_error += data.counts[row] * shared
            bar.update()
    result.error = float(np.hypot(stages.total_error(), shared_error))
    return result


def fresh_seeds(simulation: Simulation) -> Iterator[Simulation]:
    """The settings of each refit, whose errors are then independent."""
    seeds = Stream.LEAVE_ONE_OUT.generator(simulation.seed)
    while True:
        yield replace(simulation, seed=int(seeds.integers(2**63)), saved=None, progress=False)


def _pareto_k(weights: Array, before: Array) -> Array:
    shapes, uneven = np.zeros(len(weights)), EVEN * row_squares(weights) > before @ before
    if uneven.any():
        shapes[uneven] = psis.smooth(np.log(np.maximum(weights[uneven], TINY)))[1]
    return shapes
