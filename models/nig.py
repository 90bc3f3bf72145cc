"""Linear regression under the conjugate normal-inverse-gamma prior.

Model:
    y ~ N(Xθ, σ²),    θ ~ N(mean, σ² precision⁻¹),    σ² ~ InvGamma(a0, b0)

θ is the coefficients of the columns as given, intercept first. `precision` is a number, a vector
or a matrix, and zero is flat. The default a0 = b0 = 0 is p(σ²) = 1/σ².

With proper priors, for a prior predictive check:

    model = build(X, y, mean=0, precision=0.01, a0=3, b0=2)
    pm.sample_prior_predictive(model=model)

Reference: O'Hagan and Forster, Bayesian Inference, second edition, chapter 11.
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
    mean: ArrayLike = 0.0,
    precision: ArrayLike,
    a0: float = 0.0,
    b0: float = 0.0,
) -> pm.Model:
    """Row i has variance σ²/weights[i] and occurs counts[i] times."""
    X, y = np.asarray(X, dtype=float), np.asarray(y, dtype=float)
    size = X.shape[1] + intercept
    mean, precision = np.full(size, mean, dtype=float), np.asarray(precision, dtype=float)

    with pm.Model(coords={"predictor": range(X.shape[1]), **(coords or {})}) as model:
        X_data = pm.Data("X", X, dims=("row", "predictor"))
        y_data = pm.Data("y_data", y, dims="row")

        if a0 > 0 and b0 > 0:
            variance = pm.InverseGamma("variance", a0, b0)
        else:
            variance = pm.HalfFlat("variance")
            pm.Potential("variance_prior", -(a0 + 1) * pt.log(variance) - b0 / variance)
        sigma = pm.Deterministic("sigma", pt.sqrt(variance))

        if precision.ndim < 2 and np.all(precision > 0):
            coefficients = pm.Normal("coefficients", mean, sigma / np.sqrt(precision))
        else:
            matrix = precision if precision.ndim == 2 else np.diag(np.full(size, precision))
            unit = np.sqrt(matrix.diagonal()) + (matrix.diagonal() == 0)
            values, vectors = np.linalg.eigh(matrix / np.outer(unit, unit))
            # root @ root.T is the precision, with one column for each direction that is not flat.
            root = (unit[:, None] * vectors * np.sqrt(np.abs(values)))[:, values > 1e-12]
            if root.shape[1] == size:
                z = pm.Normal("z", 0, sigma, shape=size)
                coefficients = mean + np.linalg.inv(root.T) @ z
            else:
                coefficients = pm.Flat("coefficients", shape=size)
                whitened = pm.logp(pm.Normal.dist(0, sigma), (coefficients - mean) @ root)
                log_volume = np.log(np.abs(np.linalg.qr(root, mode="r").diagonal())).sum()
                pm.Potential("coefficient_prior", whitened.sum() + log_volume)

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
