"""What kind of values a column holds, and its conversion to that kind."""

import datetime
import keyword
import numbers
import re
from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import Any, Literal, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa

from linzoo.analytic.numerics import Array
from linzoo.data.cleaning import spelling
from linzoo.data.cleaning.labels import by_value, is_number, label, same_but_for_export
from linzoo.data.cleaning.spelling import Cells
from linzoo.data.cleaning.table import Places

# "text" was found to hold words. "category" was declared, by its type or by C(), and may hold
# anything. "code" is a category whose levels are a file's cells, so that 3.10 is not 3.1.
type Kind = Literal["number", "boolean", "text", "category", "code"]
type Column = Array | pd.Categorical

KINDS = ("number", "boolean", "text", "category", "code")
_NUMBER_TYPES = (numbers.Real, Decimal, np.bool_)
_TIME_TYPES = (datetime.date, datetime.time, datetime.timedelta, pd.Period)
# Enough distinct values to judge a column by.
_SAMPLE = 2_000


def infer_kind(name: str, raw: Any, places: Places) -> Kind | None:
    """The column's kind, or None if every value is missing."""
    values = unwrap(raw)
    if isinstance(values, Cells):
        parsed, unreadable = spelling.parse_numbers(values)
        if not len(unreadable):
            return None if np.isnan(parsed).all() else "number"
    elif _is_numeric(values):
        if values.dtype.kind == "b" or not np.isnan(values).all():
            return "boolean" if values.dtype.kind == "b" else "number"
        return None
    codes, distinct = factorise(name, values)
    if not (codes >= 0).any():
        return None
    if isinstance(values, pd.Categorical) and not isinstance(distinct[0], _TIME_TYPES):
        return "category"
    if all(_is_truth(value, isinstance(values, Cells)) for value in distinct):
        return "boolean"
    sample = distinct[:_SAMPLE]
    rows = np.bincount(codes + 1, minlength=len(distinct) + 1)[1 : _SAMPLE + 1]
    if looks_numeric(sample, rows):
        # Converting names the first value that is not a number.
        return "number"
    dated = [isinstance(v, _TIME_TYPES) or spelling.DATE_LIKE.fullmatch(str(v)) for v in sample]
    if 2 * sum(map(bool, dated)) >= len(sample):
        raise ValueError(
            f"Column {name!r} holds dates or times, such as {label(sample[0])!r} in "
            f"{places.name(np.argmax(codes == 0))}. Turn it into a number, such as days since a "
            f"start, or write C({quoted(name)}) to make each one a category."
        )
    return "text"


def looks_numeric(distinct: Sequence[Any], rows: Array | None = None) -> bool:
    """Whether half of the distinct values, or half of the rows, hold something like a number."""
    like = np.array([_is_number_like(value) for value in distinct])
    return bool(like.mean() >= 0.5 or (rows is not None and 2 * rows[like].sum() >= rows.sum()))


def convert(name: str, raw: Any, kind: Kind, places: Places, known: Sequence[str] = ()) -> Column:
    """Numbers of any real dtype with NaN for missing, or a Categorical with text labels.

    `known` are labels that the formula or the fit has for this column.
    """
    values = unwrap(raw)
    if kind in ("text", "category", "code"):
        if kind == "text" and _is_numeric(values) and not np.isnan(values).all():
            row = np.argmin(np.isnan(values))
            raise ValueError(
                f"Column {name!r} held text, but has the number {values[row]} in "
                f"{places.name(row)}. Give it the same type throughout."
            )
        return categorise(name, values, known, as_written=kind != "category")
    if isinstance(values, Cells) and kind == "number":
        parsed, unreadable = spelling.parse_numbers(values)
        if len(unreadable):
            cell = values.text[int(unreadable[0])].as_py()
            _refuse(name, cell, places.name(unreadable[0]), values)
        return parsed
    if not _is_numeric(values):
        values = _numbers_of_objects(name, values, places)
    if kind == "boolean" and (other := (values != 0) & (values != 1) & ~np.isnan(values)).any():
        raise ValueError(
            f"Column {name!r} held true and false, but has {values[other][0]} in "
            f"{places.name(other.argmax())}. Give it the same type throughout."
        )
    return np.asarray(values)


def categorise(
    name: str, values: Any, known: Sequence[str] = (), as_written: bool = False
) -> pd.Categorical:
    """Values as text labels. The result is `ordered` if the user chose the order of its levels.

    A number takes the spelling of the `known` level that has its value. So does a file's cell,
    unless the levels are `as_written`.
    """
    codes, distinct = factorise(name, values, known)
    labels, listed = [label(value) for value in distinct], set(known)
    if listed and not listed.issuperset(labels):
        spelt, loose = labels, [not isinstance(value, str) for value in distinct]
        if isinstance(values, Cells) and not as_written:
            spelt, loose = _numbers_respelt(labels, values.decimal), [True] * len(labels)
        for i, level in enumerate(by_value(spelt, known)):
            same = loose[i] or same_but_for_export(labels[i], level)
            if same and level in listed and labels[i] not in listed:
                labels[i] = level
    merged, levels = pd.factorize(pd.Index(labels, dtype=object))
    declared = isinstance(values, pd.Categorical) and bool(values.ordered)
    return pd.Categorical.from_codes(np.append(merged, -1)[codes], levels, ordered=declared)


