"""A formula with everything it learned from the rows fitted."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from linzoo.analytic.numerics.arrays import Array, require_room
from linzoo.data.cleaning.chunks import Chunk, Cleaner
from linzoo.data.cleaning.columns import Kind, categorise, convert
from linzoo.data.cleaning.table import Places, Wanted, join_indexes, suggest
from linzoo.data.formula.blocks import Block, lay_out
from linzoo.data.formula.contrasts import Coding
from linzoo.data.formula.expressions import Learned, Variable, evaluate
from linzoo.data.formula.parsing import Factor, Formula
from linzoo.data.formula.transforms import Polynomial, Spline, State
from linzoo.data.records import WEIGHTS_ADVICE, NewRows, Term
from linzoo.data.sources.opening import open_source
from linzoo.data.sources.options import NO_OPTIONS, FileOptions

UNDEFINED = "Correct or remove the row, or change the transform"
PAST_BOUNDS = (
    "A spline ends at its bounds, by default the range fitted, unless it has extrapolation='extend'"
)


@dataclass(frozen=True, eq=False)
class FormulaDesign:
    """How a table becomes X and y.

    Attributes:
        kinds: the kind of each column that a row needs in order to be used.
        states: what each transform learned.
        levels: the levels of each categorical factor.
        weights, counts: the columns that held them, if any did.
        saturated: code every factor in full, as a step towards levels that are not all known yet.
        first_raw_power: the number in the name of a raw polynomial's first column.
    """

    parsed: Formula
    kinds: Mapping[str, Kind]
    states: Mapping[str, State]
    levels: Mapping[str, tuple[str, ...]]
    weights: str | None = None
    counts: str | None = None
    saturated: bool = False
    first_raw_power: int = 0

    @property
    def formula(self) -> str:
        return self.parsed.text

    @property
    def response(self) -> str:
        return self.parsed.response.name

    @property
    def intercept(self) -> bool:
        return self.parsed.intercept

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.parsed.predictors

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        empty = empty_chunk(self.kinds)
        numeric = {}
        for name, factor in self.parsed.factors.items():
            if name not in self.levels:
                shape = factor_values(factor, empty, self.states).shape
                transform = getattr(factor.expression, "transform", None)
                raw = isinstance(transform, Polynomial) and transform.raw
                first = self.first_raw_power if raw else 1
                fields = [f"{name}[{first + i}]" for i in range(shape[1])] if shape[1:] else [name]
                numeric[name] = Coding(tuple(fields))
        return lay_out(self.parsed, self.levels, numeric, self.saturated)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(name for block in self.blocks for name in block.names)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        columns: dict[tuple[str, ...], list[int]] = {}
        for block in self.blocks:
            columns.setdefault(block.term, []).extend(range(block.start, block.columns.stop))
        return tuple(Term(":".join(t), tuple(own), frozenset(t)) for t, own in columns.items())

    def matrix(self, new: Any) -> "tuple[Array, pd.Index[Any]]":
        rows = self.new_rows(new)
        return rows.X, rows.index

    def new_rows(
        self, new: Any, weights: str | None = None, options: FileOptions = NO_OPTIONS
    ) -> NewRows:
        kinds = {name: self.kinds[name] for name in self.inputs}
        clean = Cleaner(kinds, known=self.parsed.known_labels(self.levels))
        advice = {} if weights is None else {weights: WEIGHTS_ADVICE}
        wanted = Wanted(tuple(dict.fromkeys([*self.inputs, *advice])), advice=advice)
        source = open_source(new, wanted, options, keep_blank=True)
        parts, indexes, given = [], [], []
        for table in source.tables():
            if weights is not None:
                given.append(convert(weights, table.columns[weights], "number", table.places))
            indexes.append(table.places.index)
            numbers = max(source.rows or 0, sum(map(len, indexes))) * len(self.names)
            require_room("X for these rows", numbers, "Predict fewer rows at a time.")
            chunk = clean(table)
            parts.append(self.build(self.values(chunk), len(chunk)))
            if chunk.kept is not None:
                X = np.full((len(table), len(self.names)), np.nan, order="F")
                X[chunk.kept] = parts[-1]
                parts[-1] = X
        if not parts:
            return NewRows(np.empty((0, len(self.names))), pd.RangeIndex(0))
        X = parts[0] if len(parts) == 1 else np.concatenate(parts)
        column = np.concatenate(given, dtype=float) if given else None
        return NewRows(X, join_indexes(indexes), column)

    def untransformed(self, chunks: Sequence[Chunk]) -> tuple[pd.DataFrame, Array]:
        """The columns that the predictors are made from, and the response."""
        tables = [
            pd.DataFrame(
                {name: chunk.columns[name] for name in self.inputs},
                index=range(len(chunk)),
            )
            for chunk in chunks
        ]
        return pd.concat(tables, ignore_index=True), np.concatenate(
            [self.target(c) for c in chunks]
        )

    def values(self, chunk: Chunk) -> dict[str, Array]:
        """Each factor's numbers, or its level codes."""
        values = {}
        for name, factor in self.parsed.factors.items():
            found = factor_values(factor, chunk, self.states)
            values[name] = self._codes(name, found, chunk.places) if name in self.levels else found
        return values

    def build(
        self, values: Mapping[str, Array], rows: int, blocks: Sequence[Block] | None = None
    ) -> Array:
        """X, or only the columns of some of its blocks."""
        blocks = self.blocks if blocks is None else blocks
        X, start = np.zeros((rows, sum(block.width for block in blocks)), order="F"), 0
        with np.errstate(over="ignore"):
            for block in blocks:
                block.fill(X[:, start : (start := start + block.width)], values)
        return X

    def target(self, chunk: Chunk) -> Array:
        y = factor_values(self.parsed.response, chunk, self.states)
        if isinstance(y, pd.Categorical) or y.ndim != 1:
            example = f", but has {y[0]!r} in {chunk.places.name(0)}" if y.ndim == 1 else ""
            raise ValueError(f"The response {self.response!r} must be one numeric column{example}.")
        return np.asarray(y, dtype=float)

    def _codes(self, name: str, found: pd.Categorical, places: Places) -> Array:
        levels = self.levels[name]
        codes: Array = pd.Index(levels, dtype=object).get_indexer(found.categories)[found.codes]
        if (unseen := codes < 0).any():
            level = str(found[int(unseen.argmax())])
            raise ValueError(
                f"{name!r} has the level {level!r} in {places.name(unseen.argmax())}, which is "
                f"not among the levels of the fit. {suggest(level, levels)}"
            )
        return codes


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
        name: np.empty(0) if kind in ("number", "boolean") else pd.Categorical([])
        for name, kind in kinds.items()
    }
    return Chunk(columns, Places(pd.RangeIndex(0)))
