"""Components whose prior precision is one number λ, so that one decomposition serves them all.

Along a singular vector with value s and target z, the mean is s z / (s² + λ) and the variance
1 / (s² + λ). Directions that the rows do not see keep the prior's 0 and 1/λ.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import lapack

from linzoo.analytic.numerics.arrays import Array, Indices, row_squares
from linzoo.analytic.numerics.parallel import serial_blas
from linzoo.analytic.numerics.posterior.components import Components
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.standard_form import Problem

# Below this size, finding the rank of a covariance costs more than it saves.
FULL_RANK = 30


@dataclass(frozen=True, eq=False)
class Spectral(Components):
    penalty: Array

    @classmethod
    def at(cls, problem: Problem, noise: NoisePrior | Array, penalty: Array) -> Self:
        spectrum = problem.spectrum
        inflation = spectrum.values[:, None] ** 2 * (1 / penalty)
        inflation += 1
        misfit = spectrum.residual + spectrum.target**2 @ (1 / inflation)
        return cls(problem, noise, np.log(inflation).sum(axis=0), misfit, penalty)

    @cached_property
    def _variances(self) -> Array:
        return np.asarray(1 / (self.problem.spectrum.values**2 + self.penalty[:, None]))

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

    def mixed_axes(self, which: Indices) -> tuple[Array, Array]:
        return self.project(self.problem.lift.mixing[which])

    def mean(self, weights: Array) -> Array:
        return np.asarray(weights @ self._means @ self.problem.spectrum.vectors)

    @cached_property
    def _summaries(self) -> dict[bytes, tuple[Array, float, Array]]:
        return {}

    def _summarise(self, weights: Array) -> tuple[Array, float, Array]:
        """The mean variance along each vector and off them, and a root of the means' covariance."""
        key = weights.tobytes()
        if key not in self._summaries:
            noise = weights * self.noise_variance
            along = noise @ self._variances
            root = (self._means - weights @ self._means) * np.sqrt(weights)[:, None]
            if min(root.shape) > FULL_RANK:
                # The means lie on a smooth curve, so a few directions hold all their variance.
                unit = np.sqrt(along)
                with serial_blas():
                    root /= unit
                    factor, order, rank, _ = lapack.dpstrf(root.T @ root, tol=1e-13)
                root = np.triu(factor[:rank])[:, np.argsort(order)] * unit
            self._summaries[key] = along, float(noise @ (1 / self.penalty)), root
        return self._summaries[key]

    def _mixture_variances(self, seen: Array, unseen: Array, weights: Array) -> Array:
        along, off, root = self._summarise(weights)
        variances: Array = np.einsum("ij,ij,j->i", seen, seen, along) + unseen * off
        return variances + row_squares(seen @ root.T) if len(self) > 1 else variances

    def axis_variances(self, weights: Array) -> Array:
        spectrum = self.problem.spectrum
        return self._mixture_variances(spectrum.vectors.T, spectrum.unseen_axes, weights)

    def variances(self, rows: Array, weights: Array) -> Array:
        return self._mixture_variances(*self._split(rows), weights)

    def within(self, rows: Array, weights: Array) -> Array:
        spectrum = self.problem.spectrum
        seen = rows @ spectrum.vectors.T
        within: Array = (seen * (weights @ self._variances)) @ seen.T
        if spectrum.rank < self.problem.shrunk:
            unseen = rows - seen @ spectrum.vectors
            within += weights @ (1 / self.penalty) * (unseen @ unseen.T)
        return within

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
        draws += (noise - seen @ vectors) / np.sqrt(self.penalty)[:, None]
        return draws
