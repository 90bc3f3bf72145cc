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
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from linzoo.models.parts import Data, Scales, repeat_rows, report_intercept, whiten_slopes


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
        whiten = whiten_slopes(data, Scales(data, standardize=False, b0=0), sd=np.inf)

        variance = pm.HalfFlat("variance")
        pm.Potential("variance_prior", -pt.log(variance))
        sigma = pm.Deterministic("sigma", pt.sqrt(variance))
        beta = pm.Flat("beta", dims="predictor", transform=whiten)
        # The level at the column means is far less correlated with beta than the intercept is.
        level = pm.Flat("level") if intercept else 0

        mu = level + (data.X - data.center) @ beta
        pm.Normal("y", mu, sigma / data.root_weights, observed=data.y, shape=mu.shape, dims="row")
        repeat_rows(model["y"], counts)
        report_intercept(data, level, beta)
    return model
