"""Spline bases: `bs` and `cr` as in patsy and formulaic, and `ns` as in R.

A state starts with the two bounds and then the inner knots. That is part of the saved-fit format.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from linzoo.analytic.numerics import Array
from linzoo.data.expressions.statistics import Passes, Question, moments, quantiles
from linzoo.data.expressions.transforms import State, require_whole
from linzoo.data.limits import MAX_DEGREE, MAX_KNOTS


@dataclass(frozen=True)
class Spline:
    """A B-spline basis without its first function."""

    df: int | None = None
    knots: Sequence[float] | None = None
    degree: int = 3
    lower_bound: float | None = None
    upper_bound: float | None = None
    extrapolation: str = "raise"

    def __post_init__(self) -> None:
        require_whole("degree", self.degree, 0, MAX_DEGREE)
        _require_df_or_knots(self.df, self.knots, max(self.degree, 1))
        if self.extrapolation not in ("raise", "clip", "extend", "zero"):
            raise ValueError("extrapolation must be 'raise', 'clip', 'extend' or 'zero'")

    def learn(self) -> Passes[State]:
        low, high = yield from _bounds(self.lower_bound, self.upper_bound)
        knots = sorted(self.knots or [])
        if inner := (self.df or self.degree) - self.degree:
            # As in formulaic, rows beyond the bounds count only if the spline extends to them.
            bounds = () if self.extrapolation == "extend" else (low, high)
            knots = yield from quantiles(_evenly(inner), *bounds)
        if not (low < high and all(low <= knot <= high for knot in knots)):
            raise ValueError(f"its knots must lie inside a range, here {low:g} to {high:g}")
        return [low, high, *knots]

    def apply(self, x: Array, state: State) -> Array:
        from formulaic.transforms import basis_spline

        low, high, *knots = state
        if len(knots) > MAX_KNOTS:
            raise ValueError("it has too many knots")
        strict = self.extrapolation == "raise"
        # An extreme value that has been through a text file may be rounded past the bound.
        slack = 1e-14 * max(abs(low), abs(high))
        basis = basis_spline(
            x,
            knots=knots,
            degree=self.degree,
            lower_bound=low,
            upper_bound=high,
            extrapolation="clip" if strict else self.extrapolation,
        )
        columns = np.array(list(basis.values())).T
        columns[np.isnan(x) | (strict & ((x < low - slack) | (x > high + slack)))] = np.nan
        return columns

    def slope(self, x: Array, state: State) -> Array:
        low, high, *_ = state
        basis = _b_splines(state, self.degree)
        if self.extrapolation == "extend":
            return np.asarray(basis(x, nu=1)[:, 1:])
        # The basis is taken from inside at its bounds, where the data's extremes lie.
        slopes: Array = basis(np.clip(x, low, np.nextafter(high, low)), nu=1)[:, 1:]
        if self.extrapolation != "raise":
            slopes[(x < low) | (x > high)] = 0.0
        return slopes


class _Natural:
    """A cubic spline between its bounds, which goes on in a straight line beyond them."""

    def basis(self, state: State) -> Any:
        """A SciPy spline with one value for each column."""
        raise NotImplementedError

    def apply(self, x: Array, state: State) -> Array:
        basis, inside = self.basis(state), np.clip(x, state[0], state[1])
        columns: Array = basis(inside)
        beyond = x != inside
        columns[beyond] += (x - inside)[beyond, None] * basis(inside[beyond], nu=1)
        return columns

    def slope(self, x: Array, state: State) -> Array:
        return np.asarray(self.basis(state)(np.clip(x, state[0], state[1]), nu=1))


@dataclass(frozen=True)
class NaturalSpline(_Natural):
    """R's `ns`: combinations of all B-splines but the first that are straight at the bounds."""

    df: int | None = None
    knots: Sequence[float] | None = None
    lower_bound: float | None = None
    upper_bound: float | None = None

    def __post_init__(self) -> None:
        _require_df_or_knots(self.df, self.knots, 1)

    def learn(self) -> Passes[State]:
        low, high = yield from _bounds(self.lower_bound, self.upper_bound)
        knots = sorted(self.knots or [])
        if inner := (self.df or 1) - 1:
            knots = yield from quantiles(_evenly(inner), low, high)
        return _distinct(low, high, knots)

    def basis(self, state: State) -> Any:
        splines = _b_splines(state, 3)
        bends = splines(state[:2], nu=2)[:, 1:]
        splines.c = np.ascontiguousarray(splines.c[:, 1:] @ _orthogonal_to(bends))
        return splines


