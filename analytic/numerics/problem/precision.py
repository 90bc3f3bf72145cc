"""Hyperparameters as arrays of the right shape, or an error that says what is wrong."""

import numpy as np
from numpy.typing import ArrayLike

from linzoo.analytic.numerics.arrays import Array

# Eigenvalues of a unit-diagonal matrix that are smaller than this are rounding error.
ZERO_EIGENVALUE = 1e-12


def per_coefficient(name: str, value: ArrayLike, size: int, matrix: bool = False) -> Array:
    """A scalar repeated for every coefficient, or an array with one entry for each."""
    array = np.asarray(value, dtype=float)
    if array.ndim == 0:
        return np.full(size, array)
    if array.shape == (size,) or (matrix and array.shape == (size, size)):
        return array
    raise ValueError(
        f"{name} has shape {array.shape}, but the model has {size} coefficients. "
        "Give one value, or one for each, with the intercept first."
    )


def split_precision(precision: Array) -> tuple[Array, Array]:
    """An orthonormal basis of the flat directions of P, and a basis B of the rest with BᵀPB = I."""
    scale = np.sqrt(np.abs(np.diag(precision)))
    scale[scale == 0] = 1.0
    correlation = precision / np.outer(scale, scale)
    if not np.allclose(correlation, correlation.T, rtol=0, atol=1e-8):
        raise ValueError("precision must be a symmetric matrix.")
    values, vectors = np.linalg.eigh(correlation)
    if values[0] < -ZERO_EIGENVALUE:
        raise ValueError("precision must be positive semi-definite, but has a negative eigenvalue.")
    proper = values > ZERO_EIGENVALUE
    vectors /= scale[:, None]
    return np.linalg.qr(vectors[:, ~proper])[0], vectors[:, proper] / np.sqrt(values[proper])


def staircase(whitened: Array, lengths: Array) -> Array:
    """B rotated so that the longer a coefficient's column is, the fewer of B's vectors hold it.

    Were a timestamp in all of them, its rounding would swamp the other columns.
    """
    longest_first = np.argsort(-lengths * np.linalg.norm(whitened, axis=1))
    triangle = np.linalg.qr(whitened[longest_first].T, mode="r")
    return np.asarray(triangle.T[np.argsort(longest_first)])
