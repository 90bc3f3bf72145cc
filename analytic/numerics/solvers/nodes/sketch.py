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
        points = _without_long_tails(grid)
        fine = _sparse_weights(points, grid.weights, fine_degree)
        chosen = np.flatnonzero(fine)
        points, weights = points[chosen], fine[chosen]
        # One crude rule would agree by chance on a few rows in many.
        crude = [_sparse_weights(points, weights, crude_degree + more) for more in (0, 1)]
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


def _without_long_tails(grid: Nodes) -> Array:
    """The points, drawn in along any coordinate that has a long tail.

    Far out along a log scale nothing changes any more, which a polynomial could not follow.
    """
    centred = grid.points - grid.weights @ grid.points
    sds = np.sqrt(grid.weights @ centred**2)
    long_tailed = np.abs(centred).max(axis=0) > LONG_TAIL * sds
    return np.asarray(np.where(long_tailed, np.tanh(centred / np.maximum(sds, 1.0)), centred))


def _sparse_weights(points: Array, weights: Array, degree: int) -> Array:
    """Weights with the same moments. Non-negative least squares leaves most of them zero."""
    from scipy.optimize import nnls

    centred, roots = points - weights @ points, np.sqrt(weights)
    standard = centred / np.sqrt(weights @ centred**2)
    powers = [p for p in product(range(degree + 1), repeat=points.shape[1]) if sum(p) <= degree]
    monomials = np.prod(standard[:, None] ** np.array(powers), axis=2)
    orthonormal = np.linalg.qr(monomials * roots[:, None]).Q
    found, _ = nnls(orthonormal.T, orthonormal.T @ roots, maxiter=100 * len(powers))
    return np.asarray(found * roots / (found @ roots))
