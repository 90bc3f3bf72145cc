"""The marginal distributions that a mixture gives its parameters."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from linzoo.analytic.numerics.arrays import Array, log_sum_exp
from linzoo.analytic.numerics.maths import student
from linzoo.analytic.numerics.maths.quadrature import Grid
from linzoo.analytic.numerics.posterior.distribution import Distribution as Distribution
from linzoo.analytic.numerics.posterior.distribution import invert_tail

GAUSS_LEGENDRE = np.polynomial.legendre.leggauss(5)
# The exponential of a larger number is about to overflow.
MAX_LOG = 650.0


def log_mixture(log_densities: Array, weights: Array) -> Array:
    """The log density of a mixture, from that of each component along the last axis."""
    with np.errstate(divide="ignore"):
        return log_sum_exp(log_densities + np.log(weights))


@dataclass(frozen=True, eq=False)
class Point(Distribution):
    """A parameter that is known."""

    value: float
    tail_index: float = np.inf

    def mean(self) -> float:
        return self.value

    def std(self) -> float:
        return 0.0

    def _tail(self, x: Array, upper: bool) -> Array:
        return np.heaviside(self.value - x, 0.0) if upper else np.heaviside(x - self.value, 1.0)

    def _logpdf(self, x: Array) -> Array:
        return np.where(x == self.value, np.inf, -np.inf)

    def _quantile(self, tail: Array, upper: bool) -> Array:
        return np.full(len(tail), self.value)


@dataclass(frozen=True, eq=False)
class StudentMixture(Distribution):
    """A weighted mixture of t distributions; of normals when `df` is infinite.

    Components with a scale of zero make one point mass, where the density is infinite.
    """

    loc: Array
    scale: Array
    weights: Array
    df: float
    tail_index: float

    def mean(self) -> float:
        return float(self.loc @ self.weights) if self.tail_index > 1 else np.nan

    def std(self) -> float:
        if self.tail_index <= 2:
            return np.inf
        within = (self.scale / student.scale_per_sd(self.df)) ** 2
        return float(np.sqrt((within + (self.loc - self.mean()) ** 2) @ self.weights))

    def _tail(self, x: Array, upper: bool) -> Array:
        z = student.standardised(x[:, None], self.loc, self.scale)
        return student.cdf(-z if upper else z, self.df) @ self.weights

    def _logpdf(self, x: Array) -> Array:
        smooth = self.scale > 0
        with np.errstate(over="ignore"):
            squares = ((x[:, None] - self.loc[smooth]) / self.scale[smooth]) ** 2
        terms = student.log_density(squares, self.df) - np.log(self.scale[smooth])
        on_the_point = np.isin(x, self.loc[~smooth])
        return np.where(on_the_point, np.inf, log_mixture(terms, self.weights[smooth]))

    def _quantile(self, tail: Array, upper: bool) -> Array:
        side = -1 if upper else 1
        mirrored: Array = student.mixture_quantiles(
            tail, side * self.loc[None], self.scale[None], self.weights, self.df
        )[0][0]
        # Adding zero turns −0 into 0.
        return np.asarray(side * mirrored + 0.0)

    def _draw(self, n: int, rng: np.random.Generator) -> Array:
        chosen = rng.choice(len(self.weights), n, p=self.weights / self.weights.sum())
        standard = rng.standard_normal(n) if np.isinf(self.df) else rng.standard_t(self.df, n)
        return np.asarray(self.loc[chosen] + self.scale[chosen] * standard)


def student_mixture(
    loc: Array, scale: Array, weights: Array, df: float, tail_index: float
) -> Distribution:
    """A `StudentMixture`, or a `Point` if no component has any spread."""
    if not scale.any():
        return Point(float(loc[0]))
    return StudentMixture(loc, scale, weights, df, tail_index)


class Positive(Distribution):
    """A positive parameter, handled through its logarithm."""

    @abstractmethod
    def _moment(self, order: int) -> float: ...

    @abstractmethod
    def _tail_of_log(self, log_x: Array, upper: bool) -> Array: ...

    @abstractmethod
    def _logpdf_of_log(self, log_x: Array) -> Array: ...

    @abstractmethod
    def _rough_log_quantile(self, tail: Array, upper: bool) -> Array: ...

    def mean(self) -> float:
        return self._moment(1) if self.tail_index > 1 else np.inf

    def std(self) -> float:
        if self.tail_index <= 2:
            return np.inf
        return float(np.sqrt(max(self._moment(2) - self._moment(1) ** 2, 0.0)))

    def _tail(self, x: Array, upper: bool) -> Array:
        inside = (x > 0) & (x < np.inf)
        tail = np.heaviside(-x, 1.0) if upper else np.heaviside(x, 0.0)
        if inside.any():
            tail[inside] = self._tail_of_log(np.log(x[inside]), upper)
        return tail

    def _logpdf(self, x: Array) -> Array:
        inside = (x > 0) & (x < np.inf)
        density, log_x = np.where(np.isnan(x), np.nan, -np.inf), np.log(x[inside])
        if inside.any():
            density[inside] = self._logpdf_of_log(log_x) - log_x
        return density

    def _quantile(self, tail: Array, upper: bool) -> Array:
        start = self._rough_log_quantile(np.where(tail > 0, tail, 0.5), upper)
        return np.exp(invert_tail(self._tail_of_log, self._logpdf_of_log, tail, upper, start, 1.0))


@dataclass(frozen=True, eq=False)
class NoiseMixture(Positive):
    """σ, when σ² is a weighted mixture of InvGamma(shape, scale): scale/σ² is a gamma variate."""

    shape: float
    scale: Array
    weights: Array
    tail_index: float

    def _moment(self, order: int) -> float:
        ratio = 1 / special.poch(self.shape - order / 2, order / 2)
        return float(self.scale ** (order / 2) @ self.weights * ratio)

    def _log_gamma(self, log_x: Array) -> Array:
        return np.asarray(np.minimum(np.log(self.scale) - 2 * log_x[:, None], MAX_LOG))

    def _tail_of_log(self, log_x: Array, upper: bool) -> Array:
        tail = special.gammainc if upper else special.gammaincc
        return np.asarray(tail(self.shape, np.exp(self._log_gamma(log_x))) @ self.weights)

    def _logpdf_of_log(self, log_x: Array) -> Array:
        log_gamma = self._log_gamma(log_x)
        terms = np.log(2) + self.shape * log_gamma - np.exp(log_gamma) - special.gammaln(self.shape)
        return log_mixture(terms, self.weights)

    def _rough_log_quantile(self, tail: Array, upper: bool) -> Array:
        inverse = special.gammaincinv if upper else special.gammainccinv
        log_gamma = np.log(np.maximum(inverse(self.shape, tail), np.exp(-MAX_LOG)))
        return np.asarray((np.log(self.scale) @ self.weights - log_gamma) / 2)

    def _draw(self, n: int, rng: np.random.Generator) -> Array:
        scales = rng.choice(self.scale, n, p=self.weights / self.weights.sum())
        return np.asarray(np.sqrt(scales / rng.gamma(self.shape, size=n)))


class Integrated(Positive):
    """exp(power · t), for t with the density that a quadrature grid covers."""

    def __init__(self, grid: Grid, power: float) -> None:
        self.grid, self.power = grid, power
        self.tail_index = (grid.right_rate if power > 0 else grid.left_rate) / abs(power)

    def _moment(self, order: int) -> float:
        if not self.grid.has_moment(order * self.power):
            return np.inf
        return float(np.exp(order * self.power * self.grid.nodes) @ self.grid.weights)

    def _log_density(self, t: Array) -> Array:
        with np.errstate(over="ignore"):
            values = self.grid.log_density(np.clip(t.ravel(), -MAX_LOG, MAX_LOG))
        return values.reshape(t.shape) - self.grid.log_integral

    def _between(self, start: Array, stop: Array) -> Array:
        points, weights = GAUSS_LEGENDRE
        half = (stop - start)[:, None] / 2
        densities = np.exp(self._log_density(start[:, None] + half * (1 + points)))
        return np.asarray(np.abs(half * densities) @ weights)

    def _beyond(self, t: Array, direction: int) -> Array:
        """The mass past points at or off the grid's end, where the log density is about linear."""
        step = 0.01
        here, further = self._log_density(np.array([t, t + direction * step]))
        density = np.exp(here)
        with np.errstate(invalid="ignore"):
            rate = (here - further) / step
        return np.asarray(np.divide(density, rate, np.zeros(len(t)), where=rate > 0))

    @cached_property
    def _masses(self) -> tuple[Array, Array]:
        """The mass below each node, and above it."""
        nodes = self.grid.nodes
        cells = self._between(nodes[:-1], nodes[1:])
        below = np.cumsum(np.append(self._beyond(nodes[:1], -1), cells))
        above = np.cumsum(np.append(self._beyond(nodes[-1:], 1), cells[::-1]))[::-1]
        return below, above

    def _tail_of_log(self, log_x: Array, upper: bool) -> Array:
        nodes, t, (below, above) = self.grid.nodes, log_x / self.power, self._masses
        inside = np.clip(t, nodes[0], nodes[-1])
        if upper == (self.power > 0):
            node = np.searchsorted(nodes, inside)
            mass, direction, off = above[node], 1, t > nodes[-1]
        else:
            node = np.searchsorted(nodes, inside, side="right") - 1
            mass, direction, off = below[node], -1, t < nodes[0]
        mass += self._between(nodes[node], inside)
        if off.any():
            mass[off] = self._beyond(t[off], direction)
        return np.asarray(mass / (below[-1] + above[-1]))

    def _logpdf_of_log(self, log_x: Array) -> Array:
        return np.asarray(self._log_density(log_x / self.power) - np.log(abs(self.power)))

    def _rough_log_quantile(self, tail: Array, upper: bool) -> Array:
        nodes, (below, above) = self.grid.nodes, self._masses
        if upper == (self.power > 0):
            return self.power * np.interp(tail, above[::-1], nodes[::-1])
        return self.power * np.interp(tail, below, nodes)


