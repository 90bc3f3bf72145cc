"""The standard form to which every prior reduces.

The coefficients θ (intercept first) are split into shrunk coordinates γ, whose prior is centred
on zero, and the rest, which are integrated out exactly:

    θ = base + lift(γ) + σ · flat_root @ ε,    ε ~ N(0, I).

What is left of the likelihood is σ^(−dof) exp(log_constant − ‖target − design @ γ‖² / 2σ²).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from linzoo.analytic.numerics.arrays import EPSILON, LOG_2PI, NARROW, Array, Indices
from linzoo.analytic.numerics.problem.spectrum import Spectrum, decompose
from linzoo.analytic.numerics.summary import Summary

# The most that summarising adds to a centred column, as a share of its length.
ARITHMETIC_ERROR = 50 * EPSILON


@dataclass(frozen=True, eq=False)
class Lift:
    """The linear map from γ to θ, stored so that wide data needs no square matrix.

    θ[direct] = scale · γ and θ[mixed] = mixing @ γ. `direct` is empty or as long as γ.
    """

    direct: Indices
    scale: Array
    mixed: Indices
    mixing: Array

    def push(self, shrunk: Array) -> Array:
        """θ for each γ along the last axis."""
        coefficients = np.empty((*shrunk.shape[:-1], len(self.direct) + len(self.mixed)))
        coefficients[..., self.mixed] = shrunk @ self.mixing.T
        if len(self.direct):
            coefficients[..., self.direct] = shrunk * self.scale
        return coefficients

    def pull(self, rows: Array) -> Array:
        """The rows H with H @ γ = rows @ θ."""
        pulled: Array = rows[:, self.mixed] @ self.mixing
        if len(self.direct):
            pulled += rows[:, self.direct] * self.scale
        return pulled

    def magnitudes(self) -> "Lift":
        return Lift(self.direct, self.scale, self.mixed, np.abs(self.mixing))


@dataclass(frozen=True, eq=False)
class Problem:
    """A regression in standard form.

    Attributes:
        unscaled: the design, before the lift's scale. It may be part of the summary's own factor.
        rounding: the error in each column of [1 X y].
        on: gives the problem of other rows under the same prior. What the prior took from these
            rows, such as the columns' spreads, stays as it is.
    """

    summary: Summary
    intercept: bool
    unscaled: Array
    target: Array
    base: Array
    lift: Lift
    flat_root: Array
    dof: float
    log_constant: float
    rounding: Array
    flat_intercept: bool
    flat_slopes: bool
    on: Callable[[Summary], "Problem"]

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return len(self.base)

    @property
    def shrunk(self) -> int:
        """The length of γ."""
        return int(self.unscaled.shape[1])

    @property
    def _column_scale(self) -> Array:
        return self.lift.scale if len(self.lift.direct) else np.ones(self.shrunk)

    @cached_property
    def design(self) -> Array:
        """Built only when asked for, since on wide data it is as large as the rows."""
        return np.asarray(np.multiply(self.unscaled, self._column_scale, order="C"))

    @property
    def flat_columns(self) -> list[int] | None:
        """The columns of X whose coefficients are integrated out, unless combinations are."""
        if not self.flat_slopes:
            return []
        if len(self.lift.mixed) != self.flat_root.shape[1]:
            return None
        return [k - self.intercept for k in self.lift.mixed.tolist() if k >= self.intercept]

    @property
    def column_errors(self) -> Array:
        """The rounding error in each column of the design."""
        return np.asarray(self.lift.magnitudes().pull(self.rounding[None, :-1])[0])

    @cached_property
    def spectrum(self) -> Spectrum:
        """The decomposed design. A residual no larger than rounding error is exactly zero."""
        column_error = self.column_errors
        spectrum = decompose(self.unscaled, self._column_scale, self.target, column_error)
        if spectrum.residual > 0:
            resolved = self.lift.push(spectrum.resolved_least_squares(column_error))
            if spectrum.residual > self.rounding_at(self.base + resolved) ** 2:
                return spectrum
        if np.linalg.norm(spectrum.target) > self.rounding[-1]:
            return replace(spectrum, residual=0.0)
        return replace(spectrum, residual=0.0, target=np.zeros(spectrum.rank))

    @property
    def total_squares(self) -> float:
        """The sum of squares when γ is zero."""
        return self.spectrum.residual + float(self.spectrum.target @ self.spectrum.target)

    def as_stored(self) -> "Problem | None":
        """With the numbers taken as exact, if that shows more directions and leaves a residual.

        A column far from zero loses digits in being stored, so what is left of it may be dropped.
        """
        first, arithmetic = int(self.intercept), ARITHMETIC_ERROR * self.summary.lengths
        none_dropped = self.spectrum.rank == min(self.unscaled.shape)
        if none_dropped or np.all(self.rounding[first:] <= 2 * arithmetic):
            return None
        exact = replace(self, rounding=np.append(np.zeros(first), arithmetic))
        shows_more = exact.spectrum.rank > self.spectrum.rank and exact.spectrum.residual > 0
        return exact if shows_more else None

    def with_all_coefficients(self) -> "Problem":
        """The same rows with nothing integrated out, so that γ is θ itself."""
        size, none = self.size, np.zeros(0, dtype=np.intp)
        return replace(
            self,
            unscaled=np.zeros((0, size)),
            target=np.zeros(0),
            base=np.zeros(size),
            lift=Lift(np.arange(size), np.ones(size), none, np.zeros((0, size))),
            flat_root=np.zeros((size, 0)),
            log_constant=(self.summary.log_weight - self.dof * LOG_2PI) / 2,
        )

    def rounding_at(self, coefficients: Array) -> Array:
        """The length of the residual vector that rounding alone could leave, for each θ."""
        return np.asarray(self.rounding[-1] + np.abs(coefficients) @ self.rounding[:-1])

    def rows(self, X: Array) -> Array:
        """X as floats, with the intercept's column in front if there is one."""
        by_column = X.flags.f_contiguous or self.size < NARROW
        rows = np.empty((len(X), self.size), order="F" if by_column else "C")
        rows[:, : int(self.intercept)], rows[:, int(self.intercept) :] = 1.0, X
        return rows

    def coordinates(self, moved: Array) -> tuple[Array, Array, float]:
        """γ and σε for each row of θ − base, and the log determinant of the map from them to θ."""
        lift = self.lift
        if len(lift.direct):
            shrunk = moved[:, lift.direct] / lift.scale
            root = self.flat_root[lift.mixed]
            flat = np.linalg.solve(root, (moved[:, lift.mixed] - shrunk @ lift.mixing.T).T).T
        else:
            root = np.hstack([lift.mixing, self.flat_root])
            shrunk, flat = np.hsplit(np.linalg.solve(root, moved.T).T, [self.shrunk])
        return shrunk, flat, float(np.linalg.slogdet(root)[1] + np.log(lift.scale).sum())
