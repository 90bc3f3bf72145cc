"""Leaving out a row within one component, where it is exact.

With residual e and leverage h, the row's predictive is t with one degree of freedom fewer,
centred e/(1 − h) from the row.
"""

from dataclasses import dataclass, replace

import numpy as np

from linzoo.analytic.numerics.arrays import EPSILON, LOG_2PI, Array, row_squares
from linzoo.analytic.numerics.errors import NoPosteriorError
from linzoo.analytic.numerics.maths import student
from linzoo.analytic.numerics.posterior.components import Components, collapsed_log_likelihood
from linzoo.analytic.numerics.posterior.shared_penalty import Spectral
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.standard_form import Problem

# X, y, the roots of the weights, and the counts if there are any.
type Data = tuple[Array, Array, Array, Array | None]


@dataclass(frozen=True, eq=False)
class Held:
    """Rows by components: each row's held-out error and t scale, after multiplying by √w."""

    error: Array
    scale: Array
    log_density: Array
    residual: Array
    leverage: Array


class HeldOutRows:
    """Weighted rows, split into the part least squares fits and the part it cannot."""

    def __init__(self, problem: Problem, X: Array, y: Array, roots: Array, first: int) -> None:
        spectrum = problem.spectrum
        rows = problem.rows(X)
        gaps = (y - rows @ problem.base) * roots
        rows *= roots[:, None]
        self.flat = rows @ problem.flat_root
        self.rotated = problem.lift.pull(rows) @ spectrum.vectors.T / spectrum.values
        self.spare = 1 - row_squares(self.flat) - row_squares(self.rotated)
        self.error = gaps - self.rotated @ spectrum.target
        # Rounding must not stand in for these when they are zero: a tiny λ would magnify it.
        alone = (self.spare < 1e-10) | (problem.dof == spectrum.rank)
        self.spare[alone] = self.error[alone] = 0.0
        lost = np.flatnonzero(alone & (row_squares(self.rotated) < 1e-10))
        if len(lost):
            raise NoPosteriorError(
                f"Row {first + lost[0]} (counting from 0) alone determines a coefficient with a "
                "flat prior, so the other rows cannot predict it. Merge a rare level into "
                "another, or use a shrinkage prior."
            )

    def held_out(self, components: Components) -> Held:
        residual, spare = components.residuals(self.rotated)
        residual += self.error[:, None]
        spare += self.spare[:, None]
        error, df, variance = residual / spare, components.df, components.scale_squared
        if np.isfinite(df):
            variance = np.maximum(df * variance - error * residual, EPSILON * variance) / (df - 1)
        scale = np.sqrt(variance / spare)
        log_density = student.log_density((error / scale) ** 2, df - 1) - np.log(scale)
        return Held(error, scale, log_density, residual, np.maximum(1 - spare, 0.0))


class DominantRow:
    """One row that holds most of the misfit, so that subtracting its share would leave rounding.

    Here the other rows' misfit is built as a sum of squares instead.
    """

    def __init__(self, problem: Problem, data: Data, row: int) -> None:
        X, y, roots = (array[row : row + 1] for array in data[:3])
        self.row, spectrum = HeldOutRows(problem, X, y, roots, row), problem.spectrum
        self.fewer = replace(
            problem, dof=problem.dof - 1, log_constant=problem.log_constant + LOG_2PI / 2
        )
        error, spare = self.row.error[0], self.row.spare[0]
        # The row's held-out error under least squares, and what least squares then leaves.
        self.error = error / spare if spare else 0.0
        self.residual = max(spectrum.residual - error * self.error, 0.0)
        only_rows = problem.dof == problem.summary.count - problem.flat_root.shape[1]
        if spare and problem.dof == spectrum.rank + 1:
            self.residual = 0.0
        elif only_rows and self.residual < 1e-4 * spectrum.residual:
            self.residual = self._residual_of_the_others(problem, data, row)

    def _residual_of_the_others(self, problem: Problem, data: Data, row: int) -> float:
        (X, y, roots, counts), spectrum = data, problem.spectrum
        target = spectrum.target - self.error * self.row.rotated[0]
        theta = problem.base - self.error * problem.flat_root @ self.row.flat[0]
        theta += problem.lift.push(target / spectrum.values @ spectrum.vectors)
        first = int(problem.intercept)
        squares = ((y - X @ theta[first:] - first * theta[0]) * roots) ** 2
        repeats = np.ones(len(y)) if counts is None else counts.astype(float)
        repeats[row] -= 1
        residual = float(squares @ repeats)
        return residual if residual > problem.rounding_at(theta) ** 2 else 0.0

    def without(self, components: Spectral) -> tuple[Array, Array, Array]:
        """The other rows' log likelihood, and this row's held-out error and t scale."""
        rotated, target = self.row.rotated, components.problem.spectrum.target
        (residual,), (kept,) = components.residuals(rotated)
        spare = self.row.spare + kept
        moved = (residual - self.error * kept) / spare
        gaps = target - self.error * rotated - moved[:, None] * rotated
        misfit = self.residual + self.row.spare * moved**2
        misfit += np.vecdot(gaps * gaps, components.shrinkage)
        noise = components.noise
        variance = components.scale_squared
        if isinstance(noise, NoisePrior):
            variance = (2 * noise.b0 + misfit) / (components.df - 1)
        if not np.all(variance):
            raise NoPosteriorError("The other rows fit exactly.")
        log_det = components.log_det + np.log(spare)
        likelihood = collapsed_log_likelihood(self.fewer, noise, log_det, misfit)
        return likelihood, self.error + moved, np.sqrt(variance / spare)
