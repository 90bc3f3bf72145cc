"""Components with one prior variance per coefficient. Each stores its scales, not a matrix.

A matrix is factorised when it is needed, and its inverse root L⁻ᵀ then gives A⁻¹:

    tall data:  LLᵀ = A,                A⁻¹ = L⁻ᵀL⁻¹
    wide data:  LLᵀ = M = I + R D Rᵀ,   A⁻¹ = D − (D Rᵀ L⁻ᵀ)(D Rᵀ L⁻ᵀ)ᵀ

On wide data, the second term is the part of the prior's variance that the rows explain.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from linzoo.analytic.numerics.arrays import EPSILON, Array, Indices, row_squares
from linzoo.analytic.numerics.parallel import blocks, cores, thread_map
from linzoo.analytic.numerics.posterior.components import Components, semidefinite_root
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.spectrum import Spectrum
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.solvers.gibbs.loops import kernels

# Inverse roots are kept if they take no more numbers than this.
CACHED_NUMBERS = 10_000_000
# Up to this many multiplications for each row and component, a block of rows takes a moment.
BRIEF_WORK = 5000


def kernel_data(spectrum: Spectrum, tall: bool) -> kernels.Data:
    """Rᵀ, z, RᵀR (empty for wide data) and Rᵀz, in the spectrum's basis."""
    columns = np.ascontiguousarray(spectrum.vectors.T * spectrum.values)
    gram = columns @ columns.T if tall else np.zeros((0, 0))
    return columns, spectrum.target.copy(), gram, columns @ spectrum.target


def _side(data: kernels.Data) -> int:
    """The side of the matrix that is factorised: A, or on wide data M."""
    _, target, gram, _ = data
    return len(gram) or len(target)


def solve(
    data: kernels.Data, log_local: Array, log_shared: Array, with_roots: bool
) -> tuple[Array, Array, Array]:
    """(log_det, misfit), the means, and if asked each L⁻ᵀ, where LLᵀ is A or on wide data M."""
    size = _side(data)
    means = np.empty(log_local.shape)
    roots = np.empty((len(log_shared) if with_roots else 0, size, size))
    local = np.exp(log_local, dtype=float, order="C")
    return kernels.solve(data, local, np.exp(log_shared), means, roots), means, roots.mT


