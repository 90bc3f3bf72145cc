"""A scikit-learn estimator. It needs the `sklearn` extra."""

from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import (
    _check_sample_weight,
    check_is_fitted,
    check_random_state,
    validate_data,
)

from linzoo.analytic.numerics import Array
from linzoo.fitting import fit_arrays
from linzoo.priors.contract import Prior


class BayesianRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Bayesian linear regression under any prior without groups; `Reference()` by default.

    A grid search can vary `prior`, or one hyperparameter, as in `prior__penalty`.

    Attributes:
        fit_: the linzoo Fit, for intervals, evidence and checks.
        coef_, intercept_: the posterior means.
    """

    def __init__(
        self, prior: Prior | None = None, fit_intercept: bool = True, random_state: Any = 0
    ) -> None:
        self.prior = prior
        self.fit_intercept = fit_intercept
        self.random_state = random_state

    def set_params(self, **params: Any) -> Self:
        """Priors are frozen, so `prior__name` builds a new one."""
        nested = {
            key.removeprefix("prior__"): params.pop(key)
            for key in list(params)
            if key.startswith("prior__")
        }
        super().set_params(**params)
        if nested:
            known = self.prior.hyperparameters if self.prior else {}
            if self.prior is None or nested.keys() - known.keys():
                raise ValueError(
                    f"The prior {self.prior!r} has no {', '.join(nested.keys() - known.keys())}."
                )
            self.prior = type(self.prior)(**{**known, **nested})
        return self

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Whole-number weights repeat rows, as scikit-learn expects. Others are precisions."""
        if isinstance(self.prior, Prior) and self.prior.takes_groups:
            raise ValueError(
                f"BayesianRegressor cannot use {self.prior!r}, since X does not say which group a "
                'row is in. Use linzoo.fit with a formula such as "y ~ x + (1|g)".'
            )
        rows, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=2)
        weights, counts = _weights_and_counts(sample_weight, rows)
        if hasattr(self, "feature_names_in_"):
            rows = pd.DataFrame(rows, columns=self.feature_names_in_, copy=False)
        self.fit_ = fit_arrays(
            rows,
            y,
            self.prior,
            intercept=self.fit_intercept,
            weights=weights,
            counts=counts,
            seed=_seed(self.random_state),
        )
        centre, first = self.fit_.posterior.centre, int(self.fit_intercept)
        self.coef_ = centre[first:].copy()
        self.intercept_ = float(centre[0]) if self.fit_intercept else 0.0
        return self

    def predict(self, X: ArrayLike, return_std: bool = False) -> Array | tuple[Array, Array]:
        """The predictive mean and, if asked, the predictive sd, which includes the noise."""
        check_is_fitted(self)
        rows: Array = validate_data(self, X, reset=False)
        mean: Array = rows @ self.coef_ + self.intercept_
        is_series = self.fit_.prior.in_time_order
        if not (return_std or is_series):
            return mean
        forecast, sd = self.fit_.predictive(rows).table([])
        mean = forecast if is_series else mean
        return (mean, sd) if return_std else mean


def _weights_and_counts(sample_weight: Any, rows: Array) -> tuple[Array | None, Array | None]:
    if sample_weight is None:
        return None, None
    given = _check_sample_weight(sample_weight, rows, dtype=float, ensure_non_negative=True)
    if not given.any():
        raise ValueError("Every sample weight is zero, so there are no rows to fit.")
    if np.all(given % 1 == 0):
        return None, given
    if given.all():
        return given, None
    return np.where(given > 0, given, 1.0), np.where(given > 0, 1, 0)


def _seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return int(check_random_state(random_state).randint(2**31 - 1))
