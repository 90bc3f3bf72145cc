"""Conjugate components: the posterior of γ and σ² once the prior variances are fixed.

Component c has the prior γ ~ N(0, σ² D), with D diagonal. With R the design and z the target,

    γ | σ² ~ N(m, σ² A⁻¹),    A = RᵀR + D⁻¹,    m = A⁻¹Rᵀz,

and σ² is inverse-gamma or a single point. Variances below are in units of σ².
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import lapack

from linzoo.analytic.numerics.arrays import LOG_2PI, Array, Indices, row_squares
from linzoo.analytic.numerics.maths import student
from linzoo.analytic.numerics.parallel import blocks, thread_map
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.standard_form import Problem

# An array of so many numbers stays in the processor's cache.
BLOCK_NUMBERS = 300_000


def semidefinite_root(covariance: Array) -> Array:
    """F with F Fᵀ = covariance, less any direction that holds only rounding error."""
    sd = np.sqrt(np.maximum(covariance.diagonal(), 0.0))
    unit = np.where(sd > 0, sd, 1.0)
    factor, order, rank, _ = lapack.dpstrf(covariance / np.outer(unit, unit))
    return np.asarray(sd[:, None] * np.triu(factor[:rank]).T[np.argsort(order)])


def collapsed_log_likelihood(
    problem: Problem, noise: NoisePrior | Array, log_det: Array, misfit: Array
) -> Array:
    """log p(y | component), with the coefficients and any unknown σ integrated out."""
    common = problem.log_constant - log_det / 2
    if not isinstance(noise, NoisePrior):
        return common - (problem.dof * np.log(noise) + misfit / noise) / 2
    shape = noise.shape(problem)
    return common + noise.log_constant + math.lgamma(shape) - shape * np.log(noise.b0 + misfit / 2)


@dataclass(frozen=True, eq=False)
class Components(ABC):
    """A batch of components, one along the first axis of each array.

    Attributes:
        noise: the prior on σ², or each component's known σ².
        log_det: log |I + R D Rᵀ|.
        misfit: ‖z − Rm‖² + mᵀD⁻¹m, a sum of squares that cannot cancel.
    """

    problem: Problem
    noise: NoisePrior | Array
    log_det: Array
    misfit: Array

    def __len__(self) -> int:
        return len(self.misfit)

    @cached_property
    def df(self) -> float:
        """2aₙ; infinite when σ is known."""
        return 2 * self.noise.shape(self.problem) if isinstance(self.noise, NoisePrior) else np.inf

    @cached_property
    def scale_squared(self) -> Array:
        """bₙ/aₙ, or the known σ²."""
        if isinstance(self.noise, NoisePrior):
            return (2 * self.noise.b0 + self.misfit) / self.df
        return self.noise

    @cached_property
    def noise_variance(self) -> Array:
        """E[σ²]. Where that is infinite, callers overwrite the result by its tail index."""
        return self.scale_squared / student.scale_per_sd(self.df) ** 2

    def log_likelihood(self) -> Array:
        return collapsed_log_likelihood(self.problem, self.noise, self.log_det, self.misfit)

    def draw_sigma(self, rng: np.random.Generator) -> Array:
        if np.isinf(self.df):
            return np.sqrt(self.scale_squared)
        return np.sqrt(self.scale_squared * self.df / rng.chisquare(self.df, len(self)))

    @cached_property
    def _prior_roots(self) -> Array:
        return np.broadcast_to(self.prior_variances() ** -0.5, (len(self), self.problem.shrunk))

    @cached_property
    def _log_precision_det(self) -> Array:
        """log |A|."""
        return np.asarray(self.log_det + 2 * np.log(self._prior_roots).sum(axis=1))

    def distances(self, coefficients: Array) -> tuple[Array, Array]:
        """Each θ's squared distance from its mean, and ½ log |precision|, in units of σ."""
        problem, spectrum = self.problem, self.problem.spectrum
        shrunk, flat, log_jacobian = problem.coordinates(coefficients - problem.base)
        gap = shrunk - self.means()
        squares = (
            row_squares(flat)
            + row_squares(gap @ spectrum.vectors.T * spectrum.values)
            + row_squares(gap * self._prior_roots)
        )
        return squares, self._log_precision_det / 2 - log_jacobian

    def log_density(self, coefficients: Array, sigma: Array | None) -> Array:
        """The density of θ, or of θ and σ. Points and components broadcast against each other."""
        squares, common = self.distances(coefficients)
        size, scale_squared, df = self.problem.size, self.scale_squared, self.df
        if sigma is None or np.isinf(df):
            standard = student.log_density(squares / scale_squared, df, size)
            return np.asarray(common + standard - size / 2 * np.log(scale_squared))
        ratio = df * scale_squared / (2 * sigma**2)
        of_sigma: Array = df / 2 * np.log(ratio) - ratio - math.lgamma(df / 2) + np.log(2 / sigma)
        gaussian: Array = -(squares / sigma**2 + size * (LOG_2PI + 2 * np.log(sigma))) / 2
        return np.asarray(common + of_sigma + gaussian)

    @property
    def quick_variances(self) -> bool:
        """Whether `variances` costs much less than `project`."""
        return True

    def batches(self, rows: int = 0) -> list[slice]:
        """Slices of the components whose products with so many rows are small."""
        return blocks(len(self), BLOCK_NUMBERS // (max(rows, 1) * max(rows, self.problem.size)))

    def map_rows[T](self, function: Callable[[slice], T], count: int) -> list[T]:
        """Apply a function that projects rows to each block of so many, in brief steps."""
        size = BLOCK_NUMBERS // max(len(self), self.problem.size)
        return self.map_blocks(function, blocks(count, size))

    def map_blocks[T](self, function: Callable[[slice], T], parts: list[slice]) -> list[T]:
        """`map_rows`, with the caller's choice of blocks."""
        # The first runs alone, so that the others find everything cached.
        return thread_map(function, parts[:1]) + thread_map(function, parts[1:])

    @abstractmethod
    def take(self, which: Indices) -> Self:
        """Some of the components."""

    @abstractmethod
    def prior_variances(self) -> Array:
        """The diagonal of D, or one column if it is a multiple of I."""

    @abstractmethod
    def means(self) -> Array:
        """m."""

    @abstractmethod
    def project(self, rows: Array) -> tuple[Array, Array]:
        """The mean and variance of H @ γ: one row per row of H, one column per component."""

    def axes(self, which: Indices) -> tuple[Array, Array]:
        """`project` for rows of the identity matrix."""
        return self.project(np.eye(self.problem.shrunk)[which])

    def mixed_axes(self, which: Indices) -> tuple[Array, Array]:
        """`project` for rows of the lift's mixing matrix."""
        return self.project(self.problem.lift.mixing[which])

    @abstractmethod
    def matrices(self, rows: Array) -> Array:
        """H A⁻¹ Hᵀ for each component."""

    def residuals(self, rows: Array) -> tuple[Array, Array]:
        """uᵀM⁻¹z and uᵀM⁻¹u, with M = I + R D Rᵀ, for each row u in the spectrum's basis."""
        spectrum = self.problem.spectrum
        fitted, leverage = self.project(rows @ (spectrum.values[:, None] * spectrum.vectors))
        return (rows @ spectrum.target)[:, None] - fitted, row_squares(rows)[:, None] - leverage

    def mean(self, weights: Array) -> Array:
        """The mixture's mean of γ."""
        return weights @ self.means()

    def axis_variances(self, weights: Array) -> Array:
        """The mixture's variance of each coordinate of γ, in the data's units."""
        return self.variances(np.eye(self.problem.shrunk), weights)

    def variances(self, rows: Array, weights: Array) -> Array:
        """The mixture's variance of each element of H @ γ, in the data's units."""
        return row_squares(rows @ self._root(weights))

    def covariance(self, rows: Array, weights: Array) -> Array:
        """The mixture's covariance of H @ γ, in the data's units. It is positive semi-definite."""
        root = rows @ self._root(weights)
        return np.asarray(root @ root.T)

    def total_squares(self, weights: Array) -> Array:
        """Each component's mean square of γ, once the whole mixture is made standard."""
        sd = np.sqrt(self.axis_variances(weights))
        sd[sd == 0] = 1.0
        covariance = self.covariance(np.diag(1 / sd), weights)
        axes = np.linalg.pinv(semidefinite_root(covariance), rtol=0) / sd

        def of_block(block: slice) -> Array:
            loc, variance = self.project(axes[block])
            loc -= (loc @ weights)[:, None]
            return np.asarray((loc**2 + variance * self.noise_variance).sum(axis=0))

        return sum(self.map_rows(of_block, len(axes)), np.zeros(len(self)))

    @cached_property
    def _roots_by_weights(self) -> dict[bytes, Array]:
        return {}

    def _root(self, weights: Array) -> Array:
        key = weights.tobytes()
        if key not in self._roots_by_weights:
            self._roots_by_weights[key] = self._covariance_root(weights)
        return self._roots_by_weights[key]

    @abstractmethod
    def _covariance_root(self, weights: Array) -> Array:
        """F, where F Fᵀ is the covariance that `variances` and `covariance` here apply."""

    @abstractmethod
    def draw(self, sigma: Array, rng: np.random.Generator) -> Array:
        """One γ from each component."""
