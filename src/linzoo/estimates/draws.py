"""Draws as the DataTree that ArviZ reads."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from linzoo import validation
from linzoo.analytic.numerics import Draws, Stream, blocks, require_room
from linzoo.data import Rows
from linzoo.estimates.rows import repeated
from linzoo.estimates.solved import Solved

SAMPLE = ("chain", "draw")
# ArviZ's diagnostics need several chains, so draws are dealt into this many where they divide.
CHAINS = 4
BLOCK_NUMBERS = 1_000_000


def generator(solved: Solved, seed: int | None) -> np.random.Generator:
    chosen = solved.seed if seed is None else validation.whole("seed", seed, 0)
    return Stream.DRAWS.generator(chosen)


def twin_draws(
    solved: Solved, n: int, seed: int | None, predictive: bool, data: Any
) -> xr.DataTree:
    n, rng = validation.whole("n", n), generator(solved, seed)
    if predictive:
        require_room_for_rows(n, solved.n_rows)
        solved = solved.holding(data)
    draws = in_chains(solved.posterior.draw(n, rng, effects=True), chains_for(n))
    groups = {"posterior": group(solved, draws)}
    if predictive:
        rows = solved.rows()
        groups |= row_groups(solved, draws, rows, rng)
        groups["posterior"].update(mean_response(solved, draws, rows))
    return xr.DataTree.from_dict(groups)


def chains_for(n: int) -> int:
    return CHAINS if n % CHAINS == 0 and n >= 4 * CHAINS else 1


def in_chains(draws: Draws, chains: int) -> Draws:
    """(draw, ...) as (chain, draw, ...)."""
    return {name: x.reshape(chains, len(x) // chains, *x.shape[1:]) for name, x in draws.items()}


def group(
    solved: Solved, draws: Draws, other_dims: Mapping[str, Sequence[str]] | None = None
) -> xr.Dataset:
    """Arrays that begin with (chain, draw). `other_dims` is for those that are not parameters."""
    dims = {**(other_dims or {}), **{each.name: each.dims for each in solved.parameters}}
    arrays = {}
    for name, values in draws.items():
        own = dims.get(name) or [f"{name}_dim_{k}" for k in range(values.ndim - 2)]
        arrays[name] = ((*SAMPLE, *own), values)
    dataset = xr.Dataset(arrays, attrs={"sample_dims": list(SAMPLE), "inference_library": "linzoo"})
    labels = {name: np.arange(size) for name, size in dataset.sizes.items()}
    for each in solved.parameters:
        if each.dims and each.dims[0] in labels:
            labels[each.dims[0]] = np.array(list(each.labels), dtype=str)
    return dataset.assign_coords(labels)


def require_room_for_rows(draws: int, rows: float) -> None:
    what = f"Predictions and likelihoods for {draws:,} draws of {rows:,.0f} rows"
    require_room(what, 3 * draws * rows, "Ask for fewer draws, or use fit.loo() and fit.ppc().")


def mean_response(solved: Solved, draws: Draws, rows: Rows) -> xr.Dataset:
    """`mu`, each row's mean in each draw, as `az.bayesian_r2` needs it."""
    rows = repeated(rows)
    line = solved.posterior.mean_response(draws, rows.covariates)
    if rows.offset is not None:
        line += rows.offset
    return group(solved, {"mu": line}, {"mu": ["row"]})


def row_groups(
    solved: Solved, draws: Draws, rows: Rows, rng: np.random.Generator
) -> dict[str, xr.Dataset]:
    """The observed data, replicated data and pointwise log likelihood of some draws."""
    posterior, rows = solved.posterior, repeated(rows)
    chains, length = posterior.coefficients(draws).shape[:2]
    replicated, likelihood = np.empty((2, chains, length, len(rows.y)))
    # A few draws at a time, so that the results are the only arrays of their size.
    for chain in range(chains):
        for block in blocks(length, BLOCK_NUMBERS // len(rows.y)):
            some = {name: values[chain, block] for name, values in draws.items()}
            line = posterior.mean_response(some, rows.covariates)
            replicated[chain, block] = line + posterior.noise.draw(some, rows.covariates, rng)
            likelihood[chain, block] = posterior.noise.log_density(
                rows.y - line, some, rows.covariates
            )
    if rows.offset is not None:
        replicated += rows.offset
    dims, labels = {"y": ["row"]}, {"row": np.arange(len(rows.y))}
    return {
        "posterior_predictive": group(solved, {"y": replicated}, dims),
        "log_likelihood": group(solved, {"y": likelihood}, dims),
        "observed_data": xr.Dataset({"y": ("row", rows.response.copy())}, coords=labels),
    }
