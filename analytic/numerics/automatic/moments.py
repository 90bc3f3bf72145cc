"""Means and sds of quantities whose tails are unknown. One that cannot be vouched for is NaN.

Arrays have a row for each quantity, and a column for each node or draw.
"""

from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.solvers.nodes.rule import Nodes, total_sds

# A tail's power is measured between the two quantiles that leave so much mass beyond them.
TAILS_OF_A_GRID, TAILS_OF_A_SAMPLE = (1e-4, 1e-7), (2e-2, 1e-3)
# A mean and an sd need tails of these powers. At 1 and 2 they cease to exist.
POWER_FOR_MEAN, POWER_FOR_SD = 1.6, 2.3
# A heavy tail may leave an sd in doubt by this share of it, and no more.
MAX_SD_ERROR = 0.03


@dataclass(frozen=True, eq=False)
class Moments:
    """`error` is that of the mean."""

    mean: Array
    sd: Array
    error: Array


def of_nodes(means: Array, variances: Array, nodes: Nodes) -> Moments:
    mean, sd = means @ nodes.weights, total_sds(means, variances, nodes.weights)
    error = np.hypot(nodes.errors(means), nodes.roughness(means))
    sd_error = nodes.errors((means - mean[:, None]) ** 2 + variances) / (2 * sd)
    levels = TAILS_OF_A_SAMPLE if nodes.tolerance else TAILS_OF_A_GRID
    tail = _Tail(means, variances, nodes.weights, levels)
    if not nodes.tolerance:
        # A sample misses its tail by chance, which its errors count. A grid always misses it.
        error = np.hypot(error, np.where(tail.allows_sd(sd, sd_error), tail.missing_sd(sd), 0.0))
    return tail.vouched(Moments(mean, sd, error), sd_error)


def of_draws(values: Array, nodes_error: float) -> Moments:
    """Draws from sampled nodes have the nodes' error, in sds, as well as their own."""
    count, mean, sd = values.shape[1], values.mean(axis=1), values.std(axis=1)
    # An event that no draw shows may still have a chance of about one in their number.
    error = np.where(sd > 0, sd * np.sqrt(1 / count + nodes_error**2), 1 / count)
    sd_error = ((values - mean[:, None]) ** 2).std(axis=1) / np.sqrt(count) / (2 * sd)
    tail = _Tail(values, np.zeros(values.shape), np.full(count, 1 / count), TAILS_OF_A_SAMPLE)
    return tail.vouched(Moments(mean, sd, error), sd_error)


def weighted_quantiles(values: Array, weights: Array, levels: Array) -> Array:
    return np.quantile(values, levels, axis=1, weights=weights, method="inverted_cdf").T


class _Tail:
    """The mass beyond a distance d from the median, taken to fall as d to the minus `power`."""

    def __init__(
        self, means: Array, variances: Array, weights: Array, levels: tuple[float, float]
    ) -> None:
        medians = weighted_quantiles(means, weights, np.array([0.5]))
        distances = np.sqrt((means - medians) ** 2 + variances)
        near, far, self._end = weighted_quantiles(distances, weights, 1 - np.array([*levels, 0])).T
        self._power = np.log(levels[0] / levels[1]) / np.log(far / near)
        self._mass_past_end = levels[1] * (far / self._end) ** self._power
        # The distance of a rare event, or of a light second mode, leaps once and then stops.
        self._stops = ~((near > 0) & (self._end > far * (far / near) ** 0.1))

    def _missing(self, order: int) -> Array:
        """What lies past the furthest point adds this to the mean distance to that power."""
        share = self._power / (self._power - order)
        return np.where(self._stops, 0.0, self._mass_past_end * self._end**order * share)

    def missing_sd(self, sd: Array) -> Array:
        return np.where(sd > 0, self._missing(2) / (2 * sd), 0.0)

    def allows_sd(self, sd: Array, sd_error: Array) -> Array:
        doubt = np.hypot(sd_error, self.missing_sd(sd))
        return np.asarray(self._stops | (self._power > POWER_FOR_SD) & (doubt < MAX_SD_ERROR * sd))

    def vouched(self, found: Moments, sd_error: Array) -> Moments:
        has_mean = self._stops | (self._power > POWER_FOR_MEAN)
        has_sd = self.allows_sd(found.sd, sd_error)
        # With no sd, the scatter of a sample understates the error of its mean.
        error = np.where(has_sd, found.error, np.hypot(found.error, self._missing(1)))
        return Moments(
            np.where(has_mean, found.mean, np.nan),
            np.where(has_sd, found.sd, np.nan),
            np.where(has_mean, error, np.nan),
        )
