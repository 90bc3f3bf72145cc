"""Linear regression with a learned scale for each slope.

Model:
    y ~ N(intercept + Xβ, σ²),    β_j ~ N(0, σ² s_j²),    σ² ~ InvGamma(a0, b0)
    s_j² ~ InvGamma(df/2, df τ²/2),    τ ~ HalfCauchy(scale)

`slope_scale` is s.
With `standardize`, the prior applies to centred columns of unit sd; `intercept` and `beta` are in
the data's units either way. The intercept is flat, or at the column means is
N(intercept_mean, σ²/intercept_precision). The default a0 = b0 = 0 is p(σ²) = 1/σ².

With proper priors, for a prior predictive check:

    model = build(X, y, intercept_mean=0, intercept_precision=0.01, a0=3, b0=2)
    pm.sample_prior_predictive(model=model)

Reference: Tipping (2001), Journal of Machine Learning Research 1.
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
    df: float = 3.0,
    scale: float = 1.0,
    standardize: bool = True,
    intercept_mean: float = 0.0,
    intercept_precision: float = 0.0,
    a0: float = 0.0,
    b0: float = 0.0,
) -> pm.Model:
    """Row i has variance σ²/weights[i] and occurs counts[i] times."""
    X, y = np.asarray(X, dtype=float), np.asarray(y, dtype=float)
    repeats = np.broadcast_to(1.0 if counts is None else counts, len(y))
    mass = repeats * np.asarray(1.0 if weights is None else weights)
    center = intercept * (X[0] + np.average(X - X[0], axis=0, weights=mass))
    squares = mass @ (X - center) ** 2
    scaled = standardize & (squares > 0)
    spread = np.where(scaled, np.sqrt(squares / repeats.sum()), 1.0)
    y_center = intercept * np.average(y, weights=mass)
    rough = rough_variance(X - center, y - y_center, mass, repeats.sum(), b0)
    data_precision = np.where(scaled, repeats.sum(), squares) / rough

    with pm.Model(coords={"predictor": range(X.shape[1]), **(coords or {})}) as model:
        X_data = pm.Data("X", X, dims=("row", "predictor"))
        y_data = pm.Data("y_data", y, dims="row")

        if a0 > 0 and b0 > 0:
            variance = rough * pm.InverseGamma("relative", a0, b0 / rough)
        else:
            variance = rough * pm.HalfFlat("relative")
            log_prior = -(a0 + 1) * pt.log(variance) - b0 / variance
            pm.Potential("variance_prior", log_prior + np.log(rough))
        sigma = pm.Deterministic("sigma", pt.sqrt(variance))

        tau = pm.HalfCauchy("tau", scale)
        local = pm.InverseGamma("local", df / 2, df / 2, dims="predictor")
        slope_scale = pm.Deterministic("slope_scale", tau * pt.sqrt(local), dims="predictor")
        prior_scale = sigma * slope_scale

        # Sampling each slope in units of its rough posterior sd avoids the funnel, whether the
        # prior or the data dominate. The prior on beta is the same for any width.
        width = (prior_scale**-2 + data_precision) ** -0.5
        z = pm.Normal("z", 0, prior_scale / width, dims="predictor")
        beta = pm.Deterministic("beta", width * z / spread, dims="predictor")

        mu = (X_data - center) @ beta
        if intercept:
            if intercept_precision > 0:
                level = pm.Normal("level", intercept_mean, sigma / intercept_precision**0.5)
            else:
                level = y_center + pm.Flat("offset")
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


def rough_variance(X: Any, y: Any, mass: Any, rows: float, b0: float) -> float:
    """A guess at σ² from least squares. It only sets the sampler's units, never the prior."""
    spare = rows - X.shape[1] - 1
    if spare > 2:
        root = np.sqrt(mass)
        y, rows = y - X @ np.linalg.lstsq(X * root[:, None], y * root)[0], spare
    return float((mass @ y**2 + 2 * b0) / rows) or 1.0
