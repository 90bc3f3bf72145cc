"""What the suites over the whole zoo share. A new pair is tested by being listed in lz.ZOO."""

import numpy as np
import pandas as pd
import planted
import pytest
from scipy import stats

import linzoo as lz
from linzoo.priors.families import WithLocalScales

# A correct estimate misses by this many standard errors about once in 100,000 comparisons.
Z = 4.4

D_X = np.arange(1.0, 7.0)
D_Y = np.array([1.1, 1.9, 3.4, 3.8, 5.3, 5.7])
N0 = lz.NIG(mean=0, precision=1, a0=2, b0=1)

# The regressions of Stan's posteriordb, in the outside reference data.
POSTERIORDB = [
    "kidiq-kidscore_momiq",
    "kidiq-kidscore_interaction",
    "earnings-logearn_interaction",
    "mesquite-logmesquite",
    "nes2000-nes",
    "sblrc-blr",
    "sblri-blr",
    "kilpisjarvi_mod-kilpisjarvi",
    "arK-arK",
]

whole_zoo = pytest.mark.parametrize("kind", lz.ZOO, ids=lambda kind: kind.name)
# Most suites fit arrays, which have no groups.
every_pair = pytest.mark.parametrize("kind", planted.ON_ARRAYS, ids=lambda kind: kind.name)
# A series has no weights or counts, and its new rows are not alike.
IN_ANY_ORDER = [kind for kind in planted.ON_ARRAYS if not kind.in_time_order]
every_unordered_pair = pytest.mark.parametrize("kind", IN_ANY_ORDER, ids=lambda kind: kind.name)
# Those with one normal noise, for which a summary is enough.
FROM_SUMMARY = [kind for kind in planted.ON_ARRAYS if not kind.needs_rows]
every_normal_pair = pytest.mark.parametrize("kind", FROM_SUMMARY, ids=lambda kind: kind.name)
EXACT = [kind for kind in FROM_SUMMARY if not issubclass(kind, WithLocalScales)]
SIMULATED = [kind for kind in lz.ZOO if issubclass(kind, WithLocalScales)]

# The branches that the defaults do not reach.
VARIANTS = [
    lz.NIG(0.3, [0, 2, 0.5, 1], a0=-0.5),
    lz.NIG([1, 0, 0, 2], np.eye(4) + 0.4, a0=3, b0=2),
    lz.NIG(0.1, np.eye(4) - 0.25, a0=1, b0=0.5),
    lz.Ridge(2.0),
    lz.Ridge("evidence"),
    lz.Ridge(standardize=False, intercept_mean=1, intercept_precision=0.3, a0=2, b0=3),
    lz.Laplace(1.5),
    lz.Laplace(0.7, scale_by_noise=False, b0=0.5),
    lz.HierarchicalScale(df=0.8, scale=0.2, standardize=False),
    lz.Horseshoe(0.1, intercept_precision=2, a0=1, b0=1),
    lz.IndependentNormal(0.2, [np.inf, 1, 2, np.inf]),
    lz.IndependentNormal(0, 3, a0=2, b0=1),
    lz.IndependentNormal(0, 3, sigma=1.3),
    lz.IndependentNormal(0, 3, sigma=stats.halfcauchy(scale=2.5)),
    lz.IndependentNormal(0, 3, sigma=stats.expon(0, 2)),
    lz.IndependentNormal(0, 3, sigma=stats.gamma(3, scale=0.5)),
    lz.IndependentNormal(0, 3, sigma=stats.invgamma(a=3, scale=2)),
    lz.IndependentNormal(0, 3, sigma=stats.lognorm(0.7, scale=2)),
    lz.GPrior("hyper-g"),
    lz.GPrior("n"),
    lz.GPrior(5.0, intercept_mean=2, intercept_precision=0.1, a0=2, b0=2),
]
every_variant = pytest.mark.parametrize(
    "kind",
    [*planted.ON_ARRAYS, *VARIANTS],
    ids=lambda k: k.name if isinstance(k, type) else repr(k),
)


def data(n=20, d=3, seed=0):
    return planted.regression(n, d, np.random.default_rng(seed))


def prior_for(kind, X, y):
    return kind if isinstance(kind, lz.Prior) else planted.weak(kind, X, y)


def unless_series(kind, **options):
    """Weights and counts, for a pair that takes them."""
    return {} if kind.in_time_order else options


def fit(kind, n=20, d=3, seed=0, **options):
    X, y = data(n, d, seed)
    return lz.fit_arrays(X, y, prior_for(kind, X, y), **options)


def fit_any(kind, n=20, **options):
    """As `fit`, and with varying slopes for a pair that takes groups."""
    if not kind.takes_groups:
        return fit(kind, n, **options)
    X, y = data(n)
    table = pd.DataFrame({"y": y, "x": X[:, 0], "g": np.arange(len(y)) % 4})
    return lz.fit("y ~ x + (x||g)", table, prior_for(kind, X, y), **options)


def assert_same_posterior(first, second, scale=1.0, tolerance=1e-7):
    """Exact twins to rounding, and Gibbs twins to their Monte Carlo error."""
    a, b = first.posterior, second.posterior
    gap = np.abs(a.mean * scale - b.mean)
    if a.tolerance:
        assert np.all(gap <= Z * np.hypot(a.mcse * scale, b.mcse) + 1e-9 * b.sd)
        # An sd averages the same components as a mean, so it is about as accurate.
        np.testing.assert_allclose(a.sd * scale, b.sd, rtol=Z * 0.01 * np.sqrt(2))
    else:
        assert np.all(gap <= tolerance * b.sd)
        np.testing.assert_allclose(a.sd * scale, b.sd, rtol=tolerance)


def assert_same_evidence(first, second, shift=0.0):
    (a, a_error), (b, b_error) = first.posterior.log_normaliser, second.posterior.log_normaliser
    assert abs(a + shift - b) <= 1e-7 + Z * np.hypot(a_error, b_error)
