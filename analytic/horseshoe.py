"""The horseshoe prior: small effects are shrunk hard, and large ones left alone.

Model:
    y ~ N(intercept + Xβ, σ²),    β_j ~ N(0, σ² τ² l_j²),    σ² ~ InvGamma(a0, b0)
    l_j ~ HalfCauchy(1),    τ ~ HalfCauchy(scale)

Result:
    Given the scales the model is conjugate. A half-Cauchy's square is inverse-gamma with an
    inverse-gamma scale, which makes each l_j's update two exponential draws.

Reference:
    Carvalho, Polson and Scott (2010), Biometrika 97; Makalic and Schmidt (2016), IEEE Signal
    Processing Letters 23, for the update.
"""

import math

import numpy as np
from scipy import special

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.compiling import compiled
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.reduction import shrinkage_problem
from linzoo.analytic.numerics.solvers.gibbs.posterior import Gibbs
from linzoo.analytic.numerics.solvers.gibbs.scale_mixture import (
    DRAW,
    UPDATE,
    ScaleMixture,
    half_cauchy_density,
    tau_density,
)
from linzoo.analytic.numerics.solvers.orthogonal.integration import (
    Orthogonal,
    on_orthogonal_columns,
)
from linzoo.analytic.numerics.summary import Summary


def posterior(
    summary: Summary,
    *,
    intercept: bool = True,
    scale: float = 1.0,
    standardize: bool = True,
    intercept_mean: float = 0.0,
    intercept_precision: float = 0.0,
    a0: float = 0.0,
    b0: float = 0.0,
    simulation: Simulation | None = None,
    sampling_free: bool = False,
) -> Gibbs | Orthogonal:
    """`sampling_free` gives the exact marginals instead, for orthogonal columns."""
    problem = shrinkage_problem(
        summary, intercept, standardize, intercept_mean, intercept_precision
    )
    prior = ScaleMixture(
        _update,
        _draw,
        half_cauchy_density,
        tau_density,
        _coefficient_density,
        parameters=np.array([scale], dtype=float),
        name="tau",
        power=0.5,
        shared_tail=0.5,
        local_tail=1.0,
        typical_log_shared=2 * math.log(scale),
    )
    if sampling_free:
        return on_orthogonal_columns(problem, NoisePrior(a0, b0), prior)
    return Gibbs.run(problem, NoisePrior(a0, b0), prior, simulation)


@compiled(UPDATE)
def _update(squares: Array, local: Array, parameters: Array, rng: np.random.Generator) -> None:
    """η = 1/l² has density ∝ exp(−η u²/2)/(1 + η). Repeating the pair of draws is cheap."""
    for j in range(len(local)):
        precision = 1 / local[j]
        for _ in range(3):
            auxiliary = rng.standard_exponential() / (1 + precision)
            precision = rng.standard_exponential() / (auxiliary + squares[j] / 2)
        local[j] = 1 / precision


@compiled(DRAW)
def _draw(parameters: Array, rng: np.random.Generator) -> float:
    """The ratio of two normals is Cauchy."""
    return (rng.standard_normal() / rng.standard_normal()) ** 2


def _coefficient_density(u: Array) -> Array:
    """exp(x) E₁(x)/√(2π³) at x = u²/2. The product is Tricomi's U(1, 1, x) where exp overflows."""
    x = u * u / 2
    near, product = x < 500, np.empty(x.shape)
    product[near] = np.exp(x[near]) * special.exp1(x[near])
    product[~near] = special.hyperu(1, 1, x[~near])
    density: Array = np.log(product) - math.log(2 * math.pi**3) / 2
    return density
