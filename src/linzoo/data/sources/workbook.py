"""A workbook's sheet, as its user sees it."""

import itertools
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.parsers import expat

import numpy as np
import pyarrow as pa

from linzoo.analytic.numerics import Array
from linzoo.data.cleaning.labels import is_number, label
from linzoo.data.cleaning.table import Table, Wanted, suggest
from linzoo.data.sources.grid import HEADER_ROWS, find_header, is_blank, text_tables
from linzoo.data.sources.options import FileOptions

WORKBOOK_ROWS = 20_000

# A sheet's rows of text, each with its position.
type Numbered = Iterator[tuple[int, list[str]]]


@dataclass
class _Layout:
    """Positions from 0. `merged` maps a merged cell's first row to its column and last row."""

    merged: dict[int, dict[int, int]] = field(default_factory=dict)
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: list[range] = field(default_factory=list)


def read_workbook(
    path: Path, wanted: Wanted, options: FileOptions, keep_blank: bool
) -> Iterator[Table]:
    import openpyxl

    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook:
        sheet = _choose_sheet(workbook.worksheets, wanted, options.sheet, path)
        origin, layout = f"sheet {sheet.title!r} of {path}", _layout(sheet)
        rows = _rows(sheet, layout, options.decimal or ".")
        sample = list(itertools.islice(rows, HEADER_ROWS))
        if all(map(is_blank, sample)):
            raise ValueError(f"The {origin} is empty.")
        top, _ = find_header(sample, wanted)
        header = wanted.recase(sample[top])
        for position, name in enumerate(header):
            if name not in wanted.names and any(position in run for run in layout.hidden_columns):
                header[position] = ""
        located = wanted.locate(header, origin)
        # A heading may be merged over several rows.
        below = layout.merged.get(top, {})
        first = 1 + max((below.get(position, top) for position in located.values()), default=top)
        body: Numbered = itertools.islice(enumerate(itertools.chain(sample, rows)), first, None)
        if len(header) > 1 and not keep_blank:
            body = _to_last_value(body)
        batches = (
            _batch(part, len(header), set() if keep_blank else layout.hidden_rows)
            for part in itertools.batched(body, WORKBOOK_ROWS)
        )
        yield from text_tables(batches, located, options.decimal, True, keep_blank)


def _to_last_value(rows: Numbered) -> Numbered:
    """Below its data a sheet may have rows that are only formatted. They are no gap in time."""
    waiting = []
    for number, row in rows:
        if is_blank(row):
            waiting.append(number)
        else:
            yield from ((each, []) for each in waiting)
            yield number, row
            waiting = []


def _choose_sheet(sheets: list[Any], wanted: Wanted, name: str | None, path: Path) -> Any:
    """The sheet that is named, or else the one visible sheet that has the wanted columns."""
    titled = {sheet.title: sheet for sheet in sheets}
    if name is not None:
        if name not in titled:
            raise ValueError(f"There is no sheet {name!r} in {path}. {suggest(name, list(titled))}")
        return titled[name]
    named = {}
    for title, sheet in titled.items():
        if sheet.sheet_state == "visible":
            sample = list(itertools.islice(_rows(sheet, _Layout(), "."), HEADER_ROWS))
            if not all(map(is_blank, sample)):
                _, named[title] = find_header(sample, wanted)
    if not named:
        raise ValueError(f"{path} is empty. Name a hidden sheet with sheet= (--sheet).")
    complete = [repr(title) for title in named if named[title] == len(wanted.names)]
    if len(complete) > 1:
        raise ValueError(
            f"The sheets {', '.join(complete)} of {path} each have the columns needed. "
            "Choose one with sheet= (--sheet)."
        )
    return titled[max(named, key=named.__getitem__)]


def _layout(sheet: Any) -> _Layout:
    """openpyxl gives these only by loading every cell, so they are read from the sheet's XML."""
    from openpyxl.utils import range_boundaries

    layout, row = _Layout(), 0

    def visit(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row
        tag, hidden = tag.rpartition(":")[2], attributes.get("hidden") in ("1", "true")
        if tag == "row":
            row = int(attributes.get("r", row + 1))
            if hidden:
                layout.hidden_rows.add(row - 1)
        elif tag == "col" and hidden:
            layout.hidden_columns.append(range(int(attributes["min"]) - 1, int(attributes["max"])))
        elif tag == "mergeCell":
            left, top, _, bottom = range_boundaries(attributes["ref"])
            if left and top and bottom:
                layout.merged.setdefault(top - 1, {})[left - 1] = bottom - 1

    parser = expat.ParserCreate()
    parser.StartElementHandler = visit
    with sheet._get_source() as source:
        parser.ParseFile(source)
    return layout


def _rows(sheet: Any, layout: _Layout, decimal: str) -> Iterator[list[str]]:
    """Each row as text. A merged cell's value is repeated down the rows that it covers."""
    # Some programs record the wrong size for a sheet.
    sheet.reset_dimensions()
    covering: dict[int, tuple[str, int]] = {}
    for number, values in enumerate(sheet.values):
        row = [_text(value, decimal) for value in values]
        for column, last in layout.merged.get(number, {}).items():
            if column < len(row):
                covering[column] = row[column], last
        for column, (text, last) in covering.items():
            if number <= last:
                row += [""] * (column + 1 - len(row))
                row[column] = text
        yield row


def _text(value: Any, decimal: str) -> str:
    if isinstance(value, float):
        return label(value).replace(".", decimal)
    return "" if value is None else label(value)


def _batch(
    numbered: tuple[tuple[int, list[str]], ...], width: int, hidden: set[int]
) -> tuple[Any, Array]:
    rows = []
    for number, row in numbered:
        cells = (row + [""] * width)[:width]
        if number in hidden:
            # Words that nobody sees must not be errors. Numbers stay, as a total may include them.
            cells = [cell if not cell or is_number(cell) else "#N/A" for cell in cells]
        rows.append(cells)
    columns = zip(*rows, strict=True)
    batch = pa.record_batch(list(map(pa.array, columns)), list(map(str, range(width))))
    return batch, np.array([number in hidden for number, _ in numbered])
