"""Linear regression under the reference prior.

Model:
    y ~ N(intercept + Xβ, σ²),    p(intercept, β, σ²) = 1/σ²

The prior is improper, so there is nothing to draw from it. For a prior predictive check use the
nig template, as in build(X, y, precision=0.01, a0=3, b0=2).

Reference: Gelman and others, Bayesian Data Analysis, third edition, section 14.2.
"""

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
) -> pm.Model:
    """Row i has variance σ²/weights[i] and occurs counts[i] times."""
    X, y = np.asarray(X, dtype=float), np.asarray(y, dtype=float)
    repeats = np.broadcast_to(1.0 if counts is None else counts, len(y))
    mass = repeats * np.asarray(1.0 if weights is None else weights)
    center = intercept * np.average(X, axis=0, weights=mass)

    with pm.Model(coords={"predictor": range(X.shape[1]), **(coords or {})}) as model:
        X_data = pm.Data("X", X, dims=("row", "predictor"))
        y_data = pm.Data("y_data", y, dims="row")

        variance = pm.HalfFlat("variance")
        pm.Potential("variance_prior", -pt.log(variance))
        sigma = pm.Deterministic("sigma", pt.sqrt(variance))

        beta = pm.Flat("beta", dims="predictor")
        mu = (X_data - center) @ beta
        if intercept:
            # The level at the column means is far less correlated with beta than the intercept.
            level = pm.Flat("level")
            pm.Deterministic("intercept", level - pt.dot(center, beta))
            mu += level

        noise = sigma
        if weights is not None:
            noise = sigma / pt.sqrt(pm.Data("weights", np.asarray(weights, float), dims="row"))
        pm.Normal("y", mu, noise, observed=y_data, shape=mu.shape, dims="row")
        if counts is not None:
            # PyMC's pointwise log likelihood leaves this out. For az.loo, repeat the rows instead.
            extra = np.asarray(counts, float) - 1
            pm.Potential("repeated_rows", extra * pm.logp(pm.Normal.dist(mu, noise), y_data))
    return model
