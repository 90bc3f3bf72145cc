"""Linear regression under the reference prior, whose intervals are those of least squares.

Model:
          p(σ²) = 1/σ²
    p(β, level) = 1
              y ~ N(level + (X − center)β, σ²)

The prior is improper, so there is nothing to draw from it. For a prior predictive check use the
nig template, as in build(X, y, precision=0.01, a0=3, b0=2).

Reference: Gelman and others, Bayesian Data Analysis, third edition, section 14.2.
"""

import numpy as np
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
) -> pm.Model:
    """Row i has variance σ²/weights[i] and occurs counts[i] times."""
    with pm.Model(coords=coords) as model:
        data = Data(X, y, weights, counts, intercept)
        scales = Scales(data, standardize=False, b0=0)
        whiten = whiten_slopes(data, scales, sd=np.inf)

        sigma = noise_prior(a0=0, b0=0, guess=scales.variance)
        beta = pm.Flat("beta", dims="predictor", transform=whiten)
        level = level_prior(data, scales, sigma, mean=0, precision=0)

        mu = level + (data.X - data.center) @ beta
        pm.Normal("y", mu, sigma / data.root_weights, observed=data.y, shape=mu.shape, dims="row")
        repeat_rows(model["y"], counts)
        report_intercept(data, level, beta)
    return model
