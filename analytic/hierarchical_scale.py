"""A learned scale for each slope.

Model:
    y ~ N(intercept + Xβ, σ²),    β_j ~ N(0, σ² s_j²),    σ² ~ InvGamma(a0, b0)
    s_j² ~ InvGamma(df/2, df τ²/2),    τ ~ HalfCauchy(scale)

Parameterisation:
    Each slope is Student-t with `df` degrees of freedom and scale στ. As `df` grows the scales
    pool, and the model becomes ridge regression with λ = 1/τ².

Result:
    Given the scales the model is conjugate, and given β each s_j² is inverse-gamma, so Gibbs
    sampling alternates the two.

Reference:
    Tipping (2001), Journal of Machine Learning Research 1, for one scale per coefficient.
"""

import math
from functools import partial

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.compiling import compiled
from linzoo.analytic.numerics.maths import student
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.reduction import shrinkage_problem
from linzoo.analytic.numerics.solvers.gibbs.posterior import Gibbs
from linzoo.analytic.numerics.solvers.gibbs.scale_mixture import (
    DENSITY,
    DRAW,
    UPDATE,
    ScaleMixture,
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
    df: float = 3.0,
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
        _local_density,
        tau_density,
        coefficient_density=partial(_coefficient_density, df=df),
        parameters=np.array([scale, df, df / 2 * math.log(df / 2) - math.lgamma(df / 2)]),
        name="tau",
        power=0.5,
        shared_tail=0.5,
        local_tail=df,
        typical_log_shared=2 * math.log(scale),
    )
    if sampling_free:
        return on_orthogonal_columns(problem, NoisePrior(a0, b0), prior)
    return Gibbs.run(problem, NoisePrior(a0, b0), prior, simulation)


@compiled(UPDATE)
def _update(squares: Array, local: Array, parameters: Array, rng: np.random.Generator) -> None:
    """local = s²/τ² ~ InvGamma((df + 1)/2, (df + u²)/2)."""
    df = parameters[1]
    for j in range(len(local)):
        local[j] = (df + squares[j]) / (2 * rng.standard_gamma((df + 1) / 2))


@compiled(DRAW)
def _draw(parameters: Array, rng: np.random.Generator) -> float:
    df = float(parameters[1])
    return df / (2 * rng.standard_gamma(df / 2))


@compiled(DENSITY)
def _local_density(log_local: float, parameters: Array) -> float:
    """local ~ InvGamma(df/2, df/2), whose log constant is the last parameter."""
    return float(parameters[2] - parameters[1] / 2 * (log_local + math.exp(-log_local)))


def _coefficient_density(u: Array, df: float) -> Array:
    return student.log_density(u * u, df)
