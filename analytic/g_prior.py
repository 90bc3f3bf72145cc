"""Zellner's g-prior: the prior for comparing sets of columns.

Model:
    y ~ N(intercept + Xβ, σ²),    β ~ N(0, g σ² (XᵀX)⁻¹),    σ² ~ InvGamma(a0, b0)

Parameterisation:
    X is centred when there is an intercept. `g` is a number, "n" for the number of rows, "jzs"
    for g ~ InvGamma(1/2, n/2), or "hyper-g" for p(g) = ½(1 + g)^(−3/2).

Result:
    Given g the slopes are least squares times g/(1 + g). With the default prior on σ, the Bayes
    factor against the intercept alone is (1 + g)^((n − 1 − d)/2) / (1 + g(1 − R²))^((n − 1)/2).
    An unknown g is integrated out by quadrature over log g.

Reference:
    Liang, Paulo, Molina, Clyde and Berger (2008), JASA 103.
"""

from functools import partial
from typing import Literal

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.posterior.mixture import Posterior
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.reduction import g_prior_problem
from linzoo.analytic.numerics.solvers.conjugate import Conjugate
from linzoo.analytic.numerics.solvers.grid import OneScale, ScalePrior, knees
from linzoo.analytic.numerics.summary import Summary

type G = float | Literal["n", "jzs", "hyper-g"]


def posterior(
    summary: Summary,
    *,
    intercept: bool = True,
    g: G = "jzs",
    intercept_mean: float = 0.0,
    intercept_precision: float = 0.0,
    a0: float = 0.0,
    b0: float = 0.0,
) -> Posterior:
    problem = g_prior_problem(summary, intercept, intercept_mean, intercept_precision)
    noise, prior = NoisePrior(a0, b0), prior_on_g(g, summary.count)
    if isinstance(prior, ScalePrior):
        noise.require_posterior(problem, tail=0.5)
        return OneScale(problem, noise, prior, knees(problem, noise))
    noise.require_posterior(problem)
    return Conjugate(problem, noise, penalty=1 / prior)


def prior_on_g(g: G, rows: float) -> ScalePrior | float:
    """g itself, or the prior on t = −log g."""
    if g == "jzs":
        return ScalePrior("g", -1.0, partial(_jzs, rows=rows), knee=-np.log(rows))
    if g == "hyper-g":
        return ScalePrior("g", -1.0, _hyper_g, knee=0.0)
    return rows if g == "n" else g


def _jzs(t: Array, rows: float) -> Array:
    density: Array = (np.log(rows / (2 * np.pi)) + t - rows * np.exp(t)) / 2
    return density


def _hyper_g(t: Array) -> Array:
    density: Array = np.log(0.5) - t - 1.5 * np.logaddexp(0.0, -t)
    return density
