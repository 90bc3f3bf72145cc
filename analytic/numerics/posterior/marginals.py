"""Marginal distributions of one parameter, with the method names of SciPy's frozen ones."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from linzoo.analytic.numerics.arrays import Array, Indices
from linzoo.analytic.numerics.maths import student
from linzoo.analytic.numerics.maths.quadrature import Grid
from linzoo.analytic.numerics.maths.roots import invert_cdf
from linzoo.analytic.numerics.parallel import blocks


class Distribution(ABC):
    """A moment that does not exist is `inf`, or `nan` for the mean of a two-sided tail."""

    # Moments of order below this exist.
    tail_index: float

    @abstractmethod
    def mean(self) -> float: ...

    @abstractmethod
    def std(self) -> float: ...

    @abstractmethod
    def _cdf_and_pdf(self, x: Array) -> tuple[Array, Array]: ...

    @abstractmethod
    def _ppf(self, probability: Array) -> Array: ...

    def cdf(self, x: ArrayLike) -> Array:
        return self._evaluate(x)[0]

    def pdf(self, x: ArrayLike) -> Array:
        return self._evaluate(x)[1]

    def ppf(self, q: ArrayLike) -> Array:
        q = np.asarray(q, dtype=float)
        if not np.all((q >= 0) & (q <= 1)):
            raise ValueError("Probabilities must lie between 0 and 1.")
        return self._ppf(q.ravel()).reshape(q.shape)[()]

    def median(self) -> float:
        return float(self.ppf(0.5))

    def interval(self, confidence: float) -> tuple[float, float]:
        lower, upper = self.ppf([(1 - confidence) / 2, (1 + confidence) / 2])
        return float(lower), float(upper)

    def _evaluate(self, x: ArrayLike) -> tuple[Array, Array]:
        x = np.asarray(x, dtype=float)
        cdf, pdf = np.empty((2, x.size))
        for block in blocks(x.size, 128):
            cdf[block], pdf[block] = self._cdf_and_pdf(x.ravel()[block])
        return cdf.reshape(x.shape)[()], pdf.reshape(x.shape)[()]


@dataclass(frozen=True, eq=False)
class StudentMixture(Distribution):
    """A weighted mixture of t distributions; of normals when `df` is infinite."""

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
        within = self.scale**2 / (1 - 2 / self.df)
        return float(np.sqrt((within + (self.loc - self.mean()) ** 2) @ self.weights))

    def _cdf_and_pdf(self, x: Array) -> tuple[Array, Array]:
        row = np.zeros(len(x), dtype=np.intp)
        loc, scale = self.loc[None], self.scale[None]
        return student.mixture_cdf_and_pdf(x, row, loc, scale, self.weights, self.df, False)

    def _ppf(self, probability: Array) -> Array:
        loc, scale = self.loc[None], self.scale[None]
        quantiles: Array = student.mixture_quantiles(
            probability, loc, scale, self.weights, self.df
        )[0][0]
        return quantiles


class Positive(Distribution):
    """A positive parameter, handled through its logarithm."""

    @abstractmethod
    def _moment(self, order: int) -> float: ...

    @abstractmethod
    def _of_log(self, log_x: Array) -> tuple[Array, Array]:
        """The cdf and pdf of the logarithm."""

    @abstractmethod
    def _rough_log_quantile(self, probability: Array) -> Array: ...

    def mean(self) -> float:
        return self._moment(1) if self.tail_index > 1 else np.inf

    def std(self) -> float:
        if self.tail_index <= 2:
            return np.inf
        return float(np.sqrt(max(self._moment(2) - self._moment(1) ** 2, 0.0)))

    def _cdf_and_pdf(self, x: Array) -> tuple[Array, Array]:
        bounded = np.clip(x, 1e-150, 1e150)
        cdf, pdf = self._of_log(np.log(bounded))
        return np.where(x <= 0, 0.0, cdf), np.where(x <= 0, 0.0, pdf / bounded)

    def _ppf(self, probability: Array) -> Array:
        def evaluate(log_x: Array, _: Indices) -> tuple[Array, Array]:
            return self._of_log(log_x)

        inside = (probability > 0) & (probability < 1)
        result = np.where(probability > 0, np.inf, 0.0)
        start = self._rough_log_quantile(probability[inside])
        result[inside] = np.exp(
            invert_cdf(evaluate, probability[inside], start, np.ones(len(start)))
        )
        return result


@dataclass(frozen=True, eq=False)
class NoiseMixture(Positive):
    """σ, when σ² is a weighted mixture of InvGamma(shape, scale)."""

    shape: float
    scale: Array
    weights: Array
    tail_index: float

    def _moment(self, order: int) -> float:
        ratio = 1 / special.poch(self.shape - order / 2, order / 2)
        return float(self.scale ** (order / 2) @ self.weights * ratio)

    def _of_log(self, log_x: Array) -> tuple[Array, Array]:
        log_ratio = np.log(self.scale) - 2 * log_x[:, None]
        ratio = np.exp(np.minimum(log_ratio, 700))
        density = 2 * np.exp(self.shape * log_ratio - ratio - special.gammaln(self.shape))
        return special.gammaincc(self.shape, ratio) @ self.weights, density @ self.weights

    def _rough_log_quantile(self, probability: Array) -> Array:
        gamma = special.gammainccinv(self.shape, probability)
        rough: Array = (np.log(self.scale) @ self.weights - np.log(gamma)) / 2
        return rough


@dataclass(frozen=True, eq=False)
class Point(Distribution):
    """A parameter that is known."""

    value: float
    tail_index: float = np.inf

    def mean(self) -> float:
        return self.value

    def std(self) -> float:
        return 0.0

    def _cdf_and_pdf(self, x: Array) -> tuple[Array, Array]:
        return 1.0 * (x >= self.value), np.where(x == self.value, np.inf, 0.0)

    def _ppf(self, probability: Array) -> Array:
        return np.full(len(probability), self.value)


def student_mixture(
    loc: Array, scale: Array, weights: Array, df: float, tail_index: float
) -> Distribution:
    if not scale.any():
        return Point(float(loc[0]))
    return StudentMixture(loc, scale, weights, df, tail_index)


class Integrated(Positive):
    """exp(power · t), for t with the density that a quadrature grid covers."""

    def __init__(self, grid: Grid, power: float) -> None:
        self.grid, self.power = grid, power
        self.tail_index = (grid.right_rate if power > 0 else grid.left_rate) / abs(power)

    def _moment(self, order: int) -> float:
        if not self.grid.has_moment(order * self.power):
            return np.inf
        return float(np.exp(order * self.power * self.grid.nodes) @ self.grid.weights)

    def _density(self, t: Array) -> Array:
        return np.exp(self.grid.log_density(t.ravel()) - self.grid.log_integral).reshape(t.shape)

    def _mass(self, start: Array, stop: Array) -> Array:
        points, weights = _GAUSS_LEGENDRE
        half = (stop - start)[:, None] / 2
        mass: Array = (half * self._density(start[:, None] + half * (1 + points))) @ weights
        return mass

    @cached_property
    def _cumulative(self) -> Array:
        nodes = self.grid.nodes
        return np.append(0.0, np.cumsum(self._mass(nodes[:-1], nodes[1:])))

    def _of_log(self, log_x: Array) -> tuple[Array, Array]:
        nodes, t = self.grid.nodes, np.clip(log_x / self.power, -650, 650)
        inside = np.clip(t, nodes[0], nodes[-1])
        cell = np.minimum(np.searchsorted(nodes, inside, side="right"), len(nodes)) - 1
        below = (self._cumulative[cell] + self._mass(nodes[cell], inside)) / self._cumulative[-1]
        with np.errstate(over="ignore"):
            return below if self.power > 0 else 1 - below, self._density(t) / abs(self.power)

    def _rough_log_quantile(self, probability: Array) -> Array:
        below = probability if self.power > 0 else 1 - probability
        return self.power * np.interp(below, self._cumulative, self.grid.nodes)


_GAUSS_LEGENDRE = np.polynomial.legendre.leggauss(5)


class Sampled(Positive):
    """A positive parameter known through draws. Its pdf is a kernel estimate on the log scale."""

    def __init__(self, log_draws: Array, tail_index: float) -> None:
        self.sorted = np.sort(log_draws.astype(float))
        self.levels = np.linspace(0, 1, len(log_draws))
        self.tail_index = tail_index

    def _moment(self, order: int) -> float:
        return float(np.exp(order * self.sorted).mean())

    def _of_log(self, log_x: Array) -> tuple[Array, Array]:
        width = self.sorted.std() * len(self.sorted) ** -0.2
        kernels = student.log_density(((log_x[:, None] - self.sorted) / width) ** 2, np.inf)
        return np.interp(log_x, self.sorted, self.levels), np.exp(kernels).mean(axis=1) / width

    def _rough_log_quantile(self, probability: Array) -> Array:
        return np.asarray(np.interp(probability, self.levels, self.sorted))

    def _ppf(self, probability: Array) -> Array:
        inside = np.exp(self._rough_log_quantile(probability))
        return np.select([probability == 0, probability == 1], [0.0, np.inf], inside)
