"""Paths and globs, read a batch at a time."""

import csv
import glob
import os
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from xml.parsers import expat

import pandas as pd
import pyarrow as pa

from linzoo.data.cleaning.table import Places, Table, Wanted, arrow_columns, suggest
from linzoo.data.sources.delimited import read_csv
from linzoo.data.sources.options import FileOptions
from linzoo.data.sources.workbook import read_workbook

BATCH_VALUES = 1_000_000
PARQUET_SUFFIXES = (".parquet", ".pq", ".parq")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
OTHER_FORMATS = (".xls", ".ods", ".zip", ".json", ".jsonl", ".feather", ".pkl", ".dta", ".sav")


def find_files(pattern: str | os.PathLike[str]) -> list[Path]:
    text = os.path.expanduser(pattern)
    if os.path.isfile(text):
        return [Path(text)]
    if os.path.isdir(text):
        raise ValueError(f"{text} is a folder. Name its files, as in {Path(text, '*.csv')}.")
    if os.path.exists(text):
        raise ValueError(f"{text} is a pipe or a device. Save the data to a file first.")
    matches = [Path(match) for match in sorted(glob.glob(text, recursive=True))]
    if files := [match for match in matches if match.is_file()]:
        return files
    beside = sorted(glob.glob(os.path.join(glob.escape(os.path.dirname(text)), "*")))
    hint = suggest(os.path.basename(text), [os.path.basename(other) for other in beside])
    raise ValueError(f"No file matches {text}." + (f" {hint}" if hint.endswith("?") else ""))


def read_files(
    paths: Sequence[Path], wanted: Wanted, options: FileOptions, keep_blank: bool
) -> Iterator[Table]:
    """Each file's rows, labelled 0, 1, 2 and so on through all the files."""
    start = 0
    for path in paths:
        file_start = start
        for table in _tables(path, wanted, options, keep_blank):
            places = Places(pd.RangeIndex(start, start + len(table)), str(path), file_start)
            yield replace(table, places=places, start=start)
            start += len(table)
            wanted = replace(wanted, names=tuple(table.columns), others=False)


def count_rows(paths: Sequence[Path]) -> int | None:
    """The number of rows, where the files record it."""
    if any(path.suffix.lower() not in PARQUET_SUFFIXES for path in paths):
        return None
    import pyarrow.parquet

    try:
        return sum(pyarrow.parquet.read_metadata(path).num_rows for path in paths)
    except (OSError, pa.ArrowException):
        # Reading the file says what is wrong with it.
        return None


def _tables(path: Path, wanted: Wanted, options: FileOptions, keep_blank: bool) -> Iterator[Table]:
    suffix = path.suffix.lower()
    if suffix in OTHER_FORMATS:
        raise ValueError(f"Cannot read {path}. Save it as CSV, Parquet or xlsx.")
    try:
        if suffix in PARQUET_SUFFIXES:
            yield from _read_parquet(path, wanted)
        elif suffix in WORKBOOK_SUFFIXES:
            yield from read_workbook(path, wanted, options, keep_blank)
        else:
            yield from read_csv(path, wanted, options, keep_blank)
    except (
        OSError,
        LookupError,
        SyntaxError,
        UnicodeError,
        csv.Error,
        expat.ExpatError,
        zipfile.BadZipFile,
        pa.ArrowException,
    ) as error:
        if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
            raise ValueError(
                f"{path} is not {options.encoding or 'UTF-8'} text. Give its encoding, such "
                "as cp1252 or utf-16, with encoding= (--encoding)."
            ) from error
        raise ValueError(f"Cannot read {path}: {error}") from error


def _read_parquet(path: Path, wanted: Wanted) -> Iterator[Table]:
    import pyarrow.parquet

    # Without a buffer size, a whole row group is read at once, however large it is.
    with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
        header = file.schema_arrow.names
        # pandas stores its row labels under such names.
        visible = ["" if name.startswith("__index_level_") else name for name in header]
        located = wanted.locate(wanted.recase(visible), str(path))
        rows = max(BATCH_VALUES // max(len(located), 10), 1)
        for batch in file.iter_batches(rows, columns=[header[i] for i in located.values()]):
            read = {name: batch.schema.get_field_index(header[i]) for name, i in located.items()}
            yield Table(arrow_columns(batch, read), Places(pd.RangeIndex(len(batch))))
