"""The average effects of several columns as one table, for the command and the report."""

from collections.abc import Sequence

import pandas as pd

from linzoo import display
from linzoo.estimates.effects import effects, population_column
from linzoo.result import Fit

# Unasked, a factor's pairwise differences are shown up to this many levels.
MAX_LEVELS = 8
MAX_COLUMNS = 50
EFFECTS_KEY = "Average effects: a slope per unit of a column, or a difference between two levels."
GROUP_EFFECTS_KEY = "Group effects: how far each level departs from the population's coefficients."


def effects_table(fit: Fit, names: Sequence[str], prob: float) -> tuple[pd.DataFrame, list[str]]:
    """Of the named columns, or with no names of all that have one; and why any were left out."""
    inputs, tables, notes = fit.solved.inputs(), [], []
    names = list(dict.fromkeys(population_column(inputs, name, "--effects") for name in names))
    if not names and len(inputs.names) > MAX_COLUMNS:
        notes.append(f"Only the first {MAX_COLUMNS} of {len(inputs.names):,} columns are shown.")
    for name in names or inputs.names[:MAX_COLUMNS]:
        if not names and inputs.has_levels(name) and len(inputs.distinct(name)) > MAX_LEVELS:
            notes.append(f"{name} is left out: it has more than {MAX_LEVELS} levels.")
            continue
        try:
            table = effects(fit.posterior, inputs, name, None, None, prob)
        except ValueError as reason:
            if names:
                raise
            notes.append(f"{name} is left out. {reason}")
            continue
        if table.index.name is not None:
            table.index = pd.Index([f"{name}: {pair}" for pair in table.index])
        tables.append(display.without_rounding(table))
    if not tables:
        return pd.DataFrame(), notes or ["The model has no column."]
    return pd.concat(tables), notes
