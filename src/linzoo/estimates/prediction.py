"""New rows, as the arrays that a predictive distribution takes."""

from typing import Any

import numpy as np
import pandas as pd

from linzoo.analytic.numerics.arrays import Array, read_only
from linzoo.analytic.numerics.posterior.predictive import Predictive
from linzoo.data import Design, read_weights
from linzoo.estimates.solved import Solved
from linzoo.validation import interval_levels

PREDICTION_COLUMNS = pd.Index(["mean", "sd", "lower", "upper"])


def new_rows(
    design: Design, new: Any, noise: bool, weights: Any, encoding: str | None
) -> "tuple[Array, Array, pd.Index[Any]]":
    """X, each row's noise variance in units of σ², and the rows' labels."""
    X, index = design.matrix(new, encoding=encoding)
    given = read_weights(new, weights, len(X), encoding=encoding)
    variances = float(bool(noise)) / (1.0 if given is None else given)
    return X, np.broadcast_to(variances, len(X)), index


def predict(
    solved: Solved, new: Any, prob: float, noise: bool, weights: Any, encoding: str | None
) -> pd.DataFrame:
    X, variances, index = new_rows(solved.design, new, noise, weights, encoding)
    table = Predictive(solved.posterior, X, variances).table(interval_levels(prob))
    return pd.DataFrame(table.T, index, PREDICTION_COLUMNS, copy=False)


def predictive(solved: Solved, new: Any, weights: Any, encoding: str | None) -> Predictive:
    X, variances, _ = new_rows(solved.design, new, True, weights, encoding)
    # X may be the caller's own array, which they are free to change afterwards.
    return Predictive(solved.posterior, read_only(X.copy()), variances)
