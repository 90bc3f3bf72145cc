"""One piece of the user's data, whatever library or file it came from, before any checks."""

import difflib
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from linzoo.analytic.numerics import Array


@dataclass(frozen=True, eq=False)
class Places:
    """The labels of some rows, and how a message names one of them.

    `file_start` is the label of a file's first row, from which messages count.
    """

    index: "pd.Index[Any]"
    origin: str = ""
    file_start: int | None = None

    def name(self, position: Any) -> str:
        label = self.index[[int(position)]].tolist()[0]
        if self.file_start is not None:
            return f"data row {label - self.file_start + 1} of {self.origin}"
        return f"row {label!r}" + (f" of {self.origin}" if self.origin else "")

    def take(self, rows: Any) -> "Places":
        return replace(self, index=self.index[rows])


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of equal length.

    Attributes:
        start: how many rows the tables before it had.
        matrix: further numeric columns, which stay together so that they need no copy.
        hidden: marks the rows that a workbook does not show.
        called_total: the positions of rows with a label such as Total, and that label.
        blank: marks a file's rows of empty cells, which were taken out from among these.
    """

    columns: Mapping[str, Any]
    places: Places
    start: int = 0
    matrix: Array | None = None
    hidden: Array | None = None
    called_total: Mapping[int, str] = field(default_factory=dict)
    blank: Array | None = None

    def __len__(self) -> int:
        return len(self.places.index)

    def copy(self) -> "Table":
        return replace(self, columns={name: _copy(each) for name, each in self.columns.items()})


def _copy(column: Any) -> Any:
    if isinstance(column, pd.Series):
        return column.copy()
    # Arrow shares only numbers with the arrays that it was made from.
    return column.take(np.arange(len(column))) if pa.types.is_primitive(column.type) else column


@dataclass(frozen=True)
class Wanted:
    """The columns to read: these, and with `others` every other one that has a name.

    `advice` is what to add to the error when a certain column is absent.
    """

    names: tuple[str, ...]
    others: bool = False
    advice: Mapping[str, str] = field(default_factory=dict)

    def recase(self, header: Iterable[Any]) -> list[str]:
        """A file's header, in which a wanted name replaces the only one that differs in case."""
        found = [tidy(name) for name in header]
        absent, wanted = set(self.names).difference(found), set(self.names)
        spare: dict[str, list[int]] = {}
        for position, name in enumerate(found):
            if name not in wanted:
                spare.setdefault(name.casefold(), []).append(position)
        for name in sorted(absent):
            if len(positions := spare.pop(name.casefold(), [])) == 1:
                found[positions[0]] = name
        return found

    def locate(self, header: Iterable[Any], origin: str = "the data") -> dict[str, int]:
        """The position of each column to read."""
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(header):
            positions.setdefault(tidy(name), []).append(position)
        positions.pop("", None)
        for name in self.names:
            if name not in positions:
                advice = f"{suggest(name, list(positions))} {self.advice.get(name, '')}".strip()
                raise ValueError(f"There is no column {name!r} in {origin}. {advice}")
        chosen = {name: positions[name] for name in (positions if self.others else self.names)}
        for name, found in chosen.items():
            if len(found) > 1:
                raise ValueError(
                    f"{len(found)} columns in {origin} are named {name!r}. Rename one."
                )
        return {name: found[0] for name, found in chosen.items()}


def join_indexes(indexes: "Sequence[pd.Index[Any]]") -> "pd.Index[Any]":
    return indexes[0] if len(indexes) == 1 else indexes[0].append(list(indexes[1:]))


def tidy(name: Any) -> str:
    """A column's name without padding, and with one spelling for each accented letter."""
    return unicodedata.normalize("NFC", str(name)).replace("\xa0", " ").strip(" \t\r\n\ufeff\u200b")


def suggest(word: str, known: Sequence[str]) -> str:
    """A sentence that offers the nearest known word, or else lists them."""
    folded = {other.casefold(): other for other in known}
    if near := difflib.get_close_matches(word.casefold(), folded, n=1):
        return f"Did you mean {folded[near[0]]!r}?"
    listed = ", ".join(repr(other[:60]) for other in known[:12])
    return f"The choices are: {listed or 'none'}{', and more' if len(known) > 12 else ''}."


def table_of(frame: Any, wanted: Wanted, start: int = 0, origin: str = "") -> Table | None:
    """The wanted columns of a table in memory, or None if `frame` is not one."""
    where = origin or "the data"
    if isinstance(frame, pd.DataFrame):
        labels = frame.columns.tolist()
        columns = {name: frame[labels[i]] for name, i in wanted.locate(labels, where).items()}
        return Table(columns, Places(frame.index, origin), start)
    if isinstance(frame, np.ndarray) and frame.dtype.names:
        frame = {name: frame[name] for name in frame.dtype.names}
    if isinstance(frame, Mapping):
        return table_of(_frame_of(frame, wanted, start, where), wanted, start, origin)
    if not isinstance(frame, pa.Table | pa.RecordBatch):
        import narwhals

        other = narwhals.from_native(frame, pass_through=True)
        if not isinstance(other, narwhals.DataFrame):
            return None
        used = [other.columns[i] for i in wanted.locate(other.columns, where).values()]
        frame = other[used or other.columns[:1]].to_arrow()
    located = wanted.locate(frame.schema.names, where)
    columns = arrow_columns(frame, located)
    return Table(columns, Places(pd.RangeIndex(start, start + len(frame)), origin), start)


def arrow_columns(frame: Any, located: Mapping[str, int]) -> dict[str, Any]:
    """Arrow's columns. A categorical that pandas wrote is one again, so that its order counts."""
    columns = {name: frame.column(position) for name, position in located.items()}
    for name, column in columns.items():
        if pa.types.is_dictionary(column.type) and frame.schema.pandas_metadata:
            columns[name] = column.to_pandas()
    return columns


def _frame_of(columns: Mapping[Any, Any], wanted: Wanted, start: int, where: str) -> pd.DataFrame:
    """A frame from a dict. Single values repeat down the rows, and Series align by label."""
    given = list(columns.values())
    used = {name: given[i] for name, i in wanted.locate(columns, where).items()}
    used = used or {tidy(name): values for name, values in columns.items()}
    used = {name: list(v) if isinstance(v, Iterator) else v for name, v in used.items()}
    lengths = {name: len(v) for name, v in used.items() if pd.api.types.is_list_like(v)}
    try:
        if not lengths:
            return pd.DataFrame(used, index=pd.RangeIndex(start, start + 1))
        frame = pd.DataFrame(used, copy=False)
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"The columns of {where} must be flat and equally long; their lengths are {lengths}."
        ) from error
    if not any(isinstance(values, pd.Series) for values in used.values()):
        frame.index = pd.RangeIndex(start, start + len(frame))
    return frame
