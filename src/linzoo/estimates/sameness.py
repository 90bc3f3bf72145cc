"""Whether some rows are those that were fitted, up to rounding."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from linzoo.analytic.numerics import Array, LevelSummary, Summary, blocks, row_squares, united
from linzoo.data import Rows

BLOCK_NUMBERS = 100_000


@dataclass(frozen=True, eq=False)
class _Moments:
    """Of the columns of [X y]. Unlike a summary, they take n d multiplications and no matrix."""

    weight: float
    mean: Array
    spreads: Array
    with_response: Array

    @classmethod
    def of_summary(cls, summary: Summary) -> Self:
        covariances = summary.factor[:, -1] @ summary.factor / summary.weight
        return cls(summary.weight, summary.mean, summary.spreads, covariances)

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
        return cls(weight, centre + shift, spreads, products - shift * shift[-1])

    def match(self, other: Self) -> bool:
        allowed = 1e-9 * self.spreads + 1e-13 * np.abs(self.mean)
        of_products = allowed * self.spreads[-1] + allowed[-1] * self.spreads
        return bool(
            np.isclose(self.weight, other.weight, rtol=1e-10, atol=0)
            and np.all(np.abs(self.mean - other.mean) <= allowed)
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
        if len(ours) != len(theirs) or not all(map(partial(_same_levels, first), ours, theirs)):
            return False
    return _Moments.of_summary(first).match(_Moments.of_summary(second))


def _same_levels(whole: Summary, first: LevelSummary, second: LevelSummary) -> bool:
    """Whether each label has the same count, and the same products of its effects' columns."""
    if first.grouping != second.grouping or len(first.levels) != len(second.levels):
        return False
    levels, places = united(second.levels, first.levels)
    if len(levels) > len(first.levels) or not np.array_equal(first.counts, second.counts[places]):
        return False
    ours, theirs = (
        own.triangles.mT @ np.dstack([own.triangles, own.between]) for own in (first, second)
    )
    lengths = np.linalg.norm(first.triangles, axis=1)
    sizes = 1e-9 * np.append(0.0, whole.spreads) + 1e-12 * np.append(1.0, np.abs(whole.mean))
    allowed = np.hstack([1e-9 * lengths, np.tile(whole.weight**0.5 * sizes, (len(lengths), 1))])
    return bool(np.all(np.abs(ours - theirs[places]) <= lengths[:, :, None] * allowed[:, None]))
