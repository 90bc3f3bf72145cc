"""X and y given directly.

Clean arrays are read once, by `summarise`, and never copied. Any others become tables, and are
cleaned and scanned as a formula's are.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd

from linzoo.analytic.numerics import (
    MAX_RESULT_BYTES,
    Array,
    Summary,
    merge,
    summarise,
)
from linzoo.data.cleaning.chunks import (
    Chunk,
    Cleaner,
    Omitted,
    check_length,
    check_weights,
    row_argument,
)
from linzoo.data.cleaning.table import Places, Table, Wanted, tidy
from linzoo.data.holding import kept_for_model
from linzoo.data.limits import MAPPED_COPY_BYTES
from linzoo.data.needs import Needs
from linzoo.data.plain_design import ArrayDesign, row_slices
from linzoo.data.records import (
    STREAMED,
    TOO_LARGE,
    Reading,
    Rows,
    summarise_rows,
)
from linzoo.data.scan import Scan, require_room_to_hold
from linzoo.data.sources.cluster import is_dask, row_blocks, task
from linzoo.data.sources.matrix import Matrix, read_matrix
from linzoo.data.sources.opening import Source
from linzoo.data.sources.options import NO_OPTIONS, FileOptions


def read_arrays(
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
    weights: Any = None,
    counts: Any = None,
    missing: str = "drop",
    progress: bool | None = None,
    needs: Needs | None = None,
) -> Reading:
    """Summarise X and y. If X is a table, weights and counts may name two of its columns."""
    if needs:
        needs.review(weights, counts)
    named, spread = _named(weights, counts), needs.spread if needs else None
    response = tidy(y.name) if isinstance(y, pd.Series) and y.name is not None else "y"
    if is_dask(X):
        labels = [tidy(name) for name in getattr(X, "columns", ()) if isinstance(name, str)]
        names = tuple(name for name in labels if name not in named)
        unnamed = _default_names(X.shape[1] if X.ndim > 1 else 1)
        design = ArrayDesign(names or unnamed, intercept, response, bool(names), *named, spread)
        return read_more_arrays(design, X, y, weights, counts, missing, progress, False, needs)
    aside = tuple(filter(None, named))
    found = read_matrix(X, Wanted(aside, others=True), aside)
    names = found.names or _default_names(found.values.shape[1])
    design = ArrayDesign(names, bool(intercept), response, bool(found.names), *named, spread)
    clean = _cleaner(design, weights, counts, missing)
    table = _table(clean, found, X, y, weights, counts)
    return _reduce(design, table, found.index, clean, progress, False, needs)


def read_more_arrays(
    design: ArrayDesign,
    X: Any,
    y: Any,
    weights: Any,
    counts: Any,
    missing: str,
    progress: bool | None,
    keep_rows: bool,
    needs: Needs | None,
    options: FileOptions = NO_OPTIONS,
) -> Reading:
    weights = design.weights if weights is None else weights
    counts = design.counts if counts is None else counts
    clean = _cleaner(design, weights, counts, missing)
    aside = tuple(filter(None, _named(weights, counts)))
    if is_dask(X) and not (keep_rows or needs):
        partitions = [
            task(partial(_partition, design, clean, aside, start), *parts)
            for start, parts in row_blocks(X, y=y, weights=weights, counts=counts)
        ]
        return _scan(design, Source.of_partitions(partitions), clean, progress, STREAMED)
    if is_dask(X):
        require_room_to_hold(len(X) * len(design.names), needs)
        X = X.compute()
    found = design.read(X, aside, options)
    table = _table(clean, found, X, y, weights, counts)
    return _reduce(design, table, found.index, clean, progress, keep_rows, needs)


def _cleaner(design: ArrayDesign, weights: Any, counts: Any, missing: str) -> Cleaner:
    """Weights and counts given as arrays have no kind, so a NaN in them is an error."""
    named = _named(weights, counts)
    response = "the response" if design.response in (*design.names, *named) else design.response
    return Cleaner(
        dict.fromkeys([response, *filter(None, named)], "number"),
        weights=None if weights is None else named[0] or "the weights",
        counts=None if counts is None else named[1] or "the counts",
        missing=missing,
        matrix_names=design.names,
    )


def _response(clean: Cleaner) -> str:
    return next(iter(clean.kinds))


def _table(clean: Cleaner, found: Matrix, X: Any, y: Any, weights: Any, counts: Any) -> Table:
    """`found` is what was read from the user's `X`."""
    if y is None or isinstance(y, str):
        raise ValueError("y must hold one number per row. To name a column, use a formula.")
    columns: dict[Any, Any] = dict(found.aside)
    for role, name, given in (
        ("y", _response(clean), y),
        ("weights", clean.weights, weights),
        ("counts", clean.counts, counts),
    ):
        if isinstance(values := row_argument(role, given, X), np.ndarray):
            check_length(role, values, len(found.values))
            columns[name] = values
    index = pd.RangeIndex(len(found.values)) if found.index is None else found.index
    return Table(columns, Places(index), matrix=found.values)


