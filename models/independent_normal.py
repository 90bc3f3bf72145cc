"""Linear regression with normal priors that do not depend on σ.

Model:
    y ~ N(Xθ, σ²),    θ_j ~ N(mean_j, sd_j²)

θ is the coefficients of the columns as given, intercept first, and an infinite sd is flat.
`sigma` is a known number, or a frozen scipy.stats halfnorm, halfcauchy, expon, gamma, invgamma or
lognorm. With None, σ² ~ InvGamma(a0, b0), and the default a0 = b0 = 0 is p(σ²) = 1/σ².

With proper priors, for a prior predictive check:

    model = build(X, y, mean=0, sd=10, sigma=scipy.stats.halfnorm(scale=5))
    pm.sample_prior_predictive(model=model)

Reference: Hoff, A First Course in Bayesian Statistical Methods, section 9.2.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike


def build(
    X: ArrayLike,
    y: ArrayLike,
    *,
    intercept: bool = True,
    weights: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    coords: dict[str, list[str]] | None = None,
    mean: ArrayLike = 0.0,
    sd: ArrayLike,
    sigma: Any = None,
    a0: float = 0.0,
    b0: float = 0.0,
) -> pm.Model:
    """Row i has variance σ²/weights[i] and occurs counts[i] times."""
    X, y = np.asarray(X, dtype=float), np.asarray(y, dtype=float)
    size = X.shape[1] + intercept
    mean, sd = np.full(size, mean, dtype=float), np.full(size, sd, dtype=float)

    with pm.Model(coords={"predictor": range(X.shape[1]), **(coords or {})}) as model:
        X_data = pm.Data("X", X, dims=("row", "predictor"))
        y_data = pm.Data("y_data", y, dims="row")

        if hasattr(sigma, "dist"):
            sigma = sigma_from_scipy(sigma)
        elif sigma is not None:
            sigma = pm.Deterministic("sigma", pt.constant(float(sigma)))
        else:
            if a0 > 0 and b0 > 0:
                variance = pm.InverseGamma("variance", a0, b0)
            else:
                variance = pm.HalfFlat("variance")
                pm.Potential("variance_prior", -(a0 + 1) * pt.log(variance) - b0 / variance)
            sigma = pm.Deterministic("sigma", pt.sqrt(variance))

        proper = np.flatnonzero(np.isfinite(sd))
        if len(proper) == size:
            coefficients = pm.Normal("coefficients", mean, sd)
        else:
            coefficients = pm.Flat("coefficients", shape=size)
            prior = pm.Normal.dist(mean[proper], sd[proper])
            pm.Potential("coefficient_prior", pm.logp(prior, coefficients[proper]))

        beta = pm.Deterministic("beta", coefficients[int(intercept) :], dims="predictor")
        mu = X_data @ beta
        if intercept:
            mu += pm.Deterministic("intercept", coefficients[0])

        noise = sigma
        if weights is not None:
            noise = sigma / pt.sqrt(pm.Data("weights", np.asarray(weights, float), dims="row"))
        pm.Normal("y", mu, noise, observed=y_data, shape=mu.shape, dims="row")
        if counts is not None:
            # PyMC's pointwise log likelihood leaves this out. For az.loo, repeat the rows instead.
            extra = np.asarray(counts, float) - 1
            pm.Potential("repeated_rows", extra * pm.logp(pm.Normal.dist(mu, noise), y_data))
    return model


def sigma_from_scipy(frozen: Any) -> Any:
    """The same distribution in PyMC. SciPy's `loc` must be zero."""
    names = [*(frozen.dist.shapes or "").split(), "loc", "scale"]
    given = {"scale": 1.0, **dict(zip(names, frozen.args, strict=False)), **frozen.kwds}
    scale, shape = given["scale"], given.get(names[0])
    if given.get("loc", 0) != 0:
        raise ValueError("The prior on sigma must start at zero: give scale=, not loc.")
    match frozen.dist.name:
        case "halfnorm":
            return pm.HalfNormal("sigma", scale)
        case "halfcauchy":
            return pm.HalfCauchy("sigma", scale)
        case "expon":
            return pm.Exponential("sigma", scale=scale)
        case "gamma":
            return pm.Gamma("sigma", shape, 1 / scale)
        case "invgamma":
            return pm.InverseGamma("sigma", shape, scale)
        case "lognorm":
            return pm.LogNormal("sigma", np.log(scale), shape)
    raise ValueError(f"{frozen.dist.name} is not one of the supported priors on sigma.")
