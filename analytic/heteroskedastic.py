"""Noise whose spread changes with some columns.

Model:
    y_i ~ N(x_iᵀθ, σ² exp(2 z_iᵀγ)/w_i),    γ_j ~ N(0, scale²),    θ_j ~ N(mean_j, sd_j²)

Parameterisation:
    z is the spread columns, centred and of unit sd over the observations: with their counts, and
    without their weights. So σ is the sd at those columns' means. `log_sd` is γ per unit of each
    column. An infinite sd is flat. `sigma` is a known number or a frozen SciPy distribution; with
    None, σ² ~ InvGamma(a0, b0).

Result:
    Given γ this is weighted least squares, which is conjugate. What remains is an integral over γ,
    done on a grid in one or two dimensions and by importance sampling in more.

Reference:
    Harvey (1976), Estimating regression models with multiplicative heteroscedasticity.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from linzoo.analytic.numerics.errors import NoPosteriorError, warn
from linzoo.analytic.numerics.generalised.regression import Regression
from linzoo.analytic.numerics.posterior.mixture import Posterior
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.spread.posterior import WithSpread
from linzoo.analytic.numerics.spread.variances import RowVariances
from linzoo.analytic.numerics.summary import Summary


def posterior(
    summary: Summary,
    *,
    intercept: bool = True,
    spread: str | None = None,
    scale: float = 1.0,
    mean: ArrayLike = 0.0,
    sd: ArrayLike = np.inf,
    sigma: Any = None,
    a0: float = 0.0,
    b0: float = 0.0,
    simulation: Simulation | None = None,
) -> Posterior:
    """`summary.rows` holds the rows, with the columns of any `spread` terms. Else X's serve."""
    if spread is not None and summary.rows is not None and summary.rows.spread is None:
        raise ValueError(f"The rows do not hold the columns of spread={spread!r}.")
    simulation = simulation or Simulation()
    noise = NoisePrior(a0, b0) if sigma is None else sigma
    if simulation.saved:
        variances = RowVariances.restored(simulation.saved, summary, intercept, scale)
        return WithSpread(Regression.of(summary, intercept, variances, mean, sd, noise), simulation)

    variances = RowVariances.of(summary, intercept, scale)
    regression = Regression.of(summary, intercept, variances, mean, sd, noise)
    variances.require_no_ties()
    try:
        solved = WithSpread(regression, simulation)
    except NoPosteriorError:
        if variances.exact_levels:
            raise variances.exact_levels[0].error() from None
        raise NoPosteriorError(
            "The posterior puts the sd of some rows below their last digits: the columns fit "
            "them exactly or nearly so, or else a wild response dwarfs them. Look for a code that "
            "stands for a missing value. Otherwise give fewer spread= terms, or a smaller scale."
        ) from None
    _warn_of_missing_sds(solved)
    return solved


def _warn_of_missing_sds(solved: WithSpread) -> None:
    if solved.tails.noise > 2 and solved.tails.coefficients_beyond.any():
        names = ("Intercept", *solved.problem.summary.column_names)[-solved.size :]
        listed = ", ".join(repr(names[k]) for k in np.flatnonzero(solved.tails.coefficients_beyond))
        warn(
            f"Too few rows show the spread for the sd of {listed} to be computed, so it is given "
            "as inf; the intervals hold. Merge small levels, or give fewer spread= terms."
        )
