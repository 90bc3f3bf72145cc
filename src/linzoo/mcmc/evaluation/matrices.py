"""Products, Cholesky factors and triangular solves, for a whole batch of matrices."""

import math

import numpy as np

from linzoo.analytic.numerics import Array, stacks


def product(left: Array, right: Array) -> Array:
    """A matrix that is the same at every point multiplies the whole batch at once."""
    if math.prod(right.shape[:-2]) == 1 and right.size:
        rows = left.reshape(-1, left.shape[-1]) @ right.reshape(right.shape[-2:])
        return np.asarray(rows.reshape(*left.shape[:-1], right.shape[-1]))
    if math.prod(left.shape[:-2]) == 1 and left.size:
        return product(right.mT, left.mT).mT
    return np.asarray(left @ right)


def cholesky(matrices: Array, lower: bool) -> Array:
    if not lower:
        return cholesky(matrices.mT, True).mT
    return stacks.unstacked(stacks.cholesky(stacks.stacked(matrices)))


def solve(triangle: Array, right: Array, lower: bool, right_ndim: int) -> Array:
    """By substitution, a row at a time."""
    if right_ndim == 1:
        return solve(triangle, right[..., None], lower, 2)[..., 0]
    if not lower:
        return solve(triangle[..., ::-1, ::-1], right[..., ::-1, :], True, 2)[..., ::-1, :]
    found = np.empty(np.broadcast_shapes(triangle[..., :1].shape, right.shape))
    for k in range(found.shape[-2]):
        known = np.einsum("...j,...jm->...m", triangle[..., k, :k], found[..., :k, :])
        found[..., k, :] = (right[..., k, :] - known) / triangle[..., k, k, None]
    return found
