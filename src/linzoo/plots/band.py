"""Predictions along one column: a band along numbers, or intervals at a factor's levels."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from linzoo.analytic.numerics import Array
from linzoo.data import Rows
from linzoo.plots.style import BLUE, COLOURS, DARK, ORANGE, Panel, scatter, text
from linzoo.plots.view import MAX_OWN_LINES, View
from linzoo.validation import interval_levels, on_response_scale

# The bands are for rows whose weights are these quantiles of the data's.
LIGHT_MIDDLE_HEAVY = (0.05, 0.5, 0.95)
# Limits on a point's area, as a multiple of that for the median weight.
AREAS = (0.2, 10)
LINE_ALPHA, NOISE_ALPHA = 0.45, 0.14
OWN_LINE: dict[str, Any] = {"color": ORANGE, "linewidth": 0.8, "alpha": 0.7}
# The share of the space between two levels that the groups at one of them fill.
LEVEL_WIDTH = 0.8
EDGES: tuple[Literal["--", ":"], ...] = ("--", ":")
GOLDEN = 0.618034


def predictive(view: View, prob: float, scale: str, ax: Axes | None) -> Figure:
    drawing = _Drawing(view, prob, on_response_scale(scale))
    # All that can be refused is worked out first, so that an error leaves no empty figure open.
    curves = [drawing.curves(group) for group in view.groups]
    points = drawing.in_units(view.points())
    own_lines = drawing.in_units(view.own_lines(view.many)) if view.many else None
    panel = Panel.of(ax, 7, 4.8)
    for number, (line, noisy, *others) in enumerate(curves):
        if view.has_levels:
            drawing.intervals(panel.ax, number, line, noisy)
        else:
            drawing.bands(panel.ax, number, line, noisy, others)
        drawing.scatter(panel.ax, number, points)
    if own_lines is not None:
        along = np.arange(len(view.grid)) if view.has_levels else view.grid
        panel.ax.plot(along, own_lines.T, zorder=1.5, **OWN_LINE)
    drawing.label(panel)
    return panel.figure


@dataclass(frozen=True, eq=False)
class _Drawing:
    view: View
    prob: float
    response_units: bool

    def in_units(self, values: Array) -> Array:
        return self.view.solved.design.in_response_units(values) if self.response_units else values

    def new_weights(self) -> dict[str, Any]:
        """The weight of a new row for each band with noise, by its label."""
        view, rows = self.view, self.view.inputs.rows
        row = "a new row"
        if len(view.new_factors) == 1:
            row += f" in a new {text(view.new_factors[0], 16)}"
        elif view.new_factors:
            row += " in new groups"
        if rows.weights is None:
            return {f"for {row}: with noise": 1.0}
        name = text(view.solved.design.weights or "weight", 20)
        if view.x == view.solved.design.weights and not view.has_levels:
            return {f"for {row} of weight {name}": view.grid}
        light, middle, heavy = _typical_weights(rows)
        weights = {f"for {row} with {name} = {middle:.3g}": middle}
        if view.by is None and not view.has_levels:
            weights |= {f"with {name} = {w:.3g}": w for w in (light, heavy) if w != middle}
        return weights

    def curves(self, group: Any) -> list[Array]:
        """The median and the two ends along the grid: of the line, then with each noise."""
        rows, levels = self.view.rows(self.view.grid, group), [0.5, *interval_levels(self.prob)]
        weights = [None, *self.new_weights().values()]
        found = [self.view.distribution(rows, weight).quantiles(levels).T for weight in weights]
        return [self.in_units(each) for each in found]

    def bands(self, ax: Axes, number: int, line: Array, noisy: Array, others: list[Array]) -> None:
        grid, colour = self.view.grid, COLOURS[number]
        ax.plot(grid, line[0], color=colour)
        # Bands overlap, so with more groups each is fainter.
        fade = np.sqrt(len(self.view.groups))
        for curve, alpha in ((line, LINE_ALPHA / fade), (noisy, NOISE_ALPHA / fade)):
            ax.fill_between(grid, curve[1], curve[2], color=colour, alpha=alpha, linewidth=0)
        for curve, style in zip(others, EDGES, strict=False):
            ax.plot(grid, curve[1:].T, style, color=colour, linewidth=1)

    def intervals(self, ax: Axes, number: int, line: Array, noisy: Array) -> None:
        places, colour = self._places(np.arange(len(self.view.grid)), number), COLOURS[number]
        for curve, alpha in ((line, LINE_ALPHA), (noisy, NOISE_ALPHA)):
            height = curve[2] - curve[1]
            ax.bar(places, height, 0.9 * self._slot, curve[1], color=colour, alpha=alpha)
        ax.hlines(line[0], places - 0.45 * self._slot, places + 0.45 * self._slot, color=colour)
        ax.use_sticky_edges = False

    def scatter(self, ax: Axes, number: int, points: Array) -> None:
        view, rows = self.view, self.view.shown.rows
        own = view.group_of_points == number
        if not own.any():
            return
        x = view.shown.column(view.x)
        if view.has_levels:
            # Multiples of the golden ratio spread the points evenly, and need no seed.
            jitter = (np.arange(len(x)) * GOLDEN % 1 - 0.5) * 0.7 * self._slot
            x = self._places(view.shown.codes(view.x, view.grid), number) + jitter
        areas = np.ones(len(x))
        if rows.weights is not None:
            areas = np.clip(rows.weights / _typical_weights(view.inputs.rows)[1], *AREAS)
        colour = DARK if view.by is None else COLOURS[number]
        scatter(ax, x[own], points[own], areas[own], colour, zorder=3)

    def label(self, panel: Panel) -> None:
        view, design, ax = self.view, self.view.solved.design, panel.ax
        response = design.response
        if self.response_units and design.response_inputs:
            response = design.response_inputs[0]
        points, response = "Data", text(response)
        if view.moves_points:
            points, response = "Partial residuals", f"{response}, adjusted"
            panel.note(
                "Other columns are held at their median or commonest value.\n"
                "The points are the data, moved along the fit to those values."
            )
        weights = view.inputs.rows.weights
        if weights is not None and np.ptp(weights) > 0:
            points += ": larger if heavier"
        ax.set(xlabel=text(view.x), ylabel=response)
        if view.has_levels:
            turned: dict[str, Any] = {"rotation": 45, "ha": "right"} if len(view.grid) > 6 else {}
            ax.set_xticks(range(len(view.grid)), [text(x, 20) for x in view.grid], **turned)
        dot = Line2D([], [], color=DARK, marker="o", markersize=4, linestyle="", label=points)
        panel.legend([*self._keys(), dot])

    def _keys(self) -> list[Any]:
        """A legend entry for each group, and for each kind of band."""
        view, percent = self.view, f"{100 * self.prob:g}%"
        keys: list[Any] = []
        if view.by is not None:
            for group, colour in zip(view.groups, COLOURS, strict=False):
                value = f"{group:.4g}" if isinstance(group, float) else group
                keys.append(Line2D([], [], color=colour, label=text(f"{view.by} = {value}")))
        if view.many:
            count, name = len(view.many.levels), text(view.many.grouping.name, 20)
            some = f"{MAX_OWN_LINES} of {count:,} levels" if count > MAX_OWN_LINES else "each level"
            keys.append(Line2D([], [], label=f"Median for {some} of {name}", **OWN_LINE))
        colour = BLUE if view.by is None else DARK
        noisy, *others = self.new_weights()
        what = "mean" if view.has_levels and not self.response_units else "line"
        line = f"for the {what}: parameters only"
        if view.own_factor:
            line = f"for the group's own {what}"
        elif view.new_factors:
            line = f"for the population's {what}"
        for label, alpha in ((line, LINE_ALPHA), (noisy, NOISE_ALPHA)):
            keys.append(Patch(facecolor=colour, alpha=alpha, label=f"{percent} {label}"))
        for label, style in zip(others, EDGES, strict=False):
            keys.append(Line2D([], [], color=colour, linestyle=style, label=f"{percent} {label}"))
        return keys

    @property
    def _slot(self) -> float:
        return LEVEL_WIDTH / len(self.view.groups)

    def _places(self, levels: Array, number: int) -> Array:
        """Where one group stands at each of these levels."""
        return levels + (number + 0.5) * self._slot - LEVEL_WIDTH / 2


def _typical_weights(rows: Rows) -> Array:
    """Each is the weight of an actual row."""
    if rows.weights is None:
        return np.ones(len(LIGHT_MIDDLE_HEAVY))
    return np.quantile(rows.weights, LIGHT_MIDDLE_HEAVY, method="inverted_cdf", weights=rows.counts)
