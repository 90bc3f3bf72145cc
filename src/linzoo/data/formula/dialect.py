"""What R users type, rewritten so that formulaic can parse it."""

import re

_TEXT = re.compile(r""""[^"]*"|'[^']*'""")
_COMPARISON = r"(?:[<>]=?|[=!]=)"
_OPERAND = r"-?\s*(?:[\d.]+[eE]-\d+|[\w.]+)"
_IN_BRACKETS = re.compile(rf"\([^()]*{_COMPARISON}[^()]*\)")
_BETWEEN_PLUSES = re.compile(rf"(?<=[~+])[^~+]*{_COMPARISON}[^~+]*")
_SIMPLE = re.compile(rf"\s*{_OPERAND}\s*{_COMPARISON}\s*{_OPERAND}\s*")


def as_python(formula: str) -> str:
    """With ^ as a power, and each comparison that stands as a term in formulaic's braces."""
    formula = re.sub(rf"({_TEXT.pattern})|\^", lambda found: found[1] or "**", formula)
    while found := _IN_BRACKETS.search(_outline(formula)):
        formula = _braced(formula, found, formula[found.start() + 1 : found.end() - 1])
    while found := _BETWEEN_PLUSES.search(_outline(formula)):
        if not _SIMPLE.fullmatch(found[0]):
            raise ValueError("put a comparison in brackets, as in (x > 0), to show where it ends")
        formula = _braced(formula, found, formula[found.start() : found.end()])
    return formula


def _braced(formula: str, found: re.Match[str], expression: str) -> str:
    return f"{formula[: found.start()]}{{{expression.strip()}}}{formula[found.end() :]}"


def _outline(formula: str) -> str:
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