def _numbers_respelt(cells: list[str], decimal: str | None) -> list[str]:
    """Each cell as its column reads it, so that 1,000 is not taken for 1. Words are kept."""
    plain = spelling.plain_text(pa.array(cells), decimal).to_pylist()
    pairs = zip(cells, plain, strict=True)
    return [text if is_number(cell) or is_number(text) else cell for cell, text in pairs]


def quoted(name: str) -> str:
    """A column's name as a formula must spell it."""
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"`{name}`"


def unwrap(raw: Any) -> Any:
    """Cells, a NumPy array or a pandas array, which is `ordered` if its order was declared."""
    if isinstance(raw, pd.Series):
        if isinstance(raw.dtype, np.dtype) and raw.dtype.kind in "biuf":
            return raw.to_numpy()
        if isinstance(raw.dtype, pd.CategoricalDtype):
            return raw.cat.as_ordered().array
        raw = pa.array(raw) if isinstance(raw.dtype, pd.ArrowDtype) else raw.array
    if isinstance(raw, pa.Array | pa.ChunkedArray):
        if pa.types.is_floating(raw.type) or pa.types.is_integer(raw.type):
            return np.asarray(raw)
        raw = raw.to_pandas().array
    if isinstance(raw, pd.arrays.IntegerArray | pd.arrays.FloatingArray):
        return raw.to_numpy("float32" if raw.dtype.name == "Float32" else float, na_value=np.nan)
    if isinstance(raw, pd.arrays.NumpyExtensionArray | pd.arrays.SparseArray):
        return np.asarray(raw)
    return raw


def _is_numeric(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.dtype.kind in "biuf"


def _is_number_like(value: Any) -> bool:
    if isinstance(value, numbers.Number):
        return True
    text = str(value).strip()
    return bool(spelling.NUMBER_LIKE.fullmatch(text) and not spelling.DATE_LIKE.fullmatch(text))


def _is_truth(value: Any, from_file: bool) -> bool:
    return value.lower() in spelling.TRUTH if from_file else isinstance(value, bool | np.bool_)


def factorise(name: str, values: Any, known: Collection[str] = ()) -> tuple[Array, list[Any]]:
    """The distinct values, and each row's position among them: −1 where it is missing."""
    if isinstance(values, pd.Categorical):
        return values.codes.astype(np.intp), list(values.categories)
    if isinstance(values, Cells):
        codes, cells = factorise(name, values.text.to_pandas().array)
        missing = set(spelling.MISSING).difference(known)
        # Fixed-width exports pad with spaces or with NUL.
        cells = [cell.rstrip("\0").strip() for cell in cells]
        tidied = [None if cell in missing else cell for cell in cells]
        merged, distinct = factorise(name, np.array(tidied, dtype=object))
        return np.append(merged, -1)[codes], distinct
    try:
        codes, found = pd.factorize(values)
    except TypeError as error:
        raise ValueError(f"Column {name!r} must hold one number or word in each row.") from error
    return codes, list(found) if found.dtype.kind == "f" else pd.Index(found).tolist()


def _numbers_of_objects(name: str, values: Any, places: Places) -> Array:
    codes, distinct = factorise(name, values)
    if isinstance(values, Cells):
        truth = spelling.TRUTH | {"1": 1.0, "0": 0.0}
        distinct = [truth.get(cell.lower(), cell) for cell in distinct]
    wrong = [code for code, value in enumerate(distinct) if not isinstance(value, _NUMBER_TYPES)]
    if wrong:
        # A typo is the likely reason that the numbers beside it are stored as text.
        text = pa.array([str(distinct[code]) for code in wrong])
        parsed, _ = spelling.parse_numbers(Cells(text, "."))
        code = wrong[int(np.argmax(np.isnan(parsed)))]
        if not np.isnan(parsed).any():
            raise ValueError(
                f"Column {name!r} holds numbers stored as {values.dtype}, such as "
                f"{distinct[code]!r} in {places.name(np.argmax(codes == code))}. Convert it with "
                f"pandas.to_numeric, or write C({quoted(name)}) if they are categories."
            )
        _refuse(name, distinct[code], places.name(np.argmax(codes == code)), values)
    return np.array([*map(float, distinct), np.nan])[codes]


def _refuse(name: str, value: Any, place: str, column: Any) -> NoReturn:
    if isinstance(column, Cells) and spelling.is_ambiguous(value, column.decimal):
        raise ValueError(
            f"Column {name!r} has {value!r} in {place}, which is ambiguous: nothing in that "
            "column shows whether it is about one or about a thousand. Give the decimal mark, as "
            'decimal="." or decimal="," (--decimal).'
        )
    comma = isinstance(column, Cells) and column.decimal == ","
    advice = ""
    if isinstance(column, Cells) and re.fullmatch(r"[-+]?[\d.,]+", value):
        advice = " If the decimal mark was mistaken, give decimal= (--decimal)."
    raise ValueError(
        f"Column {name!r} should hold numbers{' with decimal commas' if comma else ''}, but has "
        f"{value!r} in {place}. Correct it or leave it empty; if the column holds categories, "
        f"fit it as C({quoted(name)}).{advice}"
    )
