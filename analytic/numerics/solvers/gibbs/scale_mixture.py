"""What a prior with one scale per coefficient must supply."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numba import types

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.compiling import compiled
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.standard_form import Problem

# The signatures of a prior's compiled functions. Being fixed, they let one sweep serve every prior.
REAL, VECTOR = types.float64, types.float64[::1]
GENERATOR = types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")
UPDATE = types.void(VECTOR, VECTOR, VECTOR, GENERATOR)
DRAW = REAL(VECTOR, GENERATOR)
DENSITY = REAL(REAL, VECTOR)

type Update = Callable[[Array, Array, Array, np.random.Generator], None]
type Draw = Callable[[Array, np.random.Generator], float]
type Density = Callable[[float, Array], float]


@dataclass(frozen=True, eq=False)
class ScaleMixture:
    """γ_j ~ N(0, σ² · shared · local_j), with independent local variances.

    The four compiled functions take `parameters` last, or last but for the generator.

    Attributes:
        update_local: moves `local` in place, keeping its distribution given γ²/(σ² · shared).
        draw_local: draws one local variance from its prior.
        local_density: the log density of log local_j.
        shared_density: the log density of log shared.
        coefficient_density: the log density of γ_j/(σ √shared), with local_j integrated out.
        name, power: the hyperparameter that users see is shared ** power.
        fixed: shared, if it is not learned.
        scale_by_noise: if false, σ² drops out of the prior, and `fixed` must be set.
        shared_tail: the rate at which shared_density decays upwards.
        local_tail: the tail index of coefficient_density.
        typical_log_shared: where shared_density peaks.
    """

    update_local: Update
    draw_local: Draw
    local_density: Density
    shared_density: Density
    coefficient_density: Callable[[Array], Array]
    parameters: Array
    name: str
    power: float
    shared_tail: float
    local_tail: float
    typical_log_shared: float
    fixed: float | None = None
    scale_by_noise: bool = True

    @property
    def learned(self) -> bool:
        return self.fixed is None

    @property
    def shared_varies(self) -> bool:
        """Whether shared is unknown: because it is learned, or because it stands for 1/σ²."""
        return self.learned or not self.scale_by_noise

    @property
    def unscaled_variance(self) -> float:
        """σ² · shared, which is fixed if the prior does not scale with σ; otherwise zero."""
        return 0.0 if self.scale_by_noise or self.fixed is None else self.fixed

    def require_posterior(self, problem: Problem, noise: NoisePrior) -> None:
        if self.unscaled_variance:
            noise.require_unscaled_posterior(problem)
        else:
            noise.require_posterior(problem, self.shared_tail)

    def log_local(self, log_local: Array) -> Array:
        return self._evaluate(self.local_density, log_local)

    def log_shared(self, log_shared: Array) -> Array:
        return self._evaluate(self.shared_density, log_shared)

    def log_density(self, noise: NoisePrior, log_local: Array, log_shared: Array) -> Array:
        """The prior of the scales that are free, per unit of each log variance."""
        total: Array = self.log_local(log_local).sum(axis=1)
        if self.unscaled_variance:
            return total + noise.log_density(np.log(self.unscaled_variance) - log_shared)
        return total + self.log_shared(log_shared) if self.learned else total

    def _evaluate(self, density: Density, points: Array) -> Array:
        flat = np.array(points, dtype=float).ravel()
        return _at_each(density, flat, self.parameters).reshape(points.shape)


@compiled(VECTOR(types.FunctionType(DENSITY), VECTOR, VECTOR))
def _at_each(density: Density, points: Array, parameters: Array) -> Array:
    values = np.empty(len(points))
    for k in range(len(points)):
        values[k] = density(points[k], parameters)
    return values


@compiled(DENSITY)
def half_cauchy_density(log_square: float, parameters: Array) -> float:
    """The log density of log x², for x ~ HalfCauchy(1)."""
    size = abs(log_square)
    return -size / 2 - math.log1p(math.exp(-size)) - math.log(math.pi)


@compiled(DENSITY)
def tau_density(log_square: float, parameters: Array) -> float:
    """The log density of log τ², for τ ~ HalfCauchy(parameters[0])."""
    return half_cauchy_density(log_square - 2 * math.log(parameters[0]), parameters)
