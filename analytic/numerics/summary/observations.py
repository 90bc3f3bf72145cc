"""The rows themselves, for the jobs that need more than their summary."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices
from linzoo.analytic.numerics.parallel import blocks
from linzoo.analytic.numerics.summary.membership import Membership
from linzoo.analytic.numerics.summary.rows import HeldRows
from linzoo.analytic.numerics.summary.statistics import Summary, summarise

# A value this many times further from its column's median than is typical looks like a code.
EXTREME = 300
BLOCK_NUMBERS = 1_000_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Observations(HeldRows):
    """Rows whose weights and counts are written out, even if they are all one.

    Attributes:
        held: whether their summaries hold them too, for a twin that reads rows.
    """

    weights: Array
    counts: Array
    held: bool = False

    @classmethod
    def of(
        cls,
        X: Array,
        y: Array,
        weights: Array | None,
        counts: Array | None,
        groups: Sequence[Membership] = (),
        spread: Array | None = None,
        times: Array | None = None,
    ) -> Self:
        ones = np.ones(len(y))
        weights, counts = (ones if each is None else each for each in (weights, counts))
        return cls(
            X, groups=tuple(groups), spread=spread, times=times, y=y, weights=weights, counts=counts
        )

    def like(self, summary: Summary) -> Self:
        """Rows whose summaries hold them, if this summary holds its own."""
        return replace(self, held=summary.rows is not None)

    def summary(self, counts: Array) -> Summary:
        """The summary of these rows, had they occurred so many times."""
        # Without weights, the summary is quicker.
        weights = None if np.all(self.weights == 1) else self.weights
        summary = summarise(self.X, self.y, weights, counts, self.groups)
        if not self.held:
            return summary
        return replace(summary, rows=replace(self, counts=counts).take(np.flatnonzero(counts)))

    def blocks(self, size: int) -> list[slice]:
        """Slices of at most `size` rows, about equally long."""
        count = -(-len(self) // size)
        return blocks(len(self), -(-len(self) // count))

    def extreme(self, rows: Indices) -> Array:
        """Whether each of some rows has a value far beyond the rest of its column."""
        found = np.zeros(len(rows), dtype=bool)
        if len(rows):
            for matrix, (medians, typical) in self._with_scales:
                found |= np.any(np.abs(matrix[rows] - medians) > EXTREME * typical, axis=1)
        return found

    @cached_property
    def _with_scales(self) -> list[tuple[Array, Array]]:
        matrices = [self.X, *(each.values for each in self.groups)]
        return [(matrix, _column_scales(matrix)) for matrix in matrices]


def _column_scales(matrix: Array) -> Array:
    """Each column's median, and the median distance from it of the values that differ."""
    scales = np.empty((2, matrix.shape[1]))
    for block in blocks(matrix.shape[1], BLOCK_NUMBERS // len(matrix)):
        columns = matrix[:, block].T.astype(float)
        medians = np.median(columns, axis=1)
        distances = np.sort(np.abs(columns - medians[:, None]), axis=1)
        middle = len(matrix) - 1 - np.count_nonzero(distances, axis=1) // 2
        scales[:, block] = medians, distances[np.arange(len(columns)), middle]
    return scales
