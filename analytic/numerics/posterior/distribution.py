"""The distribution of one number, with the methods of SciPy's frozen ones."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from linzoo.analytic.numerics.arrays import Array, Indices
from linzoo.analytic.numerics.maths.roots import invert_cdf
from linzoo.analytic.numerics.parallel import blocks

# A point is evaluated in every component, so only so many are taken at a time.
POINTS_AT_A_TIME = 32
# Up to here a probability has lost three digits at most, so one search finds a whole interval.
NEAR_ONE = 0.999


class Distribution(ABC):
    """A moment that does not exist is `inf`, or `nan` for the mean of a two-sided tail.

    A probability next to one has lost its digits, so each tail is worked out from its own end.
    """

    # Moments of order below this exist.
    tail_index: float

    @abstractmethod
    def mean(self) -> float: ...

    @abstractmethod
    def std(self) -> float: ...

    @abstractmethod
    def _tail(self, x: Array, upper: bool) -> Array:
        """P(X > x) if `upper`, and otherwise P(X ≤ x)."""

    @abstractmethod
    def _logpdf(self, x: Array) -> Array: ...

    @abstractmethod
    def _quantile(self, tail: Array, upper: bool) -> Array:
        """The inverse of `_tail`, for probabilities up to NEAR_ONE."""

    def _draw(self, n: int, rng: np.random.Generator) -> Array:
        return self.ppf(rng.random(n))

    def var(self) -> float:
        return self.std() ** 2

    def cdf(self, x: ArrayLike) -> Array:
        return _at_each(lambda some: self._tail(some, upper=False), x)

    def sf(self, x: ArrayLike) -> Array:
        return _at_each(lambda some: self._tail(some, upper=True), x)

    def logpdf(self, x: ArrayLike) -> Array:
        return _at_each(self._logpdf, x)

    def pdf(self, x: ArrayLike) -> Array:
        return np.exp(self.logpdf(x))

    def ppf(self, q: ArrayLike) -> Array:
        return _at_each(lambda some: self._from_either_end(some, upper=False), q)

    def isf(self, q: ArrayLike) -> Array:
        return _at_each(lambda some: self._from_either_end(some, upper=True), q)

    def median(self) -> float:
        return float(self.ppf(0.5))

    def interval(self, confidence: float) -> tuple[float, float]:
        if not 0 <= confidence <= 1:
            raise ValueError(f"confidence must lie between 0 and 1; got {confidence!r}.")
        tail = (1 - confidence) / 2
        return float(self.ppf(tail)), float(self.isf(tail))

    def rvs(
        self,
        size: int | tuple[int, ...] | None = None,
        random_state: int | np.random.Generator | None = None,
    ) -> Array:
        shape = () if size is None else size
        draws = self._draw(int(np.prod(shape)), np.random.default_rng(random_state))
        return draws.reshape(shape)[()]

    def _from_either_end(self, q: Array, upper: bool) -> Array:
        if not np.all((q >= 0) & (q <= 1)):
            raise ValueError("Probabilities must lie between 0 and 1.")
        quantiles, mirrored = np.empty(len(q)), q > NEAR_ONE
        if not mirrored.all():
            quantiles[~mirrored] = self._quantile(q[~mirrored], upper)
        if mirrored.any():
            quantiles[mirrored] = self._quantile(1 - q[mirrored], not upper)
        return quantiles


def _at_each(function: Callable[[Array], Array], points: ArrayLike) -> Array:
    given = np.asarray(points, dtype=float)
    flat, values = given.ravel(), np.empty(given.size)
    for block in blocks(given.size, POINTS_AT_A_TIME):
        values[block] = function(flat[block])
    return values.reshape(given.shape)[()]


def invert_tail(
    mass: Callable[[Array, bool], Array],
    log_density: Callable[[Array], Array],
    tail: Array,
    upper: bool,
    start: Array,
    width: float,
) -> Array:
    """Solve mass(x, upper) = tail on the whole real line, from a guess and a rough width."""
    side, inside = -1 if upper else 1, tail > 0

    def evaluate(mirrored: Array, _: Indices) -> tuple[Array, Array]:
        return mass(side * mirrored, upper), np.exp(log_density(side * mirrored))

    solved = np.full(len(tail), -np.inf)
    widths = np.full(inside.sum(), width)
    solved[inside] = invert_cdf(evaluate, tail[inside], side * start[inside], widths)
    return np.asarray(side * solved)
