"""One singular value decomposition of a design, shared by every component of a mixture."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from linzoo.analytic.numerics.arrays import EPSILON, Array, row_squares
from linzoo.analytic.numerics.parallel import shares, thread_map
from linzoo.analytic.numerics.summary.gram import MAX_CONDITION


@dataclass(frozen=True, eq=False)
class Spectrum:
    """‖z − Rγ‖² written as residual + Σ (target − values · (vectors @ γ))².

    Directions that the rows say nothing about are left out: `vectors` is rank by columns. They
    are `turn @ rows`, or with no `turn` the rows themselves. On wide data that product costs more
    than all the rest of a fit, and the means and the evidence do without it.
    """

    values: Array
    rows: Array
    target: Array
    residual: float
    turn: Array | None = None

    @property
    def rank(self) -> int:
        return len(self.values)

    @cached_property
    def vectors(self) -> Array:
        return self.rows if self.turn is None else self.turn @ self.rows

    def combined(self, weights: Array) -> Array:
        """weights @ vectors, for one vector of weights."""
        return (weights if self.turn is None else weights @ self.turn) @ self.rows

    def unseen_squares(self, rows: Array, seen: Array) -> Array:
        """The squared length of each row outside the row space, given rows @ vectors.T."""
        if self.rank == self.vectors.shape[1]:
            return np.zeros(len(rows))
        squares = row_squares(rows)
        unseen: Array = squares - row_squares(seen)
        cancelled = unseen < 1e-6 * squares
        unseen[cancelled] = row_squares(rows[cancelled] - seen[cancelled] @ self.vectors)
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


def decompose(design: Array, target: Array, rounding: Array) -> Spectrum:
    """The spectrum of a design whose columns carry rounding errors of the given lengths."""
    rows, columns = design.shape
    if not (design[:1].any() or design.any()):
        return Spectrum(np.zeros(0), np.zeros((0, columns)), np.zeros(0), float(target @ target))
    wide = rows < columns
    gram = _row_products(design) if wide else design.T @ design
    squares, basis = lapack.dsyevd(gram)[:2] if len(gram) <= 20 else np.linalg.eigh(gram)
    if squares[0] > max(squares[-1] / MAX_CONDITION, rounding @ rounding):
        values = np.sqrt(squares)
        if wide:
            return Spectrum(values, design, target @ basis, 0.0, turn=(basis / values).T)
        rotated = target @ design @ basis / values
        misfit = target - design @ (basis @ (rotated / values))
        return Spectrum(values, basis.T, rotated, float(misfit @ misfit))

    left, values, vectors, floor = _careful_svd(design)
    seen = values > floor + np.abs(vectors) @ rounding
    rotated = target @ left[:, seen]
    misfit = target - left[:, seen] @ rotated
    return Spectrum(values[seen], vectors[seen], rotated, float(misfit @ misfit))


def _row_products(design: Array) -> Array:
    """design @ design.T, with a share of the columns for each core."""
    rows, columns = design.shape
    parts = [design[:, share] for share in shares(columns, rows**2 * columns)]
    first, *others = thread_map(lambda part: part @ part.T, parts)
    return np.asarray(sum(others, first))


def _careful_svd(design: Array) -> tuple[Array, Array, Array, float]:
    """U, s and Vᵀ, and the size below which a singular value is the algorithm's own error."""
    lengths = np.sqrt(row_squares(design.T))
    used = lengths > 0
    matrix = design[:, used]
    wide = matrix.shape[0] < matrix.shape[1]
    # Jacobi's routine needs a tall matrix, and the usual one is twice as quick on it.
    tall = matrix.T if wide else matrix
    left, values, right = np.linalg.svd(tall, full_matrices=False)
    floor = 10 * EPSILON * values[0]
    if values[-1] < 1e-7 * values[0] and lengths[used].min() < 1e-4 * lengths.max():
        # Columns in very different units: only Jacobi rotations resolve the small ones.
        values, left, right, work, _, failed = lapack.dgejsv(tall, joba=2, jobp=0)
        if failed:
            raise ValueError("The columns' scales differ too much to decompose. Rescale them.")
        values, right, floor = values * work[0] / work[1], right.T, 0.0
    if wide:
        left, right = right.T, left.T
    vectors = np.zeros((len(values), design.shape[1]))
    vectors[:, used] = right
    return left, values, vectors, floor
