"""The order of a grouping factor's levels, which no source or chunking of the rows may change."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from linzoo.analytic.numerics import Array, Indices, Summary, merge, reorder_levels
from linzoo.data.cleaning.groups import group_labels, separated
from linzoo.data.cleaning.labels import is_number, merge_orders, sort_levels
from linzoo.data.formula.text.parsed import GroupFactor

# For each column, the different lists of categories that its chunks declared.
type Declared = Mapping[str, Sequence["pd.Index[Any]"]]


def in_order(summary: Summary, factors: Sequence[GroupFactor], declared: Declared) -> Summary:
    """With each column's levels as its type declares them, or else by value, or else as text."""
    if summary.groups is None:
        return summary
    listed = {
        name: merge_orders(*(tuple(group_labels(each.tolist())) for each in orders))
        for name, orders in declared.items()
    }
    pairs = zip(summary.groups.factors, factors, strict=True)
    orders = [_order(own.levels, factor.variables, listed) for own, factor in pairs]
    return replace(summary, groups=reorder_levels(summary.groups, orders))


def merge_in_order(earlier: Summary, later: Summary, factors: Sequence[GroupFactor]) -> Summary:
    """New levels are sorted in among the earlier ones, or follow them if those are not sorted."""
    merged = merge(earlier, later)
    if merged.groups is None or earlier.groups is None:
        return merged
    orders = []
    for own, first, factor in zip(
        merged.groups.factors, earlier.groups.factors, factors, strict=True
    ):
        order, count = np.arange(len(own.levels)), len(first.levels)
        if len(order) > count and (_order(first.levels, factor.variables) == order[:count]).all():
            order = _order(own.levels, factor.variables)
        orders.append(order)
    return replace(merged, groups=reorder_levels(merged.groups, orders))


def _order(
    levels: Array, variables: Sequence[str], listed: Mapping[str, Sequence[str]] | None = None
) -> Indices:
    columns = zip(variables, separated(levels, len(variables)), strict=True)
    keys = [_sort_keys(labels, listed.get(name, ()) if listed else ()) for name, labels in columns]
    return np.lexsort(keys[::-1])


def _sort_keys(labels: list[str], listed: Sequence[str]) -> Array:
    distinct = set(labels)
    if not listed and ("".join(labels).isdecimal() or all(map(is_number, distinct))):
        # Floats are far quicker to sort, if they can be read and can tell the labels apart.
        with suppress(ValueError):
            values = np.array(labels, dtype=float)
            if len(np.unique(values)) == len(distinct):
                return values
    ordered = dict.fromkeys([*listed, *sort_levels(distinct.difference(listed))])
    ranks = dict(zip(ordered, range(len(ordered)), strict=True))
    return np.array([ranks[text] for text in labels])
