"""The rows, gathered into cells that have the same spread columns and so the same sd."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from linzoo.analytic.numerics.arrays import EPSILON, Array, Indices
from linzoo.analytic.numerics.summary.triangles import triangular

# A cell is reduced to a triangle if it has this many times a triangle's rows.
WORTH_REDUCING = 3


@dataclass(frozen=True, eq=False)
class Cells:
    """Cell j has rows[starts[j] : starts[j + 1]], and the spread columns spread[j].

    Attributes:
        rows: they have each cell's weighted cross-products of [1 X y] − origin. With no intercept,
            the ones are left out.
        counts: the observations in each cell.
        distinct: the rows of data in each, whatever their counts.
    """

    rows: Array
    origin: Array
    starts: Indices
    spread: Array
    counts: Array
    distinct: Indices

    @classmethod
    def of(
        cls, X: Array, y: Array, weights: Array, counts: Array, spread: Array, intercept: bool
    ) -> Self:
        # Equal rows have equal sums, and no simple combination of these multipliers is zero.
        multipliers = np.cos(np.arange(spread.shape[1]))
        order = np.argsort(np.einsum("ij,j->i", spread, multipliers), kind="stable")
        order = order[counts[order] > 0]
        spread, counts = spread[order], counts[order]
        starts = np.flatnonzero(np.append(True, (spread[1:] != spread[:-1]).any(axis=1)))
        distinct, first = np.diff(starts, append=len(order)), int(intercept)

        rows = np.ones((len(order), first + X.shape[1] + 1))
        rows[:, first:-1], rows[:, -1] = X[order], y[order]
        origin = np.zeros(rows.shape[1])
        if intercept:
            # Only a column far from zero is moved. That is exact, so small values lose no digits.
            far = np.abs(rows[0]) > 2 * np.ptp(rows, axis=0)
            origin[1:] = np.where(far, rows[0], 0.0)[1:]
            rows -= origin
        rows *= np.sqrt(counts * weights[order])[:, None]

        width, kept, sizes = rows.shape[1], np.ones(len(rows), dtype=bool), distinct.copy()
        for cell in np.flatnonzero(distinct >= WORTH_REDUCING * width):
            start, stop = starts[cell], starts[cell] + distinct[cell]
            rows[start : start + width] = triangular(rows[start:stop])
            kept[start + width : stop], sizes[cell] = False, width
        totals = np.add.reduceat(counts, starts)
        return cls(rows[kept], origin, np.cumsum(sizes) - sizes, spread[starts], totals, distinct)

    def for_each_row(self, values: Array) -> Array:
        """From an entry for each cell to one for each of `rows`."""
        return np.repeat(values, np.diff(self.starts, append=len(self.rows)), axis=0)

    def independent(self, rows: Array) -> tuple[Indices, Array]:
        """Of some `rows`: the columns outside the span of those before them, and how they mix.

        rows[:, columns] @ mixing gives the rows again, up to rounding.
        """
        triangle, identity = triangular(rows), np.eye(rows.shape[1])
        rounding = (
            EPSILON * (30 + 4 * self.distinct.sum() ** 0.5) * np.linalg.norm(triangle, axis=0)
        )
        # Gram and Schmidt's orthonormal basis, and the combination of columns that gives each.
        basis, combinations = triangle[:, :0], identity[:, :0]
        columns, mixing = [], identity.copy()
        for column, (left, combination) in enumerate(zip(triangle.T, identity, strict=True)):
            for _ in range(2):
                shares = left @ basis
                left, combination = left - basis @ shares, combination - combinations @ shares
            length = np.linalg.norm(left)
            if length > np.abs(combination) @ rounding:
                columns.append(column)
                basis = np.column_stack([basis, left / length])
                combinations = np.column_stack([combinations, combination / length])
            else:
                mixing[:, column] -= combination
        return np.array(columns, dtype=np.intp), mixing[columns]
