"""Linear algebra on stacks of matrices, whose rows and columns are the first two axes.

LAPACK takes one matrix at a time, which is slow for a million small ones. Those are worked on
together, a column at a time. A matrix that cannot be factorised gives NaNs, not an exception.
"""

import numpy as np
from scipy.linalg import blas, lapack

from linzoo.analytic.numerics.arrays import Array

# Matrices with more rows than this go to LAPACK one by one.
SMALL = 24


def stacked(matrices: Array) -> Array:
    """Matrices in NumPy's usual order, K by m by n, as a stack, m by n by K."""
    return np.ascontiguousarray(np.moveaxis(matrices, (-2, -1), (0, 1)))


def unstacked(stack: Array) -> Array:
    return np.moveaxis(stack, (0, 1), (-2, -1))


def transpose(stack: Array) -> Array:
    return stack.swapaxes(0, 1)


def diagonal(stack: Array) -> Array:
    return np.asarray(np.einsum("ii...->i...", stack))


def multiply(left: Array, right: Array) -> Array:
    return np.asarray(np.einsum("ik...,kj...->ij...", left, right))


def combine(stack: Array, vectors: Array) -> Array:
    """Each matrix times its own vector."""
    return np.asarray(np.einsum("ik...,k...->i...", stack, vectors))


def cholesky(stack: Array) -> Array:
    """L with LLᵀ equal to each matrix, of which only the lower triangle is read."""
    size = len(stack)
    if size > SMALL:
        return np.moveaxis(_large_cholesky(unstacked(stack)), (-2, -1), (0, 1))
    lower = np.zeros(stack.shape)
    for k in range(size):
        column = stack[k:, k] - combine(lower[k:, :k], lower[k, :k]) if k else stack[:, 0]
        lower[k:, k] = column / np.sqrt(column[0])
    return lower


def _large_cholesky(matrices: Array) -> Array:
    """NumPy's lets other threads run, unlike SciPy's. But one bad matrix stops it on them all."""
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        if matrices.size == matrices.shape[-1] ** 2:
            return np.full(matrices.shape, np.nan)
        return np.array([_large_cholesky(each) for each in matrices])


def cholesky_plus_identity(stack: Array) -> Array:
    """L with LLᵀ = I + AAᵀ, by reflecting [I A] into [L 0]. Overwrites A.

    Forming AAᵀ would round the identity away when A is large and nearly singular.
    """
    size = len(stack)
    lower = np.zeros(stack.shape)
    for k, row in enumerate(stack):
        length = lower[k, k] = np.sqrt(1 + np.einsum("i...,i...->...", row, row))
        if k + 1 < size:
            column = lower[k + 1 :, k] = combine(stack[k + 1 :], row) / length
            stack[k + 1 :] -= (column / (1 + length))[:, None] * row
    return lower


def solve(lower: Array, right: Array, transposed: bool = False) -> Array:
    """L⁻¹B, or L⁻ᵀB if transposed. The two stacks have the same shape past the first two axes."""
    size = len(lower)
    found = np.empty(right.shape)
    if size > SMALL:
        for index in np.ndindex(lower.shape[2:]):
            one = (slice(None), slice(None), *index)
            found[one] = blas.dtrsm(1.0, lower[one].T, right[one], trans_a=int(not transposed))
        return found
    if transposed:
        # Lᵀ is lower triangular too, when its rows and columns are taken backwards.
        return solve(transpose(lower)[::-1, ::-1], right[::-1])[::-1]
    found[0] = right[0] / lower[0, 0]
    for k in range(1, size):
        found[k] = (right[k] - combine(transpose(found[:k]), lower[k, :k])) / lower[k, k]
    return found


def invert(lower: Array) -> Array:
    """L⁻¹."""
    if len(lower) > SMALL:
        identity = np.eye(len(lower)).reshape(lower.shape[:2] + (1,) * (lower.ndim - 2))
        return solve(lower, np.broadcast_to(identity, lower.shape))
    # As `solve`, but with no work on the zeros above the diagonal.
    inverse = np.zeros(lower.shape)
    for k, row in enumerate(lower):
        inverse[k, k] = 1 / row[k]
        inverse[k, :k] = combine(transpose(inverse[:k, :k]), row[:k] / -row[k])
    return inverse


def invert_product(lower: Array) -> Array:
    """(LLᵀ)⁻¹, for where its entries themselves are needed."""
    size = len(lower)
    if size <= SMALL:
        inverse = invert(lower)
        return multiply(transpose(inverse), inverse)
    matrices = unstacked(lower).copy()
    for matrix in matrices.reshape(-1, size, size):
        lapack.dpotri(matrix.T, overwrite_c=True)
    # LAPACK sees the transpose, works in place, and fills only one triangle.
    inverse = np.moveaxis(matrices + matrices.mT, (-2, -1), (0, 1))
    diagonal(inverse)[:] /= 2
    return inverse
