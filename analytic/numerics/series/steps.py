"""A series reduced once, to a triangle for each length of gap.

With d = [1 x y], a step of k times has the innovation d_t − ρᵏ d_(t−k). That is linear in the
earlier row and in the change since, so their cross-products serve for every ρ. The change is kept,
and not the later row, so that nothing cancels when ρ is near 1.
"""

from collections.abc import Iterator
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
        times, X, y = in_order(rows)
        return cls._joined(np.r_[1.0, X[0], y[0]], times, X, y, {})

    def followed_by(self, rows: HeldRows) -> Self:
        (first, last), (times, X, y) = self.ends, in_order(rows)
        times, X, y = (
            np.append(self.last_time, times),
            np.vstack([last[1:-1], X]),
            np.r_[last[-1], y],
        )
        triangles = np.split(self.pairs, np.cumsum(self.sizes))[:-1]
        known = dict(zip(self.gaps.tolist(), zip(self.counts, triangles, strict=True), strict=True))
        return self._joined(first, times, X, y, known)

    @classmethod
    def _joined(
        cls, first: Array, times: Array, X: Array, y: Array, known: dict[float, tuple[int, Array]]
    ) -> Self:
        """Add the steps between these rows to the count and the triangle of each gap."""
        gaps, width = np.diff(times), X.shape[1] + 1
        pairs, none = np.empty((len(gaps), 2 * width), order="F"), np.zeros((0, 2 * width + 2))
        pairs[:, : width - 1], pairs[:, width - 1] = X[:-1], y[:-1]
        np.subtract(X[1:], X[:-1], out=pairs[:, width:-1])
        np.subtract(y[1:], y[:-1], out=pairs[:, -1])
        for gap, own in _by_gap(gaps, pairs):
            count, earlier = known.get(gap, (0, none))
            known[gap] = count + len(own), triangular(np.vstack([earlier, _reduced(own)]))
        triangles = [triangle for _, triangle in known.values()]
        return cls(
            np.array([first, np.r_[1.0, X[-1], y[-1]]]),
            np.array(times[-1:], dtype=float),
            np.array(list(known), dtype=float),
            np.array([count for count, _ in known.values()], dtype=np.intp),
            np.array([len(each) for each in triangles], dtype=np.intp),
            np.vstack([none, *triangles]),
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


def in_order(rows: HeldRows) -> tuple[Array, Array, Array]:
    """The times, rising, and X and y at each. Rows without times follow one another."""
    if any(each is not None and np.any(each != 1) for each in (rows.weights, rows.counts)):
        raise ValueError("Each row of a series is one step in time, with no weight or count.")
    times = np.arange(len(rows)) if rows.times is None else rows.times
    X, y = np.asarray(rows.X, dtype=float), np.asarray(rows.y, dtype=float)
    if np.all(times[1:] > times[:-1]):
        return times, X, y
    times, order = np.unique(times, return_index=True)
    if len(times) < len(rows):
        raise ValueError("Two rows of a series have the same time.")
    return times, X[order], y[order]


def _by_gap(gaps: Array, pairs: Array) -> Iterator[tuple[float, Array]]:
    if len(gaps) and np.all(gaps == gaps[0]):
        yield float(gaps[0]), pairs
        return
    order = np.argsort(gaps, kind="stable")
    distinct, starts = np.unique(gaps[order], return_index=True)
    for gap, which in zip(distinct, np.split(order, starts)[1:], strict=True):
        yield float(gap), pairs.T.take(which, axis=1).T


def _reduced(pairs: Array) -> Array:
    """Few rows with the same cross-products, and with the intercept: earlier 1, and change 0."""
    count, width = pairs.shape
    ones = np.ones(count)
    if count > 2 * width and count * width**2 > HOUSEHOLDER_WORK:
        mean, factor = gram_factor(pairs[:, :-1], pairs[:, -1], None)
        pairs = np.vstack([np.sqrt(count) * mean, factor])
        ones = np.append(np.sqrt(count), np.zeros(len(factor)))
    earlier, change = np.hsplit(pairs, 2)
    return np.column_stack([ones, earlier, np.zeros(len(ones)), change])