class Sampled(Positive):
    """A positive parameter known through draws. Its pdf is a kernel estimate on the log scale."""

    def __init__(self, log_draws: Array, tail_index: float) -> None:
        self.sorted = np.sort(log_draws.astype(float))
        self.levels = np.linspace(0, 1, len(log_draws))
        self.tail_index = tail_index

    def _moment(self, order: int) -> float:
        return float(np.exp(order * self.sorted).mean())

    def _tail_of_log(self, log_x: Array, upper: bool) -> Array:
        return np.interp(log_x, self.sorted, self.levels[::-1] if upper else self.levels)

    def _logpdf_of_log(self, log_x: Array) -> Array:
        count = len(self.sorted)
        width = self.sorted.std() * count**-0.2
        kernels = student.log_density(((log_x[:, None] - self.sorted) / width) ** 2, np.inf)
        return np.asarray(log_sum_exp(kernels) - np.log(count * width))

    def _rough_log_quantile(self, tail: Array, upper: bool) -> Array:
        return np.asarray(np.interp(tail, self.levels, self.sorted[::-1] if upper else self.sorted))

    def _quantile(self, tail: Array, upper: bool) -> Array:
        end = np.inf if upper else 0.0
        return np.where(tail > 0, np.exp(self._rough_log_quantile(tail, upper)), end)
