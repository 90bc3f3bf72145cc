"""Linear regression under Zellner's g-prior, the prior for comparing sets of columns.

Model:
       σ² ~ InvGamma(a0, b0)
        g ~ InvGamma(1/2, n/2)
        β ~ N(0, g σ² (XᵀX)⁻¹)
    level ~ N(intercept_mean, σ²/intercept_precision)
        y ~ N(level + (X − center)β, σ²)

That is `g="jzs"`. It may also be "hyper-g" for p(g) = ½(1 + g)^(−3/2), "n" for the number of rows,
or a number. X is centred when there is an intercept. By default the level is flat and p(σ²) = 1/σ².

With proper priors, for a prior predictive check:

    model = build(X, y, g="n", intercept_mean=0, intercept_precision=0.01, a0=3, b0=2)
    pm.sample_prior_predictive(model=model)

Reference: Liang, Paulo, Molina, Clyde and Berger (2008), JASA 103.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from linzoo.models.parts import (
    Data,
    Scales,
    Whitening,
    level_prior,
    noise_prior,
    repeat_rows,
    report_intercept,
)


def build(
    X: ArrayLike,
    y: ArrayLike,
    *,
    intercept: bool = True,
    weights: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    coords: dict[str, list[str]] | None = None,
    g: float | str = "jzs",
    intercept_mean: float = 0.0,
    intercept_precision: float = 0.0,
    a0: float = 0.0,
    b0: float = 0.0,
) -> pm.Model:
    """Row i has variance σ²/weights[i] and occurs counts[i] times."""
    with pm.Model(coords=coords) as model:
        data = Data(X, y, weights, counts, intercept)
        scales = Scales(data, standardize=False, b0=b0)
        whiten = Whitening(np.eye(len(data.center)) / np.sqrt(scales.variance))

        sigma = noise_prior(a0, b0, guess=scales.variance)
        if g == "jzs":
            g = pm.InverseGamma("g", 0.5, data.n_rows / 2)
        elif g == "hyper-g":
            g = pm.Deterministic("g", pm.Pareto("one_plus_g", 0.5, 1) - 1)
        else:
            g = data.n_rows if g == "n" else float(g)
        # These are the slopes of orthonormal columns, for which XᵀX is the identity.
        slopes = pm.Normal("slopes", 0, sigma * pt.sqrt(g), dims="predictor", transform=whiten)
        beta = pm.Deterministic("beta", pt.dot(inverse_root(data), slopes), dims="predictor")
        level = level_prior(data, scales, sigma, intercept_mean, intercept_precision)

        mu = level + (data.X - data.center) @ beta
        pm.Normal("y", mu, sigma / data.root_weights, observed=data.y, shape=mu.shape, dims="row")
        repeat_rows(model["y"], counts)
        report_intercept(data, level, beta)
    return model


def inverse_root(data: Any) -> Any:
    """The triangular matrix A for which A @ A.T is (XᵀX)⁻¹. Fixing the signs makes it unique."""
    weighted = (data.X.get_value() - data.center) * np.sqrt(data.mass)[:, None]
    root = np.linalg.qr(weighted, mode="r")
    return np.linalg.inv(root * np.sign(root.diagonal())[:, None])
