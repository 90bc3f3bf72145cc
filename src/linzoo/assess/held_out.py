"""Predictions of rows from the others. They do not need ArviZ, as `loo`'s result does."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from linzoo.analytic.numerics import (
    MAX_PARETO_K,
    ConvergenceWarning,
    Indices,
    LeaveOneOut,
    Observations,
    leave_levels_out,
    leave_one_out,
    warn,
)
from linzoo.data import Rows
from linzoo.estimates.rows import repeats
from linzoo.estimates.solved import Solved


@dataclass(frozen=True, eq=False)
class Folds:
    """The rows that are left out together. Row i is in levels[codes[i]]."""

    codes: Indices
    levels: "pd.Index[Any]"

    @classmethod
    def of(cls, rows: Rows, by: Any) -> Self:
        """`by` names a grouping factor or a column of the formula, or has a label for each row."""
        name: Hashable
        if isinstance(by, str):
            held = _columns_held(rows)
            if by not in held:
                raise ValueError(
                    f"The fit holds no column {by!r}; it has {list(held)}. For any other, give its "
                    f"labels, as in by=data[{by!r}]."
                )
            name, labels = by, held[by]
        elif isinstance(by, pd.Series):
            name, labels = by.name, _aligned(by, rows)
        else:
            name, labels = None, np.asarray(by)
        if np.shape(labels) != rows.y.shape:
            raise ValueError(
                f"by must be a column's name, or a label for each of the {len(rows.y):,} rows used."
            )
        # In order of appearance, however they are spelt, since ArviZ pairs scores by position.
        codes, levels = pd.factorize(labels)
        if codes.min() < 0:
            raise ValueError(f"by has no label for row {rows.labels[codes.argmin()]}.")
        if len(levels) == 1:
            raise ValueError("by has only one level, so leaving it out leaves no rows.")
        return cls(codes, pd.Index(np.asarray(levels), name=name))


def shared_folds(several: Sequence[Rows], by: Any) -> Folds:
    """A code for each observation of some fits to the same rows. Any of them may hold `by`."""
    if not several:
        raise ValueError("by= needs a fit that holds its rows. Pass data=.")
    holders = [rows for rows in several if isinstance(by, str) and by in _columns_held(rows)]
    rows = (holders or several)[0]
    folds = Folds.of(rows, by)
    return Folds(folds.codes[repeats(rows)], folds.levels)


def _columns_held(rows: Rows) -> dict[str, Any]:
    factors = {
        each.grouping.name: pd.Categorical.from_codes(
            each.codes, pd.Index(each.levels, dtype=object)
        )
        for each in rows.groups
    }
    return {**rows.inputs, **factors}


def _aligned(by: "pd.Series[Any]", rows: Rows) -> Any:
    """Rows are matched by their labels, since the fit may have left some out."""
    if by.index.equals(rows.labels):
        return by.array
    if by.index.has_duplicates:
        raise ValueError("The index of by repeats a label, so it cannot be matched with the rows.")
    return by.reindex(rows.labels).array


def observations(rows: Rows) -> Observations:
    beside = rows.groups, rows.spread, rows.times
    return Observations.of(rows.X, rows.y, rows.weights, rows.counts, *beside)


def held_out(solved: Solved, rows: Rows, folds: Folds | None = None) -> LeaveOneOut:
    """Has an entry for each row, or else for each fold."""
    posterior, settings = solved.posterior, solved.simulation
    if folds is None:
        arrays = rows.X, rows.y, rows.weights, rows.counts
        result = leave_one_out(posterior, *arrays, settings, rows.groups, rows.spread, rows.times)
    else:
        levels = folds.levels.to_numpy(object)
        result = leave_levels_out(posterior, observations(rows), folds.codes, levels, settings)
    if poor := np.count_nonzero(result.pareto_k > MAX_PARETO_K):
        refitted, units = np.count_nonzero(result.refitted), "levels" if folds else "rows"
        warn(
            f"{poor + refitted:,} {units} matter too much for importance sampling, and the bound "
            f"on refits allowed {refitted:,}. The other {poor:,} have a Pareto k above "
            f"{MAX_PARETO_K}, so the leave-one-out score and its error are unreliable.",
            ConvergenceWarning,
        )
    return result
