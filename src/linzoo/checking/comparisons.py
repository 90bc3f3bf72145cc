"""Draws against the twin.

Every comparison is a bounded or light-tailed function of one draw whose expectation under the
twin is known. Its average over the chains then has a standard error, from its autocorrelation.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from linzoo.analytic.numerics.arrays import Array, row_squares
from linzoo.analytic.numerics.maths import diagnostics, student
from linzoo.analytic.numerics.parallel import blocks
from linzoo.analytic.numerics.posterior.marginals import Point
from linzoo.analytic.numerics.posterior.predictive import Predictive
from linzoo.checking import thresholds
from linzoo.checking.variables import Draws, scale_parameters
from linzoo.estimates.solved import Solved

LEVELS = np.array(thresholds.QUANTILES)
LEVEL_NAMES = [f"{100 * level:g}%" for level in LEVELS]
JOINT = "all coefficients"
# Ample for standardised values whose averages have Monte Carlo error, and twice as fast.
SINGLE = np.float32


@dataclass(frozen=True, eq=False)
class Batch:
    """Some comparisons. `functions` is the test function on the draws, and on the twin's own.

    `expected` is its exact expectation, or NaN where the reference draws must supply that.
    """

    quantity: list[str]
    statistic: list[str]
    exact: Array
    sampled: Array
    functions: Sequence[Array]
    expected: Array | float = np.nan


@dataclass(frozen=True, eq=False)
class Quantities:
    """One row per scalar quantity. Means and sds are NaN where the twin has no formula."""

    names: list[str]
    sampled: Array
    reference: Array
    mean: Array
    sd: Array
    quantiles: Array
    tail_index: Array


def quantities(solved: Solved, draws: Draws, reference: Draws) -> Quantities:
    """The coefficients, σ if it is unknown, and the log of each hyperparameter that was drawn."""
    posterior, names = solved.posterior, solved.names
    sides = [[each.coefficients.T] for each in (draws, reference)]
    facts = [
        np.column_stack(
            [posterior.mean, posterior.sd, posterior.tail_indices, posterior.quantiles(LEVELS)]
        )
    ]
    labels = dict(zip(["sigma", *posterior.hyperparameters], scale_parameters(solved), strict=True))
    if not isinstance(sigma := posterior.sigma, Point):
        names.append(labels["sigma"])
        facts.append(np.array([sigma.mean(), sigma.std(), sigma.tail_index, *sigma.ppf(LEVELS)]))
        sides[0].append(draws.sigma)
        sides[1].append(reference.sigma)
    for name, values in draws.hyperparameters.items():
        names.append(f"log {labels[name]}")
        facts.append(
            np.array([np.nan, np.nan, np.inf, *np.log(posterior.hyperparameters[name].ppf(LEVELS))])
        )
        sides[0].append(np.log(values))
        sides[1].append(np.log(reference.hyperparameters[name]))
    known = np.vstack(facts)
    sampled, exact = (np.ascontiguousarray(np.vstack(side)) for side in sides)
    return Quantities(names, sampled, exact, known[:, 0], known[:, 1], known[:, 3:], known[:, 2])


def health(values: Array, chains: int) -> tuple[float, float]:
    """The smallest effective number of draws and the largest R-hat, in the bulk and the tails."""
    if values.shape[1] < 8 * chains:
        return float(values.shape[1]), np.nan
    effective, r_hat = [], []
    for block in blocks(len(values), 250_000 // values.shape[1]):
        low, middle, high = np.quantile(values[block], [0.1, 0.5, 0.9], axis=1, keepdims=True)
        # Squashed, so that heavy tails cannot swamp the variances.
        bulk = np.tanh((values[block] - middle) / np.where(high > low, high - low, 1.0))
        series = np.vstack([bulk, bulk * bulk]).reshape(2 * len(bulk), chains, -1)
        effective.append(diagnostics.effective_size(series).min() * np.all(high > low))
        r_hat.append(diagnostics.r_hat(series).max())
    return float(min(effective)), float(max(r_hat))


def batches(
    solved: Solved, known: Quantities, draws: Draws, reference: Draws, pilot: Draws
) -> Iterator[Batch]:
    standard = [np.empty(side.shape, SINGLE) for side in (known.sampled, known.reference)]
    for block in blocks(len(known.names), 250_000 // known.reference.shape[1]):
        yield from _marginals(known, block, standard)
    names, size = known.names, solved.posterior.size
    yield _correlations(names, standard, _strongest_pairs(standard[1]))
    if size > 1:
        yield from _joint(names, standard, size, draws, reference, pilot)
    yield _predictive(solved, draws, reference)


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
        side[block] = np.clip((values - mean[:, None]) / sd[:, None], -1e6, 1e6)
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
    """Pairs of quantities, chosen by the twin alone. Of very many, the last ones hold σ."""
    kept = np.arange(len(reference))[-400:]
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


def _joint(
    names: list[str], standard: list[Array], size: int, draws: Draws, reference: Draws, pilot: Draws
) -> Iterator[Batch]:
    """How far the coefficients lie from their centre, and how that grows with σ and the scales.

    The metric comes from a separate set of draws, so that it favours neither side.
    """
    centre = np.median(pilot.coefficients, axis=0)
    gaps = pilot.coefficients - centre
    if len(gaps) > 5 * size:
        whiten = np.linalg.inv(np.linalg.qr(gaps, mode="r"))
        radii = [row_squares((each.coefficients - centre) @ whiten) for each in (draws, reference)]
    else:
        unit = np.abs(gaps).mean(axis=0)
        radii = [row_squares((each.coefficients - centre) / unit) for each in (draws, reference)]
    sampled, exact = (np.log(radius + 1e-300) for radius in radii)
    z = [np.clip((side - exact.mean()) / exact.std(), -4, 4)[None] for side in (sampled, exact)]
    yield _estimated([JOINT], "distance", *z)
    scales = np.arange(len(names) - size)
    sides = [np.vstack([distance, side[size:]]) for distance, side in zip(z, standard, strict=True)]
    yield _correlations([JOINT, *names[size:]], sides, np.array([0 * scales, 1 + scales]), "spread")


def _predictive(solved: Solved, draws: Draws, reference: Draws) -> Batch:
    """The predictive quantiles at the column means, and two sds out in every column."""
    summary = solved.summary
    X, noise = (
        summary.mean[:-1] + np.outer([0, 2], summary.spreads[:-1]),
        summary.count / summary.weight,
    )
    quantiles = Predictive(solved.posterior, X, np.full(2, noise)).table(LEVELS)[2:].T
    rows = solved.posterior.problem.rows(X)
    lines = [
        (rows @ each.coefficients.T, each.sigma * np.sqrt(noise)) for each in (draws, reference)
    ]
    below = [
        special.ndtr((quantiles[..., None] - line[:, None]) / sd).reshape(quantiles.size, -1)
        for line, sd in lines
    ]
    line, sd = lines[0]
    equal = np.full(len(sd), 1 / len(sd))
    sampled = student.mixture_quantiles(
        LEVELS, line, np.broadcast_to(sd, line.shape), equal, np.inf
    )[0]
    names = [f"prediction {place}" for place in ("at the centre", "far out") for _ in LEVELS]
    return Batch(
        names, LEVEL_NAMES * 2, quantiles.ravel(), sampled.ravel(), below, np.tile(LEVELS, 2)
    )


def gaps(batch: Batch, chains: int, simulated: bool) -> tuple[Array, Array]:
    """Each comparison's gap in standard errors of both sides, and its two-sided p-value."""
    series, reference = batch.functions
    times, lags = diagnostics.autocorrelation_time(series.reshape(len(series), chains, -1))
    # Chains that have missed a tail look less variable than they are, so the twin sets a floor.
    spread = reference.var(axis=1)
    variance = np.maximum(series.var(axis=1), spread) * times / series.shape[1]
    own = spread / reference.shape[1]
    if simulated:
        # The twin's draws follow its chains in order, so batch means carry its error too.
        count = thresholds.REFERENCE_BATCHES
        own = np.maximum(
            own, reference.reshape(len(series), count, -1).mean(axis=2).var(axis=1, ddof=1) / count
        )
    estimated = np.isnan(batch.expected) | simulated
    difference = series.mean(axis=1) - np.where(estimated, reference.mean(axis=1), batch.expected)
    # The floor is for functions that the twin makes constant, up to rounding.
    gap = difference / np.sqrt(variance + own * estimated + 1e-18)
    # An autocorrelation time summed over many lags is uncertain, like a variance from few values.
    p_value = 2 * special.stdtr(series.shape[1] / (2 * lags + 1), -np.abs(gap))
    # More draws below a quantile means that the sampled quantile is lower.
    return np.where(np.isin(batch.statistic, LEVEL_NAMES), -gap, gap), p_value
