"""A formula as a response and terms. formulaic parses it, and nothing in it is ever run."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Any

from linzoo.data.cleaning.labels import label
from linzoo.data.expressions.identifiers import hide_names, plain_name, show_names
from linzoo.data.expressions.syntax import Variable, literal, translate
from linzoo.data.formula.bars import Bar, gather, remove_bars, show_bars, take_bars
from linzoo.data.formula.contrasts import translate_contrast
from linzoo.data.formula.dialect import as_python, outline
from linzoo.data.formula.parsed import Effects, Factor, Formula, variables_of
from linzoo.data.limits import MAX_COLUMNS, MAX_INTERACTION_ORDER, MAX_LEVELS

# formulaic's terms, in order. The intercept has no factors.
type Terms = dict[Any, None]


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
        expansion = _Expansion(())
        found = expansion.named_terms(_tree(as_python(f"~{_hidden(text)}")[1:]))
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
        expansion = _Expansion(dot)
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
    expansion = _Expansion(())
    terms = expansion.named_terms(_tree(as_python(f"~{bar.left}")[1:]))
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
    expansion = _Expansion(())
    terms = [term for term in expansion.named_terms(_tree(bar.right)) if term]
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
    return _factor(tokens[0]), _tree(right)


def _tree(right_side: str) -> Any:
    from formulaic.parser import DefaultFormulaParser

    return DefaultFormulaParser().get_ast(right_side)


class _Expansion:
    """Applies formulaic's operators one at a time, to refuse a product before it is too large."""

    def __init__(self, dot: tuple[str, ...]) -> None:
        self.dot, self.has_dot = dot, False
        self.factors: dict[str, Factor] = {}

    def named_terms(self, node: Any) -> list[tuple[str, ...]]:
        return [tuple(factor.expr for factor in term.factors) for term in self.terms(node)]

    def terms(self, node: Any) -> Terms:
        # A long sum is a deep tree, so its spine is followed without recursion.
        steps = []
        while _symbol(node) in ("+", "-") and len(node.args) == 2:
            steps.append((_symbol(node), node.args[1]))
            node = node.args[0]
        terms = self._operand(node)
        for symbol, operand in reversed(steps):
            for term in self.terms(operand):
                if symbol == "+":
                    terms[term] = None
                else:
                    terms.pop(term, None)
            _check_size(len(terms))
        return terms

    def _operand(self, node: Any) -> Terms:
        symbol = _symbol(node)
        if symbol is None:
            return {_term(): None} if _number(node) == "1" else self._single([_factor(node)])
        if symbol == ".":
            self.has_dot = True
            return self._single([Factor(name, Variable(name)) for name in self.dot])
        if symbol in ("+", "-"):
            return self.terms(node.args[0]) if symbol == "+" else {}
        left = self.terms(node.args[0])
        if symbol == "**":
            return _power(left, _number(node.args[1]))
        if symbol not in (":", "*", "/", "in"):
            raise ValueError(f"{symbol} is not supported")
        return _apply(symbol, left, self.terms(node.args[1]))

    def _single(self, factors: list[Factor]) -> Terms:
        self.factors.update({factor.name: factor for factor in factors})
        _check_size(len(factors))
        return dict.fromkeys(_term(factor.name) for factor in factors)


def _symbol(node: Any) -> str | None:
    return str(node.operator.symbol) if hasattr(node, "operator") else None


def _number(node: Any) -> str:
    return str(node.token) if _symbol(node) is None and node.kind.value == "value" else ""


def _term(*names: str) -> Any:
    from formulaic.parser import types

    return types.Term(map(types.Factor, names))


def _apply(symbol: str, left: Terms, right: Terms) -> Terms:
    from formulaic.parser import DefaultOperatorResolver
    from formulaic.parser.types import OrderedSet

    if symbol in ("/", "in") and not (left and right):
        # formulaic cannot nest within terms that have all been subtracted.
        return left or right
    _check_size(len(left) * len(right) // MAX_INTERACTION_ORDER)
    (operator,) = DefaultOperatorResolver().operator_table[symbol]
    terms = dict.fromkeys(operator.to_terms(OrderedSet(left), OrderedSet(right)))
    if any(len(term.factors) > MAX_INTERACTION_ORDER for term in terms):
        raise ValueError(f"a term multiplies more than {MAX_INTERACTION_ORDER} factors")
    _check_size(len(terms))
    return terms


def _power(terms: Terms, exponent: str) -> Terms:
    if not (exponent.isdigit() and 1 <= int(exponent) <= MAX_INTERACTION_ORDER):
        raise ValueError(f"a power of terms must be from 1 to {MAX_INTERACTION_ORDER}")
    if len(terms) == 1 and int(exponent) > 1:
        # The algebra of terms would silently give x itself.
        raise ValueError(f"for a power of a column write I(x**{exponent}) or poly(x, {exponent})")
    result = terms
    for _ in range(int(exponent) - 1):
        result = _apply(":", result, terms)
    return result


def _check_size(terms: int) -> None:
    if terms > MAX_COLUMNS:
        raise ValueError(f"it expands past the limit of {MAX_COLUMNS:,} terms")


def _factor(token: Any) -> Factor:
    if token.kind.value == "name":
        return Factor(plain_name(token.token), Variable(plain_name(token.token)))
    name = show_names(token.token)
    if token.kind.value != "python":
        raise ValueError(
            f"{name} is not a column. Put arithmetic in I(), and a name in `backticks`"
        )
    match node := ast.parse(token.token.strip(), mode="eval").body:
        case ast.Call(ast.Name("C" | "factor"), [argument, *contrasts], keywords):
            options = dict(zip(["contrasts", "others"], contrasts, strict=False))
            options |= {str(keyword.arg): keyword.value for keyword in keywords}
            if not set(options) <= {"contrasts", "levels"}:
                raise ValueError("C takes a column, a contrast and levels=[...]")
            contrast = translate_contrast(options.get("contrasts", ast.Name("Treatment")))
            factor = Factor(name, translate(argument), contrast, _levels(options.get("levels")))
        case ast.Call(ast.Name("offset"), [argument], []):
            factor = Factor(name, translate(argument), is_offset=True)
        case _:
            factor = Factor(name, translate(node))
    if not factor.variables:
        raise ValueError(f"{name} uses no column")
    return factor


def _levels(node: ast.expr | None) -> tuple[str, ...] | None:
    if node is None:
        return None
    if isinstance(listed := literal(node), list | tuple):
        levels = tuple(label(level) for level in listed)
        if 0 < len(set(levels)) == len(levels) <= MAX_LEVELS:
            return levels
    raise ValueError(f"levels must be a list of up to {MAX_LEVELS:,} different values")
