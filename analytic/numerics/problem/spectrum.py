"""One singular value decomposition of a design, shared by every component of a mixture."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from linzoo.analytic.numerics.arrays import EPSILON, Array, row_squares
from linzoo.analytic.numerics.problem.wide import nearly_orthogonal, row_products, turned
from linzoo.analytic.numerics.summary.gram import MAX_CONDITION

# A singular value below this share of the largest is the algorithm's own error.
SVD_ERROR = 10 * EPSILON
# With fewer columns than this for each row, rotating the rows first saves no time.
WIDE_ENOUGH = 2
# A direction is well resolved if its singular value is this many times its rounding error.
RESOLVED = 1e4
# A fitted value may gain this much for each unit of γ that the rows do not see.
HARMLESS = 1e-10


@dataclass(frozen=True, eq=False)
class Spectrum:
    """‖z − Rγ‖² written as residual + Σ (target − values · (vectors @ γ))².

    Directions that the rows say nothing about are left out: `vectors` is rank by columns. They
    are `turn @ rows` times any `scale`, or with no `turn` the rows themselves. On wide data that
    product costs more than all the rest of a fit, and the means and the evidence do without it.
    """

    values: Array
    rows: Array
    target: Array
    residual: float
    turn: Array | None = None
    scale: Array | None = None

    @property
    def rank(self) -> int:
        return len(self.values)

    @cached_property
    def vectors(self) -> Array:
        return self.rows if self.turn is None else turned(self.turn, self.rows, self.scale)

    def combined(self, weights: Array) -> Array:
        """weights @ vectors, for one vector of weights."""
        combined = (weights if self.turn is None else weights @ self.turn) @ self.rows
        return combined if self.scale is None else combined * self.scale

    def take(self, which: Array) -> "Spectrum":
        """Some of the directions."""
        some = replace(self, values=self.values[which], target=self.target[which])
        if self.turn is None:
            return replace(some, rows=self.rows[which])
        return replace(some, turn=self.turn[which])

    def resolved_least_squares(self, rounding: Array) -> Array:
        """Least squares, held back along directions that barely rise above the columns' rounding.

        There it fits noise, with coefficients so large that their rounding would pass for any
        residual. A penalised fit never goes near them, and needs that residual.
        """
        values = self.values.copy()
        weak = values < RESOLVED * np.linalg.norm(rounding)
        if weak.any():
            errors = np.abs(self.take(weak).vectors) @ rounding
            values[weak] = np.maximum(values[weak], RESOLVED * errors)
        return self.combined(self.target / values)

    def unseen(self, rows: Array, seen: Array) -> Array:
        """The part of each row outside the row space, given rows @ vectors.T.

        Taking the rest away leaves its rounding behind. Along a strong direction, such as that of
        a timestamp, that would pass for the prior's spread, so it is taken away in turn.
        """
        unseen: Array = rows - seen @ self.vectors
        left_behind = EPSILON * self.values.max(initial=0.0)
        while left_behind > HARMLESS:
            unseen -= unseen @ self.vectors.T @ self.vectors
            left_behind *= SVD_ERROR
        return unseen

    def unseen_squares(self, rows: Array, seen: Array) -> Array:
        """The squared length of each row outside the row space, given rows @ vectors.T."""
        if self.rank == self.vectors.shape[1]:
            return np.zeros(len(rows))
        squares = row_squares(rows)
        unseen: Array = squares - row_squares(seen)
        cancelled = unseen < 1e-6 * squares
        unseen[cancelled] = row_squares(self.unseen(rows[cancelled], seen[cancelled]))
        return unseen

    @cached_property
    def unseen_axes(self) -> Array:
        """`unseen_squares` of the identity matrix, without building it."""
        columns = self.vectors.shape[1]
        if self.rank == columns:
            return np.zeros(columns)
        unseen: Array = 1 - row_squares(self.vectors.T)
        cancelled = np.flatnonzero(unseen < 1e-6)
        axes = np.equal.outer(cancelled, np.arange(columns)).astype(float)
        unseen[cancelled] = self.unseen_squares(axes, self.vectors.T[cancelled])
        return unseen


def decompose(columns: Array, scale: Array, target: Array, rounding: Array) -> Spectrum:
    """The spectrum of `columns * scale`, whose columns carry rounding errors of these lengths."""
    count, width = columns.shape
    if not (columns[:1].any() or columns.any()):
        return Spectrum(np.zeros(0), np.zeros((0, width)), np.zeros(0), float(target @ target))
    if count < width:
        return _decompose_wide(columns, scale, target, rounding)
    design = columns * scale
    squares, basis = _eigen(design.T @ design)
    if not _keeps_digits(squares, rounding):
        return _by_svd(design, target, rounding)
    values = np.sqrt(squares)
    rotated = target @ design @ basis / values
    misfit = target - design @ (basis @ (rotated / values))
    return Spectrum(values, basis.T, rotated, float(misfit @ misfit))


def _decompose_wide(columns: Array, scale: Array, target: Array, rounding: Array) -> Spectrum:
    """By the quickest of three ways that keeps the digits."""
    squares, basis = _eigen(row_products(columns, scale))
    if _keeps_digits(squares, rounding):
        values = np.sqrt(squares)
        return Spectrum(values, columns, target @ basis, 0.0, (basis / values).T, scale)

    count, width = columns.shape
    lengths = np.sqrt(row_squares(columns.T)) * scale
    worth_rotating = width >= WIDE_ENOUGH * count and not _in_mixed_units(lengths)
    if worth_rotating and (found := nearly_orthogonal(columns, scale, basis)):
        square, turn, rows = found
        left, values, right = np.linalg.svd(square)
        whole = Spectrum(values, rows, target @ left, 0.0, right @ turn)
        return _above_rounding(whole, left, target, SVD_ERROR * values[0], rounding)
    return _by_svd(columns * scale, target, rounding)


def _eigen(gram: Array) -> tuple[Array, Array]:
    squares, basis = lapack.dsyevd(gram)[:2] if len(gram) <= 20 else np.linalg.eigh(gram)
    return squares, basis


def _keeps_digits(squares: Array, rounding: Array) -> bool:
    """Whether a Gram matrix with these eigenvalues, in rising order, resolves every direction."""
    return bool(squares[0] > max(squares[-1] / MAX_CONDITION, rounding @ rounding))


def _in_mixed_units(lengths: Array) -> bool:
    """Whether some columns are so short that rounding in the longest could cost them digits."""
    return bool(lengths.min(where=lengths > 0, initial=np.inf) < 1e-4 * lengths.max())


def _by_svd(design: Array, target: Array, rounding: Array) -> Spectrum:
    lengths = np.sqrt(row_squares(design.T))
    used = lengths > 0
    matrix = design[:, used]
    wide = matrix.shape[0] < matrix.shape[1]
    # Jacobi's routine needs a tall matrix, and the usual one is twice as quick on it.
    tall = matrix.T if wide else matrix
    left, values, right = np.linalg.svd(tall, full_matrices=False)
    floor = SVD_ERROR * values[0]
    if values[-1] < 1e-7 * values[0] and _in_mixed_units(lengths):
        # Only Jacobi rotations resolve the short columns.
        values, left, right, work, _, failed = lapack.dgejsv(tall, joba=2, jobp=0)
        if failed:
            raise ValueError("The columns' scales differ too much to decompose. Rescale them.")
        values, right, floor = values * work[0] / work[1], right.T, 0.0
    if wide:
        left, right = right.T, left.T
    vectors = np.zeros((len(values), design.shape[1]))
    vectors[:, used] = right
    whole = Spectrum(values, vectors, target @ left, 0.0)
    return _above_rounding(whole, left, target, floor, rounding)


def _above_rounding(
    whole: Spectrum, left: Array, target: Array, floor: float, rounding: Array
) -> Spectrum:
    """Without the directions that only the algorithm's error, `floor`, or the data's could give.

    What is left of `target`, outside the other `left` singular vectors, is the residual.
    """
    # No unit vector gathers more rounding than this, so most of them need not be built.
    seen = whole.values > floor + np.linalg.norm(rounding)
    doubtful = whole.take(~seen)
    seen[~seen] = doubtful.values > floor + np.abs(doubtful.vectors) @ rounding
    misfit = target - left[:, seen] @ whole.target[seen]
    return replace(whole.take(seen), residual=float(misfit @ misfit))
