"""A design as plain JSON. This is part of the saved-fit format, so keys keep their meaning."""

import math
from dataclasses import replace
from typing import Any

from linzoo.data.cleaning.columns import KINDS
from linzoo.data.formula.design import FormulaDesign
from linzoo.data.formula.factors import empty_chunk, factor_values
from linzoo.data.formula.learning import open_factors, settle_levels
from linzoo.data.formula.text.parsing import parse_formula
from linzoo.data.limits import MAX_KNOTS, MAX_LEVELS
from linzoo.data.plain_design import ArrayDesign
from linzoo.data.records import Design


def design_to_json(design: Design) -> dict[str, Any]:
    if not isinstance(design, ArrayDesign | FormulaDesign):
        raise ValueError(f"A {type(design).__name__} cannot be saved.")
    stored: dict[str, Any] = {
        "formula": design.formula,
        "names": list(design.names),
        "weights": design.weights,
        "counts": design.counts,
    }
    if design.spread_terms is not None:
        stored |= {"spread": design.spread_terms, "spread_names": list(design.spread_names)}
    if isinstance(design, ArrayDesign):
        stored |= {key: getattr(design, key) for key in ("intercept", "response", "by_name")}
    else:
        stored |= {
            "dot": list(design.parsed.dot or ()),
            "kinds": dict(design.kinds),
            "labels_as_written": True,
            # In the order in which the formula uses them, innermost first.
            "states": [list(design.states[key]) for key in design.parsed.learned],
            "levels": {name: list(levels) for name, levels in design.levels.items()},
        }
        if design.group_kinds:
            stored["group_kinds"] = dict(design.group_kinds)
    # Better to hear now than when the file is needed.
    design_from_json(stored)
    return stored


def design_from_json(stored: dict[str, Any]) -> Design:
    """Rebuild a design. Its formula passes the same allow-list as a new one, and is never run."""
    try:
        names = _list_of(str, stored["names"])
        weights, counts = (_typed(str | None, stored[key]) for key in ("weights", "counts"))
        spread = _typed(str | None, stored.get("spread"))
        design: ArrayDesign | FormulaDesign
        if stored["formula"] is None:
            intercept, by_name = (_typed(bool, stored[key]) for key in ("intercept", "by_name"))
            response = _typed(str, stored["response"])
            design = ArrayDesign(names, intercept, response, by_name, weights, counts, spread)
        else:
            design = _formula_design(stored, weights, counts, spread)
            if design.names != names:
                # A saved fit keeps its names, whether it counted raw powers from 0 or from 1.
                design = replace(design, first_raw_power=1)
        if design.names != names or list(design.spread_names) != stored.get("spread_names", []):
            raise ValueError("Its formula does not give the columns that were fitted.")
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        reason = error if isinstance(error, ValueError) else f"It is damaged ({error!r})."
        raise ValueError(f"The saved design cannot be loaded. {reason}") from None
    return design


def _formula_design(
    stored: dict[str, Any], weights: Any, counts: Any, spread: str | None
) -> FormulaDesign:
    parsed = parse_formula(stored["formula"], _list_of(str, stored["dot"]), spread)
    kinds = dict(stored["kinds"])
    if not stored.get("labels_as_written"):
        # Such a fit holds a file's 3.10 as the level 3.1, so its labels must match by value.
        kinds = {name: "category" if kind == "text" else kind for name, kind in kinds.items()}
    if not (set(kinds.values()) <= set(KINDS) and set(parsed.variables) <= set(kinds)):
        raise ValueError("Its columns do not match its formula.")
    states = [_list_of(float | int, state, 2 * (MAX_KNOTS + 2)) for state in stored["states"]]
    if len(states) != len(parsed.learned) or not all(math.isfinite(x) for s in states for x in s):
        raise ValueError("Its transforms do not match its formula.")
    by_key = dict(zip(parsed.learned, states, strict=True))
    factor_values(parsed.response, empty_chunk(kinds), by_key)
    levels = settle_levels(parsed, {})
    for factor in open_factors(parsed, kinds, by_key):
        levels[factor.name] = found = _list_of(str, stored["levels"][factor.name], MAX_LEVELS)
        if len(set(found)) != len(found):
            raise ValueError(f"It repeats a level of {factor.name}.")
    group_kinds = dict(stored.get("group_kinds", {}))
    if not set(parsed.group_variables) <= set(group_kinds):
        raise ValueError("Its grouping columns do not match its formula.")
    return FormulaDesign(parsed, kinds, by_key, levels, weights, counts, group_kinds)


def _typed(kind: Any, value: Any) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind}, found {type(value).__name__}")
    return value


def _list_of(kind: Any, values: Any, limit: float = math.inf) -> tuple[Any, ...]:
    if len(_typed(list, values)) > limit:
        raise TypeError(f"a list is longer than {limit}")
    return tuple(_typed(kind, value) for value in values)
