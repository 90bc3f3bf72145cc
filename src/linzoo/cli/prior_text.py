"""A prior written as text, such as "ridge(penalty=2)". The text is parsed, never run."""

import ast
import math
from typing import Any

from linzoo.priors.families import InZoo
from linzoo.priors.zoo import prior_named
from linzoo.validation import SIGMA_PRIORS

WORDS = {"inf": math.inf, "none": None, "true": True, "false": False}


def parse_prior(text: str) -> InZoo:
    name, bracket, rest = text.strip().partition("(")
    kind = prior_named(name.strip().removeprefix("lz."))
    try:
        call = ast.parse(f"f({rest}" if bracket else "f()", mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            raise SyntaxError
        positional, keywords = _arguments(call)
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(
            f'Cannot read the prior {text!r}. Write it like "ridge(penalty=2)".'
        ) from None
    try:
        return kind(*positional, **keywords)
    except TypeError as error:
        raise ValueError(f"Cannot build {text!r}: {str(error).replace('.__init__', '')}.") from None


def _arguments(call: ast.Call) -> tuple[list[Any], dict[str, Any]]:
    return [_value(node) for node in call.args], {
        str(k.arg): _value(k.value) for k in call.keywords
    }


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(word):
            return WORDS.get(word.lower(), word)
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as value)):
            return -value
        case ast.List(items) | ast.Tuple(items):
            return [_value(item) for item in items]
        case ast.Dict(keys, items):
            return {_label(key): _value(item) for key, item in zip(keys, items, strict=True)}
        case ast.Call(ast.Name(name)) if name in SIGMA_PRIORS:
            from scipy import stats

            positional, keywords = _arguments(node)
            try:
                return getattr(stats, name)(*positional, **keywords)
            except TypeError:
                raise SyntaxError from None
    raise SyntaxError


def _label(node: ast.expr | None) -> str:
    """A coefficient's or a term's name, which needs no quotes if it is one word."""
    match node:
        case ast.Constant(str() as name) | ast.Name(name):
            return name
    raise SyntaxError
