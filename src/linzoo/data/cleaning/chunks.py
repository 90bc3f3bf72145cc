"""From a table to its usable rows: typed, complete, finite and validly weighted."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from linzoo.analytic.numerics import Array
from linzoo.data.cleaning.columns import Column, Kind, convert
from linzoo.data.cleaning.groups import Labels, Spellings, read_labels
from linzoo.data.cleaning.table import Places, Table, tidy
from linzoo.data.cleaning.totals import Totals, column_sums

HIDDEN = "hidden in the sheet"


@dataclass(frozen=True)
class Omitted:
    """How many rows were left out, and how many each column lacked or the sheet hid."""

    rows: int = 0
    by_column: Mapping[str, int] = field(default_factory=dict)

    def __add__(self, other: "Omitted") -> "Omitted":
        by_column = Counter(self.by_column) + Counter(other.by_column)
        return Omitted(self.rows + other.rows, dict(by_column))


@dataclass(frozen=True, eq=False)
class Chunk:
    """Complete rows. `kept` marks them among the table's rows, and is None if all were kept.

    `labels` are the grouping columns, one of which may be among the `columns` too, as numbers.
    """

    columns: Mapping[str, Column]
    places: Places
    weights: Array | None = None
    counts: Array | None = None
    omitted: Omitted = field(default_factory=Omitted)
    kept: Array | None = None
    matrix: Array | None = None
    totals: Totals | None = None
    labels: Mapping[str, Labels] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.places.index)

    def take(self, rows: Any) -> "Chunk":
        return replace(
            self,
            columns={name: values[rows] for name, values in self.columns.items()},
            places=self.places.take(rows),
            weights=None if self.weights is None else self.weights[rows],
            counts=None if self.counts is None else self.counts[rows],
            matrix=None if self.matrix is None else self.matrix[rows],
            labels={name: labels.take(rows) for name, labels in self.labels.items()},
        )


@dataclass(frozen=True, eq=False)
class Cleaner:
    """Which columns to use, as which kinds. Weights and counts are column names or arrays.

    `known` holds the labels that the formula or the fit has for each column. With `add_up`, a
    file's chunks carry what is needed to find a row of totals. `matrix_names` name the columns
    of a table's matrix. `groups` are the grouping columns, with the fit's labels for each.
    """

    kinds: Mapping[str, Kind]
    weights: str | Array | None = None
    counts: str | Array | None = None
    missing: str = "drop"
    known: Mapping[str, Sequence[str]] = field(default_factory=dict)
    add_up: bool = False
    matrix_names: Sequence[str] = ()
    groups: Mapping[str, Spellings] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.missing not in ("drop", "raise"):
            raise ValueError(f'missing must be "drop" or "raise", not {self.missing!r}.')

    def __call__(self, table: Table) -> Chunk:
        places = table.places
        columns = {
            name: convert(name, table.columns[name], kind, places, self.known.get(name, ()))
            for name, kind in self.kinds.items()
        }
        weights, counts = (
            _row_values(role, given, table, columns)
            for role, given in (("weights", self.weights), ("counts", self.counts))
        )
        numbers = self._to_add_up(columns, table)
        sums = column_sums(list(numbers.values()))
        cleared = {name for name, total in zip(numbers, sums, strict=True) if np.isfinite(total)}
        suspects = {
            name: values
            for name, values in columns.items()
            if name not in cleared and _suspect(values)
        }
        if (X := table.matrix) is not None:
            suspects = {self.matrix_names[j]: X[:, j] for j in suspect_columns(X)} | suspects
        labels = {
            name: read_labels(name, table.columns[name], own) for name, own in self.groups.items()
        }
        kept, omitted = self._usable(_absences(suspects, labels), counts, table)
        chunk = Chunk(columns, places, weights, counts, omitted, kept, table.matrix, labels=labels)
        if kept is not None:
            chunk = chunk.take(kept)
        for name, values in suspects.items():
            if isinstance(values, np.ndarray):
                refuse_infinite(name, values if kept is None else values[kept], chunk.places)
        check_weights(chunk.weights, chunk.counts, chunk.places)
        if numbers:
            chunk = replace(chunk, totals=Totals.of(list(numbers.values()), sums, table, kept))
        truths = {
            name: np.asarray(chunk.columns[name], dtype=bool)
            for name, kind in self.kinds.items()
            if kind == "boolean"
        }
        return replace(chunk, columns={**chunk.columns, **truths})

    def _to_add_up(self, columns: Mapping[str, Column], table: Table) -> dict[str, Array]:
        """The columns in which to look for a row of totals. Only a file may have one."""
        if not (self.add_up and len(table) and table.places.file_start is not None):
            return {}
        names = [name for name in columns if self.kinds[name] == "number"]
        return {name: np.asarray(columns[name], dtype=float) for name in names}

    def _usable(
        self, absences: Iterable[tuple[str, Array]], counts: Array | None, table: Table
    ) -> tuple[Array | None, Omitted]:
        """The rows to keep, or None for all. A row with a count of zero is not missed."""
        occurs = np.ones(len(table), dtype=bool) if counts is None else counts != 0
        shown, by_column = occurs, {}
        if table.hidden is not None and (hidden := table.hidden & occurs).any():
            shown, by_column[HIDDEN] = occurs & ~hidden, int(hidden.sum())
        kept = shown
        for name, absent in absences:
            if (lacking := absent & shown).any():
                if self.missing == "raise":
                    place = table.places.name(lacking.argmax())
                    raise ValueError(
                        f"Column {name!r} is missing a value in {place}. "
                        'Fill it in, or leave such rows out with missing="drop".'
                    )
                kept, by_column[name] = kept & ~lacking, int(lacking.sum())
        omitted = Omitted(int(np.count_nonzero(occurs) - np.count_nonzero(kept)), by_column)
        return None if kept.all() else kept, omitted


def _absences(
    columns: Mapping[str, Column], labels: Mapping[str, Labels]
) -> Iterator[tuple[str, Array]]:
    """Where each column lacks a value, or a label."""
    for name in {**columns, **labels}:
        absent = np.asarray(pd.isna(columns[name])) if name in columns else np.False_
        yield name, np.asarray(absent | (labels[name].codes < 0) if name in labels else absent)


def suspect_columns(X: Array) -> list[int]:
    """The columns that may hold a missing value or an infinity."""
    if X.dtype.kind != "f":
        return []
    with np.errstate(over="ignore", invalid="ignore"):
        sums = np.ones(len(X), X.dtype) @ X
    return [int(column) for column in np.flatnonzero(~np.isfinite(sums))]


def refuse_infinite(name: str, values: Array, places: Places) -> None:
    if (infinite := np.isinf(values)).any():
        raise ValueError(
            f"Column {name!r} is infinite in {places.name(infinite.argmax())}. "
            "Correct the value, or mark it as missing."
        )


def check_weights(weights: Array | None, counts: Array | None, places: Places) -> None:
    if counts is not None:
        whole = np.isfinite(counts) & (counts >= 0) & (counts == np.floor(counts))
        if not whole.all():
            raise ValueError(
                f"Counts must be whole numbers, zero or more, but {places.name(whole.argmin())} "
                f"has {counts[whole.argmin()]:g}. For precisions, use weights."
            )
    if weights is not None:
        valid = np.isfinite(weights) & (weights > 0)
        if not (valid := valid if counts is None else valid | (counts == 0)).all():
            raise ValueError(
                f"Weights must be positive and finite, but {places.name(valid.argmin())} has "
                f"{weights[valid.argmin()]:g}. To leave a row out, give it a count of zero."
            )


def row_argument(role: str, given: Any, data: Any = None) -> str | Array | None:
    """A value for each row, as a column's name or as floats in the order of the rows of `data`."""
    if given is None or isinstance(given, str):
        return given and tidy(given)
    refuse_misaligned(role, given, data)
    values = np.asarray(given)
    if isinstance(given, np.ma.MaskedArray):
        values = np.where(given.mask, np.nan, values)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise ValueError(f"{role} must hold one number per row, but has shape {values.shape}.")
    if values.dtype.kind not in "biuf":
        index = given.index if isinstance(given, pd.Series) else pd.RangeIndex(len(values))
        values = np.asarray(convert(role, pd.Series(values), "number", Places(index)))
    return values.astype(float, copy=False)


