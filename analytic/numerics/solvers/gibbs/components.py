"""Components with one prior variance per coefficient. Each stores its scales, not a matrix."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices, row_squares
from linzoo.analytic.numerics.parallel import blocks, serial_blas, thread_map
from linzoo.analytic.numerics.posterior.components import Components
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.solvers.gibbs import kernels

# Work on a matrix per component uses as many components as this many multiplications allow.
MATRIX_WORK = 4e9
CACHED_NUMBERS = 10_000_000

type KernelData = tuple[Array, Array, Array, Array]


def kernel_data(problem: Problem) -> KernelData:
    """R, z, RᵀR (empty for wide data) and Rᵀz, in the spectrum's basis."""
    spectrum = problem.spectrum
    design = np.ascontiguousarray(spectrum.values[:, None] * spectrum.vectors)
    tall = len(problem.design) >= problem.shrunk or spectrum.rank == 0
    gram = design.T @ design if tall else np.zeros((0, 0))
    return design, spectrum.target.copy(), gram, spectrum.target @ design


def _side(data: KernelData) -> int:
    """The side of the matrix that is factorised: A, or on wide data M."""
    design, _, gram, _ = data
    return len(gram) or len(design)


def solve(
    data: KernelData, log_local: Array, log_shared: Array, with_roots: bool
) -> tuple[Array, Array, Array]:
    """(log_det, misfit), the means, and if asked each L⁻ᵀ, where LLᵀ is A or on wide data M."""
    size = _side(data)
    means = np.empty(log_local.shape)
    roots = np.empty((len(log_shared) * with_roots, size, size))
    local = np.exp(log_local, dtype=float, order="C")
    return kernels.solve(data, local, np.exp(log_shared), means, roots), means, roots