@dataclass(frozen=True)
class CardinalSpline(_Natural):
    """patsy's `cr`: each column is the natural spline that is 1 at one knot and 0 at the others.

    With constraints="center", the state ends with each such column's mean.
    """

    df: int | None = None
    knots: Sequence[float] | None = None
    lower_bound: float | None = None
    upper_bound: float | None = None
    constraints: str | None = None

    def __post_init__(self) -> None:
        if self.constraints not in (None, "center"):
            raise ValueError("constraints must be 'center' or None")
        if self.df is None and self.knots is None:
            raise ValueError("cr needs df or knots")
        _require_df_or_knots(self.df, self.knots, 2 if self.sums_to_one else 1)

    @property
    def sums_to_one(self) -> bool:
        return self.constraints is None

    def learn(self) -> Passes[State]:
        low, high = yield from _bounds(self.lower_bound, self.upper_bound)
        knots = sorted(self.knots or [])
        if self.df is not None:
            values = yield Question(lambda x, _: np.unique(x), np.union1d)
            values = values[(low <= values) & (values <= high)]
            inner = self.df - (2 if self.sums_to_one else 1)
            knots = np.quantile(values, _evenly(inner)).tolist()
        state = _distinct(low, high, knots)
        if self.sums_to_one:
            return state
        totals = yield Question(partial(_column_totals, state), np.add)
        return [*state, *totals / totals.sum()]

    def basis(self, state: State) -> Any:
        from scipy.interpolate import CubicSpline

        if self.sums_to_one:
            knots, at_knots = np.array(state), np.eye(len(state))
        else:
            knots, means = np.split(np.array(state), 2)
            at_knots = _orthogonal_to(means[None])
        return CubicSpline(np.sort(knots), at_knots, bc_type="natural")


def _column_totals(state: State, x: Array, counts: Array) -> Array:
    return counts @ CardinalSpline(df=len(state)).apply(x, state)


def _b_splines(state: State, degree: int) -> Any:
    from scipy.interpolate import BSpline

    low, high, *inner = state
    knots = np.concatenate([np.full(degree + 1, low), inner, np.full(degree + 1, high)])
    return BSpline(knots, np.eye(len(knots) - degree - 1), degree)


def _orthogonal_to(rows: Array) -> Array:
    """An orthonormal basis of the vectors that these rows send to zero."""
    return np.linalg.qr(rows.T, mode="complete")[0][:, len(rows) :]


def _bounds(low: float | None, high: float | None) -> Passes[tuple[float, float]]:
    if low is not None and high is not None:
        return low, high
    found = yield from moments()
    return found.low if low is None else low, found.high if high is None else high


def _evenly(count: int) -> list[float]:
    """So many probabilities, evenly spaced between 0 and 1."""
    return [(k + 1) / (count + 1) for k in range(count)]


def _distinct(low: float, high: float, knots: Sequence[float]) -> list[float]:
    if not np.all(np.diff([low, *knots, high]) > 0):
        listed = ", ".join(f"{knot:g}" for knot in knots[:10])
        raise ValueError(
            f"its knots ({listed}) must differ, and lie between {low:g} and {high:g}. Lower df, "
            "or give knots"
        )
    return [low, high, *knots]


def _require_df_or_knots(df: int | None, knots: Sequence[float] | None, least: int) -> None:
    if df is not None:
        require_whole("df", df, least, MAX_KNOTS)
    if knots is not None and (df is not None or len(knots) > MAX_KNOTS):
        raise ValueError(f"give df or up to {MAX_KNOTS} knots, not both")
