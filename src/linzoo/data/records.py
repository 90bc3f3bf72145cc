"""What reading data gives the rest of linzoo."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from linzoo.analytic.numerics import (
    Array,
    Covariates,
    Grouping,
    Membership,
    NonFiniteError,
    Summary,
    join_members,
    summarise,
)
from linzoo.data.cleaning.chunks import Chunk, Omitted
from linzoo.data.cleaning.columns import Column
from linzoo.data.cleaning.groups import Spellings
from linzoo.data.cleaning.table import Places, join_indexes
from linzoo.data.sources.options import NO_OPTIONS, FileOptions

STREAMED = "its data were streamed"
LOADED = "it was loaded from a file"
TOO_LARGE = "they were too large to keep"
WEIGHTS_ADVICE = (
    "The noise in a new row depends on its weight, so add that column, or give weights= "
    "(--weights). noise=False (--no-noise) needs none."
)
CONSTANT_SPREAD = (
    "The spread column {!r} is constant, so it cannot tell one row's noise from another's. Leave "
    "it out of spread=."
)
SPREAD_ADVICE = "The noise in a new row depends on it. noise=False (--no-noise) needs none."
GROUPS_ADVICE = "A group term uses it. For the population's line, give groups=False."


@dataclass(frozen=True, eq=False)
class Rows:
    """Complete rows held in memory. X has no intercept column, and may be the user's own array.

    Attributes:
        y: what X is fitted to, which is the response less any `offset`.
        index: the rows' labels in the user's table. None means 0, 1, 2 and so on.
        inputs: the columns that a formula used, before its transforms, and its grouping columns.
        groups: the rows' levels and columns of effects, for each of the design's groupings.
        spread, times: as `Covariates` has them, for a design that asks for them.
    """

    X: Array
    y: Array
    weights: Array | None = None
    counts: Array | None = None
    index: "pd.Index[Any] | None" = None
    offset: Array | None = None
    inputs: Mapping[str, Column] = field(default_factory=dict)
    groups: tuple[Membership, ...] = ()
    spread: Array | None = None
    times: Array | None = None

    @property
    def covariates(self) -> Covariates:
        return Covariates(self.X, self.weights, self.groups, self.spread, self.times)

    @property
    def arrays(self) -> dict[str, Any]:
        """The fields that hold numbers for each row, by name."""
        names = "X", "y", "weights", "counts", "offset", "spread", "times"
        return {name: values for name in names if (values := getattr(self, name)) is not None}

    @property
    def labels(self) -> "pd.Index[Any]":
        return pd.RangeIndex(len(self.y)) if self.index is None else self.index

    @property
    def response(self) -> Array:
        return self.y if self.offset is None else self.y + self.offset

    @cached_property
    def shares(self) -> Array:
        """Each row's share of the observations."""
        counts = np.ones(len(self.y)) if self.counts is None else self.counts
        return np.asarray(counts / counts.sum())

    def as_chunk(self) -> Chunk:
        return Chunk(self.inputs, Places(self.labels))

    def among(self, summary: Summary) -> "Rows":
        """With the groups numbered as they are in the summary, whose `levels` they then share."""
        if summary.groups is None:
            return self
        pairs = zip(self.groups, summary.groups.factors, strict=True)
        return replace(self, groups=tuple(each.among(own.levels) for each, own in pairs))

    def take(self, which: Any) -> "Rows":
        return Rows(
            **{name: values[which] for name, values in self.arrays.items()},
            index=self.labels[which],
            inputs={name: values[which] for name, values in self.inputs.items()},
            groups=tuple(each.take(which) for each in self.groups),
        )


def join_rows(parts: Sequence[Rows]) -> Rows:
    """The parts in order. One without weights or counts has ones, if another has them."""
    if len(parts) == 1:
        return parts[0]

    def stack(name: str) -> Array | None:
        given = [getattr(part, name) for part in parts]
        if all(values is None for values in given):
            return None
        filled = zip(given, parts, strict=True)
        return np.concatenate([np.ones(len(p.y)) if v is None else v for v, p in filled])

    labelled = [part.index for part in parts if part.index is not None]
    in_all = [name for name in parts[0].inputs if all(name in part.inputs for part in parts)]
    return Rows(
        np.vstack([part.X for part in parts]),
        np.concatenate([part.y for part in parts]),
        stack("weights"),
        stack("counts"),
        join_indexes(labelled) if len(labelled) == len(parts) else None,
        stack("offset"),
        {name: _join_column([part.inputs[name] for part in parts]) for name in in_all},
        join_groups([part.groups for part in parts]),
        stack("spread"),
        stack("times"),
    )


