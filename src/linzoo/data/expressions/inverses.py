"""From a transformed response, such as log(y), back to its column's own units."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from linzoo.analytic.numerics import Array
from linzoo.data.expressions.syntax import Call, Expression, Learned, Variable
from linzoo.data.expressions.transforms import Scale, State, Statistic

HALF_PI = np.pi / 2

# Normal noise reaches past the range of some functions. There the inverse stays at its limit.
INVERSES: dict[Callable[..., Any], Callable[[Array], Array]] = {
    np.positive: np.positive,
    np.negative: np.negative,
    np.log: np.exp,
    np.log1p: np.expm1,
    np.log2: np.exp2,
    np.log10: lambda z: 10.0**z,
    np.sqrt: lambda z: np.maximum(z, 0) ** 2,
    np.cbrt: lambda z: z**3,
    np.exp: lambda z: np.log(np.maximum(z, 0)),
    np.expm1: lambda z: np.log1p(np.maximum(z, -1)),
    np.exp2: lambda z: np.log2(np.maximum(z, 0)),
    np.sinh: np.arcsinh,
    np.arcsinh: np.sinh,
    np.tanh: lambda z: np.arctanh(np.clip(z, -1, 1)),
    np.arctanh: np.tanh,
    np.arcsin: lambda z: np.sin(np.clip(z, -HALF_PI, HALF_PI)),
    np.arccos: lambda z: np.cos(np.clip(z, 0, np.pi)),
    np.arccosh: lambda z: np.cosh(np.maximum(z, 0)),
    np.deg2rad: np.degrees,
    np.radians: np.degrees,
    np.arctan: lambda z: np.tan(np.clip(z, -HALF_PI, HALF_PI)),
}


def invert(expression: Expression, z: Array, states: Mapping[str, State]) -> Array:
    """The column's values at which the expression is z, undoing its outermost step first."""
    match expression:
        case Variable():
            return z
        case Learned(key, Scale(), (inner,)):
            centre, scale = states[key]
            return invert(inner, centre + scale * z, states)
        case Call(function, (inner,)) if function in INVERSES:
            return invert(inner, INVERSES[function](z), states)
        case Call(np.divide, (inner, Call(np.subtract, (float(total), again)))) if inner == again:
            # Odds, as in the logit log(y / (1 − y)).
            return invert(inner, total / (1 + 1 / np.maximum(z, 0)), states)
        case Call(function, (left, right)):
            if (number := _constant(right, states)) is not None:
                return invert(left, _undo_right(function, number, z), states)
            if (number := _constant(left, states)) is not None:
                return invert(right, _undo_left(function, number, z), states)
            raise ValueError("it uses several columns, or one more than once")
    raise _not_monotone()


def _constant(expression: Expression, states: Mapping[str, State]) -> float | None:
    """The value of an expression that is the same in every row."""
    match expression:
        case float(number):
            return number
        case Learned(key, Statistic()):
            return states[key][0]
        case Call(function, arguments):
            values = [_constant(argument, states) for argument in arguments]
            return None if None in values else float(function(*values))
    return None


def _undo_right(function: Callable[..., Any], number: float, z: Array) -> Array:
    """The y with function(y, number) = z."""
    match function:
        case np.add:
            return z - number
        case np.subtract:
            return z + number
        case np.multiply:
            return z / number
        case np.divide:
            return z * number
        case np.power if number % 1:
            # Only y ≥ 0 has such a power, so no other y gives the same z.
            return np.asarray(np.maximum(z, 0) ** (1 / number))
        case np.power if number > 0 and number % 2:
            return np.asarray(np.sign(z) * np.abs(z) ** (1 / number))
    raise _not_monotone()


def _undo_left(function: Callable[..., Any], number: float, z: Array) -> Array:
    """The y with function(number, y) = z."""
    if function is np.subtract:
        return number - z
    if function is np.power and number > 0:
        return np.asarray(np.log(np.maximum(z, 0)) / np.log(number))
    if function in (np.add, np.multiply):
        return _undo_right(function, number, z)
    raise _not_monotone()


def _not_monotone() -> ValueError:
    return ValueError("it does not rise, or fall, over all the values that it can take")
