"""The square root of a Gaussian block's covariance, at each of a batch of nodes.

With the cells first and the border last, the precision is [[D, C], [Cᵀ, A]], where D has a small
block for each cell. The border alone has precision S = A − CᵀD⁻¹C. Given the border b, the cells
are independent, with precision D and mean −D⁻¹Cb.
"""

from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics.arrays import Array, row_squares
from linzoo.analytic.numerics.automatic.sparsity import Sparsity
from linzoo.analytic.numerics.maths import stacks


@dataclass(frozen=True, eq=False)
class Root:
    """R, with RRᵀ the covariance. Arrays begin with the node.

    Attributes:
        own: how each cell responds to normal variates of its own: (cell, value, variate).
        shared: how all the values respond to the border's variates: (value, variate).
        log_determinant: of R.
        inflation: the most by which a value's variance exceeds that given all the others.
    """

    sparsity: Sparsity
    own: Array
    shared: Array
    log_determinant: Array
    variances: Array
    inflation: Array

    @staticmethod
    def of(sparsity: Sparsity, products: Array) -> "Root":
        """From the precision's products with the probes. NaN if it is not positive definite."""
        cells, border, width = sparsity.cells, sparsity.border, sparsity.width
        by_value, count = _padded(products).mT, len(products)
        within = by_value[:, cells, :width] + np.eye(width) * (cells == sparsity.size)[..., None]
        across, corner = by_value[:, cells, width:], by_value[:, border, width:]

        own = _inverse_root(within)
        whitened = own.mT @ across
        joined = whitened.reshape(count, cells.size, len(border))
        of_border = _inverse_root(corner - joined.mT @ joined)
        shared = np.empty((count, sparsity.size + 1, len(border)))
        shared[:, cells.ravel()] = -(own @ whitened).reshape(joined.shape) @ of_border
        shared[:, border] = of_border

        variances = row_squares(shared)
        variances[:, cells] += row_squares(own)
        diagonal = np.zeros(variances.shape)
        diagonal[:, cells], diagonal[:, border] = _diagonal(within), _diagonal(corner)
        log_determinant = np.log(_diagonal(own)).sum(axis=(1, 2))
        log_determinant += np.log(_diagonal(of_border)).sum(axis=1)
        inflation = (diagonal * variances)[:, :-1].max(axis=1)
        return Root(sparsity, own, shared[:, :-1], log_determinant, variances[:, :-1], inflation)

    def times(self, variates: Array) -> Array:
        """Rz, for each z in (node, vector, value)."""
        cells, border = self.sparsity.cells, self.sparsity.border
        result = _padded(variates[..., border] @ self.shared.mT)
        result[..., cells] += np.einsum("ncij,nvcj->nvci", self.own, _padded(variates)[..., cells])
        return result[..., :-1]

    def transposed_times(self, vectors: Array) -> Array:
        cells, border = self.sparsity.cells, self.sparsity.border
        result = _padded(np.empty(vectors.shape))
        result[..., cells] = np.einsum("ncij,nvci->nvcj", self.own, _padded(vectors)[..., cells])
        result[..., border] = vectors @ self.shared
        return result[..., :-1]


def _padded(values: Array) -> Array:
    """With one more value, of zero, for the cells' padding to point at."""
    return np.concatenate([values, np.zeros((*values.shape[:-1], 1))], axis=-1)


def _diagonal(matrices: Array) -> Array:
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def _inverse_root(precisions: Array) -> Array:
    """L⁻ᵀ, where LLᵀ is the precision."""
    return stacks.unstacked(stacks.invert(stacks.cholesky(stacks.stacked(precisions)))).mT