def batches(data: KernelData, count: int, rows: int = 0) -> list[slice]:
    """Slices of the components whose matrices, and their products with so many rows, are small."""
    size = max(_side(data), 1)
    return blocks(count, 200_000 // (size * max(data[0].shape[1], rows, 1)))


def _variances(data: KernelData, roots: Array, prior: Array, rows: Array | None) -> Array:
    """hᵀA⁻¹h for each component and each row h; for the identity's rows if `rows` is None."""
    design, _, gram, _ = data
    if len(gram):
        # Transposed, so that the sum runs along the rows' long axis.
        return row_squares(roots if rows is None else (roots.mT @ rows.T).mT)
    if rows is None:
        before, explained = prior, prior**2 * row_squares(design.T @ roots)
    else:
        # Either order of multiplication gives R D h; this picks the cheaper.
        few = len(rows) < len(design)
        left, right = (
            (rows * prior[:, None], design.T) if few else (rows, prior[..., None] * design.T)
        )
        before = prior @ (rows * rows).T
        explained = row_squares(left @ right @ roots if few else left @ (right @ roots))
    return np.asarray(np.maximum(before - explained, 0.0))


@dataclass(frozen=True, eq=False)
class Scaled(Components):
    """`unit` holds the variances of γ's coordinates, then of the lift's mixed rows."""

    data: KernelData
    log_local: Array
    log_shared: Array
    mean_of_each: Array
    unit: Array

    @classmethod
    def at(
        cls, problem: Problem, noise: NoisePrior, tie: float, log_local: Array, log_shared: Array
    ) -> Self:
        """A positive `tie` makes σ² the known value tie/shared in each component."""
        data, count, size = kernel_data(problem), len(log_shared), problem.shrunk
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
        known = tie * np.exp(-log_shared) if tie else noise
        misfit = totals[1] + problem.spectrum.residual
        return cls(problem, known, totals[0], misfit, data, log_local, log_shared, means, unit)

    def take(self, which: Indices) -> Self:
        noise = self.noise if isinstance(self.noise, NoisePrior) else self.noise[which]
        fields = ("log_det", "misfit", "log_local", "log_shared", "mean_of_each", "unit")
        return replace(self, noise=noise, **{name: getattr(self, name)[which] for name in fields})

    @property
    def tall(self) -> bool:
        return len(self.data[2]) > 0

    def _roots(self, block: slice) -> Array:
        size = _side(self.data)
        if len(self) * size**2 > CACHED_NUMBERS:
            return solve(self.data, self.log_local[block], self.log_shared[block], True)[2]
        return self._all_roots[block]

    @cached_property
    def _all_roots(self) -> Array:
        return solve(self.data, self.log_local, self.log_shared, True)[2]

    def _each(self, rows: int) -> Iterator[tuple[slice, Array, Array]]:
        for block in batches(self.data, len(self), rows):
            prior = np.exp(self.log_local[block] + self.log_shared[block, None])
            yield block, self._roots(block), prior

    def prior_variances(self) -> Array:
        return np.exp(self.log_local + self.log_shared[:, None])

    def means(self) -> Array:
        return self.mean_of_each

    def project(self, rows: Array) -> tuple[Array, Array]:
        unit = np.empty((len(rows), len(self)))
        with serial_blas():
            for block, roots, prior in self._each(len(rows)):
                unit[:, block] = _variances(self.data, roots, prior, rows).T
        return rows @ self.mean_of_each.T, unit

    def axes(self, which: Indices) -> tuple[Array, Array]:
        return self.mean_of_each.T[which], self.unit.T[which]

    def mixed_axes(self, which: Indices) -> tuple[Array, Array]:
        mixing = self.problem.lift.mixing[which]
        return mixing @ self.mean_of_each.T, self.unit.T[self.problem.shrunk + which]

    def mean(self, weights: Array) -> Array:
        return weights @ self.mean_of_each

    def axis_variances(self, weights: Array) -> Array:
        size, mean = self.problem.shrunk, self.mean(weights)
        variances: Array = (weights * self.noise_variance) @ self.unit[:, :size]
        for block in blocks(len(self), 10**6 // size):
            variances += weights[block] @ (self.mean_of_each[block] - mean) ** 2
        return variances

    def affordable(self, rows: int = 0, fewest: int = 256) -> int:
        size, count = _side(self.data), self.problem.shrunk
        return max(int(MATRIX_WORK / (1 + size * count * (size + rows))), fewest)

    @cached_property
    def _few(self) -> Self:
        return self.spaced(self.affordable())

    @cached_property
    def _covariance_root(self) -> Array:
        """A root of the covariance of γ over the components, which weigh the same."""
        gaps = self.mean_of_each - self.mean_of_each.mean(axis=0)
        covariance = self.within(np.eye(self.problem.shrunk), self.noise_variance) + gaps.T @ gaps
        return np.linalg.cholesky(covariance / len(self))

    def variances(self, rows: Array, weights: Array) -> Array:
        if self.tall:
            return row_squares(rows @ self._covariance_root)
        within = self._few.project(rows)[1] @ self._few.noise_variance / len(self._few)
        total: Array = within + (rows @ self.mean_of_each.T).var(axis=1)
        return total

    def within(self, rows: Array, weights: Array) -> Array:
        if len(self) > self.affordable():
            kept = weights[np.linspace(0, len(self) - 1, len(self._few)).astype(np.intp)]
            return self._few.within(rows, kept * weights.sum() / kept.sum())
        # With many rows, it is cheaper to sum over γ's own coordinates and project once.
        late = len(rows) >= self.problem.shrunk
        total = np.zeros((min(len(rows), self.problem.shrunk),) * 2)
        with serial_blas():
            for block, roots, prior in self._each(len(total)):
                if not self.tall:
                    before = weights[block] @ prior
                    total += np.diag(before) if late else (rows * before) @ rows.T
                    roots = prior[:, :, None] * (self.data[0].T @ roots)
                roots = (roots if late else rows @ roots) * np.sqrt(weights[block])[:, None, None]
                stacked = roots.transpose(1, 0, 2).reshape(len(total), len(roots) * roots.shape[2])
                total += stacked @ stacked.T * (1 if self.tall else -1)
        return rows @ total @ rows.T if late else total

    def residuals(self, rows: Array) -> tuple[Array, Array]:
        design, target, _, _ = self.data
        if self.tall:
            fitted, leverage = self.project(rows @ design)
            return (rows @ target)[:, None] - fitted, row_squares(rows)[:, None] - leverage
        errors, spare = np.empty((2, len(rows), len(self)))
        for block, roots, _ in self._each(len(rows)):
            whitened = rows @ roots
            errors[:, block] = np.einsum("crk,ck->rc", whitened, target @ roots)
            spare[:, block] = row_squares(whitened).T
        return errors, spare

    def draw(self, sigma: Array, rng: np.random.Generator) -> Array:
        count = self.problem.shrunk + (0 if self.tall else len(self.data[0]))
        normals = rng.standard_normal((len(self), count))
        local, shared = np.exp(self.log_local, dtype=float), np.exp(self.log_shared)

        def part(block: slice) -> Array:
            return kernels.draw(self.data, local[block], shared[block], normals[block])

        noise = np.vstack(thread_map(part, batches(self.data, len(self))))
        return np.asarray(self.mean_of_each + sigma[:, None] * noise)
