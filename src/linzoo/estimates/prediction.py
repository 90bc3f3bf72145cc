"""New rows, as the arrays that a predictive distribution takes."""

from typing import Any

import numpy as np
import pandas as pd

from linzoo.analytic.numerics.arrays import Array, read_only
from linzoo.analytic.numerics.posterior.predictive import Predictive
from linzoo.data import Design, FileOptions, read_new_rows
from linzoo.estimates.solved import Solved
from linzoo.validation import interval_levels

PREDICTION_COLUMNS = pd.Index(["mean", "sd", "lower", "upper"])


def new_rows(
    design: Design, new: Any, noise: bool, weights: Any, options: FileOptions
) -> "tuple[Array, Array, pd.Index[Any]]":
    """X, each row's noise variance in units of σ², and the rows' labels.

    Weights come by default from the column that the fit named.
    """
    if not noise:
        weights = None
    elif weights is None:
        weights = design.weights
    rows = read_new_rows(design, new, weights, options)
    variances: Any = 1.0 if noise else 0.0
    if rows.weights is not None:
        variances = 1 / rows.weights
    return rows.X, np.broadcast_to(variances, len(rows.X)), rows.index


def predict(
    solved: Solved, new: Any, prob: float, noise: bool, weights: Any, options: FileOptions
) -> pd.DataFrame:
    X, variances, index = new_rows(solved.design, new, noise, weights, options)
    table = Predictive(solved.posterior, X, variances).table(interval_levels(prob))
    return pd.DataFrame(table.T, index, PREDICTION_COLUMNS, copy=False)


def predictive(solved: Solved, new: Any, weights: Any, options: FileOptions) -> Predictive:
    X, variances, _ = new_rows(solved.design, new, True, weights, options)
    # X may be the caller's own array, which they are free to change afterwards.
    return Predictive(solved.posterior, read_only(X.copy()), variances)
