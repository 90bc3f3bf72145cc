"""The values of an expression on some rows."""

import operator
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from linzoo.data.cleaning.chunks import Chunk
from linzoo.data.expressions.syntax import (
    COMPARISONS,
    Call,
    Expression,
    Learned,
    Variable,
    equal,
    is_in,
    walk,
)
from linzoo.data.expressions.transforms import State


def evaluate(expression: Expression, chunk: Chunk, states: Mapping[str, State]) -> Any:
    """A constant, a column, a Categorical, or a matrix with several columns."""
    if isinstance(expression, Variable):
        return chunk.columns[expression.name]
    if not isinstance(expression, Call | Learned):
        return expression
    values = [evaluate(argument, chunk, states) for argument in expression.arguments]
    if isinstance(expression, Learned):
        x = column_of(expression.arguments[0], values[0])
        return expression.transform.apply(x, states[expression.key])
    function = expression.function
    if function in COMPARISONS or function is is_in:
        values = _in_stored_precision(values, expression, chunk)
    if function is is_in:
        return is_in(*values)
    has_text = any(isinstance(value, str | pd.Categorical) for value in values)
    if function in (operator.eq, operator.ne) and has_text:
        return equal(*values) == (function is operator.eq)
    if function is np.where and all(isinstance(value, str) for value in values[1:]):
        return pd.Categorical(np.where(column_of(expression.arguments[0], values[0]), *values[1:]))
    numbers = list(map(_numbers, expression.arguments, values))
    result = function(*numbers)
    if function is np.where:
        # Only the condition need be defined everywhere: the branch not taken may be NaN.
        return _unless_undefined(result, numbers[:1])
    return _unless_undefined(result, numbers) if result.dtype == bool else result


def column_of(expression: Expression, value: Any) -> Any:
    """The value of an expression that must be one column of numbers."""
    numbers = _numbers(expression, value)
    if numbers.ndim != 1:
        raise ValueError("a constant stands where a column is needed")
    return numbers


def _numbers(expression: Expression, value: Any) -> Any:
    if isinstance(value, str | pd.Categorical):
        what = f"column {expression.name!r}" if isinstance(expression, Variable) else "a part of it"
        raise ValueError(f"{what} holds text or categories where numbers are needed")
    if np.ndim(value) > 1:
        raise ValueError(
            "poly and splines give several columns, so they cannot be used inside another"
        )
    return np.asarray(value, dtype=float)


def _in_stored_precision(values: list[Any], comparison: Call, chunk: Chunk) -> list[Any]:
    """Round both sides as the columns were, since 0.1 stored as float32 is not 0.1 in float64."""
    types = {chunk.columns[p.name].dtype.name for p in walk(comparison) if isinstance(p, Variable)}
    if types not in ({"float32"}, {"float16"}):
        return values
    (stored,) = types
    return [v if isinstance(v, str | pd.Categorical) else np.asarray(v, stored) for v in values]


def _unless_undefined(result: Any, inputs: list[Any]) -> Any:
    """Carry NaN through a comparison, which would hide it as False."""
    undefined = reduce(np.logical_or, map(np.isnan, inputs))
    return np.where(undefined, np.nan, result) if undefined.any() else result
