"""The triangular factor of tall data, from cross-products accumulated in blocks."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from linzoo.analytic.numerics.arrays import NARROW, Array
from linzoo.analytic.numerics.parallel import blocks, serial_blas, shares, thread_map

# One Gram matrix loses log10(condition) digits. This keeps eleven.
MAX_CONDITION = 1e5
BLOCK_NUMBERS = 100_000
# So many rows repay adding their products to the total, however wide they are.
LONG_BLOCK = 2048
PROBE_ROWS = 256


def gram_factor(X: Array, y: Array, mass: Array | None) -> tuple[Array, Array]:
    """The weighted means of [X y], and the triangular factor of its centred cross-product.

    One pass gives the Gram matrix. If that is ill-conditioned, through collinear columns or a
    tight fit, a second pass rotates the rows to be nearly orthonormal and takes their Gram
    matrix, which is as accurate as Householder QR (SVQB, Stathopoulos and Wu 2002).
    """
    shift = _rough_centre(X, y, mass)
    offset, gram, raw_squares = _centred_gram(X, y, mass, shift, None)
    mean = shift + offset
    if not np.isfinite(gram).all():
        return mean, gram
    varies = np.diag(gram) > 0
    scale = np.sqrt(np.where(varies, np.diag(gram), 1.0))
    correlation = gram / np.outer(scale, scale)
    factor, reciprocal = cholesky(correlation)
    if reciprocal * MAX_CONDITION > np.max(raw_squares / scale**2):
        return mean, factor * scale

    values, vectors = np.linalg.eigh(correlation)
    roots = np.sqrt(np.maximum(values, 1e-14 * max(values[-1], 1.0)))
    rotation = vectors / roots / scale[:, None]
    restore = (vectors * roots).T * scale
    offset, gram, _ = _centred_gram(X, y, mass, mean, rotation)
    values, vectors = np.linalg.eigh(gram)
    rows = (vectors * np.sqrt(np.maximum(values, 0.0))).T @ restore
    rows[:, raw_squares == 0] = 0.0
    return mean + np.where(varies, offset @ restore, 0.0), np.linalg.qr(rows, mode="r")


def cholesky(correlation: Array) -> tuple[Array, float]:
    """The upper factor, and about the least eigenvalue: zero if there is no factor."""
    # SciPy has a BLAS of its own, whose threads would go on spinning against NumPy's.
    with serial_blas():
        factor, failed = lapack.dpotrf(correlation)
        return factor, 0.0 if failed else lapack.dpocon(factor, 1.0)[0]


def probe_rows(X: Array, y: Array, mass: Array | None) -> Array:
    """A few hundred evenly spaced rows of [X y], of those that count."""
    rows = np.arange(0, len(y), max(len(y) // PROBE_ROWS, 1))
    if mass is not None:
        kept = np.flatnonzero(mass)
        rows = kept[:: max(len(kept) // PROBE_ROWS, 1)]
    return np.column_stack([X[rows], y[rows]]).astype(float)


def _rough_centre(X: Array, y: Array, mass: Array | None) -> Array:
    """A value inside each column's range, or zero for all if they sit near zero already."""
    probe = probe_rows(X, y, mass)
    # Measured from a row of the data, a constant column's centre is exact.
    deviations = probe - probe[0]
    centre: Array = probe[0] + deviations.mean(axis=0)
    if np.all(np.abs(centre[:-1]) <= 3 * deviations[:, :-1].std(axis=0)):
        centre[:-1] = 0.0
    return centre


def _centred_gram(
    X: Array, y: Array, mass: Array | None, shift: Array, rotation: Array | None
) -> tuple[Array, Array, Array]:
    """Means, centred Gram matrix and raw sums of squares of ([X y] − shift) @ rotation."""
    rows, width = len(y), len(shift)
    in_place = mass is None and rotation is None and X.dtype == float and not shift[:-1].any()
    block_gram = _gram_in_place if in_place and X.flags.forc and width >= NARROW else _gram_of_copy
    size = max(BLOCK_NUMBERS // width, min(4 * width, LONG_BLOCK))

    def share_gram(share: slice) -> Array:
        gram_of = block_gram(X, y, mass, shift, rotation, min(size, rows))
        total = np.zeros((width + 1, width + 1))
        with np.errstate(invalid="ignore", over="ignore"):
            for block in blocks(share.stop - share.start, size):
                gram_of(slice(share.start + block.start, share.start + block.stop), total)
        return total

    total = np.sum(thread_map(share_gram, shares(rows, rows * width * (width + 40))), axis=0)
    total = np.triu(total) + np.triu(total, 1).T
    mean = total[-1, :-1] / total[-1, -1]
    return mean, total[:-1, :-1] - np.outer(mean, total[-1, :-1]), np.diag(total)[:-1]


# Each returns a function that adds one block's Gram matrix of [X y 1] to an upper triangle.
type Accumulator = Callable[[slice, Array], None]


def _gram_in_place(
    X: Array, y: Array, mass: Array | None, shift: Array, rotation: Array | None, size: int
) -> Accumulator:
    buffer = np.ones((2, size))

    def add(block: slice, total: Array) -> None:
        columns, rest = X[block], buffer[:, : block.stop - block.start]
        np.subtract(y[block], shift[-1], out=rest[0])
        total[:-2, :-2] += columns.T @ columns
        total[:-2, -2:] += (rest @ columns).T
        total[-2, -2] += rest[0] @ rest[0]
        total[-2, -1] += rest[0] @ rest[1]
        total[-1, -1] += len(columns)

    return add


def _gram_of_copy(
    X: Array, y: Array, mass: Array | None, shift: Array, rotation: Array | None, size: int
) -> Accumulator:
    by_column = X.flags.f_contiguous or len(shift) < NARROW
    buffer = np.ones((size, len(shift) + 1), order="F" if by_column else "C")

    def add(block: slice, total: Array) -> None:
        rows = buffer[: block.stop - block.start]
        if by_column:
            np.subtract(X[block].T, shift[:-1, None], out=rows.T[:-2])
        else:
            np.subtract(X[block], shift[:-1], out=rows[:, :-2])
        np.subtract(y[block], shift[-1], out=rows[:, -2], dtype=float)
        if mass is not None:
            rows[:, -1] = 1.0
            rows[mass[block] == 0] = 0.0
            rows *= np.sqrt(mass[block])[:, None]
        if rotation is not None:
            rows[:, :-1] = rows[:, :-1] @ rotation
        total += rows.T @ rows

    return add
