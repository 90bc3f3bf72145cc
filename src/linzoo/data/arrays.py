"""X and y given directly.

Clean arrays are read once, by `summarise`, and never copied. Any others become tables, and are
cleaned and scanned as a formula's are.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd

from linzoo.analytic.numerics import (
    MAX_RESULT_BYTES,
    Array,
    Summary,
    blocks,
    merge,
    summarise,
    thread_map,
)
from linzoo.data.cleaning.chunks import (
    Chunk,
    Cleaner,
    Omitted,
    check_length,
    check_weights,
    refuse_infinite,
    row_argument,
    suspect_columns,
)
from linzoo.data.cleaning.table import Places, Table, Wanted, suggest, tidy
from linzoo.data.formula.parsing import parse_spread
from linzoo.data.holding import kept_for_model
from linzoo.data.limits import MAPPED_COPY_BYTES, SLICE_NUMBERS
from linzoo.data.needs import Needs
from linzoo.data.records import (
    STREAMED,
    TOO_LARGE,
    WEIGHTS_ADVICE,
    NewRows,
    Reading,
    Rows,
    Term,
    summarise_rows,
)
from linzoo.data.scan import Scan, require_room_to_hold
from linzoo.data.sources.cluster import is_dask, row_blocks, task
from linzoo.data.sources.matrix import Matrix, read_matrix
from linzoo.data.sources.opening import Source
from linzoo.data.sources.options import NO_OPTIONS, FileOptions


@dataclass(frozen=True)
class ArrayDesign:
    """The columns of X as they are. With `by_name`, a table's columns are matched by name."""

    names: tuple[str, ...]
    intercept: bool = True
    response: str = "y"
    by_name: bool = False
    weights: str | None = None
    counts: str | None = None
    spread_terms: str | None = None

    @cached_property
    def spread_names(self) -> tuple[str, ...]:
        if self.spread_terms is None:
            return ()
        terms, factors = parse_spread(self.spread_terms)
        names = tuple(":".join(term) for term in terms)
        for name in names:
            if name not in factors or not factors[name].is_column:
                raise ValueError(
                    f"With arrays, spread= can only name columns of X. For {name}, use a formula."
                )
            if name not in self.names:
                raise ValueError(
                    f"There is no column {name!r} in X. {suggest(name, self.names)} "
                    "spread= names it."
                )
        return names

    def spread(self, X: Array) -> Array | None:
        columns = [self.names.index(name) for name in self.spread_names]
        return X[:, columns].astype(float, copy=False) if columns else None

    @property
    def formula(self) -> None:
        return None

    @property
    def groupings(self) -> tuple[()]:
        return ()

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.names if self.by_name else ()

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        return tuple(Term(name, (i,), frozenset([name])) for i, name in enumerate(self.names))

    @property
    def response_inputs(self) -> tuple[str, ...]:
        return ()

    def in_response_units(self, values: Array) -> Array:
        return values

    def log_jacobian(self, rows: Rows, column: str) -> Array:
        return np.zeros(len(rows.y))

    def new_rows(
        self,
        new: Any,
        weights: str | None = None,
        options: FileOptions = NO_OPTIONS,
        groups: object = None,
        spread: bool = False,
    ) -> NewRows:
        aside = () if weights is None else (weights,)
        found = self.read(new, aside, options, dict.fromkeys(aside, WEIGHTS_ADVICE))
        X = found.values.astype(float, copy=False)
        index = pd.RangeIndex(len(X)) if found.index is None else found.index
        parts = thread_map(lambda block: suspect_columns(X[block]), _slices(X))
        for column in sorted(set().union(*parts)):
            refuse_infinite(self.names[column], X[:, column], Places(index))
        given = None if weights is None else found.aside[weights]
        return NewRows(X, index, given, spread=self.spread(X) if spread else None)

    def read(
        self,
        X: Any,
        aside: tuple[str, ...],
        options: FileOptions = NO_OPTIONS,
        advice: Mapping[str, str] | None = None,
    ) -> Matrix:
        """New rows in the columns of this design."""
        width = len(self.names)
        wanted = Wanted((*self.inputs, *aside), others=not self.by_name, advice=advice or {})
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
    for part in _slices(X):
        columns = {name: values[part] for name, values in table.columns.items()}
        yield Table(columns, table.places.take(part), matrix=X[part])


def _slices(X: Array) -> list[slice]:
    width = X.shape[1] + 1
    return blocks(len(X), max(SLICE_NUMBERS // width, 4 * width))


def _named(weights: Any, counts: Any) -> tuple[str | None, str | None]:
    return (
        tidy(weights) if isinstance(weights, str) else None,
        tidy(counts) if isinstance(counts, str) else None,
    )


@lru_cache(maxsize=16)
def _default_names(width: int) -> tuple[str, ...]:
    return tuple(f"x{column}" for column in range(width))
