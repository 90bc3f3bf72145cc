"""A model seen along one column, with the others held at typical values."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from linzoo.analytic.numerics import Array, LevelSummary, Membership, Predictive
from linzoo.data import FormulaDesign, Inputs, NewRows, read_new_rows
from linzoo.estimates.prediction import distribution
from linzoo.estimates.solved import Solved
from linzoo.plots.style import COLOURS, MAX_POINTS, evenly_spaced
from linzoo.plots.varying import varying_terms

GRID_POINTS = 100
MAX_LEVELS = 40
MAX_OWN_LINES = 60
# A blank label is a missing value, so no fit has seen this level.
NEW_LEVEL = np.array([""], dtype=object)
# A numeric column with many values is shown at these quantiles.
LOW_MIDDLE_HIGH = (0.1, 0.5, 0.9)


def varying_columns(inputs: Inputs) -> list[str]:
    """Those that a plot can run along, numeric ones first."""
    varying = [name for name in _predictors(inputs) if len(pd.unique(inputs.column(name))) > 1]
    return sorted(varying, key=inputs.has_levels)


def _predictors(inputs: Inputs) -> list[str]:
    """The columns of the population's line, and any others before a | or in the spread."""
    return [*inputs.names, *(name for name in inputs.other_names if name not in _labels(inputs))]


def _labels(inputs: Inputs) -> list[str]:
    """The columns that do nothing but name groups."""
    if not isinstance(inputs.design, FormulaDesign):
        return []
    return [name for name in inputs.other_names if name not in inputs.design.parsed.variables]


def _factor_of(solved: Solved, column: str | None) -> LevelSummary | None:
    """The grouping factor whose levels are this one column's, if there is one."""
    if not (isinstance(solved.design, FormulaDesign) and solved.summary.groups):
        return None
    pairs = zip(solved.design.parsed.groups, solved.summary.groups.factors, strict=True)
    return next((factor for parsed, factor in pairs if parsed.variables == (column,)), None)


