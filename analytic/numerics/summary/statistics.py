"""The mergeable summary to which the rows reduce. Nothing else in a fit reads them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from linzoo.analytic.numerics.arrays import EPSILON, Array, row_squares
from linzoo.analytic.numerics.errors import NonFiniteError
from linzoo.analytic.numerics.parallel import serial_blas_for
from linzoo.analytic.numerics.summary.gram import gram_factor, probe_rows
from linzoo.analytic.numerics.summary.levels import GroupSummary, merge_levels, summarise_levels
from linzoo.analytic.numerics.summary.membership import Membership
from linzoo.analytic.numerics.summary.rows import HeldRows
from linzoo.analytic.numerics.summary.swamping import repeated_code, suspects, usual_widths
from linzoo.analytic.numerics.summary.triangles import triangular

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
        names: the names of the columns of X.
        unweighted: of y alone without the weights, if there are any. See `response`.
        groups: a summary for each level, if the rows have grouping factors.
        rows: the rows themselves, if the twin needs them. They are never saved.
        drift: how many roundings of the means have built up in merges. They blur the factor too.
        code: the size of any value that left columns alike by swamping them. See `swamping`.
    """

    count: float
    weight: float
    log_weight: float
    mean: Array
    factor: Array
    names: tuple[str, ...] | None = None
    unweighted: "Summary | None" = None
    groups: GroupSummary | None = None
    rows: HeldRows | None = None
    drift: float = 0.0
    code: float = 0.0

    @property
    def columns(self) -> int:
        return len(self.mean) - 1

    @property
    def has_weights(self) -> bool:
        return self.weight != self.count or self.log_weight != 0

    @cached_property
    def lengths(self) -> Array:
        """The root of each centred column's weighted sum of squares, y last."""
        return np.sqrt(row_squares(self.factor.T))

    @property
    def spreads(self) -> Array:
        """Each column's weighted standard deviation, y last."""
        return np.asarray(self.lengths / self.weight**0.5)

    @property
    def column_names(self) -> tuple[str, ...]:
        return self.names or tuple(f"x{column}" for column in range(self.columns))

    def name(self, column: int) -> str:
        return f"x{column}" if self.names is None else self.names[column]

    def named(self, names: Sequence[str]) -> "Summary":
        renamed = replace(self, names=tuple(names))
        # On wide data, finding the lengths again is a pass over all the rows.
        vars(renamed)["lengths"] = self.lengths
        return renamed

    def response(self) -> "Summary | None":
        """Of y alone without weights, to tell if fits saw the same responses. None if unknown."""
        return self.unweighted if self.has_weights else replace(self.select([]), unweighted=None)

    def select(self, columns: Sequence[int]) -> "Summary":
        """The summary of the same rows with only these columns of X, and no groups."""
        keep = [*columns, self.columns]
        return replace(
            self,
            mean=self.mean[keep],
            factor=triangular(self.factor[:, keep]),
            names=tuple(self.name(column) for column in columns),
            groups=None,
            rows=None,
        )

    def uncentred_factor(self) -> Array:
        """F such that FᵀF is the weighted cross-product of [X y] about zero."""
        return np.vstack([np.sqrt(self.weight) * self.mean, self.factor])


def summarise(
    X: Array,
    y: Array,
    weights: Array | None = None,
    counts: Array | None = None,
    groups: Sequence[Membership] = (),
) -> Summary:
    """Reduce rows to their summary, without copying a tall X.

    Row i has variance σ²/weights[i] and occurs counts[i] times. A row with a count of zero is
    never looked at, so it may hold anything. X may have any real dtype and memory order.
    """
    X, y = np.asarray(X), np.asarray(y)
    if X.ndim != 2 or y.shape != X.shape[:1]:
        raise ValueError(f"X must be n by d and y of length n; got {X.shape} and {y.shape}.")
    unweighted = None if weights is None else summarise(X[:, :0], y, None, counts)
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
        summary = _finish(Summary(count, weight, log_weight, mean, factor, None, unweighted))
    sizes = summary.spreads * count**0.5
    if len(large := suspects(sizes)):
        widths = usual_widths(probe_rows(X, y, mass)[:, large], sizes[large])
        if code := repeated_code(summary.factor, sizes, large, widths):
            summary = replace(summary, code=code)
    if groups:
        return replace(summary, groups=summarise_levels(X, y, mass, counts, groups))
    return summary


