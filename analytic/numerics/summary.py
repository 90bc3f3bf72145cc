"""The mergeable summary to which the rows reduce. Nothing else in a fit reads them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .arrays import EPSILON, Array, row_squares
from .errors import NonFiniteError
from .gram import gram_factor

# Below this many multiplications, Householder QR is as quick as the Gram route.
HOUSEHOLDER_WORK = 200_000


@dataclass(frozen=True, eq=False)
class Summary:
    """Sufficient statistics of rows with weights w and counts c.

    Attributes:
        count: Σ c, the number of observations.
        weight: Σ c w.
        log_weight: Σ c log w.
        mean: the weighted means of the columns of [X y].
        factor: F such that FᵀF is the weighted, centred cross-product of [X y]. It is upper
            triangular, except for wide data, where it is a rotation of the centred rows.
        names: the names of the columns of X, for messages.
    """

    count: float
    weight: float
    log_weight: float
    mean: Array
    factor: Array
    names: tuple[str, ...] | None = None

    @property
    def columns(self) -> int:
        return len(self.mean) - 1

    def name(self, column: int) -> str:
        return f"x{column}" if self.names is None else self.names[column]

    def named(self, names: Sequence[str]) -> "Summary":
        return replace(self, names=tuple(names))

    def select(self, columns: Sequence[int]) -> "Summary":
        """The summary of the same rows with only these columns of X."""
        keep = [*columns, self.columns]
        return replace(
            self,
            mean=self.mean[keep],
            factor=_triangular(self.factor[:, keep]),
            names=tuple(self.name(column) for column in columns),
        )

    def uncentred_factor(self) -> Array:
        """F such that FᵀF is the weighted cross-product of [X y] about zero."""
        return np.vstack([np.sqrt(self.weight) * self.mean, self.factor])


def summarise(
    X: Array, y: Array, weights: Array | None = None, counts: Array | None = None
) -> Summary:
    """Reduce rows to their summary, without copying a tall X.

    Row i has variance σ²/weights[i] and occurs counts[i] times. A row with a count of zero is
    never looked at, so it may hold anything. X may have any real dtype and memory order.
    """
    X, y = np.asarray(X), np.asarray(y)
    if X.ndim != 2 or y.shape != X.shape[:1]:
        raise ValueError(f"X must be n by d and y of length n; got {X.shape} and {y.shape}.")
    count, log_weight, mass = float(len(y)), 0.0, None
    if weights is not None or counts is not None:
        counts = np.ones(len(y)) if counts is None else np.asarray(counts, dtype=float)
        weights = np.where(counts > 0, 1.0 if weights is None else weights, 1.0)
        if not (np.all(weights > 0) and np.all(counts >= 0)):
            raise ValueError("Weights must be positive, and counts zero or more.")
        count, log_weight = float(counts.sum()), float(counts @ np.log(weights))
        mass = counts * weights
    if count == 0:
        raise ValueError("There are no rows to fit.")

    rows, width = len(y) if mass is None else int(np.count_nonzero(mass)), X.shape[1] + 1
    small = rows <= 2 * width or rows * width**2 <= HOUSEHOLDER_WORK
    with np.errstate(invalid="ignore", over="ignore"):
        mean, factor = _householder_factor(X, y, mass) if small else gram_factor(X, y, mass)
        weight = count if mass is None else float(mass.sum())
        return _finish(Summary(count, weight, log_weight, mean, factor))


def merge(*parts: Summary) -> Summary:
    """The summary of all the parts' rows together."""
    if len(parts) == 1:
        return parts[0]
    mass = np.array([part.weight for part in parts])
    mean, between = _centre(np.array([part.mean for part in parts]), mass)
    return _finish(
        Summary(
            count=sum(part.count for part in parts),
            weight=float(mass.sum()),
            log_weight=sum(part.log_weight for part in parts),
            mean=mean,
            factor=_triangular(np.vstack([*(part.factor for part in parts), between])),
            names=parts[0].names,
        )
    )


def _householder_factor(X: Array, y: Array, mass: Array | None) -> tuple[Array, Array]:
    if mass is None:
        mass = np.ones(len(y))
    else:
        X, y, mass = X[mass > 0], y[mass > 0], mass[mass > 0]
    mean, rows = _centre(np.concatenate([X, y[:, None]], axis=1, dtype=float), mass)
    return mean, _triangular(rows)


def _centre(rows: Array, mass: Array) -> tuple[Array, Array]:
    """The weighted mean, and n − 1 rows with the centred cross-product. Overwrites `rows`.

    A Householder reflection moves the constant direction into the first row. Dropping that row
    removes what rounding left of the mean, and makes the lost degree of freedom explicit.
    """
    total = mass.sum()
    mean = (mass / total) @ rows
    rows -= mean
    if np.any(mass != 1):
        rows *= np.sqrt(mass)[:, None]
    unit = np.sqrt(mass / total)
    leftover = unit @ rows
    reflected = (rows[0] + leftover) / (1 + unit[0])
    rows[1:] -= unit[0] * reflected if np.all(mass == mass[0]) else np.outer(unit[1:], reflected)
    return mean + leftover / np.sqrt(total), rows[1:]


def _triangular(rows: Array) -> Array:
    return rows if len(rows) < rows.shape[1] else np.linalg.qr(rows, mode="r")


def _finish(summary: Summary) -> Summary:
    spread = np.sqrt(row_squares(summary.factor.T) / summary.weight)
    if not np.isfinite(spread + summary.mean).all():
        raise NonFiniteError("The rows hold a NaN, an infinity or a number too large to square.")
    # A column that varies only by the rounding of its mean is constant.
    summary.factor[:, spread <= EPSILON * np.abs(summary.mean)] = 0.0
    return summary
