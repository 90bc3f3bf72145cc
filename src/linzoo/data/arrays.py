"""X and y given directly. Clean arrays are read once, by `summarise`, and never copied."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd

from linzoo.analytic.numerics.arrays import MAX_RESULT_BYTES, Array, require_room
from linzoo.analytic.numerics.errors import NonFiniteError
from linzoo.analytic.numerics.parallel import blocks, thread_map
from linzoo.analytic.numerics.summary import Summary, merge, summarise
from linzoo.data.cleaning import chunks
from linzoo.data.cleaning.chunks import Omitted
from linzoo.data.cleaning.table import Places, Wanted, tidy
from linzoo.data.matrices import Matrix, read_matrix
from linzoo.data.reduction import too_large
from linzoo.data.rows import STREAMED, TOO_LARGE, WEIGHTS_ADVICE, NewRows, Reading, Rows, Term
from linzoo.data.scan import KEEP_CURE
from linzoo.data.sources.cluster import is_dask, merge_tree, row_blocks, task
from linzoo.data.sources.options import NO_OPTIONS, FileOptions

SEARCH_NUMBERS = 1_000_000
# The complete rows of a larger memory map are not copied into memory.
MAPPED_COPY_BYTES = 100_000_000


@dataclass(frozen=True)
class ArrayDesign:
    """The columns of X as they are. With `by_name`, a table's columns are matched by name."""

    names: tuple[str, ...]
    intercept: bool = True
    response: str = "y"
    by_name: bool = False
    weights: str | None = None
    counts: str | None = None

    @property
    def formula(self) -> None:
        return None

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        return tuple(Term(name, (i,), frozenset([name])) for i, name in enumerate(self.names))

    def matrix(self, new: Any) -> "tuple[Array, pd.Index[Any]]":
        rows = self.new_rows(new)
        return rows.X, rows.index

    def new_rows(
        self, new: Any, weights: str | None = None, options: FileOptions = NO_OPTIONS
    ) -> NewRows:
        aside = () if weights is None else (weights,)
        found = self.read(new, aside, options, dict.fromkeys(aside, WEIGHTS_ADVICE))
        X = found.values.astype(float, copy=False)
        index = pd.RangeIndex(len(X)) if found.index is None else found.index

        def not_finite(block: slice) -> Array:
            with np.errstate(over="ignore", invalid="ignore"):
                return np.asarray(
                    block.start + np.flatnonzero(~np.isfinite(X[block] @ np.ones(X.shape[1])))
                )

        parts = thread_map(not_finite, blocks(len(X), SEARCH_NUMBERS // max(X.shape[1], 1)))
        suspects = np.concatenate([np.zeros(0, dtype=np.intp), *parts])
        for column in np.flatnonzero(np.isinf(X[suspects]).any(axis=0)):
            chunks.refuse_infinite(self.names[column], X[:, column], Places(index))
        return NewRows(X, index, None if weights is None else found.aside[weights])

    def read(
        self,
        X: Any,
        aside: tuple[str, ...],
        options: FileOptions = NO_OPTIONS,
        advice: Mapping[str, str] | None = None,
    ) -> Matrix:
        """New rows in the columns of this design."""
        width = len(self.names)
        wanted = Wanted((*self.names, *aside)) if self.by_name else Wanted(aside, others=True)
        wanted = replace(wanted, advice=advice or {})
        found = read_matrix(X, wanted, aside, flat_is_row=width > 1, options=options)
        if found.names is not None and set(found.names) == set(self.names):
            order = {name: position for position, name in enumerate(found.names)}
            if found.names != self.names:
                found = replace(found, values=found.values[:, [order[n] for n in self.names]])
        if found.values.shape[1] != width:
            raise ValueError(f"The fit has {width} columns, but X has {found.values.shape[1]}.")
        return found


def read_arrays(
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
    weights: Any = None,
    counts: Any = None,
    missing: str = "drop",
    progress: bool | None = None,
) -> Reading:
    """Summarise X and y. If X is a table, weights and counts may name two of its columns."""
    named = _named(weights, counts)
    response = tidy(y.name) if isinstance(y, pd.Series) and y.name is not None else "y"
    if is_dask(X):
        labels = [tidy(name) for name in getattr(X, "columns", ()) if isinstance(name, str)]
        names = tuple(name for name in labels if name not in named)
        unnamed = _default_names(X.shape[1] if X.ndim > 1 else 1)
        design = ArrayDesign(names or unnamed, intercept, response, bool(names), *named)
        return read_more_arrays(design, X, y, weights, counts, missing, progress, False)
    aside = tuple(filter(None, named))
    found = read_matrix(X, Wanted(aside, others=True), aside)
    names = found.names or _default_names(found.values.shape[1])
    design = ArrayDesign(names, bool(intercept), response, bool(found.names), *named)
    return _reading(design, *_reduce(design, found, X, y, weights, counts, missing))


def read_more_arrays(
    design: ArrayDesign,
    X: Any,
    y: Any,
    weights: Any,
    counts: Any,
    missing: str,
    progress: bool | None,
    keep_rows: bool,
    options: FileOptions = NO_OPTIONS,
) -> Reading:
    weights = design.weights if weights is None else weights
    counts = design.counts if counts is None else counts
    if is_dask(X) and not keep_rows:
        tasks = [
            task(partial(_reduce_block, design, missing, start), *parts)
            for start, parts in row_blocks(X, y=y, weights=weights, counts=counts)
        ]
        return _reading(design, *merge_tree(tasks, _merge, progress), STREAMED)
    if is_dask(X):
        require_room("Holding these rows", len(X) * len(design.names), KEEP_CURE)
        X = X.compute()
    found = design.read(X, tuple(filter(None, _named(weights, counts))), options)
    return _reading(design, *_reduce(design, found, X, y, weights, counts, missing, keep_rows))


type Reduced = tuple[Summary | None, Rows | None, Omitted]


def _reading(
    design: ArrayDesign,
    summary: Summary | None,
    rows: Rows | None,
    omitted: Omitted,
    reason: str = TOO_LARGE,
) -> Reading:
    if summary is None:
        raise chunks.refuse_no_rows(omitted)
    return Reading(design, summary.named(design.names), rows, omitted, reason)


def _reduce(
    design: ArrayDesign,
    found: Matrix,
    given: Any,
    y: Any,
    weights: Any,
    counts: Any,
    missing: str,
    keep_rows: bool = False,
) -> Reduced:
    chunks.check_missing_option(missing)
    X = found.values
    if y is None or isinstance(y, str):
        raise ValueError("y must hold one number per row. To name a column, use a formula.")
    vectors = {"y": y, "weights": weights, "counts": counts}
    for role, values in vectors.items():
        if values is not None:
            values = chunks.row_argument(role, values, given)
            vectors[role] = found.aside[values] if isinstance(values, str) else values
            chunks.check_length(role, vectors[role], len(X))
    y, weights, counts = vectors.values()
    rows = Rows(X, y, weights, counts, found.index)
    try:
        if weights is None and counts is None and len(X):
            return summarise(X, y), rows, Omitted()
        return _reduce_complete(rows, found.aside, missing, keep_rows)
    except NonFiniteError:
        suspects = {design.names[column]: X[:, column] for column in _non_finite_columns(X)}
    response = design.response if design.response not in suspects else "the response"
    try:
        return _reduce_complete(rows, {**suspects, response: y, **found.aside}, missing, keep_rows)
    except NonFiniteError:
        peaks = [np.nanmax(np.abs(column)) for column in (*X.T, y)]
        raise too_large([*design.names, response][int(np.argmax(peaks))]) from None


def _reduce_complete(
    rows: Rows, suspects: Mapping[str, Array], missing: str, keep_rows: bool
) -> Reduced:
    """Summarise the rows that have a value in each of the suspect columns."""
    X, y, weights, counts = rows.X, rows.y, rows.weights, rows.counts
    places = Places(pd.RangeIndex(len(X)) if rows.index is None else rows.index)
    absent = {name: np.isnan(values) for name, values in suspects.items()}
    kept, omitted = chunks.find_missing(absent, counts, places, missing)
    chunk = chunks.Chunk({"y": y}, places, weights, counts)
    if kept is not None:
        chunk = chunk.take(kept)
    for name, values in suspects.items():
        chunks.refuse_infinite(name, values if kept is None else values[kept], chunk.places)
    chunks.check_weights(chunk.weights, chunk.counts, chunk.places)
    if not len(chunk):
        return None, None, omitted
    if kept is None:
        return summarise(X, y, weights, counts), rows, omitted
    # A count of zero leaves a row out without copying the others.
    summary = summarise(X, y, weights, np.where(kept, 1.0 if counts is None else counts, 0.0))
    if keep_rows:
        require_room("Holding these rows", X.size, KEEP_CURE)
    elif X.nbytes > (MAPPED_COPY_BYTES if isinstance(X.base, np.memmap) else MAX_RESULT_BYTES):
        return summary, None, omitted
    return summary, Rows(X[kept], y[kept], chunk.weights, chunk.counts, chunk.places.index), omitted


def _non_finite_columns(X: Array) -> list[int]:
    finite = np.ones(X.shape[1], dtype=bool)
    for block in blocks(len(X), SEARCH_NUMBERS // max(X.shape[1], 1)):
        finite &= np.isfinite(X[block]).all(axis=0)
    return [int(column) for column in np.flatnonzero(~finite)]


def _reduce_block(
    design: ArrayDesign, missing: str, start: int, X: Any, y: Any, weights: Any, counts: Any
) -> Reduced:
    found = design.read(X, tuple(filter(None, _named(weights, counts))))
    if found.index is None:
        found = replace(found, index=pd.RangeIndex(start, start + len(found.values)))
    summary, _, omitted = _reduce(design, found, X, y, weights, counts, missing)
    return summary, None, omitted


def _merge(a: Reduced, b: Reduced) -> Reduced:
    summaries = [summary for summary in (a[0], b[0]) if summary is not None]
    return merge(*summaries) if summaries else None, None, a[2] + b[2]


def _named(weights: Any, counts: Any) -> tuple[str | None, str | None]:
    return (
        tidy(weights) if isinstance(weights, str) else None,
        tidy(counts) if isinstance(counts, str) else None,
    )


@lru_cache(maxsize=16)
def _default_names(width: int) -> tuple[str, ...]:
    return tuple(f"x{column}" for column in range(width))
