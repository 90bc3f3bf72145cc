"""Quantiles from a few of a mixture's components, with a measure of their error.

The whole mixture's mean and variance are known, so the few are shifted and stretched to match
them, and supply only the shape. Take a component whose mean is δ sds from the mixture's, and whose
variance is 1 + η times the mixture's. What it adds to a quantile, beyond its part in the mean and
variance, is at most `sensitivity` times δ² + |η|. So the error has two parts:

- The standard error of the average of δ² + |η|, for components like those in the sample.
- The gap between the sample's variance and the whole mixture's, for those unlike any in it. A rare
  component that is far or wide enough to matter shows there, though the sample never met it.

A far tail is very sensitive, but only to components that reach it. If a row is mostly noise, none
departs far enough to do so.
"""

from functools import lru_cache

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices, row_squares
from linzoo.analytic.numerics.maths import student

SMALLEST, GROWTH = 16, 4
DEPARTURES = np.geomspace(0.01, 1e6, 80)
# Bounding the departures takes a pass over all the components, which only a far tail repays.
FAR_TAIL = 0.005


def sizes(count: int) -> list[int]:
    """The sizes of sample that are worth trying before all `count` components."""
    found, size = [], SMALLEST
    while 2 * size <= count:
        found.append(size)
        size *= GROWTH
    return found


def choose(weights: Array, noise_scales: Array, size: int) -> Indices:
    """Components at evenly spaced quantiles of their noise scale. They weigh the same."""
    order = np.argsort(noise_scales, kind="stable")
    return order[np.searchsorted(np.cumsum(weights[order]), (np.arange(size) + 0.5) / size)]


@lru_cache(maxsize=64)
def _sensitivities(probability: float, df: float) -> Array:
    """The most that a component moves a matched quantile, per unit of weight and of δ² + |η|.

    There is a value for components within each of DEPARTURES. The last is about one for a 95%
    interval, and grows quickly further out.
    """
    tail = min(probability, 1 - probability)
    if tail == 0:
        return np.full(len(DEPARTURES), np.inf)
    scale, standard = student.scale_per_sd(df), student.quantile(np.array(tail), df)
    z, density = scale * standard, np.exp(student.log_density(standard**2, df)) / scale
    angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)[:, None]
    delta = np.sqrt(DEPARTURES) * np.cos(angles)
    eta = np.maximum(DEPARTURES * np.sin(angles) * np.abs(np.sin(angles)), -0.5)
    moved = (tail - student.cdf((z - delta) / (scale * np.sqrt(1 + eta)), df)) / density
    matched = delta + z * (delta**2 + eta) / 2
    ratios = np.abs(moved - matched) / (delta**2 + np.abs(eta))
    return np.asarray(np.maximum.accumulate(ratios.max(axis=0)))


def sensitivity(levels: Array, df: float, reach: Array | float = np.inf) -> Array:
    """The worst at any of the levels, if no component's δ² + |η| is beyond `reach`."""
    worst = np.max([_sensitivities(level, df) for level in levels], axis=0)
    return np.asarray(worst[np.searchsorted(DEPARTURES[:-1], reach)])


def matched_quantiles(
    levels: Array, delta: Array, sd: Array, df: float, allowed: Array | float
) -> tuple[Array, Array]:
    """Which rows the sample settles, and those rows' quantiles.

    `allowed` is the tolerance over the sensitivity.
    Each row is standardised by its whole mixture's mean and sd. The columns are the sample.
    """
    size = delta.shape[1]
    equal, variance = np.full(size, 1 / size), sd * sd
    departure = np.abs(variance - 1)
    departure += delta * delta
    sample_variance = variance @ equal + row_squares(delta) / size - (delta @ equal) ** 2
    error = np.sqrt(row_squares(departure)) / size + np.abs(sample_variance - 1)
    settled = error < allowed
    scale = sd[settled] * student.scale_per_sd(df)
    quantiles, centre, _ = student.mixture_quantiles(levels, delta[settled], scale, equal, df)
    return settled, (quantiles - centre[:, None]) / np.sqrt(sample_variance[settled, None])
