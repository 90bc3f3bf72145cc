"""The expressions a formula may hold, such as log(x) or I(x - x.mean()).

They look like Python but are never run as Python. Their syntax tree is translated node by node
from the lists below, and anything else is refused. So a formula from a file cannot run code, and
every expression either works row by row or freezes what it learned from the rows fitted.
"""

import ast
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from linzoo.data.cleaning.chunks import Chunk
from linzoo.data.cleaning.labels import label
from linzoo.data.formula.identifiers import plain_name, show_names
from linzoo.data.formula.transforms import Polynomial, Scale, Spline, State, Statistic, Transform
from linzoo.data.limits import MAX_NESTING

_ONE_ARGUMENT = (
    "abs absolute arccos arccosh arcsin arcsinh arctan arctanh cbrt ceil cos cosh deg2rad exp "
    "exp2 expm1 floor log log10 log1p log2 radians reciprocal rint sign sin sinh sqrt square tan "
    "tanh trunc logical_not"
)
_TWO_ARGUMENTS = "arctan2 hypot logical_and logical_or maximum minimum mod power"
FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    **{name: (getattr(np, name), 1) for name in _ONE_ARGUMENT.split()},
    **{name: (getattr(np, name), 2) for name in _TWO_ARGUMENTS.split()},
    "clip": (np.clip, 3),
    "round": (np.rint, 1),
    "where": (np.where, 3),
}
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.Invert: np.logical_not,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
COMPARISONS = (operator.eq, operator.ne, np.less, np.less_equal, np.greater, np.greater_equal)
TRANSFORMS: dict[str, Callable[..., Transform]] = {
    "center": lambda: Scale(scale=False),
    "scale": Scale,
    "standardize": lambda center=True, rescale=True, ddof=0: Scale(center, rescale, ddof),
    "poly": Polynomial,
    "bs": Spline,
}
STATISTICS = ("mean", "median", "std", "var", "min", "max", "sum")


@dataclass(frozen=True)
class Variable:
    name: str


@dataclass(frozen=True)
class Call:
    function: Callable[..., Any]
    arguments: tuple["Expression", ...]


@dataclass(frozen=True, eq=False)
class Learned:
    """A transform whose state is stored under `key`."""

    key: str
    transform: Transform
    arguments: tuple["Expression"]


type Expression = Variable | Call | Learned | float | str


def translate(node: ast.expr, depth: int = 0) -> Expression:
    if depth > MAX_NESTING:
        raise ValueError(f"it nests more than {MAX_NESTING} operations")
    inner = partial(translate, depth=depth + 1)
    match node:
        case ast.Name(name) | ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
            return Variable(plain_name(name))
        case ast.Constant(int(number) | float(number)):
            return float(number)
        case ast.Constant(str(text)):
            return text
        case ast.Attribute(ast.Name("np"), "pi" | "e" as name):
            return float(getattr(np, name))
        case ast.BinOp(_, ast.BitXor(), _):
            raise ValueError("write a power as x**2, not x^2")
        case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
            return Call(OPERATORS[type(op)], (inner(operand),))
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in OPERATORS:
            return Call(OPERATORS[type(op)], (inner(left), inner(right)))
        case ast.Call(ast.Name("I"), [argument], []):
            return inner(argument)
        case ast.Call(ast.Attribute(argument, "astype"), [ast.Name("float")], []):
            return Call(np.positive, (inner(argument),))
        case ast.Call(ast.Attribute(argument, "astype"), [ast.Name("int")], []):
            return Call(np.trunc, (inner(argument),))
        case ast.Call(ast.Attribute(argument, "isin"), [ast.List(choices) | ast.Tuple(choices)]):
            return Call(_is_in, tuple(map(inner, [argument, *choices])))
        case ast.Call(ast.Name(name), [argument, *options], keywords) if name in TRANSFORMS:
            transform = call_with_literals(name, TRANSFORMS[name], options, keywords)
            return Learned(show_names(ast.unparse(node)), transform, (inner(argument),))
        case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("np"), name), arguments, []) if (
            name in FUNCTIONS
        ):
            function, arity = FUNCTIONS[name]
            if len(arguments) != arity:
                raise ValueError(f"{name} takes {arity} argument{'s' if arity > 1 else ''}")
            return Call(function, tuple(map(inner, arguments)))
        case ast.Call(
            ast.Name(name) | ast.Attribute(ast.Name("np"), name), [argument], keywords
        ) | ast.Call(ast.Attribute(argument, name), [], keywords) if name in STATISTICS:
            # np.std divides by n; pandas and R divide by n − 1.
            default = 0 if ast.unparse(node).startswith(f"np.{name}(") else 1
            statistic = call_with_literals(
                name, lambda ddof=default: Statistic(name, float(ddof)), [], keywords
            )
            return Learned(show_names(ast.unparse(node)), statistic, (inner(argument),))
    refused = ast.unparse(node.func if isinstance(node, ast.Call) else node)
    raise ValueError(
        f"{refused[:80]} is not allowed there. A formula can use arithmetic, comparisons, NumPy's "
        f"elementwise functions, C, I, {', '.join(TRANSFORMS)} and statistics such as x.mean(). "
        "Compute anything else as a column first, and put an unusual name in `backticks`"
    )


