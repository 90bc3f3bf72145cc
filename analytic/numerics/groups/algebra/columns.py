"""The columns D = [1 X y], exchanged for well-conditioned ones before any product is formed.

Cross-products square a condition number. So the algebra works with columns D̃ that are orthonormal
in a metric near V⁻¹, where D = D̃U and U is upper triangular, and multiplies by U at the very end.
D̃ has full rank whatever D has: a dependent column shows only as a zero on the diagonal of U.
"""

import numpy as np

from linzoo.analytic.numerics.arrays import Array, row_squares
from linzoo.analytic.numerics.parallel import serial_blas_for
from linzoo.analytic.numerics.summary.levels import ROUNDING, LevelSummary
from linzoo.analytic.numerics.summary.triangles import triangular

# A weight on the levels' parts of D that is just enough to break ties among the columns.
FAINT = 1e-10
# A residual within the levels that is a smaller share of the whole than this is an exact fit.
EXACT_FIT = 1e-9


class Columns:
    """D̃, split by the levels of one factor as its summary splits D.

    Attributes:
        within: p rows for the part of D̃ that the factor's effects cannot reach.
        between: Q_jᵀD̃, J by q by p.
        upper: U.
    """

    def __init__(self, factor: LevelSummary, means: Array) -> None:
        size = factor.within.shape[1]
        self._means = np.concatenate([[0.0], means])
        within = np.zeros((size, size))
        within[: len(factor.within)] = self._centred(factor.within)
        between = self._centred(factor.between)
        reached = triangular(between)
        # A column's rounding errors are in proportion to its length before centring.
        both = np.concatenate([within, reached])
        lengths = np.sqrt(row_squares((both + both[:, :1] * self._means).T))
        self._lengths, self._within = np.where(lengths > 0, lengths, 1.0), within

        weight = _weight_between(within, reached, lengths[-1])
        rows = np.concatenate([within, weight * between])
        with serial_blas_for(*rows.shape):
            basis, upper = np.linalg.qr(rows)
        self.within = basis[:size]
        self.between = basis[size:].reshape(factor.between.shape) / weight
        self.upper = upper + upper[:, :1] * self._means

    def _centred(self, rows: Array) -> Array:
        rows = rows.reshape(-1, len(self._means))
        return np.asarray(rows - rows[:, :1] * self._means)

    def crossed_within(self, own: LevelSummary, other: LevelSummary, overlap: Array) -> Array:
        """The other factor's Qᵀ times the part of D̃ within this one's levels."""
        products = self._centred(other.between) - overlap.T @ self._centred(own.between)
        # The products are Φ times the rows `within`. Where those rows hold only rounding error,
        # so do the products, and Φ must be zero rather than the ratio of the two.
        left, singular, right = np.linalg.svd(self._within / self._lengths)
        real = singular > ROUNDING * len(singular) ** 0.5
        to_new = (right[real].T / singular[real]) @ left[:, real].T @ self.within
        return np.asarray(products / self._lengths @ to_new)


def _weight_between(within: Array, between: Array, length: float) -> float:
    """The weight of the levels' parts in the metric that makes D̃ orthonormal.

    V⁻¹ weighs them by 1 if there are no effects, and at the likeliest variances by about the share
    of y's residual that is within the levels. The geometric mean of the two suits all between.
    """
    inner = abs(triangular(np.concatenate([within, FAINT * between]))[-1, -1])
    whole = abs(triangular(np.concatenate([within, between]))[-1, -1])
    if inner <= max(EXACT_FIT * whole, ROUNDING * length):
        return 1.0
    return float(np.sqrt(inner / whole))
