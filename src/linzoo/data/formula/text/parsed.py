"""A formula once it is parsed: its factors, its terms and the columns they use."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from linzoo.data.cleaning.spelling import MISSING
from linzoo.data.expressions.splines import CardinalSpline
from linzoo.data.expressions.syntax import Expression, Learned, Variable, walk
from linzoo.data.formula.contrasts import Contrast


@dataclass(frozen=True, eq=False)
class Factor:
    """One expression of a formula. Only one written as C(...) has a contrast, and maybe levels."""

    name: str
    expression: Expression
    contrast: Contrast | None = None
    levels: tuple[str, ...] | None = None
    is_offset: bool = False

    @property
    def is_column(self) -> bool:
        """Whether it is a column as it stands."""
        return self.expression == Variable(self.name)

    @property
    def sums_to_one(self) -> bool:
        """Whether its numeric columns span a constant, as a category's indicators do."""
        transform = getattr(self.expression, "transform", None)
        return isinstance(transform, CardinalSpline) and transform.sums_to_one

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return tuple(part.name for part in walk(self.expression) if isinstance(part, Variable))


@dataclass(frozen=True)
class Effects:
    """What stands before the | of one group term."""

    intercept: bool
    terms: tuple[tuple[str, ...], ...]
    correlated: bool


@dataclass(frozen=True)
class GroupFactor:
    """The columns whose labels make the groups, and all their effects, any intercept first."""

    variables: tuple[str, ...]
    effects: tuple[Effects, ...]

    @property
    def name(self) -> str:
        return ":".join(f"`{name}`" if ":" in name else name for name in self.variables)


@dataclass(frozen=True, eq=False)
class Formula:
    """A parsed formula.

    Attributes:
        terms: those of X, without the group terms.
        factors: those of the terms, those before the | of a group term, and the spread's.
        offsets: terms whose coefficient is fixed at one.
        mentioned: every column it names, including those that it only subtracts.
        dot: the columns that "." stands for, or None if it has no dot.
        spread: the terms on which the noise's spread depends. `spread_text` is how they were given.
    """

    text: str
    response: Factor
    intercept: bool
    terms: tuple[tuple[str, ...], ...]
    factors: Mapping[str, Factor]
    offsets: tuple[Factor, ...]
    mentioned: tuple[str, ...]
    dot: tuple[str, ...] | None
    groups: tuple[GroupFactor, ...] = ()
    spread: tuple[tuple[str, ...], ...] = ()
    spread_text: str | None = None

    @cached_property
    def fixed(self) -> Mapping[str, Factor]:
        """The factors that X is made from."""
        return self._factors_of(self.terms)

    @cached_property
    def varying(self) -> Mapping[str, Factor]:
        """The factors before the | of a group term."""
        effects = (each for factor in self.groups for each in factor.effects)
        return self._factors_of(term for each in effects for term in each.terms)

    @cached_property
    def spreading(self) -> Mapping[str, Factor]:
        return self._factors_of(self.spread)

    def _factors_of(self, terms: Iterable[tuple[str, ...]]) -> dict[str, Factor]:
        return {name: self.factors[name] for term in terms for name in term}

    @cached_property
    def group_variables(self) -> tuple[str, ...]:
        """The grouping columns. They are among the `variables` only if a term uses them too."""
        return tuple(dict.fromkeys(name for each in self.groups for name in each.variables))

    @cached_property
    def predictors(self) -> tuple[str, ...]:
        return variables_of([*self.fixed.values(), *self.offsets])

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return variables_of([self.response, *self.factors.values(), *self.offsets])

    @cached_property
    def labels_only(self) -> frozenset[str]:
        """Columns used only as C(column), which may hold anything."""
        others = [
            factor
            for factor in (self.response, *self.factors.values(), *self.offsets)
            if factor.contrast is None or not isinstance(factor.expression, Variable)
        ]
        return frozenset(self.variables) - frozenset(variables_of(others))

    @cached_property
    def learned(self) -> Mapping[str, Learned]:
        """The transforms that depend on whole columns, innermost first."""
        factors = [self.response, *self.factors.values(), *self.offsets]
        parts = itertools.chain.from_iterable(walk(factor.expression) for factor in factors)
        return {part.key: part for part in parts if isinstance(part, Learned)}

    def known_labels(self, levels: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
        """Each column's levels, and any word such as "NA" that the formula uses as a label."""
        known: dict[str, list[str]] = {}
        for name, factor in self.factors.items():
            words = [*walk(factor.expression), factor.contrast and factor.contrast.base]
            labels = [word for word in words if isinstance(word, str) and word in MISSING]
            if isinstance(factor.expression, Variable):
                labels += levels.get(name, ())
            for column in factor.variables:
                known.setdefault(column, []).extend(labels)
        return known


def variables_of(factors: Iterable[Factor]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for factor in factors for name in factor.variables))
