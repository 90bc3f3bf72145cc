"""Components with no spread of their own, and which moments their mixture has."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices
from linzoo.analytic.numerics.posterior.components import Components
from linzoo.analytic.numerics.posterior.simulation import State
from linzoo.analytic.numerics.posterior.tails import Tails
from linzoo.analytic.numerics.problem.standard_form import Problem

# A sum that is less than this share of its terms' sizes is zero, but for rounding.
CANCELS = 1e-8


@dataclass(frozen=True, eq=False)
class Points(Components):
    """Each is one value of θ and σ. All of its density is in its weight, so its own is one."""

    coefficients: Array

    @classmethod
    def at(cls, problem: Problem, coefficients: Array, sigma: Array) -> Self:
        return cls(problem, sigma**2, np.zeros(len(sigma)), np.zeros(len(sigma)), coefficients)

    def log_likelihood(self) -> Array:
        return np.zeros(len(self))

    def log_density(self, coefficients: Array, sigma: Array | None) -> Array:
        return np.zeros(len(self))

    def take(self, which: Indices | slice) -> Self:
        fields = ("noise", "log_det", "misfit", "coefficients")
        return replace(self, **{name: getattr(self, name)[which] for name in fields})

    def means(self) -> Array:
        return self.coefficients

    def prior_variances(self) -> Array:
        return np.zeros((len(self), 1))

    def project(self, rows: Array) -> tuple[Array, Array]:
        return rows @ self.coefficients.T, np.zeros((len(rows), len(self)))

    def matrices(self, rows: Array) -> Array:
        return np.zeros((len(self), len(rows), len(rows)))

    def _covariance_root(self, weights: Array) -> Array:
        between = (self.coefficients - self.mean(weights)) * np.sqrt(weights)[:, None]
        return np.linalg.qr(between, "r").T

    def draw(self, sigma: Array, rng: np.random.Generator) -> Array:
        return self.coefficients


@dataclass(frozen=True, kw_only=True)
class PointTails(Tails):
    """Along each of the `directions` of θ (rows), moments exist below its entry in `indices`.

    Attributes:
        response: the index of a new row's noise.
    """

    response: float
    directions: Array
    indices: Array

    def of_coefficients(self, components: Components) -> Array:
        return self.of_axes()

    def of_axes(self) -> Array:
        return np.where(self.directions.T != 0, self.indices, np.inf).min(axis=1, initial=np.inf)

    def of_rows(self, components: Components, pulled: Array, flat_variance: Array) -> Array:
        sizes = np.abs(pulled) @ np.abs(self.directions.T)
        touched = np.abs(pulled @ self.directions.T) > CANCELS * sizes
        lowest = np.where(touched, self.indices, np.inf).min(axis=1, initial=np.inf)
        return np.where(flat_variance > 0, np.minimum(lowest, self.response), lowest)

    def all_alike(self, components: Components) -> bool:
        return False

    def state(self) -> State:
        indices = np.append([self.noise, self.response], self.indices)
        return {"tail_directions": self.directions, "tail_indices": indices}

    @classmethod
    def restored(cls, state: State, size: int) -> Self:
        indices = np.asarray(state["tail_indices"], float)
        directions = np.asarray(state["tail_directions"], float).reshape(len(indices) - 2, size)
        return cls(indices[0], response=indices[1], directions=directions, indices=indices[2:])
