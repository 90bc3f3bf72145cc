"""How far an average over the chains is from the twin's expectation, and how surprising that is.

The spread and the skew of every average come from the twin. The draws give only their
autocorrelation, so they cannot widen the error that they are judged by.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

# ArviZ's does not say how many lags it summed, and takes three times as long.
from linzoo.analytic.numerics import Array, autocorrelation_time
from linzoo.checking import thresholds

LEVELS = np.array(thresholds.QUANTILES)
LEVEL_NAMES = [f"{100 * level:g}%" for level in LEVELS]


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


def gaps(batch: Batch, chains: int, tolerance: float) -> tuple[Array, Array]:
    """Each comparison's gap in standard errors of both sides, and its two-sided p-value.

    `tolerance` is the share of an sd to which the twin's own Monte Carlo error was held.
    """
    series, reference = batch.functions
    count, mean = series.shape[1], reference.mean(axis=1, keepdims=True)
    centred, series = reference - mean, series - mean
    squares = centred * centred
    spread = squares.mean(axis=1, dtype=float)

    # A light mode that the twin's draws missed must not decide an average. The test for wild
    # draws judges what lies out there.
    low, high = centred.min(axis=1, keepdims=True), centred.max(axis=1, keepdims=True)
    series = np.clip(series, thresholds.MAX_REACH * low, thresholds.MAX_REACH * high)
    bound = (thresholds.AUTOCORRELATION_CLIP * np.sqrt(spread[:, None])).astype(series.dtype)
    tamed = np.clip(series, -bound, bound).reshape(len(series), chains, -1)
    times, lags = autocorrelation_time(tamed)

    own, simulated = spread * (1 / reference.shape[1] + tolerance**2), tolerance > 0
    if simulated:
        # Where the twin's draws follow its chains in order, batch means show any larger error.
        means = centred.reshape(len(series), thresholds.REFERENCE_BATCHES, -1).mean(axis=2)
        own = np.maximum(own, means.var(axis=1, ddof=1) / thresholds.REFERENCE_BATCHES)
    estimated = np.isnan(batch.expected) | simulated
    difference = series.mean(axis=1) + np.where(estimated, 0.0, mean[:, 0] - batch.expected)
    # The floor is for functions that the twin makes constant, up to rounding.
    variance = spread * times / count + np.where(estimated, own, 0.0) + 1e-18
    gap = difference / np.sqrt(variance)

    # The third moment of the average, were the autocorrelation all due to repeated draws. An
    # expectation that is itself estimated adds to it, since the spread comes from the same draws.
    share = np.where(estimated, own / (spread + 1e-18), 0.0)
    third = np.vecdot(squares, centred) / reference.shape[1]
    repeats = np.maximum(times, 1)
    third = third * (
        (3 * repeats**2 - 1) / (2 * count**2) + share * (3 * times / count + 2 * share)
    )
    score = _normal_score(gap, third / variance**1.5)
    # An autocorrelation time summed over many lags is uncertain, like a variance from few values.
    p_value = 2 * special.stdtr(count / (2 * lags + 1), -score)
    # More draws below a quantile means that the sampled quantile is lower.
    return np.where(np.isin(batch.statistic, LEVEL_NAMES), -gap, gap), p_value


def _normal_score(gap: Array, skew: Array) -> Array:
    """The size of a normal gap that is as rare, by Wilson and Hilferty's cube root.

    Only gaps on the side of the long tail are corrected.
    """
    size, lean = np.abs(gap), np.maximum(skew * np.sign(gap), 1e-6)
    score: Array = np.minimum(size, 6 / lean * (np.cbrt(1 + lean * size / 2) - 1) + lean / 6)
    return score
