"""Any twin against any draws: what is compared.

Every comparison is a bounded or light-tailed function of one draw whose expectation under the
twin is known. Its average over the chains then has a standard error.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics import Array, blocks, row_squares
from linzoo.checking import thresholds
from linzoo.checking.draws.gaps import LEVEL_NAMES, LEVELS, Batch

# Ample for standardised values whose averages have Monte Carlo error, and twice as fast.
SINGLE = np.float32
# Tails that are light enough to go unclipped never get this many sds out. Wild draws stop here.
MAX_Z = 20.0
# Pairs are chosen among at most this many quantities.
MAX_PAIRED = 400
BLOCK_NUMBERS = 250_000


@dataclass(frozen=True, eq=False)
class Cloud:
    """Values that are also judged together, by each draw's squared distance from their centre.

    The metric comes from a separate set of the twin's draws, so that it favours no side. The
    quantities from `others` on are those with which the distance may grow.
    """

    name: str
    sampled: Array
    reference: Array
    others: int


@dataclass(frozen=True, eq=False)
class Quantities:
    """One row per scalar quantity, scales last. What the twin has no formula for is NaN."""

    names: list[str]
    sampled: Array
    reference: Array
    mean: Array
    sd: Array
    tail_index: Array
    quantiles: Array
    cloud: Cloud


def batches(known: Quantities) -> Iterator[Batch]:
    standard = [np.empty(side.shape, SINGLE) for side in (known.sampled, known.reference)]
    for block in blocks(len(known.names), BLOCK_NUMBERS // known.reference.shape[1]):
        yield from _marginals(known, block, standard)
    yield _correlations(known.names, standard, _strongest_pairs(standard[1]))
    yield from _joint(known, standard)


def _marginals(known: Quantities, block: slice, standard: list[Array]) -> Iterator[Batch]:
    names, sampled, reference = known.names[block], known.sampled[block], known.reference[block]
    count, quantiles = len(names), known.quantiles[block].copy()
    drawn = np.isnan(quantiles[:, 0])
    quantiles[drawn] = np.quantile(reference[drawn], LEVELS, axis=1).T
    observed = np.quantile(sampled, LEVELS, axis=1)
    for k, level in enumerate(LEVELS):
        below = [(side <= quantiles[:, k, None]).astype(SINGLE) for side in (sampled, reference)]
        expected = np.where(drawn, np.nan, level)
        yield Batch(names, [LEVEL_NAMES[k]] * count, quantiles[:, k], observed[k], below, expected)

    squares = (reference - reference.mean(axis=1, keepdims=True)) ** 2
    kurtosis = row_squares(squares / squares.mean(axis=1, keepdims=True)) / squares.shape[1]
    tail_index = known.tail_index[block]
    # An unknown tail is taken for that of the t with this kurtosis.
    guess = np.where(kurtosis > 3, 4 + 6 / (kurtosis - 3), np.inf)
    tail_index = np.where(np.isnan(tail_index), guess, tail_index)
    heavy = (tail_index <= thresholds.MIN_TAIL_INDEX) | (kurtosis > thresholds.MAX_KURTOSIS)
    if heavy.any():
        low, high = np.full((count, 1), -np.inf), np.full((count, 1), np.inf)
        levels = [thresholds.CLIP, 1 - thresholds.CLIP]
        low[heavy], high[heavy] = np.quantile(reference[heavy], levels, axis=1, keepdims=True)
        sampled, reference = np.clip(sampled, low, high), np.clip(reference, low, high)
    estimated = heavy | np.isnan(known.mean[block])
    mean = np.where(estimated, reference.mean(axis=1), known.mean[block])
    sd = np.where(estimated, reference.std(axis=1), known.sd[block])
    for side, values in zip(standard, (sampled, reference), strict=True):
        side[block] = np.clip((values - mean[:, None]) / sd[:, None], -MAX_Z, MAX_Z)
    z, unknown = [side[block] for side in standard], np.where(estimated, np.nan, 0.0)
    prefixes = np.where(heavy, "clipped ", "").tolist()
    yield Batch(names, [p + "mean" for p in prefixes], mean, sampled.mean(axis=1), z, unknown)
    # Draws that are all far off would be clipped to one value, and seem to have no spread.
    centred = (sampled - observed[LEVEL_NAMES.index("50%"), :, None]) / sd[:, None]
    spreads = np.clip(centred, -MAX_Z, MAX_Z).astype(SINGLE), z[1]
    squared = [(side - side.mean(axis=1, keepdims=True)) ** 2 for side in spreads]
    yield Batch(names, [p + "sd" for p in prefixes], sd, sampled.std(axis=1), squared, unknown + 1)

    waves = [np.cos(thresholds.SHAPE_FREQUENCY * side) for side in z]
    yield _estimated(names, "shape", *waves)


def _estimated(names: list[str], statistic: str, series: Array, reference: Array) -> Batch:
    exact, sampled = reference.mean(axis=1), series.mean(axis=1)
    return Batch(names, [statistic] * len(names), exact, sampled, (series, reference))


def _strongest_pairs(reference: Array) -> Array:
    """Pairs of quantities, chosen by the twin alone. Of very many, the last hold the scales."""
    kept = np.arange(len(reference))[-MAX_PAIRED:]
    first, second = np.triu_indices(len(kept), 1)
    strength = np.abs(reference[kept] @ reference[kept].T)[first, second]
    chosen = np.sort(np.argsort(-strength)[: thresholds.MAX_PAIRS])
    return np.array([kept[first[chosen]], kept[second[chosen]]])


def _correlations(
    names: list[str], standard: list[Array], pairs: Array, statistic: str = "correlation"
) -> Batch:
    first, second = pairs
    if not len(first):
        return Batch([], [], np.zeros(0), np.zeros(0), standard)
    used, (left_at, right_at) = np.unique(pairs), np.searchsorted(np.unique(pairs), pairs)
    observed, exact = (
        np.atleast_2d(np.corrcoef(side[used]))[left_at, right_at] for side in standard
    )
    # The correlation's influence function. Unlike a plain product, it keeps its power near ±1.
    series = []
    for side in standard:
        values, squares = np.empty((len(first), side.shape[1]), SINGLE), side[used] ** 2 / 2
        for k, rho in enumerate(exact.tolist()):
            values[k] = side[first[k]] * side[second[k]] - rho * (
                squares[left_at[k]] + squares[right_at[k]]
            )
        series.append(values)
    labels = [f"{names[i]} with {names[j]}" for i, j in pairs.T]
    return Batch(labels, [statistic] * len(labels), exact, observed, series)


def _joint(known: Quantities, standard: list[Array]) -> Iterator[Batch]:
    """How far the cloud's values lie from their centre, and how that grows with the others."""
    cloud, first = known.cloud, known.cloud.others
    sampled, exact = (np.log(side + 1e-300) for side in (cloud.sampled, cloud.reference))
    z = [np.clip((side - exact.mean()) / exact.std(), -4, 4)[None] for side in (sampled, exact)]
    yield _estimated([cloud.name], "distance", *z)
    others = np.arange(1, len(known.names) - first + 1)
    sides = [np.vstack([far, side[first:]]) for far, side in zip(z, standard, strict=True)]
    pairs = np.array([np.zeros_like(others), others])
    yield _correlations([cloud.name, *known.names[first:]], sides, pairs, "spread")
