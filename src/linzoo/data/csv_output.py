"""CSV output that is safe to open in a spreadsheet."""

import csv
import re
from typing import Any, TextIO

import pandas as pd

# A spreadsheet runs a cell that starts with one of these signs. Where its list separator is a
# semicolon or a tab, a cell also starts after each of those.
FORMULA_START = re.compile(r'(^|[;\t\r\n])(?=[ "]*[-=+@＝＋－＠])|^(?=[\t\r])')


def write_csv(frame: pd.DataFrame, stream: TextIO, *, index: bool = True) -> None:
    """Write numbers in full. Text that a spreadsheet would run gains a leading apostrophe."""
    labels = frame.index.to_frame(index=False) if index else pd.DataFrame()
    columns = [column for part in (labels, frame) for _, column in part.items()]
    header = [*(frame.index.names if index else ()), *frame.columns]
    # With this terminator the writer quotes both kinds of line break.
    writer = csv.writer(_Lines(stream), lineterminator="\r\n")
    writer.writerow(map(_cell, header))
    writer.writerows(zip(*map(_cells, columns), strict=True))


class _Lines:
    """Ends each row as the stream ends its lines."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, row: str) -> int:
        return self.stream.write(row.removesuffix("\r\n") + "\n")


def _cells(column: "pd.Series[Any]") -> list[Any]:
    values = column.tolist()
    return values if column.dtype.kind in "iuf" and not column.hasnans else list(map(_cell, values))


def _cell(value: Any) -> Any:
    if pd.isna(value) is True:
        return ""
    if isinstance(value, int | float):
        return value
    return FORMULA_START.sub(r"\1'", str(value))
