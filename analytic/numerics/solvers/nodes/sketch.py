"""A few of a grid's nodes, weighted so that they integrate polynomials as the whole grid does.

With many rows the nodes span a narrow range, over which what is asked of them varies smoothly, so
such a rule suffices. It needs no more nodes than there are polynomials. A cruder rule measures its
error.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices
from linzoo.analytic.numerics.solvers.nodes.rule import Nodes

FINE_DEGREE, CRUDE_DEGREE = 6, 4


@dataclass(frozen=True, eq=False)
class Sketch:
    """The nodes at the positions `chosen`, with the weights of each rule."""

    chosen: Indices
    weights: Array
    crude_weights: Array
    # It is held to the grid's own accuracy.
    tolerance = 1e-6

    @classmethod
    def of(cls, grid: Nodes) -> "Sketch":
        fine = _sparse_weights(grid.points, grid.weights, FINE_DEGREE)
        chosen = np.flatnonzero(fine)
        crude = _sparse_weights(grid.points[chosen], fine[chosen], CRUDE_DEGREE)
        return cls(chosen, fine[chosen], crude)

    def errors(self, values: Array) -> Array:
        """The crude rule's error in `values @ weights`, which is far more than the fine one's."""
        return np.asarray(np.abs(values @ (self.weights - self.crude_weights)))


def _sparse_weights(points: Array, weights: Array, degree: int) -> Array:
    """Weights with the same moments. Non-negative least squares leaves most of them zero."""
    from scipy.optimize import nnls

    centred, roots = points - weights @ points, np.sqrt(weights)
    standard = centred / np.sqrt(weights @ centred**2)
    powers = [p for p in product(range(degree + 1), repeat=points.shape[1]) if sum(p) <= degree]
    monomials = np.prod(standard[:, None] ** np.array(powers), axis=2)
    orthonormal = np.linalg.qr(monomials * roots[:, None]).Q
    found, _ = nnls(orthonormal.T, orthonormal.T @ roots)
    return np.asarray(found * roots / (found @ roots))
