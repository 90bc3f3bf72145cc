"""The ways in: a formula with its data, more data for a design, and new rows to predict."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from linzoo.analytic.numerics import Array, Membership, Summary
from linzoo.data.arrays import read_more_arrays
from linzoo.data.cleaning.chunks import Cleaner, Omitted, check_length, check_weights, row_argument
from linzoo.data.cleaning.columns import Kind
from linzoo.data.cleaning.groups import Spellings, grouping_kind, separated
from linzoo.data.cleaning.spelling import MISSING, Cells
from linzoo.data.cleaning.table import Places, Wanted, tidy
from linzoo.data.formula import learning
from linzoo.data.formula.design import FormulaDesign
from linzoo.data.formula.ordering import merge_in_order
from linzoo.data.formula.reduction import reduce_once, reduce_rows
from linzoo.data.formula.text.parsed import variables_of
from linzoo.data.formula.text.parsing import parse_formula
from linzoo.data.needs import Needs
from linzoo.data.plain_design import ArrayDesign
from linzoo.data.records import Design, NewRows, Reading, Rows, summarise_rows
from linzoo.data.scan import Scan
from linzoo.data.sources.opening import open_source
from linzoo.data.sources.options import NO_OPTIONS, FileOptions


def read_formula(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    counts: Any = None,
    missing: str = "drop",
    progress: bool | None = None,
    keep_rows: bool = False,
    needs: Needs | None = None,
    also_complete: Sequence[tuple[str, str | None]] = (),
    review_terms: Callable[[int], None] | None = None,
    **file_options: Any,
) -> Reading:
    """Learn a formula's design from the data, and summarise the rows.

    Args:
        weights, counts: a value per row, or the name of a column.
        missing: "drop" leaves out rows that lack a value, and "raise" refuses them.
        progress: whether to show a bar. None shows one when reading takes long.
        keep_rows: hold the rows in memory even if they would have been streamed.
        needs: those of a model that reads the rows one by one.
        also_complete: other formulas, each with any spread terms, whose columns a row must have.
        review_terms: called with the number of terms before the rows are read, to refuse them.
        file_options: those of `FileOptions`.
    """
    options = FileOptions(**file_options)
    weights, counts = row_argument("weights", weights, data), row_argument("counts", counts, data)
    named = _column_names(weights, counts)
    if needs:
        needs.review(weights, counts)
    texts = [(formula, needs.spread if needs else None), *also_complete]
    formulas = [parse_formula(text, spread=spread) for text, spread in texts]
    mentioned = dict.fromkeys([*(name for each in formulas for name in each.mentioned), *named])
    advice = dict.fromkeys(variables_of(formulas[0].spreading.values()), "spread= names it.")
    wanted = Wanted(tuple(mentioned), any(each.dot is not None for each in formulas), advice)
    scan = Scan(open_source(data, wanted, options), keep_rows, progress, needs)
    if wanted.others and (first := next(scan.peek(), None)) is not None:
        columns = [name for name in first.columns if name not in named]
        formulas = [parse_formula(each.text, columns, each.spread_text) for each in formulas]
    parsed = formulas[0]
    if review_terms:
        review_terms(len(parsed.terms))

    declared: dict[str, Kind] = {}
    for each in formulas:
        declared |= dict.fromkeys(each.labels_only, "category")
    for each in formulas:
        for name in set(each.variables) - each.labels_only:
            declared.pop(name, None)
    needed = dict.fromkeys([*(name for each in formulas for name in each.variables), *named])
    kinds = scan.infer_kinds(list(needed), declared | named)
    listed = learning.settle_levels(parsed, {})
    known = parsed.known_labels(listed)
    if scan.source.files and (first := next(scan.peek(), None)) is not None:
        for name in declared.keys() - named.keys():
            unlisted = set(known.get(name, ())) <= set(MISSING)
            if unlisted and isinstance(first.columns[name], Cells):
                kinds[name] = "code"
    group_kinds: dict[str, Kind] = {}
    grouped = dict.fromkeys(name for each in formulas for name in each.group_variables)
    if grouped and (first := next(scan.peek(), None)) is not None:
        group_kinds = {name: grouping_kind(first.columns[name]) for name in grouped}
    groups = {name: Spellings() for name in grouped}
    _set_cleaner(scan, Cleaner(kinds, weights, counts, missing, known, add_up=True, groups=groups))

    states = learning.learn_states(parsed, scan)
    design = FormulaDesign(
        parsed,
        kinds,
        states,
        levels=listed,
        weights=weights if isinstance(weights, str) else None,
        counts=counts if isinstance(counts, str) else None,
        group_kinds=group_kinds,
    )
    if factors := learning.open_factors(parsed, kinds, states):
        if scan.one_shot:
            seen, reading = reduce_once(design, factors, scan)
            learning.review_levels(parsed, kinds, seen)
            return reading
        seen = scan.fold(partial(learning.see_levels, factors, states), learning.merge_seen)
        learning.review_levels(parsed, kinds, seen)
        design = replace(design, levels=learning.settle_levels(parsed, seen))
    return reduce_rows(design, scan)


def read_more(
    design: Design,
    *data: Any,
    fitted: Summary | None = None,
    weights: Any = None,
    counts: Any = None,
    missing: str = "drop",
    progress: bool | None = None,
    keep_rows: bool = False,
    needs: Needs | None = None,
    **file_options: Any,
) -> Reading:
    """Summarise rows under a frozen design: a table for a formula, or X and y for arrays.

    Weights and counts default to the columns that held them at first, and otherwise to 1.
    Group labels take the spelling that they have in the summary of the rows `fitted`.
    """
    options = FileOptions(**file_options)
    if needs:
        needs.review(weights, counts)
    if isinstance(design, ArrayDesign) and len(data) == 2:
        X, y = data
        return read_more_arrays(
            design, X, y, weights, counts, missing, progress, keep_rows, needs, options
        )
    if not (isinstance(design, FormulaDesign) and len(data) == 1):
        source, expected = ("a formula", "one table") if design.formula else ("arrays", "X and y")
        raise ValueError(f"This fit came from {source}, so give it {expected}.")
    weights = design.weights if weights is None else row_argument("weights", weights, data[0])
    counts = design.counts if counts is None else row_argument("counts", counts, data[0])
    replaced = {design.weights, design.counts} - set(design.parsed.variables)
    kinds = {name: kind for name, kind in design.kinds.items() if name not in replaced}
    kinds |= _column_names(weights, counts)
    groups = dict.fromkeys(design.group_kinds, Spellings()) | _spellings(design, fitted)
    wanted = Wanted(tuple({**kinds, **groups}))
    scan = Scan(open_source(data[0], wanted, options), keep_rows, progress, needs)
    known = design.parsed.known_labels(design.levels)
    _set_cleaner(scan, Cleaner(kinds, weights, counts, missing, known, add_up=True, groups=groups))
    return reduce_rows(design, scan)


def merge_more(design: Design, fitted: Summary, more: Summary) -> Summary:
    """The summary of a fit's rows and those of `read_more`, with any new groups in their places."""
    factors = design.parsed.groups if isinstance(design, FormulaDesign) else ()
    return merge_in_order(fitted, more, factors)


