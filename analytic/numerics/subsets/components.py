"""Components of an average over subsets: one for each pair of a subset and a value of g.

With least-squares estimate b and s = g/(1 + g), the subset's slopes have mean s·b and variance
σ² s (XᵀX)⁻¹. The other slopes are exactly zero.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices, row_squares
from linzoo.analytic.numerics.parallel import blocks, thread_map
from linzoo.analytic.numerics.posterior.components import BLOCK_NUMBERS, Components
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.standard_form import Problem

# A block of rows reads every subset's matrix, which takes as long as applying it to so many.
FEWEST_ROWS = 4


class LeastSquares:
    """The fit of each of many subsets. `included` has a row for each, true for its columns.

    Attributes:
        estimates: b, with zeros for the columns left out.
        left: the residual sum of squares.
    """

    def __init__(self, problem: Problem, included: Array) -> None:
        self.widths = included.sum(axis=1)
        self.estimates = np.zeros(included.shape)
        self.left = np.full(len(included), float(row_squares(problem.target)))
        # Subsets of one width are stored together, each at its `_place` among them.
        self._place = np.zeros(len(included), dtype=np.intp)
        self._by_width: dict[int, tuple[Array, Array]] = {}
        for width in np.unique(self.widths[self.widths > 0]):
            which = np.flatnonzero(self.widths == width)
            columns = np.nonzero(included[which])[1].reshape(len(which), width)
            self._place[which] = np.arange(len(which))
            self._by_width[int(width)] = columns, self._solve(problem, which, columns)

    def _solve(self, problem: Problem, which: Indices, columns: Array) -> Array:
        """Fill in some subsets of one width, and return a root of (XᵀX)⁻¹ for each."""
        width = columns.shape[1]
        roots = np.empty((len(which), width, width))

        def fill(block: slice) -> None:
            basis, triangle = np.linalg.qr(problem.design.T[columns[block]].mT)
            roots[block], rotated = np.linalg.inv(triangle), problem.target @ basis
            self.estimates[which[block, None], columns[block]] = np.matvec(roots[block], rotated)
            self.left[which[block]] = row_squares(problem.target - np.matvec(basis, rotated))

        thread_map(fill, blocks(len(which), BLOCK_NUMBERS // (width * len(problem.design))))
        return roots

    def roots(self, subsets: Indices, rows: int = 0) -> Iterator[tuple[Indices, Array, Array]]:
        """Positions in `subsets`, with their columns and roots, in batches fit for so many rows."""
        widths = self.widths[subsets]
        for width, (columns, roots) in self._by_width.items():
            positions = np.flatnonzero(widths == width)
            for block in blocks(len(positions), BLOCK_NUMBERS // (width * max(width, rows))):
                places = self._place[subsets[positions[block]]]
                yield positions[block], columns[places], roots[places]


@dataclass(frozen=True, eq=False)
class Subsets(Components):
    """Component c is the subset numbered subset[c] in `fits`, with g[c]."""

    fits: LeastSquares
    subset: Indices
    g: Array

    @classmethod
    def at(
        cls, problem: Problem, noise: NoisePrior, fits: LeastSquares, subset: Indices, g: Array
    ) -> Self:
        left = fits.left[subset]
        misfit = left + (row_squares(problem.target) - left) / (1 + g)
        log_det = fits.widths[subset] * np.log1p(g)
        return cls(problem, noise, log_det, misfit, fits, subset, g)

    @cached_property
    def shrink(self) -> Array:
        """s."""
        return np.asarray(self.g / (1 + self.g))

    def take(self, which: Indices) -> Self:
        fields = ("log_det", "misfit", "subset", "g")
        return replace(self, **{name: getattr(self, name)[which] for name in fields})

    def map_rows[T](self, function: Callable[[slice], T], count: int) -> list[T]:
        if FEWEST_ROWS * len(self) <= BLOCK_NUMBERS:
            return super().map_rows(function, count)
        return thread_map(function, blocks(count, FEWEST_ROWS))

    @cached_property
    def _distinct(self) -> tuple[Indices, Indices]:
        """The subsets in use, and each component's position among them."""
        subsets, position = np.unique(self.subset, return_inverse=True)
        return subsets, position

    def prior_variances(self) -> Array:
        _, variances = self.axes(np.arange(self.problem.shrunk))
        return np.asarray(variances.T * (1 + self.g[:, None]))

    def log_density(self, coefficients: Array, sigma: Array | None) -> Array:
        raise ValueError("There is no density, since a slope that is left out is exactly zero.")

    def means(self) -> Array:
        return np.asarray(self.fits.estimates[self.subset] * self.shrink[:, None])

    def mean(self, weights: Array) -> Array:
        by_subset = np.bincount(self.subset, weights * self.shrink, len(self.fits.left))
        return np.asarray(by_subset @ self.fits.estimates)

    def project(self, rows: Array) -> tuple[Array, Array]:
        subsets, position = self._distinct
        leverage, by_column = np.zeros((len(rows), len(subsets))), np.ascontiguousarray(rows.T)
        for some, columns, roots in self.fits.roots(subsets, len(rows)):
            leverage[:, some] = row_squares((roots.mT @ by_column[columns]).mT).T
        fitted = rows @ self.fits.estimates[subsets].T
        return fitted.take(position, 1) * self.shrink, leverage.take(position, 1) * self.shrink

    def matrices(self, rows: Array) -> Array:
        matrices = np.zeros((len(self), len(rows), len(rows)))
        for some, columns, roots in self.fits.roots(self.subset, len(rows)):
            factors = roots.mT @ rows.T[columns]
            matrices[some] = factors.mT @ factors * self.shrink[some, None, None]
        return matrices

    def _covariance_root(self, weights: Array) -> Array:
        # Near-duplicate columns would lose digits in a sum of covariances. So stack their roots
        # instead, and keep the stack short by QR.
        root = np.zeros((0, self.problem.shrunk))
        for part in self._covariance_parts(weights):
            root = np.linalg.qr(np.vstack([root, part]), mode="r")
        return root.T

    def _covariance_parts(self, weights: Array) -> Iterator[Array]:
        """Matrices whose cross-products sum to the mixture's covariance."""
        (subsets, position), size, mean = self._distinct, self.problem.shrunk, self.mean(weights)
        mass = np.bincount(position, weights)
        shrink = np.bincount(position, weights * self.shrink) / mass
        over_g = np.bincount(position, weights * (self.shrink - shrink[position]) ** 2)
        for block in blocks(len(subsets), BLOCK_NUMBERS // size):
            estimates = self.fits.estimates[subsets[block]]
            yield np.sqrt(mass[block, None]) * (shrink[block, None] * estimates - mean)
            yield np.sqrt(over_g[block, None]) * estimates
        within = np.bincount(position, weights * self.shrink * self.noise_variance)
        for some, columns, roots in self.fits.roots(subsets, size):
            padded = np.zeros((len(some), size, columns.shape[1]))
            padded[np.arange(len(some))[:, None], columns] = roots
            yield (padded.mT * np.sqrt(within[some, None, None])).reshape(-1, size)

    def draw(self, sigma: Array, rng: np.random.Generator) -> Array:
        draws, scale = self.means(), sigma * np.sqrt(self.shrink)
        for some, columns, roots in self.fits.roots(self.subset):
            noise = np.matvec(roots, rng.standard_normal(columns.shape))
            draws[some[:, None], columns] += scale[some, None] * noise
        return draws
