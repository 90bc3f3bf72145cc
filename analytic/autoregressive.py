"""Errors that carry over from each row to the next.

Model:
    y_t = x_tᵀθ + e_t,    e_t ~ N(ρ e_(t−1), σ²),    (1 + ρ)/2 ~ Beta(2, 2),
    θ_j ~ N(mean_j, sd_j²)

Parameterisation:
    σ is the sd of an innovation. The series is stationary, so the first error has the variance
    σ²/(1 − ρ²). A number for `rho` fixes it. An infinite sd is flat. `sigma` is a known number or a
    frozen SciPy distribution; with None, σ² ~ InvGamma(a0, b0).

Result:
    Given ρ, taking ρᵏ times each row from the row k times later leaves independent errors, which
    is conjugate. What remains is an integral over atanh ρ, done on a grid.

Reference:
    Zellner and Tiao (1964), Bayesian analysis of the regression model with autocorrelated errors.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from linzoo.analytic.numerics.errors import NoPosteriorError
from linzoo.analytic.numerics.generalised.regression import Regression
from linzoo.analytic.numerics.posterior.mixture import Posterior
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.series.autocorrelation import Autocorrelation
from linzoo.analytic.numerics.series.posterior import InTimeOrder
from linzoo.analytic.numerics.series.steps import Steps
from linzoo.analytic.numerics.summary import Summary


def posterior(
    summary: Summary,
    *,
    intercept: bool = True,
    rho: float | None = None,
    mean: ArrayLike = 0.0,
    sd: ArrayLike = np.inf,
    sigma: Any = None,
    a0: float = 0.0,
    b0: float = 0.0,
    simulation: Simulation | None = None,
) -> Posterior:
    """`summary.rows` holds the rows. If they have no times, each follows the one before."""
    simulation = simulation or Simulation()
    if simulation.saved:
        steps = Steps.restored(simulation.saved, summary.count, summary.columns)
        covariance = Autocorrelation(steps, summary, intercept, rho)
    else:
        covariance = Autocorrelation.of(summary, intercept, rho)
    noise = NoisePrior(a0, b0) if sigma is None else sigma
    regression = Regression.of(summary, intercept, covariance, mean, sd, noise)
    try:
        return InTimeOrder(regression, simulation)
    except NoPosteriorError:
        if rho is not None:
            raise
        raise NoPosteriorError(
            "The posterior puts rho at 1 or −1, to the last digit: the errors are one constant, or "
            "alternate in sign, with next to no noise. Add an intercept or an alternating column "
            "with room in its prior, or give rho= a number."
        ) from None
