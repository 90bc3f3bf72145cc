"""The regression at a node: y ~ N(Xθ, σ² V), with θ_j ~ N(mean_j, sd_j²) whatever σ is.

If every coefficient is flat and σ² is inverse-gamma, σ integrates out with θ. Otherwise an unknown
σ is one more coordinate of the node, the last, as log σ.
"""

from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.generalised.components import Triangles
from linzoo.analytic.numerics.generalised.covariance import Coordinate, Covariance
from linzoo.analytic.numerics.posterior.simulation import State
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior, log_variance_density
from linzoo.analytic.numerics.problem.precision import per_coefficient
from linzoo.analytic.numerics.problem.reduction import gaussian_problem
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.summary import Summary

# With more rows than this to spare, σ has every moment that anyone asks for.
FEW_ROWS = 12
# log σ stays this close to its guess, where nothing overflows.
SIGMA_REACH = 80.0


@dataclass(frozen=True, eq=False)
class Regression:
    """`sigma` is a `NoisePrior`, a known number, or a frozen SciPy distribution.

    Attributes:
        independent: the standard form of the same rows and prior, were V the identity.
        saved: a saved fit's state, if this is that fit's regression.
    """

    independent: Problem
    covariance: Covariance
    mean: Array
    precision: Array
    sigma: Any
    saved: State | None = None

    @classmethod
    def of(
        cls,
        summary: Summary,
        intercept: bool,
        covariance: Covariance,
        mean: ArrayLike,
        sd: ArrayLike,
        sigma: Any,
    ) -> Self:
        size = summary.columns + intercept
        mean, precision = per_coefficient("mean", mean, size), per_coefficient("sd", sd, size) ** -2
        independent = gaussian_problem(summary, intercept, mean, precision)
        return cls(independent, covariance, mean, precision, sigma)

    def __post_init__(self) -> None:
        if isinstance(self.sigma, NoisePrior):
            self.sigma.require_unscaled_posterior(self.independent)

    def on(self, problem: Problem) -> Self:
        """The same prior on the rows of another problem."""
        summary = problem.summary
        independent, covariance = self.independent.on(summary), self.covariance.on(summary)
        return replace(self, independent=independent, covariance=covariance, saved=None)

    def state(self) -> State:
        state = dict(self.covariance.state())
        if self.sigma_is_coordinate:
            state["log_sigma"] = [float(each) for each in astuple(self.coordinates[-1])]
        return state

    @cached_property
    def problem(self) -> Problem:
        """A standard form that integrates nothing out, since that depends on the node."""
        return self.independent.with_all_coefficients()

    @cached_property
    def sigma_is_coordinate(self) -> bool:
        if isinstance(self.sigma, NoisePrior):
            return bool(self.precision.any())
        return hasattr(self.sigma, "logpdf")

    @cached_property
    def coordinates(self) -> list[Coordinate]:
        own = self.covariance.coordinates
        if not self.sigma_is_coordinate:
            return own
        if self.saved and "log_sigma" in self.saved:
            start, low, high, growth, heavy = map(float, self.saved["log_sigma"])
            return [*own, Coordinate(start, low, high, growth, bool(heavy))]
        problem = self.independent
        rows, _ = self.covariance.whiten(np.array([[each.start for each in own]]))
        left = rows[0, -1, -1] ** 2
        if problem.spectrum.residual == 0 or left <= problem.rounding[-1] ** 2:
            # The columns fit exactly, or the rounding in redundant ones does.
            left = problem.spectrum.residual
        guesses = [left, problem.total_squares] / np.maximum(problem.dof, 1)
        if isinstance(self.sigma, NoisePrior):
            guesses = np.append(guesses, self.sigma.b0)
        else:
            guesses = np.append(guesses, self.sigma.median() ** 2)
        logs = np.log(guesses[guesses > 0]) / 2
        heavy = problem.dof <= FEW_ROWS
        return [*own, Coordinate(logs[0], logs.min() - 2, logs.max() + 2, 2.0, heavy)]

    def split(self, points: Array) -> tuple[Array, NoisePrior | Array]:
        """The coordinates of V, and each node's σ² or else its prior."""
        if self.sigma_is_coordinate:
            start = self.coordinates[-1].start
            log_sigma = np.clip(points[:, -1], start - SIGMA_REACH, start + SIGMA_REACH)
            return points[:, :-1], np.exp(2 * log_sigma)
        if isinstance(self.sigma, NoisePrior):
            return points, self.sigma
        return points, np.full(len(points), self.sigma**2)

    def reduce(self, points: Array) -> Array:
        """All that is costly of each node, in one row: its triangle's entries, then log |V|."""
        own, noise = self.split(points)
        rows, log_det = self.covariance.whiten(own)
        size, first = self.problem.size, int(not self.problem.intercept)
        rows = rows[:, :, first:]
        if not isinstance(noise, NoisePrior):
            # A normal prior says what one more row would, with a weight of σ²/sd².
            prior = np.column_stack([np.eye(size), self.mean]) * np.sqrt(self.precision)[:, None]
            prior = np.sqrt(noise)[:, None, None] * prior[self.precision > 0]
            rows = np.concatenate([rows, prior], axis=1)
        if rows.shape[1] > size + 1:
            rows = np.linalg.qr(rows, "r")
        rows = rows * np.copysign(1.0, rows.diagonal(axis1=1, axis2=2))[:, :, None]
        return np.column_stack([rows[:, self._upper], log_det])

    @cached_property
    def _upper(self) -> Array:
        return np.tri(self.problem.size + 1, dtype=bool).T

    def components(self, points: Array, reduced: Array) -> Triangles:
        size, (_, noise) = self.problem.size, self.split(points)
        triangles = np.zeros((len(points), size + 1, size + 1))
        triangles[:, self._upper] = reduced[:, :-1]
        pivots = triangles.diagonal(axis1=1, axis2=2)
        lost = ~(pivots[:, :-1] > 0).all(axis=1)
        triangles[lost] = np.eye(size + 1)
        log_det = np.where(lost, np.inf, reduced[:, -1] + 2 * np.log(pivots[:, :-1]).sum(axis=1))
        if not isinstance(noise, NoisePrior):
            log_det -= np.log(np.outer(noise, self.precision[self.precision > 0])).sum(axis=1)
        misfit = self.misfit(reduced)
        return Triangles(self.problem, noise, log_det, misfit, points, triangles, self.precision)

    @staticmethod
    def misfit(reduced: Array) -> Array:
        """The square of each triangle's last entry."""
        return reduced[:, -2] ** 2

    def at(self, points: Array) -> Triangles:
        return self.components(points, self.reduce(points))

    def log_density(self, components: Triangles) -> Array:
        """log p(y, node)."""
        own, _ = self.split(components.points)
        with np.errstate(all="ignore"):
            density = components.log_likelihood() + self.covariance.log_prior(own)
            if self.sigma_is_coordinate:
                density += self.log_sigma_prior(components.points[:, -1])
        return np.where(np.isfinite(density), density, -np.inf)

    def log_sigma_prior(self, log_sigma: Array) -> Array:
        """Per unit of log σ."""
        if isinstance(self.sigma, NoisePrior):
            return np.asarray(self.sigma.log_density(2 * log_sigma) + np.log(2))
        return np.asarray(log_variance_density(2 * log_sigma, self.sigma) + np.log(2))

    def evaluate(self, points: Array) -> tuple[Array, Array]:
        reduced = self.reduce(points)
        return self.log_density(self.components(points, reduced)), reduced
