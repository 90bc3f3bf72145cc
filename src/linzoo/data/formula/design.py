"""A formula with everything it learned from the rows fitted."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from linzoo.analytic.numerics import Array, Grouping, Membership, require_room
from linzoo.data.cleaning.chunks import Chunk, Cleaner
from linzoo.data.cleaning.columns import Kind, convert
from linzoo.data.cleaning.groups import Spellings, combined
from linzoo.data.cleaning.table import Places, Wanted, join_indexes, suggest
from linzoo.data.expressions.inverses import invert
from linzoo.data.expressions.transforms import Polynomial, State
from linzoo.data.formula.blocks import Block, lay_out, lay_out_group
from linzoo.data.formula.contrasts import Coding
from linzoo.data.formula.factors import empty_chunk, factor_slope, factor_values
from linzoo.data.formula.text.parsed import Effects, Factor, Formula, variables_of
from linzoo.data.records import (
    CONSTANT_SPREAD,
    GROUPS_ADVICE,
    SPREAD_ADVICE,
    WEIGHTS_ADVICE,
    NewRows,
    Rows,
    Term,
    join_groups,
)
from linzoo.data.sources.opening import open_source
from linzoo.data.sources.options import NO_OPTIONS, FileOptions


@dataclass(frozen=True, eq=False)
class FormulaDesign:
    """How a table becomes X and y.

    Attributes:
        kinds: the kind of each column that a row needs in order to be used.
        states: what each transform learned.
        levels: the levels of each categorical factor.
        weights, counts: the columns that held them, if any did.
        group_kinds: for each grouping column, "code" if it held text and otherwise "category".
            Its levels are the summary's, since an update may bring more.
        saturated: code every factor in full, as a step towards levels that are not all known yet.
        first_raw_power: the number in the name of a raw polynomial's first column.
    """

    parsed: Formula
    kinds: Mapping[str, Kind]
    states: Mapping[str, State]
    levels: Mapping[str, tuple[str, ...]]
    weights: str | None = None
    counts: str | None = None
    group_kinds: Mapping[str, Kind] = field(default_factory=dict)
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
    def _numeric_codings(self) -> Mapping[str, Coding]:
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
        return numeric

    def _lay_out(self, formula: Formula) -> tuple[Block, ...]:
        return lay_out(formula, self.levels, self._numeric_codings, self.spanning, self.saturated)

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        return self._lay_out(self.parsed)

    @cached_property
    def group_blocks(self) -> Mapping[Grouping, tuple[Block, ...]]:
        """The columns that vary by each grouping factor."""

        def blocks_of(effects: Effects) -> tuple[Block, ...]:
            if not effects.terms:
                return ()
            alone = replace(self.parsed, intercept=effects.intercept, terms=effects.terms)
            return self._lay_out(alone)

        return dict(lay_out_group(factor, blocks_of) for factor in self.parsed.groups)

    @property
    def spread_terms(self) -> str | None:
        return self.parsed.spread_text

    @cached_property
    def spread_blocks(self) -> tuple[Block, ...]:
        """Coded as if beside an intercept, since σ is the spread's."""
        if not self.parsed.spread:
            return ()
        for name in self.parsed.spreading:
            if name in self.levels and len(self.levels[name]) < 2:
                raise ValueError(CONSTANT_SPREAD.format(name))
        return self._lay_out(replace(self.parsed, intercept=True, terms=self.parsed.spread))

    @cached_property
    def spread_names(self) -> tuple[str, ...]:
        return tuple(name for block in self.spread_blocks for name in block.names)

    @cached_property
    def groupings(self) -> tuple[Grouping, ...]:
        return tuple(self.group_blocks)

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
        self,
        new: Any,
        weights: str | None = None,
        options: FileOptions = NO_OPTIONS,
        groups: Mapping[str, Spellings] | None = None,
        spread: bool = False,
    ) -> NewRows:
        spreading = self.parsed.spreading if spread else {}
        factors = {**self.parsed.fixed, **(self.parsed.varying if groups else {}), **spreading}
        kinds = {n: self.kinds[n] for n in variables_of([*factors.values(), *self.parsed.offsets])}
        clean = Cleaner(kinds, known=self.parsed.known_labels(self.levels), groups=groups or {})
        advice = {} if weights is None else {weights: WEIGHTS_ADVICE}
        names = tuple(dict.fromkeys([*kinds, *clean.groups, *advice]))
        advice |= {name: GROUPS_ADVICE for name in names if name not in (*self.inputs, weights)}
        advice |= {n: SPREAD_ADVICE for n in variables_of(spreading.values()) if n in advice}
        source = open_source(new, Wanted(names, advice=advice), options, keep_blank=True)
        parts, offsets, indexes, given, members = [], [], [], [], []
        spreads: list[Array] = [np.empty((0, len(self.spread_names)))]
        for table in source.tables():
            if weights is not None:
                given.append(convert(weights, table.columns[weights], "number", table.places))
            indexes.append(table.places.index)
            numbers = max(source.rows or 0, sum(map(len, indexes))) * len(self.names)
            require_room("X for these rows", numbers, "Predict fewer rows at a time.")
            chunk = clean(table)
            values = self.values(chunk, factors)
            parts.append(_with_gaps(self.build(values, len(chunk)), chunk.kept))
            if self.parsed.offsets:
                offsets.append(_with_gaps(self.offset(chunk), chunk.kept))
            if groups:
                members.append(
                    [_with_absent(m, chunk.kept) for m in self.memberships(values, chunk)]
                )
            if spreading:
                columns = self.build(values, len(chunk), self.spread_blocks)
                spreads.append(_with_gaps(columns, chunk.kept))
        spread_columns = np.concatenate(spreads) if spreading else None
        if not parts:
            none = tuple(map(_no_members, self.groupings)) if groups else ()
            return NewRows(
                np.empty((0, len(self.names))), pd.RangeIndex(0), groups=none, spread=spread_columns
            )
        X = parts[0] if len(parts) == 1 else np.concatenate(parts)
        column = np.concatenate(given, dtype=float) if given else None
        offset = np.concatenate(offsets) if offsets else None
        return NewRows(
            X, join_indexes(indexes), column, offset, join_groups(members), spread_columns
        )

    def spread(self, values: Mapping[str, Array], rows: int) -> Array | None:
        return self.build(values, rows, self.spread_blocks) if self.parsed.spread else None

    def memberships(self, values: Mapping[str, Array], chunk: Chunk) -> tuple[Membership, ...]:
        found = []
        for factor, grouping in zip(self.parsed.groups, self.group_blocks, strict=True):
            labels = combined([chunk.labels[name] for name in factor.variables])
            columns = self.build(values, len(chunk), self.group_blocks[grouping])
            found.append(Membership(grouping, labels.levels, labels.codes, columns))
        return tuple(found)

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
        allocate = np.zeros if any(block.has_indicators for block in blocks) else np.empty
        X, start = allocate((rows, sum(block.width for block in blocks)), order="F"), 0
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


def _with_absent(members: Membership, kept: Array | None) -> Membership:
    """With NaN for each row that was not kept, and a code that means nothing yet."""
    if kept is None:
        return members
    codes = np.zeros(len(kept), dtype=np.intp)
    codes[kept] = members.codes
    levels = members.levels if len(members.levels) else np.array([""], dtype=object)
    return Membership(members.grouping, levels, codes, _with_gaps(members.values, kept))


def _no_members(grouping: Grouping) -> Membership:
    values = np.empty((0, len(grouping.columns)))
    return Membership(grouping, np.empty(0, dtype=object), np.empty(0, dtype=np.intp), values)