@dataclass(frozen=True, eq=False)
class View:
    """Along `x`, once for each value of `by`. `shown` is the rows that are drawn as points.

    `many` is a grouping factor that was given as `by`, but has more levels than there are colours.
    """

    solved: Solved
    inputs: Inputs
    shown: Inputs
    x: str
    by: str | None
    many: LevelSummary | None = None

    @classmethod
    def of(cls, solved: Solved, inputs: Inputs, x: str | None, by: str | None) -> Self:
        by = None if by is None else inputs.find(by, "by")
        factor = _factor_of(solved, by)
        if by in _labels(inputs) and factor is None:
            raise ValueError(
                f"{by!r} makes groups only together with another column, so its levels have no "
                "lines of their own. See plot_group_effects()."
            )
        if x is None:
            x = next((name for name in varying_columns(inputs) if name != by), None)
            if x is None:
                raise ValueError("The model has no column that varies, to draw it along.")
        if x in _labels(inputs):
            raise ValueError(f"{x!r} names groups. Give it as by=, or see plot_group_effects().")
        if x not in _predictors(inputs):
            x = inputs.find(x, "x")
        if x == by or len(pd.unique(inputs.column(x))) < 2:
            raise ValueError(f"x must be a column that varies, and not the same as by; got {x!r}.")
        shown = inputs.take(evenly_spaced(len(inputs.rows.y), MAX_POINTS))
        if factor and by in _labels(inputs) and len(factor.levels) > len(COLOURS):
            return cls(solved, inputs, shown, x, None, many=factor)
        return cls(solved, inputs, shown, x, by)

    @cached_property
    def own_factor(self) -> LevelSummary | None:
        """The factor whose own effects each colour shows."""
        return None if self._regroups_points else _factor_of(self.solved, self.by)

    @cached_property
    def _regroups_points(self) -> bool:
        """Whether `by` is a numeric column that is shown at only some of its values."""
        if self.by is None or self.inputs.has_levels(self.by):
            return False
        return len(self.groups) < len(self.inputs.distinct(self.by))

    @property
    def new_factors(self) -> list[str]:
        """Those in whose new levels a new row lies."""
        factors = self.solved.summary.groups.factors if self.solved.summary.groups else ()
        return [each.grouping.name for each in factors if each is not self.own_factor]

    @property
    def has_levels(self) -> bool:
        return self.inputs.has_levels(self.x)

    @cached_property
    def grid(self) -> Any:
        """The values of x at which the model is drawn."""
        if self.has_levels:
            return self._levels(self.x, MAX_LEVELS)
        values = self.inputs.column(self.x)
        if self.inputs.makes_levels(self.x):
            # A value between the data's might make a level that the fit has never seen.
            spaced = np.linspace(0, 1, GRID_POINTS)
            return np.unique(np.quantile(np.unique(values), spaced, method="nearest"))
        return np.linspace(float(values.min()), float(values.max()), GRID_POINTS)

    @cached_property
    def groups(self) -> list[Any]:
        """The values of `by`."""
        if self.by is None:
            return [None]
        if self.inputs.has_levels(self.by) or len(self.inputs.distinct(self.by)) <= len(COLOURS):
            return self._levels(self.by, len(COLOURS))
        column = self.inputs.column(self.by)
        return list(np.unique(np.quantile(column, LOW_MIDDLE_HIGH, method="nearest")).tolist())

    @cached_property
    def group_of_points(self) -> Array:
        """For each point, the position of its own value of `by`, or of the nearest."""
        if self.by is None:
            return np.zeros(len(self.shown.rows.y), dtype=int)
        if self.inputs.has_levels(self.by):
            return self.shown.codes(self.by, self.groups)
        gaps = np.abs(np.subtract.outer(self.shown.column(self.by), np.array(self.groups, float)))
        return np.asarray(gaps.argmin(axis=1))

    @cached_property
    def typical(self) -> dict[str, Any]:
        """The median or commonest value of each other column."""
        values = {}
        for name in _predictors(self.inputs):
            if name in (self.x, self.by):
                continue
            if self.inputs.has_levels(name):
                levels = self.inputs.distinct(name)
                shares = np.bincount(self.inputs.codes(name, levels), self.inputs.rows.shares)
                values[name] = levels[shares.argmax()]
            else:
                column, counts = self.inputs.column(name), self.inputs.rows.counts
                values[name] = np.quantile(column, 0.5, method="inverted_cdf", weights=counts)
        return values

    def rows(self, x: Any, by: Any) -> NewRows:
        """Made-up rows. A grouping column that is not `by` has a label that means nothing."""
        columns = {name: self.shown.column(name)[0] for name in _labels(self.inputs)}
        columns |= {**self.typical, self.x: np.asarray(x)}
        if self.by is not None:
            columns[self.by] = by
        table = pd.DataFrame(columns)[[*self.inputs.names, *self.inputs.other_names]]
        # Matching spellings is slow for many levels, and only the labels of `by` matter.
        fitted = self.solved.summary if self.own_factor else None
        try:
            return read_new_rows(self.solved.design, table, spread=True, fitted=fitted)
        except ValueError as reason:
            raise ValueError(
                f"Cannot draw along {self.x!r} with the other columns held at typical values, "
                f"since the model is undefined at some of those made-up rows. {reason}"
            ) from None

    def distribution(self, rows: NewRows, weight: Any) -> Predictive:
        """Of new rows, in new groups. With no `weight`, of the line, where they have no effect."""
        groups = []
        for each in rows.groups:
            if self.own_factor and each.grouping == self.own_factor.grouping:
                groups.append(each)
            else:
                groups.append(_in_new_level(each, has_effect=weight is not None))
        weights = None if weight is None else np.full(len(rows.X), weight)
        own = replace(rows, weights=weights, groups=tuple(groups))
        return distribution(self.solved.posterior, own, weight is not None, ())

    def own_lines(self, factor: LevelSummary) -> Array:
        """The median along the grid (columns) in some of the factor's levels (rows)."""
        levels = evenly_spaced(len(factor.levels), MAX_OWN_LINES)
        rows = self.rows(np.tile(self.grid, len(levels)), None)
        groups = [
            replace(each, levels=factor.levels, codes=np.repeat(levels, len(self.grid)))
            if each.grouping == factor.grouping
            else _in_new_level(each, has_effect=False)
            for each in rows.groups
        ]
        lines = distribution(self.solved.posterior, replace(rows, groups=tuple(groups)), False, ())
        return lines.quantiles([0.5]).reshape(len(levels), -1)

    def line(self, coefficients: Array, rows: NewRows) -> Array:
        line = self.solved.posterior.line(coefficients, rows.X)
        return line if rows.offset is None else line + rows.offset

    @cached_property
    def moves_points(self) -> bool:
        """Whether any point has other values than those at which the model is drawn."""
        return bool(self.typical) or self._regroups_points

    def points(self) -> Array:
        """Each response, moved along the fit to the values at which the model is drawn."""
        rows, centre = self.shown.rows, self.solved.posterior.centre
        if not self.moves_points:
            return rows.response
        moved = self.rows(self.shown.column(self.x), np.array(self.groups)[self.group_of_points])
        residuals = rows.y - self.solved.posterior.line(centre, rows.X)
        return np.asarray(self.line(centre, moved) + residuals + self._along_own_slopes(moved))

    def _along_own_slopes(self, moved: NewRows) -> Array:
        """What the effects of each point's own groups add to its move."""
        change = np.zeros(len(moved.X))
        pairs = zip(self.shown.rows.groups, moved.groups, strict=True)
        steps = {old.grouping: (old.codes, new.values - old.values) for old, new in pairs}
        for term in varying_terms(self.solved):
            codes, step = steps[term.factor.grouping]
            if step[:, term.column].any():
                levels, own = np.unique(codes, return_inverse=True)
                change += step[:, term.column] * term.table(levels, [0.5])[-1, own]
        return change

    def _levels(self, name: str, limit: int) -> list[Any]:
        levels = self.inputs.distinct(name)
        if len(levels) > limit:
            raise ValueError(
                f"{name!r} has {len(levels):,} levels, and a plot shows up to {limit}."
            )
        return levels


def _in_new_level(members: Membership, has_effect: bool) -> Membership:
    values = members.values if has_effect else np.zeros(members.values.shape)
    return Membership(members.grouping, NEW_LEVEL, np.zeros(len(members), dtype=np.intp), values)
