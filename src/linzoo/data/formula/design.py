"""A formula with everything it learned from the rows fitted."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from linzoo.analytic.numerics import Array, require_room
from linzoo.data.cleaning.chunks import Chunk, Cleaner
from linzoo.data.cleaning.columns import Kind, categorise, convert
from linzoo.data.cleaning.table import Places, Wanted, join_indexes, suggest
from linzoo.data.expressions.derivatives import slope
from linzoo.data.expressions.evaluation import evaluate
from linzoo.data.expressions.inverses import invert
from linzoo.data.expressions.splines import Spline
from linzoo.data.expressions.syntax import Learned, Variable
from linzoo.data.expressions.transforms import Polynomial, State
from linzoo.data.formula.blocks import Block, lay_out
from linzoo.data.formula.contrasts import Coding
from linzoo.data.formula.parsed import Factor, Formula
from linzoo.data.records import WEIGHTS_ADVICE, NewRows, Rows, Term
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

    @property
    def response_inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.parsed.response.variables))

    @property
    def spanning(self) -> set[str]:
        """The factors whose columns span a constant, and so may have to give one of them up."""
        splines = (name for name, factor in self.parsed.factors.items() if factor.sums_to_one)
        return {*self.levels, *splines}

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
        return lay_out(self.parsed, self.levels, numeric, self.spanning, self.saturated)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(name for block in self.blocks for name in block.names)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        columns: dict[tuple[str, ...], list[int]] = {}
        for block in self.blocks:
            columns.setdefault(block.term, []).extend(range(block.start, block.columns.stop))
        return tuple(Term(":".join(t), tuple(own), frozenset(t)) for t, own in columns.items())

    def new_rows(
        self, new: Any, weights: str | None = None, options: FileOptions = NO_OPTIONS
    ) -> NewRows:
        kinds = {name: self.kinds[name] for name in self.inputs}
        clean = Cleaner(kinds, known=self.parsed.known_labels(self.levels))
        advice = {} if weights is None else {weights: WEIGHTS_ADVICE}
        wanted = Wanted(tuple(dict.fromkeys([*self.inputs, *advice])), advice=advice)
        source = open_source(new, wanted, options, keep_blank=True)
        parts, offsets, indexes, given = [], [], [], []
        for table in source.tables():
            if weights is not None:
                given.append(convert(weights, table.columns[weights], "number", table.places))
            indexes.append(table.places.index)
            numbers = max(source.rows or 0, sum(map(len, indexes))) * len(self.names)
            require_room("X for these rows", numbers, "Predict fewer rows at a time.")
            chunk = clean(table)
            parts.append(_with_gaps(self.build(self.values(chunk), len(chunk)), chunk.kept))
            if self.parsed.offsets:
                offsets.append(_with_gaps(self.offset(chunk), chunk.kept))
        if not parts:
            return NewRows(np.empty((0, len(self.names))), pd.RangeIndex(0))
        X = parts[0] if len(parts) == 1 else np.concatenate(parts)
        column = np.concatenate(given, dtype=float) if given else None
        offset = np.concatenate(offsets) if offsets else None
        return NewRows(X, join_indexes(indexes), column, offset)

    def values(self, chunk: Chunk, names: Iterable[str] | None = None) -> dict[str, Array]:
        """The numbers or level codes of each factor, or only of those named."""
        values = {}
        for name in self.parsed.factors if names is None else names:
            factor = self.parsed.factors[name]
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
                block.fill(X[:, start : start + block.width], values)
                start += block.width
        return X

    def target(self, chunk: Chunk) -> Array:
        """What the columns are to explain: the response, less any offset."""
        y = self._one_column("response", self.parsed.response, chunk)
        return y - self.offset(chunk) if self.parsed.offsets else y

    def offset(self, chunk: Chunk) -> Array:
        return np.asarray(sum(self._one_column("offset", x, chunk) for x in self.parsed.offsets))

    def in_response_units(self, values: Array) -> Array:
        try:
            with np.errstate(all="ignore"):
                return invert(self.parsed.response.expression, values, self.states)
        except ValueError as reason:
            raise ValueError(
                f"The response {self.response} has no inverse: {reason}. Predict without scale=."
            ) from None

    def log_jacobian(self, rows: Rows, column: str) -> Array:
        chunk, response = rows.as_chunk(), self.parsed.response
        try:
            rises = factor_slope(response, column, chunk, self.states)
        except ValueError as reason:
            raise ValueError(
                f"The response {self.response} gives no density for {column}. {reason}"
            ) from None
        one_to_one = rises is not None and (np.all(rises > 0) or np.all(rises < 0))
        if one_to_one and self.response_inputs == (column,):
            # A slope of one sign does not rule out a jump, as in y % 10.
            in_order = self._one_column("response", response, chunk)[rows.inputs[column].argsort()]
            one_to_one = np.all(np.diff(in_order) >= 0) or np.all(np.diff(in_order) <= 0)
        if rises is None or not one_to_one:
            raise ValueError(
                f"The response {self.response} has no inverse on these rows: it neither rises "
                f"nor falls steadily with {column}, so it gives no density for {column}."
            )
        return np.asarray(np.log(np.abs(rises)))

    def _one_column(self, role: str, factor: Factor, chunk: Chunk) -> Array:
        found = factor_values(factor, chunk, self.states)
        if isinstance(found, pd.Categorical) or found.ndim != 1:
            has_example = found.ndim == 1 and len(found)
            example = f", but has {found[0]!r} in {chunk.places.name(0)}" if has_example else ""
            raise ValueError(f"The {role} {factor.name!r} must be one numeric column{example}.")
        return np.asarray(found, dtype=float)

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


def _with_gaps(values: Array, kept: Array | None) -> Array:
    """With NaN in the place of each row that was not kept."""
    if kept is None:
        return values
    whole = np.full((len(kept), *values.shape[1:]), np.nan, order="F")
    whole[kept] = values
    return whole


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
        name: np.empty(0) if kind in ("number", "boolean") else pd.Categorical([])
        for name, kind in kinds.items()
    }
    return Chunk(columns, Places(pd.RangeIndex(0)))
