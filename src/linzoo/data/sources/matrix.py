"""Any form of X as a two-dimensional array of numbers, copied only if it has to be."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from linzoo.analytic.numerics import Array, require_room
from linzoo.data.cleaning.columns import convert
from linzoo.data.cleaning.table import Places, Table, Wanted, join_indexes
from linzoo.data.sources.opening import open_source
from linzoo.data.sources.options import NO_OPTIONS, FileOptions


@dataclass(frozen=True, eq=False)
class Matrix:
    """X, with the names and labels it had as a table. `aside` holds columns not part of X."""

    values: Array
    names: tuple[str, ...] | None = None
    index: "pd.Index[Any] | None" = None
    aside: Mapping[str, Array] = field(default_factory=dict)


def read_matrix(
    X: Any,
    wanted: Wanted,
    aside: tuple[str, ...] = (),
    *,
    flat_is_row: bool = False,
    options: FileOptions = NO_OPTIONS,
) -> Matrix:
    """A one-dimensional X is a column, unless `flat_is_row`."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "biuf" and not aside:
        return Matrix(X)
    if isinstance(X, pd.Series):
        X = X.to_frame().T if flat_is_row else X.to_frame()
    index = None
    if isinstance(X, pd.DataFrame):
        if X.columns.inferred_type == "integer" and not aside:
            X, index = X.to_numpy(), X.index
        elif not aside and all(isinstance(t, np.dtype) and t.kind in "iuf" for t in X.dtypes):
            located = wanted.locate(X.columns)
            if list(located.values()) == list(range(X.shape[1])):
                return Matrix(X.to_numpy(), tuple(located), X.index)
    if _is_table(X):
        tables = list(open_source(X, wanted, options, keep_blank=True).tables())
        return _matrix_of_tables(tables, aside)
    if aside:
        advice = wanted.advice.get(aside[0], "Pass an array.")
        raise ValueError(f"X has no column names, so {aside[0]!r} cannot be one. {advice}")
    values = _array(X)
    if values.ndim < 2:
        values = values.reshape((1, -1) if flat_is_row else (-1, 1))
    if values.dtype.kind in "biuf":
        return Matrix(values, index=index)
    columns = {f"x{i}": pd.Series(column) for i, column in enumerate(values.T)}
    table = Table(columns, Places(pd.RangeIndex(len(values)) if index is None else index))
    return Matrix(_matrix_of_tables([table], ()).values, index=index)


def _is_table(X: Any) -> bool:
    if isinstance(X, np.ndarray):
        return X.dtype.names is not None
    named = hasattr(type(X), "columns") and not hasattr(X, "tocsr")
    return named or (isinstance(X, str | os.PathLike | Mapping) and not hasattr(X, "toarray"))


def _array(X: Any) -> Array:
    if hasattr(X, "toarray"):
        require_room("A dense copy of X", np.prod(X.shape, dtype=float), "Use fewer columns.")
        X = X.toarray()
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(float), np.nan)
    try:
        values = np.asarray(X)
    except ValueError:
        raise ValueError("The rows of X must all have the same length.") from None
    if values.dtype.kind in "US" and isinstance(X, list | tuple):
        # One word among numbers would otherwise turn them all into text.
        values = np.asarray(X, dtype=object)
    if values.ndim > 2 or X is None:
        raise ValueError(f"X must be rows by columns, but has shape {values.shape}.")
    return values


def _matrix_of_tables(tables: list[Table], aside: tuple[str, ...]) -> Matrix:
    if not tables:
        raise ValueError("X has no rows.")
    names = tuple(name for name in tables[0].columns if name not in aside)
    index = join_indexes([table.places.index for table in tables])

    def column(name: str) -> Array:
        parts = [convert(name, table.columns[name], "number", table.places) for table in tables]
        return np.concatenate(parts, dtype=float)

    values = np.empty((len(index), len(names)), order="F")
    for position, name in enumerate(names):
        values[:, position] = column(name)
    return Matrix(values, names, index, {name: column(name) for name in aside})
