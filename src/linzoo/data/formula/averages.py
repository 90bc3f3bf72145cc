"""The average row of X, with one column set to a value or differentiated along.

A row here has one more entry than X, the offset, so that its product with (slopes, 1) is the
average prediction less the intercept.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from linzoo.analytic.numerics import EPSILON, Array
from linzoo.analytic.numerics import blocks as slices
from linzoo.data.cleaning.chunks import Chunk
from linzoo.data.formula.blocks import Block
from linzoo.data.formula.design import FormulaDesign
from linzoo.data.formula.factors import factor_slope
from linzoo.data.limits import SLICE_NUMBERS
from linzoo.data.records import Rows


def averages_at(design: FormulaDesign, rows: Rows, column: str, values: list[Any]) -> Array:
    """One average row for each value that the column is set to."""
    # Blocks that do not use the column keep their average.
    averages = np.tile(np.append(rows.shares @ rows.X, 0.0), (len(values), 1))
    for average, value in zip(averages, values, strict=True):
        try:
            _set_column(average, design, rows, column, value)
        except ValueError as reason:
            raise ValueError(
                f"With {column} set to {value}, the model is undefined. {reason}"
            ) from None
    return averages


def _set_column(average: Array, design: FormulaDesign, rows: Rows, column: str, value: Any) -> None:
    for block in _blocks_using(design, column):
        average[block.columns] = 0.0
        for chunk, share in _parts(design, rows, block, column):
            found = design.values(_with_value(chunk, column, value), block.codings)
            average[block.columns] += share @ design.build(found, len(chunk), [block])
    if design.parsed.offsets:
        average[-1] = rows.shares @ design.offset(_with_value(rows.as_chunk(), column, value))


def average_slope(design: FormulaDesign, rows: Rows, column: str) -> Array:
    """A block is a product of factors, so its slope is a sum with one of them differentiated."""
    average = np.zeros(len(design.names) + 1)
    for block in _blocks_using(design, column):
        for chunk, share in _parts(design, rows, block):
            values = design.values(chunk, block.codings)
            for name in block.codings.keys() - design.levels.keys():
                moved = factor_slope(design.parsed.factors[name], column, chunk, design.states)
                if moved is not None:
                    columns = design.build({**values, name: moved}, len(chunk), [block])
                    average[block.columns] += share @ columns
    for offset in design.parsed.offsets:
        if (moved := factor_slope(offset, column, rows.as_chunk(), design.states)) is not None:
            average[-1] += rows.shares @ moved
    return average


def is_smooth_in(design: FormulaDesign, rows: Rows, column: str) -> bool:
    """Whether any part of the prediction has a slope along the column, and not only steps."""
    numeric = [each for name, each in design.parsed.fixed.items() if name not in design.levels]
    no_rows = rows.as_chunk().take(slice(0))
    factors = [*numeric, *design.parsed.offsets]
    return any(factor_slope(each, column, no_rows, design.states) is not None for each in factors)


def require_unchanged(design: FormulaDesign, rows: Rows) -> None:
    """The inputs may be the user's own arrays, so check that they still give the rows fitted."""
    whole = rows.as_chunk()
    for part in slices(len(whole), SLICE_NUMBERS // (len(design.names) + 1)):
        chunk = whole.take(part)
        X = design.build(design.values(chunk, design.parsed.fixed), len(chunk))
        if not (_alike(X, rows.X, part) and _alike(design.target(chunk), rows.y, part)):
            raise ValueError("The table has changed since the fit. Pass the original as data=.")


def _alike(again: Array, fitted: Array, part: slice) -> bool:
    if np.array_equal(again, fitted[part]):
        return True
    # Vector instructions may round a function differently from one slice to another.
    allowed = 16 * EPSILON * np.abs(again) + 1e-12 * np.ptp(fitted, axis=0)
    return bool(np.all(np.abs(again - fitted[part]) <= allowed))


def _blocks_using(design: FormulaDesign, column: str) -> list[Block]:
    return [block for block in design.blocks if column in _variables(design, block)]


def _variables(design: FormulaDesign, block: Block) -> set[str]:
    return {each for name in block.codings for each in design.parsed.factors[name].variables}


def _parts(
    design: FormulaDesign, rows: Rows, block: Block, fixed: str | None = None
) -> Iterator[tuple[Chunk, Array]]:
    """Slices of the rows with their shares. One row does if the block uses only a fixed column."""
    whole = rows.as_chunk()
    if _variables(design, block) == {fixed}:
        yield whole.take(slice(1)), np.ones(1)
        return
    for part in slices(len(whole), SLICE_NUMBERS // block.width):
        yield whole.take(part), rows.shares[part]


def _with_value(chunk: Chunk, column: str, value: Any) -> Chunk:
    filled: Any
    if isinstance(chunk.columns[column], pd.Categorical):
        codes = np.zeros(len(chunk), dtype=int)
        filled = pd.Categorical.from_codes(codes, pd.Index([value], dtype=object))
    else:
        filled = np.full(len(chunk), value)
    return replace(chunk, columns={**chunk.columns, column: filled})
