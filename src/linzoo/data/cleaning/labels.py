"""The text that names a category's level."""

import datetime
import itertools
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,3})?")


def label(value: Any) -> str:
    """A level's text. The numbers 4 and 4.0 are both "4"."""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return unicodedata.normalize("NFC", str(value))


def sort_levels(labels: Iterable[str]) -> list[str]:
    """By value if all are numbers, and otherwise as text."""
    labels = sorted(labels)
    return sorted(labels, key=value_of) if all(map(is_number, labels)) else labels


def merge_orders(*orders: tuple[str, ...]) -> tuple[str, ...]:
    """Parts that were each made categorical on their own list only the levels that they hold."""
    levels = tuple(dict.fromkeys(itertools.chain(*orders)))
    for order in orders:
        if len(order) == len(levels):
            return order
    for order in (tuple(sort_levels(levels)), tuple(sorted(levels))):
        ranks = {level: rank for rank, level in enumerate(order)}
        if all(sorted(part, key=ranks.__getitem__) == list(part) for part in orders):
            return order
    return levels


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text.strip()) is not None


def by_value(labels: Iterable[str], levels: Iterable[str]) -> list[str]:
    """Each label as the one level that has its value, such as "0,50" for "0.5", or else itself."""
    spellings, matched = spellings_by_value(levels), []
    for text in labels:
        same = spellings.get(value_of(text), [])
        matched.append(same[0] if len(same) == 1 else text)
    return matched


def spellings_by_value(levels: Iterable[str]) -> dict[Any, list[str]]:
    spellings: dict[Any, list[str]] = {}
    for level in set(levels):
        spellings.setdefault(value_of(level), []).append(level)
    return spellings


def same_but_for_export(a: str, b: str) -> bool:
    """pandas writes 4 as 4.0 once a column has a missing value, and R's TRUE as True."""
    return a.removesuffix(".0").lower() == b.removesuffix(".0").lower()


def value_of(text: str) -> Any:
    if is_number(text):
        return Decimal(text.replace(",", "."))
    return text.lower() if text.lower() in ("true", "false") else text
