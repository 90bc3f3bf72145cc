"""The rows that are left out in turn."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices
from linzoo.analytic.numerics.parallel import blocks
from linzoo.analytic.numerics.summary import Summary, summarise

# A value this many times further from its column's median than is typical looks like a code.
EXTREME = 300
BLOCK_NUMBERS = 1_000_000


@dataclass(frozen=True, eq=False)
class Observations:
    """Row i has variance σ²/weights[i] and occurs counts[i] times."""

    X: Array
    y: Array
    weights: Array
    counts: Array

    @classmethod
    def of(cls, X: Array, y: Array, weights: Array | None, counts: Array | None) -> Self:
        ones = np.ones(len(y))
        return cls(X, y, ones if weights is None else weights, ones if counts is None else counts)

    def __len__(self) -> int:
        return len(self.y)

    def take(self, which: Indices | slice) -> Self:
        return type(self)(self.X[which], self.y[which], self.weights[which], self.counts[which])

    def summary(self, counts: Array) -> Summary:
        """The summary of these rows, had they occurred so many times."""
        # Without weights, the summary is quicker.
        weights = None if np.all(self.weights == 1) else self.weights
        return summarise(self.X, self.y, weights, counts)

    def blocks(self, size: int) -> list[slice]:
        """Slices of at most `size` rows, about equally long."""
        count = -(-len(self) // size)
        return blocks(len(self), -(-len(self) // count))

    def extreme(self, rows: Indices) -> Array:
        """Whether each of some rows has a value far beyond the rest of its column."""
        found = np.zeros(len(rows), dtype=bool)
        if len(rows):
            medians, typical = self._column_scales
            found = np.any(np.abs(self.X[rows] - medians) > EXTREME * typical, axis=1)
        return found

    @cached_property
    def _column_scales(self) -> Array:
        """Each column's median, and the median distance from it of the values that differ."""
        scales = np.empty((2, self.X.shape[1]))
        for block in blocks(self.X.shape[1], BLOCK_NUMBERS // len(self)):
            columns = self.X[:, block].T.astype(float)
            medians = np.median(columns, axis=1)
            distances = np.sort(np.abs(columns - medians[:, None]), axis=1)
            middle = len(self) - 1 - np.count_nonzero(distances, axis=1) // 2
            scales[:, block] = medians, distances[np.arange(len(columns)), middle]
        return scales
