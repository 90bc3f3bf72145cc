"""Fits solved again on the rows that all of them used."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

from linzoo.analytic.numerics.summary import summarise
from linzoo.data import Reading, Rows
from linzoo.estimates.solved import Solved


def on_common_rows(fits: Mapping[str, Solved], data: Any) -> dict[str, Solved]:
    """Rows are matched by their labels. Each formula's transforms and levels stay as they were."""
    rows = {name: fit.rows(data if fit.parts is None else None) for name, fit in fits.items()}
    for name, own in rows.items():
        if own.labels.has_duplicates:
            raise ValueError(
                f"The rows of {name!r} repeat a label, so they cannot be matched with another "
                "fit's. Give the table a unique index, as with reset_index(drop=True)."
            )
    labels = (own.labels for own in rows.values())
    common = reduce(lambda first, second: first[first.isin(second)], labels)
    if common.empty:
        raise ValueError("The fits have no row in common.")
    return {
        name: fit if common.equals(rows[name].labels) else _refit(fit, rows[name], common)
        for name, fit in fits.items()
    }


def _refit(fit: Solved, rows: Rows, labels: Any) -> Solved:
    kept = rows.take(rows.labels.get_indexer(labels))
    summary = summarise(kept.X, kept.y, kept.weights, kept.counts).named(fit.design.names)
    return Solved.of(Reading(fit.design, summary, kept, fit.omitted), fit.prior, fit.simulation)
