"""The mergeable summary of each level of some grouping factors.

Let D be the columns [1 X y], and Z a factor's columns of effects, with every row times the root of
its weight. Within level j, Z_j = Q_j R_j, where the columns of Q_j are orthonormal. A summary holds
R_j, the part Q_jᵀD of D that the level's effects can reach, and a triangle for all that is left.
Cross-products are never subtracted, so no digits are lost however strong the groups are.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any

import numpy as np

from linzoo.analytic.numerics.arrays import EPSILON, Array, Indices, require_room, row_squares
from linzoo.analytic.numerics.errors import NonFiniteError
from linzoo.analytic.numerics.parallel import blocks, thread_map
from linzoo.analytic.numerics.summary.membership import Grouping, Levels, Membership, united
from linzoo.analytic.numerics.summary.triangles import triangular

# What is left of a column is rounding error if it is shorter than this share of the column.
ROUNDING = 50 * EPSILON
# A column has lost a digit if what is left of it is shorter than this share of what was removed.
CANCELLED = 0.1
BLOCK_NUMBERS = 50_000
# The fields of a LevelSummary that have an entry for each level.
BY_LEVEL = ("levels", "counts", "triangles", "between")


@dataclass(frozen=True, eq=False)
class LevelSummary:
    """One factor with J levels and q effects in each, beside p columns of D.

    Attributes:
        counts: the observations in each level.
        triangles: R_j, J by q by q. A row is zero if the level's rows do not tell that effect
            from those before it, as with a slope in a level of one row.
        between: Q_jᵀD, J by q by p.
        within: rows with the cross-products of D less its projection on every Q_j.
    """

    grouping: Grouping
    levels: Levels
    counts: Array
    triangles: Array
    between: Array
    within: Array


@dataclass(frozen=True, eq=False)
class GroupSummary:
    """`overlaps[f, g]` is Q_fᵀQ_g for factors f < g: sparse, and ordered by level, then effect."""

    factors: tuple[LevelSummary, ...]
    overlaps: Mapping[tuple[int, int], Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class _Reduced:
    """A factor's summary, with Q: row i has the entries basis[:, i] in level codes[i]."""

    summary: LevelSummary
    codes: Indices
    basis: Array

    def sparse_basis(self) -> Any:
        from scipy import sparse

        width, rows = self.basis.shape
        columns = width * self.codes[:, None] + np.arange(width)
        entries = self.basis.T.ravel(), columns.ravel(), width * np.arange(rows + 1)
        return sparse.csr_array(entries, shape=(rows, width * len(self.summary.levels)))


def summarise_levels(
    X: Array, y: Array, mass: Array | None, counts: Array | None, groups: Sequence[Membership]
) -> GroupSummary:
    """A row's mass is its count times its weight. Levels without a row are left out."""
    if mass is not None and not mass.all():
        kept = mass > 0
        X, y, mass, groups = X[kept], y[kept], mass[kept], [each.take(kept) for each in groups]
        counts = None if counts is None else counts[kept]
    reduced = []
    for each in groups:
        width = len(each.grouping.columns)
        columns = np.empty((width + X.shape[1] + 2, len(y)))
        columns[:width], columns[width] = each.values.T, 1.0
        columns[width + 1 : -1], columns[-1] = X.T, y
        if mass is not None:
            columns *= np.sqrt(mass)
        with np.errstate(over="ignore"):
            if not np.isfinite(row_squares(columns[:width])).all():
                raise NonFiniteError("A group term has a NaN or a number too large to square.")
        sizes = np.bincount(each.codes, counts, len(each.levels)).astype(float)
        levels, codes = each.levels, each.codes
        if not (used := sizes > 0).all():
            levels, codes, sizes = levels[used], np.cumsum(used)[codes] - 1, sizes[used]
        reduced.append(_reduce(each.grouping, levels, sizes, codes, columns, []))
    pairs = list(combinations(range(len(groups)), 2))
    bases = [each.sparse_basis() for each in reduced] if pairs else []
    overlaps = {(f, g): (bases[f].T @ bases[g]).tocsr() for f, g in pairs}
    return GroupSummary(tuple(each.summary for each in reduced), overlaps)


