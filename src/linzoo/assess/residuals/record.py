"""Residuals, with what is known of their distribution if the model is right."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from linzoo.analytic.numerics import EPSILON, Array, Indices, Summary, row_squares
from linzoo.data import Rows

# Beyond this, the other rows' share of the squared residuals is lost to rounding.
MAX_SDS = 1e6
NAMED_ROWS = 5


def rows_named(labels: Iterable[object]) -> str:
    """As in "rows 3, 8". A counted row is named once."""
    names = list(dict.fromkeys(map(str, labels)))
    if len(names) == 1:
        return f"row {names[0]}"
    more = f" and {len(names) - NAMED_ROWS:,} more" if len(names) > NAMED_ROWS else ""
    return f"rows {', '.join(names[:NAMED_ROWS])}{more}"


def roots(rows: Rows, which: slice | Indices) -> Array:
    """The square roots of some rows' weights."""
    if rows.weights is None:
        return np.ones(len(rows.y[which]))
    return np.sqrt(rows.weights[which])


@dataclass(frozen=True, eq=False)
class Residuals:
    """If the model is right, `raw` is proportional to a draw from N(0, I − BᵀB).

    Attributes:
        summary: of the rows that are used.
        coefficients: the θ that gives each row's fitted value, with the rows' offset.
        raw: one entry for each of those rows. Replicates have a leading axis.
        basis: gives a block of the columns of B, whose rows are orthogonal.
        spare: the diagonal of I − BᵀB: one minus each row's leverage.
        usual_autocorrelation: that of `raw` if the model is right. It is below zero, since
            neighbours pull on the same fit.
        df: of the t distribution of a studentised one; infinite if `raw` has a known scale.
        least_squares: whether BᵀB is a projection, so that `raw` is independent of the fit.
        used: the rows' positions, or None for all of them.
        far: by position, the studentised residuals of rows too far from the others to be used.
        predicted: every row's studentised residual, if the model's own leave-one-out gave them.
    """

    rows: Rows
    summary: Summary
    coefficients: Array
    raw: Array
    basis: Callable[[slice | Indices], Array]
    spare: Array
    usual_autocorrelation: float
    df: float
    least_squares: bool
    used: Indices | None = None
    far: dict[int, float] = field(default_factory=dict)
    predicted: Array | None = None

    def __len__(self) -> int:
        return len(self.spare)

    def at(self, block: slice | Indices) -> slice | Indices:
        """Where a block of the residuals lies among the rows."""
        return block if self.used is None else self.used[block]

    @cached_property
    def freedom(self) -> float:
        """The rows, less the number of coefficients that they have paid for."""
        return float(self.spare.sum())

    @cached_property
    def variance(self) -> Array:
        """The noise variance, estimated from all the residuals."""
        return np.asarray(row_squares(self.raw)[..., None] / self.freedom)

    def held_out(self, block: slice = slice(None)) -> Array:
        """Each row's distance from what the others predict, raw/spare, over that distance's sd."""
        standard: Array = self.raw[..., block] / np.sqrt(self.spare[block])
        if np.isfinite(self.df):
            standard /= np.sqrt(self.variance)
        return standard

    def studentised(self, block: slice = slice(None)) -> Array:
        """The same in the sd that the others estimate, so that a wild row cannot hide itself."""
        if self.predicted is not None:
            return self.predicted[self.at(block)]
        standard = self.held_out(block)
        if np.isinf(self.df):
            return standard
        of_others = np.maximum(self.freedom - standard**2, EPSILON)
        return np.asarray(np.clip(standard / np.sqrt(of_others / self.df), -MAX_SDS, MAX_SDS))

    def uncorrelated(self) -> Self:
        """The same residuals, as if only a constant had been fitted."""
        constant = roots(self.rows, self.at(slice(None))) / np.sqrt(self.summary.weight)
        spare = np.maximum(1 - constant**2, EPSILON)
        raw = self.held_out() * np.sqrt(spare)
        raw -= constant * (constant @ raw)
        return replace(self, raw=raw, basis=lambda block: constant[None, block], spare=spare)

    def replicate(self, count: int, rng: np.random.Generator) -> Self:
        """Residuals that the same rows could give if the model were right."""
        basis = self.basis(slice(0, len(self)))
        # Along a row of B with squared length b², the sd is √(1 − b²) and not 1.
        removed = basis / (1 + np.sqrt(np.maximum(1 - row_squares(basis), 0.0)))[:, None]
        raw = rng.standard_normal((count, len(self)))
        raw -= raw @ basis.T @ removed
        return replace(self, raw=raw)
