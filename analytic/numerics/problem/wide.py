"""Products and decompositions of a matrix with more columns than rows, spread over the cores.

The matrix is `rows * scale`, with a scale for each column. It is never built, since a copy of it
takes about as long as its Gram matrix.
"""

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.parallel import blocks, shares, thread_map
from linzoo.analytic.numerics.summary.gram import BLOCK_NUMBERS, cholesky

# Rotated rows are nearly orthogonal once their cosines have a condition number below this.
NEARLY_ORTHOGONAL = 1e4
# Each rotation resolves about eight more digits.
MAX_ROTATIONS = 3


def row_products(rows: Array, scale: Array | None = None) -> Array:
    """The matrix times its transpose."""
    count, columns = rows.shape

    def of_share(share: slice) -> Array:
        part = rows[:, share]
        if scale is None:
            return np.asarray(part @ part.T)
        total = np.zeros((count, count))
        for block in blocks(part.shape[1], max(BLOCK_NUMBERS // count, 2 * count)):
            scaled = part[:, block] * scale[share][block]
            total += scaled @ scaled.T
        return total

    first, *others = thread_map(of_share, shares(columns, count**2 * columns))
    return np.asarray(sum(others, first))


def turned(turn: Array, rows: Array, scale: Array | None = None) -> Array:
    """`turn` times the matrix."""
    product = np.empty((len(turn), rows.shape[1]))

    def fill(share: slice) -> None:
        np.matmul(turn, rows[:, share], out=product[:, share])
        if scale is not None:
            product[:, share] *= scale[share]

    thread_map(fill, shares(rows.shape[1], len(turn) * rows.size))
    return product


def nearly_orthogonal(rows: Array, scale: Array, basis: Array) -> tuple[Array, Array, Array] | None:
    """(M, T, B), where the matrix is M @ T @ B, M and T are square, and T @ B is orthonormal.

    `basis` holds the eigenvectors of the matrix's Gram matrix. That matrix has lost its small
    eigenvalues to rounding, but rows rotated by `basis` keep the short directions apart from the
    long ones, so their own Gram matrix loses little. If need be, they are rotated again.

    None means that the rows stay dependent to the last digit, as when few columns differ.
    """
    # The longest go first, so that Cholesky's factor of them owes nothing to the shortest.
    restore = basis[:, ::-1].copy()
    rotated = turned(restore.T, rows, scale)
    # Each pass begins and ends with the matrix equal to `restore @ rotated`.
    for _ in range(MAX_ROTATIONS):
        gram = row_products(rotated)
        lengths = np.sqrt(gram.diagonal())
        unit = np.where(lengths > 0, lengths, 1.0)
        cosines = gram / np.outer(unit, unit)
        # A row of zeros is orthogonal to all, and its length keeps it out of `restore`.
        np.fill_diagonal(cosines, 1.0)
        factor, reciprocal = cholesky(cosines)
        if reciprocal * NEARLY_ORTHOGONAL > 1:
            return (restore * lengths) @ factor.T, np.linalg.inv(factor).T / unit, rotated
        basis = np.linalg.eigh(cosines)[1]
        rotated, restore = turned(basis.T / unit, rotated), (restore * lengths) @ basis
    return None
