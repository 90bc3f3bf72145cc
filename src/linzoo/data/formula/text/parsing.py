"""A formula as a response and terms. formulaic parses it, and nothing in it is ever run."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Any

from linzoo.data.expressions.identifiers import hide_names, show_names
from linzoo.data.expressions.syntax import Variable
from linzoo.data.formula.text.bars import Bar, gather, remove_bars, show_bars, take_bars
from linzoo.data.formula.text.dialect import as_python, outline
from linzoo.data.formula.text.expansion import Expansion, factor_of, tree_of
from linzoo.data.formula.text.parsed import Effects, Factor, Formula, variables_of


def parse_formula(text: str, columns: Iterable[str] = (), spread: str | None = None) -> Formula:
    """`columns` are those that "." may stand for, and `spread` is terms for the noise's spread."""
    if not isinstance(text, str):
        raise ValueError(f'The formula must be text such as "y ~ x", not {type(text).__name__}.')
    formula = _parse(text, tuple(columns))
    if spread is None:
        return formula
    terms, factors = parse_spread(spread)
    used = variables_of(factors.values())
    if set(formula.response.variables) <= set(used):
        raise ValueError(
            f"Cannot use the spread {spread[:200]!r}: it holds the response, "
            f"{formula.response.name}, which a new row would not have."
        )
    return replace(
        formula,
        factors={**formula.factors, **factors},
        mentioned=tuple(dict.fromkeys([*formula.mentioned, *used])),
        spread=terms,
        spread_text=spread,
    )


@lru_cache(maxsize=64)
def parse_spread(text: str) -> tuple[tuple[tuple[str, ...], ...], Mapping[str, Factor]]:
    """The terms of text such as "x + g", and their factors. σ plays the part of an intercept."""
    with _explaining("spread", text, {}):
        if not text.strip() or re.search("[~|]", outline(_hidden(text))):
            raise ValueError('it must be terms such as "x + g", with no ~ or |')
        expansion = Expansion(())
        found = expansion.named_terms(tree_of(as_python(f"~{_hidden(text)}")[1:]))
        if expansion.has_dot or any(factor.is_offset for factor in expansion.factors.values()):
            raise ValueError("it cannot hold a dot or an offset. Name the columns")
        if not any(found):
            raise ValueError("it names no column")
    terms = tuple(sorted(filter(None, found), key=len))
    return terms, {name: expansion.factors[name] for term in terms for name in term}


