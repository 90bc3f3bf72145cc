"""CSV files and workbooks, whose header has to be found and whose cells are all read as text."""

import csv
import io
import itertools
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from linzoo.analytic.numerics.errors import warn
from linzoo.data.cleaning.columns import label
from linzoo.data.cleaning.spelling import NUMBER_LIKE, Cells, decimal_mark
from linzoo.data.cleaning.table import Wanted, tidy

DELIMITERS = ",;\t|"
SAMPLE_CHARACTERS = 100_000
SNIFFED_CHARACTERS = 5_000
HEADER_ROWS = 50
BLOCK_BYTES = 1 << 22
WORKBOOK_ROWS = 20_000

# The wanted columns of some rows, and how many rows those are.
type Batch = tuple[dict[str, Any], int]


def read_csv(path: Path, wanted: Wanted, encoding: str | None, keep_blank: bool) -> Iterator[Batch]:
    import pyarrow.csv

    encoding = encoding or "utf-8"
    with _open_text(path, encoding) as stream:
        lines = stream.readlines(SAMPLE_CHARACTERS)
    if lines:
        lines[0] = lines[0].removeprefix("\ufeff")
    delimiter = _delimiter(lines, wanted)
    reader = csv.reader(lines, delimiter=delimiter)
    numbered = [(row, reader.line_num) for row in reader]
    top = _header_row([row for row, _ in numbered], wanted, path)
    (header, skip), body = numbered[top], [row for row, _ in numbered[top + 1 :]]
    located = wanted.locate(header, str(path))
    if not body:
        return
    decimal = _decimal(body, list(located.values()), delimiter)
    width = _width(header, body)
    names = [str(position) for position in range(width)]
    ragged: list[Any] = []
    last_cell = ""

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
                last_cell = batch.columns[-1][-1].as_py() if len(batch) else last_cell
                yield _cells(batch, located, decimal, keep_blank)
        _refuse_open_quote(path, encoding, last_cell)
    except pa.ArrowInvalid as error:
        if not ragged:
            raise
        raise ValueError(
            f"Row {ragged[0].number} of {path} has {ragged[0].actual_columns} fields where the "
            f"header has {len(header)}: {ragged[0].text[:80]!r}. Correct or remove it, and put "
            f"quotes around any value that contains {delimiter!r}."
        ) from error


def read_workbook(path: Path, wanted: Wanted, keep_blank: bool) -> Iterator[Batch]:
    """The first sheet that names the most wanted columns."""
    import openpyxl

    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook:
        sheet = max(workbook.worksheets, key=lambda sheet: _most_named(_rows(sheet), wanted))
        rows = _rows(sheet)
        sample = list(itertools.islice(rows, HEADER_ROWS))
        top = _header_row(sample, wanted, path)
        located = wanted.locate(sample[top], f"sheet {sheet.title!r} of {path}")
        width = len(sample[top])
        for part in itertools.batched(itertools.chain(sample[top + 1 :], rows), WORKBOOK_ROWS):
            columns = zip(*((row + [""] * width)[:width] for row in part), strict=True)
            batch = pa.record_batch(list(map(pa.array, columns)), list(map(str, range(width))))
            yield _cells(batch, located, ".", keep_blank)


def _rows(sheet: Any) -> Iterator[list[str]]:
    # Some programs record the wrong size for a sheet.
    sheet.reset_dimensions()
    return (["" if cell is None else label(cell) for cell in row] for row in sheet.values)


def _most_named(rows: Iterable[Sequence[str]], wanted: Wanted) -> int:
    top = itertools.islice(rows, HEADER_ROWS)
    return max((len(set(wanted.names).intersection(map(tidy, row))) for row in top), default=0)


def _delimiter(lines: list[str], wanted: Wanted) -> str:
    """The delimiter under which a row names the most wanted columns, or else a sniffed one.

    Sniffing alone is misled by commas in a title, in the names or in decimals.
    """
    named = dict.fromkeys(DELIMITERS, 0)
    for delimiter in DELIMITERS:
        with suppress(csv.Error):
            named[delimiter] = _most_named(csv.reader(lines, delimiter=delimiter), wanted)
    if not any(named.values()):
        with suppress(csv.Error):
            return csv.Sniffer().sniff("".join(lines)[:SNIFFED_CHARACTERS], DELIMITERS).delimiter
    return max(named, key=named.__getitem__)


def _refuse_open_quote(path: Path, encoding: str, last_cell: str) -> None:
    """A quote that is never closed makes the rest of the file one cell."""
    if "\n" in last_cell.strip():
        with _open_text(path, encoding) as stream:
            (last_line,) = deque(filter(str.strip, stream), maxlen=1)
        if not last_line.rstrip().endswith('"'):
            raise ValueError(
                f"A quote in {path} is never closed, before {last_cell[:40]!r}. Close or remove it."
            )


def _open_text(path: Path, encoding: str) -> TextIO:
    return io.TextIOWrapper(pa.input_stream(path), encoding, newline="")


def _header_row(rows: Sequence[Sequence[str]], wanted: Wanted, path: Path) -> int:
    """The first row to name most of the wanted columns. Failing that, the first that is full."""
    filled = [{tidy(cell) for cell in row} - {""} for row in rows[:HEADER_ROWS]]
    if not any(filled):
        raise ValueError(f"{path} is empty.")
    widest = max(map(len, filled))
    scores = [(len(row & set(wanted.names)), 2 * len(row) > widest) for row in filled]
    return scores.index(max(scores))


def _width(header: Sequence[str], body: Sequence[Sequence[str]]) -> int:
    """The fields in a row. Some programs end the header, or every other row, with a delimiter."""
    rows = [row for row in body if not _blank(row)] or [header]
    ((usual, _),) = Counter(map(len, rows)).most_common(1)
    shared = min(usual, len(header))
    padded = usual != len(header) and all(_blank(row[shared:]) for row in (header, *rows))
    return usual if padded else len(header)


def _decimal(body: Sequence[Sequence[str]], used: Sequence[int], delimiter: str) -> str | None:
    """The decimal mark, judged by the columns in use, then by all, then by the delimiter."""
    cells = [row[i] for row in body for i in used if i < len(row)]
    if delimiter != ";" and not any("," in cell and NUMBER_LIKE.fullmatch(cell) for cell in cells):
        return "." if delimiter == "," else decimal_mark(itertools.chain(*body)) or "."
    return decimal_mark(cells) or decimal_mark(itertools.chain(*body))


def _blank(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip()


def _cells(batch: Any, located: dict[str, int], decimal: str | None, keep_blank: bool) -> Batch:
    blank = np.full(len(batch), not keep_blank)
    for column in batch.columns:
        if not blank.any():
            break
        blank &= np.asarray(pc.equal(pc.utf8_trim_whitespace(column), ""))
    if blank.any():
        batch = batch.filter(pa.array(~blank))
    if len(batch) and not keep_blank:
        _warn_of_totals(batch)
    return {name: Cells(batch.column(i), decimal) for name, i in located.items()}, len(batch)


def _warn_of_totals(batch: Any) -> None:
    """A last row labelled Total, unlike any above it, would be fitted as a vast outlier."""
    for column in batch.columns[:3]:
        last = column[-1].as_py()
        is_total = last.strip(" :").lower() in ("total", "totals", "grand total", "sum")
        if is_total and pc.sum(pc.equal(column, last)).as_py() == 1:
            message = f"A row labelled {last!r} is read as data. Remove it if it holds totals."
            warn(message)
