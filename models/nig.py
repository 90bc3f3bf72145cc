"""Linear regression under the conjugate normal-inverse-gamma prior.

Model:
    σ² ~ InvGamma(a0, b0)
     θ ~ N(mean, σ² precision⁻¹)
     y ~ N(Xθ, σ²)

θ is the coefficients of the columns as given, intercept first. `precision` is a number, a vector
or a matrix, and zero is flat. The default a0 = b0 = 0 is p(σ²) = 1/σ².

With proper priors, for a prior predictive check:

    model = build(X, y, mean=0, precision=0.01, a0=3, b0=2)
    pm.sample_prior_predictive(model=model)

Reference: O'Hagan and Forster, Bayesian Inference, second edition, chapter 11.
"""

from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from linzoo.models.parts import (
    Data,
    Scales,
    noise_prior,
    repeat_rows,
    split_coefficients,
    whiten_coefficients,
)

# An eigenvalue of the precision below this is rounding error on a zero.
FLAT_EIGENVALUE = 1e-12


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
    with pm.Model(coords=coords) as model:
        data = Data(X, y, weights, counts, intercept)
        scales = Scales(data, standardize=False, b0=b0)
        whiten = whiten_coefficients(data, scales)

        sigma = noise_prior(a0, b0, guess=scales.variance)
        mean = np.full(data.n_coefficients, mean, dtype=float)
        precision = np.asarray(precision, dtype=float)
        if precision.ndim < 2 and np.all(precision > 0):
            sd = sigma / np.sqrt(precision)
            coefficients = pm.Normal("coefficients", mean, sd, transform=whiten)
        else:
            coefficients = multivariate_normal(mean, precision, sigma)
        level, beta = split_coefficients(data, coefficients)

        mu = level + data.X @ beta
        pm.Normal("y", mu, sigma / data.root_weights, observed=data.y, shape=mu.shape, dims="row")
        repeat_rows(model["y"], counts)
    return model


def multivariate_normal(mean: Any, precision: Any, sigma: Any) -> Any:
    """pm.MvNormal("coefficients", mean, tau=precision / sigma**2), which may be flat in parts."""
    size = len(mean)
    matrix = precision if precision.ndim == 2 else np.diag(np.full(size, precision))
    # On a unit diagonal, which directions count as flat does not depend on the columns' units.
    unit = np.where(matrix.diagonal() == 0, 1.0, np.sqrt(matrix.diagonal()))
    values, vectors = np.linalg.eigh(matrix / np.outer(unit, unit))
    # root @ root.T is the precision, with one column for each direction that is not flat.
    root = (unit[:, None] * vectors * np.sqrt(np.abs(values)))[:, values > FLAT_EIGENVALUE]
    if root.shape[1] == size:
        return mean + np.linalg.inv(root.T) @ pm.Normal("z", 0, sigma, shape=size)
    coefficients = pm.Flat("coefficients", shape=size)
    whitened = pm.logp(pm.Normal.dist(0, sigma), (coefficients - mean) @ root)
    log_volume = np.log(np.abs(np.linalg.qr(root, mode="r").diagonal())).sum()
    pm.Potential("coefficient_prior", whitened.sum() + log_volume)
    return coefficients