@contextmanager
def _explaining(role: str, text: str, bars: dict[str, Bar]) -> Iterator[None]:
    """Give any failure to parse as one ValueError, in the user's own words."""
    from formulaic.errors import FormulaicError

    try:
        yield
    except (FormulaicError, SyntaxError, ValueError, ArithmeticError, LookupError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else str(error).split("\n")[0]
        reason = show_names(show_bars(reason, bars)).rstrip(".")
        raise ValueError(f"Cannot use the {role} {text[:200]!r}: {reason}.") from None
    except (RecursionError, MemoryError):
        raise ValueError(f"The {role} {text[:200]!r} is nested too deeply.") from None


def _hidden(text: str) -> str:
    return hide_names(text.replace("as.factor(", "factor("))


@lru_cache(maxsize=64)
def _parse(text: str, columns: tuple[str, ...]) -> Formula:
    bars: dict[str, Bar] = {}
    with _explaining("formula", text, bars):
        without_bars, taken_bars = take_bars(_hidden(text))
        bars.update(taken_bars)
        response, tree = _syntax(as_python(without_bars))
        nestings = {name: _grouping_columns(bar) for name, bar in bars.items()}
        grouped = [name for nesting in nestings.values() for each in nesting for name in each]
        taken = {*response.variables, *grouped}
        dot = tuple(name for name in columns if name not in taken)
        expansion = Expansion(dot)
        terms = expansion.named_terms(tree)
        remove_bars(terms, bars)
        factors = {name: each for name, each in expansion.factors.items() if name not in bars}
        effects = {name: _effects(bar, factors) for name, bar in bars.items()}
        groups = gather([(each, effects[name]) for name in bars for each in nestings[name]])
        varying = [term for each in effects.values() for term in each.terms]
        if any(response.name in term for term in (*terms, *varying, grouped)):
            raise ValueError(f"{response.name} is on both sides of the ~")
        offsets = _take_offsets(terms, factors)
        if response.is_offset:
            raise ValueError("an offset belongs after the ~")
    ordered = tuple(sorted(filter(None, terms), key=len))
    return Formula(
        text,
        response,
        intercept=() in terms,
        terms=ordered,
        factors={name: factors[name] for term in (*ordered, *varying) for name in term},
        offsets=offsets,
        mentioned=tuple(dict.fromkeys([*variables_of([response, *factors.values()]), *grouped])),
        dot=dot if expansion.has_dot else None,
        groups=groups,
    )


def _effects(bar: Bar, factors: dict[str, Factor]) -> Effects:
    """The left side of a group term, whose factors are added to the formula's."""
    expansion = Expansion(())
    terms = expansion.named_terms(tree_of(as_python(f"~{bar.left}")[1:]))
    if expansion.has_dot or any(factor.is_offset for factor in expansion.factors.values()):
        raise ValueError(f"{bar} cannot hold a dot or an offset. Name the columns that vary")
    if not terms:
        raise ValueError(f"nothing varies in {bar}. For an intercept per group, write (1 | g)")
    factors.update(expansion.factors)
    return Effects(() in terms, tuple(sorted(filter(None, terms), key=len)), bar.correlated)


def _grouping_columns(bar: Bar) -> list[tuple[str, ...]]:
    """The columns of each factor on the right side of a group term: a/b gives a, and a:b."""
    refusal = ValueError(
        f"the groups of {bar} must be a column, a:b or a/b. Compute any others as a column first, "
        "and give crossed factors a term each, as in (1 | a) + (1 | b)"
    )
    if not re.fullmatch(r"[\w\s:/()]+", bar.right):
        raise refusal
    expansion = Expansion(())
    terms = [term for term in expansion.named_terms(tree_of(bar.right)) if term]
    columns = {
        name: factor.expression.name
        for name, factor in expansion.factors.items()
        if isinstance(factor.expression, Variable) and not factor.is_offset
    }
    if not terms or len(columns) < len(expansion.factors):
        raise refusal
    return [tuple(dict.fromkeys(columns[name] for name in term)) for term in terms]


def _take_offsets(
    terms: list[tuple[str, ...]], factors: Mapping[str, Factor]
) -> tuple[Factor, ...]:
    """Remove the offsets from the terms, and give them."""
    found = [term for term in terms if any(factors[name].is_offset for name in term)]
    for term in found:
        if len(term) > 1:
            raise ValueError(f"an offset cannot be part of an interaction, as in {':'.join(term)}")
        terms.remove(term)
    if any(factor.is_offset and (name,) not in found for name, factor in factors.items()):
        raise ValueError("an offset cannot be subtracted. Put the sign inside, as in offset(-x)")
    return tuple(factors[name] for (name,) in found)


def _syntax(text: str) -> tuple[Factor, Any]:
    """The response, and the tree of the right side.

    formulaic's parser evaluates parts of a left side, so it is only ever shown a right side.
    """
    from formulaic.parser.algos import tokenize

    tokens = list(tokenize(text))
    tildes = [token for token in tokens if token.kind.value == "operator" and "~" in token.token]
    if len(tildes) != 1 or tildes[0] is tokens[0] or tildes[0].token.count("~") > 1:
        raise ValueError('it needs one ~ with the response before it, as in "y ~ x"')
    if tildes[0] is not tokens[1]:
        raise ValueError(
            "it needs a single response. Put a name with spaces or symbols in `backticks`, and "
            "arithmetic in I()"
        )
    right = text[text.index("~", tildes[0].source_start) + 1 :]
    if not right.strip():
        raise ValueError('nothing follows the ~. For an intercept alone, write "y ~ 1"')
    return factor_of(tokens[0]), tree_of(right)
