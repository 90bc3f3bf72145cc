"""The columns of each term, chosen so that no term repeats what earlier ones span."""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from linzoo.analytic.numerics import Array, Grouping
from linzoo.data.formula.contrasts import Coding, Contrast, indicators
from linzoo.data.formula.text.parsed import Effects, Formula, GroupFactor
from linzoo.data.limits import MAX_COLUMNS, MAX_GROUP_COLUMNS

# The factors of a block, each with whether it is coded by contrasts rather than in full.
type Layout = dict[str, bool]


@dataclass(frozen=True, eq=False)
class Block:
    """Columns that are all the products of some factors' codings, the first varying fastest.

    The product of none is the intercept of a group term.
    """

    term: tuple[str, ...]
    codings: Mapping[str, Coding]
    start: int

    @property
    def names(self) -> list[str]:
        choices = [coding.names for coding in reversed(list(self.codings.values()))]
        return [":".join(reversed(parts)) or "Intercept" for parts in itertools.product(*choices)]

    @cached_property
    def width(self) -> int:
        return math.prod(len(coding.names) for coding in self.codings.values())

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.width)

    @property
    def has_indicators(self) -> bool:
        return any(coding.positions is not None for coding in self.codings.values())

    def fill(self, out: Array, values: Mapping[str, Array]) -> None:
        """Write the block. Indicators are scattered, so for them `out` must hold zeros."""
        product, stride = None, 1
        targets, column, present = np.zeros(1, dtype=int), np.zeros(1, dtype=int), None
        for name, coding in self.codings.items():
            if coding.positions is not None:
                position = coding.positions[values[name]]
                column = column + stride * position
                present = position >= 0 if present is None else present & (position >= 0)
            else:
                part = coding.expand(values[name])
                if product is not None:
                    width = part.shape[1] * product.shape[1]
                    part = np.multiply(part[:, :, None], product[:, None, :], dtype=float)
                    part = part.reshape(len(part), width)
                product = part
                targets = np.add.outer(stride * np.arange(len(coding.names)), targets).ravel()
            stride *= len(coding.names)
        if present is None:
            out[:] = 1.0 if product is None else product
        else:
            rows = np.flatnonzero(present)
            entries = 1.0 if product is None else product[rows]
            out[rows[:, None], column[rows, None] + targets] = entries


def lay_out(
    formula: Formula,
    levels: Mapping[str, Sequence[str]],
    numeric: Mapping[str, Coding],
    spanning: Collection[str],
    saturated: bool,
) -> tuple[Block, ...]:
    """`saturated` gives every term an indicator for each combination of its levels."""
    blocks: list[Block] = []
    spanned: set[frozenset[str]] = {frozenset()} if formula.intercept else set()
    start = 0
    for term in formula.terms:
        layouts = [dict.fromkeys(term, False)] if saturated else _layouts(term, spanning, spanned)
        for layout in layouts:
            widths = {
                name: len(levels[name] if name in levels else numeric[name].names)
                for name in layout
            }
            sizes = [widths[name] - 1 if layout[name] else widths[name] for name in layout]
            if start + math.prod(sizes) > MAX_COLUMNS:
                raise ValueError(
                    f"With the term {':'.join(term)} the formula has {start + math.prod(sizes):,} "
                    f"columns, past the limit of {MAX_COLUMNS:,}. Remove it or merge rare levels."
                )
            codings = {}
            for name, reduced in layout.items():
                if name not in levels and reduced:
                    codings[name] = Coding(numeric[name].names[1:], skipped=1)
                elif name not in levels:
                    codings[name] = numeric[name]
                elif reduced:
                    contrast = formula.factors[name].contrast or Contrast()
                    codings[name] = contrast.coding(name, levels[name])
                else:
                    codings[name] = indicators(name, levels[name])
            blocks.append(Block(term, codings, start))
            start += blocks[-1].width
    return tuple(blocks)


def lay_out_group(
    factor: GroupFactor, blocks_of: Callable[[Effects], Sequence[Block]]
) -> tuple[Grouping, tuple[Block, ...]]:
    """The columns that vary by a factor. Each group term is coded as if it were a formula."""
    blocks: list[Block] = []
    sets: list[tuple[int, ...]] = []
    width = 0
    for effects in factor.effects:
        first, constant = width, [Block((), {}, 0)] if effects.intercept else []
        for block in (*constant, *blocks_of(effects)):
            blocks.append(replace(block, start=width))
            width += block.width
        own = range(first, width)
        sets += [tuple(own)] if effects.correlated else [(column,) for column in own]
    if width > MAX_GROUP_COLUMNS:
        raise ValueError(
            f"{width:,} columns vary by {factor.name}, past the limit of {MAX_GROUP_COLUMNS}. For "
            f"an effect of each level of f in each group, write (1 | {factor.name}:f)."
        )
    names = tuple(name for block in blocks for name in block.names)
    if len(set(names)) < len(names):
        raise ValueError(
            f"Two columns named {max(names, key=names.count)!r} vary by {factor.name}. Rename one."
        )
    return Grouping(factor.name, names, tuple(sets), factor.effects[0].intercept), tuple(blocks)


def _layouts(
    term: tuple[str, ...], categorical: Collection[str], spanned: set[frozenset[str]]
) -> list[Layout]:
    """The blocks that a term adds to those in `spanned`, which is updated.

    A categorical factor's indicators span the constant and its contrasts. So a term spans one
    piece for each subset of its categorical factors, and it keeps the pieces that are new.
    """
    layouts: list[Layout] = []
    for piece in sorted(_pieces(term, categorical), key=len):
        if frozenset(piece) not in spanned:
            spanned.add(frozenset(piece))
            # A piece and the same piece times a factor's contrasts make that factor's indicators.
            while pair := _smaller_by_one(piece, layouts):
                layouts.remove(pair[0])
                piece = piece | {pair[1]: False}
            layouts.append(piece)
    return layouts


def _pieces(term: tuple[str, ...], categorical: Collection[str]) -> Iterator[Layout]:
    options = [(True, None) if name in categorical else (False,) for name in term]
    for choice in itertools.product(*options):
        pairs = zip(term, choice, strict=True)
        yield {name: reduced for name, reduced in pairs if reduced is not None}


def _smaller_by_one(piece: Layout, layouts: list[Layout]) -> tuple[Layout, str] | None:
    for other in layouts:
        if len(other) == len(piece) - 1 and other.items() <= piece.items():
            (extra,) = piece.keys() - other.keys()
            if piece[extra]:
                return other, extra
    return None
