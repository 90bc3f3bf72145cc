"""Components whose prior precision is one number λ, so that one decomposition serves them all.

Along a singular vector with value s and target z, the mean is s z / (s² + λ) and the variance
1 / (s² + λ). Directions that the rows do not see keep the prior's 0 and 1/λ.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices
from linzoo.analytic.numerics.parallel import blocks, serial_blas
from linzoo.analytic.numerics.posterior.components import Components, semidefinite_root
from linzoo.analytic.numerics.posterior.marginals import MAX_LOG
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.standard_form import Problem

# Below this size, finding the rank of a covariance costs more than it saves.
FULL_RANK = 30
# Larger temporary arrays leave the cache, and cost more to allocate than to fill.
CACHED_NUMBERS = 16_000


def _block_length(squares: Array, prior_variance: Array) -> int:
    """How many directions fit in the cache, and have a product of 1 + s²/λ that stays finite."""
    largest = float(squares.max(initial=0.0)) * float(np.fmax.reduce(prior_variance, initial=0.0))
    finite = MAX_LOG / max(1.0, math.log1p(largest))
    return int(min(finite, CACHED_NUMBERS / max(len(prior_variance), 1)))


@dataclass(frozen=True, eq=False)
class Spectral(Components):
    penalty: Array

    @classmethod
    def at(cls, problem: Problem, noise: NoisePrior | Array, penalty: Array) -> Self:
        spectrum = problem.spectrum
        squares, prior_variance = spectrum.values**2, 1 / penalty
        log_det, misfit = np.zeros(len(penalty)), np.full(len(penalty), spectrum.residual)
        for block in blocks(spectrum.rank, _block_length(squares, prior_variance)):
            inflation = squares[block, None] * prior_variance
            inflation += 1
            # One log of a product is several times as quick as a log of each factor.
            log_det += np.log(inflation.prod(axis=0))
            misfit += spectrum.target[block] ** 2 @ (1 / inflation)
        return cls(problem, noise, log_det, misfit, penalty)

    @cached_property
    def _variances(self) -> Array:
        precisions = self.problem.spectrum.values**2 + self.penalty[:, None]
        return np.asarray(np.reciprocal(precisions, out=precisions))

    @cached_property
    def _means(self) -> Array:
        spectrum = self.problem.spectrum
        means: Array = self._variances * (spectrum.values * spectrum.target)
        return means

    @property
    def shrinkage(self) -> Array:
        """λ/(s² + λ): the share of each direction's least-squares estimate that is given up."""
        return np.asarray(self._variances * self.penalty[:, None])

    def take(self, which: Indices) -> Self:
        noise = self.noise if isinstance(self.noise, NoisePrior) else self.noise[which]
        return self.at(self.problem, noise, self.penalty[which])

    def prior_variances(self) -> Array:
        return 1 / self.penalty[:, None]

    def means(self) -> Array:
        return self._means @ self.problem.spectrum.vectors

    def _split(self, rows: Array) -> tuple[Array, Array]:
        spectrum = self.problem.spectrum
        seen = rows @ spectrum.vectors.T
        return seen, spectrum.unseen_squares(rows, seen)

    def _project(self, seen: Array, unseen: Array) -> tuple[Array, Array]:
        variances = (seen * seen) @ self._variances.T
        if unseen.any():
            variances += np.outer(unseen, 1 / self.penalty)
        return seen @ self._means.T, variances

    def project(self, rows: Array) -> tuple[Array, Array]:
        return self._project(*self._split(rows))

    def axes(self, which: Indices) -> tuple[Array, Array]:
        spectrum = self.problem.spectrum
        return self._project(spectrum.vectors.T[which], spectrum.unseen_axes[which])

    def mean(self, weights: Array) -> Array:
        spectrum = self.problem.spectrum
        return spectrum.combined(weights @ self._variances * (spectrum.values * spectrum.target))

    def _covariance_root(self, weights: Array) -> Array:
        """Of the components' means alone, in the spectrum's basis. The rest is diagonal there."""
        root = (self._means - weights @ self._means).T * np.sqrt(weights)
        if min(root.shape) <= FULL_RANK:
            return np.asarray(root)
        # The means lie on a smooth curve, so a few directions hold all their variance.
        with serial_blas():
            return semidefinite_root(root @ root.T)

    def _within(self, weights: Array) -> tuple[Array, float]:
        """The components' mean variance along each singular vector, and off them."""
        noise = weights * self.noise_variance
        return noise @ self._variances, float(noise @ (1 / self.penalty))

    def _mixture_variances(self, seen: Array, unseen: Array, weights: Array) -> Array:
        along, off = self._within(weights)
        variances: Array = np.einsum("ij,ij,j->i", seen, seen, along) + unseen * off
        if len(self) > 1:
            variances += super().variances(seen, weights)
        return variances

    def axis_variances(self, weights: Array) -> Array:
        spectrum = self.problem.spectrum
        return self._mixture_variances(spectrum.vectors.T, spectrum.unseen_axes, weights)

    def variances(self, rows: Array, weights: Array) -> Array:
        return self._mixture_variances(*self._split(rows), weights)

    def _products(self, rows: Array) -> tuple[Array, Array | float]:
        """The rows in the spectrum's basis, and the cross-product of what that basis misses."""
        spectrum = self.problem.spectrum
        seen = rows @ spectrum.vectors.T
        if spectrum.rank == self.problem.shrunk:
            return seen, 0.0
        unseen = spectrum.unseen(rows, seen)
        return seen, unseen @ unseen.T

    def covariance(self, rows: Array, weights: Array) -> Array:
        (seen, unseen), (along, off) = self._products(rows), self._within(weights)
        within: Array = (seen * along) @ seen.T + off * unseen
        return np.asarray(within + super().covariance(seen, weights))

    def matrices(self, rows: Array) -> Array:
        seen, unseen = self._products(rows)
        along = (seen * self._variances[:, None]) @ seen.T
        return np.asarray(along + unseen / self.penalty[:, None, None])

    def residuals(self, rows: Array) -> tuple[Array, Array]:
        shrinkage = self.shrinkage.T
        return (rows * self.problem.spectrum.target) @ shrinkage, (rows * rows) @ shrinkage

    def draw(self, sigma: Array, rng: np.random.Generator) -> Array:
        vectors = self.problem.spectrum.vectors
        noise = sigma[:, None] * rng.standard_normal((len(self), self.problem.shrunk))
        if len(vectors) == self.problem.shrunk:
            draws: Array = (self._means + noise * np.sqrt(self._variances)) @ vectors
            return draws
        seen = noise @ vectors.T
        draws = (self._means + seen * np.sqrt(self._variances)) @ vectors
        draws += self.problem.spectrum.unseen(noise, seen) / np.sqrt(self.penalty)[:, None]
        return draws
