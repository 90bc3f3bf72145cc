"""Pareto-smoothed importance weights (Vehtari and others 2024), for many rows at once."""

import numpy as np

from linzoo.analytic.numerics.arrays import Array

# If no weight exceeds the mean by this factor there is no tail, and a fitted k would be noise.
EVEN = 1.5


def smooth(log_ratios: Array, efficiency: float = 1.0) -> tuple[Array, Array]:
    """Each row's normalised weights, its tail replaced by a fitted Pareto's, and that fit's k.

    `efficiency` is the draws' effective size over their number. Less of it takes a longer tail.
    """
    ratios, shape = (
        np.exp(log_ratios - log_ratios.max(axis=1, keepdims=True)),
        np.zeros(len(log_ratios)),
    )
    uneven = ratios.mean(axis=1) < 1 / EVEN
    if uneven.any():
        ratios[uneven], shape[uneven] = _smooth_tails(ratios[uneven], efficiency)
    return ratios / ratios.sum(axis=1, keepdims=True), shape


def _smooth_tails(ratios: Array, efficiency: float) -> tuple[Array, Array]:
    count = ratios.shape[1]
    size = int(min(count / 5, 3 * np.sqrt(count / efficiency)))
    order = np.argsort(ratios, axis=1)[:, -size - 1 :]
    top = np.take_along_axis(ratios, order, axis=1)
    excess = top[:, 1:] - top[:, :1]
    # Tied weights leave nothing to fit.
    quartile = excess[:, int(size / 4 + 0.5) - 1]
    varies = quartile > 1e-12 * excess[:, -1] + 1e-300
    shape = np.where(excess[:, -1] < 1e-6, 0.0, np.inf)
    shape[varies], scale = _fit_pareto(excess[varies], quartile[varies])
    survival = np.log1p(-(np.arange(size) + 0.5) / size)
    fitted = scale[:, None] * np.expm1(-shape[varies, None] * survival) / shape[varies, None]
    top[varies, 1:] = np.minimum(top[varies, :1] + fitted, 1.0)
    np.put_along_axis(ratios, order, top, axis=1)
    return ratios, shape


def _fit_pareto(excess: Array, quartile: Array) -> tuple[Array, Array]:
    """Zhang and Stephens's (2009) estimate, with k drawn weakly towards 0.5."""
    size = excess.shape[1]
    points = 30 + int(np.sqrt(size))
    spread = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    grid = 1 / excess[:, -1:] + spread / (3 * quartile[:, None])
    shapes = np.column_stack([np.log1p(-rate[:, None] * excess).mean(axis=1) for rate in grid.T])
    log_likelihood = size * (np.log(-grid / shapes) - shapes - 1)
    weights = np.exp(log_likelihood - log_likelihood.max(axis=1, keepdims=True))
    rate = np.vecdot(grid, weights) / weights.sum(axis=1)
    shape = np.log1p(-rate[:, None] * excess).mean(axis=1)
    return (size * shape + 5) / (size + 10), -shape / rate
