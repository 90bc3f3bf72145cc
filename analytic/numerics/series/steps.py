"""A series reduced once, to a triangle for each length of gap.

With d = [1 x y], a step of k times has the innovation d_t − ρᵏ d_(t−k). That is linear in the
earlier row and in the change since, so their cross-products serve for every ρ. The change is kept,
and not the later row, so that nothing cancels when ρ is near 1.
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.posterior.simulation import State
from linzoo.analytic.numerics.summary.gram import gram_factor
from linzoo.analytic.numerics.summary.rows import HeldRows
from linzoo.analytic.numerics.summary.statistics import HOUSEHOLDER_WORK
from linzoo.analytic.numerics.summary.triangles import triangular


@dataclass(frozen=True, eq=False)
class Steps:
    """There are counts[j] steps of gaps[j] times.

    Attributes:
        ends: the first and the last row, as [1 x y].
        last_time: that of the last row.
        pairs: for each gap in turn, sizes[j] rows with the cross-products of [earlier, change].
    """

    ends: Array
    last_time: Array
    gaps: Array
    counts: Array
    sizes: Array
    pairs: Array

    @classmethod
    def of(cls, rows: HeldRows) -> Self:
        times, values = in_order(rows)
        return cls._joined(values[0], times, values, {})

    def followed_by(self, rows: HeldRows) -> Self:
        times, values = in_order(rows)
        times, values = np.append(self.last_time, times), np.vstack([self.ends[1], values])
        triangles = np.split(self.pairs, np.cumsum(self.sizes))[:-1]
        known = dict(zip(self.gaps.tolist(), zip(self.counts, triangles, strict=True), strict=True))
        return self._joined(self.ends[0], times, values, known)

    @classmethod
    def _joined(
        cls, first: Array, times: Array, values: Array, known: dict[float, tuple[int, Array]]
    ) -> Self:
        """Add the steps between these rows to the count and the triangle of each gap."""
        gaps, width = np.diff(times), values.shape[1]
        pairs = np.empty((len(gaps), 2 * width), order="F")
        pairs[:, :width] = values[:-1]
        np.subtract(values[1:], values[:-1], out=pairs[:, width:])
        order = np.argsort(gaps, kind="stable")
        distinct, starts = np.unique(gaps[order], return_index=True)
        for gap, which in zip(distinct.tolist(), np.split(order, starts)[1:], strict=True):
            count, earlier = known.get(gap, (0, pairs[:0]))
            later = _reduced(pairs if len(distinct) == 1 else pairs[which])
            known[gap] = count + len(which), triangular(np.vstack([earlier, later]))
        triangles = [triangle for _, triangle in known.values()]
        return cls(
            np.array([first, values[-1]]),
            np.array(times[-1:], dtype=float),
            np.array(list(known), dtype=float),
            np.array([count for count, _ in known.values()], dtype=np.intp),
            np.array([len(each) for each in triangles], dtype=np.intp),
            np.vstack([pairs[:0], *triangles]),
        )

    def state(self) -> State:
        return {f"steps_{name}": value for name, value in vars(self).items()}

    @classmethod
    def restored(cls, state: State, count: float, columns: int) -> Self:
        """The inverse of `state`, for a fit to so many rows and columns of X."""
        steps = cls(*(np.asarray(state[f"steps_{each.name}"]) for each in fields(cls)))
        if not (
            steps.ends.shape == (2, columns + 2)
            and steps.last_time.shape == (1,)
            and steps.gaps.shape == steps.counts.shape == steps.sizes.shape == (steps.gaps.size,)
            and steps.pairs.shape == (steps.sizes.sum(), 2 * columns + 4)
            and steps.counts.sum() == count - 1
            and all(np.all(each >= 1) for each in (steps.gaps, steps.counts, steps.sizes))
        ):
            raise ValueError("The saved series is damaged, or belongs to another model.")
        return steps


def in_order(rows: HeldRows) -> tuple[Array, Array]:
    """The times, rising, and [1 X y] at each. Rows without times follow one another."""
    if any(each is not None and np.any(each != 1) for each in (rows.weights, rows.counts)):
        raise ValueError("Each row of a series is one step in time, with no weight or count.")
    times = np.arange(len(rows)) if rows.times is None else rows.times
    values = np.ones((len(rows), rows.X.shape[1] + 2), order="F")
    values[:, 1:-1], values[:, -1] = rows.X, rows.y
    if np.all(np.diff(times) > 0):
        return times, values
    times, order = np.unique(times, return_index=True)
    if len(times) < len(rows):
        raise ValueError("Two rows of a series have the same time.")
    return times, values[order]


def _reduced(pairs: Array) -> Array:
    """Few rows with the same cross-products. The columns of ones and of zeros are known."""
    count, width = pairs.shape
    if count <= 2 * width or count * width**2 <= HOUSEHOLDER_WORK:
        return pairs
    varying = np.delete(np.arange(width), [0, width // 2])
    mean, factor = gram_factor(pairs[:, varying[:-1]], pairs[:, -1], None)
    rows = np.zeros((1 + len(factor), width))
    rows[0, 0], rows[0, varying], rows[1:, varying] = np.sqrt(count), np.sqrt(count) * mean, factor
    return rows
