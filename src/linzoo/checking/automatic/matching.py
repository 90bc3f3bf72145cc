"""A sampler's draws, matched to a model's free variables by name and by coords."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from linzoo.analytic.numerics import Array, Draws
from linzoo.checking.sampling import trace_of
from linzoo.mcmc.compression import Sampled
from linzoo.mcmc.density import Density
from linzoo.mcmc.support.transforms import angles
from linzoo.mcmc.traces import Trace
from linzoo.mcmc.twin.solution import Solution

# A value that has rounded onto its bound is moved this share of the way back inside.
NUDGE = 1e-12
# Draws may miss a constraint by this share of their size, as when a file keeps only a few digits.
ROUNDING = 1e-3


@dataclass(frozen=True, eq=False)
class Matched:
    """The draws, chain after chain: as the model's `values`, and as unconstrained `points`.

    `nudged` says that some values lay on a bound, so that their points are only stand-ins.
    """

    trace: Trace
    values: Draws
    points: Array
    diverging: NDArray[np.bool_]
    nudged: bool = False


def free_names(density: Density) -> list[str]:
    return [variable.name for variable in density.model.free_RVs]


def _in_one_turn(density: Density, points: Array) -> Array:
    """Chains may go round and round, and the twin keeps to the turn about zero."""
    return np.where(angles(density), (points + np.pi) % (2 * np.pi) - np.pi, points)


def from_run(sampled: Sampled) -> Matched:
    names, run = free_names(sampled.density), sampled.run
    trace = trace_of(sampled, names)
    values = {name: np.concatenate(trace.take(name)) for name in names}
    points = _in_one_turn(sampled.density, run.flat)
    return Matched(trace, values, points, _diverging(run.statistics, trace))


def from_draws(solution: Solution, idata: Any) -> Matched:
    groups = getattr(idata, "children", {})
    trace = Trace(_aligned(solution, groups.get("posterior", idata)))
    values = {
        name: np.concatenate(trace.take(name, solution.shapes[name]))
        for name in free_names(solution.density)
    }
    statistics = groups.get("sample_stats", {})
    diverging = _diverging(statistics, trace)
    if "diverging" in statistics:
        trace.divergences = int(statistics["diverging"].sum())
    points, nudged = _points(solution.density, values)
    return Matched(trace, values, points, diverging, nudged)


def _diverging(statistics: Any, trace: Trace) -> NDArray[np.bool_]:
    """Of each draw. If only the draws were thinned, there is no telling which they were."""
    if "diverging" not in statistics or statistics["diverging"].size != trace.size:
        return np.zeros(trace.size, dtype=bool)
    return np.asarray(statistics["diverging"].transpose(..., "draw"), dtype=bool).ravel()


def _aligned(solution: Solution, draws: Any) -> Any:
    """The free variables, each as (chain, draw, ...) in the model's order of dims and coords."""
    labelled = hasattr(draws, "data_vars")
    if not (labelled or isinstance(draws, Mapping | pd.DataFrame)):
        # The trace says what is wrong with it.
        return draws
    aligned = {}
    for name in free_names(solution.density):
        shape, labels = solution.shapes[name], solution.labels(name)
        if name in draws and labelled:
            aligned[name] = _by_coords(draws[name], solution.axes(name))
        elif name in draws:
            given = np.asarray(draws[name])
            aligned[name] = given[None] if given.ndim <= len(shape) + 1 else given
        elif all(label in draws for label in labels):
            joined = np.stack([np.atleast_2d(draws[label]) for label in labels], axis=2)
            aligned[name] = joined.reshape(*joined.shape[:2], *shape)
        else:
            raise ValueError(
                f"The draws have no variable {name!r}. The check needs every free variable of the "
                f"model: {', '.join(free_names(solution.density))}."
            )
        if aligned[name].dtype.kind not in "fiu":
            raise ValueError(
                f"The draws of {name!r} must be real numbers; got {aligned[name].dtype}."
            )
        if aligned[name].ndim < 2 or aligned[name].shape[2:] != shape:
            raise ValueError(
                f"The draws of {name!r} have shape {aligned[name].shape}, but the model's is "
                f"{shape} after the chain and the draw."
            )
    return aligned


def _by_coords(variable: Any, axes: Mapping[str, list[object]]) -> Array:
    """An axis that the draws only number is taken in turn."""
    if "draw" not in variable.dims:
        raise ValueError(f"{variable.name!r} has no draw dimension, only {variable.dims}.")
    if "chain" not in variable.dims:
        variable = variable.expand_dims("chain")
    same_dims = set(variable.dims) == {"chain", "draw", *axes}
    variable = variable.transpose("chain", "draw", *(axes if same_dims else [...]))
    for dim, (own_dim, labels) in zip(variable.dims[2:], axes.items(), strict=False):
        given, wanted = variable.indexes.get(dim), pd.Index(labels)
        if given is None or len(given) != len(wanted) or not wanted.is_unique:
            continue
        if wanted.equals(pd.RangeIndex(len(wanted))) and not given.isin(wanted).all():
            continue
        if dim != own_dim and pd.api.types.is_integer_dtype(given.dtype):
            continue
        if not wanted.isin(given).all():
            absent = wanted[~wanted.isin(given)][0]
            raise ValueError(f"The draws of {variable.name!r} have no {absent!r} along {dim!r}.")
        variable = variable.isel({dim: given.get_indexer(wanted)})
    return np.asarray(variable)


@np.errstate(all="ignore")
def _points(density: Density, values: Draws) -> tuple[Array, bool]:
    inside = density.values(density.start[None], list(values))
    points = density.unconstrain(values)
    edge = ~np.isfinite(points).all(axis=1)
    if edge.any():
        moved = {name: x[edge] + NUDGE * (inside[name] - x[edge]) for name, x in values.items()}
        points[edge] = density.unconstrain(moved)
    # The way back also shows a sum that is not zero, or a simplex that does not add up.
    for name, back in density.values(points, list(values)).items():
        given, gap = (np.abs(x).reshape(len(x), -1) for x in (values[name], back - values[name]))
        size = given.max(axis=1, initial=0, keepdims=True) + np.median(given, axis=0)
        outside = np.flatnonzero(~(gap <= ROUNDING * size).all(axis=1))
        if len(outside):
            raise ValueError(
                f"{len(outside):,} draws of {name!r} lie outside its support. Are they from this "
                "model, and on its own scale?"
            )
    return points, bool(edge.any())
