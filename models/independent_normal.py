"""Linear regression with normal priors that do not depend on σ.

Model:
     σ² ~ InvGamma(a0, b0)
    θ_j ~ N(mean_j, sd_j²)
      y ~ N(Xθ, σ²)

θ is the coefficients of the columns as given, intercept first, and an infinite sd is flat. The
default a0 = b0 = 0 is p(σ²) = 1/σ². In their place, `sigma` may be a known number, or a frozen
scipy.stats halfnorm, halfcauchy, expon, gamma, invgamma or lognorm.

With proper priors, for a prior predictive check:

    model = build(X, y, mean=0, sd=10, sigma=scipy.stats.halfnorm(scale=5))
    pm.sample_prior_predictive(model=model)

Reference: Hoff, A First Course in Bayesian Statistical Methods, section 9.2.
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
    mean: ArrayLike = 0.0,
    sd: ArrayLike,
    sigma: Any = None,
    a0: float = 0.0,
    b0: float = 0.0,
) -> pm.Model:
    """Row i has variance σ²/weights[i] and occurs counts[i] times."""
    with pm.Model(coords=coords) as model:
        data = Data(X, y, weights, counts, intercept)
        mean = np.full(data.n_coefficients, mean, dtype=float)
        sd = np.full(data.n_coefficients, sd, dtype=float)
        scales = Scales(data, standardize=False, b0=b0)
        whiten = whiten_coefficients(data, scales, sd)

        sigma = noise_prior(a0, b0, guess=scales.variance) if sigma is None else given_sigma(sigma)
        if np.isfinite(sd).all():
            coefficients = pm.Normal("coefficients", mean, sd, transform=whiten)
        else:
            coefficients = partly_flat_normal(mean, sd, whiten)
        level, beta = split_coefficients(data, coefficients)

        mu = level + data.X @ beta
        pm.Normal("y", mu, sigma / data.root_weights, observed=data.y, shape=mu.shape, dims="row")
        repeat_rows(model["y"], counts)
    return model
