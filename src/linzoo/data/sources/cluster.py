"""Dask: measure each partition where it lives, and merge the results in a tree."""

import functools
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from linzoo.data.sources.progress import PATIENCE_SECONDS

BRANCHES = 8


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__") and hasattr(data, "to_delayed")


def task(function: Callable[..., Any], *arguments: Any) -> Any:
    """A deferred call. Dask searches the arguments for other tasks, so bind large ones first."""
    from dask.delayed import delayed

    return delayed(function)(*arguments)


def merge_tree[T](tasks: Sequence[Any], merge: Callable[[T, T], T], progress: bool | None) -> T:
    """Run the tasks and merge their results. Each is pure, so a lost one can be run again."""
    from dask.diagnostics.progress import ProgressBar

    while len(tasks) > 1:
        groups = itertools.batched(tasks, BRANCHES)
        tasks = [task(functools.partial(functools.reduce, merge), list(group)) for group in groups]
    bar = ProgressBar(0 if progress else PATIENCE_SECONDS, out=sys.stderr)
    with nullcontext() if progress is False else bar:
        result: T = tasks[0].compute()
    return result


def row_blocks(X: Any, **vectors: Any) -> Iterator[tuple[int, tuple[Any, ...]]]:
    """Each block's first row, and its deferred part of X and of every vector."""
    import dask.array

    lengths: Sequence[Any]
    given = {role: v for role, v in vectors.items() if v is not None and not isinstance(v, str)}
    if hasattr(X, "columns"):
        parts, lengths = X.to_delayed(), [np.nan] * X.npartitions
    else:
        X = (X[:, None] if X.ndim == 1 else X).rechunk({1: -1})
        parts, lengths = X.to_delayed().ravel(), X.chunks[0]
    if np.isnan(lengths).any():
        lengths = list(task(list, [task(len, part) for part in parts]).compute())
    columns = {role: [value] * len(parts) for role, value in vectors.items()}
    for role, vector in given.items():
        if not is_dask(vector):
            vector = dask.array.from_array(np.asarray(vector))
        elif hasattr(vector, "to_dask_array"):
            vector = vector.to_dask_array(lengths=True)
        elif np.isnan(vector.shape).any():
            vector = vector.copy().compute_chunk_sizes()
        if vector.shape not in ((sum(lengths),), (sum(lengths), 1)):
            raise ValueError(
                f"There are {sum(lengths):,} rows, but {role} has shape {vector.shape}."
            )
        columns[role] = list(vector.ravel().rechunk((tuple(lengths),)).to_delayed())
    starts = itertools.accumulate(lengths[:-1], initial=0)
    return zip(starts, zip(parts, *columns.values(), strict=True), strict=True)