def refuse_misaligned(role: str, given: Any, data: Any) -> None:
    """Rows pair up by position, which is a slip when pandas labels say they were reordered."""
    if not all(isinstance(part, pd.Series | pd.DataFrame) for part in (given, data)):
        return
    labels, rows = given.index, data.index
    if len(labels) == len(rows) and not labels.equals(rows) and labels.isin(rows).all():
        raise ValueError(
            f"{role} has the same row labels as the data, in another order. Reindex it, or pass "
            ".to_numpy() to pair the rows by position."
        )


def check_length(role: str, given: str | Array | None, rows: int) -> None:
    if isinstance(given, np.ndarray) and len(given) != rows:
        raise ValueError(f"There are {rows:,} rows, but {role} has {len(given):,} values.")


def _row_values(
    role: str, given: str | Array | None, table: Table, columns: Mapping[str, Column]
) -> Array | None:
    if given is None:
        return None
    if isinstance(given, str):
        return np.asarray(columns.get(given, table.columns[given]), dtype=float)
    end = table.start + len(table)
    if end > len(given):
        raise ValueError(f"There are {end:,} rows or more, but {role} has {len(given):,} values.")
    return given[table.start : end]


def _suspect(values: Column) -> bool:
    """Whether a column may hold a missing value or an infinity. One sum clears most columns."""
    if isinstance(values, pd.Categorical):
        return True
    with np.errstate(over="ignore", invalid="ignore"):
        return values.dtype.kind == "f" and not np.isfinite(np.einsum("i->", values))
