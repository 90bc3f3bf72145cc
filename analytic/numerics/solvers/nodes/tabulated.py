"""A distribution held as a table of the log odds of its distribution function.

Straight lines join the entries, so the function rises and its inverse is exact. They also carry
on past the ends, where straight log odds mean an exponential tail.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.posterior.distribution import Distribution
from linzoo.analytic.numerics.posterior.parameters import Support
from linzoo.analytic.numerics.solvers.nodes.rule import Quantity

# A table ends where this much mass is left, since its errors are not far below that.
LAST_TAIL = 5e-7
# The slope past an end is that over this much of the log odds before it.
END_STRETCH = 2.0
# A sample's density is averaged over about this much of the log odds, at 1,000 effective draws.
WINDOW = 0.4


def to_support(values: Array, support: Support) -> Array:
    if support == "real":
        return values
    with np.errstate(over="ignore"):
        return np.exp(values) if support == "positive" else np.tanh(values)


def sample_cdf(values: Array, weights: Array) -> tuple[Array, Array]:
    """The values in order, and the weight below each, counting half of its own."""
    order = np.argsort(values)
    ordered = weights[order]
    return values[order], np.cumsum(ordered) - ordered / 2


@dataclass(frozen=True, eq=False)
class Table:
    """Rising values and log odds. Slopes are averaged over `window`, if the entries are noisy."""

    values: Array
    logits: Array
    window: float = 0.0

    @staticmethod
    def of_cdf(values: Array, cdf: Array, window: float = 0.0) -> "Table":
        """Leaves out the far tails, and any entry at which an error stops the rise."""
        middle = int(np.argmax(cdf >= 0.5))
        outside = np.flatnonzero((cdf < LAST_TAIL) | (cdf > 1 - LAST_TAIL))
        first = outside[outside < middle].max(initial=-1) + 1
        inside = slice(first, outside[outside > middle].min(initial=len(cdf)))
        values, logits = values[inside], np.log(cdf[inside] / (1 - cdf[inside]))
        rises = (logits[1:] > np.maximum.accumulate(logits)[:-1]) & (values[1:] > values[:-1])
        rises = np.append(True, rises)
        return Table(values[rises], logits[rises], window)

    @staticmethod
    def of_sample(values: Array, weights: Array) -> "Table":
        window = WINDOW * (1000 * weights @ weights) ** 0.2
        return Table.of_cdf(*sample_cdf(values, weights), window)

    @cached_property
    def _end_slopes(self) -> Array:
        values, logits = self.values[[0, -1]], self.logits[[0, -1]]
        inward = np.array([1, -1]) * min(END_STRETCH, logits[1] - logits[0])
        return np.asarray(inward / (np.interp(logits + inward, self.logits, self.values) - values))

    def logit_at(self, values: Array) -> Array:
        return _line(values, self.values, self.logits, self._end_slopes)

    def value_at(self, logits: Array) -> Array:
        return _line(logits, self.logits, self.values, 1 / self._end_slopes)

    @cached_property
    def _slopes(self) -> tuple[Array, Array]:
        """Some values, and the slope of the log odds at each."""
        if not self.window:
            slopes = np.diff(self.logits) / np.diff(self.values)
            return (self.values[1:] + self.values[:-1]) / 2, slopes
        logits = np.arange(self.logits[0], self.logits[-1], self.window / 8)
        # Draws thin out towards the tails, so the window widens.
        reaches = np.outer(self.window * (1 + np.abs(logits) / 3), np.linspace(0.25, 2, 8))
        spans = self.value_at(logits[:, None] + reaches) - self.value_at(logits[:, None] - reaches)
        return self.value_at(logits), 2 * reaches.sum(axis=1) / spans.sum(axis=1)

    def log_density(self, values: Array) -> Array:
        logits = self.logit_at(values)
        slopes = np.interp(values, *self._slopes, *self._end_slopes)
        return np.asarray(np.log(slopes) + special.log_expit(logits) + special.log_expit(-logits))


def _line(x: Array, known_x: Array, known_y: Array, end_slopes: Array) -> Array:
    before, after = np.minimum(x - known_x[0], 0), np.maximum(x - known_x[-1], 0)
    inside = np.interp(x, known_x, known_y)
    return np.asarray(inside + end_slopes[0] * before + end_slopes[1] * after)


class Tabulated(Distribution):
    """A quantity whose table is on its unbounded scale. Moments come from the nodes themselves."""

    def __init__(self, table: Table, quantity: Quantity, weights: Array) -> None:
        self.table, self.support = table, quantity.support
        self.tail_index = min(quantity.tail_index, quantity.df)
        self._quantity, self._weights = quantity, weights

    @cached_property
    def _moments(self) -> tuple[float, float]:
        """The mean and the variance, wherever they exist."""
        values, shape = to_support(self._quantity.values, self.support), self._quantity.df / 2
        mean = float(values @ self._weights)
        variance = float((values - mean) ** 2 @ self._weights)
        if np.isinf(shape) or shape <= 0.5:
            return mean, variance
        # The first two moments of √(df/χ²).
        first = np.sqrt(shape) / special.poch(shape - 0.5, 0.5)
        second = shape / (shape - 1) if shape > 1 else np.inf
        return float(mean * first), float(variance * second + mean**2 * max(second - first**2, 0))

    def mean(self) -> float:
        if self.tail_index > 1:
            return self._moments[0]
        return np.inf if self.support == "positive" else np.nan

    def std(self) -> float:
        return float(np.sqrt(self._moments[1])) if self.tail_index > 2 else np.inf

    def _unbounded(self, x: Array) -> tuple[Array, Array]:
        """x on the table's scale, and the log of the derivative of x with respect to that."""
        with np.errstate(divide="ignore"):
            if self.support == "positive":
                log_x = np.log(np.maximum(x, 0))
                return log_x, log_x
            if self.support == "correlation":
                x = np.clip(x, -1, 1)
                return np.arctanh(x), np.log1p(-(x**2))
        return x, np.zeros(len(x))

    def _tail(self, x: Array, upper: bool) -> Array:
        logits = self.table.logit_at(self._unbounded(x)[0])
        return np.asarray(special.expit(-logits if upper else logits))

    def _logpdf(self, x: Array) -> Array:
        values, log_stretch = self._unbounded(x)
        return self.table.log_density(values) - np.where(np.isinf(values), 0.0, log_stretch)

    def _quantile(self, tail: Array, upper: bool) -> Array:
        logits = special.logit(tail)
        return to_support(self.table.value_at(-logits if upper else logits), self.support)
