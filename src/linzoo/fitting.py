"""The ways to get a Fit: from a formula and a table, from arrays, or from a saved file."""

from os import PathLike
from typing import Any

from linzoo import storage
from linzoo.analytic.numerics import Simulation
from linzoo.data import parse_formula, read_arrays, read_formula
from linzoo.estimates.solved import Solved
from linzoo.priors.contract import Prior
from linzoo.priors.zoo import checked_prior
from linzoo.result import Fit


def fit(
    formula: str,
    data: Any,
    prior: Prior | None = None,
    *,
    weights: Any = None,
    counts: Any = None,
    missing: str = "drop",
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    seed: int = 0,
    tolerance: float = 0.01,
    max_sweeps: int | None = None,
    progress: bool | None = None,
) -> Fit:
    """Fit a formula such as "y ~ x + group" to a table, a file, a glob or a stream of tables.

    Args:
        prior: `Reference()` by default, or `Multilevel()` if the formula has a term like (1|g).
        weights: row i has variance σ²/weights[i]. An array, or the name of a column.
        counts: row i occurs counts[i] times. An array, or the name of a column.
        missing: "drop" leaves out rows that lack a value, and "raise" refuses them.
        encoding: of text files; UTF-8 by default.
        delimiter: of text files; by default a comma, semicolon, tab or bar.
        decimal: "." or ","; by default what each column's numbers show.
        sheet: of a workbook; by default the one that has the formula's columns.
        seed: fixes everything random about this fit.
        tolerance: a twin that simulates runs until each mean's error is this share of its sd.
        max_sweeps: it stops at so many sweeps or nodes, with a warning. None allows about a minute.
        progress: whether to show progress bars. None shows them when the work takes long.
    """
    prior = checked_prior(prior, grouped=bool(parse_formula(formula).groups))
    simulation = Simulation(seed, tolerance, max_sweeps, progress)
    reading = read_formula(
        formula,
        data,
        weights=weights,
        counts=counts,
        missing=missing,
        encoding=encoding,
        delimiter=delimiter,
        decimal=decimal,
        sheet=sheet,
        progress=progress,
        needs=prior.needs,
    )
    return Fit(Solved.of(reading, prior, simulation))


def fit_arrays(
    X: Any,
    y: Any,
    prior: Prior | None = None,
    *,
    intercept: bool = True,
    weights: Any = None,
    counts: Any = None,
    missing: str = "drop",
    seed: int = 0,
    tolerance: float = 0.01,
    max_sweeps: int | None = None,
    progress: bool | None = None,
) -> Fit:
    """Fit y on the columns of X, which holds no column of ones. The keywords are those of `fit`."""
    prior, simulation = checked_prior(prior), Simulation(seed, tolerance, max_sweeps, progress)
    reading = read_arrays(
        X,
        y,
        intercept=intercept,
        weights=weights,
        counts=counts,
        missing=missing,
        progress=progress,
        needs=prior.needs,
    )
    return Fit(Solved.of(reading, prior, simulation))


def load(path: str | PathLike[str]) -> Fit:
    """Read a fit written by `Fit.save`. Nothing in the file is run as code."""
    return Fit(storage.load(path))
