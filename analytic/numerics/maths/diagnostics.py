"""How much a set of Markov chains knows. Arrays are (series, chain, draw)."""

import numpy as np
import scipy

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.parallel import blocks


def split_chains(series: Array) -> Array:
    """Each chain as two, so that drift shows as disagreement and one chain is enough."""
    half = series.shape[-1] // 2
    return series[..., : 2 * half].reshape(len(series), 2 * series.shape[1], half)


def r_hat(series: Array) -> Array:
    """The split potential scale reduction: 1 when the chains agree."""
    halves = split_chains(series)
    within, between = halves.var(axis=2).mean(axis=1), halves.mean(axis=2).var(axis=1, ddof=1)
    n = halves.shape[2]
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(between > 0, np.sqrt((1 + between / within) * (n - 1) / n), 1.0)


def autocorrelation_time(series: Array) -> tuple[Array, Array]:
    """The number of draws worth one independent draw, and how many lags the estimate sums.

    This is Geyer's (1992) initial monotone sequence, pooled over split chains as in Vehtari and
    others (2021).
    """
    count = series.shape[1] * series.shape[2]
    parts = [_geyer(series[block]) for block in blocks(len(series), 10**6 // count)]
    times, lags = np.concatenate(parts, axis=1)
    return np.maximum(times, 1 / np.log10(max(count, 10))), lags


def effective_size(series: Array) -> Array:
    size: Array = series.shape[1] * series.shape[2] / autocorrelation_time(series)[0]
    return size


def standard_error(series: Array) -> Array:
    """The Monte Carlo error of each series' mean."""
    return np.asarray(np.sqrt(series.var(axis=(1, 2), dtype=float) / effective_size(series)))


def _geyer(series: Array) -> Array:
    halves = split_chains(series)
    n, means = halves.shape[2], halves.mean(axis=2, keepdims=True)
    centred = halves - means
    # Single precision doubles the transform's speed, and the result is itself only an estimate.
    size = np.maximum(
        np.abs(centred).max(axis=(1, 2), keepdims=True), np.ptp(means, 1, keepdims=True)
    )
    size[size == 0] = 1.0
    length = scipy.fft.next_fast_len(2 * n, real=True)
    transform = scipy.fft.rfft((centred / size).astype(np.float32), length)
    power = (transform.real**2 + transform.imag**2).mean(axis=1)
    covariance = scipy.fft.irfft(power, length)[:, :n].astype(float) / n
    total = covariance[:, :1] + (means / size).var(axis=1, ddof=1)
    correlation = 1 - (covariance[:, :1] - covariance) / np.where(total > 0, total, 1.0)
    pairs = correlation[:, 0 : n - 1 : 2] + correlation[:, 1:n:2]
    pairs = np.maximum(np.minimum.accumulate(pairs, axis=1), 0.0)
    varies = total[:, 0] > 0
    lags = 2 * np.count_nonzero(pairs, axis=1)
    return np.where(varies, [2 * pairs.sum(axis=1) - 1, lags], 1.0)
