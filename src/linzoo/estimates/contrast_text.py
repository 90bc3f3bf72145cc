"""A linear combination written as text, such as "g[T.b] - g[T.c]". It is parsed, never run.

A combination is a vector: one weight for each coefficient, and then a constant.
"""

import ast
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from linzoo.analytic.numerics import Array
from linzoo.data import as_named, suggest

MAX_LENGTH = 100_000
NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
OPERATOR = re.compile(r"\*\*|[<>=]=?|[-+*/^()]")
QUOTED = re.compile(r"`([^`]*)`")
# What may follow a whole name or number. Anything else continues it.
END = re.compile(r"\s|[-+*/^)<>=]|$")


def parse_contrast(text: str, names: Sequence[str]) -> Array:
    """Its combination. "a > b" and "a = b" stand for a − b, and "a < b" for b − a."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"A contrast is limited to {MAX_LENGTH:,} characters. Give it as a dict.")
    try:
        tree = ast.parse(" ".join(_tokens(text, names)), mode="eval").body
        with np.errstate(all="ignore"):
            match tree:
                case ast.Compare() if (name := as_named(text, names)) in names:
                    raise ValueError(
                        f"It may mean the coefficient {name!r}. Write it so, or as a difference."
                    )
                case ast.Compare(left, [ast.Lt() | ast.LtE()], [right]):
                    return _linear(right, len(names)) - _linear(left, len(names))
                case ast.Compare(left, [_], [right]):
                    return _linear(left, len(names)) - _linear(right, len(names))
            return _linear(tree, len(names))
    except SyntaxError:
        reason = 'Write sums and differences of coefficients, such as "2*a - b".'
    except (RecursionError, MemoryError):
        reason = "It is too long. Give it as a dict of weights."
    except ValueError as error:
        reason = str(error)
    raise ValueError(f"Cannot use the contrast {text[:200]!r}. {reason}")


def position_of(name: Any, names: Sequence[str]) -> int:
    if isinstance(name, str):
        name = as_named(name, names)
    if name not in names:
        raise ValueError(f"There is no coefficient {name!r}. {suggest(str(name), names)}")
    return names.index(name)


def _tokens(text: str, names: Sequence[str]) -> list[str]:
    """The text as Python's tokens, with coefficient k written as ck.

    A name may hold anything, such as the minus in I(a - b), so the longest that fits is taken.
    """
    longest_first = sorted((name for name in names if name and name in text), key=len, reverse=True)
    tokens, rest = [], text.strip()
    while rest:
        fits = (x for x in longest_first if rest.startswith(x) and END.match(rest, len(x)))
        name, number = next(fits, None), NUMBER.match(rest)
        if number and END.match(rest, number.end()) and len(name or "") <= number.end():
            token, length = repr(float(number[0])), number.end()
        elif name:
            token, length = f"c{names.index(name)}", len(name)
        elif quoted := QUOTED.match(rest):
            token, length = f"c{position_of(quoted[1], names)}", quoted.end()
        elif operator := OPERATOR.match(rest):
            token, length = {"=": "==", "^": "**"}.get(operator[0], operator[0]), operator.end()
        else:
            word = _first_word(rest)
            if (name := as_named(word, names)) not in names:
                raise _unknown(word, names)
            token, length = f"c{names.index(name)}", len(word)
        tokens.append(token)
        rest = rest[length:].lstrip()
    return tokens


def _first_word(text: str) -> str:
    """Up to the first space or operator that is outside all brackets."""
    depth = 0
    for position, character in enumerate(text):
        if depth == 0 and END.match(text, position):
            return text[:position]
        if character in "([":
            depth += 1
        elif character in ")]":
            depth -= 1
    return text


def _unknown(word: str, names: Sequence[str]) -> ValueError:
    message = f"There is no coefficient {word!r}. {suggest(word, names)}"
    if word.endswith(")"):
        message += " A function of coefficients is not linear: compute it from fit.draws()."
    elif word.endswith("]"):
        message += " A factor's baseline has no coefficient: effects() compares all its levels."
    return ValueError(message)


def _linear(node: ast.expr, size: int) -> Array:
    combination = np.zeros(size + 1)
    match node:
        case ast.Constant(float(constant)):
            combination[-1] = constant
        case ast.Name("inf"):
            raise ValueError("A number in it is too large.")
        case ast.Name(token):
            combination[int(token[1:])] = 1.0
        case ast.UnaryOp(ast.UAdd(), operand):
            combination += _linear(operand, size)
        case ast.UnaryOp(ast.USub(), operand):
            combination -= _linear(operand, size)
        case ast.BinOp(left, operator, right):
            return _combine(_linear(left, size), operator, _linear(right, size))
        case _:
            raise SyntaxError
    return combination


def _combine(left: Array, operator: ast.operator, right: Array) -> Array:
    left_is_number, right_is_number = not left[:-1].any(), not right[:-1].any()
    combined: Array
    match operator:
        case ast.Add():
            combined = left + right
        case ast.Sub():
            combined = left - right
        case ast.Mult() if left_is_number:
            combined = left[-1] * right
        case ast.Mult() if right_is_number:
            combined = left * right[-1]
        case ast.Div() if right_is_number:
            combined = left / right[-1]
        case ast.Pow() if left_is_number and right_is_number:
            combined = np.append(left[:-1], left[-1] ** right[-1])
        case _:
            raise ValueError(
                "It is not linear: a product, a ratio or a power of coefficients has no exact "
                "posterior. Compute it from fit.draws()."
            )
    return combined
