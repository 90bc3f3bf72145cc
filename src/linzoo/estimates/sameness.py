"""Whether some rows are those that were fitted, up to rounding."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from linzoo.analytic.numerics import (
    EPSILON,
    LEVEL_ROUNDING,
    Array,
    LevelSummary,
    Summary,
    blocks,
    row_squares,
    united,
)
from linzoo.data import Rows

BLOCK_NUMBERS = 100_000
# The share of a column's spread that the arithmetic of a summary may lose.
ARITHMETIC = 1e-9
# Values that were parsed or computed again may each be off by so many roundings.
ROUNDINGS = 8
# The share of itself by which a value may be off. R and spreadsheets write only 15 digits.
OF_VALUE = 5e-15 + ROUNDINGS * EPSILON
# A sum of many values' errors stays within this many times the root of their limits' squares.
# That is about six of its sds.
SCATTER = 2.5


@dataclass(frozen=True, eq=False)
class _Moments:
    """Of the columns of [X y]. Unlike a summary, they take n d multiplications and no matrix."""

    weight: float
    mean: Array
    spreads: Array
    with_response: Array
    drift: float = 0.0

    @classmethod
    def of_summary(cls, summary: Summary) -> Self:
        covariances = summary.factor[:, -1] @ summary.factor / summary.weight
        return cls(summary.weight, summary.mean, summary.spreads, covariances, summary.drift)

    @classmethod
    @np.errstate(all="ignore")
    def of_rows(cls, rows: Rows, centre: Array) -> Self:
        """Products are taken about `centre`, which is the mean if these are the right rows."""
        weight, sums = 0.0, np.zeros((3, len(centre)))
        for block in blocks(len(rows.y), BLOCK_NUMBERS // len(centre)):
            columns = np.empty((len(centre), block.stop - block.start))
            np.subtract(rows.X[block].T, centre[:-1, None], out=columns[:-1])
            np.subtract(rows.y[block], centre[-1:], out=columns[-1])
            roots = np.sqrt(_masses(rows, block))
            columns *= roots
            weight += roots @ roots
            sums += [columns @ roots, row_squares(columns), columns @ columns[-1]]
        shift, squares, products = sums / weight
        spreads = np.sqrt(np.maximum(squares - shift**2, 0.0))
        return cls(weight, centre + shift, spreads, products - shift * shift[-1])

    def difference(self, other: Self, names: Sequence[str], rows: Rows | None) -> str | None:
        """A column's distance from zero excuses only the rounding that it really brings."""
        if not np.isclose(self.weight, other.weight, rtol=1e-10, atol=0):
            return "the weights differ"
        of_merges = (self.drift + other.drift) * EPSILON * np.abs(self.mean)
        of_summaries = ARITHMETIC * self.spreads + of_merges
        of_values = OF_VALUE * np.abs(self.mean)
        allowed = of_summaries + (of_values if rows is None else self._averaged(of_values, rows))
        # Every value may have been rounded the same way, which moves only the mean.
        alike = np.abs(self.mean - other.mean) <= of_summaries + of_values
        alike &= np.abs(self.spreads - other.spreads) <= allowed
        if not alike.all():
            return f"{names[int(alike.argmin())]!r} has other values"
        spreads = np.maximum(self.spreads, other.spreads)
        of_products = allowed * spreads[-1] + allowed[-1] * spreads
        alike = np.abs(self.with_response - other.with_response) <= of_products
        if not alike.all():
            return f"{names[int(alike.argmin())]!r} has another covariance with the response"
        return None

    def _averaged(self, errors: Array, rows: Rows) -> Array:
        """What is left of each column's errors in an average over the rows.

        Equal values are rounded alike, so the commonest one limits how far the errors cancel.
        """
        left = errors.copy()
        # In other columns the errors are too small to matter, or as large as the spread itself.
        for column in np.flatnonzero(
            (ARITHMETIC * self.spreads < errors) & (errors < self.spreads)
        ):
            values = rows.X[:, column] if column < rows.X.shape[1] else rows.y
            _, codes = np.unique(values, return_inverse=True)
            commonest = np.bincount(codes, _masses(rows, slice(None))).max() / self.weight
            left[column] *= min(SCATTER * commonest**0.5, 1.0)
        return left


def _masses(rows: Rows, block: slice) -> Array:
    """Each row's weight times its count."""
    masses = np.ones(len(rows.y[block]))
    for factors in (rows.weights, rows.counts):
        if factors is not None:
            masses *= factors[block]
    return masses


def change(summary: Summary, rows: Rows, names: Sequence[str]) -> str | None:
    """In words, how the rows that a summary was made from have changed since, if they have."""
    now = _Moments.of_rows(rows, summary.mean)
    return _Moments.of_summary(summary).difference(now, names, rows)


