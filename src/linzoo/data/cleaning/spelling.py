"""How numbers, missing values, truth values and dates are spelt in text."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from linzoo.analytic.numerics import Array

MISSING = (
    *("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N", "?", "."),
    # What a spreadsheet shows in a cell that it cannot compute.
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"),
)
# Among numbers these mean missing too, in any case. Among words they may be real levels.
MISSING_NUMBER = (
    *(spelling.lower() for spelling in MISSING),
    *("n.a.", "none", "nil", "missing", "-", "--", "–", "—", ".."),
)
TRUTH = {"true": 1.0, "false": 0.0}

_PLAIN = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
# Either a decimal or a number of thousands, such as 1,234.
_AMBIGUOUS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
# A number with decimals after `mark`, or with two or more thousands separators that are not it.
_SHOWS = r"^[+-]?([\d\s\pZ'’{other}]*[{mark}]\d+(e[+-]?\d+)?|\d+([{other}]\d\d\d){{2,}})$"
_ONE_POINT = r"^[+-]?\d+\.\d+$"
# Plain numbers, and those with a currency, a percent sign, a unit, or separators of any country.
NUMBER_LIKE = re.compile(
    r"[-+−(<>~$€£¥ ]*(\d[\d.,'’\s]*|[.,]\d+)([eE][-+]?\d+)?\s*[%$€£¥)-]?"
    r"|[-+−]?\d+([.,]\d+\s*|\s+)[^\W\d]{1,3}|[A-Z]{3}\s[-\d.,]+"
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE_LIKE = re.compile(
    rf"(\d{{1,4}}([-/.])\d{{1,2}}\2\d{{1,4}}|(19|20)\d\d[-/][01]\d|\d\d?:\d\d(:[\d.]+)?"
    rf"|(\d\d?[-. ]+)?{_MONTH}[-, ]+(\d\d?,? )?\d{{2,4}})([T ,].*)?",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class Cells:
    """A column of a text file. `decimal` is its decimal mark, or None if nothing shows it."""

    text: Any
    decimal: str | None


def decimal_mark(text: Any, point_by_default: bool) -> str | None:
    """The mark that most of a column's numbers show, leaving aside those such as 1,234.

    With `point_by_default`, any number with one point shows it, even 1.234.
    """
    if point_by_default and not may_hold(text, ","):
        return "." if may_hold(text, ".") else None
    if not may_hold(text, ".,"):
        return None
    text = _tidied(text)
    if point_by_default and _count(text, _ONE_POINT):
        return "."
    clear = text.filter(pc.invert(pc.match_substring_regex(text, _AMBIGUOUS)))
    points = _count(clear, _SHOWS.format(mark=".", other=","))
    commas = _count(clear, _SHOWS.format(mark=",", other="."))
    if not (points or commas):
        return None
    return "." if points > commas else ","


def may_hold(text: Any, characters: str) -> bool:
    """A quick look at a column's bytes, which may include those of rows sliced away."""
    data = text.buffers()[2].to_pybytes()
    return any(character in data for character in characters.encode())


def parse_numbers(cells: Cells) -> tuple[Array, Array]:
    """The numbers, with NaN where there is none, and the positions of unreadable cells."""
    if cells.decimal == "." or not may_hold(cells.text, "."):
        try:
            return _floats(cells.text), np.empty(0, dtype=int)
        except pa.ArrowInvalid:
            pass
    tidied = _tidied(cells.text)
    text = plain_text(tidied, cells.decimal)
    readable = pc.match_substring_regex(text, _PLAIN)
    absent = pc.is_in(tidied, pa.array(MISSING_NUMBER))
    unreadable = pc.invert(pc.or_(readable, absent)).fill_null(False)
    return _floats(pc.if_else(readable, text, None)), np.flatnonzero(np.asarray(unreadable))


def plain_text(text: Any, decimal: str | None) -> Any:
    """Trimmed cells, with each number that can be read written as Python would write it."""
    if decimal is None:
        text = pc.if_else(pc.match_substring_regex(text, _AMBIGUOUS), "ambiguous", text)
    comma = decimal == ","
    separator = r"[.'’ \x{a0}\x{202f}]" if comma else r"[,'’ \x{a0}\x{202f}]"
    grouped = rf"^[+-]?[1-9]\d{{0,2}}({separator}\d{{3}})+([{',' if comma else '.'}]\d*)?$"
    if pc.any(is_grouped := pc.match_substring_regex(text, grouped)).as_py():
        text = pc.if_else(is_grouped, pc.replace_substring_regex(text, separator, ""), text)
    if comma:
        text = pc.replace_substring(pc.replace_substring(text, ".", "point"), ",", ".")
    return text


def is_ambiguous(cell: str, decimal: str | None) -> bool:
    return decimal is None and _count(_tidied(pa.array([cell])), _AMBIGUOUS) > 0


def _tidied(text: Any) -> Any:
    return pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(text)), "−", "-")


def _count(text: Any, pattern: str) -> int:
    return int(pc.match_substring_regex(text, pattern).true_count)


def _floats(text: Any) -> Array:
    return np.asarray(pc.cast(text, pa.float64()))
