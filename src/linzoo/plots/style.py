"""What the figures share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from linzoo.analytic.numerics import Array, Indices

# From Okabe and Ito's palette, which survives colour blindness.
BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#8C8C8C"
COLOURS = (BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", GREY)
DARK = "#444444"
MAX_POINTS = 2000
POINT_AREA = 12


def figure(
    width: float, height: float, rows: int = 1, columns: int = 1
) -> tuple[Figure, list[Any]]:
    made, axes = plt.subplots(
        rows, columns, figsize=(width, height), layout="constrained", squeeze=False
    )
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
    return made, list(axes.flat)


@dataclass(frozen=True)
class Panel:
    """One plot's axes: a user's, or else the only ones of a new figure."""

    figure: Figure
    ax: Axes
    alone: bool

    @classmethod
    def of(cls, ax: Axes | None, width: float, height: float) -> Self:
        if ax is None:
            made, (only,) = figure(width, height)
            return cls(made, only, alone=True)
        root = ax.get_figure(root=True) if isinstance(ax, Axes) else None
        if root is None:
            raise ValueError(f"ax must be one matplotlib Axes; got {type(ax).__name__}.")
        return cls(root, ax, alone=False)

    def legend(self, handles: Sequence[Any]) -> None:
        """Outside the axes if the figure is ours. In a user's, nothing strays from them."""
        if self.alone:
            self.figure.legend(handles=handles, loc="outside lower center", ncols=2, frameon=False)
        else:
            self.ax.legend(handles=handles, frameon=False, fontsize="small")

    def note(self, words: str) -> None:
        """A user's figure has a caption of its own for this."""
        if self.alone:
            self.ax.set_title(words, fontsize="medium")


def text(name: object, limit: int = 40) -> str:
    """A user's name as a label: cut to fit, and never read as mathematics."""
    name = str(name)
    return (name if len(name) <= limit else name[: limit - 1] + "…").replace("$", r"\$")


def evenly_spaced(count: int, limit: int) -> Indices:
    """Up to `limit` of so many positions, with the first and the last among them."""
    return np.linspace(0, count - 1, min(count, limit)).astype(int)


def intervals(ax: Axes, places: Array, quantiles: Array) -> None:
    """Each row of five quantiles as a thin line, a thick one within it, and a dot."""
    ax.hlines(places, quantiles[:, 0], quantiles[:, 4], color=BLUE, linewidth=1.2)
    ax.hlines(places, quantiles[:, 1], quantiles[:, 3], color=BLUE, linewidth=3.5)
    ax.plot(quantiles[:, 2], places, "o", color=BLUE, markerfacecolor="white", markersize=5)


def scatter(ax: Any, x: Any, y: Any, areas: Any = 1.0, colour: str = DARK, **options: Any) -> None:
    """Up to MAX_POINTS evenly spaced points, with the two extremes of y among them."""
    shown = np.union1d(evenly_spaced(len(x), MAX_POINTS), [np.argmin(y), np.argmax(y)])
    alpha = 0.7 if len(shown) < 200 else 0.3
    sizes = POINT_AREA * np.broadcast_to(areas, len(x))[shown]
    ax.scatter(x[shown], y[shown], s=sizes, color=colour, alpha=alpha, linewidths=0, **options)
