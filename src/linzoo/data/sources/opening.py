"""Every accepted form of data as a sequence of tables."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from linzoo.data.cleaning.table import Table, Wanted, table_of
from linzoo.data.sources.cluster import is_dask, task
from linzoo.data.sources.files import count_rows, find_files, read_files
from linzoo.data.sources.options import NO_OPTIONS, FileOptions

ACCEPTED = (
    "a pandas, polars, Arrow or Dask table, a dict of columns, an iterable of tables, or the "
    "path of a CSV, Parquet or xlsx file"
)


@dataclass(frozen=True, eq=False)
class Source:
    """Data that can be read from its start by calling `tables`.

    Attributes:
        rows: how many there are, if that is known before reading them.
        in_memory: whether it is one table that is in memory already.
        files: how many files it is, if any.
        one_shot: whether it can be read only once.
        partitions: for Dask, a deferred table per partition.
    """

    tables: Callable[[], Iterator[Table]]
    rows: int | None = None
    in_memory: bool = False
    files: int = 0
    one_shot: bool = False
    partitions: Sequence[Any] = ()

    @classmethod
    def of_partitions(cls, partitions: Sequence[Any]) -> "Source":
        return cls(lambda: (part.compute() for part in partitions), partitions=partitions)


def open_source(
    data: Any, wanted: Wanted, options: FileOptions = NO_OPTIONS, *, keep_blank: bool = False
) -> Source:
    """`keep_blank` keeps a file's rows of empty cells, so that predictions line up with it."""
    patterns = data if isinstance(data, list | tuple) and data else [data]
    if all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        paths = [path for pattern in patterns for path in find_files(pattern)]
        return Source(
            lambda: read_files(paths, wanted, options, keep_blank),
            rows=count_rows(paths),
            files=len(paths),
        )
    if is_dask(data) and hasattr(data, "columns"):
        header = list(data.columns)
        used = [header[position] for position in wanted.locate(header).values()]
        partitions = [
            task(partial(_table, wanted=wanted, origin=f"partition {number}"), partition)
            for number, partition in enumerate(data[used].to_delayed())
        ]
        return Source.of_partitions(partitions)
    if (table := table_of(data, wanted)) is not None:
        return Source(lambda: iter([table]), rows=len(table), in_memory=True)
    if (batches := _lazy_batches(data, wanted)) is not None:
        return Source(lambda: _tables(batches(), wanted))
    if not isinstance(data, Iterable) or isinstance(data, np.ndarray | pd.Series | bytes):
        raise ValueError(f"The data must be {ACCEPTED}, not {type(data).__name__}.")
    one_shot = isinstance(data, Iterator | pa.RecordBatchReader)
    return Source(lambda: _tables(data, wanted), one_shot=one_shot)


def _lazy_batches(data: Any, wanted: Wanted) -> Callable[[], Iterable[Any]] | None:
    """How to run a lazy frame: in batches if its library can, and otherwise all at once."""
    import narwhals

    frame = narwhals.from_native(data, pass_through=True)
    if not isinstance(frame, narwhals.LazyFrame):
        return None
    header = frame.collect_schema().names()
    used = frame.select(*(header[position] for position in wanted.locate(header).values()))
    native = used.to_native()
    if hasattr(type(native), "collect_batches"):
        return lambda: native.collect_batches()
    if hasattr(type(native), "to_arrow_reader"):
        return lambda: map(_with_ordered_enums, native.to_arrow_reader())
    return lambda: [used.collect().to_native()]


def _with_ordered_enums(batch: Any) -> Any:
    """DuckDB gives an enum, whose order is declared, as a dictionary that is not marked so."""
    columns = [
        pa.DictionaryArray.from_arrays(column.indices, column.dictionary, ordered=True)
        if pa.types.is_dictionary(column.type)
        else column
        for column in batch.columns
    ]
    return pa.record_batch(columns, batch.schema.names)


def _tables(frames: Iterable[Any], wanted: Wanted) -> Iterator[Table]:
    start = 0
    for number, frame in enumerate(frames, 1):
        table = _table(frame, wanted, start, f"chunk {number}")
        yield table
        start += len(table)
        wanted = replace(wanted, names=tuple(table.columns), others=False)


def _table(frame: Any, wanted: Wanted, start: int = 0, origin: str = "") -> Table:
    if (table := table_of(frame, wanted, start, origin)) is None:
        raise ValueError(f"The data must be {ACCEPTED}, but {origin} is a {type(frame).__name__}.")
    return table
