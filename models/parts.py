"""What the templates share. Each part's first line says what plain PyMC it stands for.

Call them inside `with pm.Model():`. `linzoo template` prints those that a template uses, so a part
is a function or a class, and refers only to the imports and to the parts above it.
"""

from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.distributions.transforms import Transform


class Data:
    """pm.Data("X", X), pm.Data("y_data", y) and, if there are any, pm.Data("weights", weights)."""

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        weights: ArrayLike | None,
        counts: ArrayLike | None,
        intercept: bool,
    ) -> None:
        X, y = np.asarray(X, dtype=float), np.asarray(y, dtype=float)
        if X.ndim != 2 or y.shape != (len(X),):
            raise ValueError(f"X must be (n, d) and y (n,); got {X.shape} and {y.shape}.")
        if not (np.isfinite(X).all() and np.isfinite(y).all()):
            raise ValueError("X and y must be finite. Drop the rows with missing values.")
        model = pm.modelcontext(None)
        if "predictor" not in model.coords:
            model.add_coord("predictor", range(X.shape[1]))
        self.X = pm.Data("X", X, dims=("row", "predictor"))
        self.y = pm.Data("y_data", y, dims="row")
        self.intercept = intercept
        self.n_coefficients = X.shape[1] + 1 if intercept else X.shape[1]

        repeats = np.full(len(y), 1.0 if counts is None else counts, dtype=float)
        self.n_rows = repeats.sum()
        # A row's mass is its count times its weight: what it counts for in a mean or a square.
        self.mass, self.root_weights = repeats, 1
        if weights is not None:
            weights = np.asarray(weights, dtype=float)
            self.mass = repeats * weights
            self.root_weights = pt.sqrt(pm.Data("weights", weights, dims="row"))

    @cached_property
    def center(self) -> Any:
        """The column means, or zeros with no intercept. Setting X later does not move them."""
        X = self.X.get_value()
        if not self.intercept:
            return np.zeros(X.shape[1])
        # Measuring from the first row makes a constant column's mean exact.
        return X[0] + np.average(X - X[0], axis=0, weights=self.mass)


class Scales:
    """X.std(axis=0) as `spread`, and rough sizes that set the sampler's units, never the prior."""

    def __init__(self, data: Data, standardize: bool, b0: float) -> None:
        X, y = data.X.get_value() - data.center, data.y.get_value()
        squares = data.mass @ X**2
        scaled = standardize & (squares > 0)
        self.spread = np.where(scaled, np.sqrt(squares / data.n_rows), 1.0)
        self.y_mean = np.average(y, weights=data.mass) if data.intercept else 0.0

        # σ² is guessed by least squares, or from y alone if too few rows would be left over.
        residuals, df = y - self.y_mean, data.n_rows
        if df > X.shape[1] + 3:
            root = np.sqrt(data.mass)
            residuals -= X @ np.linalg.lstsq(X * root[:, None], residuals * root)[0]
            df -= X.shape[1] + 1
        self.variance = float((data.mass @ residuals**2 + 2 * b0) / df) or 1.0


def noise_prior(a0: float, b0: float, guess: float) -> Any:
    """pt.sqrt(pm.InverseGamma("variance", a0, b0)), where a0 and b0 may also be zero.

    NUTS samples σ² relative to a guess at it, and so starts close by in any units.
    """
    if a0 > 0 and b0 > 0:
        variance = guess * pm.InverseGamma("relative", a0, b0 / guess)
    else:
        variance = guess * pm.HalfFlat("relative")
        log_prior = -(a0 + 1) * pt.log(variance) - b0 / variance
        pm.Potential("variance_prior", log_prior + np.log(guess))
    return pm.Deterministic("sigma", pt.sqrt(variance))


def given_sigma(sigma: Any) -> Any:
    """pm.HalfNormal("sigma", ...) or the like, from a SciPy distribution, or else a known σ."""
    if not hasattr(sigma, "dist"):
        return pm.Deterministic("sigma", pt.constant(float(sigma)))
    names = [*(sigma.dist.shapes or "").split(), "loc", "scale"]
    given = {"scale": 1.0, **dict(zip(names, sigma.args, strict=False)), **sigma.kwds}
    scale, shape = given["scale"], given.get(names[0])
    if given.get("loc", 0) != 0:
        raise ValueError("The prior on sigma must start at zero: give scale=, not loc.")
    match sigma.dist.name:
        case "halfnorm":
            return pm.HalfNormal("sigma", scale)
        case "halfcauchy":
            return pm.HalfCauchy("sigma", scale)
        case "expon":
            return pm.Exponential("sigma", scale=scale)
        case "gamma":
            return pm.Gamma("sigma", shape, 1 / scale)
        case "invgamma":
            return pm.InverseGamma("sigma", shape, scale)
        case "lognorm":
            return pm.LogNormal("sigma", np.log(scale), shape)
    raise ValueError(f"{sigma.dist.name} is not one of the supported priors on sigma.")


