"""The design of X and y given directly."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from linzoo.analytic.numerics import (
    Array,
    blocks,
    thread_map,
)
from linzoo.data.cleaning.chunks import (
    refuse_infinite,
    suspect_columns,
)
from linzoo.data.cleaning.table import Places, Wanted, suggest
from linzoo.data.formula.text.parsing import parse_spread
from linzoo.data.limits import SLICE_NUMBERS
from linzoo.data.records import (
    WEIGHTS_ADVICE,
    NewRows,
    Rows,
    Term,
)
from linzoo.data.sources.matrix import Matrix, read_matrix
from linzoo.data.sources.options import NO_OPTIONS, FileOptions


@dataclass(frozen=True)
class ArrayDesign:
    """The columns of X as they are. With `by_name`, a table's columns are matched by name."""

    names: tuple[str, ...]
    intercept: bool = True
    response: str = "y"
    by_name: bool = False
    weights: str | None = None
    counts: str | None = None
    spread_terms: str | None = None

    @cached_property
    def spread_names(self) -> tuple[str, ...]:
        if self.spread_terms is None:
            return ()
        terms, factors = parse_spread(self.spread_terms)
        names = tuple(":".join(term) for term in terms)
        for name in names:
            if name not in factors or not factors[name].is_column:
                raise ValueError(
                    f"With arrays, spread= can only name columns of X. For {name}, use a formula."
                )
            if name not in self.names:
                raise ValueError(
                    f"There is no column {name!r} in X. {suggest(name, self.names)} "
                    "spread= names it."
                )
        return names

    def spread(self, X: Array) -> Array | None:
        columns = [self.names.index(name) for name in self.spread_names]
        return X[:, columns].astype(float, copy=False) if columns else None

    @property
    def formula(self) -> None:
        return None

    @property
    def groupings(self) -> tuple[()]:
        return ()

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.names if self.by_name else ()

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        return tuple(Term(name, (i,), frozenset([name])) for i, name in enumerate(self.names))

    @property
    def response_inputs(self) -> tuple[str, ...]:
        return ()

    def in_response_units(self, values: Array) -> Array:
        return values

    def log_jacobian(self, rows: Rows, column: str) -> Array:
        return np.zeros(len(rows.y))

    def new_rows(
        self,
        new: Any,
        weights: str | None = None,
        options: FileOptions = NO_OPTIONS,
        groups: object = None,
        spread: bool = False,
    ) -> NewRows:
        aside = () if weights is None else (weights,)
        found = self.read(new, aside, options, dict.fromkeys(aside, WEIGHTS_ADVICE))
        X = found.values.astype(float, copy=False)
        index = pd.RangeIndex(len(X)) if found.index is None else found.index
        parts = thread_map(lambda block: suspect_columns(X[block]), row_slices(X))
        for column in sorted(set().union(*parts)):
            refuse_infinite(self.names[column], X[:, column], Places(index))
        given = None if weights is None else found.aside[weights]
        return NewRows(X, index, given, spread=self.spread(X) if spread else None)

    def read(
        self,
        X: Any,
        aside: tuple[str, ...],
        options: FileOptions = NO_OPTIONS,
        advice: Mapping[str, str] | None = None,
    ) -> Matrix:
        """New rows in the columns of this design."""
        width = len(self.names)
        wanted = Wanted((*self.inputs, *aside), others=not self.by_name, advice=advice or {})
        found = read_matrix(X, wanted, aside, flat_is_row=width > 1, options=options)
        if found.names is not None and set(found.names) == set(self.names):
            order = {name: position for position, name in enumerate(found.names)}
            if found.names != self.names:
                found = replace(found, values=found.values[:, [order[n] for n in self.names]])
        if found.values.shape[1] != width:
            raise ValueError(f"The fit has {width} columns, but X has {found.values.shape[1]}.")
        return found


def row_slices(X: Array) -> list[slice]:
    width = X.shape[1] + 1
    return blocks(len(X), max(SLICE_NUMBERS // width, 4 * width))
