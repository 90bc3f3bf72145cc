"""The twin's densities over a sampler's draws."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from linzoo.analytic.numerics import Array
from linzoo.plots.style import BLUE, GREY, ORANGE, figure, text

# A panel reaches at most this many interquartile ranges beyond the quartiles.
MAX_REACH = 5


class Marginal(Protocol):
    def ppf(self, q: ArrayLike, /) -> Array: ...

    def pdf(self, x: ArrayLike, /) -> Array: ...


@dataclass(frozen=True, eq=False)
class Panel:
    """One quantity. If it is `logged`, its log is drawn."""

    title: str
    marginal: Marginal
    draws: Array
    logged: bool
    failed: bool


def over_draws(panels: Sequence[Panel], title: str, twin: str) -> Figure:
    """`twin` is the legend's name for the densities."""
    columns = 3 if len(panels) in (5, 6, 9) else min(len(panels), 4)
    rows = -(-len(panels) // columns)
    made, axes = figure(max(2.7 * columns, 5), 0.7 + 2 * rows, rows, columns)
    for ax, panel in zip(axes, panels, strict=False):
        _draw(ax, panel, twin)
    for ax in axes[len(panels) :]:
        ax.remove()
    made.legend(
        *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
    made.suptitle(title)
    return made


def _draw(ax: Any, panel: Panel, twin: str) -> None:
    marginal, sample = panel.marginal, panel.draws
    exact = marginal.ppf([0.002, 0.25, 0.75, 0.998])
    if panel.logged:
        sample, exact = np.log(sample), np.log(exact)
    ends = np.append(_ends(*exact), _ends(*np.quantile(sample, [0.01, 0.25, 0.75, 0.99])))
    edges = np.linspace(ends.min(), ends.max(), 41)
    height = np.histogram(sample, edges)[0] / (len(sample) * np.diff(edges))
    ax.stairs(height, edges, fill=True, color=GREY, alpha=0.5, label="Sampled")
    x = np.linspace(ends.min(), ends.max(), 200)
    density = marginal.pdf(np.exp(x)) * np.exp(x) if panel.logged else marginal.pdf(x)
    ax.plot(x, density, color=BLUE, label=twin)
    ax.set_title(
        text(panel.title, 30), color=ORANGE if panel.failed else "black", fontsize="medium"
    )
    ax.set(yticks=[], ylim=(0, 1.15 * max(height.max(), min(density.max(), 2 * height.max()))))
    ax.spines["left"].set_visible(False)
    ax.locator_params(axis="x", nbins=4)
    # Longer labels would run into each other.
    ax.ticklabel_format(axis="x", scilimits=(-3, 5))


def _ends(low: float, first: float, third: float, high: float) -> tuple[float, float]:
    """The outer quantiles, unless heavy tails would squeeze the bulk into a few bars."""
    reach = MAX_REACH * (third - first)
    return max(low, first - reach), min(high, third + reach)
