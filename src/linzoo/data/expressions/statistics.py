"""Statistics of a column that arrives in pieces, exact and in constant memory.

Each is a generator. It yields a `Question` for every pass over the data that it needs, is sent
the merged answer, and returns its result. Rows weigh their counts, as repeated rows would.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from linzoo.analytic.numerics import Array


@dataclass(frozen=True)
class Question:
    """`measure` takes one piece's values and counts; `merge` joins two of its answers."""

    measure: Callable[[Array, Array], Any]
    merge: Callable[[Any, Any], Any]


type Passes[T] = Generator[Question, Any, T]


@dataclass(frozen=True)
class Moments:
    count: float
    mean: float
    squares: float
    low: float
    high: float

    def variance(self, ddof: float) -> float:
        return self.squares / (self.count - ddof) if self.count > ddof else np.nan


def moments() -> Passes[Moments]:
    answer: Moments = yield Question(_moments, _merge_moments)
    return answer


def quantiles(
    probabilities: Sequence[float], low: float = -np.inf, high: float = np.inf
) -> Passes[list[float]]:
    """NumPy's default quantiles of the values from `low` to `high`.

    Each of four passes settles 16 bits of the order statistics.
    """
    prefixes = np.zeros(2 * len(probabilities), dtype=np.uint64)
    for shift in (48, 32, 16, 0):
        keys, tally = yield Question(partial(_tally, prefixes, shift, low, high), _merge_tallies)
        if shift == 48:
            if not tally.sum():
                raise ValueError(f"no value lies from {low:g} to {high:g}")
            positions = np.asarray(probabilities) * (tally.sum() - 1)
            ranks = np.concatenate([np.floor(positions), np.ceil(positions)])
        before = np.concatenate([[0.0], np.cumsum(tally)])
        ranks = ranks + before[np.searchsorted(keys, prefixes << 16)]
        found = np.searchsorted(before, ranks, side="right") - 1
        prefixes, ranks = keys[found], ranks - before[found]
    bits = np.where(prefixes >= _SIGN, prefixes ^ _SIGN, ~prefixes)
    below, above = bits.view(np.float64).reshape(2, -1)
    return [float(value) for value in below + (above - below) * (positions % 1)]


def _moments(x: Array, counts: Array) -> Moments:
    # Measured from one of the values, a constant column's mean is exact.
    mean = x[0] + counts @ (x - x[0]) / counts.sum()
    return Moments(*map(float, (counts.sum(), mean, counts @ (x - mean) ** 2, x.min(), x.max())))


def _merge_moments(a: Moments, b: Moments) -> Moments:
    count, gap = a.count + b.count, b.mean - a.mean
    squares = a.squares + b.squares + gap * gap * a.count * b.count / count
    mean = a.mean + gap * b.count / count
    return Moments(count, mean, squares, min(a.low, b.low), max(a.high, b.high))


_SIGN = np.uint64(1 << 63)


def _tally(
    prefixes: Array, shift: int, low: float, high: float, x: Array, counts: Array
) -> tuple[Array, Array]:
    """How often each next 16 bits follow the known prefixes, in keys that sort as the floats do."""
    bits = np.ascontiguousarray(x).view(np.uint64)
    keys = np.where(bits >= _SIGN, ~bits, bits ^ _SIGN) >> shift
    near = np.isin(keys >> 16, prefixes) & (low <= x) & (x <= high)
    return _total(keys[near], counts[near])


def _merge_tallies(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
    return _total(np.concatenate([a[0], b[0]]), np.concatenate([a[1], b[1]]))


def _total(keys: Array, counts: Array) -> tuple[Array, Array]:
    distinct, codes = np.unique(keys, return_inverse=True)
    return distinct, np.bincount(codes, counts, len(distinct))
