"""The rows behind a fit, for the methods that need more than its summary."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from linzoo.analytic.numerics import Array, Summary, read_only, require_room
from linzoo.data import Rows, join_rows


def joined(parts: Sequence[Rows]) -> Rows:
    """The rows of a fit and of its updates, in order."""
    return join_rows([occurring(part) for part in parts])


def repeats(rows: Rows) -> Any:
    """An index that repeats each row as often as its count says."""
    if rows.counts is None:
        return slice(None)
    total = rows.counts.sum()
    require_room(f"{total:,.0f} repeated rows", total * (rows.X.shape[1] + 6), "Use fewer.")
    return np.repeat(np.arange(len(rows.y)), rows.counts.astype(np.intp))


def repeated(rows: Rows) -> Rows:
    return rows if rows.counts is None else replace(rows.take(repeats(rows)), counts=None)


def occurring(rows: Rows) -> Rows:
    """Without the rows whose count is zero."""
    if rows.counts is None or rows.counts.all():
        return rows
    return rows.take(rows.counts > 0)


def same_rows(first: Summary, second: Summary) -> bool:
    """Whether two summaries have the same count, weights, means and spreads, up to rounding."""
    if first.count != second.count or first.columns != second.columns:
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


def _with_response(summary: Summary) -> Array:
    covariances: Array = summary.factor[:, -1] @ summary.factor / summary.weight
    return covariances


def handed_out(rows: Rows) -> Rows:
    """The same rows, through which a caller cannot change what the fit holds."""
    optional = rows.weights, rows.counts, rows.offset
    weights, counts, offset = (None if each is None else read_only(each) for each in optional)
    return Rows(read_only(rows.X), read_only(rows.y), weights, counts, rows.index, offset)
