"""The labels in a grouping column, spelt the same whether they come from a table or a file."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from linzoo.analytic.numerics import Array, Indices
from linzoo.data.cleaning.columns import Kind, factorise, unwrap
from linzoo.data.cleaning.labels import (
    is_number,
    label,
    spellings_by_value,
    value_of,
)
from linzoo.data.cleaning.spelling import DATE_LIKE, TRUTH, Cells

# pandas writes 308 as 308.0 once a column has a missing value, and R writes 100000 as 1e+05.
_EXPORTED = re.compile(r"-?((0|[1-9]\d*)\.0|[1-9](\.\d+)?e\+\d\d)")
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(\.0+)?")
_YEAR = re.compile(r"\b(19|20)\d\d\b")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(?:([,.'’\s])\d{3})+")
_DECIMAL_COMMA = re.compile(r"-?(0|[1-9]\d*),\d+(e[-+]\d\d)?")


@dataclass(frozen=True, eq=False)
class Labels:
    """Row i has the label levels[codes[i]], or none if its code is −1.

    `declared` is the categories of a column whose type gives them an order.
    """

    levels: Array
    codes: Indices
    declared: "pd.Index[Any] | None" = None

    def take(self, rows: Any) -> Self:
        return replace(self, codes=self.codes[rows])

    def as_column(self) -> pd.Categorical:
        return pd.Categorical.from_codes(self.codes, pd.Index(self.levels, dtype=object))


@dataclass(frozen=True, eq=False)
class Spellings:
    """The labels that a fit has for one column, and whether they were text and not numbers."""

    known: frozenset[str] = frozenset()
    written: bool = True

    @cached_property
    def _by_value(self) -> Mapping[Any, list[str]]:
        """All but the plain whole numbers, which may be a million and need no table."""
        return spellings_by_value(t for t in self.known if not _is_whole(t))

    def _with_value_of(self, text: str) -> list[str]:
        if not is_number(text):
            return []
        value = value_of(text)
        same = self._by_value.get(value, [])
        if value >= 1 and value == int(value) and str(int(value)) in self.known:
            return [*same, str(int(value))]
        return same

    @cached_property
    def _date_forms(self) -> set[str]:
        """How the labels are laid out, if all of them are dates."""
        if all(DATE_LIKE.fullmatch(text) and _YEAR.search(text) for text in self.known):
            return set(map(_date_form, self.known))
        return set()

    def respell(
        self, name: str, labels: list[str], distinct: list[Any], decimal: str | None
    ) -> list[str]:
        """Give the fit's spelling to each label that only seems new, such as 7 for 007."""
        present, respelt = set(labels), labels.copy()
        for i, text in enumerate(labels):
            if text in self.known:
                continue
            self._refuse_other_date(name, text)
            same, is_text = self._with_value_of(text), isinstance(distinct[i], str)
            if is_text and (grouped := _THOUSANDS.fullmatch(text)) and grouped[1] != decimal:
                same = same + self._with_value_of(text.replace(grouped[1], ""))
            # As text, 3.1 and 3.10 may well be two groups.
            both_text = self.written and is_text
            if len(same) == 1 and not both_text:
                respelt[i] = same[0]
            elif same and not (both_text and present.intersection(same)):
                raise ValueError(
                    f"Column {name!r} has {text!r} where the fit has "
                    f"{' and '.join(map(repr, sorted(same)))}. Spell it as the fit does or, if "
                    "it is another group, give it a label that is not the same number."
                )
        return respelt

    def _refuse_other_date(self, name: str, text: str) -> None:
        # A spreadsheet may save a date as a number of days.
        may_be_date = self._date_forms and (DATE_LIKE.fullmatch(text) or is_number(text))
        if may_be_date and _date_form(text) not in self._date_forms:
            raise ValueError(
                f"Column {name!r} has {text!r}, but the fit's groups are dates such as "
                f"{min(self.known)!r}. Write them in the same way."
            )


def _date_form(text: str) -> str:
    """The layout of a date without its time: "D/D/Y" for 14/3/2024 12:00."""
    date = re.sub(r"[T ]\d\d?:.*", "", text)
    return re.sub(r"\d+", "D", _YEAR.sub("Y", re.sub(r"[^\W\d]+", "M", date)))


