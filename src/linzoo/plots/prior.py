"""What the prior alone predicts, beside the data."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from linzoo.analytic.numerics import Array
from linzoo.estimates.solved import Solved
from linzoo.plots.style import BLUE, DARK, Panel, scatter, text
from linzoo.plots.view import View

ALPHA = 0.25
LEVELS = np.linspace(0, 1, 201)
# The axis covers this share of the simulated values, so that a heavy tail cannot flatten the rest.
SHOWN = (0.01, 0.99)


def predictive(solved: Solved, drawn: Any, x: str | None, ax: Axes | None) -> Figure:
    """`drawn` is the DataTree of the prior's draws, in one chain."""
    if x is None:
        simulated, observed = drawn["prior_predictive"]["y"][0], drawn["observed_data"]["y"]
        return _responses(simulated.to_numpy(), observed.to_numpy(), solved.design.response, ax)
    draws = {name: values[0].to_numpy() for name, values in drawn["prior"].data_vars.items()}
    view = View.of(solved, solved.inputs(), x, None)
    return _lines(view, solved.posterior.coefficients(draws), ax)


def _responses(simulated: Array, observed: Array, name: str, ax: Axes | None) -> Figure:
    """The distribution function of each simulated data set, which is a row of `simulated`."""
    panel = Panel.of(ax, 7, 4.2)
    panel.ax.plot(np.quantile(simulated, LEVELS, axis=1), LEVELS, color=BLUE, alpha=ALPHA, lw=1)
    panel.ax.plot(np.quantile(observed, LEVELS), LEVELS, color="black", linewidth=2)
    panel.ax.set(xlabel=text(name), ylabel="Share of rows below", xlim=_limits(simulated, observed))
    drawn = Line2D([], [], color=BLUE, label=f"{len(simulated)} data sets from the prior")
    panel.legend([drawn, Line2D([], [], color="black", linewidth=2, label="Data")])
    return panel.figure


def _lines(view: View, coefficients: Array, ax: Axes | None) -> Figure:
    """The line that each draw of the coefficients gives, over the data as they are."""
    drawn, observed = view.line(coefficients, view.rows(view.grid, None)), view.shown.rows.response
    grid, x = view.grid, view.shown.column(view.x)
    panel = Panel.of(ax, 7, 4.8)
    if view.has_levels:
        grid, x = np.arange(len(grid)), view.shown.codes(view.x, view.grid)
        panel.ax.set_xticks(grid, [text(level, 20) for level in view.grid])
    panel.ax.plot(grid, drawn.T, color=BLUE, alpha=ALPHA, linewidth=1)
    scatter(panel.ax, x, observed, zorder=3)
    response = text(view.solved.design.response)
    panel.ax.set(xlabel=text(view.x), ylabel=response, ylim=_limits(drawn, observed))
    if view.typical:
        panel.note("For the lines, other columns are held at their median or commonest value.")
    dot = Line2D([], [], color=DARK, marker="o", markersize=4, linestyle="", label="Data")
    lines = "population lines" if view.new_factors else "lines"
    panel.legend([Line2D([], [], color=BLUE, label=f"{len(drawn)} {lines} from the prior"), dot])
    return panel.figure


def _limits(simulated: Array, observed: Array) -> tuple[float, float]:
    ends = np.append(np.quantile(simulated, SHOWN), [observed.min(), observed.max()])
    margin = 0.03 * (np.ptp(ends) or 1.0)
    return ends.min() - margin, ends.max() + margin
