"""Means, sds and quantiles of functions of a model's parameters, with the error of each mean.

Given a node, an affine function of the Gaussian block is normal, so its posterior is a mixture of
normals over the nodes. Any other function is described from draws.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from linzoo.analytic.numerics.arrays import Array, row_squares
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

# The columns of a description. The quantiles lie between the sd and the error.
MEAN, SD, QUANTILES, ERROR = 0, 1, slice(2, -1), -1
# At least so many nodes are used, and as many as take this long, before the errors are looked at.
LEAST_NODES, NODE_SECONDS = 500, 0.5
# Draws stop after about this long, but not before there are so many.
DRAW_SECONDS, LEAST_DRAWS = 30.0, 1000
# Two ways of finding a variance agree to this share of it, or neither is exact.
SAME_VARIANCE = 1e-6
# The normal's cdf is quick, so only past so many components does a table repay loading numba.
TABLE_WORK = 2_000_000
# A change of less than so many sds is rounding.
LEVEL = 1e-9
# A tail's power is measured between the two quantiles that leave so much mass beyond them.
TAILS_OF_A_GRID, TAILS_OF_A_SAMPLE = (1e-4, 1e-7), (2e-2, 1e-3)
# A mean and an sd need tails of these powers. At 1 and 2 they cease to exist.
POWER_FOR_MEAN, POWER_FOR_SD = 1.6, 2.3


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

    A moment that cannot be vouched for is NaN.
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
            table = _moments(normals, some)
            if not np.any((table[:, ERROR] > tolerance * table[:, SD])[affine]):
                break
    quantiles, resolved = _quantiles(function, normals, some, levels, tolerance)
    table = np.column_stack([table[:, :2], quantiles, table[:, ERROR]])

    simulated = ~(normals.exact & resolved)
    if simulated.any():
        count = int(min(tolerance**-2, max(DRAW_SECONDS * per_second, LEAST_DRAWS)))
        others = nodes.draw(count, rng)[0]
        gaussian = marginal.draw(others, rng) if degrees[simulated].any() else None
        values = _values(function, others, gaussian)[simulated]
        table[simulated] = _of_draws(values, levels, nodes.tolerance)
    return table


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


def _moments(normals: Normals, nodes: Nodes) -> Array:
    """Columns of the mean, the sd and the mean's error."""
    means, variances, weights = normals.means, normals.variances, nodes.weights
    error = np.hypot(nodes.errors(means), nodes.roughness(means))
    table = np.column_stack([means @ weights, total_sds(means, variances, weights), error])
    tails = TAILS_OF_A_SAMPLE if nodes.tolerance else TAILS_OF_A_GRID
    return _without_heavy(table, means, variances, weights, tails)


def _without_heavy(
    table: Array, means: Array, variances: Array, weights: Array, tails: tuple[float, float]
) -> Array:
    """NaN for each moment whose tail falls so slowly that it may not exist."""
    centres = _sample_quantiles(means, weights, np.array([0.5]))
    distances = np.sqrt((means - centres) ** 2 + variances)
    near, far, furthest = _sample_quantiles(distances, weights, 1 - np.array([*tails, 0])).T
    powers = np.log(tails[0] / tails[1]) / np.log(far / near)
    # The distance of a rare event, or of a light second mode, leaps once and then stops.
    growing = (near > 0) & (furthest > far * (far / near) ** 0.1)
    table[growing & (powers < POWER_FOR_SD), SD] = np.nan
    table[np.ix_(growing & (powers < POWER_FOR_MEAN), [MEAN, ERROR])] = np.nan
    return table


def _sample_quantiles(values: Array, weights: Array, levels: Array) -> Array:
    return np.quantile(values, levels, axis=1, weights=weights, method="inverted_cdf").T


def _quantiles(
    function: Function, normals: Normals, nodes: Nodes, levels: Array, tolerance: float
) -> tuple[Array, NDArray[np.bool_]]:
    """Also whether the nodes lie close enough together to give them, as well as draws would."""
    means, sds, weights = normals.means, np.sqrt(normals.variances), nodes.weights
    spread = total_sds(means, normals.variances, weights)
    quantiles = _sample_quantiles(means, weights, levels)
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


def _of_draws(values: Array, levels: Array, nodes_error: float) -> Array:
    count = values.shape[1]
    sd, weights = values.std(axis=1), np.full(count, 1 / count)
    # Draws from sampled nodes have the nodes' error as well as their own.
    error = sd * np.sqrt(1 / count + nodes_error**2)
    quantiles = np.quantile(values, levels, axis=1).T
    table = np.column_stack([values.mean(axis=1), sd, quantiles, error])
    return _without_heavy(table, values, np.zeros(values.shape), weights, TAILS_OF_A_SAMPLE)
