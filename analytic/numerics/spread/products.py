"""The triangle of the rows divided by their sds, for many values of γ at once.

The columns are first made orthonormal under the sds at a guess at γ. Near the guess their
cross-products are then near the identity, and a Cholesky factor loses nothing, however collinear
the columns or unequal the sds. Those products are linear in the rows' precisions, so one matrix
product gives them for all nodes. A node too far from the guess for that takes a QR of its own.
"""

from functools import partial

import numpy as np
from scipy import linalg, special

from linzoo.analytic.numerics.arrays import EPSILON, Array, row_squares
from linzoo.analytic.numerics.maths import stacks
from linzoo.analytic.numerics.parallel import blocks, thread_map
from linzoo.analytic.numerics.spread.cells import Cells
from linzoo.analytic.numerics.summary.triangles import triangular

# A pivot's share of its column's length. Below the first, Cholesky keeps under eight digits, and
# below the second, QR keeps under five.
CHOLESKY_PIVOT, QR_PIVOT = 1e-4, 1e-11
# Log precisions are cut off here, short of overflow. A node that needs higher ones is given up.
MAX_LOG_PRECISION = 400.0
# Arrays of the first size stay in the cache. A thread takes so many rows, and so many at a time.
BLOCK_NUMBERS, THREAD_ROWS, BLOCK_ROWS, FEWEST_ROWS = 60_000, 32_768, 512, 64
# The guess is settled when a step moves the rows' log sds by less than this, in root mean square.
SETTLED, MOST_STEPS = 0.25, 15
# A cell's variance falls to no less than this share in a step, since a residual can be zero.
FLOOR = 1e-4


class Products:
    """`z` is each cell's standardised spread columns, and γ has the prior N(0, scale²).

    Attributes:
        guess: a rough estimate of γ.
        work: roughly the multiplications that a node takes.
    """

    def __init__(self, cells: Cells, z: Array, scale: float) -> None:
        self._origin, self._z = cells.origin, cells.for_each_row(z)
        self._reach = np.abs(z).max(axis=0)
        self._columns, mixing = cells.independent(cells.rows)
        rows = cells.rows[:, self._columns]
        self.guess = np.zeros(z.shape[1])
        self._precondition(rows, triangular(rows))
        if cells.rows.shape[1] - 1 in self._columns:
            self._improve_guess(cells, rows, z, scale)
        self._back = self._root @ mixing
        self._pairs = np.tril_indices(len(self._columns))
        # An exponential costs about as much as forty multiplications in a matrix product.
        self.work = len(rows) * (len(self._pairs[0]) + z.shape[1] + 40.0)

    def _precondition(self, rows: Array, root: Array) -> None:
        """Each row is solved by itself, so it keeps its own digits however small its weight."""
        self._root = root
        self._basis = np.ascontiguousarray(linalg.solve_triangular(root, rows.T, trans="T"))

    def _improve_guess(self, cells: Cells, rows: Array, z: Array, scale: float) -> None:
        """Regress the log squared residuals on z (Harvey 1976), and reweigh, until that settles."""
        total, halves = cells.counts.sum(), cells.distinct / 2
        bias = special.digamma(halves) - np.log(halves)
        information = 2 * z.T * cells.counts @ z + np.eye(z.shape[1]) / scale**2
        roots = np.ones(len(rows))
        for _ in range(MOST_STEPS):
            squares = np.add.reduceat((self._basis * roots) ** 2, cells.starts, axis=1)
            # What the fit has absorbed of a cell's noise is taken to be of the usual size.
            spare, leverage = total - len(squares) + 1, squares[:-1].sum(axis=0)
            variances = (spare * squares[-1] + np.exp(bias) * leverage) / cells.counts
            logs = np.log(variances + FLOOR) - bias
            score = cells.counts * (logs - cells.counts @ logs / total) @ z
            step = np.linalg.solve(information, score - self.guess / scale**2)
            roots = np.exp(np.minimum(-self._z @ (self.guess + step), MAX_LOG_PRECISION / 2))
            root = triangular(rows * roots[:, None])
            if not _pivot_shares(root) > QR_PIVOT:
                return
            self.guess = self.guess + step
            self._precondition(rows, root)
            if cells.counts @ (z @ step) ** 2 < SETTLED**2 * total:
                return

    def triangles(self, gammas: Array) -> tuple[Array, Array]:
        """One for each row of `gammas`, and whether it was lost to rounding or overflow."""
        size, width = self._back.shape
        sums = thread_map(partial(self._sums, gammas), blocks(len(self._z), THREAD_ROWS))
        products = np.zeros((size, size, len(gammas)))
        products[self._pairs] = sum(sums[1:], sums[0])
        squares = stacks.diagonal(products)
        with np.errstate(all="ignore"):
            lower = stacks.cholesky(products)
            clear = (stacks.diagonal(lower) ** 2 > CHOLESKY_PIVOT**2 * squares).all(axis=0)
        factors = np.ascontiguousarray(lower.T)
        lost = ~(squares < np.exp(MAX_LOG_PRECISION / 2)).all(axis=0)
        again = np.flatnonzero(~(clear | lost))
        for block in blocks(len(again), BLOCK_NUMBERS // self._basis.size):
            nodes = again[block]
            roots = np.sqrt(self._precisions(gammas[nodes], slice(None)))
            factors[nodes] = found = np.linalg.qr((self._basis * roots.T[:, None]).mT, "r")
            lost[nodes] = ~(_pivot_shares(found) > QR_PIVOT)
        factors[lost] = np.eye(size)

        triangles = (factors.reshape(-1, size) @ self._back).reshape(-1, size, width)
        if size < width:
            triangles = np.eye(width)[:, self._columns] @ triangles
        else:
            lost |= ~(_pivot_shares(triangles) > EPSILON)
        triangles[:, 0] += triangles[:, 0, :1] * self._origin
        return triangles, lost

    def _precisions(self, gammas: Array, rows: slice) -> Array:
        """Rows by nodes."""
        logs = self._z[rows] @ (-2 * gammas.T)
        if not 2 * (np.abs(gammas) @ self._reach).max() < MAX_LOG_PRECISION:
            np.clip(logs, -MAX_LOG_PRECISION, MAX_LOG_PRECISION, out=logs)
        return np.asarray(np.exp(logs, out=logs))

    def _sums(self, gammas: Array, rows: slice) -> Array:
        """The cross-products of some rows: pairs of columns by nodes."""
        first, second = self._pairs
        sums = np.zeros((len(first), len(gammas)))
        length = int(np.clip(BLOCK_NUMBERS // len(first), FEWEST_ROWS, BLOCK_ROWS))
        for start in range(rows.start, rows.stop, length):
            block = slice(start, min(start + length, rows.stop))
            pairs = self._basis[first, block] * self._basis[second, block]
            for nodes in blocks(len(gammas), BLOCK_NUMBERS // pairs.shape[1]):
                sums[:, nodes] += pairs @ self._precisions(gammas[nodes], block)
        return sums


def _pivot_shares(triangles: Array) -> Array:
    """Of each triangle, the least share that a pivot has of its column's length."""
    pivots = np.abs(triangles.diagonal(axis1=-2, axis2=-1))
    with np.errstate(all="ignore"):
        return np.asarray((pivots / np.sqrt(row_squares(triangles.mT))).min(axis=-1))
