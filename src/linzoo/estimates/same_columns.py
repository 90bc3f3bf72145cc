"""Whether the columns of [X y] have the moments that were fitted, up to rounding."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from linzoo.analytic.numerics import EPSILON, Array, Summary, blocks, row_squares
from linzoo.data import Rows

BLOCK_NUMBERS = 100_000
# The share of a column's spread that the arithmetic of a summary may lose.
ARITHMETIC = 1e-9
# Values that were parsed or computed again may each be off by so many roundings.
ROUNDINGS = 8
# The share of itself by which a value may be off. R and spreadsheets write only 15 digits.
OF_VALUE = 5e-15 + ROUNDINGS * EPSILON
# A sum of many values' errors stays within this many times the root of their limits' squares.
# That is about six of its sds.
SCATTER = 2.5


@dataclass(frozen=True, eq=False)
class Moments:
    """Of the columns of [X y]. Unlike a summary, they take n d multiplications and no matrix."""

    weight: float
    mean: Array
    spreads: Array
    with_response: Array
    drift: float = 0.0

    @classmethod
    def of_summary(cls, summary: Summary) -> Self:
        covariances = summary.factor[:, -1] @ summary.factor / summary.weight
        return cls(summary.weight, summary.mean, summary.spreads, covariances, summary.drift)

    @classmethod
    @np.errstate(all="ignore")
    def of_rows(cls, rows: Rows, centre: Array) -> Self:
        """Products are taken about `centre`, which is the mean if these are the right rows."""
        weight, sums = 0.0, np.zeros((3, len(centre)))
        for block in blocks(len(rows.y), BLOCK_NUMBERS // len(centre)):
            columns = np.empty((len(centre), block.stop - block.start))
            np.subtract(rows.X[block].T, centre[:-1, None], out=columns[:-1])
            np.subtract(rows.y[block], centre[-1:], out=columns[-1])
            roots = np.sqrt(_masses(rows, block))
            columns *= roots
            weight += roots @ roots
            sums += [columns @ roots, row_squares(columns), columns @ columns[-1]]
        shift, squares, products = sums / weight
        spreads = np.sqrt(np.maximum(squares - shift**2, 0.0))
        return cls(weight, centre + shift, spreads, products - shift * shift[-1])

    def has_weight_of(self, other: Self) -> bool:
        return bool(np.isclose(self.weight, other.weight, rtol=1e-10, atol=0))

    def differing(self, other: Self, rows: Rows | None, inherited: Array | float) -> list[int]:
        """The columns behind the first moment that differs, if any does.

        A column's distance from zero excuses only the rounding that it really brings. With the
        `rows` of the other, smaller changes can be told from that. A computed column may also have
        `inherited` an error from its inputs.
        """
        of_merges = (self.drift + other.drift) * EPSILON * np.abs(self.mean)
        always = ARITHMETIC * self.spreads + of_merges + inherited
        of_values = OF_VALUE * np.abs(self.mean)
        allowed = always + (of_values if rows is None else self._averaged(of_values, rows))
        # Every value may have been rounded the same way, which moves only the mean.
        alike = np.abs(self.mean - other.mean) <= always + of_values
        alike &= np.abs(self.spreads - other.spreads) <= allowed
        if not alike.all():
            return [int(alike.argmin())]
        spreads = np.maximum(self.spreads, other.spreads)
        of_products = allowed * spreads[-1] + allowed[-1] * spreads
        alike = np.abs(self.with_response - other.with_response) <= of_products
        return [] if alike.all() else [int(alike.argmin()), len(alike) - 1]

    def _averaged(self, errors: Array, rows: Rows) -> Array:
        """What is left of each column's errors in an average over the rows.

        Equal values are rounded alike, so the commonest one limits how far the errors cancel.
        """
        left = errors.copy()
        # In other columns the errors are too small to matter, or as large as the spread itself.
        for column in np.flatnonzero(
            (ARITHMETIC * self.spreads < errors) & (errors < self.spreads)
        ):
            values = rows.X[:, column] if column < rows.X.shape[1] else rows.y
            _, codes = np.unique(values, return_inverse=True)
            commonest = np.bincount(codes, _masses(rows, slice(None))).max() / self.weight
            left[column] *= min(SCATTER * commonest**0.5, 1.0)
        return left


def _masses(rows: Rows, block: slice) -> Array:
    """Each row's weight times its count."""
    masses = np.ones(len(rows.y[block]))
    for factors in (rows.weights, rows.counts):
        if factors is not None:
            masses *= factors[block]
    return masses