def grouping_kind(raw: Any) -> Kind:
    """A "code" if the column's labels are text, and a "category" if they are values."""
    values = _exact(raw)
    if isinstance(values, Cells):
        return "code"
    held = infer_dtype(values.categories if isinstance(values, pd.Categorical) else values)
    return "code" if held in ("string", "empty") else "category"


def read_labels(name: str, raw: Any, spellings: Spellings) -> Labels:
    values = _exact(raw)
    codes, distinct = _distinct(name, values, spellings.known)
    decimal = values.decimal if isinstance(values, Cells) else "."
    labels = group_labels(list(map(_with_point, distinct)) if decimal == "," else distinct)
    if spellings.known:
        labels = spellings.respell(name, labels, distinct, decimal)
    levels = np.array(labels, dtype=object)
    if len(different := set(labels)) < len(labels) or "" in different:
        merged, levels = pd.factorize(np.where(levels == "", np.array(None), levels))
        codes = np.append(merged, -1)[codes]
    is_declared = isinstance(values, pd.Categorical) and (
        values.ordered or isinstance(raw, pd.Series)
    )
    return Labels(levels, codes, values.categories if is_declared else None)


def group_labels(values: Sequence[Any]) -> list[str]:
    """Each value's text, without what writing it to a file would add or remove."""
    return [str(value) if type(value) is int else _plain(label(value)) for value in values]


def _plain(text: str) -> str:
    text = text.strip()
    if text.lower() in TRUTH:
        return text.capitalize()
    if moment := _MOMENT.fullmatch(text):
        return f"{moment[1]} {moment[2]}".removesuffix(" 00:00:00")
    if _EXPORTED.fullmatch(text) and (number := Decimal(text)) == int(number):
        return str(int(number))
    return text


def _is_whole(text: str) -> bool:
    """Whether it is a positive whole number as Python writes one."""
    return text.isascii() and text.isdigit() and not text.startswith("0")


def _with_point(cell: str) -> str:
    return cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell


def _exact(raw: Any) -> Any:
    """As `unwrap`, but long identifiers do not become floats when one of them is missing."""
    if isinstance(raw, pd.Series) and not isinstance(raw.dtype, np.dtype):
        if isinstance(raw.dtype, pd.CategoricalDtype) or raw.dtype.kind in "iu":
            return raw.array
    elif isinstance(raw, pa.Array | pa.ChunkedArray) and pa.types.is_integer(raw.type):
        return pd.arrays.ArrowExtensionArray(raw)
    return unwrap(raw)


def _distinct(name: str, values: Any, known: Collection[str]) -> tuple[Array, list[Any]]:
    """As `factorise`, without a type's unused categories, of which a chunk may have a million."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "iu":
        # Sorted from the start, the levels need not be matched with the summary's by their text.
        codes, found = pd.factorize(values, sort=True)
        return codes, found.tolist()
    if not isinstance(values, pd.Categorical):
        return factorise(name, values, known)
    used = np.flatnonzero(np.bincount(values.codes[values.codes >= 0]))
    positions = np.full(len(values.categories) + 1, -1)
    positions[used] = np.arange(len(used))
    return positions[values.codes], values.categories.take(used).tolist()


def combined(columns: Sequence[Labels]) -> Labels:
    """The combinations that occur, labelled as in "a:b". No row may lack a label."""
    if len(columns) == 1:
        return columns[0]
    codes = columns[0].codes
    for column in columns[1:]:
        codes, found = pd.factorize(codes * len(column.levels) + column.codes)
    example = np.empty(len(found), dtype=np.intp)
    example[codes] = np.arange(len(codes))
    parts = [_escaped(column.levels)[column.codes[example]] for column in columns]
    return Labels(np.array(list(map(":".join, zip(*parts, strict=True))), dtype=object), codes)


def separated(levels: Array, columns: int) -> list[list[str]]:
    """Each column's part of the labels that `combined` made."""
    if columns == 1:
        return [levels.tolist()]
    text = ":".join(levels.tolist())
    if "\\" in text:
        escaped = re.findall(r"((?:[^\\:]|\\.)*):", f"{text}:", re.DOTALL)
        parts = [re.sub(r"\\([\\:])", r"\1", part) for part in escaped]
    else:
        parts = text.split(":")
    return [parts[column::columns] for column in range(columns)]


def _escaped(levels: Array) -> Array:
    texts = [text.replace("\\", "\\\\").replace(":", "\\:") for text in levels.tolist()]
    return np.array(texts, dtype=object)
