"""The distribution of new rows, and its table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from linzoo.analytic.numerics import Predictive, read_only
from linzoo.data import Design, FileOptions, NewRows, read_new_rows
from linzoo.estimates.source import Source
from linzoo.validation import interval_levels, on_response_scale

ON_MODEL_SCALE = pd.Index(["mean", "sd", "lower", "upper"])
ON_RESPONSE_SCALE = pd.Index(["median", "lower", "upper"])


def new_rows(design: Design, new: Any, noise: bool, weights: Any, options: FileOptions) -> NewRows:
    """Weights come by default from the column that the fit named. Only noise needs them."""
    if not noise:
        weights = None
    elif weights is None:
        weights = design.weights
    return read_new_rows(design, new, weights, options)


def distribution(source: Source, rows: NewRows, noise: bool, levels: Sequence[float]) -> Predictive:
    variances: Any = 0.0
    if noise:
        variances = 1.0 if rows.weights is None else 1 / rows.weights
    found = source.predictive(rows.X, np.broadcast_to(variances, len(rows.X)), levels)
    return found if rows.offset is None else found.shifted(rows.offset)


def predictive(source: Source, rows: NewRows, noise: bool) -> Predictive:
    # X may be the caller's own array, which they are free to change afterwards.
    own = replace(rows, X=read_only(rows.X.copy()))
    return distribution(source, own, noise, interval_levels(0.95))


def predict(
    source: Source, design: Design, rows: NewRows, prob: float, noise: bool, scale: str
) -> pd.DataFrame:
    levels = interval_levels(prob)
    if not on_response_scale(scale):
        table = distribution(source, rows, noise, levels).table(levels)
        return pd.DataFrame(table.T, rows.index, ON_MODEL_SCALE, copy=False)
    # Quantiles pass through a monotone transform, and means do not. A falling one swaps the ends.
    wanted = [0.5, *levels]
    quantiles = distribution(source, rows, noise, wanted).quantiles(wanted)
    median, *ends = design.in_response_units(quantiles.T)
    table = np.column_stack([median, np.minimum(*ends), np.maximum(*ends)])
    return pd.DataFrame(table, rows.index, ON_RESPONSE_SCALE, copy=False)
