"""Hyperparameters given by coefficient or term name, as a dict, a Series or a DataFrame."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from linzoo import validation
from linzoo.data import as_named, suggest

type ByName = Mapping[str, Any]


@dataclass(frozen=True)
class Coefficients:
    """A fit's coefficients in order, and the positions of each term's."""

    names: Sequence[str]
    find_terms: Callable[[], Mapping[str, Sequence[int]]] = dict

    @cached_property
    def terms(self) -> Mapping[str, Sequence[int]]:
        """There may be thousands, and only a prior given by name needs them."""
        return self.find_terms()

    def positions(self, keyword: str, labels: Sequence[str]) -> dict[int, str]:
        """The label that applies to each coefficient named. Its own name overrides its term's."""
        own = {name: position for position, name in enumerate(self.names)}
        known = dict.fromkeys([*self.names, *self.terms])
        by_term: dict[int, str] = {}
        by_own_name = {}
        for label in labels:
            name = as_named(label, known)
            if name in own:
                by_own_name[own[name]] = label
            elif name in self.terms:
                by_term |= dict.fromkeys(self.terms[name], label)
            else:
                hint = suggest(label, list(known))
                raise ValueError(f"{keyword} names {label!r}, which is not in the model. {hint}")
        return by_term | by_own_name

    def spread(self, keyword: str, value: Any, otherwise: float) -> Any:
        """A value by name as one number per coefficient, or a matrix. Others stay as they are."""
        if not isinstance(value, dict):
            return value
        labels = self.positions(keyword, list(value))
        if not any(isinstance(row, dict) for row in value.values()):
            vector = np.full(len(self.names), otherwise)
            vector[list(labels)] = [value[label] for label in labels.values()]
            return vector
        if len(labels) != len(value):
            raise ValueError(f"A {keyword} matrix is labelled by coefficients, not by whole terms.")
        matrix = np.full((len(self.names), len(self.names)), otherwise)
        for i, row in labels.items():
            matrix[i, list(labels)] = [value[row][column] for column in labels.values()]
        return matrix

    def require_width(self, mean: Any, keyword: str, width: Any) -> None:
        """Refuse a named mean that would be ignored, because its coefficient was left flat."""
        if not (isinstance(mean, dict) and isinstance(width, dict)):
            return
        has_width = self.positions(keyword, list(width))
        for position, label in self.positions("mean", list(mean)).items():
            if mean[label] != 0 and position not in has_width:
                raise ValueError(
                    f"mean names {label!r} but {keyword} does not, which leaves "
                    f"{self.names[position]!r} flat, with no mean. Name it in {keyword} too."
                )


def numbers_or_named(name: str, value: Any, kind: validation.Kind, matrix: bool = False) -> Any:
    """`validation.numbers`, or for labelled values a dict of numbers; of dicts, for a matrix."""
    if isinstance(value, pd.Series | pd.DataFrame):
        value = _without_pandas(name, value)
    if not isinstance(value, Mapping):
        return validation.numbers(name, value, kind, matrix)
    if not (matrix and any(isinstance(row, Mapping) for row in value.values())):
        return {str(k): validation.number(f"{name} of {k!r}", x, kind) for k, x in value.items()}
    if not all(isinstance(row, Mapping) and row.keys() == value.keys() for row in value.values()):
        raise ValueError(f"The rows and the columns of {name} must have the same labels.")
    return {str(label): numbers_or_named(name, row, kind) for label, row in value.items()}


def _without_pandas(name: str, value: "pd.Series[Any] | pd.DataFrame") -> Any:
    """A dict by label, or an array if the labels only count from zero."""
    if all(axis.equals(pd.RangeIndex(len(axis))) for axis in value.axes):
        return value.to_numpy()
    for axis in value.axes:
        if axis.has_duplicates:
            raise ValueError(f"{name} names {Counter(axis).most_common(1)[0][0]!r} more than once.")
    return value.to_dict()
