"""From usable rows to their summary, once the design is known or as its levels turn up."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from linzoo.analytic.numerics import (
    MAX_RESULT_BYTES,
    Array,
    LevelSummary,
    Summary,
    merge_levels,
    summarise,
)
from linzoo.analytic.numerics import blocks as slices
from linzoo.data.cleaning.chunks import Chunk
from linzoo.data.formula.blocks import Block
from linzoo.data.formula.design import FormulaDesign
from linzoo.data.formula.learning import Seen, merge_seen, see_levels, settle_levels
from linzoo.data.formula.ordering import in_order
from linzoo.data.formula.pile import Pile, declared_orders, merge_declared
from linzoo.data.formula.text.parsed import Factor
from linzoo.data.holding import kept_for_model
from linzoo.data.limits import EXPANDED_BYTES, SLICE_NUMBERS
from linzoo.data.records import STREAMED, TOO_LARGE, Reading, Rows, join_rows, summarise_rows
from linzoo.data.scan import Scan, require_room_to_hold

# From this many levels, group means are quicker than the cross-products of indicators.
MANY_LEVELS = 50


def reduce_rows(design: FormulaDesign, scan: Scan) -> Reading:
    rows, width = None, len(design.names) + _group_width(design) + len(design.spread_names)
    if scan.held:
        numbers = scan.fold(len, operator.add) * width
        if scan.keep_rows:
            require_room_to_hold(numbers, scan.needs)
        in_proportion = width <= 4 * (len(design.kinds) + len(design.group_kinds))
        room = MAX_RESULT_BYTES if in_proportion else EXPANDED_BYTES
        if scan.keep_rows or 8 * numbers <= room:
            rows = join_rows(scan.fold(partial(_kept_rows, design), operator.add))
    if rows is not None and _widest_factor(design) is None:
        summary = summarise_rows(rows, design).named(design.names)
        if rows.groups:
            declared = scan.fold(declared_orders, merge_declared)
            summary = in_order(summary, design.parsed.groups, declared)
            rows = rows.among(summary)
    else:
        summary = _total(design, scan.fold(partial(_pile, design), operator.add))
    reason = TOO_LARGE if scan.held else STREAMED
    reading = Reading(design, summary, rows, scan.omitted, reason)
    return kept_for_model(reading, scan.times()) if scan.needs else reading


def _total(design: FormulaDesign, pile: Pile) -> Summary:
    return in_order(pile.merged(), design.parsed.groups, pile.declared).named(design.names)


def _pile(design: FormulaDesign, chunk: Chunk) -> Pile:
    widest = _widest_factor(design)
    width = len(design.names) + _group_width(design) + 1
    built = width - (widest.width if widest else 0)
    size = max(SLICE_NUMBERS // built, 4 * width)
    if len(chunk) > size:
        parts = (_pile(design, chunk.take(part)) for part in slices(len(chunk), size))
        return reduce(operator.add, parts)
    if widest:
        return Pile.of(_summarise_by_level(design, chunk, widest), chunk)
    return Pile.of(summarise_rows(_rows(design, chunk), design), chunk)


def _group_width(design: FormulaDesign) -> int:
    return sum(len(each.columns) for each in design.groupings)


def _rows(design: FormulaDesign, chunk: Chunk) -> Rows:
    values = design.values(chunk)
    X, y = design.build(values, len(chunk)), design.target(chunk)
    groups, spread = design.memberships(values, chunk), design.spread(values, len(chunk))
    return Rows(X, y, chunk.weights, chunk.counts, chunk.places.index, groups=groups, spread=spread)


def _kept_rows(design: FormulaDesign, chunk: Chunk) -> list[Rows]:
    offset = design.offset(chunk) if design.parsed.offsets else None
    labels = {n: own.as_column() for n, own in chunk.labels.items() if n not in chunk.columns}
    return [replace(_rows(design, chunk), offset=offset, inputs={**chunk.columns, **labels})]


def _widest_factor(design: FormulaDesign) -> Block | None:
    """The widest block that is one factor with many levels. Group terms need all of X built."""
    if design.groupings:
        return None
    candidates = [
        block
        for block in design.blocks
        if len(block.codings) == 1 and block.codings.keys() <= design.levels.keys()
        if block.width >= MANY_LEVELS
    ]
    return max(candidates, key=lambda block: block.width, default=None)


def _summarise_by_level(design: FormulaDesign, chunk: Chunk, grouping: Block) -> Summary:
    """Cross-products are those within the groups plus those of the group means.

    The grouping's own columns are constant within a group, so they are built once per level
    and not once per row.
    """
    values = design.values(chunk)
    ((name, coding),) = grouping.codings.items()
    present, groups = np.unique(values[name], return_inverse=True)
    others = design.build(values, len(chunk), [b for b in design.blocks if b is not grouping])
    rows = np.vstack([others.T, design.target(chunk)])
    given = (part for part in (chunk.weights, chunk.counts) if part is not None)
    mass = reduce(np.multiply, given, np.ones(len(chunk)))
    totals = np.bincount(groups, mass)
    means = np.zeros((len(rows), len(present)))
    # The second round removes what rounding left of the means.
    for _ in range(2):
        step = np.array([np.bincount(groups, mass * column) for column in rows]) / totals
        rows -= step[:, groups]
        means += step
    within = summarise(rows[:-1].T, rows[-1], chunk.weights, chunk.counts)

    def with_grouping(columns: Array, own: Array) -> Array:
        return np.hstack([columns[:, : grouping.start], own, columns[:, grouping.start :]])

    centres = with_grouping(means.T, coding.expand(present))
    between = summarise(centres[:, :-1], centres[:, -1], totals)
    padded = with_grouping(within.factor, np.zeros((len(within.factor), grouping.width)))
    within = replace(within, code=max(within.code, between.code))
    return _with_factor(within, between.mean, np.vstack([between.factor, padded]))


def reduce_once(
    design: FormulaDesign, factors: Sequence[Factor], scan: Scan
) -> tuple[Mapping[str, Seen], Reading]:
    """Find the levels of `factors` and summarise, in a single pass.

    The running summary has an indicator for every combination of levels seen so far. Any coding
    of any larger set of levels is a linear map of those.
    """
    seen: dict[str, Seen] = {}

    def measure(chunk: Chunk) -> tuple[FormulaDesign, Pile]:
        seen.update(merge_seen(seen, see_levels(factors, design.states, chunk)))
        wide = replace(design, levels=settle_levels(design.parsed, seen), saturated=True)
        return wide, _pile(wide, chunk)

    wide, pile = scan.fold(measure, lambda a, b: (b[0], _recode(*a, b[0]) + b[1]))
    final = replace(wide, saturated=False)
    summary = _total(final, _recode(wide, pile, final))
    return seen, Reading(final, summary, None, scan.omitted, STREAMED)


def _recode(wide: FormulaDesign, pile: Pile, target: FormulaDesign) -> Pile:
    """The summary of a saturated design's rows in the columns of `target`."""
    if target.saturated and wide.levels == target.levels:
        return pile
    summary, groups = pile.merged(), None

    def recoded(rows: Array, before: int = 0) -> Array:
        """Rows of [X y], after some other columns."""
        X = _recode_blocks(rows[..., before:], wide.blocks, target.blocks, wide, target)
        return np.concatenate([rows[..., :before], *X, rows[..., -1:]], axis=-1)

    if summary.groups is not None:
        factors = []
        for own, grouping in zip(summary.groups.factors, target.groupings, strict=True):
            blocks = wide.group_blocks[own.grouping], target.group_blocks[grouping]
            effects = np.dstack(_recode_blocks(own.triangles, *blocks, wide, target))
            between, within = recoded(own.between, before=1), recoded(own.within, before=1)
            factors.append(LevelSummary(grouping, own.levels, own.counts, effects, between, within))
        # Merging makes each level's rows a triangle again.
        groups = merge_levels([replace(summary.groups, factors=tuple(factors))])
    summary = _with_factor(summary, recoded(summary.mean), recoded(summary.factor))
    return Pile((replace(summary, groups=groups),), pile.declared)


