"""Data that a linear model with normal noise does not fit."""

import numpy as np
from scipy import signal


def misfit(kind, rng, n=200):
    """Three columns and a response with one kind of misfit, or none."""
    X, noise = rng.normal(size=(n, 3)), rng.normal(size=n)
    mean = 1 + X @ [1.0, -0.5, 0.0]
    match kind:
        case "skew":
            noise = (rng.gamma(4, size=n) - 4) / 2
        case "heavy tails":
            noise = rng.standard_t(3, size=n)
        case "outliers":
            noise[rng.integers(n)] = 6
        case "changing spread":
            noise *= np.exp(0.35 * X[:, 0])
        case "curvature":
            mean += 0.35 * X[:, 1] ** 2
        case "dependence":
            noise = signal.lfilter([1], [1, -0.35], noise)
    return X, mean + noise
