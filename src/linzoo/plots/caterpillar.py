"""Group effects with their intervals, sorted: a panel for each factor and term."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from linzoo.analytic.numerics import Array, Indices
from linzoo.data import as_named, suggest
from linzoo.estimates.solved import Solved
from linzoo.plots.style import BLUE, GREY, Panel, evenly_spaced, figure, intervals, text
from linzoo.plots.varying import VaryingTerm, varying_terms
from linzoo.validation import interval_levels

MAX_NAMED, MAX_DRAWN = 40, 150
PANELS_ACROSS = 3
# In inches.
PANEL_WIDTH, LEVEL_HEIGHT, UNNAMED_HEIGHT = 4.2, 0.2, 4.0


def group_effects(solved: Solved, group: Any, term: Any, prob: float, ax: Axes | None) -> Figure:
    low, high = interval_levels(prob)
    terms = _chosen(solved, group, term)
    if ax is not None and len(terms) > 1:
        raise ValueError(
            f"ax holds one panel, and this plot has {len(terms)}. Choose one, as in "
            f"group={terms[0].group!r}, term={terms[0].term!r}."
        )
    found = [_sorted_quantiles(each, [low, 0.25, 0.5, 0.75, high]) for each in terms]
    key = f"Medians with 50% and {100 * prob:g}% intervals"
    if ax is None:
        made, axes = _panels(terms)
        made.suptitle(key)
    else:
        made, axes = Panel.of(ax, 0, 0).figure, [ax]
        ax.set_title(key, fontsize="medium")
    for panel, each, (levels, quantiles) in zip(axes, terms, found, strict=True):
        _draw(panel, each, levels, quantiles)
    return made


def _chosen(solved: Solved, group: Any, term: Any) -> list[VaryingTerm]:
    terms = varying_terms(solved)
    if not terms:
        raise ValueError("This fit has no group terms. Add one to the formula, such as (1|g).")
    if group is not None:
        group = _find(group, [each.group for each in terms], "grouping factor")
        terms = [each for each in terms if each.group == group]
    if term is not None:
        what = "term that varies by group named" if group is None else f"term within {group} named"
        term = _find(term, [each.term for each in terms], what)
        terms = [each for each in terms if each.term == term]
    return terms


def _find(typed: Any, names: list[str], what: str) -> str:
    names = list(dict.fromkeys(names))
    name = as_named(str(typed), names)
    if name not in names:
        raise ValueError(f"The fit has no {what} {typed!r}. {suggest(name, names)}")
    return name


def _sorted_quantiles(term: VaryingTerm, probabilities: list[float]) -> tuple[Indices, Array]:
    """The levels that are drawn, lowest median first, and a row of quantiles for each."""
    levels = np.arange(term.count)
    if term.count > MAX_DRAWN:
        levels = term.ranked()[evenly_spaced(term.count, MAX_DRAWN)]
    quantiles = term.table(levels, probabilities)[2:].T
    order = np.argsort(quantiles[:, probabilities.index(0.5)])
    return levels[order], quantiles[order]


def _panels(terms: list[VaryingTerm]) -> tuple[Figure, list[Axes]]:
    rows = math.ceil(len(terms) / PANELS_ACROSS)
    columns = math.ceil(len(terms) / rows)
    height = max(
        UNNAMED_HEIGHT if each.count > MAX_NAMED else LEVEL_HEIGHT * each.count for each in terms
    )
    made, axes = figure(1 + PANEL_WIDTH * columns, 0.5 + (1 + height) * rows, rows, columns)
    for spare in axes[len(terms) :]:
        spare.remove()
    return made, axes[: len(terms)]


def _draw(ax: Axes, term: VaryingTerm, levels: Indices, quantiles: Array) -> None:
    places, group = np.arange(len(levels)), text(term.group, 24)
    ax.axvline(0, color=GREY, linewidth=0.8)
    if term.count <= MAX_NAMED:
        intervals(ax, places, quantiles)
        ax.set_yticks(places, [text(level, 20) for level in term.factor.levels[levels]])
        ax.set(ylabel=group, ylim=(-0.7, len(levels) - 0.3))
    else:
        for ends, alpha in ((quantiles[:, [0, 4]], 0.3), (quantiles[:, [1, 3]], 0.7)):
            ax.hlines(places, *ends.T, color=BLUE, alpha=alpha, linewidth=1.2)
        ax.plot(quantiles[:, 2], places, ".", color="black", markersize=2)
        shown = f"its {term.count:,} levels, in order"
        if len(levels) < term.count:
            shown = f"{len(levels)} of {term.count:,} levels,\nevenly spaced from lowest to highest"
        ax.set(ylabel=f"{group}: {shown}", yticks=[])
    ax.set_xlabel(f"{text(term.term, 24)}: departure from the population")