def merge(*parts: Summary) -> Summary:
    """The summary of all the parts' rows together."""
    if len(parts) == 1:
        return parts[0]
    mass = np.array([part.weight for part in parts])
    mean, between = _centre(np.array([part.mean for part in parts]), mass)
    grouped = [part.groups for part in parts if part.groups is not None]
    held = [part.rows for part in parts if part.rows is not None]
    merged = _finish(
        Summary(
            count=sum(part.count for part in parts),
            weight=float(mass.sum()),
            log_weight=sum(part.log_weight for part in parts),
            mean=mean,
            factor=triangular(np.vstack([*(part.factor for part in parts), between])),
            names=parts[0].names,
            unweighted=_merge_responses(parts),
            groups=merge_levels(grouped) if grouped else None,
            rows=held[0].followed_by(held[1:]) if len(held) == len(parts) else None,
            drift=1 + float(mass @ [part.drift for part in parts] / mass.sum()),
            code=max(part.code for part in parts),
        )
    )
    sizes, widths = merged.spreads * merged.count**0.5, parts[int(mass.argmax())].spreads
    large = suspects(np.where(widths > 0, sizes, 0.0))
    code = repeated_code(merged.factor, sizes, large, widths[large])
    return replace(merged, code=code) if code > merged.code else merged


def _merge_responses(parts: Sequence[Summary]) -> Summary | None:
    if all(part.unweighted is None for part in parts):
        return None
    known = [response for part in parts if (response := part.response()) is not None]
    return merge(*known) if len(known) == len(parts) else None


def _householder_factor(X: Array, y: Array, mass: Array | None) -> tuple[Array, Array]:
    if mass is not None:
        X, y, mass = X[mass > 0], y[mass > 0], mass[mass > 0]
    rows = np.empty((len(y), X.shape[1] + 1), order="F" if len(y) > X.shape[1] else "C")
    rows[:, :-1], rows[:, -1] = X, y
    with serial_blas_for(*rows.shape):
        mean, rows = _centre(rows, mass)
    return mean, triangular(rows)


def _centre(rows: Array, mass: Array | None) -> tuple[Array, Array]:
    """The weighted mean, and n − 1 rows with the centred cross-product. Overwrites `rows`.

    A Householder reflection moves the constant direction into the first row. Dropping that row
    removes what rounding left of the mean, and makes the lost degree of freedom explicit.
    """
    total = len(rows) if mass is None else float(mass.sum())
    share = np.full(len(rows), 1 / total) if mass is None else mass / total
    mean, unit = share @ rows, np.sqrt(share)
    rows -= mean
    if mass is not None:
        rows *= np.sqrt(mass)[:, None]
    leftover = unit @ rows
    reflected = (rows[0] + leftover) / (1 + unit[0])
    rows -= unit[0] * reflected if mass is None else np.outer(unit, reflected)
    return mean + leftover / total**0.5, rows[1:]


def _finish(summary: Summary) -> Summary:
    spreads = summary.spreads
    if not math.isfinite((spreads + summary.mean).sum()):
        raise NonFiniteError("The rows hold a NaN, an infinity or a number too large to square.")
    # A column that varies only by the rounding of its mean is constant.
    constant = spreads <= EPSILON * np.abs(summary.mean)
    if constant.any():
        summary.factor[:, constant] = summary.lengths[constant] = 0.0
    return summary
