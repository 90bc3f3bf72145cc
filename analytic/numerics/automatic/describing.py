"""Means, sds and quantiles of functions of a model's parameters, with the error of each mean.

Given a node, an affine function of the Gaussian block is normal, so its posterior is a mixture of
normals over the nodes. Any other function is described from draws.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from linzoo.analytic.numerics.arrays import Array, row_squares
from linzoo.analytic.numerics.automatic import moments
from linzoo.analytic.numerics.automatic.block import BATCH_NUMBERS, Block, Conditional, Function
from linzoo.analytic.numerics.automatic.marginal import Marginal
from linzoo.analytic.numerics.maths.student import mixture_quantiles
from linzoo.analytic.numerics.parallel import blocks
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.solvers.nodes.rule import (
    ROUNDING,
    WORK_PER_SECOND,
    Nodes,
    Quantity,
    total_sds,
)
from linzoo.analytic.numerics.streams import Stream

# At least so many nodes are used, and as many as take this long, before the errors are looked at.
LEAST_NODES, NODE_SECONDS = 500, 0.5
# Draws stop after about this long, but not before there are so many.
DRAW_SECONDS, LEAST_DRAWS = 30.0, 1000
# They also stop when they hold this many numbers.
DRAWN_NUMBERS = 50_000_000
# Two ways of finding a variance agree to this share of it, or neither is exact.
SAME_VARIANCE = 1e-6
# The normal's cdf is quick, so only past so many components does a table repay loading numba.
TABLE_WORK = 2_000_000
# A change of less than so many sds is rounding.
LEVEL = 1e-9


@dataclass(frozen=True, eq=False)
class Normals:
    """Some quantities (rows) given each node (columns). `exact` says of each if it is normal."""

    means: Array
    variances: Array
    exact: NDArray[np.bool_]

    def joined(self, more: "Normals") -> "Normals":
        means = np.hstack([self.means, more.means])
        return Normals(means, np.hstack([self.variances, more.variances]), self.exact & more.exact)


@np.errstate(all="ignore")
def describe(
    function: Function,
    degrees: Array,
    marginal: Marginal,
    nodes: Nodes,
    levels: Array,
    simulation: Simulation,
) -> Array:
    """A row for each of the function's values, whose degrees in the Gaussian block are given.

    The columns are the mean, the sd, each quantile, and the mean's error.
    """
    rng, tolerance = Stream.SUMMARY.generator(simulation.seed), simulation.tolerance
    per_second, affine = WORK_PER_SECOND / marginal.work, degrees <= 1
    enough = min(max(LEAST_NODES, NODE_SECONDS * per_second), len(nodes.weights))
    # Functions of the other values alone need no Gaussian block to be solved.
    block = marginal.block if degrees.any() else None
    normals = Normals(np.empty((len(degrees), 0)), np.empty((len(degrees), 0)), affine)
    for some in nodes.growing():
        done = normals.means.shape[1]
        if len(some.weights) >= max(enough, done + 1):
            normals = normals.joined(_given_nodes(function, block, some.points[done:], rng))
            found = moments.of_nodes(normals.means, normals.variances, some)
            if not np.any((found.error > tolerance * found.sd)[affine]):
                break
    affordable = min(DRAW_SECONDS * per_second, DRAWN_NUMBERS / (len(degrees) + function.size))
    count = round(min(tolerance**-2, max(affordable, LEAST_DRAWS)))
    quantiles, resolved = _quantiles(function, normals, some, levels, count**-0.5)
    table = _table(found, quantiles)

    simulated = ~(normals.exact & resolved)
    if simulated.any():
        others = nodes.draw(count, rng)[0]
        gaussian = marginal.draw(others, rng) if degrees[simulated].any() else None
        values = _values(function, others, gaussian)[simulated]
        found = moments.of_draws(values, nodes.tolerance)
        table[simulated] = _table(found, np.quantile(values, levels, axis=1).T)
    return table


def _table(found: moments.Moments, quantiles: Array) -> Array:
    table = np.column_stack([found.mean, found.sd, quantiles, found.error])
    # What is zero by symmetry should read as zero.
    return np.where(np.abs(table) < ROUNDING * np.ptp(quantiles, axis=1)[:, None], 0.0, table)


def _given_nodes(
    function: Function, block: Block | None, others: Array, rng: np.random.Generator
) -> Normals:
    if block is None:
        means = _values(function, others)
        return Normals(means, np.zeros(means.shape), np.isfinite(means).all(axis=1))
    vectors = 2 * len(block.sparsity.probes) * (1 + function.widest // block.size)
    parts = [
        _given_batch(function, others[some], normal, rng)
        for some, normal in block.given(others, vectors)
    ]
    means, variances, again = (np.vstack(each).T for each in zip(*parts, strict=True))
    gaps = np.abs(variances - again) / (variances + (ROUNDING * means) ** 2 / SAME_VARIANCE**2)
    exact = ~(gaps > SAME_VARIANCE).any(axis=1) & np.isfinite(means + variances).all(axis=1)
    return Normals(means, variances, exact)


def _given_batch(
    function: Function, others: Array, normal: Conditional, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Means, and variances twice over: each is a sum of squared responses to the probes.

    A probe moves every cell at once, so that is right only for a quantity within one cell. For any
    other, it changes when the cells' variates are reflected at random.
    """
    sparsity = normal.root.sparsity
    probes, width = sparsity.probes, sparsity.width
    turns = np.linalg.qr(rng.standard_normal((len(sparsity.cells), width + 1, width + 1))).Q
    # More probes than a cell has values, so that even a cell of one value is turned by an angle.
    reflected = np.zeros((width + 1, sparsity.size + 1))
    reflected[:, sparsity.cells] = turns[..., :width].transpose(1, 0, 2)
    variates = np.vstack([np.zeros(sparsity.size), reflected[:, :-1], probes])
    steps = normal.root.times(np.broadcast_to(variates, (len(others), *variates.shape)))
    values = function.at(others, normal.mean[:, None] + steps)
    responses = (values[:, 1:] - values[:, :1]).mT
    turned, plain, border = np.split(responses, [width + 1, 2 * width + 1], axis=2)
    shared = row_squares(border)
    return values[:, 0], shared + row_squares(plain), shared + row_squares(turned)


