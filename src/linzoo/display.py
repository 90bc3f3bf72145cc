"""Numbers, tables and fits as text and as HTML."""

import html

import numpy as np
import pandas as pd

from linzoo import validation
from linzoo.analytic.numerics import WithGroups
from linzoo.data import Omitted
from linzoo.estimates import tables
from linzoo.estimates.solved import Solved

SHOWN_ROWS = 60
SHOWN_PROB = 0.95
# A Monte Carlo error below this share of the sd is rounding: the mean is the same at every node.
NEGLIGIBLE_ERROR = 1e-8
# Stands for a value that does not exist, since "inf" and "NaN" read as a failure.
DASH = "-"


def number(value: float) -> str:
    """Four significant digits, without an exponent at everyday sizes."""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:#.4g}".rstrip(".")


def with_error(value: float, error: float) -> str:
    return f"{value:z.3f}" + (f" ± {error:.3f}" if error else "")


def rows_used(count: int, omitted: Omitted) -> str:
    rows = f"Rows: {count:,}"
    if omitted.rows:
        columns = ", ".join(f"{name}: {n:,}" for name, n in omitted.by_column.items())
        rows += f", after leaving out {omitted.rows:,} with missing values ({columns})"
    return rows


def heading(solved: Solved) -> list[str]:
    """What was fitted, to what, and how."""
    posterior, design = solved.posterior, solved.design
    chosen = [
        f", with {k} = {v:.4g} at the highest evidence" for k, v in posterior.maximised.items()
    ]
    lines = [
        design.formula or f"{design.response} on {len(design.names):,} columns",
        f"Prior: {solved.prior!r} {solved.prior.scaling}{''.join(chosen)}",
        rows_used(solved.n_rows, solved.omitted),
        f"Method: {posterior.method}",
    ]
    if isinstance(posterior, WithGroups):
        counts = [f"{each.grouping.name} {len(each.levels):,}" for each in posterior.factors]
        lines[-1] += f", {len(posterior.weights):,} nodes"
        lines.insert(-1, f"Groups: {'; '.join(counts)}")
    if scaled := list(solved.prior.chosen(solved.fixed_prior, solved.names).items()):
        shown = [f"{name}: {validation.show(value)}" for name, value in scaled[:SHOWN_ROWS]]
        more = "; the rest are in fixed_prior" if len(scaled) > SHOWN_ROWS else ""
        lines.insert(2, f"Scaled to the data. {'; '.join(shown)}{more}")
    if posterior.evidence_is_quick and posterior.has_evidence:
        lines.append(f"Log evidence: {with_error(*posterior.log_normaliser)}")
    return lines


def summary_table(solved: Solved, prob: float = SHOWN_PROB) -> pd.DataFrame:
    """The summary, with NaN for every moment that does not exist."""
    table = without_rounding(tables.summary(solved, prob))
    moments = table.columns.intersection(["mean", "sd", "mcse"])
    table[moments] = table[moments].where(np.isfinite(table[moments]))
    return table


def without_rounding(table: pd.DataFrame) -> pd.DataFrame:
    """With zero for each `mcse` that is only rounding error."""
    if "mcse" not in table:
        return table
    negligible = np.isfinite(table["sd"]) & (table["mcse"] < NEGLIGIBLE_ERROR * table["sd"])
    return table.assign(mcse=table["mcse"].mask(negligible, 0.0))


def summary_key(table: pd.DataFrame, prob: float = SHOWN_PROB) -> str:
    key = f"Intervals are {100 * prob:g}%."
    if table["sd"].isna().any():
        key += " A dash is a mean or sd that a long tail leaves undefined. Use the interval."
    return key


def fit_text(solved: Solved, max_rows: int | None = SHOWN_ROWS, prob: float = SHOWN_PROB) -> str:
    table = summary_table(solved, prob)
    text = table.to_string(float_format=number, na_rep=DASH, max_rows=max_rows)
    return "\n".join([*heading(solved), "", text, summary_key(table, prob)])


def as_html(lines: list[str], table: pd.DataFrame, max_rows: int | None = SHOWN_ROWS) -> str:
    text = "<br>".join(map(html.escape, lines))
    cells = table.to_html(float_format=number, na_rep=DASH, max_rows=max_rows, border=0)
    return f"<div><p>{text}</p>{cells}</div>"


def fit_html(solved: Solved) -> str:
    table = summary_table(solved)
    return as_html([*heading(solved), summary_key(table)], table)
