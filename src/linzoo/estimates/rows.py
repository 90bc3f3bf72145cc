"""The rows behind a fit, for the methods that need more than its summary."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from linzoo.analytic.numerics import Membership, read_only, require_room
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


def handed_out(rows: Rows) -> Rows:
    """The same rows, through which a caller cannot change what the fit holds."""
    groups = tuple(
        Membership(each.grouping, *map(read_only, (each.levels, each.codes, each.values)))
        for each in rows.groups
    )
    arrays: dict[str, Any] = {name: read_only(values) for name, values in rows.arrays.items()}
    return Rows(**arrays, index=rows.index, groups=groups)
