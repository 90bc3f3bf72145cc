"""Fits solved again on the rows that all of them used."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np

from linzoo.data import Rows, read_again
from linzoo.estimates.solved import Solved


def on_common_rows(fits: Mapping[str, Solved]) -> dict[str, Solved]:
    """Rows are matched by their labels. Each formula's transforms keep what they learned."""
    rows = {name: fit.rows() for name, fit in fits.items()}
    for name, own in rows.items():
        if own.labels.has_duplicates:
            raise ValueError(
                f"The rows of {name!r} repeat a label, so they cannot be matched with another "
                "fit's. Give the table a unique index, as with reset_index(drop=True)."
            )
    # The first sets the order, and a series must keep its own.
    labels = (own.labels for own in sorted(rows.values(), key=lambda own: own.times is None))
    common = reduce(lambda first, second: first[first.isin(second)], labels)
    if common.empty:
        raise ValueError("The fits have no row in common.")
    solved = dict(fits)
    for name, fit in fits.items():
        if common.equals(rows[name].labels):
            continue
        try:
            solved[name] = _refit(fit, rows[name], common)
        except ValueError as reason:
            raise ValueError(
                f"{name!r} cannot be solved on the {len(common):,} common rows. {reason}"
            ) from None
    return solved


def _refit(fit: Solved, rows: Rows, labels: Any) -> Solved:
    kept = rows.take(rows.labels.get_indexer(labels))
    if kept.times is not None and np.any(np.diff(kept.times) < 0):
        raise ValueError("Another fit has them in a different order of time.")
    reading = read_again(fit.design, kept, fit.omitted, fit.end)
    return Solved.of(reading, fit.prior, fit.simulation)
