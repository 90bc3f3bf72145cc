"""The slope of an expression along one column, by the chain rule.

Steps, such as comparisons and rounding, have slope zero. At a kink, the two sides are averaged.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from linzoo.data.cleaning.chunks import Chunk
from linzoo.data.expressions.evaluation import evaluate
from linzoo.data.expressions.syntax import Call, Expression, Learned, Variable
from linzoo.data.expressions.transforms import State


def _above(a: Any, b: Any) -> Any:
    return (1 + np.sign(a - b)) / 2


# Each function's derivative by each of its arguments. Those not listed are steps.
PARTIALS: dict[Callable[..., Any], tuple[Callable[..., Any], ...]] = {
    np.add: (lambda a, b: 1.0, lambda a, b: 1.0),
    np.subtract: (lambda a, b: 1.0, lambda a, b: -1.0),
    np.multiply: (lambda a, b: b, lambda a, b: a),
    np.divide: (lambda a, b: 1 / b, lambda a, b: -a / b**2),
    np.power: (
        lambda a, b: np.where(b == 0, 0.0, b * a ** (b - 1)),
        lambda a, b: np.where(a == 0, 0.0, a**b * np.log(a)),
    ),
    np.mod: (lambda a, b: 1.0, lambda a, b: -(a // b)),
    np.maximum: (_above, lambda a, b: _above(b, a)),
    np.minimum: (lambda a, b: _above(b, a), _above),
    np.hypot: (lambda a, b: a / np.hypot(a, b), lambda a, b: b / np.hypot(a, b)),
    np.arctan2: (lambda a, b: b / (a**2 + b**2), lambda a, b: -a / (a**2 + b**2)),
    np.positive: (lambda a: 1.0,),
    np.negative: (lambda a: -1.0,),
    np.absolute: (np.sign,),
    np.square: (lambda a: 2 * a,),
    np.sqrt: (lambda a: 0.5 / np.sqrt(a),),
    np.cbrt: (lambda a: 1 / (3 * np.cbrt(a) ** 2),),
    np.reciprocal: (lambda a: -1 / a**2,),
    np.exp: (np.exp,),
    np.expm1: (np.exp,),
    np.exp2: (lambda a: np.exp2(a) * np.log(2),),
    np.log: (lambda a: 1 / a,),
    np.log1p: (lambda a: 1 / (1 + a),),
    np.log2: (lambda a: 1 / (a * np.log(2)),),
    np.log10: (lambda a: 1 / (a * np.log(10)),),
    np.deg2rad: (lambda a: np.pi / 180,),
    np.radians: (lambda a: np.pi / 180,),
    np.sin: (np.cos,),
    np.cos: (lambda a: -np.sin(a),),
    np.tan: (lambda a: 1 / np.cos(a) ** 2,),
    np.sinh: (np.cosh,),
    np.cosh: (np.sinh,),
    np.tanh: (lambda a: 1 / np.cosh(a) ** 2,),
    np.arcsin: (lambda a: 1 / np.sqrt(1 - a**2),),
    np.arccos: (lambda a: -1 / np.sqrt(1 - a**2),),
    np.arctan: (lambda a: 1 / (1 + a**2),),
    np.arcsinh: (lambda a: 1 / np.sqrt(a**2 + 1),),
    np.arccosh: (lambda a: 1 / np.sqrt(a**2 - 1),),
    np.arctanh: (lambda a: 1 / (1 - a**2),),
}


def slope(expression: Expression, column: str, chunk: Chunk, states: Mapping[str, State]) -> Any:
    """One value for each row, or a row of them for poly and splines. None if it never moves."""
    if isinstance(expression, Variable):
        return np.ones(len(chunk)) if expression.name == column else None
    if not isinstance(expression, Call | Learned):
        return None
    inner = [slope(argument, column, chunk, states) for argument in expression.arguments]
    if all(each is None for each in inner):
        return None
    values = [evaluate(argument, chunk, states) for argument in expression.arguments]
    if isinstance(expression, Learned):
        outer = expression.transform.slope(np.asarray(values[0], float), states[expression.key])
        return None if outer is None else _chain(outer, inner[0])
    if expression.function is np.where and any(each is not None for each in inner[1:]):
        branches = [np.zeros(len(chunk)) if each is None else each for each in inner[1:]]
        return np.where(values[0], *branches)
    if expression.function not in PARTIALS:
        return None
    numbers = [np.asarray(value, float) for value in values]
    pairs = zip(PARTIALS[expression.function], inner, strict=True)
    return sum(_chain(partial(*numbers), each) for partial, each in pairs if each is not None)


def _chain(outer: Any, inner: Any) -> Any:
    """Their product, which is zero where the inner one is, however steep the outer."""
    if np.ndim(outer) == 2:
        inner = inner[:, None]
    return np.where(inner == 0, 0.0, outer * inner)
