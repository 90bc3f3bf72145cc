"""Components whose prior precision is one number λ, so that one decomposition serves them all.

Along a singular vector with value s and target z, the mean is s z / (s² + λ) and the variance
1 / (s² + λ). Directions that the rows do not see keep the prior's 0 and 1/λ.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from .arrays import Array, Indices, row_squares
from .components import Components
from .noise import NoisePrior
from .problem import Problem


@dataclass(frozen=True, eq=False)
class Spectral(Components):
    penalty: Array

    @classmethod
    def at(cls, problem: Problem, noise: NoisePrior | Array, penalty: Array) -> Self:
        spectrum = problem.spectrum
        inflation = np.multiply.outer(1 / penalty, spectrum.values**2)
        inflation += 1
        misfit = spectrum.residual + (1 / inflation) @ spectrum.target**2
        return cls(problem, noise, np.log(inflation).sum(axis=1), misfit, penalty)

    @cached_property
    def _variances(self) -> Array:
        return np.asarray(1 / (self.problem.spectrum.values**2 + self.penalty[:, None]))

    @cached_property
    def _means(self) -> Array:
        spectrum = self.problem.spectrum
        means: Array = self._variances * (spectrum.values * spectrum.target)
        return means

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

    def _mixture_variances(self, seen: Array, unseen: Array, weights: Array) -> Array:
        noise = weights * self.noise_variance
        variances: Array = np.einsum("ij,ij,j->i", seen, seen, noise @ self._variances)
        if unseen.any():
            variances += unseen * (noise @ (1 / self.penalty))
        if len(self) > 1:
            gaps = (self._means - weights @ self._means) * np.sqrt(weights)[:, None]
            if len(self) < gaps.shape[1]:
                variances += row_squares(seen @ gaps.T)
            else:
                variances += np.einsum("ij,ij->i", seen @ (gaps.T @ gaps), seen)
        return variances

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
        shrinkage = (self._variances * self.penalty[:, None]).T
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