def call_with_literals[T](
    name: str, function: Callable[..., T], arguments: list[ast.expr], keywords: list[ast.keyword]
) -> T:
    try:
        given = [ast.literal_eval(argument) for argument in arguments]
        named = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in keywords}
    except ValueError:
        raise ValueError(f"the options of {name} must be plain numbers, text or lists") from None
    try:
        return function(*given, **named)
    except TypeError as error:
        raise ValueError(f"{name} does not take those options ({error})") from None


def walk(expression: Expression) -> Iterator[Expression]:
    """The expression and all its parts, innermost first."""
    if isinstance(expression, Call | Learned):
        for argument in expression.arguments:
            yield from walk(argument)
    yield expression


def evaluate(expression: Expression, chunk: Chunk, states: Mapping[str, State]) -> Any:
    """A constant, a column, a Categorical, or a matrix with several columns."""
    if isinstance(expression, Variable):
        return chunk.columns[expression.name]
    if not isinstance(expression, Call | Learned):
        return expression
    values = [evaluate(argument, chunk, states) for argument in expression.arguments]
    if isinstance(expression, Learned):
        x = column_of(expression.arguments[0], values[0])
        return expression.transform.apply(x, states[expression.key])
    function = expression.function
    if function in COMPARISONS or function is _is_in:
        values = _in_stored_precision(values, expression, chunk)
    if function is _is_in:
        return _is_in(*values)
    has_text = any(isinstance(value, str | pd.Categorical) for value in values)
    if function in (operator.eq, operator.ne) and has_text:
        return _equal(*values) == (function is operator.eq)
    if function is np.where and all(isinstance(value, str) for value in values[1:]):
        return pd.Categorical(np.where(column_of(expression.arguments[0], values[0]), *values[1:]))
    numbers = list(map(_numbers, expression.arguments, values))
    result = function(*numbers)
    if function is np.where:
        # Only the condition need be defined everywhere: the branch not taken may be NaN.
        return _unless_undefined(result, numbers[:1])
    return _unless_undefined(result, numbers) if result.dtype == bool else result


def column_of(expression: Expression, value: Any) -> Any:
    """The value of an expression that must be one column of numbers."""
    numbers = _numbers(expression, value)
    if numbers.ndim != 1:
        raise ValueError("a constant stands where a column is needed")
    return numbers


def _numbers(expression: Expression, value: Any) -> Any:
    if isinstance(value, str | pd.Categorical):
        what = f"column {expression.name!r}" if isinstance(expression, Variable) else "a part of it"
        raise ValueError(f"{what} holds text or categories where numbers are needed")
    if np.ndim(value) > 1:
        raise ValueError("poly and bs give several columns, so they cannot be used inside another")
    return np.asarray(value, dtype=float)


def _in_stored_precision(values: list[Any], comparison: Call, chunk: Chunk) -> list[Any]:
    """Round both sides as the columns were, since 0.1 stored as float32 is not 0.1 in float64."""
    types = {chunk.columns[p.name].dtype.name for p in walk(comparison) if isinstance(p, Variable)}
    if types not in ({"float32"}, {"float16"}):
        return values
    (stored,) = types
    return [v if isinstance(v, str | pd.Categorical) else np.asarray(v, stored) for v in values]


def _unless_undefined(result: Any, inputs: list[Any]) -> Any:
    """Carry NaN through a comparison, which would hide it as False."""
    undefined = reduce(np.logical_or, map(np.isnan, inputs))
    return np.where(undefined, np.nan, result) if undefined.any() else result


def _equal(left: Any, right: Any) -> Any:
    if isinstance(right, pd.Categorical):
        left, right = right, left
    if not isinstance(left, pd.Categorical):
        if isinstance(left, str) or isinstance(right, str):
            raise ValueError("it compares numbers with text")
        return np.equal(left, right)
    if isinstance(right, pd.Categorical):
        return np.asarray(left) == np.asarray(right)
    if np.ndim(right):
        raise ValueError("it compares numbers with text")
    return np.asarray(left == label(right))


def _is_in(values: Any, *choices: Any) -> Any:
    matches = (_equal(values, choice) for choice in choices)
    return reduce(np.logical_or, matches, np.zeros(np.shape(values), dtype=bool))