def same_rows(first: Summary, second: Summary) -> bool:
    if first.columns != second.columns:
        return False
    return difference(first, second, [*first.column_names, "y"]) is None


def difference(
    first: Summary, second: Summary, names: Sequence[str], rows: Rows | None = None
) -> str | None:
    """In words, how two summaries of the same columns differ, if they do.

    If both have groups, each level must have the same sums too. `names` are those of [X y].
    With the `rows` of the second, smaller changes can be told from rounding.
    """
    if first.count != second.count:
        return "their number differs"
    if found := _Moments.of_summary(first).difference(_Moments.of_summary(second), names, rows):
        return found
    if first.groups and second.groups:
        if len(first.groups.factors) != len(second.groups.factors):
            return "the group terms differ"
        for ours, theirs in zip(first.groups.factors, second.groups.factors, strict=True):
            if found := _level_difference(first, first.drift + second.drift, ours, theirs, names):
                return found
    return None


def _level_difference(
    whole: Summary, drift: float, first: LevelSummary, second: LevelSummary, names: Sequence[str]
) -> str | None:
    """Each label must have the same count, and the same products of its effects' columns."""
    grouping = first.grouping
    if grouping != second.grouping:
        return "the group terms differ"
    levels, places = united(second.levels, first.levels)
    if not len(levels) == len(first.levels) == len(second.levels):
        return f"{grouping.name!r} has other levels"
    if not np.array_equal(first.counts, second.counts[places]):
        return f"the levels of {grouping.name!r} have other numbers of rows"

    centring = _centring(first)
    ours, theirs = (_centred_products(own, centring, whole.mean) for own in (first, second))
    alike = np.abs(ours - theirs[places]) <= _allowed_in_products(whole, drift, first, centring)
    if alike.all():
        return None
    column, effect = np.argwhere(~alike.all(axis=0).T)[0]
    # The constant column has no name, and the intercept's is no help.
    effects = ["", *grouping.columns[1:]] if grouping.intercept else grouping.columns
    pair = dict.fromkeys([effects[effect], [*effects, "", *names][column]])
    culprits = " or ".join(repr(name) for name in pair if name)
    what = f"{culprits} has other values" if culprits else "the weights differ"
    return f"{what} within the levels of {grouping.name!r}"


def _centring(own: LevelSummary) -> Array:
    """C such that each column of ZC is that of Z less its regression on those before it.

    After an intercept, that takes out a slope's mean, which would otherwise hide its changes.
    """
    width = len(own.grouping.columns)
    pooled, centring = own.triangles.reshape(-1, width), np.eye(width)
    for effect in range(1, width):
        centring[:effect, effect] = -np.linalg.lstsq(pooled[:, :effect], pooled[:, effect])[0]
    return centring


def _allowed_in_products(whole: Summary, drift: float, own: LevelSummary, centring: Array) -> Array:
    """A product may be off by each factor's error times the other's length."""
    lengths = np.linalg.norm(own.triangles @ centring, axis=1)
    uncentred = np.linalg.norm(own.triangles, axis=1)
    # A level's summary drops whatever is left of an effect's column below LEVEL_ROUNDING.
    share = OF_VALUE + LEVEL_ROUNDING + drift * EPSILON
    of_effects = ARITHMETIC * lengths + share * uncentred @ np.abs(centring)

    # Those of [1 X y]. A summary has a level's own weight only as the intercept's squared length.
    root = whole.weight**0.5
    own_roots = uncentred[:, :1] if own.grouping.intercept else np.full((len(lengths), 1), root)
    spreads, sizes = np.append(1.0, whole.spreads), np.append(0.0, np.abs(whole.mean))
    of_columns = (ARITHMETIC * spreads + (ROUNDINGS + drift) * EPSILON * sizes) * root
    errors = np.hstack([of_effects, of_columns + OF_VALUE * sizes * own_roots])
    longest = errors + np.hstack([lengths, np.tile(spreads * root, (len(lengths), 1))])
    allowed = lengths[:, :, None] * errors[:, None] + of_effects[:, :, None] * longest[:, None]
    return np.asarray(allowed)


def _centred_products(own: LevelSummary, centring: Array, mean: Array) -> Array:
    """Zᵀ[Z 1 X y] in each level, with Z centred, and X and y about `mean`.

    Otherwise the rounding of a level's total weight would be multiplied by that mean.
    """
    effects, ones, columns = own.triangles @ centring, own.between[:, :, :1], own.between[:, :, 1:]
    return np.asarray(effects.mT @ np.dstack([effects, ones, columns - ones * mean]))
