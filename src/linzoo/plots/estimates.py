"""Coefficients, inclusion probabilities and the penalty curve."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from linzoo.estimates.solved import Solved
from linzoo.plots.style import BLUE, GREY, ORANGE, Panel, figure, intervals, text
from linzoo.validation import interval_levels

MAX_COEFFICIENTS = 30
# A penalty curve is shown down to this many log units below its best.
MAX_DEPTH = 20.0


def coefficients(solved: Solved, prob: float, ax: Axes | None) -> Figure:
    """The slopes in their own units and, unless given one `ax`, per sd of their columns."""
    low, high = interval_levels(prob)
    quantiles = solved.posterior.quantiles([low, 0.25, 0.5, 0.75, high])
    title = f"Medians with 50% and {100 * prob:g}% intervals"
    if solved.summary.groups:
        title += " for the population"
    response = text(solved.design.response)
    if not solved.summary.columns:
        panel = Panel.of(ax, 6, 1.8)
        intervals(panel.ax, np.zeros(1), quantiles)
        panel.ax.set_yticks([0], solved.names)
        panel.ax.set_xlabel(response)
        panel.ax.set_title(title, fontsize="medium")
        return panel.figure

    first = int(solved.design.intercept)
    quantiles, names, spread = quantiles[first:], solved.names[first:], solved.summary.spreads[:-1]
    shown = np.sort(np.argsort(-np.abs(quantiles[:, 2] * spread))[:MAX_COEFFICIENTS])
    height, places = 1.5 + 0.3 * len(shown), np.arange(len(shown))
    made, axes = figure(9, height, columns=2) if ax is None else (Panel.of(ax, 0, 0).figure, [ax])
    for each, unit, per in zip(axes, (np.ones(len(spread)), spread), ("unit", "sd"), strict=False):
        each.axvline(0, color=GREY, linewidth=0.8)
        intervals(each, places, quantiles[shown] * unit[shown, None])
        each.set(
            xlabel=f"{response} per {per} of the column", ylim=(len(shown) - 0.5, -0.5), yticks=[]
        )
    axes[0].set_yticks(places, [text(names[k]) for k in shown])
    if len(shown) < len(names):
        title += f", the {len(shown)} largest of {len(names):,}"
    if ax is None:
        made.suptitle(title)
    else:
        ax.set_title(title, fontsize="medium")
    return made


def inclusion(probabilities: pd.Series[float], ax: Axes | None) -> Figure:
    panel = Panel.of(ax, 6.5, 1.3 + 0.3 * len(probabilities))
    ax = panel.ax
    ordered = probabilities.sort_values()
    bars = ax.barh(range(len(ordered)), ordered, color=np.where(ordered > 0.5, BLUE, GREY))
    ax.bar_label(bars, fmt="%.2f", padding=4, bbox={"color": "white", "pad": 1})
    ax.axvline(0.5, color=GREY, linewidth=0.8, linestyle=":", zorder=0)
    ax.set_yticks(range(len(ordered)), [text(name) for name in ordered.index])
    ax.set(xlim=(0, 1.1), xlabel="Posterior probability that the term is in the model")
    return panel.figure


def penalty_curve(curve: pd.DataFrame, ax: Axes | None) -> Figure:
    panel = Panel.of(ax, 6.5, 4)
    ax = panel.ax
    for column, name, color in (
        ("log_evidence", "Log evidence", BLUE),
        ("elpd_loo", "Leave-one-out score", ORANGE),
    ):
        best = float(curve.index[int(curve[column].argmax())])
        where = (
            "at the edge" if best in (curve.index.min(), curve.index.max()) else f"at {best:.3g}"
        )
        ax.plot(
            curve.index,
            curve[column] - curve[column].max(),
            color=color,
            label=f"{name}, best {where}",
        )
        ax.plot(best, 0, "o", color=color)
    scores = curve[["log_evidence", "elpd_loo"]]
    depth = min(MAX_DEPTH, float(np.ptp(scores, axis=0).max()) or 1.0)
    ax.set(
        xscale="log",
        xlabel=f"{curve.attrs['prior']} penalty λ",
        ylabel="Log units below the best",
        ylim=(-depth, 0.06 * depth),
    )
    visible = curve.index[(scores - scores.max()).max(axis=1) > -2 * depth]
    if len(visible) > 1:
        ax.set_xlim(visible.min(), visible.max())
    panel.legend(ax.get_legend_handles_labels()[0])
    return panel.figure
