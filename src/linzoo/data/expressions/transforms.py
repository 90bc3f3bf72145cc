"""Transforms that depend on a whole column. What they learn from it is a short list of numbers.

The meaning of each list is part of the saved-fit format.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from linzoo.analytic.numerics import Array
from linzoo.data.expressions.statistics import Passes, Question, moments, quantiles
from linzoo.data.limits import MAX_DEGREE

type State = Sequence[float]

COMPLEX_STEP = 1e-100


class Transform(Protocol):
    def learn(self) -> Passes[State]: ...

    def apply(self, x: Array, state: State) -> Any:
        """A number, a column or several columns. NaN marks a value that has no image."""

    def slope(self, x: Array, state: State) -> Any:
        """The derivative of `apply` by x, with the state held fixed. None if it is constant."""


@dataclass(frozen=True)
class Statistic:
    """A number such as x.mean(). State: that number."""

    name: str
    ddof: float

    def learn(self) -> Passes[State]:
        if self.name == "median":
            return (yield from quantiles([0.5]))
        found = yield from moments()
        variance = found.variance(self.ddof)
        values = {"mean": found.mean, "min": found.low, "max": found.high, "var": variance}
        return [(values | {"std": variance**0.5, "sum": found.mean * found.count})[self.name]]

    def apply(self, x: Array, state: State) -> float:
        (value,) = state
        return value

    def slope(self, x: Array, state: State) -> None:
        return None


@dataclass(frozen=True)
class Scale:
    """(x − centre) / scale, each learned if True. State: the centre and the scale."""

    center: float = True
    scale: float = True
    ddof: float = 1

    def learn(self) -> Passes[State]:
        centre, scale = float(self.center), 1.0 if self.scale is False else float(self.scale)
        if self.center is True or self.scale is True:
            found = yield from moments()
            centre = found.mean if self.center is True else centre
            if self.scale is True:
                offset = found.count * (found.mean - centre) * (found.mean - centre)
                scale = np.sqrt(np.divide(found.squares + offset, found.count - self.ddof))
        if not scale > 0:
            raise ValueError("it cannot scale a column that never varies")
        return [centre, scale]

    def apply(self, x: Array, state: State) -> Array:
        centre, scale = state
        return (x - centre) / scale

    def slope(self, x: Array, state: State) -> float:
        return 1 / state[1]


@dataclass(frozen=True)
class Polynomial:
    """Polynomials of degree 1 and up, orthonormal on the rows fitted, or else raw powers.

    State: a centre and a scale for x, then for each degree from 0 the mean of the scaled x under
    its monic polynomial squared, and that polynomial's squared norm (Stieltjes' recurrence).
    """

    degree: int = 1
    raw: bool = False

    def __post_init__(self) -> None:
        require_whole("degree", self.degree, 1, MAX_DEGREE)

    def learn(self) -> Passes[State]:
        if self.raw:
            return []
        found = yield from moments()
        state = [found.mean, found.variance(0) ** 0.5 or 1.0, 0.0, found.count]
        for _ in range(self.degree):
            moment, norm = yield Question(partial(_next_moments, tuple(state)), np.add)
            if not norm > 1e-16 * state[-1]:
                raise ValueError("the degree must be below the number of distinct values")
            state += [moment / norm, norm]
        return state

    def apply(self, x: Array, state: State) -> Array:
        if self.raw:
            return np.vander(x, self.degree + 1, increasing=True)[:, 1:]
        monic = np.array(_monic(x, state[:-2]))
        return np.asarray(monic.T / np.sqrt(state[5::2]))

    def slope(self, x: Array, state: State) -> Array:
        # For a polynomial p and a tiny h, p(x + ih) is p(x) + ih p′(x), and nothing cancels.
        return np.asarray(self.apply(x + 1j * COMPLEX_STEP, state).imag / COMPLEX_STEP)


def require_whole(name: str, value: Any, low: int, high: int) -> None:
    if not (isinstance(value, int) and low <= value <= high):
        raise ValueError(f"{name} must be a whole number from {low} to {high}")


def _monic(x: Array, state: State) -> list[Array]:
    """The monic polynomials of degree 1 up to one more than the state describes."""
    z = (x - state[0]) / state[1]
    means, norms = state[2::2], state[3::2]
    values = [np.zeros_like(z), np.ones_like(z)]
    for k, mean in enumerate(means):
        values.append((z - mean) * values[-1] - norms[k] / norms[max(k - 1, 0)] * values[-2])
    return values[2:]


def _next_moments(state: State, x: Array, counts: Array) -> Array:
    mass = counts * _monic(x, state)[-1] ** 2
    return np.array([mass @ (x - state[0]) / state[1], mass.sum()])