def _recode_blocks(
    rows: Array,
    old: Sequence[Block],
    new: Sequence[Block],
    wide: FormulaDesign,
    target: FormulaDesign,
) -> list[Array]:
    """The columns of each new block, from rows whose last axis has those of the old ones."""
    sources = {block.term: block for block in old}
    columns = []
    for block in new:
        source = sources[block.term]
        recoding: Array = np.ones((1, 1))
        for name, coding in source.codings.items():
            if name not in block.codings:
                part = np.ones((len(coding.names), 1))
            elif name in wide.levels:
                codes = {level: code for code, level in enumerate(target.levels[name])}
                part = block.codings[name].expand(np.array([codes[v] for v in wide.levels[name]]))
            else:
                part = block.codings[name].expand(np.eye(len(coding.names)))
            recoding = np.kron(part, recoding)
        columns.append(rows[..., source.columns] @ recoding)
    return columns


def _with_factor(summary: Summary, mean: Array, rows: Array) -> Summary:
    """The same observations with these means, and the cross-product of these rows."""
    # Both were made from means that had been rounded, as in a merge.
    summary = replace(summary, mean=mean, factor=rows, names=None, drift=summary.drift + 1)
    # Selecting every column makes the factor triangular again.
    return summary.select(range(summary.columns))
