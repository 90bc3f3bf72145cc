"""Predictions and their changes, averaged over the rows. Each is linear in the coefficients."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from linzoo.analytic.numerics import Array, require_room
from linzoo.data import Inputs
from linzoo.estimates.contrasts import describe
from linzoo.estimates.source import Source

# More values than this do not make a numeric column a set of levels.
FEW_VALUES = 20
MAX_TABLE_ROWS = 10_000


def means(source: Source, inputs: Inputs, name: Any, by: Any, at: Any, prob: float) -> pd.DataFrame:
    name = population_column(inputs, name, "name")
    values = _values(inputs, name, at)

    def of_group(group: Inputs) -> Array:
        return _with_intercept(inputs, group.averages_at(name, values), 1.0)

    return _by_group(source, inputs, by, of_group, pd.Index(values, name=name), prob)


def effects(
    source: Source, inputs: Inputs, name: Any, by: Any, at: Any, prob: float
) -> pd.DataFrame:
    name = population_column(inputs, name, "name")
    if at is None and not inputs.has_levels(name):
        return _slopes(source, inputs, name, by, prob)
    values = _values(inputs, name, at)
    if len(values) < 2:
        raise ValueError(f"A difference needs two values of {name!r}; got {values!r}.")
    _require_few(len(values) * (len(values) - 1) // 2)
    earlier, later = np.array(list(itertools.combinations(range(len(values)), 2))).T

    def of_group(group: Inputs) -> Array:
        averages = group.averages_at(name, values)
        return _with_intercept(inputs, averages[later] - averages[earlier], 0.0)

    labels = [f"{values[j]} - {values[i]}" for i, j in zip(earlier, later, strict=True)]
    return _by_group(source, inputs, by, of_group, pd.Index(labels, name=name), prob)


def population_column(inputs: Inputs, name: Any, role: str) -> str:
    """Averages leave group effects out, so by a grouping column they would hide its differences."""
    if not inputs.design.groupings:
        return inputs.find(name, role)
    column = name if str(name) in inputs.other_names else inputs.find(name, role)
    if column in inputs.other_names:
        raise ValueError(
            f"{role} cannot be {name!r}, which only a group term uses: means and effects are for "
            "the population. For each level's own intercept and slopes, see "
            "group_effects(total=True); for its departures, group_effects() (--group-effects)."
        )
    return str(column)


def _slopes(source: Source, inputs: Inputs, name: str, by: Any, prob: float) -> pd.DataFrame:
    if not inputs.is_smooth_in(name):
        raise ValueError(
            f"The model uses {name!r} only in steps, so it has no slope. Give values to compare, "
            f"as in effects({name!r}, at=[0, 1])."
        )

    def of_group(group: Inputs) -> Array:
        return _with_intercept(inputs, group.average_slope(name)[None], 0.0)

    return _by_group(source, inputs, by, of_group, pd.Index([name]), prob)


def _values(inputs: Inputs, name: str, at: Any) -> list[Any]:
    if at is not None:
        return inputs.settings(name, at)
    values = inputs.distinct(name)
    if len(values) > FEW_VALUES and not inputs.has_levels(name):
        raise ValueError(
            f"{name!r} is numeric, with {len(values):,} values. Choose some, as in "
            f"at=[{values[0]:g}, {values[-1]:g}]."
        )
    return values


def _with_intercept(inputs: Inputs, rows: Array, weight: float) -> Array:
    return np.insert(rows, 0, weight, axis=1) if inputs.design.intercept else rows


def _by_group(
    source: Source,
    inputs: Inputs,
    by: Any,
    of_group: Callable[[Inputs], Array],
    labels: "pd.Index[Any]",
    prob: float,
) -> pd.DataFrame:
    """Describe the combinations that `of_group` gives, for all the rows or for each group's."""
    if not isinstance(by, list | tuple):
        by = [] if by is None else [by]
    columns = [population_column(inputs, each, "by") for each in by]
    groups = inputs.groups(columns) if columns else {(): slice(None)}
    count = len(groups) * len(labels)
    _require_few(count)
    require_room(f"{count:,} averages", count * len(inputs.design.names), "Ask for fewer.")
    vectors = np.vstack([of_group(inputs.take(rows)) for rows in groups.values()])
    if columns:
        keys = [(*group, label) for group in groups for label in labels]
        labels = pd.MultiIndex.from_tuples(keys, names=[*columns, labels.name])
    return describe(source, vectors, labels, prob)


def _require_few(count: int) -> None:
    if count > MAX_TABLE_ROWS:
        raise ValueError(
            f"The table would have {count:,} rows, past the limit of {MAX_TABLE_ROWS:,}. Choose "
            "some levels with at=, or group by a column with fewer values."
        )
