"""The predictive-check panel: one view for each built-in check."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import special

from linzoo.analytic.numerics.arrays import Array
from linzoo.assess.ppc import ppc
from linzoo.data import Rows
from linzoo.estimates.observations import repeated
from linzoo.estimates.solved import Solved
from linzoo.plots.style import BLUE, GREY, ORANGE, figure, scatter, text


def panel(solved: Solved, rows: Rows) -> Figure:
    checks, rows, first = ppc(solved, rows, {}), repeated(rows), int(solved.design.intercept)
    centre, n = solved.posterior.centre, len(rows.y)
    fitted = rows.X @ centre[first:] + first * centre[0]
    residuals = (rows.y - fitted) * np.sqrt(1.0 if rows.weights is None else rows.weights)
    residuals /= residuals.std() or 1.0
    made, axes = figure(10, 6, 2, 3)
    fitted_label, residual_label = f"Fitted {text(solved.design.response, 24)}", "Residual, in sds"

    axes[0].hist(residuals, bins=int(np.clip(n**0.5, 8, 60)), density=True, color=GREY, alpha=0.6)
    z = np.linspace(-4, 4, 200)
    axes[0].plot(z, np.exp(-z * z / 2) / np.sqrt(2 * np.pi), color=BLUE)
    axes[0].set(xlabel=residual_label, yticks=[])

    normal = special.ndtri((np.arange(n) + 0.5) / n)
    scatter(axes[1], normal, np.sort(residuals))
    axes[1].axline((0, 0), slope=1, color=BLUE)
    axes[1].set(xlabel="Normal quantile", ylabel=residual_label)

    scatter(axes[2], np.arange(n), residuals)
    for side in (-1, 1):
        axes[2].axhline(side * special.ndtri(0.025 / n), color=BLUE, linestyle="--", linewidth=1)
    axes[2].set(xlabel="Position among the rows used", ylabel=residual_label)

    views = {
        "changing spread": (axes[3], np.abs(residuals), np.sqrt(2 / np.pi), "Size of residual"),
        "curvature": (axes[4], residuals, 0.0, residual_label),
    }
    for view, (ax, values, expected, label) in views.items():
        column = checks.attrs["along"][view] if checks.loc[view, "flagged"] else None
        x = fitted if column is None else rows.X[:, solved.design.names.index(column)] * 1.0
        _with_trend(ax, x, values, expected)
        ax.set(xlabel=fitted_label if column is None else text(column, 30), ylabel=label)
    _with_trend(axes[5], residuals[:-1], residuals[1:], 0.0)
    axes[5].set(xlabel="Previous row's residual", ylabel=residual_label)

    for ax, (name, check) in zip(axes, checks.iterrows(), strict=True):
        p_value = "p < 0.001" if check["p_value"] < 0.001 else f"p = {check['p_value']:.3f}"
        title = (
            f"{str(name).capitalize()}: {'not checked' if np.isnan(check['p_value']) else p_value}"
        )
        ax.set_title(
            title + ", flagged" * check["flagged"],
            color=ORANGE if check["flagged"] else "black",
            fontsize="medium",
        )
    made.supxlabel(
        "Blue is what the model expects; black is the average of nearby rows.", fontsize="medium"
    )
    return made


def _with_trend(ax: Any, x: Array, y: Array, expected: float) -> None:
    scatter(ax, x, y)
    ax.axhline(expected, color=BLUE)
    # Equal values stay in one group, so that no average falls between two clusters.
    cuts = np.quantile(x, np.linspace(0, 1, int(np.clip(len(x) // 20, 2, 12)) + 1)[1:-1])
    bins = np.searchsorted(cuts, x)
    groups = [bins == k for k in np.unique(bins)]
    ax.plot(
        [x[g].mean() for g in groups],
        [y[g].mean() for g in groups],
        ".-",
        color="black",
        linewidth=1,
    )
    ax.locator_params(axis="x", nbins=5)
