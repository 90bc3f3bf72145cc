"""How far rounding in a formula's inputs can move the columns that are computed from them.

center(t) lies about zero, but is only as exact as a number the size of t.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from linzoo.analytic.numerics import Array, Grouping
from linzoo.data.cleaning.chunks import Chunk
from linzoo.data.expressions.derivatives import slope
from linzoo.data.formula.blocks import Block
from linzoo.data.formula.design import FormulaDesign
from linzoo.data.formula.text.parsed import Factor
from linzoo.data.records import Design, Rows

# The share of a column's spread that rounding may excuse. Without a limit, sin(t) would match
# anything once t was given in far smaller units.
MOST = 1e-3


@dataclass(frozen=True, eq=False)
class InheritedErrors:
    """The largest error in each column of [X y], of each factor's effects and of the spread.

    A column that is an input as it stands inherits nothing.
    """

    columns: Array
    effects: Mapping[Grouping, Array]
    spread: Array

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, design: Design, rows: Rows, share: float) -> Self:
        """If each value of each input may be off by this share of itself."""
        if not isinstance(design, FormulaDesign):
            return cls(np.zeros(len(design.names) + 1), {}, np.zeros(len(design.spread_names)))
        chunk, parsed = rows.as_chunk(), design.parsed

        def limited(sizes: Array, columns: Array) -> Array:
            return np.asarray(np.fmin(share * sizes, MOST * columns.std(axis=0)))

        def errors(blocks: Sequence[Block], columns: Array) -> Array:
            sizes = np.zeros(columns.shape[1])
            for block in blocks:
                sizes[block.columns] = _block_sizes(design, chunk, block)
            return limited(sizes, columns)

        of_y = np.zeros(len(chunk))
        if parsed.offsets or not parsed.response.is_column:
            for factor in parsed.response, *parsed.offsets:
                of_y += _sizes(design, chunk, factor, of_y)
        groups = zip(design.group_blocks.items(), rows.groups, strict=True)
        return cls(
            np.append(errors(design.blocks, rows.X), limited(of_y.max(keepdims=True), rows.y)),
            {grouping: errors(blocks, own.values) for (grouping, blocks), own in groups},
            np.zeros(0) if rows.spread is None else errors(design.spread_blocks, rows.spread),
        )


def _block_sizes(design: FormulaDesign, chunk: Chunk, block: Block) -> Array:
    """A block is a product of factors, so each passes on its own error times the others."""
    factors = [design.parsed.factors[name] for name in block.codings]
    numeric = [factor for factor in factors if factor.name not in design.levels]
    largest = np.zeros(block.width)
    if not numeric or (len(factors) == 1 and factors[0].is_column):
        return largest
    values = design.values(chunk, block.codings)
    for factor in numeric:
        sizes = {factor.name: _sizes(design, chunk, factor, values[factor.name])}
        largest += np.abs(design.build(values | sizes, len(chunk), [block])).max(axis=0)
    return largest


def _sizes(design: FormulaDesign, chunk: Chunk, factor: Factor, like: Array) -> Array:
    """Σ |x ∂f/∂x| over the factor's inputs x, in the shape of its values."""
    total = np.zeros(like.shape)
    for name in dict.fromkeys(factor.variables):
        if design.kinds[name] == "number":
            moved = slope(factor.expression, name, chunk, design.states)
            if moved is not None:
                total += np.abs(moved.T * chunk.columns[name]).T
    # An infinite slope, as of a root at zero, says nothing about the size of an error.
    return np.nan_to_num(total, posinf=0.0)
