"""Data that a linear model with normal noise does not fit, and awkward data that it does."""

import numpy as np
import pandas as pd
from scipy import signal

import linzoo as lz

KINDS = ["skew", "heavy tails", "outliers", "changing spread", "curvature", "dependence"]


def misfit(kind, rng, n=200, gross=False):
    """Three columns and a response with one kind of misfit, or none."""
    X, noise = rng.normal(size=(n, 3)), rng.normal(size=n)
    mean = 1 + X @ [1.0, -0.5, 0.0]
    match kind:
        case "skew":
            noise = rng.lognormal(size=n) if gross else (rng.gamma(4, size=n) - 4) / 2
        case "heavy tails":
            noise = rng.standard_t(1 if gross else 3, size=n)
        case "outliers":
            noise[rng.integers(n)] = 12 if gross else 6
        case "changing spread":
            noise *= np.exp((1 if gross else 0.35) * X[:, 0])
        case "curvature":
            mean += (2 if gross else 0.35) * X[:, 1] ** 2
        case "dependence":
            noise = signal.lfilter([1], [1, -(0.9 if gross else 0.35)], noise)
    return X, mean + noise


def fit_with(kind, rng, n=200, gross=False):
    return lz.fit_arrays(*misfit(kind, rng, n, gross), seed=int(rng.integers(2**31)))


def flags(make, n, trials, checks=KINDS):
    """In how many trials any of the checks flags. Each call starts its stream afresh."""
    rng = np.random.default_rng(n)
    return sum(make(rng, n).ppc()["flagged"][checks].any() for _ in range(trials))


def _fit(X, rng, prior=None, slopes=None, weights=None):
    n, d = X.shape
    noise = rng.normal(size=n) if weights is None else rng.normal(size=n) / np.sqrt(weights)
    y = 1 + X @ (rng.normal(size=d) if slopes is None else slopes) + noise
    seed = int(rng.integers(2**31))
    return lz.fit_arrays(X, y, prior, weights=weights, seed=seed, tolerance=0.05, progress=False)


def _normal(rng, n, d, prior=None):
    return _fit(rng.normal(size=(n, d)), rng, prior)


def _sparse(rng, n, d, prior):
    slopes = np.zeros(d)
    slopes[:3] = 3, -2, 1
    return _fit(rng.normal(size=(n, d)), rng, prior, slopes)


def _factor(rng, n):
    """Sorted rows, in levels of about three. Some levels have one row."""
    levels = np.sort(rng.integers(n // 3, size=n))
    indicators = pd.get_dummies(levels, drop_first=True).to_numpy(float)
    return _fit(np.column_stack([rng.normal(size=n), indicators]), rng)


def _counted(rng, n):
    """Rows are rounded, and equal ones are merged."""
    x = rng.integers(4, size=n)
    y = np.round(4 * (x + rng.normal(size=n))) / 4
    distinct, counts = np.unique(np.column_stack([x, y]), axis=0, return_counts=True)
    return lz.fit_arrays(*distinct.T, counts=counts, seed=int(rng.integers(2**31)))


# Each takes a generator and a number of rows, and fits a model that is right.
CORRECT = {
    "Three normal columns": lambda rng, n: _normal(rng, n, 3),
    "n/3 columns": lambda rng, n: _normal(rng, n, n // 3),
    "A factor with up to n/3 levels": _factor,
    "Three lognormal(0, 2) columns": lambda rng, n: _fit(rng.lognormal(0, 2, (n, 3)), rng),
    "Lognormal(0, 2) weights": lambda rng, n: _fit(
        rng.normal(size=(n, 3)), rng, weights=rng.lognormal(0, 2, n)
    ),
    "Counts": _counted,
    "`Ridge()`, n/3 columns": lambda rng, n: _normal(rng, n, n // 3, lz.Ridge()),
    "`Ridge()`, n columns": lambda rng, n: _normal(rng, n, n, lz.Ridge(a0=1, b0=1)),
    "`Ridge()`, 2n columns": lambda rng, n: _normal(rng, n, 2 * n, lz.Ridge(a0=1, b0=1)),
    "`GPrior()`, 3n/4 columns": lambda rng, n: _sparse(rng, n, 3 * n // 4, lz.GPrior()),
    "`Laplace()`, n/3 columns": lambda rng, n: _sparse(rng, n, n // 3, lz.Laplace()),
    "`Horseshoe()`, 2n columns": lambda rng, n: _sparse(rng, n, 2 * n, lz.Horseshoe(a0=1, b0=1)),
}
# At 12, 30 and 200 rows. There are fewer where a fit or its checks are slow.
TRIALS = dict.fromkeys(CORRECT, (300, 300, 300)) | {
    "Three normal columns": (300, 300, 2000),
    "n/3 columns": (300, 300, 60),
    "A factor with up to n/3 levels": (300, 300, 60),
    "`Ridge()`, n/3 columns": (300, 300, 60),
    "`Ridge()`, n columns": (200, 100, 20),
    "`Ridge()`, 2n columns": (200, 100, 20),
    "`GPrior()`, 3n/4 columns": (200, 100, 20),
    "`Laplace()`, n/3 columns": (200, 200, 100),
    "`Horseshoe()`, 2n columns": (40, 40, 0),
}


def grouped(rng, n, groups=6, sd=1.0, term="(1|g)", kind=None, mixed=False, singles=0):
    """A multilevel fit, under the default seed, whose noise has one kind of misfit or none.

    Each group's rows are together, unless they are `mixed`. So many `singles` are alone in theirs.
    """
    X, y = misfit(kind, rng, n)
    g = np.append(np.arange(n - singles) * groups // (n - singles), groups + np.arange(singles))
    h = rng.integers(8, size=n)
    effects = sd * rng.normal(size=(3, 2 * n))
    y = y + effects[0, g]
    if "x0|" in term:
        y += effects[1, g] * X[:, 0]
    if "h" in term:
        y += effects[2, h]
    if "k" in term:
        y += effects[2, 2 * g + h % 2]
    table = pd.DataFrame(X).add_prefix("x").assign(y=y, g=g, h=h, k=h % 2)
    table["between"] = rng.normal(size=n)[g]
    if mixed:
        table = table.iloc[np.argsort(table.groupby("g").cumcount(), kind="stable")]
    return lz.fit(f"y ~ x0 + x1 + between + {term}", table, tolerance=0.05, progress=False)


# The number of rows, and the other arguments of `grouped`, for a model that is right.
GROUPED = {
    "6 groups of 5": (30, {}),
    "6 groups of 30": (180, {}),
    "100 groups of 5": (500, {"groups": 100}),
    "100 groups of 5, interleaved": (500, {"groups": 100, "mixed": True}),
    "100 groups of 2": (200, {"groups": 100}),
    "10 groups of 4, and 90 of 1": (130, {"groups": 10, "singles": 90}),
    "Slopes in 20 groups of 6": (120, {"groups": 20, "term": "(x0|g)"}),
    "20 groups crossed with 8": (120, {"groups": 20, "term": "(1|g) + (1|h)"}),
    "2 groups nested in each of 20": (120, {"groups": 20, "term": "(1|g/k)"}),
}
