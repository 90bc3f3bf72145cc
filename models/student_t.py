"""Linear regression with Student-t noise, which outliers cannot drag.

Model:
       σ² ~ InvGamma(a0, b0)
    ν − 2 ~ Gamma(2, rate 0.1), unless `nu` fixes it
      θ_j ~ N(mean_j, sd_j²)
        y ~ t(ν, Xθ, σ)

θ is the coefficients of the columns as given, intercept first, and an infinite sd is flat. The
default a0 = b0 = 0 is p(σ²) = 1/σ². In their place, `sigma` may be a known number, or a frozen
scipy.stats halfnorm, halfcauchy, expon, gamma, invgamma or lognorm.

With proper priors, for a prior predictive check:

    model = build(X, y, mean=0, sd=10, sigma=scipy.stats.halfnorm(scale=5))
    pm.sample_prior_predictive(model=model)

A cluster of outliers can give the posterior two modes, and a chain seldom crosses between them.

Reference: Lange, Little and Taylor (1989), Robust statistical modeling using the t distribution.
"""

from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from linzoo.models.parts import (
    Data,
    Scales,
    given_sigma,
    noise_prior,
    partly_flat_normal,
    repeat_rows,
    split_coefficients,
    whiten_coefficients,
)


def build(
    X: ArrayLike,
    y: ArrayLike,
    *,
    intercept: bool = True,
    weights: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    coords: dict[str, list[str]] | None = None,
    nu: float | None = None,
    mean: ArrayLike = 0.0,
    sd: ArrayLike = np.inf,
    sigma: Any = None,
    a0: float = 0.0,
    b0: float = 0.0,
) -> pm.Model:
    """Row i has the scale σ/√weights[i] and occurs counts[i] times."""
    with pm.Model(coords=coords) as model:
        data = Data(X, y, weights, counts, intercept)
        mean = np.full(data.n_coefficients, mean, dtype=float)
        sd = np.full(data.n_coefficients, sd, dtype=float)
        scales = Scales(data, standardize=False, b0=b0)
        whiten = whiten_coefficients(data, scales, sd)

        sigma = noise_prior(a0, b0, guess=scales.variance) if sigma is None else given_sigma(sigma)
        if nu is None:
            nu = pm.Deterministic("nu", 2 + pm.Gamma("nu_excess", alpha=2, beta=0.1))
        if np.isfinite(sd).all():
            coefficients = pm.Normal("coefficients", mean, sd, transform=whiten)
        else:
            coefficients = partly_flat_normal(mean, sd, whiten)
        level, beta = split_coefficients(data, coefficients)

        mu, scale = level + data.X @ beta, sigma / data.root_weights
        pm.StudentT("y", nu=nu, mu=mu, sigma=scale, observed=data.y, shape=mu.shape, dims="row")
        repeat_rows(model["y"], counts)
    return model
