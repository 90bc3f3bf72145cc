"""An automatic twin's posterior under the model's own names, as a table and as draws."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from linzoo import validation
from linzoo.analytic.numerics import Stream, describe, require_room, serial_blas
from linzoo.data import suggest
from linzoo.estimates.contrasts import SUMMARY_COLUMNS
from linzoo.estimates.draws import SAMPLE, chains_for, in_chains
from linzoo.mcmc.twin.solution import Solution

# A deterministic with more values than this, and than the free variables have, is one for each row.
SHORT = 25


def summary(solution: Solution, prob: float, names: str | Sequence[str] | None) -> pd.DataFrame:
    levels = np.array([0.5, *validation.interval_levels(prob)])
    sizes = {name: math.prod(shape) for name, shape in solution.shapes.items()}
    if names is None:
        longest = max(SHORT, sum(sizes[name] for name in solution.split.shapes))
        names = [name for name in sizes if sizes[name] <= longest]
    names = _checked_names(names, list(sizes))
    rows = sum(sizes[name] for name in names)
    numbers = 3 * rows * len(solution.nodes.weights)
    require_room(f"A summary of {rows:,} values", numbers, "Name fewer variables.")

    function, degrees = solution.split.values(names)
    by_row = np.repeat(degrees, [sizes[name] for name in names])
    with serial_blas():
        values = describe(
            function, by_row, solution.marginal, solution.nodes, levels, solution.simulation
        )
    labels = [label for name in names for label in solution.labels(name)]
    table = pd.DataFrame(values, labels, [*SUMMARY_COLUMNS, "mcse"])
    return table.assign(mcse=np.hypot(table["mcse"], solution.bias * table["sd"].fillna(0)))


def _checked_names(given: Any, known: list[str]) -> list[str]:
    names = [given] if isinstance(given, str) else given
    is_list = isinstance(names, Collection) and all(isinstance(name, str) for name in names)
    if not (is_list and len(names)):
        raise ValueError(f"names must be one or more names of variables, as text; got {given!r}.")
    for name in names:
        if name not in known:
            hint = suggest(name, known)
            raise ValueError(f"The model has no free variable or deterministic {name!r}. {hint}")
    return list(dict.fromkeys(names))


def draws(solution: Solution, n: int, seed: int | None) -> xr.DataTree:
    n = validation.whole("n", n)
    chosen = solution.simulation.seed if seed is None else validation.whole("seed", seed, 0)
    size = sum(math.prod(shape) for shape in solution.shapes.values())
    require_room(f"{n:,} draws of {size:,} values", 3 * n * size, "Ask for fewer.")
    points = solution.draw(n, Stream.DRAWS.generator(chosen))
    values = in_chains(solution.density.values(points, list(solution.shapes)), chains_for(n))

    axes = {name: solution.axes(name) for name in values}
    arrays = {name: ((*SAMPLE, *axes[name]), each) for name, each in values.items()}
    dataset = xr.Dataset(arrays, attrs={"sample_dims": list(SAMPLE), "inference_library": "linzoo"})
    labels = {dim: along for each in axes.values() for dim, along in each.items()}
    coords = {dim: pd.Index(along, tupleize_cols=False) for dim, along in labels.items()}
    coords |= {dim: pd.RangeIndex(dataset.sizes[dim]) for dim in SAMPLE}
    return xr.DataTree.from_dict({"posterior": dataset.assign_coords(coords)})
