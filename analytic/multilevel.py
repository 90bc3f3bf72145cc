"""Group effects: intercepts and slopes that vary by the levels of some factors.

Model:
    y ~ N(Xθ + Σ Z u, σ²),    u ~ N(0, σ² T R T) in each level of each factor
    T = diag(τ),    τ_j ~ HalfCauchy(scale),    R ~ LKJ(eta),    θ_j ~ N(mean_j, sd_j²)

Parameterisation:
    The prior on u is for standardised columns of Z, and results are in the data's units. An
    infinite sd is flat. `sigma` is a known number or a frozen SciPy distribution; with None,
    σ² ~ InvGamma(a0, b0).

Result:
    Given τ and R the effects integrate out, which leaves y ~ N(Xθ, σ² V) with V = I + Σ Z TRT Zᵀ:
    generalised least squares. That is conjugate, and with flat coefficients its likelihood is the
    one that REML maximises. What remains is an integral over τ and R, done on a grid in one or two
    dimensions and by importance sampling in more.

Reference:
    Bates, Mächler, Bolker and Walker (2015), Fitting linear mixed-effects models using lme4.
"""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from linzoo.analytic.numerics.errors import NoPosteriorError
from linzoo.analytic.numerics.generalised.regression import Regression
from linzoo.analytic.numerics.groups.posterior import WithGroups
from linzoo.analytic.numerics.groups.scaling import Beliefs
from linzoo.analytic.numerics.groups.variances import GroupVariances
from linzoo.analytic.numerics.posterior.mixture import Posterior
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.problem.noise_prior import CURE, NoisePrior
from linzoo.analytic.numerics.problem.precision import per_coefficient
from linzoo.analytic.numerics.summary import Summary
from linzoo.analytic.numerics.summary.levels import LevelSummary

TOO_STRONG = (
    "a factor's effects may be so many times σ that rounding hides the rest. Move that factor "
    "among the population's terms, as C(g), or check the priors' units."
)
# Crossed factors' sds keep their digits up to about this many times σ.
WIDEST_CROSSED_SCALE = 1e4


def posterior(
    summary: Summary,
    *,
    intercept: bool = True,
    scale: float = 1.0,
    eta: float = 1.0,
    mean: ArrayLike = 0.0,
    sd: ArrayLike = np.inf,
    sigma: Any = None,
    a0: float = 0.0,
    b0: float = 0.0,
    simulation: Simulation | None = None,
) -> Posterior:
    """`summary` comes from `summarise(X, y, groups=...)`."""
    for factor in summary.groups.factors if summary.groups else ():
        _require_replication(factor, known_sigma=isinstance(sigma, Real))
    noise, size = NoisePrior(a0, b0) if sigma is None else sigma, summary.columns + intercept
    held = np.zeros(0 if intercept else 1)
    means = np.append(held, per_coefficient("mean", mean, size))
    sds = np.append(held, per_coefficient("sd", sd, size))
    variances = GroupVariances(summary, scale, eta, Beliefs(means, sds, noise))
    regression = Regression.of(summary, intercept, variances, mean, sd, noise)
    try:
        return WithGroups(regression, simulation or Simulation())
    except NoPosteriorError:
        raise NoPosteriorError(_why_not(summary, noise, scale)) from None


def _why_not(summary: Summary, noise: Any, scale: float) -> str:
    """The nodes met a place where the density cannot be computed, and there was mass in it."""
    crossed = summary.groups is not None and len(summary.groups.factors) > 1
    if crossed and scale > WIDEST_CROSSED_SCALE:
        return (
            f"The posterior cannot be computed with scale={scale:g}. A factor with few levels "
            "leaves its sd to the prior, which then reaches so many times σ that rounding hides "
            "the rest. Use a scale of 1000 or less, or move that factor among the population's "
            "terms, as C(g)."
        )
    if not isinstance(noise, NoisePrior) or noise.b0 > 0:
        return f"The posterior cannot be computed: {TOO_STRONG}"
    reason = (
        "There is no posterior: the columns and group effects fit the response exactly, or so "
        f"nearly that rounding hides the noise, and σ collapses to zero. {CURE}"
    )
    if crossed:
        reason += f" Or else {TOO_STRONG}"
    return reason


def _require_replication(factor: LevelSummary, known_sigma: bool) -> None:
    name = factor.grouping.name
    if len(factor.levels) == 1:
        raise NoPosteriorError(
            f"{name!r} has only one level, {factor.levels[0]!r}, so nothing shows how its levels "
            "vary. Remove its group term."
        )
    if factor.counts.max() <= 1 and not known_sigma:
        raise NoPosteriorError(
            f"Each level of {name!r} has one row, so its effects cannot be told from the noise. "
            "Remove its group term, or give a known sigma=, as in a meta-analysis."
        )