def batches(data: kernels.Data, count: int, rows: int = 0) -> list[slice]:
    """Slices of the components whose matrices, and their products with so many rows, are small."""
    size = max(_side(data), 1)
    return blocks(count, 200_000 // (size * max(len(data[0]), rows, 1)))


def _factors(data: kernels.Data, roots: Array, prior: Array, rows: Array | None) -> Array:
    """H L⁻ᵀ, or on wide data H D Rᵀ L⁻ᵀ, for each component. H is `rows`, or else the identity."""
    columns, target, gram, _ = data
    if len(gram):
        # Transposed, so that a sum of squares runs along the rows' long axis.
        return roots if rows is None else (roots.mT @ rows.T).mT
    if rows is not None and len(rows) < len(target):
        return np.asarray((rows * prior[:, None]) @ columns @ roots)
    gain: Array = prior[..., None] * (columns @ roots)
    return gain if rows is None else rows @ gain


def _variances(data: kernels.Data, roots: Array, prior: Array, rows: Array | None) -> Array:
    """The diagonal of H A⁻¹ Hᵀ for each component."""
    _, _, gram, _ = data
    squares = row_squares(_factors(data, roots, prior, rows))
    if len(gram):
        return squares
    before = prior if rows is None else prior @ (rows * rows).T
    # A smaller difference is rounding error.
    return np.asarray(np.maximum(before - squares, EPSILON * before))


@dataclass(frozen=True, eq=False)
class Scaled(Components):
    """D is exp(log_local + log_shared).

    Attributes:
        mean_of_each: m.
        unit: the variances of γ's coordinates, then of the lift's mixed rows, in units of σ².
    """

    data: kernels.Data
    log_local: Array
    log_shared: Array
    mean_of_each: Array
    unit: Array

    @classmethod
    def at(
        cls,
        problem: Problem,
        noise: NoisePrior,
        unscaled_variance: float,
        log_local: Array,
        log_shared: Array,
        data: kernels.Data,
    ) -> Self:
        """If `unscaled_variance` is positive, σ² is known: it is that over shared.

        Any leading axes of the scales, such as (draw, chain), become one.
        """
        count, size = log_shared.size, problem.shrunk
        log_local, log_shared = log_local.reshape(count, size), log_shared.ravel()
        means, unit = np.empty((count, size)), np.empty((count, size + len(problem.lift.mixed)))
        totals = np.empty((2, count))

        def fill(block: slice) -> None:
            totals[:, block], means[block], roots = solve(
                data, log_local[block], log_shared[block], True
            )
            prior = np.exp(log_local[block] + log_shared[block, None])
            unit[block, :size] = _variances(data, roots, prior, None)
            unit[block, size:] = _variances(data, roots, prior, problem.lift.mixing)

        thread_map(fill, batches(data, count))
        known = unscaled_variance * np.exp(-log_shared) if unscaled_variance else noise
        misfit = totals[1] + problem.spectrum.residual
        return cls(problem, known, totals[0], misfit, data, log_local, log_shared, means, unit)

    def _changed(self, change: Callable[[str], Array]) -> Self:
        """With a new value for each field that has an entry for every component."""
        names = ["log_det", "misfit", "log_local", "log_shared", "mean_of_each", "unit"]
        if not isinstance(self.noise, NoisePrior):
            names.append("noise")
        changes: dict[str, Any] = {name: change(name) for name in names}
        return replace(self, **changes)

    def take(self, which: Indices) -> Self:
        return self._changed(lambda name: getattr(self, name)[which])

    def followed_by(self, later: Self) -> Self:
        return self._changed(
            lambda name: np.concatenate([getattr(self, name), getattr(later, name)])
        )

    @property
    def tall(self) -> bool:
        return len(self.data[2]) > 0

    @property
    def quick_variances(self) -> bool:
        # On wide data, the covariance of γ costs more than projecting hundreds of rows.
        return self.tall

    def batches(self, rows: int = 0) -> list[slice]:
        return batches(self.data, len(self), rows)

    def map_rows[T](self, function: Callable[[slice], T], count: int) -> list[T]:
        if self._brief:
            return super().map_rows(function, count)
        # Large blocks repay the factorising.
        size = CACHED_NUMBERS // 4 // max(len(self), self.problem.size)
        return self.map_blocks(function, blocks(count, size))

    def map_blocks[T](self, function: Callable[[slice], T], parts: list[slice]) -> list[T]:
        if self._brief:
            return super().map_blocks(function, parts)
        # In this thread, where Ctrl-C can stop it. `_map` shares each block among the cores.
        return [function(block) for block in parts]

    @property
    def _cached(self) -> bool:
        return len(self) * _side(self.data) ** 2 <= CACHED_NUMBERS

    @property
    def _brief(self) -> bool:
        return self._cached and _side(self.data) * self.problem.shrunk <= BRIEF_WORK

    def _factorise(self, block: slice) -> Array:
        return solve(self.data, self.log_local[block], self.log_shared[block], True)[2]

    @cached_property
    def _all_roots(self) -> Array:
        return np.concatenate(thread_map(self._factorise, self.batches()))

    def _map[T](self, function: Callable[[slice, Array, Array], T], parts: list[slice]) -> list[T]:
        """function(batch, its inverse roots, its prior variances) for each batch."""
        kept = self._all_roots if self._cached else None

        def of_batch(block: slice) -> T:
            roots = self._factorise(block) if kept is None else kept[block]
            prior = np.exp(self.log_local[block] + self.log_shared[block, None])
            return function(block, roots, prior)

        # Brief work is shared among the cores by rows instead.
        return [of_batch(block) for block in parts] if self._brief else thread_map(of_batch, parts)

    def prior_variances(self) -> Array:
        return np.exp(self.log_local + self.log_shared[:, None])

    def means(self) -> Array:
        return self.mean_of_each

    def project(self, rows: Array) -> tuple[Array, Array]:
        unit = np.empty((len(rows), len(self)))

        def fill(block: slice, roots: Array, prior: Array) -> None:
            unit[:, block] = _variances(self.data, roots, prior, rows).T

        self._map(fill, self.batches(len(rows)))
        return rows @ self.mean_of_each.T, unit

    def axes(self, which: Indices) -> tuple[Array, Array]:
        return self.mean_of_each.T[which], self.unit.T[which]

    def mixed_axes(self, which: Indices) -> tuple[Array, Array]:
        mixing = self.problem.lift.mixing[which]
        return mixing @ self.mean_of_each.T, self.unit.T[self.problem.shrunk + which]

    def matrices(self, rows: Array) -> Array:
        def of_batch(_: slice, roots: Array, prior: Array) -> Array:
            factors = _factors(self.data, roots, prior, rows)
            products: Array = factors @ factors.mT
            return products if self.tall else (rows * prior[:, None]) @ rows.T - products

        return np.concatenate(self._map(of_batch, self.batches(len(rows))))

    def residuals(self, rows: Array) -> tuple[Array, Array]:
        if self.tall:
            return super().residuals(rows)
        _, target, _, _ = self.data
        errors, squares = np.empty((2, len(rows), len(self)))

        def fill(block: slice, roots: Array, _: Array) -> None:
            whitened = rows @ roots
            errors[:, block] = np.einsum("crk,ck->rc", whitened, target @ roots)
            squares[:, block] = row_squares(whitened).T

        self._map(fill, self.batches(len(rows)))
        return errors, squares

    def axis_variances(self, weights: Array) -> Array:
        size, mean = self.problem.shrunk, self.mean(weights)
        variances: Array = (weights * self.noise_variance) @ self.unit[:, :size]
        for block in blocks(len(self), 10**6 // size):
            variances += weights[block] @ (self.mean_of_each[block] - mean) ** 2
        return variances

    def covariance(self, rows: Array, weights: Array) -> Array:
        if self.tall or len(rows) >= self.problem.shrunk:
            return super().covariance(rows, weights)
        root = semidefinite_root(self._summed_covariance(rows, weights))
        return root @ root.T

    def _covariance_root(self, weights: Array) -> Array:
        return semidefinite_root(self._summed_covariance(None, weights))

    def _summed_covariance(self, rows: Array | None, weights: Array) -> Array:
        """The mean of the components' covariances, plus the covariance of their means."""
        size = self.problem.shrunk if rows is None else len(rows)
        noise, mean = weights * self.noise_variance, self.mean(weights)

        def of_batch(block: slice, roots: Array, prior: Array) -> Array:
            factors = _factors(self.data, roots, prior, rows) * np.sqrt(noise[block, None, None])
            side_by_side = np.hstack(list(factors))
            within = side_by_side @ side_by_side.T
            if not self.tall:
                before = noise[block] @ prior
                within = (np.diag(before) if rows is None else (rows * before) @ rows.T) - within
            gaps = (self.mean_of_each[block] - mean) * np.sqrt(weights[block, None])
            if rows is not None:
                gaps = gaps @ rows.T
            return np.asarray(within + gaps.T @ gaps)

        # A few batches at a time, since each gives a whole matrix.
        total, parts = np.zeros((size, size)), self.batches(size)
        for some in blocks(len(parts), max(cores(), CACHED_NUMBERS // max(size, 1) ** 2)):
            total += sum(self._map(of_batch, parts[some]))
        return total

    def draw(self, sigma: Array, rng: np.random.Generator) -> Array:
        count = self.problem.shrunk + (0 if self.tall else len(self.data[1]))
        normals = rng.standard_normal((len(self), count))
        local, shared = np.exp(self.log_local, dtype=float), np.exp(self.log_shared)

        def part(block: slice) -> Array:
            return kernels.draw(self.data, local[block], shared[block], normals[block])

        noise = np.vstack(thread_map(part, self.batches()))
        return np.asarray(self.mean_of_each + sigma[:, None] * noise)
