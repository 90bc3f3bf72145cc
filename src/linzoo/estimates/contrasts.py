"""Linear combinations of the coefficients, as a user writes them and as a table.

A combination is a vector: one weight for each coefficient, and then a constant.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from linzoo import validation
from linzoo.analytic.numerics import Array, Combinations, require_room
from linzoo.estimates.contrast_text import parse_contrast, position_of
from linzoo.estimates.source import Source

SUMMARY_COLUMNS = pd.Index(["mean", "sd", "median", "lower", "upper"])


def contrast(source: Source, names: Sequence[str], what: Any, prob: float) -> pd.DataFrame:
    listed = list(what) if isinstance(what, list | tuple) else [what]
    if not listed:
        raise ValueError("Give at least one contrast.")
    require_room(f"{len(listed):,} contrasts", len(listed) * len(names), "Ask for fewer.")
    vectors = np.array([combination(each, names) for each in listed])
    return describe(source, vectors, pd.Index([_label(each) for each in listed]), prob)


def combination(what: Any, names: Sequence[str]) -> Array:
    """Of text, or of a dict or Series of weights by coefficient."""
    if isinstance(what, str):
        vector = parse_contrast(what, names)
    elif isinstance(what, Mapping | pd.Series):
        vector = np.zeros(len(names) + 1)
        for name, weight in what.items():
            position = position_of(name, names)
            vector[position] += validation.number(f"The weight of {name!r}", weight, "finite")
    else:
        raise ValueError(
            'A contrast is text such as "g[T.b] - g[T.c]", or a dict of weights by coefficient; '
            f"got {what!r}."
        )
    sizes = np.abs(vector[vector != 0])
    if not np.all((sizes >= validation.SMALLEST) & (sizes <= validation.LARGEST)):
        raise ValueError(
            f"The contrast {_label(what)!r} divides by zero, or has a weight outside "
            f"{validation.SMALLEST:g} to {validation.LARGEST:g} in size."
        )
    if not vector[:-1].any():
        raise ValueError(f"The contrast {_label(what)!r} gives no weight to any coefficient.")
    return vector


def solve(source: Source, vectors: Array, levels: Sequence[float]) -> Combinations:
    return source.combinations(vectors[:, :-1], levels).shifted(vectors[:, -1])


def describe(source: Source, vectors: Array, index: "pd.Index[Any]", prob: float) -> pd.DataFrame:
    """The summary's columns for each combination, and the probability that it is above zero."""
    levels = [0.5, *validation.interval_levels(prob)]
    combinations = solve(source, vectors, levels)
    table = pd.DataFrame(combinations.table(levels).T, index, SUMMARY_COLUMNS)
    if (errors := combinations.mean_errors()) is not None:
        table["mcse"] = errors
    table["p_positive"] = combinations.probability_positive()
    return table


def _label(what: Any) -> str:
    if isinstance(what, str):
        return what.strip()
    terms = []
    for name, weight in what.items():
        size = "" if abs(weight) == 1 else f"{abs(weight):.6g}*"
        terms.append(f"{'-' if weight < 0 else '+'} {size}{name}")
    return " ".join(terms).removeprefix("+ ")
