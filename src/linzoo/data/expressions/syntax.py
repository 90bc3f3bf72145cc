"""The expressions a formula may hold, such as log(x) or I(x - x.mean()).

They look like Python but are never run as Python. Their syntax tree is translated node by node
from the lists below, and anything else is refused. So a formula from a file cannot run code, and
every expression either works row by row or freezes what it learned from the rows fitted.
"""

import ast
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from linzoo.data.cleaning.labels import label
from linzoo.data.expressions.identifiers import plain_name, show_names
from linzoo.data.expressions.splines import CardinalSpline, NaturalSpline, Spline
from linzoo.data.expressions.transforms import Polynomial, Scale, Statistic, Transform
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
    "where": (np.where, 3),
    # R's names.
    "ifelse": (np.where, 3),
    "pmax": (np.maximum, 2),
    "pmin": (np.minimum, 2),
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
    "ns": NaturalSpline,
    "cr": CardinalSpline,
}
CLIP_KEYWORDS = {
    **dict.fromkeys(["min", "a_min", "lower"], "min"),
    **dict.fromkeys(["max", "a_max", "upper"], "max"),
}
STATISTICS = ("mean", "median", "std", "var", "min", "max", "sum")
JOINED_COMPARISONS = "put each comparison in brackets of its own, as in (x > 0) & (z > 0)"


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
        case ast.Attribute(ast.Name("np"), "pi" | "e" | "inf" as name):
            return float(getattr(np, name))
        case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
            return Call(OPERATORS[type(op)], (inner(operand),))
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in OPERATORS:
            return Call(OPERATORS[type(op)], (inner(left), inner(right)))
        case ast.Compare(_, [_, _, *_]):
            raise ValueError(JOINED_COMPARISONS)
        case ast.Call(ast.Name("log"), [argument, base], []) | ast.Call(
            ast.Name("log"), [argument], [ast.keyword("base", base)]
        ):
            return Call(np.divide, (Call(np.log, (inner(argument),)), Call(np.log, (inner(base),))))
        case ast.Call(ast.Name("I"), [argument], []):
            return inner(argument)
        case ast.Call(ast.Attribute(argument, "astype"), [ast.Name("float")], []):
            return Call(np.positive, (inner(argument),))
        case ast.Call(ast.Attribute(argument, "astype"), [ast.Name("int")], []):
            return Call(np.trunc, (inner(argument),))
        case ast.Call(ast.Attribute(argument, "isin"), [ast.List(choices) | ast.Tuple(choices)]):
            return Call(is_in, tuple(map(inner, [argument, *choices])))
        case ast.Call(ast.Name(name), [argument, *options], keywords) if name in TRANSFORMS:
            transform = call_with_literals(name, TRANSFORMS[name], options, keywords)
            return Learned(show_names(ast.unparse(node)), transform, (inner(argument),))
        case ast.Call(
            ast.Name("clip") | ast.Attribute(ast.Name("np"), "clip"), [argument, *bounds], keywords
        ) | ast.Call(ast.Attribute(argument, "clip"), bounds, keywords):
            return _clipped(inner, argument, bounds, keywords)
        case ast.Call(
            ast.Name("round") | ast.Attribute(ast.Name("np"), "round" | "around"),
            [argument, *options],
            keywords,
        ) | ast.Call(ast.Attribute(argument, "round"), options, keywords):
            return Call(
                call_with_literals("round", _rounding, options, keywords), (inner(argument),)
            )
        case ast.Call(
            ast.Name(name) | ast.Attribute(ast.Name("np"), name), arguments, keywords
        ) if name in FUNCTIONS:
            function, arity = FUNCTIONS[name]
            if keywords or len(arguments) != arity:
                plural = "s" if arity > 1 else ""
                raise ValueError(f"{name} takes {arity} argument{plural}, without names")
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


def _clipped(
    inner: Callable[[ast.expr], Expression],
    argument: ast.expr,
    bounds: list[ast.expr],
    keywords: list[ast.keyword],
) -> Expression:
    """clip(x, low, high) is minimum(maximum(x, low), high), and either bound may be None."""
    given = dict(zip(["min", "max", "more"], bounds, strict=False))
    given |= {CLIP_KEYWORDS.get(str(each.arg), "more"): each.value for each in keywords}
    if "more" in given or not given:
        raise ValueError("clip takes a column, a lower bound and an upper bound")
    clipped = inner(argument)
    for side, function in (("min", np.maximum), ("max", np.minimum)):
        if side in given and ast.unparse(given[side]) != "None":
            clipped = Call(function, (clipped, inner(given[side])))
    return clipped


def _rounding(decimals: int = 0, *, digits: int = 0, ndigits: int = 0) -> Callable[..., Any]:
    """NumPy, R and Python each have their own name for the number of decimals."""
    return partial(np.round, decimals=operator.index(decimals or digits or ndigits))


def literal(node: ast.expr) -> Any:
    """A number, text or list as Python writes it, or as R does."""
    match node:
        case ast.Call(ast.Name("c"), items, []):
            return [literal(item) for item in items]
        case ast.Name("TRUE" | "FALSE" | "T" | "F" as word):
            return word in ("TRUE", "T")
    return ast.literal_eval(node)


def call_with_literals[T](
    name: str, function: Callable[..., T], arguments: list[ast.expr], keywords: list[ast.keyword]
) -> T:
    try:
        given = [literal(argument) for argument in arguments]
        named = {plain_name(str(keyword.arg)): literal(keyword.value) for keyword in keywords}
    except ValueError:
        raise ValueError(f"the options of {name} must be plain numbers, text or lists") from None
    try:
        if "Boundary.knots" in named:
            named["lower_bound"], named["upper_bound"] = named.pop("Boundary.knots")
        if isinstance(named.get("knots"), int | float):
            named["knots"] = [named["knots"]]
        return function(*given, **named)
    except TypeError as error:
        reason = str(error).rpartition("() ")[2]
        raise ValueError(f"{name} does not take those options ({reason})") from None


def walk(expression: Expression) -> Iterator[Expression]:
    """The expression and all its parts, innermost first."""
    if isinstance(expression, Call | Learned):
        for argument in expression.arguments:
            yield from walk(argument)
    yield expression


def equal(left: Any, right: Any) -> Any:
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


def is_in(values: Any, *choices: Any) -> Any:
    matches = (equal(values, choice) for choice in choices)
    return reduce(np.logical_or, matches, np.zeros(np.shape(values), dtype=bool))