def merge_levels(parts: Sequence[GroupSummary]) -> GroupSummary:
    """Each level's q rows [R_j, Q_jᵀD] stand for its real ones, and are summarised again."""
    reduced = [_merge_factor(same) for same in zip(*(p.factors for p in parts), strict=True)]
    overlaps = {}
    for f, g in parts[0].overlaps:
        from scipy import sparse

        apart = sparse.block_diag([part.overlaps[f, g] for part in parts], format="csr")
        overlaps[f, g] = (reduced[f].sparse_basis().T @ apart @ reduced[g].sparse_basis()).tocsr()
    return GroupSummary(tuple(each.summary for each in reduced), overlaps)


def reorder_levels(summary: GroupSummary, orders: Sequence[Indices]) -> GroupSummary:
    """`orders[f]` lists the levels of factor f in the order that they are to have."""
    factors, effects = [], []
    for own, order in zip(summary.factors, orders, strict=True):
        moved = {name: getattr(own, name)[order] for name in BY_LEVEL}
        factors.append(replace(own, **moved))
        width = len(own.grouping.columns)
        effects.append((width * order[:, None] + np.arange(width)).ravel())
    overlaps = {
        (f, g): overlap[effects[f]][:, effects[g]].sorted_indices()
        for (f, g), overlap in summary.overlaps.items()
    }
    return GroupSummary(tuple(factors), overlaps)


def _merge_factor(parts: Sequence[LevelSummary]) -> _Reduced:
    first = parts[0]
    others = np.concatenate([first.levels[:0], *(part.levels for part in parts[1:])])
    levels, later = united(first.levels, others)
    codes = np.concatenate([np.arange(len(first.levels)), later])
    counts = np.bincount(codes, np.concatenate([part.counts for part in parts]))
    rows = np.concatenate([np.dstack([part.triangles, part.between]) for part in parts])
    columns = np.ascontiguousarray(rows.reshape(-1, rows.shape[2]).T)
    codes = np.repeat(codes, rows.shape[1])
    return _reduce(first.grouping, levels, counts, codes, columns, [p.within for p in parts])


def _reduce(
    grouping: Grouping,
    levels: Levels,
    counts: Array,
    codes: Indices,
    columns: Array,
    earlier: list[Array],
) -> _Reduced:
    """Gram–Schmidt in every level at once. `columns` holds those of [Z D], and is overwritten."""
    width = len(grouping.columns)
    numbers = len(levels) * width * len(columns)
    require_room(f"The levels of {grouping.name}", numbers, "Use fewer columns or fewer levels.")
    found, scratch = np.zeros((len(levels), width, len(columns))), np.empty(len(codes))

    def by_level(values: Array) -> Array:
        return np.bincount(codes, values, len(levels))

    def remove_effects(column: int) -> None:
        for effect in range(min(column, width)):
            step = by_level(np.multiply(columns[effect], columns[column], out=scratch))
            step.take(codes, out=scratch, mode="clip")
            columns[column] -= np.multiply(scratch, columns[effect], out=scratch)
            found[:, effect, column] += step

    for effect in range(width):
        # The second round removes what rounding left of the first.
        remove_effects(effect)
        remove_effects(effect)
        length = np.sqrt(by_level(columns[effect] ** 2))
        length[length <= ROUNDING * np.sqrt(row_squares(found[:, :, effect]))] = 0.0
        columns[effect] *= np.divide(1, length, np.zeros(len(levels)), where=length > 0)[codes]
        found[:, effect, effect] = length
    for column in range(width, len(columns)):
        remove_effects(column)
        if row_squares(columns[column]) < CANCELLED**2 * np.sum(found[:, :, column] ** 2):
            remove_effects(column)

    left, between = columns[width:].T, found[:, :, width:]
    parts = blocks(len(left), max(BLOCK_NUMBERS // left.shape[1], 8 * left.shape[1]))
    within = triangular(np.vstack([*earlier, *thread_map(lambda b: triangular(left[b]), parts)]))
    # A column that is constant within the levels must leave exactly nothing.
    reached = row_squares(between.reshape(-1, between.shape[2]).T)
    within[:, row_squares(within.T) <= EPSILON**2 * reached] = 0.0
    summary = LevelSummary(grouping, levels, counts, found[:, :, :width], between, within)
    return _Reduced(summary, codes, columns[:width].copy())
