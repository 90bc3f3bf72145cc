"""Linear regression whose noise changes with some columns.

Model:
     σ² ~ InvGamma(a0, b0)
    θ_j ~ N(mean_j, sd_j²)
    γ_j ~ N(0, scale²)
    y_i ~ N(x_iᵀθ, σ² exp(2 z_iᵀγ))

z is the columns of `spread`, or else those of X, centred and of unit sd. So σ is the sd at their
means, and `log_sd` is γ per unit of each column. θ is the coefficients of the columns as given,
intercept first, and an infinite sd is flat. The default a0 = b0 = 0 is p(σ²) = 1/σ². In their
place, `sigma` may be a known number or a frozen scipy.stats distribution.

With proper priors, for a prior predictive check:

    model = build(X, y, spread=X[:, :1], sd=10, sigma=scipy.stats.halfnorm(scale=5))
    pm.sample_prior_predictive(model=model)

Reference: Harvey (1976), Estimating regression models with multiplicative heteroscedasticity.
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
    spread: ArrayLike | None = None,
    intercept: bool = True,
    weights: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    coords: dict[str, list[str]] | None = None,
    scale: float = 1.0,
    mean: ArrayLike = 0.0,
    sd: ArrayLike = np.inf,
    sigma: Any = None,
    a0: float = 0.0,
    b0: float = 0.0,
) -> pm.Model:
    """Row i has its variance divided by weights[i], and occurs counts[i] times."""
    with pm.Model(coords=coords) as model:
        data = Data(X, y, weights, counts, intercept)
        Z, units = standardized_spread(data, spread, counts)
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
        gamma = pm.Normal("gamma", 0, scale, dims="spread_column")
        pm.Deterministic("log_sd", gamma / units, dims="spread_column")

        mu, noise = level + data.X @ beta, sigma * pm.math.exp(Z @ gamma) / data.root_weights
        pm.Normal("y", mu, noise, observed=data.y, shape=mu.shape, dims="row")
        repeat_rows(model["y"], counts)
    return model


def standardized_spread(
    data: Data, spread: ArrayLike | None, counts: ArrayLike | None
) -> tuple[Any, Any]:
    """scipy.stats.zscore(spread) and spread.std(axis=0). Setting the data later moves neither."""
    model = pm.modelcontext(None)
    values = data.X.get_value() if spread is None else np.asarray(spread, dtype=float)
    if "spread_column" not in model.coords:
        names = model.coords["predictor"] if spread is None else range(values.shape[1])
        model.add_coord("spread_column", names)
    if not np.ptp(values, axis=0).all():
        name = model.coords["spread_column"][np.ptp(values, axis=0).argmin()]
        raise ValueError(f"The spread column {name!r} is constant.")
    center = np.average(values, axis=0, weights=counts)
    units = np.sqrt(np.average((values - center) ** 2, axis=0, weights=counts))
    columns = data.X if spread is None else pm.Data("spread", values, dims=("row", "spread_column"))
    return (columns - center) / units, units
