"""What R users type, rewritten so that formulaic can parse it, and matched with its names."""

import re
from collections.abc import Collection

from linzoo.data.expressions.identifiers import hide_names
from linzoo.data.expressions.syntax import JOINED_COMPARISONS

_TEXT = re.compile(r""""[^"]*"|'[^']*'""")
_COMPARISON = r"(?:[<>]=?|[=!]=)"
_OPERAND = r"-?\s*(?:[\d.]+[eE]-\d+|[\w.]+)"
_IN_BRACKETS = re.compile(rf"\([^()]*{_COMPARISON}[^()]*\)")
_BETWEEN_PLUSES = re.compile(rf"(?<=[~+])[^~+]*{_COMPARISON}[^~+]*")
_INNERMOST = re.compile(r"[({][^(){}]*[)}]")
_SIMPLE = re.compile(rf"\s*{_OPERAND}\s*{_COMPARISON}\s*{_OPERAND}\s*")


def as_python(formula: str) -> str:
    """With ^ as a power, and each comparison that stands as a term in formulaic's braces."""
    formula = re.sub(rf"({_TEXT.pattern})|\^", lambda found: found[1] or "**", formula)
    while found := _IN_BRACKETS.search(outline(formula)):
        formula = _braced(formula, found, formula[found.start() + 1 : found.end() - 1])
    while found := _BETWEEN_PLUSES.search(outline(formula)):
        if not _SIMPLE.fullmatch(found[0]):
            raise ValueError("put a comparison in brackets, as in (x > 0), to show where it ends")
        formula = _braced(formula, found, formula[found.start() : found.end()])
    return formula


def require_bracketed_comparisons(formula: str) -> None:
    """R reads x > 0 & b as (x > 0) & b, and Python as x > (0 & b), so neither is assumed."""
    text = f"({_TEXT.sub('_', hide_names(formula))})"
    while innermost := _INNERMOST.findall(text):
        for argument in ",".join(innermost).split(","):
            if re.search("[&|]", argument) and re.search(_COMPARISON, argument):
                raise ValueError(f"Cannot use the formula {formula[:200]!r}: {JOINED_COMPARISONS}.")
        text = _INNERMOST.sub("_", text)


def as_named(typed: str, names: Collection[str]) -> str:
    """The name that a term typed as in a formula was given, or else the text itself.

    Parsing changes spaces, quotes and ^, so I(x^2) is named I(x ** 2). And a:b is b:a.
    """
    if typed in names:
        return typed
    wanted = _factors(typed)
    alike = [name for name in names if _factors(name) == wanted]
    return alike[0] if len(alike) == 1 else typed


def _factors(name: str) -> list[str]:
    # A space between two words, and a colon inside square brackets, belong to a level.
    tight = re.sub(r"\s*([^\w\s])\s*", r"\1", name.strip())
    return sorted(re.split(r":(?![^[]*\])", tight.replace("^", "**").replace('"', "'")))


def _braced(formula: str, found: re.Match[str], expression: str) -> str:
    return f"{formula[: found.start()]}{{{expression.strip()}}}{formula[found.end() :]}"


def outline(formula: str) -> str:
    """The formula with its text, calls and braces blanked out, so only the terms' syntax shows."""
    characters = list(_TEXT.sub(lambda found: "_" * len(found[0]), formula))
    depth = 0
    for position, character in enumerate(characters):
        after_name = position > 0 and re.match(r"\w", characters[position - 1])
        if character == "{" or (character == "(" and (depth or after_name)):
            depth += 1
        if depth:
            characters[position] = "_"
            if character in ")}":
                depth -= 1
    return "".join(characters)
