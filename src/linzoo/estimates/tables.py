"""A fit as tables and text, labelled in the data's names."""

from __future__ import annotations

import html
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.posterior.marginals import Distribution, StudentMixture
from linzoo.data import Design, Omitted, read_weights
from linzoo.data.cleaning.table import suggest
from linzoo.validation import interval_levels

if TYPE_CHECKING:
    from linzoo.result import Fit

SUMMARY_COLUMNS = pd.Index(["mean", "sd", "median", "lower", "upper"])
PREDICTION_COLUMNS = pd.Index(["mean", "sd", "lower", "upper"])
SHOWN_ROWS = 60
# Beyond this many coefficients a simulated evidence takes seconds, so printing leaves it out.
QUICK_EVIDENCE = 100


def _label(name: str, design: Design) -> str:
    """A parameter's row. A data column of the same name keeps it."""
    while name in design.names:
        name += "_parameter"
    return name


def coefficient_names(design: Design) -> list[str]:
    return [*[_label("Intercept", design)] * design.intercept, *design.names]


def scale_parameters(fit: Fit) -> dict[str, Distribution]:
    """σ and the learned hyperparameters, by row."""
    parameters = {"sigma": fit.posterior.sigma, **fit.posterior.hyperparameters}
    return {_label(name, fit.design): each for name, each in parameters.items()}


def _describe(marginal: Distribution, levels: list[float]) -> list[float]:
    return [marginal.mean(), marginal.std(), *marginal.ppf(levels)]


def summary(fit: Fit, prob: float) -> pd.DataFrame:
    posterior, levels, others = fit.posterior, [0.5, *interval_levels(prob)], scale_parameters(fit)
    coefficients = np.column_stack([posterior.mean, posterior.sd, posterior.quantiles(levels)])
    values = np.vstack([coefficients, *(_describe(each, levels) for each in others.values())])
    table = pd.DataFrame(values, index=[*fit.names, *others], columns=SUMMARY_COLUMNS)
    if posterior.simulated:
        table["mcse"] = posterior.summary_mcse
    return table


def _slope_scales(fit: Fit) -> list[str]:
    return [f"scale[{name}]" for name in fit.design.names] * fit.posterior.simulated


def scales(fit: Fit, prob: float) -> pd.DataFrame:
    levels = [0.5, *interval_levels(prob)]
    if not fit.posterior.simulated:
        raise ValueError(f"{fit.prior!r} has no scale for each slope.")
    rows = [_describe(fit.posterior.slope_scale(j), levels) for j in range(len(fit.design.names))]
    return pd.DataFrame(rows, index=_slope_scales(fit), columns=SUMMARY_COLUMNS)


def marginal(fit: Fit, name: str) -> Any:
    names, others, slopes = fit.names, scale_parameters(fit), _slope_scales(fit)
    if name in names:
        found = fit.posterior.marginal(names.index(name))
        if not (isinstance(found, StudentMixture) and len(found.weights) == 1):
            return found
        from scipy import stats

        loc, scale = found.loc[0], found.scale[0]
        return stats.norm(loc, scale) if np.isinf(found.df) else stats.t(found.df, loc, scale)
    if name in others:
        return others[name]
    if name in slopes:
        return fit.posterior.slope_scale(slopes.index(name))
    hint = suggest(str(name), [*names, *others, *slopes])
    raise ValueError(f"The fit has no parameter {name!r}. {hint}")


def new_rows(
    design: Design, new: Any, noise: bool, weights: Any, encoding: str | None
) -> tuple[Array, Array, pd.Index[Any]]:
    """X, each row's noise variance in units of σ², and the rows' labels."""
    X, index = design.matrix(new, encoding=encoding)
    given = read_weights(new, weights, len(X), encoding=encoding)
    variances = float(bool(noise)) / (1.0 if given is None else given)
    return X, np.broadcast_to(variances, len(X)), index


def number(value: float) -> str:
    """Four significant digits, without an exponent at everyday sizes."""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:#.4g}".rstrip(".")


def with_error(value: float, error: float) -> str:
    return f"{value:.3f}" + (f" ± {error:.3f}" if error else "")


def rows_used(count: int, omitted: Omitted) -> str:
    rows = f"Rows: {count:,}"
    if omitted.rows:
        columns = ", ".join(f"{name}: {n:,}" for name, n in omitted.by_column.items())
        rows += f", after leaving out {omitted.rows:,} with missing values ({columns})"
    return rows


def heading(fit: Fit) -> list[str]:
    """What was fitted, to what, and how."""
    posterior = fit.posterior
    chosen = [
        f", with {k} = {v:.4g} at the highest evidence" for k, v in posterior.maximised.items()
    ]
    lines = [
        fit.design.formula or f"{fit.design.response} on {len(fit.design.names):,} columns",
        f"Prior: {fit.prior!r} {fit.prior.scaling}{''.join(chosen)}",
        rows_used(fit.n_rows, fit.omitted),
        f"Method: {posterior.method}",
    ]
    quick = not posterior.simulated or posterior.problem.size <= QUICK_EVIDENCE
    if quick and posterior.has_evidence:
        lines.append(f"Log evidence: {with_error(*posterior.log_normaliser)}")
    return lines


def fit_text(fit: Fit, max_rows: int | None = SHOWN_ROWS) -> str:
    table = fit.summary()
    text = table.to_string(float_format=number, max_rows=max_rows)
    return "\n".join([*heading(fit), "", text, summary_key(table)])


def summary_key(table: pd.DataFrame) -> str:
    key = "Intervals are 95%."
    return key + " A mean or sd of inf or NaN does not exist." * bool(np.isinf(table["sd"]).any())


def as_html(lines: list[str], table: pd.DataFrame, max_rows: int | None = SHOWN_ROWS) -> str:
    text = "<br>".join(map(html.escape, lines))
    return (
        f"<div><p>{text}</p>{table.to_html(float_format=number, max_rows=max_rows, border=0)}</div>"
    )


def fit_html(fit: Fit) -> str:
    table = fit.summary()
    return as_html([*heading(fit), summary_key(table)], table)
