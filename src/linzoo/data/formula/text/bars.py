"""Group terms such as (x | g), taken out of a formula since | means another thing to formulaic."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from linzoo.data.expressions.identifiers import show_names
from linzoo.data.formula.text.dialect import outline
from linzoo.data.formula.text.parsed import Effects, GroupFactor

_STAND_IN = re.compile(r"_group_term_\d+_")


@dataclass(frozen=True)
class Bar:
    """The text of one group term: (left | right), or (left || right) if not `correlated`."""

    left: str
    right: str
    correlated: bool

    def __str__(self) -> str:
        return show_names(f"({self.left} {'|' if self.correlated else '||'} {self.right})")


def take_bars(formula: str) -> tuple[str, dict[str, Bar]]:
    """The formula with a name standing in for each group term, and those terms by name."""
    bars: dict[str, Bar] = {}
    while "|" in formula and (found := re.search(r"\|+", syntax := outline(formula))):
        start = _bracket(syntax, reversed(range(found.start())), "(", ")")
        end = _bracket(syntax, range(found.end(), len(syntax)), ")", "(")
        if start is None or end is None or "~" not in syntax[:start]:
            raise ValueError(
                "a group term goes after the ~ in brackets of its own, as in y ~ x + (1 | g). "
                'For "or", write I((x > 0) | (z > 0))'
            )
        left, right = formula[start + 1 : found.start()].strip(), formula[found.end() : end].strip()
        if len(found[0]) > 2 or "|" in syntax[found.end() : end] or _STAND_IN.search(left):
            raise ValueError("a group term has one | or ||. For b within a, write (1 | a/b)")
        if not (left and right):
            raise ValueError("a group term needs both sides of its |, as in (1 | g)")
        name = f"_group_term_{len(bars)}_"
        bars[name] = Bar(left, right, correlated=found[0] == "|")
        formula = f"{formula[:start]} {name} {formula[end + 1 :]}"
    return formula, bars


def show_bars(message: str, bars: dict[str, Bar]) -> str:
    return _STAND_IN.sub(lambda found: str(bars.get(found[0], found[0])), message)


def _bracket(syntax: str, positions: Iterable[int], wanted: str, opposite: str) -> int | None:
    """The first bracket of the wanted kind that has no partner on the way to it."""
    depth = 0
    for position in positions:
        if syntax[position] == opposite:
            depth += 1
        elif syntax[position] == wanted:
            if depth == 0:
                return position
            depth -= 1
    return None


def remove_bars(terms: list[tuple[str, ...]], bars: dict[str, Bar]) -> None:
    """Remove the names that stand in for group terms, each of which must have been added."""
    for name, bar in bars.items():
        if any(name in term and len(term) > 1 for term in terms):
            raise ValueError(
                f"{bar} cannot be part of an interaction. Add it with +, and put what varies by "
                "group before its |, as in y ~ x + (x | g)"
            )
        if (name,) not in terms:
            raise ValueError(f"{bar} cannot be subtracted. Add it with +, or leave it out")
        terms.remove((name,))


def gather(terms: Sequence[tuple[tuple[str, ...], Effects]]) -> tuple[GroupFactor, ...]:
    """One factor for each set of grouping columns, with all the effects that vary by it."""
    found: dict[frozenset[str], tuple[tuple[str, ...], list[Effects]]] = {}
    for variables, effects in terms:
        found.setdefault(frozenset(variables), (variables, []))[1].append(effects)
    factors = tuple(
        GroupFactor(variables, tuple(sorted(effects, key=lambda each: not each.intercept)))
        for variables, effects in found.values()
    )
    for factor in factors:
        _refuse_repeats(factor)
    return factors


def _refuse_repeats(factor: GroupFactor) -> None:
    if sum(each.intercept for each in factor.effects) > 1:
        raise ValueError(
            f"the intercept varies by {factor.name} twice, since (x | g) means (1 + x | g). Join "
            f"the terms, or start all but one with 0, as in (0 + x | {factor.name})"
        )
    seen = set()
    for term in (term for each in factor.effects for term in each.terms):
        if frozenset(term) in seen:
            raise ValueError(
                f"{':'.join(term)} varies by {factor.name} twice. Keep it in one group term"
            )
        seen.add(frozenset(term))
