"""CSV files, with any delimiter."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from linzoo.data.cleaning.labels import is_number
from linzoo.data.cleaning.spelling import may_hold
from linzoo.data.cleaning.table import Table, Wanted
from linzoo.data.sources.grid import HEADER_ROWS, find_header, is_blank, text_tables
from linzoo.data.sources.options import FileOptions

DELIMITERS = ",;\t|"
SAMPLE_CHARACTERS = 100_000
BLOCK_BYTES = 1 << 22
OTHER_DELIMITER = "If another character separates the columns, give delimiter= (--delimiter)."


def read_csv(path: Path, wanted: Wanted, options: FileOptions, keep_blank: bool) -> Iterator[Table]:
    encoding = options.encoding or "utf-8"
    with io.TextIOWrapper(pa.input_stream(path), encoding, newline="") as stream:
        lines = stream.readlines(SAMPLE_CHARACTERS) or [""]
    lines[0] = lines[0].removeprefix("\ufeff")
    if is_blank(lines):
        raise ValueError(f"{path} is empty.")
    delimiter = options.delimiter or max(DELIMITERS, key=lambda d: _suitability(d, lines, wanted))
    reader = csv.reader(lines, delimiter=delimiter)
    rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
    top, named = find_header(rows, wanted)
    header = wanted.recase(rows[top])
    if len(header) == 1 and named < len(wanted.names):
        advice = {**dict.fromkeys(wanted.names, OTHER_DELIMITER), **wanted.advice}
        wanted = replace(wanted, advice=advice)
    located = wanted.locate(header, str(path))
    if top + 1 == len(rows):
        return
    body = [i for i in range(top + 1, len(rows)) if not is_blank(rows[i])]
    first_lines = [lines[ends[i - 1]] for i in body]
    skipped, width = _fields(header, [rows[i] for i in body], first_lines, delimiter)
    located = {name: skipped + position for name, position in located.items()}
    batches = ((batch, None) for batch in _batches(path, encoding, delimiter, ends[top], width))
    yield from text_tables(batches, located, options.decimal, delimiter == ",", keep_blank)


def _suitability(delimiter: str, lines: list[str], wanted: Wanted) -> tuple[int, bool, int]:
    """The best delimiter finds the most wanted names, and then gives rows of equal length."""
    with suppress(csv.Error):
        rows = list(itertools.islice(csv.reader(lines, delimiter=delimiter), HEADER_ROWS))
        top, named = find_header(rows, wanted)
        even = len({len(row) for row in rows[top:] if not is_blank(row)}) == 1
        return named, even, len(rows[top])
    return 0, False, 0


def _fields(
    header: Sequence[str], rows: Sequence[Sequence[str]], lines: Sequence[str], delimiter: str
) -> tuple[int, int]:
    """How many fields of a row come before the header's first, and how many it has in all."""
    ((usual, _),) = Counter(map(len, rows or [header])).most_common(1)
    shared = min(usual, len(header))
    # Some programs end the header, or every other row, with a delimiter.
    padded = all(is_blank(row[shared:]) for row in (header, *rows))
    if usual == len(header) + 1 and _has_row_names(rows, lines, delimiter):
        # With nothing in the last field either reading fits, unless the names are R's own numbers.
        if not padded or all(row[0].isdigit() for row in rows):
            return 1, usual
        return 0, len(header)
    return 0, usual if padded else len(header)


def _has_row_names(rows: Sequence[Sequence[str]], lines: Sequence[str], delimiter: str) -> bool:
    """R starts each row with a quoted name that has no heading, and does not quote numbers."""
    bare_number = re.compile(re.escape(delimiter) + r"-?\d")
    return (
        all(line.startswith('"') for line in lines)
        and len({row[0] for row in rows}) == len(rows)
        and any(map(bare_number.search, lines))
    )


def _batches(path: Path, encoding: str, delimiter: str, skip: int, width: int) -> Iterator[Any]:
    import pyarrow.csv

    names = [str(position) for position in range(width)]
    ragged: list[Any] = []

    def skip_if_blank(row: Any) -> str:
        if not row.text.replace(delimiter, "").strip():
            return "skip"
        ragged.append(row)
        return "error"

    try:
        with pyarrow.csv.open_csv(
            pa.input_stream(path),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=BLOCK_BYTES,
                skip_rows=skip,
                column_names=names,
                encoding=encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=width > 1,
                invalid_row_handler=skip_if_blank,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ) as batches:
            for batch in batches:
                _refuse_swallowed_rows(batch, delimiter, path)
                yield batch
    except pa.ArrowInvalid as error:
        if not ragged:
            raise
        raise ValueError(
            f"Row {ragged[0].number} of {path} has {ragged[0].actual_columns} fields where the "
            f"header has {width}: {ragged[0].text[:80]!r}. Correct or remove it, close any quote, "
            f"and put quotes around a value that contains {delimiter!r}. {OTHER_DELIMITER}"
        ) from error


def _refuse_swallowed_rows(batch: Any, delimiter: str, path: Path) -> None:
    """A stray quote makes one cell of the rows up to the next, or to the end of the file."""
    for position, column in enumerate(batch.columns):
        if not may_hold(column, "\r\n"):
            continue
        rows = batch.filter(pc.match_substring_regex(column, "[\r\n]"))
        for row in zip(*(cells.to_pylist() for cells in rows.columns), strict=True):
            if _holds_rows(row, position, delimiter):
                raise ValueError(
                    f"A quote in {path} is not closed in its row, so the rows after it would be "
                    f"read as one cell: {row[position][:60]!r}. Close or remove it."
                )


def _holds_rows(row: Sequence[str], position: int, delimiter: str) -> bool:
    """Whether a cell has the rest of its row's fields, and then those of another row.

    A note may have as many commas by chance, but has no number between them, as a row would.
    """
    lines = re.split("[\r\n]+", row[position].rstrip("\r\n"))
    first, *later = (line.split(delimiter) for line in lines)
    lengths = [len(fields) for fields in later]
    if len(first) < len(row) - position or not (lengths == [position + 1] or len(row) in lengths):
        return False
    return any(map(is_number, itertools.chain(first, *later))) or not any(map(is_number, row))
