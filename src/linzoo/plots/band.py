"""The predictive band along one column."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.posterior.predictive import Predictive
from linzoo.data import FormulaDesign, Rows
from linzoo.estimates.solved import Solved
from linzoo.plots.style import BLUE, MAX_POINTS, figure, scatter, text
from linzoo.validation import interval_levels


def numeric_columns(solved: Solved, rows: Rows) -> list[str]:
    table, _ = _sample(solved, rows)
    return [
        str(name)
        for name, values in table.items()
        if values.dtype.kind in "fiu" and values.nunique() > 1
    ]


def _sample(solved: Solved, rows: Rows) -> tuple[pd.DataFrame, Array]:
    """Some rows as the user gave them, before any transform, and their response."""
    if isinstance(solved.design, FormulaDesign):
        return solved.design.untransformed(rows.sample)
    some = np.linspace(0, len(rows.y) - 1, min(len(rows.y), MAX_POINTS)).astype(int)
    return pd.DataFrame(rows.X[some] * 1.0, columns=list(solved.design.names)), rows.y[some]


def predictive(solved: Solved, rows: Rows, x: str | None, prob: float) -> Figure:
    """The points are moved to the other columns' typical values, as the band is."""
    choices, (table, y) = numeric_columns(solved, rows), _sample(solved, rows)
    if not choices or (x is not None and x not in choices):
        raise ValueError(
            f"x must be a numeric column that varies. The fit has: {', '.join(choices) or 'none'}."
        )
    x = choices[0] if x is None else x
    typical = {
        name: values.median() if name in choices else values.mode().iloc[0]
        for name, values in table.items()
    }

    def along(values: Array) -> Array:
        return solved.design.matrix(pd.DataFrame({**typical, x: values}))[0]

    observed, posterior = table[x].to_numpy(), solved.posterior
    grid = np.linspace(observed.min(), observed.max(), 100)
    moved = (
        y
        + (along(observed) - solved.design.matrix(table)[0])
        @ posterior.centre[int(solved.design.intercept) :]
    )
    summary, levels = posterior.problem.summary, [0.5, *interval_levels(prob)]
    noise = np.full(len(grid), summary.count / summary.weight)
    new, line = (
        Predictive(posterior, along(grid), each).table(levels)[2:] for each in (noise, 0 * noise)
    )

    made, (ax,) = figure(7, 4.4)
    percent = f"{100 * prob:g}%"
    ax.fill_between(
        grid,
        *new[1:],
        color=BLUE,
        alpha=0.14,
        linewidth=0,
        label=f"{percent} for a new row: with noise",
    )
    ax.fill_between(
        grid,
        *line[1:],
        color=BLUE,
        alpha=0.45,
        linewidth=0,
        label=f"{percent} for the line: parameters only",
    )
    ax.plot(grid, line[0], color=BLUE)
    scatter(ax, observed, moved)
    ax.set(xlabel=text(x), ylabel=text(solved.design.response))
    if len(typical) > 1:
        ax.set_title("Other columns held at their median or commonest value", fontsize="medium")
    made.legend(loc="outside lower center", ncols=2, frameon=False)
    return made
