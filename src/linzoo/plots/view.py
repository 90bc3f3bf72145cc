"""A model seen along one column, with the others held at typical values."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from linzoo.analytic.numerics import Array
from linzoo.data import Inputs, NewRows
from linzoo.estimates.solved import Solved
from linzoo.plots.style import COLOURS, MAX_POINTS

GRID_POINTS = 100
MAX_LEVELS = 40
# A numeric column with many values is shown at these quantiles.
LOW_MIDDLE_HIGH = (0.1, 0.5, 0.9)


def varying_columns(inputs: Inputs) -> list[str]:
    """Those that a plot can run along, numeric ones first."""
    varying = [name for name in inputs.names if len(pd.unique(inputs.column(name))) > 1]
    return sorted(varying, key=inputs.has_levels)


@dataclass(frozen=True, eq=False)
class View:
    """Along `x`, once for each value of `by`. `shown` is the rows that are drawn as points."""

    solved: Solved
    inputs: Inputs
    shown: Inputs
    x: str
    by: str | None

    @classmethod
    def of(cls, solved: Solved, inputs: Inputs, x: str | None, by: str | None) -> Self:
        by = None if by is None else inputs.find(by, "by")
        if x is None:
            x = next((name for name in varying_columns(inputs) if name != by), None)
            if x is None:
                raise ValueError("The model has no column that varies, to draw it along.")
        x = inputs.find(x, "x")
        if x == by or len(pd.unique(inputs.column(x))) < 2:
            raise ValueError(f"x must be a column that varies, and not the same as by; got {x!r}.")
        count = len(inputs.rows.y)
        some = np.linspace(0, count - 1, min(count, MAX_POINTS)).astype(int)
        return cls(solved, inputs, inputs.take(some), x, by)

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
        for name in self.inputs.names:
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
        columns = {**self.typical, self.x: np.asarray(x)}
        if self.by is not None:
            columns[self.by] = by
        try:
            return self.solved.design.new_rows(pd.DataFrame(columns)[list(self.inputs.names)])
        except ValueError as reason:
            raise ValueError(
                f"Cannot draw along {self.x!r} with the other columns held at typical values, "
                f"since the model is undefined at some of those made-up rows. {reason}"
            ) from None

    def line(self, coefficients: Array, rows: NewRows) -> Array:
        line = self.solved.posterior.line(coefficients, rows.X)
        return line if rows.offset is None else line + rows.offset

    @cached_property
    def moves_points(self) -> bool:
        """Whether any point has other values than those at which the model is drawn."""
        if self.by is None or self.inputs.has_levels(self.by):
            return bool(self.typical)
        return bool(self.typical) or len(self.groups) < len(self.inputs.distinct(self.by))

    def points(self) -> Array:
        """Each response, moved along the fit to the values at which the model is drawn."""
        rows, centre = self.shown.rows, self.solved.posterior.centre
        if not self.moves_points:
            return rows.response
        moved = self.rows(self.shown.column(self.x), np.array(self.groups)[self.group_of_points])
        residuals = rows.y - self.solved.posterior.line(centre, rows.X)
        return np.asarray(self.line(centre, moved) + residuals)

    def _levels(self, name: str, limit: int) -> list[Any]:
        levels = self.inputs.distinct(name)
        if len(levels) > limit:
            raise ValueError(
                f"{name!r} has {len(levels):,} levels, and a plot shows up to {limit}."
            )
        return levels
