"""Whether some rows are those that were fitted, up to rounding."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from linzoo.analytic.numerics import (
    EPSILON,
    Array,
    LevelSummary,
    Summary,
    blocks,
    row_squares,
    united,
)
from linzoo.data import Rows

BLOCK_NUMBERS = 100_000
# The share of a column's spread that the arithmetic of a summary may lose.
ARITHMETIC = 1e-9
# Values that were parsed or computed again may each be off by so many roundings.
ROUNDINGS = 8


@dataclass(frozen=True, eq=False)
class _Moments:
    """Of the columns of [X y]. Unlike a summary, they take n d multiplications and no matrix."""

    weight: float
    mean: Array
    spreads: Array
    with_response: Array
    rows: float
    drift: float = 0.0

    @classmethod
    def of_summary(cls, summary: Summary) -> Self:
        covariances = summary.factor[:, -1] @ summary.factor / summary.weight
        return cls(
            summary.weight, summary.mean, summary.spreads, covariances, summary.count, summary.drift
        )

    @classmethod
    @np.errstate(all="ignore")
    def of_rows(cls, rows: Rows, centre: Array) -> Self:
        """Products are taken about `centre`, which is the mean if these are the right rows."""
        weight, sums = 0.0, np.zeros((3, len(centre)))
        for block in blocks(len(rows.y), BLOCK_NUMBERS // len(centre)):
            columns = np.empty((len(centre), block.stop - block.start))
            np.subtract(rows.X[block].T, centre[:-1, None], out=columns[:-1])
            np.subtract(rows.y[block], centre[-1:], out=columns[-1])
            roots = np.ones(columns.shape[1])
            for masses in (rows.weights, rows.counts):
                if masses is not None:
                    roots *= np.sqrt(masses[block], dtype=float)
            columns *= roots
            weight += roots @ roots
            sums += [columns @ roots, row_squares(columns), columns @ columns[-1]]
        shift, squares, products = sums / weight
        spreads = np.sqrt(np.maximum(squares - shift**2, 0.0))
        return cls(weight, centre + shift, spreads, products - shift * shift[-1], len(rows.y))

    def match(self, other: Self) -> bool:
        """A column's distance from zero excuses only the rounding that it really brings."""
        rounding = EPSILON * np.abs(self.mean)
        # The values' own errors average out, unless the values are all the same.
        of_values = ROUNDINGS / np.where(self.spreads * other.spreads > 0, self.rows**0.5, 1.0)
        allowed = ARITHMETIC * self.spreads + (of_values + self.drift + other.drift) * rounding
        spreads = np.maximum(self.spreads, other.spreads)
        of_products = allowed * spreads[-1] + allowed[-1] * spreads
        return bool(
            np.isclose(self.weight, other.weight, rtol=1e-10, atol=0)
            and np.all(np.abs(self.mean - other.mean) <= allowed + 2 * rounding)
            and np.all(np.abs(self.spreads - other.spreads) <= allowed)
            and np.all(np.abs(self.with_response - other.with_response) <= of_products)
        )


def unchanged(summary: Summary, rows: Rows) -> bool:
    """Whether the rows that a summary was made from still have its weights, means and spreads."""
    return _Moments.of_summary(summary).match(_Moments.of_rows(rows, summary.mean))


def same_rows(first: Summary, second: Summary) -> bool:
    """Whether two summaries have the same count, weights, means and spreads.

    If both have groups, each level must have the same sums too.
    """
    if first.count != second.count or first.columns != second.columns:
        return False
    if first.groups and second.groups:
        ours, theirs = first.groups.factors, second.groups.factors
        same_levels = partial(_same_levels, first, first.drift + second.drift)
        if len(ours) != len(theirs) or not all(map(same_levels, ours, theirs)):
            return False
    return _Moments.of_summary(first).match(_Moments.of_summary(second))


def _same_levels(whole: Summary, drift: float, first: LevelSummary, second: LevelSummary) -> bool:
    """Whether each label has the same count, and the same products of its effects' columns."""
    if first.grouping != second.grouping or len(first.levels) != len(second.levels):
        return False
    levels, places = united(second.levels, first.levels)
    if len(levels) > len(first.levels) or not np.array_equal(first.counts, second.counts[places]):
        return False
    ours, theirs = _centred_products(first, whole.mean), _centred_products(second, whole.mean)
    lengths = np.linalg.norm(first.triangles, axis=1)
    rounding = (ROUNDINGS + drift) * EPSILON * np.abs(whole.mean)
    sizes = np.append(ARITHMETIC, ARITHMETIC * whole.spreads + rounding) * whole.weight**0.5
    allowed = np.hstack([ARITHMETIC * lengths, np.tile(sizes, (len(lengths), 1))])
    return bool(np.all(np.abs(ours - theirs[places]) <= lengths[:, :, None] * allowed[:, None]))


def _centred_products(own: LevelSummary, mean: Array) -> Array:
    """Zᵀ[Z 1 X y] in each level, with X and y about `mean`.

    Otherwise the rounding of a level's total weight would be multiplied by that mean.
    """
    ones, columns = own.between[:, :, :1], own.between[:, :, 1:]
    return np.asarray(own.triangles.mT @ np.dstack([own.triangles, ones, columns - ones * mean]))
