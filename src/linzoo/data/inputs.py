"""A fit's rows by the columns that the user gave, before any transform."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from linzoo.analytic.numerics import Array
from linzoo.data.cleaning.labels import by_value, label, sort_levels
from linzoo.data.cleaning.table import suggest, tidy
from linzoo.data.expressions.syntax import Variable
from linzoo.data.formula import averages
from linzoo.data.formula.design import FormulaDesign
from linzoo.data.formula.text.parsed import variables_of
from linzoo.data.records import Design, Rows


@dataclass(frozen=True, eq=False)
class Inputs:
    """An average row has an entry for each column of X, and then the offset."""

    design: Design
    rows: Rows

    @classmethod
    def of(cls, design: Design, rows: Rows) -> Self:
        if isinstance(design, FormulaDesign):
            averages.require_unchanged(design, rows)
        return cls(design, rows)

    @property
    def names(self) -> tuple[str, ...]:
        """The columns that the predictors are made from."""
        return self.design.inputs if isinstance(self.design, FormulaDesign) else self.design.names

    @property
    def other_names(self) -> tuple[str, ...]:
        """The columns that only group or spread terms use, which do not move the line."""
        if not isinstance(self.design, FormulaDesign):
            return ()
        parsed = self.design.parsed
        used = dict.fromkeys([*parsed.group_variables, *variables_of(parsed.factors.values())])
        return tuple(name for name in used if name not in self.names)

    def find(self, name: Any, role: str) -> str:
        """The column that a user means by `name`."""
        if isinstance(name, str) and tidy(name) in self.other_names:
            if role == "by":
                return tidy(name)
            if self.design.spread_names:
                raise ValueError(
                    f"{role} must be a column that moves the line, but only the spread uses "
                    f"{name!r}. See summary(), or give it as by=."
                )
            raise ValueError(
                f"{role} must be a column that moves the population's line, but only a group term "
                f"uses {name!r}. See group_effects(), or give it as by=."
            )
        if not (isinstance(name, str) and tidy(name) in self.names):
            hint = suggest(str(name), self.names)
            raise ValueError(f"{role} must be a column that the model uses; got {name!r}. {hint}")
        return tidy(name)

    def column(self, name: str) -> Any:
        if isinstance(self.design, FormulaDesign):
            return self.rows.inputs[name]
        return self.rows.X[:, self.names.index(name)]

    def take(self, which: Any) -> Self:
        return replace(self, rows=self.rows.take(which))

    def has_levels(self, name: str) -> bool:
        """Whether the model treats the column as a category, or as true and false."""
        if not isinstance(self.design, FormulaDesign):
            return False
        return self.design.kinds.get(name) != "number" or bool(self._fitted_levels(name))

    def makes_levels(self, name: str) -> bool:
        """Whether a category is computed from the column, as in factor(year - 2000)."""
        if not isinstance(self.design, FormulaDesign):
            return False
        factors = self.design.parsed.factors
        return any(name in factors[each].variables for each in self.design.levels)

    def is_smooth_in(self, name: str) -> bool:
        if isinstance(self.design, FormulaDesign):
            return averages.is_smooth_in(self.design, self.rows, name)
        return True

    def distinct(self, name: str) -> list[Any]:
        """The values that the column takes, in the order of its levels."""
        values = self.column(name)
        if isinstance(values, pd.Categorical):
            return list(self._fitted_levels(name) or sort_levels(values.unique()))
        found = np.unique(values)
        if self._is_boolean(name):
            found = found.astype(bool)
        elif found.dtype in (np.float16, np.float32):
            # As they were written: widened, a float32's 0.1 would no longer meet x == 0.1.
            found = found.astype(str).astype(float)
        return list(found.tolist())

    def settings(self, name: str, at: Any) -> list[Any]:
        """A user's values for the column, in the form that it holds them."""
        given = list(at) if is_list_like(at) and not isinstance(at, Mapping) else [at]
        if not given or any(map(is_list_like, given)):
            raise ValueError(f"at must be one or more values of {name!r}; got {at!r}.")
        if not isinstance(self.column(name), pd.Categorical):
            numbers = np.asarray(given)
            if not (numbers.dtype.kind in "biuf" and np.isfinite(numbers).all()):
                raise ValueError(f"at must be finite numbers, as {name!r} holds; got {at!r}.")
            if self._is_boolean(name) and not np.isin(numbers, (0, 1)).all():
                raise ValueError(f"at must be True or False, as {name!r} holds; got {at!r}.")
            return list(numbers.tolist())
        levels = self.distinct(name)
        labels = by_value(map(label, given), levels)
        if unknown := [each for each in labels if each not in levels]:
            raise ValueError(f"{name!r} has no level {unknown[0]!r}. {suggest(unknown[0], levels)}")
        return labels

    def groups(self, names: Sequence[str]) -> dict[tuple[Any, ...], Array]:
        """The positions of the rows that have each combination of values, in order."""
        levels = [self.distinct(name) for name in names]
        codes = [self.codes(name, own) for name, own in zip(names, levels, strict=True)]
        order = np.lexsort(codes[::-1])
        changes = np.flatnonzero(np.diff(np.array(codes)[:, order]).any(axis=0))
        return {
            tuple(own[code[rows[0]]] for own, code in zip(levels, codes, strict=True)): rows
            for rows in np.split(order, changes + 1)
        }

    def averages_at(self, name: str, values: list[Any]) -> Array:
        """The average row, with the column set to each value in turn."""
        if isinstance(self.design, FormulaDesign):
            return averages.averages_at(self.design, self.rows, name, values)
        rows = np.tile(np.append(self.rows.shares @ self.rows.X, 0.0), (len(values), 1))
        rows[:, self.names.index(name)] = values
        return rows

    def average_slope(self, name: str) -> Array:
        """The average row's derivative along a numeric column."""
        if isinstance(self.design, FormulaDesign):
            return averages.average_slope(self.design, self.rows, name)
        return np.eye(1, len(self.names) + 1, self.names.index(name)).ravel()

    def codes(self, name: str, levels: list[Any]) -> Array:
        """The position of each row's value among the column's `distinct` ones."""
        values = self.column(name)
        if isinstance(values, pd.Categorical):
            return np.asarray(values.set_categories(levels).codes)
        return np.asarray(np.searchsorted(np.array(levels, values.dtype), values))

    def _is_boolean(self, name: str) -> bool:
        return isinstance(self.design, FormulaDesign) and self.design.kinds.get(name) == "boolean"

    def _fitted_levels(self, name: str) -> tuple[str, ...]:
        if isinstance(self.design, FormulaDesign):
            for factor, levels in self.design.levels.items():
                if self.design.parsed.factors[factor].expression == Variable(name):
                    return levels
            for each, members in zip(self.design.parsed.groups, self.rows.groups, strict=True):
                if each.variables == (name,) and name not in self.design.kinds:
                    return tuple(members.levels)
        return ()
