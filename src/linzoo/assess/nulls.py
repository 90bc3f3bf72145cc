"""Statistics of n independent normal values, transformed to be standard normal."""

import numpy as np

from linzoo.analytic.numerics.arrays import Array

# The approximations below hold from this many values.
MIN_ROWS = 8


def skewness(value: Array, n: float) -> Array:
    """D'Agostino (1970), Biometrika 57: a Johnson curve with the exact first four moments."""
    standard = value * np.sqrt((n + 1) * (n + 3) / (6 * (n - 2)))
    fourth = 3 * (n * n + 27 * n - 70) * (n + 1) * (n + 3) / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    excess = np.sqrt(2 * (fourth - 1)) - 2
    normal: Array = np.arcsinh(standard * np.sqrt(excess / 2)) / np.sqrt(np.log1p(excess) / 2)
    return normal


def kurtosis(value: Array, n: float) -> Array:
    """Anscombe and Glynn (1983), Biometrika 70: the cube root of a reciprocal chi-square."""
    variance = 24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    standard = (value - 3 * (n - 1) / (n + 1)) / np.sqrt(variance)
    skew = (
        6
        * (n * n - 5 * n + 2)
        / ((n + 7) * (n + 9))
        * np.sqrt(6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3)))
    )
    df = 6 + 8 / skew * (2 / skew + np.sqrt(1 + 4 / skew**2))
    ratio = (1 - 2 / df) / np.maximum(1 + standard * np.sqrt(2 / (df - 4)), 1e-9)
    normal: Array = (1 - 2 / (9 * df) - np.cbrt(ratio)) * np.sqrt(4.5 * df)
    return normal


def autocorrelation(value: Array, n: float) -> Array:
    """At lag one, by its exact mean and variance (Moran 1948, Biometrika 35)."""
    return np.asarray((value + 1 / n) * n * (n - 1) ** 0.5 / (n - 2))
