"""Array types, and the limit on how large an array linzoo will build."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Floats, in any shape. Docstrings give the shapes.
type Array = NDArray[Any]
type Indices = NDArray[np.intp]

EPSILON = float(np.finfo(np.float64).eps)
LOG_2PI = float(np.log(2 * np.pi))
MAX_RESULT_BYTES = 4 * 10**9
# NumPy's loops are fastest along a long axis, so rows shorter than this are stored by column.
NARROW = 24


def require_room(what: str, numbers: float, cure: str) -> None:
    """Refuse a result of so many float64 numbers before any of it is allocated."""
    if 8 * numbers > MAX_RESULT_BYTES:
        raise ValueError(
            f"{what} would take {8 * numbers / 1e9:,.1f} GB, past the limit of "
            f"{MAX_RESULT_BYTES / 1e9:g} GB. {cure}"
        )


def read_only(array: Array) -> Array:
    """A view to hand out, through which a caller cannot change what a fit goes on using."""
    view = array.view()
    view.flags.writeable = False
    return view


def row_squares(matrix: Array) -> Array:
    """The sum of squares along the last axis, with no temporary copy."""
    # einsum is the quicker on many short or strided rows, but is slow to start.
    if matrix.size < 1000:
        return np.asarray(np.vecdot(matrix, matrix))
    squares: Array = np.einsum("...i,...i->...", matrix, matrix)
    return squares


def log_sum_exp(values: Array, axis: int = -1) -> Array:
    """log Σ exp, without SciPy's per-call overhead, which dominates small fits."""
    peak = values.max(axis=axis, keepdims=True)
    peak = np.where(np.isfinite(peak), peak, 0.0)
    with np.errstate(divide="ignore"):
        total: Array = np.log(np.exp(values - peak).sum(axis=axis)) + peak.squeeze(axis)
    return total
