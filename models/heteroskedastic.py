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
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.distributions.transforms import Transform

from linzoo.models.parts import (
    Data,
    Scales,
    given_sigma,
    noise_prior,
    repeat_rows,
    split_coefficients,
    whitened_normal,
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
        Z, fitted_Z, units = standardized_spread(data, spread, counts)
        scales = Scales(data, standardize=False, b0=b0)

        sigma = noise_prior(a0, b0, guess=scales.variance) if sigma is None else given_sigma(sigma)
        gamma = pm.Normal("gamma", 0, scale, dims="spread_column")
        pm.Deterministic("log_sd", gamma / units, dims="spread_column")
        coefficients = normal_coefficients(mean, sd, data, scales, fitted_Z, sigma, gamma)
        level, beta = split_coefficients(data, coefficients)

        mu, noise = level + data.X @ beta, sigma * pm.math.exp(Z @ gamma) / data.root_weights
        pm.Normal("y", mu, noise, observed=data.y, shape=mu.shape, dims="row")
        repeat_rows(model["y"], counts)
    return model


def standardized_spread(
    data: "Data", spread: ArrayLike | None, counts: ArrayLike | None
) -> tuple[Any, Any, Any]:
    """scipy.stats.zscore(spread), as data that can be set and as numbers; and spread.std(axis=0).

    Setting the data later does not move the columns' means or sds.
    """
    model = pm.modelcontext(None)
    values = data.X.get_value() if spread is None else np.asarray(spread, dtype=float)
    if "spread_column" not in model.coords:
        names = model.coords["predictor"] if spread is None else range(values.shape[1])
        model.add_coord("spread_column", names)
    if not np.ptp(values, axis=0).all():
        name = model.coords["spread_column"][np.ptp(values, axis=0).argmin()]
        raise ValueError(f"The spread column {name!r} is constant.")
    repeats = None if counts is None else np.asarray(counts, dtype=float)
    center = np.average(values, axis=0, weights=repeats)
    units = np.sqrt(np.average((values - center) ** 2, axis=0, weights=repeats))
    columns = data.X if spread is None else pm.Data("spread", values, dims=("row", "spread_column"))
    return (columns - center) / units, (values - center) / units, units


def normal_coefficients(
    mean: ArrayLike, sd: ArrayLike, data: "Data", scales: "Scales", Z: Any, sigma: Any, gamma: Any
) -> Any:
    """pm.Normal("coefficients", mean, sd), but pm.Flat where the sd is infinite."""
    means, sds = (np.full(data.n_coefficients, each, dtype=float) for each in (mean, sd))
    whiten = WeightedWhitening(data, scales, Z, means, sds)
    return whitened_normal("coefficients", means, sds, whiten, (sigma, gamma), "(n),(),(q)->(n)")


class WeightedWhitening(Transform):  # type: ignore[misc]
    """transform=None. NUTS moves θ from its mean given σ and γ, in units of its sd given them.

    Otherwise there is a funnel: as γ makes a few rows precise, they pin the line to themselves.
    """

    name = "whitened"
    # Keeps the precision positive when the sds are so unequal that rounding would not.
    FLOOR = 1e-12

    def __init__(self, data: "Data", scales: "Scales", Z: Any, mean: Any, sd: Any) -> None:
        X, y, root = data.X.get_value(), data.y.get_value(), np.sqrt(data.mass / scales.variance)
        if data.intercept:
            X = np.insert(X, 0, 1, axis=1)
        # θ is measured from a rough fit, along axes in which its columns are orthonormal. The
        # prior is one more row for each coefficient, and the last column is the residual.
        Q, self.R = np.linalg.qr(np.vstack([X * root[:, None], np.diag(1 / sd)]))
        target = np.append(y * root, mean / sd)
        self.axes, self.Z, self.variance = np.linalg.inv(self.R), Z, scales.variance
        self.rough = self.axes @ (Q.T @ target)
        self.rows, prior = np.split(np.column_stack([Q, target - Q @ (Q.T @ target)]), [len(y)])
        self.prior = prior.T @ prior

    def backward(self, value: Any, *inputs: Any) -> Any:
        C, centre = self._factorise(inputs)
        steps = pt.linalg.solve_triangular(C.T, value + centre, lower=False)
        return self.rough + pt.dot(self.axes, steps)

    def forward(self, value: Any, *inputs: Any) -> Any:
        C, centre = self._factorise(inputs)
        return C.T @ pt.dot(self.R, value - self.rough) - centre

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        C, _ = self._factorise(inputs)
        return -pt.log(pt.diagonal(C) * np.abs(self.R.diagonal())).sum()

    def _factorise(self, inputs: Any) -> tuple[Any, Any]:
        """The Cholesky factor C of the precision, and Cᵀ times the mean."""
        sigma, gamma = inputs[-2:]
        precisions = self.variance / sigma**2 * pt.exp(-2 * pt.dot(self.Z, gamma))
        squares = pt.dot(self.rows.T, precisions[:, None] * self.rows) + self.prior
        C = pt.linalg.cholesky(squares[:-1, :-1] * (1 + self.FLOOR * np.eye(len(self.R))))
        return C, pt.linalg.solve_triangular(C, squares[:-1, -1], lower=True)