def _values(function: Function, others: Array, gaussian: Array | None = None) -> Array:
    """A column for each node. With no Gaussian values, only the rows that need none are right."""
    if gaussian is None:
        gaussian = np.broadcast_to(0.0, (len(others), function.size))
    batches = blocks(len(others), BATCH_NUMBERS // function.widest)
    return np.vstack([function.at(others[some], gaussian[some, None])[:, 0] for some in batches]).T


def _quantiles(
    function: Function, normals: Normals, nodes: Nodes, levels: Array, tolerance: float
) -> tuple[Array, NDArray[np.bool_]]:
    """Also whether the nodes lie close enough together to give them, to that share of an sd."""
    means, sds, weights = normals.means, np.sqrt(normals.variances), nodes.weights
    spread = total_sds(means, normals.variances, weights)
    quantiles = moments.weighted_quantiles(means, weights, levels)
    resolved = ~sds.any(axis=1) & ((spread == 0) | (nodes.tolerance > 0))

    mixed = normals.exact & sds.all(axis=1)
    mixtures = means[mixed], sds[mixed], weights
    quantiles[mixed] = mixture_quantiles(levels, *mixtures, np.inf, TABLE_WORK)[0]
    resolved |= mixed
    if nodes.method != "quadrature":
        return quantiles, resolved
    for level, quantile in zip(levels, quantiles[mixed].T, strict=True):
        below = special.ndtr((quantile[:, None] - means[mixed]) / sds[mixed])
        resolved[mixed] &= nodes.roughness(below) < tolerance * np.sqrt(level * (1 - level))

    # What rises or falls with one coordinate, and with nothing else, takes its quantiles from it.
    plain = np.flatnonzero(~sds.any(axis=1) & (spread > 0))
    for axis, places in enumerate(nodes.points.T):
        rises = np.diff(means[plain][:, np.argsort(places)]) / spread[plain, None]
        for side in (1, -1):
            rows = plain[(side * rises > -LEVEL).all(axis=1)]
            if len(rows):
                others = np.tile(nodes.points[weights.argmax()], (len(levels), 1))
                own = levels if side > 0 else 1 - levels
                others[:, axis] = nodes.marginal(Quantity(places, "real")).ppf(own)
                quantiles[rows] = _values(function, others)[rows]
                resolved[rows] = True
    return quantiles, resolved & ~(
        nodes.roughness(means) > tolerance * spread + ROUNDING * np.abs(quantiles[:, 0])
    )