def _partition(
    design: ArrayDesign, clean: Cleaner, aside: tuple[str, ...], start: int, X: Any, *vectors: Any
) -> Table:
    found = design.read(X, aside)
    if found.index is None:
        found = replace(found, index=pd.RangeIndex(start, start + len(found.values)))
    return _table(clean, found, X, *vectors)


def _reduce(
    design: ArrayDesign,
    table: Table,
    index: "pd.Index[Any] | None",
    clean: Cleaner,
    progress: bool | None,
    keep: bool,
    needs: Needs | None,
) -> Reading:
    X, columns = np.asarray(table.matrix), dict[Any, Array](table.columns)
    y, weights, counts = (
        columns.get(name) for name in (_response(clean), clean.weights, clean.counts)
    )
    if needs:
        require_room_to_hold(X.size, needs)
        source = Source(lambda: iter([table]), len(X), in_memory=True)
        return _scan(design, source, clean, progress, TOO_LARGE, needs)
    # Whatever is wrong with the rows, cleaning them will mend it or name it.
    with suppress(ValueError):
        check_weights(weights, counts, table.places)
        if len(X) and (counts is None or counts.all()):
            rows = Rows(X, np.asarray(y), weights, counts, index)
            summary = summarise(rows.X, rows.y, weights, counts)
            return Reading(design, summary.named(design.names), rows, Omitted())
    if keep:
        require_room_to_hold(X.size, None)
    limit = MAPPED_COPY_BYTES if isinstance(X.base, np.memmap) else MAX_RESULT_BYTES
    if keep or X.nbytes <= limit:
        source = Source(lambda: iter([table]), len(X), in_memory=True)
    else:
        source = Source(partial(_pieces, table, X), len(X))
    return _scan(design, source, clean, progress, TOO_LARGE)


def _scan(
    design: ArrayDesign,
    source: Source,
    clean: Cleaner,
    progress: bool | None,
    why_no_rows: str,
    needs: Needs | None = None,
) -> Reading:
    scan, response = Scan(source, False, progress, needs), _response(clean)
    scan.clean = clean
    summary = scan.fold(partial(_summarise, design, response), merge)
    rows = (
        scan.fold(partial(_rows, design, response), lambda first, _: first) if scan.held else None
    )
    reading = Reading(design, summary.named(design.names), rows, scan.omitted, why_no_rows)
    return kept_for_model(reading, scan.times()) if needs else reading


def _rows(design: ArrayDesign, response: str, chunk: Chunk) -> Rows:
    X, y = np.asarray(chunk.matrix), np.asarray(chunk.columns[response])
    return Rows(X, y, chunk.weights, chunk.counts, chunk.places.index, spread=design.spread(X))


def _summarise(design: ArrayDesign, response: str, chunk: Chunk) -> Summary:
    return summarise_rows(_rows(design, response, chunk), design)


def _pieces(table: Table, X: Array) -> Iterator[Table]:
    for part in row_slices(X):
        columns = {name: values[part] for name, values in table.columns.items()}
        yield Table(columns, table.places.take(part), matrix=X[part])


def _named(weights: Any, counts: Any) -> tuple[str | None, str | None]:
    return (
        tidy(weights) if isinstance(weights, str) else None,
        tidy(counts) if isinstance(counts, str) else None,
    )


@lru_cache(maxsize=16)
def _default_names(width: int) -> tuple[str, ...]:
    return tuple(f"x{column}" for column in range(width))
