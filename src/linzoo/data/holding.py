"""Rows for a model that reads them one by one."""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from linzoo.analytic.numerics import EPSILON, Array, HeldRows, Summary, summarise
from linzoo.data.records import CONSTANT_SPREAD, Design, Reading, Rows


def kept_for_model(reading: Reading, times: tuple[Array, int] | None) -> Reading:
    """With rows of its own, since the user is free to change their arrays after the fit.

    `times` has each row's time, and the first time after the data.
    """
    given = reading.rows
    assert given is not None
    each, end = times or (None, 0)
    rows = replace(
        given,
        X=np.array(given.X, dtype=float),
        y=np.array(given.y, dtype=float),
        weights=deepcopy(given.weights),
        counts=deepcopy(given.counts),
        offset=deepcopy(given.offset),
        inputs=deepcopy(given.inputs),
        times=each,
    )
    return replace(reading, rows=rows, end=end)


def held_rows(design: Design, rows: Rows, end: int) -> HeldRows:
    if rows.spread is not None:
        _require_varying(design.spread_names, rows.spread)
    return HeldRows(
        **vars(rows.covariates),
        y=rows.y,
        counts=rows.counts,
        spread_names=design.spread_names,
        end=end,
    )


def imprint(rows: Rows) -> Summary | None:
    """A summary of the spread columns and times beside y, by which to know these rows again.

    The fit's own summary is the same whatever those are.
    """
    beside = [each for each in (rows.spread, rows.times) if each is not None]
    return summarise(np.column_stack(beside), rows.y, None, rows.counts) if beside else None


def _require_varying(names: tuple[str, ...], spread: Array) -> None:
    lowest, highest = spread.min(axis=0), spread.max(axis=0)
    constant = highest - lowest <= 4 * EPSILON * np.abs(highest)
    if constant.any():
        raise ValueError(CONSTANT_SPREAD.format(names[constant.argmax()]))
