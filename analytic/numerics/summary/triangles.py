"""Many rows reduced to a triangle with the same cross-products."""

import numpy as np
from scipy.linalg import lapack

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.parallel import serial_blas_for


def triangular(rows: Array) -> Array:
    """R of the rows' QR decomposition; or the rows themselves, if they are fewer than R's."""
    size = rows.shape[1]
    if len(rows) < size:
        return rows
    with serial_blas_for(*rows.shape):
        packed = lapack.dgeqrt(min(size, 32), rows)[0] if size > 32 else lapack.dgeqrf(rows)[0]
    order = np.arange(size)
    return np.where(order[:, None] <= order, packed[:size], 0.0)
