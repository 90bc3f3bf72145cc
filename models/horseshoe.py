"""The horseshoe: small effects are shrunk hard, and large ones left alone.

Model:
       σ² ~ InvGamma(a0, b0)
        τ ~ HalfCauchy(scale)
      s_j ~ HalfCauchy(τ)
      β_j ~ N(0, σ² s_j²)
    level ~ N(intercept_mean, σ²/intercept_precision)
        y ~ N(level + (X − center)β, σ²)

`slope_scale` is s, which is often written τ l with l_j ~ HalfCauchy(1).
With `standardize`, the prior on β applies to centred columns of unit sd; `intercept` and `beta`
are in the data's units either way. By default the level is flat and p(σ²) = 1/σ².

With proper priors, for a prior predictive check:

    model = build(X, y, intercept_mean=0, intercept_precision=0.01, a0=3, b0=2)
    pm.sample_prior_predictive(model=model)

Reference: Carvalho, Polson and Scott (2010), Biometrika 97.
"""

import pymc as pm
from numpy.typing import ArrayLike

from linzoo.models.parts import (
    Data,
    Scales,
    level_prior,
    noise_prior,
    repeat_rows,
    report_intercept,
    whiten_slopes,
)


def build(
    X: ArrayLike,
    y: ArrayLike,
    *,
    intercept: bool = True,
    weights: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    coords: dict[str, list[str]] | None = None,
    scale: float = 1.0,
    standardize: bool = True,
    intercept_mean: float = 0.0,
    intercept_precision: float = 0.0,
    a0: float = 0.0,
    b0: float = 0.0,
) -> pm.Model:
    """Row i has variance σ²/weights[i] and occurs counts[i] times."""
    with pm.Model(coords=coords) as model:
        data = Data(X, y, weights, counts, intercept)
        scales = Scales(data, standardize, b0)
        whiten = whiten_slopes(data, scales)

        sigma = noise_prior(a0, b0, guess=scales.variance)
        tau = pm.HalfCauchy("tau", scale)
        slope_scale = pm.HalfCauchy("slope_scale", tau, dims="predictor")
        slopes = pm.Normal("slopes", 0, sigma * slope_scale, dims="predictor", transform=whiten)
        beta = pm.Deterministic("beta", slopes / scales.spread, dims="predictor")
        level = level_prior(data, scales, sigma, intercept_mean, intercept_precision)

        mu = level + (data.X - data.center) @ beta
        pm.Normal("y", mu, sigma / data.root_weights, observed=data.y, shape=mu.shape, dims="row")
        repeat_rows(model["y"], counts)
        report_intercept(data, level, beta)
    return model
