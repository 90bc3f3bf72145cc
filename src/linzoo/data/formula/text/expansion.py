"""From formulaic's syntax tree to terms and factors."""

import ast
from typing import Any

from linzoo.data.cleaning.labels import label
from linzoo.data.expressions.identifiers import plain_name, show_names
from linzoo.data.expressions.syntax import Variable, literal, translate
from linzoo.data.formula.contrasts import translate_contrast
from linzoo.data.formula.text.parsed import Factor
from linzoo.data.limits import MAX_COLUMNS, MAX_INTERACTION_ORDER, MAX_LEVELS

# formulaic's terms, in order. The intercept has no factors.
type Terms = dict[Any, None]


def tree_of(right_side: str) -> Any:
    from formulaic.parser import DefaultFormulaParser

    return DefaultFormulaParser().get_ast(right_side)


class Expansion:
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
            return {_term(): None} if _number(node) == "1" else self._single([factor_of(node)])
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


def factor_of(token: Any) -> Factor:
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
