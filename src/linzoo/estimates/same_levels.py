"""Whether each level of a group term has the sums that were fitted, up to rounding."""

import numpy as np

from linzoo.analytic.numerics import EPSILON, LEVEL_ROUNDING, Array, LevelSummary, Summary
from linzoo.estimates.same_columns import ARITHMETIC, OF_VALUE, ROUNDINGS


def differing_products(
    whole: Summary, drift: float, first: LevelSummary, second: LevelSummary, inherited: Array
) -> list[int]:
    """The two columns of [Z 1 X y] behind the first product that differs in a level, if any does.

    Both have their levels in one order. `inherited` is each column's error from its inputs.
    """
    centring = _centring(first)
    ours, theirs = (_centred_products(own, centring, whole.mean) for own in (first, second))
    alike = np.abs(ours - theirs) <= _allowed(whole, drift, first, centring, inherited)
    return [] if alike.all() else list(np.argwhere(~alike.all(axis=0).T)[0][::-1])


def _centring(own: LevelSummary) -> Array:
    """C such that each column of ZC is that of Z less its regression on those before it.

    After an intercept, that takes out a slope's mean, which would otherwise hide its changes.
    """
    width = len(own.grouping.columns)
    pooled, centring = own.triangles.reshape(-1, width), np.eye(width)
    for effect in range(1, width):
        centring[:effect, effect] = -np.linalg.lstsq(pooled[:, :effect], pooled[:, effect])[0]
    return centring


def _allowed(
    whole: Summary, drift: float, own: LevelSummary, centring: Array, inherited: Array
) -> Array:
    """A product may be off by each factor's error times the other's length."""
    lengths = np.linalg.norm(own.triangles @ centring, axis=1)
    uncentred = np.linalg.norm(own.triangles, axis=1)
    # A summary has a level's own weight only as the intercept's squared length.
    root = whole.weight**0.5
    own_roots = uncentred[:, :1] if own.grouping.intercept else np.full((len(lengths), 1), root)
    passed_to_effects, passed_to_columns = np.hsplit(inherited * own_roots, [len(centring)])

    # A level's summary drops whatever is left of an effect's column below LEVEL_ROUNDING.
    share = OF_VALUE + LEVEL_ROUNDING + drift * EPSILON
    of_effects = ARITHMETIC * lengths + (share * uncentred + passed_to_effects) @ np.abs(centring)

    # Those of [1 X y].
    spreads, sizes = np.append(1.0, whole.spreads), np.append(0.0, np.abs(whole.mean))
    of_columns = (ARITHMETIC * spreads + (ROUNDINGS + drift) * EPSILON * sizes) * root
    errors = np.hstack([of_effects, of_columns + OF_VALUE * sizes * own_roots + passed_to_columns])
    longest = errors + np.hstack([lengths, np.tile(spreads * root, (len(lengths), 1))])
    allowed = lengths[:, :, None] * errors[:, None] + of_effects[:, :, None] * longest[:, None]
    return np.asarray(allowed)


def _centred_products(own: LevelSummary, centring: Array, mean: Array) -> Array:
    """Zᵀ[Z 1 X y] in each level, with Z centred, and X and y about `mean`.

    Otherwise the rounding of a level's total weight would be multiplied by that mean.
    """
    effects, ones, columns = own.triangles @ centring, own.between[:, :, :1], own.between[:, :, 1:]
    return np.asarray(effects.mT @ np.dstack([effects, ones, columns - ones * mean]))
