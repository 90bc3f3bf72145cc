"""The Bayesian lasso: a Laplace prior on every slope.

Model:
       σ² ~ InvGamma(a0, b0)
       λ² ~ Gamma(shape, rate)
      β_j ~ Laplace(0, σ/λ)
    level ~ N(intercept_mean, σ²/intercept_precision)
        y ~ N(level + (X − center)β, σ²)

`penalty` is λ, and giving one fixes it. With `scale_by_noise=False`, the Laplace's scale is 1/λ.
With `standardize`, the prior on β applies to centred columns of unit sd; `intercept` and `beta`
are in the data's units either way. By default the level is flat and p(σ²) = 1/σ².

With proper priors, for a prior predictive check:

    model = build(X, y, penalty=1, intercept_mean=0, intercept_precision=0.01, a0=3, b0=2)
    pm.sample_prior_predictive(model=model)

Reference: Park and Casella (2008), JASA 103.
"""

import pymc as pm
import pytensor.tensor as pt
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
    penalty: float | None = None,
    shape: float = 1.0,
    rate: float = 0.01,
    scale_by_noise: bool = True,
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
        if penalty is None:
            squared = pm.Gamma("squared", shape, rate)
            penalty = pm.Deterministic("penalty", pt.sqrt(squared))
        scale = (sigma if scale_by_noise else 1.0) / penalty
        slopes = pm.Laplace("slopes", 0, scale, dims="predictor", transform=whiten)
        beta = pm.Deterministic("beta", slopes / scales.spread, dims="predictor")
        level = level_prior(data, scales, sigma, intercept_mean, intercept_precision)

        mu = level + (data.X - data.center) @ beta
        pm.Normal("y", mu, sigma / data.root_weights, observed=data.y, shape=mu.shape, dims="row")
        repeat_rows(model["y"], counts)
        report_intercept(data, level, beta)
    return model