class Whitening(Transform):  # type: ignore[misc]
    """transform=None. Like PyMC's log transform, it changes how NUTS moves and never the model.

    NUTS moves each coefficient in units of `width`, its rough posterior sd, which avoids the funnel
    whether the prior or the data dominate. Correlated columns make a narrow ridge, which is undone
    as far as the data dominate. The data's precision is columns.T @ columns. The prior's scale is
    `sd`, or else the variable's last parameter.
    """

    name = "whitened"

    def __init__(self, columns: Any, sd: Any = None) -> None:
        self.sd, self.information, self.axes = sd, np.sum(columns**2, axis=0), None
        # With more columns than rows, rotating would cost more than the likelihood does.
        if 1 < columns.shape[1] < len(columns):
            lengths = np.where(self.information > 0, np.sqrt(self.information), 1.0)
            _, singular_values, axes = np.linalg.svd(columns / lengths, full_matrices=False)
            # On many columns it triples the cost of a step, which only a narrow ridge repays.
            if len(axes) <= 200 or singular_values[0] > 3 * singular_values[-1]:
                self.eigenvalues, self.axes = singular_values**2, pt.as_tensor(axes)

    def backward(self, value: Any, *inputs: Any) -> Any:
        width, stretch = self._sizes(inputs)
        return width * self._along_axes(stretch, value)

    def forward(self, value: Any, *inputs: Any) -> Any:
        width, stretch = self._sizes(inputs)
        return self._along_axes(1 / stretch, value / width)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        width, stretch = self._sizes(inputs)
        return pt.log(width * stretch).sum()

    def _sizes(self, inputs: Any) -> tuple[Any, Any]:
        """The rough posterior sd of each coefficient, and in those units along each axis."""
        prior = (inputs[-1] if self.sd is None else pt.as_tensor(self.sd)) ** -2
        precision = prior + self.information
        if self.axes is None:
            return precision**-0.5, 1
        # The prior's share of the precision is uncorrelated. The rest has the columns' shape.
        share = pt.mean(prior / precision)
        return precision**-0.5, (share + (1 - share) * self.eigenvalues) ** -0.5

    def _along_axes(self, stretch: Any, value: Any) -> Any:
        if self.axes is None:
            return value
        return pt.dot(stretch * pt.dot(value, self.axes.T), self.axes)


def whiten_slopes(data: Data, scales: Scales, sd: Any = None) -> Whitening:
    """transform=None, for the slopes of the centred columns, each divided by its spread."""
    columns = (data.X.get_value() - data.center) / scales.spread
    return Whitening(columns * np.sqrt(data.mass / scales.variance)[:, None], sd)


def whiten_coefficients(data: Data, scales: Scales, sd: Any = None) -> Whitening:
    """transform=None, for the coefficients of the columns as given, intercept first."""
    columns = data.X.get_value()
    if data.intercept:
        columns = np.insert(columns, 0, 1, axis=1)
    return Whitening(columns * np.sqrt(data.mass / scales.variance)[:, None], sd)


def level_prior(data: Data, scales: Scales, sigma: Any, mean: float, precision: float) -> Any:
    """pm.Normal("level", mean, sigma / precision**0.5), or pm.Flat("level") at zero precision.

    The level is the line's height at the column means, and zero with no intercept. NUTS samples
    a flat one as its offset from the mean of y, and so starts close by.
    """
    if not data.intercept:
        return 0
    if precision > 0:
        return pm.Normal("level", mean, sigma / precision**0.5)
    return scales.y_mean + pm.Flat("offset")


def report_intercept(data: Data, level: Any, beta: Any) -> None:
    """pm.Deterministic("intercept", ...): the line's height where every column is zero."""
    if data.intercept:
        pm.Deterministic("intercept", level - pt.dot(data.center, beta))


def partly_flat_normal(mean: Any, sd: Any, transform: Any) -> Any:
    """pm.Normal("coefficients", mean, sd), but pm.Flat where the sd is infinite."""
    coefficients = pm.Flat("coefficients", shape=len(sd), transform=transform)
    proper = np.flatnonzero(np.isfinite(sd))
    prior = pm.Normal.dist(mean[proper], sd[proper])
    pm.Potential("coefficient_prior", pm.logp(prior, coefficients[proper]))
    return coefficients


def split_coefficients(data: Data, coefficients: Any) -> tuple[Any, Any]:
    """coefficients[0] and coefficients[1:], as the pm.Deterministic "intercept" and "beta"."""
    if not data.intercept:
        return 0, pm.Deterministic("beta", coefficients, dims="predictor")
    beta = pm.Deterministic("beta", coefficients[1:], dims="predictor")
    return pm.Deterministic("intercept", coefficients[0]), beta


def repeat_rows(observed: Any, counts: ArrayLike | None) -> None:
    """pm.Potential(..., (counts - 1) * log likelihood), whichever distribution is observed.

    PyMC's pointwise log likelihood leaves this out. For az.loo, repeat the rows instead.
    """
    if counts is not None:
        log_likelihood = pm.logp(observed, pm.modelcontext(None).rvs_to_values[observed])
        pm.Potential("repeated_rows", (np.asarray(counts, dtype=float) - 1) * log_likelihood)


def whitened_normal(
    name: str, means: Any, sds: Any, whiten: Any, needs: tuple[Any, ...], signature: str
) -> Any:
    """pm.Normal(name, means, sds, transform=whiten), but pm.Flat where the sd is infinite.

    It is a pm.CustomDist because a transform sees only its own variable's parameters, and this one
    `needs` others. The signature gives the shapes of the means and of those.
    """
    proper = np.flatnonzero(np.isfinite(sds))

    def logp(value: Any, *_: Any) -> Any:
        return pm.logp(pm.Normal.dist(means[proper], sds[proper]), value[proper]).sum()

    def random(*_: Any, rng: np.random.Generator, size: Any) -> Any:
        if len(proper) < len(sds):
            raise ValueError("A flat prior cannot be drawn. Give every coefficient a finite sd.")
        return rng.normal(means, sds, size=(*(size or ()), len(sds)))

    def start(_: Any, size: Any, *inputs: Any) -> Any:
        return whiten.backward(pt.zeros(len(sds)), *inputs)

    return pm.CustomDist(
        name,
        means,
        *needs,
        signature=signature,
        logp=logp,
        random=random,
        support_point=start,
        transform=whiten,
    )
