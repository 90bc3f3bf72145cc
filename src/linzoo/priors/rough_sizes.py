"""Rough sizes read off the data, from which weak priors are built."""

from typing import Any

import numpy as np

from linzoo.analytic.numerics import Array, Summary, row_squares


def rough_sizes(summary: Summary, intercept: bool) -> tuple[Array, float]:
    """The size of each coefficient if its column alone explained y, and of σ if none did."""
    factor = summary.factor if intercept else summary.uncentred_factor()
    spreads = np.sqrt(row_squares(factor.T) / summary.count)
    spreads[spreads == 0] = 1.0
    slopes = spreads[-1] / spreads[:-1]
    # Weights change the units of σ, but not those of the intercept.
    y_spread = summary.spreads[-1] or 1.0
    level = np.linalg.norm([summary.mean[-1], y_spread, *(slopes * summary.mean[:-1])])
    return np.append(level, slopes) if intercept else slopes, float(spreads[-1])


def weak_normal_prior(summary: Summary, intercept: bool) -> dict[str, Any]:
    """An `sd` for each coefficient, and a prior for `sigma`."""
    from scipy.stats import halfnorm

    sizes, noise = rough_sizes(summary, intercept)
    sd = [one_digit(2.5 * size) for size in sizes]
    return {"sd": sd, "sigma": halfnorm(scale=one_digit(noise))}


def one_digit(value: float) -> float:
    return float(f"{value:.0e}")
