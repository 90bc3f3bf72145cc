"""The values of one factor on some rows, with errors that name the row."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from linzoo.analytic.numerics import Array
from linzoo.data.cleaning.chunks import Chunk
from linzoo.data.cleaning.columns import Kind, categorise
from linzoo.data.cleaning.table import Places
from linzoo.data.expressions.derivatives import slope
from linzoo.data.expressions.evaluation import evaluate
from linzoo.data.expressions.splines import Spline
from linzoo.data.expressions.syntax import Learned, Variable
from linzoo.data.expressions.transforms import State
from linzoo.data.formula.text.parsed import Factor

UNDEFINED = "Correct or remove the row, or change the transform"
PAST_BOUNDS = (
    "A spline ends at its bounds, by default the range fitted, unless it has extrapolation='extend'"
)
# Making even an empty one takes as long as cleaning a short column.
NO_LABELS = pd.Categorical([])


def factor_values(factor: Factor, chunk: Chunk, states: Mapping[str, State]) -> Any:
    """Finite numbers with a row for each of the chunk's, or a Categorical."""
    if isinstance(factor.expression, Variable):
        values = evaluate(factor.expression, chunk, states)
    else:
        with computing(factor.name):
            values = evaluate(factor.expression, chunk, states)
            if not np.ndim(values):
                raise ValueError("it is the same in every row")
            if not isinstance(values, pd.Categorical) and not np.isfinite(values).all():
                match factor.expression:
                    case Learned(transform=Spline(), arguments=(argument,)):
                        # A spline is undefined where its argument is, or else past its bounds.
                        refuse_undefined(evaluate(argument, chunk, states), chunk, factor.variables)
                        refuse_undefined(values, chunk, factor.variables, PAST_BOUNDS)
                refuse_undefined(values, chunk, factor.variables)
    if factor.contrast is None or isinstance(values, pd.Categorical):
        return values
    return categorise(factor.name, values)


def factor_slope(
    factor: Factor, column: str, chunk: Chunk, states: Mapping[str, State]
) -> Array | None:
    with computing(f"the slope of {factor.name} along {column}"):
        moved: Array | None = slope(factor.expression, column, chunk, states)
        if moved is not None:
            refuse_undefined(moved, chunk, factor.variables, "It is infinitely steep there")
    return moved


@contextmanager
def computing(name: str) -> Iterator[None]:
    """Name the expression in any error. NumPy stays quiet, since the results are checked."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (ValueError, TypeError, LookupError, ArithmeticError) as error:
        raise ValueError(f"Cannot compute {name}: {error}.") from None


def refuse_undefined(
    values: Array, chunk: Chunk, variables: Sequence[str], cure: str = UNDEFINED
) -> None:
    if not (finite := np.isfinite(values)).all():
        row = int(np.argmin(finite.reshape(len(values), -1).all(axis=1)))
        inputs = ", ".join(
            f"{name} is {chunk.columns[name][row]}" for name in dict.fromkeys(variables)
        )
        raise ValueError(
            f"it has no finite value in {chunk.places.name(row)}, where {inputs}. {cure}"
        )


def empty_chunk(kinds: Mapping[str, Kind]) -> Chunk:
    """No rows, on which a factor shows its type and width."""
    columns = {
        name: np.empty(0) if kind in ("number", "boolean") else NO_LABELS
        for name, kind in kinds.items()
    }
    return Chunk(columns, Places(pd.RangeIndex(0)))
