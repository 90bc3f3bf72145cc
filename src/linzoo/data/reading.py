"""The ways in: a formula with its data, more data for a design, and new rows to predict."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from linzoo.analytic.numerics import Array
from linzoo.data.arrays import ArrayDesign, read_more_arrays
from linzoo.data.cleaning.chunks import Cleaner, check_length, check_weights, row_argument
from linzoo.data.cleaning.columns import Kind
from linzoo.data.cleaning.spelling import MISSING, Cells
from linzoo.data.cleaning.table import Places, Wanted, tidy
from linzoo.data.formula import learning
from linzoo.data.formula.design import FormulaDesign
from linzoo.data.formula.parsing import parse_formula
from linzoo.data.formula.reduction import reduce_once, reduce_rows
from linzoo.data.records import Design, NewRows, Reading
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
    also_complete: Sequence[str] = (),
    review_terms: Callable[[int], None] | None = None,
    **file_options: Any,
) -> Reading:
    """Learn a formula's design from the data, and summarise the rows.

    Args:
        weights, counts: a value per row, or the name of a column.
        missing: "drop" leaves out rows that lack a value, and "raise" refuses them.
        progress: whether to show a bar. None shows one when reading takes long.
        keep_rows: hold the rows in memory even if they would have been streamed.
        also_complete: other formulas, whose columns a row must have too.
        review_terms: called with the number of terms before the rows are read, to refuse them.
        file_options: those of `FileOptions`.
    """
    options = FileOptions(**file_options)
    weights, counts = row_argument("weights", weights, data), row_argument("counts", counts, data)
    named = _column_names(weights, counts)
    formulas = [parse_formula(text) for text in (formula, *also_complete)]
    mentioned = dict.fromkeys([*(name for each in formulas for name in each.mentioned), *named])
    wanted = Wanted(tuple(mentioned), others=any(each.dot is not None for each in formulas))
    scan = Scan(open_source(data, wanted, options), keep_rows, progress)
    if wanted.others and (first := next(scan.peek(), None)) is not None:
        columns = [name for name in first.columns if name not in named]
        formulas = [parse_formula(each.text, columns) for each in formulas]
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
    _set_cleaner(scan, Cleaner(kinds, weights, counts, missing, known, add_up=True))

    states = learning.learn_states(parsed, scan)
    design = FormulaDesign(
        parsed,
        kinds,
        states,
        levels=listed,
        weights=weights if isinstance(weights, str) else None,
        counts=counts if isinstance(counts, str) else None,
    )
    if factors := learning.open_factors(parsed, kinds, states):
        if scan.one_shot:
            seen, reading = reduce_once(design, factors, scan)
            learning.review_levels(parsed, kinds, seen)
            return reading
        seen = scan.fold(partial(learning.see_levels, factors, states), learning.merge_seen)
        learning.review_levels(parsed, kinds, seen)
        design = replace(design, levels=learning.settle_levels(parsed, seen))
    return reduce_rows(design, scan, keep_rows)


def read_more(
    design: Design,
    *data: Any,
    weights: Any = None,
    counts: Any = None,
    missing: str = "drop",
    progress: bool | None = None,
    keep_rows: bool = False,
    **file_options: Any,
) -> Reading:
    """Summarise rows under a frozen design: a table for a formula, or X and y for arrays.

    Weights and counts default to the columns that held them at first, and otherwise to 1.
    """
    options = FileOptions(**file_options)
    if isinstance(design, ArrayDesign) and len(data) == 2:
        X, y = data
        return read_more_arrays(
            design, X, y, weights, counts, missing, progress, keep_rows, options
        )
    if not (isinstance(design, FormulaDesign) and len(data) == 1):
        source, expected = ("a formula", "one table") if design.formula else ("arrays", "X and y")
        raise ValueError(f"This fit came from {source}, so give it {expected}.")
    weights = design.weights if weights is None else row_argument("weights", weights, data[0])
    counts = design.counts if counts is None else row_argument("counts", counts, data[0])
    replaced = {design.weights, design.counts} - set(design.parsed.variables)
    kinds = {name: kind for name, kind in design.kinds.items() if name not in replaced}
    kinds |= _column_names(weights, counts)
    scan = Scan(open_source(data[0], Wanted(tuple(kinds)), options), keep_rows, progress)
    known = design.parsed.known_labels(design.levels)
    _set_cleaner(scan, Cleaner(kinds, weights, counts, missing, known, add_up=True))
    return reduce_rows(design, scan, keep_rows)


def read_new_rows(
    design: Design, new: Any, weights: Any = None, options: FileOptions = NO_OPTIONS
) -> NewRows:
    """Rows to predict, with weights from one number, a value per row or a column of `new`.

    A row whose cell in that column is empty lacks a value, like any other.
    """
    if isinstance(weights, str):
        rows = design.new_rows(new, tidy(weights), options)
        if rows.weights is not None and (absent := np.isnan(rows.weights)).any():
            X = np.where(absent[:, None], np.nan, rows.X)
            rows = replace(rows, X=X, weights=np.where(absent, 1.0, rows.weights))
    else:
        rows = design.new_rows(new, None, options)
        if weights is not None:
            each = np.full(len(rows.X), weights) if np.ndim(weights) == 0 else weights
            rows = replace(rows, weights=np.asarray(row_argument("weights", each, new)))
    check_length("weights", rows.weights, len(rows.X))
    check_weights(rows.weights, None, Places(rows.index))
    return rows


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