def read_again(design: Design, rows: Rows, omitted: Omitted, end: int = 0) -> Reading:
    """Summarise some of a fit's rows. Transforms keep what they learned, and absent levels go."""
    if isinstance(design, FormulaDesign):
        chunk = rows.as_chunk()
        design = learning.without_absent_levels(design, chunk)
        values = design.values(chunk)
        groups = tuple(
            replace(members, grouping=grouping, values=design.build(values, len(chunk), blocks))
            for members, (grouping, blocks) in zip(
                rows.groups, design.group_blocks.items(), strict=True
            )
        )
        X, spread = design.build(values, len(chunk)), design.spread(values, len(chunk))
        rows = replace(rows, X=X, groups=groups, spread=spread)
    summary = summarise_rows(rows, design).named(design.names)
    return Reading(design, summary, rows.among(summary), omitted, end=end)


def read_new_rows(
    design: Design,
    new: Any,
    weights: Any = None,
    options: FileOptions = NO_OPTIONS,
    *,
    groups: bool = True,
    spread: bool = False,
    fitted: Summary | None = None,
) -> NewRows:
    """Rows to predict, with weights from one number, a value per row or a column of `new`.

    A row whose cell in that column is empty lacks a value, like any other. Without `groups`,
    the columns that only group terms use are not read, and likewise for `spread`. Group labels
    take the spelling that they have in the summary of the rows `fitted`.
    """
    spellings = _spellings(design, fitted) if groups else None
    if isinstance(weights, str):
        rows = design.new_rows(new, tidy(weights), options, spellings, spread)
        if rows.weights is not None and (absent := np.isnan(rows.weights)).any():
            gaps = np.where(absent[:, None], np.nan, 0.0)
            members = tuple(replace(each, values=each.values + gaps) for each in rows.groups)
            filled = np.where(absent, 1.0, rows.weights)
            rows = replace(rows, X=rows.X + gaps, weights=filled, groups=members)
    else:
        rows = design.new_rows(new, None, options, spellings, spread)
        if weights is not None:
            each = np.full(len(rows.X), weights) if np.ndim(weights) == 0 else weights
            rows = replace(rows, weights=np.asarray(row_argument("weights", each, new)))
    check_length("weights", rows.weights, len(rows.X))
    check_weights(rows.weights, None, Places(rows.index))
    if not rows.groups:
        return rows
    return replace(rows, groups=tuple(_own_levels(each, fitted) for each in rows.groups))


