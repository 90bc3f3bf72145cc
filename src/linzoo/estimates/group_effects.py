"""The effects of a multilevel fit, as a table with a row for each factor, level and term."""

from typing import Any

import numpy as np
import pandas as pd

from linzoo.analytic.numerics import Array, LevelSummary, WithGroups, require_room
from linzoo.data import as_named, suggest
from linzoo.estimates.contrasts import SUMMARY_COLUMNS
from linzoo.estimates.solved import Solved
from linzoo.validation import interval_levels


def group_effects(solved: Solved, group: Any, prob: float, total: bool) -> pd.DataFrame:
    posterior, levels = solved.posterior, [0.5, *interval_levels(prob)]
    if not isinstance(posterior, WithGroups):
        raise ValueError("This fit has no group terms. Add one to the formula, such as (1|g).")
    factors = {each.grouping.name: each for each in posterior.factors}
    if group is not None and not (isinstance(group, str) and as_named(group, factors) in factors):
        hint = suggest(str(group), list(factors))
        raise ValueError(f"The fit has no grouping factor {group!r}. {hint}")
    chosen = list(factors) if group is None else [as_named(group, factors)]

    positions = np.concatenate([posterior.positions(name) for name in chosen])
    added = None
    if total:
        require_room("The totals", len(positions) * posterior.size, "Leave out total=.")
        added = np.vstack([_own_coefficients(solved, factors[name]) for name in chosen])
    values = posterior.group_effects(positions, added).table(levels)
    first, *others = (_index(factors[name]) for name in chosen)
    return pd.DataFrame(values.T, first.append(others) if others else first, SUMMARY_COLUMNS)


def _index(factor: LevelSummary) -> pd.MultiIndex:
    # Built from codes, since factorising a million labels again would take longer than the table.
    parts: list[Any] = [[factor.grouping.name], factor.levels, factor.grouping.columns]
    codes = np.indices([len(each) for each in parts]).reshape(len(parts), -1)
    return pd.MultiIndex(
        parts, list(codes), names=["group", "level", "term"], verify_integrity=False
    )


def _own_coefficients(solved: Solved, factor: LevelSummary) -> Array:
    """For each effect, the row of weights that picks out the coefficient of the same column."""
    names, columns = solved.names, list(factor.grouping.columns)
    if factor.grouping.intercept and solved.design.intercept:
        columns[0] = names[0]
    if missing := [column for column in columns if column not in names]:
        raise ValueError(
            f"{missing[0]!r} varies by {factor.grouping.name} but has no coefficient of its own to "
            "add to. Put it in the formula outside the brackets too, or leave out total=."
        )
    rows = np.eye(len(names))[[names.index(column) for column in columns]]
    return np.tile(rows, (len(factor.levels), 1))
