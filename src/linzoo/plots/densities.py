"""The twin's densities over a sampler's draws."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from linzoo.analytic.numerics.posterior.marginals import Point
from linzoo.checking.variables import scale_parameters
from linzoo.estimates import tables
from linzoo.plots.style import BLUE, GREY, ORANGE, figure, text

if TYPE_CHECKING:
    from linzoo.checking.verdict import Verdict

MAX_PANELS = 12


def over_draws(verdict: Verdict, names: list[str] | None) -> Figure:
    solved, draws, table = verdict.solved, verdict.draws, verdict.table
    values = dict(zip(solved.names, draws.coefficients.T, strict=True))
    drawn, logged = {"sigma": draws.sigma, **draws.hyperparameters}, set()
    for role, (label, marginal) in zip(
        ["sigma", *solved.posterior.hyperparameters], scale_parameters(solved).items(), strict=True
    ):
        if role in drawn and not isinstance(marginal, Point):
            values[label] = drawn[role]
            logged |= {label} if role != "sigma" else set()
    shown = {name: f"log {name}" if name in logged else name for name in values}
    gaps = table["gap"].abs().groupby(table["quantity"]).max()
    if names is None:
        furthest = sorted(values, key=lambda name: -gaps.get(shown[name], 0.0))[:MAX_PANELS]
        names = [name for name in values if name in furthest]
    for name in set(names) - values.keys():
        raise ValueError(
            f"There are no draws of {name!r}. Choose from {', '.join(list(values)[:20])}."
        )

    columns = len(names) if len(names) <= 4 else 3 + (len(names) > 9 or len(names) in (7, 8))
    rows = -(-len(names) // columns)
    made, axes = figure(max(2.7 * columns, 5), 0.7 + 2 * rows, rows, columns)
    failed = set(table.loc[table["failed"], "quantity"])
    for ax, name in zip(axes, names, strict=False):
        marginal = tables.marginal(solved, name)
        ends = np.append(marginal.ppf([0.002, 0.998]), np.quantile(values[name], [0.01, 0.99]))
        sample, ends = (np.log(x) if name in logged else x for x in (values[name], ends))
        edges = np.linspace(ends.min(), ends.max(), 41)
        height = np.histogram(sample, edges)[0] / (len(sample) * np.diff(edges))
        ax.stairs(height, edges, fill=True, color=GREY, alpha=0.5, label="Sampled")
        x = np.linspace(ends.min(), ends.max(), 200)
        density = marginal.pdf(np.exp(x)) * np.exp(x) if name in logged else marginal.pdf(x)
        ax.plot(
            x, density, color=BLUE, label="Gibbs twin" if solved.posterior.tolerance else "Exact"
        )
        ax.set_title(
            text(shown[name], 30),
            color=ORANGE if shown[name] in failed else "black",
            fontsize="medium",
        )
        ax.set(yticks=[], ylim=(0, 1.15 * max(height.max(), min(density.max(), 2 * height.max()))))
        ax.spines["left"].set_visible(False)
        ax.locator_params(axis="x", nbins=4)
    for ax in axes[len(names) :]:
        ax.remove()
    made.legend(
        *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
    made.suptitle(f"{type(solved.prior).__name__}: {verdict.status}")
    return made
