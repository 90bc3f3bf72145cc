"""Components that share no decomposition: each has a triangle of its own.

With the rows and the prior of a node reduced to the triangle [[R, z], [0, e]],

    θ | σ² ~ N(R⁻¹z, σ² (RᵀR)⁻¹),    and the misfit is e².
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices, row_squares
from linzoo.analytic.numerics.maths import stacks
from linzoo.analytic.numerics.parallel import blocks
from linzoo.analytic.numerics.posterior.components import Components
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.summary.triangles import triangular

# Triangles with so many numbers between them stay in the fastest caches.
CACHED_NUMBERS = 60_000


@dataclass(frozen=True, eq=False)
class Triangles(Components):
    """Nothing is integrated out beforehand, so γ is θ itself.

    Attributes:
        points: the nodes.
        prior_precision: of each coefficient, in the data's units. Zero is flat.
    """

    points: Array
    triangles: Array
    prior_precision: Array

    def take(self, which: Indices | slice) -> Self:
        noise = self.noise if isinstance(self.noise, NoisePrior) else self.noise[which]
        fields = ("log_det", "misfit", "points", "triangles")
        some = replace(self, noise=noise, **{name: getattr(self, name)[which] for name in fields})
        # Copying the inverses is far quicker than finding them again.
        if "roots" in vars(self):
            vars(some)["roots"] = self.roots[which]
        return some

    @cached_property
    def roots(self) -> Array:
        """R⁻¹, a root of each covariance."""
        factors = self.triangles[:, :-1, :-1]
        roots = np.empty(factors.shape)
        for block in self._blocks:
            roots[block] = stacks.invert(stacks.stacked(factors[block].mT)).T
        return roots

    @property
    def _blocks(self) -> list[slice]:
        return blocks(len(self), CACHED_NUMBERS // self.problem.size**2)

    @cached_property
    def _variances(self) -> Array:
        return row_squares(self.roots)

    @cached_property
    def _means(self) -> Array:
        return np.asarray(np.matvec(self.roots, self.triangles[:, :-1, -1]))

    def means(self) -> Array:
        return self._means

    def prior_variances(self) -> Array:
        with np.errstate(divide="ignore"):
            return np.asarray(1 / np.outer(self.scale_squared, self.prior_precision))

    def distances(self, coefficients: Array) -> tuple[Array, Array]:
        factors = self.triangles[:, :-1, :-1]
        squares = row_squares(np.matvec(factors, coefficients - self._means))
        return squares, np.log(factors.diagonal(axis1=1, axis2=2)).sum(axis=1)

    def project(self, rows: Array) -> tuple[Array, Array]:
        variances = np.zeros((len(rows), len(self)))
        for column in range(self.problem.size):
            variances += (rows @ self.roots[:, :, column].T) ** 2
        return rows @ self._means.T, variances

    def axes(self, which: Indices) -> tuple[Array, Array]:
        return self._means[:, which].T, self._variances[:, which].T

    def matrices(self, rows: Array) -> Array:
        factors = rows @ self.roots
        return np.asarray(factors @ factors.mT)

    def _covariance_root(self, weights: Array) -> Array:
        # Near-duplicate columns would lose digits in a sum of covariances, so stack their roots.
        sizes = np.sqrt(weights * self.noise_variance)[:, None, None]
        within = [
            triangular((self.roots[block].mT * sizes[block]).reshape(-1, self.problem.size))
            for block in self._blocks
        ]
        between = (self._means - self.mean(weights)) * np.sqrt(weights)[:, None]
        return triangular(np.vstack([*within, between])).T

    def draw(self, sigma: Array, rng: np.random.Generator) -> Array:
        # Each draw has a triangle of its own, so a solve takes d² where `roots` would take d³.
        noise = sigma[:, None] * rng.standard_normal((len(self), self.problem.size))
        right = (self.triangles[:, :-1, -1] + noise).T[:, None]
        return stacks.solve(self.triangles[:, :-1, :-1].T, right, transposed=True)[:, 0].T