def _own_levels(members: Membership, fitted: Summary | None) -> Membership:
    """With only the labels of complete rows, so that a row that lacks a value is never unseen."""
    complete = ~np.isnan(members.values[:, 0])
    if complete.all():
        return members
    codes = np.zeros(len(members), dtype=np.intp)
    used, codes[complete] = np.unique(members.codes[complete], return_inverse=True)
    if len(used):
        return replace(members, levels=members.levels[used], codes=codes)
    factors = fitted.groups.factors if fitted and fitted.groups else ()
    known = {own.grouping: own.levels for own in factors}
    return replace(members, levels=known.get(members.grouping, members.levels)[:1], codes=codes)


def _spellings(design: Design, fitted: Summary | None) -> dict[str, Spellings]:
    """The labels that a fit has for each of its grouping columns."""
    if not (isinstance(design, FormulaDesign) and design.parsed.groups):
        return {}
    known = dict.fromkeys(design.parsed.group_variables, frozenset[str]())
    if fitted and fitted.groups:
        for factor, own in zip(design.parsed.groups, fitted.groups.factors, strict=True):
            parts = separated(own.levels, len(factor.variables))
            for name, labels in zip(factor.variables, parts, strict=True):
                # Every factor that uses a column has all of its labels.
                known[name] = known[name] or frozenset(labels)
    return {name: Spellings(known[name], design.group_kinds[name] == "code") for name in known}


def read_text_columns(
    design: Design, data: Any, names: Sequence[str], options: FileOptions
) -> dict[str, Array]:
    """Some columns as they are written, with one value for each row that a prediction has."""
    if not names:
        return {}
    parts: dict[str, list[Array]] = {tidy(name): [np.empty(0, dtype=object)] for name in names}
    # Looking for the predictors too finds the same sheet and header as the prediction did.
    wanted = Wanted(tuple(dict.fromkeys([*design.inputs, *parts])))
    for table in open_source(data, wanted, options, keep_blank=True).tables():
        for name, found in parts.items():
            values = table.columns[name]
            found.append(
                np.asarray(values.text if isinstance(values, Cells) else values, dtype=object)
            )
    return {name: np.concatenate(found) for name, found in parts.items()}


def _column_names(*given: str | Array | None) -> dict[str, Kind]:
    return {name: "number" for name in given if isinstance(name, str)}


def _set_cleaner(scan: Scan, clean: Cleaner) -> None:
    for role, given in (("weights", clean.weights), ("counts", clean.counts)):
        if isinstance(given, np.ndarray) and scan.source.partitions and not scan.held:
            raise ValueError(f"With a Dask frame, {role} must be the name of a column.")
        if scan.source.rows is not None:
            check_length(role, given, scan.source.rows)
    scan.clean = clean
