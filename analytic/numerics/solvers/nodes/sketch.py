"""A few of a grid's nodes, weighted so that they integrate polynomials as the whole grid does.

With many rows the nodes span a narrow range, over which what is asked of them varies smoothly, so
such a rule suffices. It needs no more nodes than there are polynomials. Cruder rules measure its
error. Where one variance is poorly known the range is wider, and higher degrees are tried next.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices
from linzoo.analytic.numerics.solvers.nodes.rule import Nodes

# The degrees of the fine and the crudest rule, in the first sketch and in the second.
FIRST_DEGREES, SECOND_DEGREES = (6, 4), (12, 9)
# The second must leave at most this share of the nodes, and hold no more numbers than this.
MOST_KEPT, MOST_NUMBERS = 0.25, 5_000_000
# For each node, finding it takes as long as so many multiplications for each pair of polynomials.
PAIR_WORK = 30
# A normal density's grid ends about 8 sds out. One that goes past this has a long tail.
LONG_TAIL = 12
# Along such a log scale, the fine rule also has the grid's means of these powers of the scale.
TAIL_POWERS = (-2, -1, 1, 2)


@dataclass(frozen=True, eq=False)
class Sketch:
    """The nodes at the positions `chosen`, with the weights of each rule."""

    chosen: Indices
    weights: Array
    crude_weights: Array
    # It is held to the grid's own accuracy.
    tolerance = 1e-6

    @classmethod
    def of(cls, grid: Nodes, fine_degree: int, crude_degree: int) -> "Sketch":
        points, tails = _without_long_tails(grid)
        # The crude rules can only check what happens at the fine one's nodes. So it must give the
        # tails their due, and as they need not, whatever depends on a tail shows as an error.
        fine = _sparse_weights(
            np.hstack([_monomials(points, grid.weights, fine_degree), tails]), grid.weights
        )
        chosen = np.flatnonzero(fine)
        points, weights = points[chosen], fine[chosen]
        # One crude rule would agree by chance on a few rows in many.
        degrees = crude_degree, crude_degree + 1
        crude = [_sparse_weights(_monomials(points, weights, each), weights) for each in degrees]
        return cls(chosen, weights, np.column_stack(crude))

    def errors(self, values: Array) -> Array:
        """The crude rules' worse error in `values @ weights`: far more than the fine one's."""
        gaps = values @ (self.weights[:, None] - self.crude_weights)
        return np.asarray(np.abs(gaps).max(axis=-1))


def sketches(grid: Nodes, node_work: float) -> Iterator[Sketch]:
    """A small sketch; then a larger one, if nodes take so many multiplications that it pays."""
    yield Sketch.of(grid, *FIRST_DEGREES)
    count, size = grid.points.shape
    polynomials = math.comb(SECOND_DEGREES[0] + size, size)
    in_proportion = polynomials <= MOST_KEPT * count and polynomials * count <= MOST_NUMBERS
    if in_proportion and node_work > PAIR_WORK * polynomials**2:
        yield Sketch.of(grid, *SECOND_DEGREES)


def _without_long_tails(grid: Nodes) -> tuple[Array, Array]:
    """The points, drawn in along any long tail, and functions (columns) that live in those tails.

    Far out along a log scale most things stop changing, which a polynomial could not follow.
    Some do not: a new level's variance grows as the scale's square.
    """
    centred = grid.points - grid.weights @ grid.points
    sds = np.sqrt(grid.weights @ centred**2)
    long_tailed = np.abs(centred).max(axis=0) > LONG_TAIL * sds
    points = np.where(long_tailed, np.tanh(centred / np.maximum(sds, 1.0)), centred)
    logs = np.hstack([power * centred[:, long_tailed] for power in TAIL_POWERS])
    return points, np.exp(logs - logs.max(axis=0))


def _monomials(points: Array, weights: Array, degree: int) -> Array:
    """Every product (columns) of the standardised coordinates, up to this degree."""
    centred = points - weights @ points
    standard = centred / np.sqrt(weights @ centred**2)
    powers = [p for p in product(range(degree + 1), repeat=points.shape[1]) if sum(p) <= degree]
    return np.asarray(np.prod(standard[:, None] ** np.array(powers), axis=2))


def _sparse_weights(functions: Array, weights: Array) -> Array:
    """Weights that give each column the same mean. Non-negative least squares leaves most zero."""
    from scipy.optimize import nnls

    roots = np.sqrt(weights)
    orthonormal = np.linalg.qr(functions * roots[:, None]).Q
    found, _ = nnls(orthonormal.T, orthonormal.T @ roots, maxiter=100 * functions.shape[1])
    return np.asarray(found * roots / (found @ roots))
