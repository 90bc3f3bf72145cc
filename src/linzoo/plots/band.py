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

# The bands are for rows whose weights are these quantiles of the data's.
LIGHT_MIDDLE_HEAVY = (0.05, 0.5, 0.95)
# Limits on a point's area, as a multiple of that for the median weight.
AREAS = (0.2, 10)


def numeric_columns(solved: Solved, rows: Rows) -> list[str]:
    return [
        str(name)
        for name, values in _sample(solved, rows)[0].items()
        if values.dtype.kind in "fiu" and values.nunique() > 1
    ]


def _sample(solved: Solved, rows: Rows) -> tuple[pd.DataFrame, Array, Array]:
    """Some rows as the user gave them, before any transform, with their response and weights."""
    if isinstance(solved.design, FormulaDesign):
        weights = [np.ones(len(c)) if c.weights is None else c.weights for c in rows.sample]
        return *solved.design.untransformed(rows.sample), np.concatenate(weights)
    some = np.linspace(0, len(rows.y) - 1, min(len(rows.y), MAX_POINTS)).astype(int)
    table = pd.DataFrame(rows.X[some].astype(float), columns=list(solved.design.names))
    return table, rows.y[some], np.ones(len(some)) if rows.weights is None else rows.weights[some]


def predictive(solved: Solved, rows: Rows, x: str | None, prob: float) -> Figure:
    """The points are moved to the other columns' typical values, as the band is."""
    choices, (table, y, weights) = numeric_columns(solved, rows), _sample(solved, rows)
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

    observed, posterior, levels = table[x].to_numpy(), solved.posterior, interval_levels(prob)
    grid = np.linspace(observed.min(), observed.max(), 100)
    X, percent = along(grid), f"{100 * prob:g}%"

    def interval(noise: Array | float) -> Array:
        return Predictive(posterior, X, np.broadcast_to(noise, len(X))).table(levels)[2:]

    made, (ax,) = figure(7, 4.8)

    def shade(edges: Array, alpha: float, label: str) -> None:
        ax.fill_between(grid, *edges, color=BLUE, alpha=alpha, linewidth=0, label=label)

    median, *line = Predictive(posterior, X, np.zeros(len(X))).table([0.5, *levels])[2:]
    ax.plot(grid, median, color=BLUE)
    shade(np.array(line), 0.45, f"{percent} for the line: parameters only")
    light, middle, heavy = _typical_weights(rows)
    if rows.weights is None:
        shade(interval(1.0), 0.14, f"{percent} for a new row: with noise")
    elif x == solved.design.weights:
        shade(interval(1 / grid), 0.14, f"{percent} for a new row of weight {text(x, 20)}")
    else:
        name = text(solved.design.weights or "weight", 20)
        shade(interval(1 / middle), 0.14, f"{percent} for a new row with {name} = {middle:.3g}")
        for weight, style in ((light, "--"), (heavy, ":")):
            if weight != middle:
                edges = ax.plot(grid, interval(1 / weight).T, style, color=BLUE, linewidth=1)
                edges[0].set_label(f"{percent} with {name} = {weight:.3g}")

    points, response = "Data", text(solved.design.response)
    if len(typical) > 1:
        y = y + posterior.line(posterior.centre, along(observed))
        y -= posterior.line(posterior.centre, solved.design.matrix(table)[0])
        points, response = "Partial residuals", f"{response}, adjusted"
        ax.set_title(
            "Other columns are held at their median or commonest value.\n"
            "The points are the data, moved along the fit to those values.",
            fontsize="medium",
        )
    if np.ptp(weights) > 0:
        points += ": larger if heavier"
    scatter(ax, observed, y, np.clip(weights / middle, *AREAS), label=points)
    ax.set(xlabel=text(x), ylabel=response)
    made.legend(loc="outside lower center", ncols=2, frameon=False)
    return made


def _typical_weights(rows: Rows) -> Array:
    """Each is the weight of an actual row."""
    if rows.weights is None:
        return np.ones(len(LIGHT_MIDDLE_HEAVY))
    return np.quantile(rows.weights, LIGHT_MIDDLE_HEAVY, method="inverted_cdf", weights=rows.counts)
