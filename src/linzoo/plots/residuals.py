"""The predictive-check panel: one view for each built-in check, of the residuals that it tests."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import special

from linzoo.analytic.numerics import Array
from linzoo.assess.ppc import flagging_level
from linzoo.assess.residuals.neighbours import within_groups
from linzoo.assess.residuals.nulls import outlier_limit
from linzoo.assess.residuals.record import Residuals
from linzoo.estimates.solved import Solved
from linzoo.plots.smoother import smooth
from linzoo.plots.style import BLUE, GREY, ORANGE, figure, scatter, text

RESIDUAL = "Held-out residual, in sds"
# A wild row would flatten the rest, so it makes the axis logarithmic beyond a few sds.
WILD_SDS, LINEAR_SDS = 30, 10


def panel(solved: Solved, checks: pd.DataFrame, tested: Residuals | None) -> Figure:
    """From what `ppc.checked` gives."""
    if tested is None:
        raise ValueError(f"There is no residual to plot. {checks['meaning'].iloc[0]}")
    n, X, used, residuals = len(tested), tested.rows.X, tested.at(slice(None)), tested.held_out()
    made, axes = figure(10, 6, 2, 3)
    skew, tails, outliers, spread, curvature, dependence = axes

    skew.hist(residuals, bins=int(np.clip(n**0.5, 8, 60)), density=True, color=GREY, alpha=0.6)
    z = np.linspace(-4, 4, 200)
    skew.plot(z, np.exp(-z * z / 2) / np.sqrt(2 * np.pi), color=BLUE)
    skew.set(xlabel=RESIDUAL, yticks=[])

    scatter(tails, special.ndtri((np.arange(n) + 0.5) / n), np.sort(residuals))
    tails.axline((0, 0), slope=1, color=BLUE)
    tails.set(xlabel="Normal quantile", ylabel=RESIDUAL)

    _outliers(outliers, tested)

    def along(name: str) -> tuple[Array, str]:
        column = checks.attrs["along"][name]
        # A wide model's fitted value echoes the residual, so it is neither tested nor shown.
        if column is None or (tested.least_squares and not checks.loc[name, "flagged"]):
            fitted = solved.posterior.line(tested.coefficients, X)
            if tested.rows.offset is not None:
                fitted += tested.rows.offset
            return fitted[used], f"Fitted {text(solved.design.response, 24)}"
        return X[used, solved.design.names.index(column)].astype(float), text(column, 30)

    _with_trend(spread, *along("changing spread"), np.abs(residuals), np.sqrt(2 / np.pi))
    spread.set(ylabel="Size of residual")
    _with_trend(curvature, *along("curvature"), residuals, 0.0)
    _dependence(dependence, tested, checks.attrs["along"]["dependence"])

    for ax, (name, check) in zip(axes, checks.iterrows(), strict=True):
        ax.set_title(
            f"{str(name).capitalize()}: {_finding(check['p_value'], check['flagged'])}",
            color=ORANGE if check["flagged"] else "black",
            fontsize="medium",
        )
    made.supxlabel(
        "Blue is what the model expects; black is a smooth curve through the points.",
        fontsize="medium",
    )
    return made


def _finding(p_value: float, flagged: bool) -> str:
    if np.isnan(p_value):
        return "not checked"
    chance = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
    return f"{'flagged' if flagged else 'not detected'}, {chance}"


def _outliers(ax: Any, tested: Residuals) -> None:
    """Rows too far from the others to be used appear here alone, as in the checks."""
    used = np.arange(len(tested.rows.y))[tested.at(slice(None))]
    values = np.append(tested.studentised(), list(tested.far.values()))
    if np.abs(values).max() > WILD_SDS:
        ax.set_yscale("symlog", linthresh=LINEAR_SDS, linscale=2)
    scatter(ax, np.append(used, list(tested.far)), values)
    limit = outlier_limit(tested, flagging_level({}))
    for side in (limit, -limit):
        ax.axhline(side, color=BLUE, linestyle="--", linewidth=1)
    ax.set(xlabel="Position among the rows used", ylabel="Residual, in the other rows' sds")
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))


def _dependence(ax: Any, tested: Residuals, factor: str | None) -> None:
    residuals, label = tested.held_out(), "Previous row's residual"
    earlier, later, usual = residuals[:-1], residuals[1:], tested.usual_autocorrelation
    if factor is not None:
        pairs, label = within_groups(tested)[factor], f"Previous residual in its {text(factor, 20)}"
        earlier, later, usual = residuals[pairs.earlier], residuals[pairs.later], pairs.usual
    _with_trend(ax, earlier, label, later, 0.0, usual)


def _with_trend(ax: Any, x: Array, label: str, y: Array, level: float, slope: float = 0) -> None:
    """`level` and `slope` give the line that the model expects."""
    scatter(ax, x, y)
    ends = np.array([x.min(), x.max()])
    ax.plot(ends, level + slope * ends, color=BLUE)
    ax.plot(*smooth(x, y), color="black", linewidth=1)
    ax.set(xlabel=label, ylabel=RESIDUAL)
    ax.locator_params(axis="x", nbins=5)
