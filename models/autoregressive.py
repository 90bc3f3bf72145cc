"""Linear regression whose errors carry over from each row to the next.

Model:
           σ² ~ InvGamma(a0, b0)
    (1 + ρ)/2 ~ Beta(2, 2)
          θ_j ~ N(mean_j, sd_j²)
          e_t ~ N(ρ e_(t−1), σ²),    y_t = x_tᵀθ + e_t

The series is stationary, so the first error has the variance σ²/(1 − ρ²). A number for `rho` fixes
it. θ is the coefficients of the columns as given, intercept first, and an infinite sd is flat. The
default a0 = b0 = 0 is p(σ²) = 1/σ². In their place, `sigma` may be a known number or a frozen
scipy.stats distribution.

PyMC's pointwise log likelihood is each row's given the rows before it. For az.loo, which needs it
given all the others, use linzoo's fit.sample_nuts(predictive=True).

With proper priors, for a prior predictive check:

    model = build(X, y, sd=10, sigma=scipy.stats.halfnorm(scale=5))
    pm.sample_prior_predictive(model=model)

Reference: Zellner and Tiao (1964), Bayesian analysis of the regression model with autocorrelated
errors.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from linzoo.models.parts import Data, Whitening, given_sigma, noise_prior, partly_flat_normal


def build(
    X: ArrayLike,
    y: ArrayLike,
    *,
    times: ArrayLike | None = None,
    intercept: bool = True,
    weights: None = None,
    counts: None = None,
    coords: dict[str, list[str]] | None = None,
    rho: Any = None,
    mean: ArrayLike = 0.0,
    sd: ArrayLike = np.inf,
    sigma: Any = None,
    a0: float = 0.0,
    b0: float = 0.0,
) -> pm.Model:
    """`times` are rising whole numbers, for a series with gaps. Rows have no weights or counts."""
    with pm.Model(coords=coords) as model:
        data = Data(X, y, weights, counts, intercept)
        gaps = time_gaps(data, times)
        mean = np.full(data.n_coefficients, mean, dtype=float)
        sd = np.full(data.n_coefficients, sd, dtype=float)
        variance, columns = rough_innovations(data, rho, b0)

        sigma = noise_prior(a0, b0, guess=variance) if sigma is None else given_sigma(sigma)
        if rho is None:
            rho = pm.Deterministic("rho", 2 * pm.Beta("rescaled_rho", 2, 2) - 1)
        beta = series_slopes(data, mean, sd, columns)
        level = series_intercept(data, mean[0], sd[0], beta, rho, sigma) if intercept else 0

        # A row keeps ρᵏ of the error k times before it. The first row has none before it.
        mu, kept = level + data.X @ beta, pt.concatenate([[0.0], rho**gaps])
        noise = sigma * pt.sqrt((1 - kept**2) / (1 - rho**2))
        series = {"logp": series_logp, "random": series_random, "shape": mu.shape}
        pm.CustomDist("y", kept, mu, noise, **series, observed=data.y, dims="row")
    return model


def series_logp(y: Any, kept: Any, mu: Any, noise: Any) -> Any:
    """y[i] ~ N(mu[i] + kept[i] · (y − mu)[i − 1], noise[i]²)."""
    earlier = pt.concatenate([[0.0], (y - mu)[:-1]])
    return pm.logp(pm.Normal.dist(mu + kept * earlier, noise), y)


def series_random(kept: Any, mu: Any, noise: Any, rng: Any, size: Any) -> Any:
    """A whole new series. A pm.Normal would draw each row from the observed row before it."""
    errors = rng.normal(0, noise, size)
    for row in range(1, errors.shape[-1]):
        errors[..., row] += kept[..., row] * errors[..., row - 1]
    return mu + errors


def time_gaps(data: "Data", times: ArrayLike | None) -> Any:
    """np.diff(times), as pm.Data if any is not 1."""
    if np.any(data.mass != 1):
        raise ValueError("Each row is one step in time, so it cannot have a weight or a count.")
    gaps = np.ones(len(data.mass) - 1) if times is None else np.diff(times)
    if gaps.shape != (len(data.mass) - 1,) or np.any(gaps < 1) or np.any(gaps % 1):
        raise ValueError("times must be rising whole numbers, one for each row.")
    if np.all(gaps == 1):
        return pt.ones(data.X.shape[0] - 1, dtype="int64")
    return pm.Data("gaps", gaps.astype(int))


def rough_innovations(data: "Data", rho: float | None, b0: float) -> tuple[float, Any]:
    """A guess at σ², and the columns' innovations over σ. They set only the sampler's units."""
    rows = np.column_stack([data.X.get_value() - data.center, data.y.get_value()])
    if data.intercept:
        rows[:, -1] -= rows[:, -1].mean()
    slopes = np.zeros(rows.shape[1] - 1)
    # Cochrane and Orcutt's rounds: ρ from the residuals, then the slopes from the innovations.
    for _ in range(5):
        errors = rows[:, -1] - rows[:, :-1] @ slopes
        guess = errors[1:] @ errors[:-1] / (errors @ errors or 1.0) if rho is None else rho
        innovations = np.vstack([rows[0] * np.sqrt(1 - guess**2), rows[1:] - guess * rows[:-1]])
        columns, response = innovations[:, :-1], innovations[:, -1]
        if len(rows) > len(slopes) + 3:
            slopes = np.linalg.lstsq(columns, response)[0]
    variance = float((np.sum((response - columns @ slopes) ** 2) + 2 * b0) / len(rows)) or 1.0
    return variance, columns / np.sqrt(variance)


def series_slopes(data: "Data", mean: Any, sd: Any, columns: Any) -> Any:
    """pm.Normal("beta", mean, sd) without the intercept's entries, and flat where sd is inf."""
    mean, sd = mean[int(data.intercept) :], sd[int(data.intercept) :]
    whiten = Whitening(columns, sd)
    if np.isfinite(sd).all():
        return pm.Normal("beta", mean, sd, transform=whiten, dims="predictor")
    return pm.Deterministic("beta", partly_flat_normal(mean, sd, whiten), dims="predictor")


def series_intercept(data: "Data", mean: float, sd: float, beta: Any, rho: Any, sigma: Any) -> Any:
    """pm.Normal("intercept", mean, sd), or pm.Flat("intercept") if the sd is infinite.

    As ρ nears 1 the data say ever less of the level, which makes a funnel. So NUTS samples the
    intercept's distance from its rough posterior mean, in rough posterior sds, given the rest.
    """
    information = ((1 - rho**2) + (data.n_rows - 1) * (1 - rho) ** 2) / sigma**2
    width = (information + sd**-2) ** -0.5
    estimate = data.y.get_value().mean() - pt.dot(data.center, beta)
    anchor = mean + width**2 * information * (estimate - mean)
    if np.isfinite(sd):
        distance = pm.Normal("distance", (mean - anchor) / width, sd / width, initval=0.0)
    else:
        distance = pm.Flat("distance")
        pm.Potential("flat_intercept", pt.log(width))
    return pm.Deterministic("intercept", anchor + width * distance)
