"""What a prior with one scale per coefficient must supply."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.solvers.gibbs import kernels


@dataclass(frozen=True, eq=False)
class ScaleMixture:
    """γ_j ~ N(0, σ² · shared · local_j), with independent local variances.

    The three compiled functions take `parameters` last, or last but for the generator.

    Attributes:
        update_local: redraws `local` in place, given γ²/(σ² · shared).
        local_density: the log density of log local_j.
        shared_density: the log density of log shared.
        coefficient_density: the log density of γ_j/(σ √shared), with local_j integrated out.
        name, power: the hyperparameter that users see is shared ** power.
        fixed: shared, if it is not learned.
        scale_by_noise: if false, σ² drops out of the prior, and `fixed` must be set.
        shared_tail: the rate at which shared_density decays upwards.
        local_tail: the tail index of coefficient_density.
        knee: where shared_density bends.
    """

    update_local: Callable[[Array, Array, Array, np.random.Generator], None]
    local_density: Callable[[float, Array], float]
    shared_density: Callable[[float, Array], float]
    coefficient_density: Callable[[Array], Array]
    parameters: Array
    name: str
    power: float
    shared_tail: float
    local_tail: float
    knee: float
    fixed: float | None = None
    scale_by_noise: bool = True

    @property
    def learned(self) -> bool:
        return self.fixed is None

    @property
    def tie(self) -> float:
        """σ² times the variance ratio `shared`, if the prior fixes that product; otherwise zero."""
        return 0.0 if self.scale_by_noise or self.fixed is None else self.fixed

    def require_posterior(self, problem: Problem, noise: NoisePrior) -> None:
        if self.tie:
            noise.require_unscaled_posterior(problem)
        else:
            noise.require_posterior(problem, self.shared_tail)

    def log_local(self, log_local: Array) -> Array:
        return self._evaluate(self.local_density, log_local)

    def log_shared(self, log_shared: Array) -> Array:
        return self._evaluate(self.shared_density, log_shared)

    def _evaluate(self, density: Callable[[float, Array], float], points: Array) -> Array:
        flat = np.array(points, dtype=float).ravel()
        return kernels.evaluate(density, flat, self.parameters).reshape(points.shape)


@kernels.compiled(kernels.DENSITY)
def half_cauchy_density(log_square: float, parameters: Array) -> float:
    """The log density of log x², for x ~ HalfCauchy(1)."""
    size = abs(log_square)
    return -size / 2 - math.log1p(math.exp(-size)) - math.log(math.pi)


@kernels.compiled(kernels.DENSITY)
def tau_density(log_square: float, parameters: Array) -> float:
    """The log density of log τ², for τ ~ HalfCauchy(parameters[0])."""
    return half_cauchy_density(log_square - 2 * math.log(parameters[0]), parameters)