def join_groups(parts: Sequence[Sequence[Membership]]) -> tuple[Membership, ...]:
    return tuple(join_members(same) for same in zip(*parts, strict=True))


def _join_column(parts: list[Any]) -> Column:
    if isinstance(parts[0], pd.Categorical):
        return union_categoricals(parts, ignore_order=True)
    return np.concatenate(parts)


@dataclass(frozen=True, eq=False)
class NewRows:
    """Rows to predict. One that lacks a value holds NaN in X. `weights` is None unless read.

    `groups` is empty for the population's line. Its levels are the labels that these rows have,
    whether the fit has seen them or not. A row that lacks a value holds NaN in its `values` too.
    """

    X: Array
    index: "pd.Index[Any]"
    weights: Array | None = None
    offset: Array | None = None
    groups: tuple[Membership, ...] = ()
    spread: Array | None = None
    times: Array | None = None

    @property
    def covariates(self) -> Covariates:
        return Covariates(self.X, self.weights, self.groups, self.spread, self.times)


@dataclass(frozen=True)
class Term:
    """One term of a formula: its columns of X, and the factors multiplied to make it."""

    name: str
    columns: tuple[int, ...]
    factors: frozenset[str]


class Design(Protocol):
    """How a user's data becomes X and y, frozen at the first fit."""

    @property
    def formula(self) -> str | None:
        """The formula as it was written, or None for arrays."""

    @property
    def names(self) -> tuple[str, ...]:
        """The columns of X."""

    @property
    def response(self) -> str: ...

    @property
    def intercept(self) -> bool: ...

    @property
    def terms(self) -> tuple[Term, ...]: ...

    @property
    def groupings(self) -> tuple[Grouping, ...]:
        """The factors of the group terms. Their levels are in the summary."""

    @property
    def spread_terms(self) -> str | None:
        """The terms on which the noise's spread depends, as they were written."""

    @property
    def spread_names(self) -> tuple[str, ...]:
        """Their columns."""

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that new rows must have by name, apart from group and spread terms'."""

    @property
    def response_inputs(self) -> tuple[str, ...]:
        """The columns that a formula makes its response from."""

    @property
    def weights(self) -> str | None:
        """The column that held the weights, if one did."""

    def new_rows(
        self,
        new: Any,
        weights: str | None = None,
        options: FileOptions = NO_OPTIONS,
        groups: Mapping[str, Spellings] | None = None,
        spread: bool = False,
    ) -> NewRows:
        """X, and the column named by `weights` as it stands, from a single pass.

        Group terms are left out unless `groups` has the fit's labels for each grouping column.
        Any spread terms are left out unless `spread` is true.
        """

    def in_response_units(self, values: Array) -> Array:
        """Values of a transformed response, such as log(y), as values of its column."""

    def log_jacobian(self, rows: Rows, column: str) -> Array:
        """log |d response / d column| in each row, for one of `response_inputs`."""


def summarise_rows(rows: Rows, design: Design) -> Summary:
    try:
        return summarise(rows.X, rows.y, rows.weights, rows.counts, rows.groups)
    except NonFiniteError:
        columns = np.column_stack([rows.X, rows.y, *(each.values for each in rows.groups)])
        varying = [name for each in rows.groups for name in each.grouping.columns]
        name = [*design.names, design.response, *varying][int(np.abs(columns).max(axis=0).argmax())]
        raise NonFiniteError(
            f"Column {name!r} holds numbers too large to square. Rescale it."
        ) from None


@dataclass(frozen=True, eq=False)
class Reading:
    """The result of one pass over the data. If `rows` is None, `why_no_rows` says why.

    Attributes:
        end: for rows that have times, the first time after the data.
        imprint: what `holding.imprint` gave for rows that are no longer held.
    """

    design: Design
    summary: Summary
    rows: Rows | None
    omitted: Omitted
    why_no_rows: str = LOADED
    end: int = 0
    imprint: Summary | None = None
