"""The rows behind a fit, for the methods that need more than its summary."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from linzoo.analytic.numerics import (
    Array,
    LevelSummary,
    Membership,
    Summary,
    read_only,
    require_room,
    united,
)
from linzoo.data import Rows, join_rows


def joined(parts: Sequence[Rows]) -> Rows:
    """The rows of a fit and of its updates, in order."""
    return join_rows([occurring(part) for part in parts])


def repeats(rows: Rows) -> Any:
    """An index that repeats each row as often as its count says."""
    if rows.counts is None:
        return slice(None)
    total = rows.counts.sum()
    width = rows.X.shape[1] + sum(each.values.shape[1] + 1 for each in rows.groups)
    require_room(f"{total:,.0f} repeated rows", total * (width + 6), "Use fewer.")
    return np.repeat(np.arange(len(rows.y)), rows.counts.astype(np.intp))


def repeated(rows: Rows) -> Rows:
    return rows if rows.counts is None else replace(rows.take(repeats(rows)), counts=None)


def occurring(rows: Rows) -> Rows:
    """Without the rows whose count is zero."""
    if rows.counts is None or rows.counts.all():
        return rows
    return rows.take(rows.counts > 0)


def same_rows(first: Summary, second: Summary) -> bool:
    """Whether two summaries have the same count, weights, means and spreads, up to rounding.

    If both have groups, each level must have the same sums too.
    """
    if first.count != second.count or first.columns != second.columns:
        return False
    if first.groups and second.groups:
        ours, theirs = first.groups.factors, second.groups.factors
        if len(ours) != len(theirs) or not all(map(partial(_same_levels, first), ours, theirs)):
            return False
    spreads = first.spreads, second.spreads
    allowed = 1e-9 * spreads[0] + 1e-13 * np.abs(first.mean)
    return bool(
        np.isclose(first.weight, second.weight, rtol=1e-10, atol=0)
        and np.all(np.abs(first.mean - second.mean) <= allowed)
        and np.all(np.abs(spreads[0] - spreads[1]) <= allowed)
        and np.all(
            np.abs(_with_response(first) - _with_response(second))
            <= allowed * spreads[0][-1] + allowed[-1] * spreads[0]
        )
    )


def _same_levels(whole: Summary, first: LevelSummary, second: LevelSummary) -> bool:
    """Whether each label has the same count, and the same products of its effects' columns."""
    if first.grouping != second.grouping or len(first.levels) != len(second.levels):
        return False
    levels, places = united(second.levels, first.levels)
    if len(levels) > len(first.levels) or not np.array_equal(first.counts, second.counts[places]):
        return False
    ours, theirs = (
        own.triangles.mT @ np.dstack([own.triangles, own.between]) for own in (first, second)
    )
    lengths = np.linalg.norm(first.triangles, axis=1)
    sizes = 1e-9 * np.append(0.0, whole.spreads) + 1e-12 * np.append(1.0, np.abs(whole.mean))
    allowed = np.hstack([1e-9 * lengths, np.tile(whole.weight**0.5 * sizes, (len(lengths), 1))])
    return bool(np.all(np.abs(ours - theirs[places]) <= lengths[:, :, None] * allowed[:, None]))


def _with_response(summary: Summary) -> Array:
    covariances: Array = summary.factor[:, -1] @ summary.factor / summary.weight
    return covariances


def handed_out(rows: Rows) -> Rows:
    """The same rows, through which a caller cannot change what the fit holds."""
    groups = tuple(
        Membership(each.grouping, *map(read_only, (each.levels, each.codes, each.values)))
        for each in rows.groups
    )
    arrays: dict[str, Any] = {name: read_only(values) for name, values in rows.arrays.items()}
    return Rows(**arrays, index=rows.index, groups=groups)
