"""The distribution of new rows, and its table."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from linzoo.analytic.numerics import LevelSummary, Membership, Predictive, read_only
from linzoo.data import Design, FileOptions, NewRows, read_new_rows, suggest
from linzoo.estimates.observed import Observed
from linzoo.estimates.source import Source
from linzoo.validation import flag, interval_levels, on_response_scale

ON_MODEL_SCALE = pd.Index(["mean", "sd", "lower", "upper"])
ON_RESPONSE_SCALE = pd.Index(["median", "lower", "upper"])
# A search for a near spelling among more levels than this would keep an error waiting.
MAX_SUGGESTED = 10_000


def new_rows(
    observed: Observed,
    new: Any,
    noise: bool,
    weights: Any,
    options: FileOptions,
    groups: bool,
    new_levels: bool,
) -> NewRows:
    """Weights come by default from the column that the fit named. Only noise needs them.

    Nor are spread columns read without it. Rows in time order follow on from the data.
    """
    design, summary = observed.design, observed.summary
    groups, new_levels = flag("groups", groups), flag("new_levels", new_levels)
    if not noise:
        weights = None
    elif weights is None:
        weights = design.weights
    rows = read_new_rows(design, new, weights, options, groups=groups, spread=noise, fitted=summary)
    if observed.needs and observed.needs.times:
        rows = replace(rows, times=observed.end + np.arange(len(rows.X)))
    if not (rows.groups and summary.groups):
        return rows
    numbered = []
    for members, factor in zip(rows.groups, summary.groups.factors, strict=True):
        numbered.append(members.among(factor.levels))
        if not new_levels:
            _require_seen(numbered[-1], factor, rows.index)
    return replace(rows, groups=tuple(numbered))


def _require_seen(members: Membership, factor: LevelSummary, index: "pd.Index[Any]") -> None:
    unseen = np.flatnonzero(members.codes >= len(factor.levels))
    if len(unseen):
        level = members.levels[members.codes[unseen[0]]]
        hint = suggest(level, factor.levels[:MAX_SUGGESTED].tolist())
        raise ValueError(
            f"{factor.grouping.name!r} has the level {level!r} in row {index[unseen[0]]}, which "
            f"the fit has not seen. {hint} For new groups, give new_levels=True (--new-levels); "
            "for the population's line, groups=False (--no-groups)."
        )


def distribution(source: Source, rows: NewRows, noise: bool, levels: Sequence[float]) -> Predictive:
    found = source.predictive(rows.covariates, noise, levels)
    return found if rows.offset is None else found.shifted(rows.offset)


def predictive(source: Source, rows: NewRows, noise: bool) -> Predictive:
    # X may be the caller's own array, which they are free to change afterwards.
    groups = tuple(replace(each, values=each.values.copy()) for each in rows.groups)
    own = replace(rows, X=read_only(rows.X.copy()), weights=copy(rows.weights), groups=groups)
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
