"""Any twin against any draws: what is compared.

Every comparison is a bounded or light-tailed function of one draw whose expectation under the
twin is known. Its average over the chains then has a standard error.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics import Array, Draws, Parameter, Posterior, Role, blocks, row_squares
from linzoo.checking import thresholds
from linzoo.checking.draws.gaps import LEVEL_NAMES, LEVELS, Batch
from linzoo.checking.draws.wild import Ellipsoid
from linzoo.checking.variables import Layout, on_log_scale

JOINT = "all coefficients"
# Ample for standardised values whose averages have Monte Carlo error, and twice as fast.
SINGLE = np.float32
# Tails that are light enough to go unclipped never get this many sds out. Wild draws stop here.
MAX_Z = 20.0
# Pairs are chosen among at most this many quantities.
MAX_PAIRED = 400
BLOCK_NUMBERS = 250_000


@dataclass(frozen=True, eq=False)
class Quantities:
    """One row per scalar quantity. Means and sds are NaN where the twin has no formula."""

    names: list[str]
    sampled: Array
    reference: Array
    mean: Array
    sd: Array
    tail_index: Array
    quantiles: Array


def quantities(posterior: Posterior, layout: Layout, draws: Draws, reference: Draws) -> Quantities:
    # There may be thousands of coefficients, so the posterior describes them all at once.
    described = [posterior.mean, posterior.sd, posterior.tail_indices, posterior.quantiles(LEVELS)]
    facts, columns = [np.column_stack(described)], list(range(posterior.size))
    for each in layout.listed:
        if each.role is not Role.COEFFICIENT:
            count, first = len(each.labels), layout.columns(each).start
            chosen = np.linspace(0, count - 1, min(count, thresholds.MAX_COMPARED)).round()
            facts += [_facts(each, int(k)) for k in chosen]
            columns += [first + int(k) for k in chosen]
    known, logged = np.vstack(facts), layout.logged[columns]
    sampled, exact = (layout.values(side).T[columns] for side in (draws, reference))
    sampled[logged], exact[logged] = np.log(sampled[logged]), np.log(exact[logged])
    mean, sd, tail_index = known[:, :3].T
    names = [layout.quantities[k] for k in columns]
    return Quantities(names, sampled, exact, mean, sd, tail_index, known[:, 3:])


def _facts(parameter: Parameter, position: int) -> Array:
    marginal = parameter.marginal(position)
    if on_log_scale(parameter):
        return np.array([np.nan, np.nan, np.inf, *np.log(marginal.ppf(LEVELS))])
    return np.array([marginal.mean(), marginal.std(), marginal.tail_index, *marginal.ppf(LEVELS)])


def batches(known: Quantities, coefficients: Array) -> Iterator[Batch]:
    """`coefficients` is a separate set of the twin's draws, for a metric that favours no side."""
    standard = [np.empty(side.shape, SINGLE) for side in (known.sampled, known.reference)]
    for block in blocks(len(known.names), BLOCK_NUMBERS // known.reference.shape[1]):
        yield from _marginals(known, block, standard)
    yield _correlations(known.names, standard, _strongest_pairs(standard[1]))
    yield from _joint(known, standard, Ellipsoid.around(coefficients))


def _marginals(known: Quantities, block: slice, standard: list[Array]) -> Iterator[Batch]:
    names, sampled, reference = known.names[block], known.sampled[block], known.reference[block]
    count, quantiles = len(names), known.quantiles[block]
    observed = np.quantile(sampled, LEVELS, axis=1)
    for k, level in enumerate(LEVELS):
        below = [(side <= quantiles[:, k, None]).astype(SINGLE) for side in (sampled, reference)]
        yield Batch(names, [LEVEL_NAMES[k]] * count, quantiles[:, k], observed[k], below, level)

    squares = (reference - reference.mean(axis=1, keepdims=True)) ** 2
    kurtosis = row_squares(squares / squares.mean(axis=1, keepdims=True)) / squares.shape[1]
    heavy = (known.tail_index[block] <= thresholds.MIN_TAIL_INDEX) | (
        kurtosis > thresholds.MAX_KURTOSIS
    )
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
    squared = [(side - side.mean(axis=1, keepdims=True)) ** 2 for side in z]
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


def _joint(known: Quantities, standard: list[Array], ellipsoid: Ellipsoid) -> Iterator[Batch]:
    """How far the coefficients lie from their centre, and how that grows with the others."""
    size = len(ellipsoid.centre)
    sampled, exact = (
        np.log(ellipsoid.squared_distance(side[:size].T) + 1e-300)
        for side in (known.sampled, known.reference)
    )
    z = [np.clip((side - exact.mean()) / exact.std(), -4, 4)[None] for side in (sampled, exact)]
    yield _estimated([JOINT], "distance", *z)
    others = np.arange(1, len(known.names) - size + 1)
    sides = [np.vstack([distance, side[size:]]) for distance, side in zip(z, standard, strict=True)]
    pairs = np.array([np.zeros_like(others), others])
    yield _correlations([JOINT, *known.names[size:]], sides, pairs, "spread")
