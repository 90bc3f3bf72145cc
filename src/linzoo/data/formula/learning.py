"""The passes over the data that settle a formula's transforms and levels."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from linzoo.analytic.numerics import warn
from linzoo.data.cleaning.chunks import Chunk
from linzoo.data.cleaning.columns import Kind, looks_numeric, quoted
from linzoo.data.cleaning.labels import merge_orders, sort_levels
from linzoo.data.expressions.evaluation import column_of, evaluate
from linzoo.data.expressions.statistics import Passes, Question
from linzoo.data.expressions.syntax import Learned, Variable, walk
from linzoo.data.expressions.transforms import State
from linzoo.data.formula.design import FormulaDesign
from linzoo.data.formula.factors import computing, empty_chunk, factor_values, refuse_undefined
from linzoo.data.formula.text.dialect import require_bracketed_comparisons
from linzoo.data.formula.text.parsed import Factor, Formula
from linzoo.data.limits import MAX_LEVELS
from linzoo.data.scan import Scan


def learn_states(formula: Formula, scan: Scan) -> dict[str, State]:
    """Transforms share their passes, and a nested one waits for those inside it."""
    # Only a new fit comes this way, so a saved one opens whatever its formula.
    require_bracketed_comparisons(formula.text)
    if formula.spread_text:
        require_bracketed_comparisons(f"~{formula.spread_text}")
    states: dict[str, State] = {}
    running: dict[str, Passes[State]] = {}
    answers: Mapping[str, Any] = {}
    while True:
        questions: dict[str, tuple[Learned, Question]] = {}
        for key, learned in formula.learned.items():
            inside = [part for part in walk(learned.arguments[0]) if isinstance(part, Learned)]
            if key in states or any(part.key not in states for part in inside):
                continue
            with computing(key):
                try:
                    passes = running.setdefault(key, learned.transform.learn())
                    questions[key] = learned, passes.send(answers.get(key))
                except StopIteration as finished:
                    states[key] = [float(number) for number in finished.value]
                    if not np.isfinite(states[key]).all():
                        raise ValueError("it has no finite value on these rows") from None
        if not questions:
            return states
        if scan.one_shot:
            raise ValueError(
                f"{next(iter(questions))} needs a pass over the data before the fit, but an "
                "iterator can be read only once. Pass a list of tables, a path or another "
                "re-iterable, or write the constants in, as in I(x - 10)."
            )
        answers = scan.fold(partial(_answer, questions, states), partial(_merge_answers, questions))


def _answer(
    questions: Mapping[str, tuple[Learned, Question]], states: Mapping[str, State], chunk: Chunk
) -> dict[str, Any]:
    counts = np.ones(len(chunk)) if chunk.counts is None else chunk.counts
    answers = {}
    for key, (learned, question) in questions.items():
        (argument,) = learned.arguments
        with computing(key):
            x = column_of(argument, evaluate(argument, chunk, states))
            refuse_undefined(x, chunk, Factor(key, argument).variables)
            answers[key] = question.measure(x, counts)
    return answers


def _merge_answers(
    questions: Mapping[str, tuple[Learned, Question]], a: dict[str, Any], b: dict[str, Any]
) -> dict[str, Any]:
    return {key: question.merge(a[key], b[key]) for key, (_, question) in questions.items()}


@dataclass(frozen=True)
class Seen:
    """The levels that occur, and the order that the column's type declares, if it does."""

    levels: frozenset[str] = frozenset()
    order: tuple[str, ...] = ()

    def in_order(self) -> tuple[str, ...]:
        listed = dict.fromkeys([*self.order, *sort_levels(self.levels)])
        return tuple(level for level in listed if level in self.levels)


def open_factors(
    formula: Formula, kinds: Mapping[str, Kind], states: Mapping[str, State]
) -> list[Factor]:
    """The categorical factors whose levels must come from the data."""
    empty = empty_chunk(kinds)
    return [
        factor
        for factor in formula.factors.values()
        if not factor.levels and isinstance(factor_values(factor, empty, states), pd.Categorical)
    ]


def see_levels(
    factors: Sequence[Factor], states: Mapping[str, State], chunk: Chunk
) -> dict[str, Seen]:
    seen = {}
    for factor in factors:
        values = factor_values(factor, chunk, states)
        used = values.categories[np.bincount(values.codes, minlength=len(values.categories)) > 0]
        _check_level_count(factor.name, len(used))
        order = tuple(values.categories) if values.ordered else ()
        seen[factor.name] = Seen(frozenset(used), order)
    return seen


def merge_seen(a: Mapping[str, Seen], b: Mapping[str, Seen]) -> dict[str, Seen]:
    merged = {}
    for name, later in b.items():
        earlier = a.get(name, Seen())
        order = merge_orders(earlier.order, later.order)
        merged[name] = Seen(earlier.levels | later.levels, order)
        _check_level_count(name, len(merged[name].levels))
    return merged


def settle_levels(formula: Formula, seen: Mapping[str, Seen]) -> dict[str, tuple[str, ...]]:
    listed = {name: factor.levels for name, factor in formula.factors.items() if factor.levels}
    return listed | {name: found.in_order() for name, found in seen.items()}


def without_absent_levels(design: FormulaDesign, chunk: Chunk) -> FormulaDesign:
    """The design with only the levels that these rows have, or that its formula lists."""
    factors = open_factors(design.parsed, design.kinds, design.states)
    levels = dict(design.levels)
    for name, seen in see_levels(factors, design.states, chunk).items():
        levels[name] = tuple(level for level in levels[name] if level in seen.levels)
    return replace(design, levels=levels)


def review_levels(formula: Formula, kinds: Mapping[str, Kind], seen: Mapping[str, Seen]) -> None:
    """Look for slips in the spelling of levels."""
    for name, found in seen.items():
        column, levels = formula.factors[name].expression, found.in_order()
        if whole := [level for level in levels if f"{level}.0" in found.levels]:
            warn(f"{name} has both {whole[0]} and {whole[0]}.0, which are fitted as two levels.")
        is_text = isinstance(column, Variable) and kinds[column.name] == "text"
        if not is_text or formula.factors[name].contrast:
            continue
        # A column is typed by its first chunk, which might have held only its typos.
        if looks_numeric(levels):
            word = min(levels, key=lambda level: looks_numeric([level]))
            raise ValueError(
                f"Column {name!r} mostly holds numbers, but has {word!r} in its first rows. "
                f"Correct it, or write C({quoted(name)}) if the column holds categories."
            )
        spellings: dict[str, str] = {}
        for level in levels:
            plain = unicodedata.normalize("NFKC", level).casefold().strip(". ")
            first = spellings.setdefault(plain, level)
            if first != level:
                warn(
                    f"Column {name!r} has both {first!r} and {level!r}, which are fitted as two "
                    f"levels. Spell them alike, or write C({quoted(name)}) if they do differ."
                )
                break


def _check_level_count(name: str, levels: int) -> None:
    if levels > MAX_LEVELS:
        raise ValueError(
            f"{name!r} has at least {levels:,} different values, past the limit of "
            f"{MAX_LEVELS:,} levels. If it is an identifier, leave it out of the formula."
        )
