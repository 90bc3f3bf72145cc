"""What CSV files and workbooks share: a header to find, and cells that are all text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from linzoo.analytic.numerics import Array
from linzoo.data.cleaning.spelling import Cells, decimal_mark
from linzoo.data.cleaning.table import Places, Table, Wanted, tidy

HEADER_ROWS = 50
TOTAL_WORDS = ("total", "totals", "grand total", "subtotal", "sum")
# Such a word is looked for in the first columns of the last rows.
LABEL_COLUMNS = 3
LAST_ROWS = 5


def find_header(rows: Sequence[Sequence[str]], wanted: Wanted) -> tuple[int, int]:
    """The header's position, and how many of the wanted columns it names.

    It is the first row to name the most. Among equals, one that is at least half full is taken,
    since a title may happen to be a column's name.
    """
    filled = [{tidy(cell) for cell in row} - {""} for row in rows[:HEADER_ROWS]] or [set()]
    widest, names = max(map(len, filled)), set(wanted.names)
    folded = {name.casefold() for name in names}
    scores = [
        (len(folded.intersection(map(str.casefold, row))), 2 * len(row) > widest, len(names & row))
        for row in filled
    ]
    top = scores.index(max(scores))
    return top, len(names.intersection(wanted.recase(filled[top])))


def is_blank(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip()


def text_tables(
    batches: Iterable[tuple[Any, Array | None]],
    located: Mapping[str, int],
    decimal: str | None,
    point_by_default: bool,
    keep_blank: bool,
) -> Iterator[Table]:
    """Tables from Arrow batches of text, each of which may come with a mask of hidden rows."""
    marks: dict[str, str | None] = dict.fromkeys(located, decimal)
    for batch, hidden in batches:
        # With one column, an empty row is the only way to write a missing value.
        blank = None if keep_blank or batch.num_columns == 1 else _blank_rows(batch)
        if blank is not None and blank.any():
            batch = batch.filter(pa.array(~blank))
            hidden = None if hidden is None else hidden[~blank]
        columns = {}
        for name, position in located.items():
            text = batch.column(position)
            # A column keeps the first mark that it shows.
            marks[name] = marks[name] or decimal_mark(text, point_by_default)
            columns[name] = Cells(text, marks[name])
        places = Places(pd.RangeIndex(len(batch)))
        yield Table(columns, places, hidden=hidden, called_total=_called_total(batch), blank=blank)


def _blank_rows(batch: Any) -> Array:
    blank = np.ones(len(batch), dtype=bool)
    for column in batch.columns:
        blank &= np.asarray(pc.equal(pc.utf8_trim_whitespace(column), ""))
        if not blank.any():
            break
    return blank


def _called_total(batch: Any) -> dict[int, str]:
    """The last rows that are labelled Total or the like, unlike any other row."""
    found, first = {}, max(len(batch) - LAST_ROWS, 0)
    for column in batch.columns[:LABEL_COLUMNS]:
        for row, cell in enumerate(column[first:].to_pylist(), first):
            is_total = cell.strip(" :").lower() in TOTAL_WORDS
            if is_total and pc.sum(pc.equal(column, cell)).as_py() == 1:
                found[row] = cell
    return found
