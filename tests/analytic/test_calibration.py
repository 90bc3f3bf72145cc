"""Simulation-based calibration: a truth drawn from the template is uniform in the twin."""

import grouped
import numpy as np
import pytest
import zoo
from scipy import stats

import linzoo as lz

NOISE = {"a0": 3, "b0": 2}
LEVEL = {"intercept_mean": 1, "intercept_precision": 0.5, **NOISE}
# Reference is improper, so it has no prior to draw from. Its coverage is tested below.
PROPER = [
    lz.NIG(0.5, [0.5, 2, 1], **NOISE),
    lz.Ridge(2.0, **LEVEL),
    lz.Ridge(scale=0.5, **LEVEL),
    lz.Laplace(shape=2, rate=1, **LEVEL),
    lz.Laplace(2.0, scale_by_noise=False, **LEVEL),
    lz.HierarchicalScale(scale=0.5, **LEVEL),
    lz.Horseshoe(0.5, **LEVEL),
    lz.IndependentNormal(0, 1, stats.halfnorm(scale=2)),
    lz.GPrior(**LEVEL),
    lz.StudentT(sd=1, **NOISE),
    lz.Heteroskedastic(scale=0.5, sd=1, **NOISE),
    lz.Autoregressive(sd=1, **NOISE),
]
TRIALS = 250
LEVEL_OF_TEST = 1e-4


def test_every_proper_pair_is_listed():
    assert {type(prior) for prior in PROPER} == set(lz.ZOO) - {lz.Reference, lz.Multilevel}


def assert_uniform(ranks):
    z = stats.norm.ppf(np.clip(ranks, 1e-4, 1 - 1e-4))
    for column in z.T:
        assert stats.kstest(column, "norm").pvalue > LEVEL_OF_TEST
        assert LEVEL_OF_TEST < stats.chi2.cdf(column @ column, len(column)) < 1 - LEVEL_OF_TEST


@pytest.mark.parametrize("prior", PROPER, ids=repr)
def test_ranks_are_uniform(prior):
    X, y = zoo.data(8, 2)
    trials = TRIALS // 4 if prior.needs_rows else TRIALS
    drawn = lz.fit_arrays(X, y, prior).prior_predictive(trials).isel(chain=0)
    truth = np.column_stack(list(drawn["prior"].data_vars.values()))
    ranks = []
    for trial, response in enumerate(drawn["prior_predictive"]["y"].to_numpy()):
        fit = lz.fit_arrays(X, response, prior, seed=trial, tolerance=0.05)
        names = [*fit.names, "sigma", *fit.posterior.hyperparameters]
        ranks.append(
            [fit.marginal(name).cdf(value) for name, value in zip(names, truth[trial], strict=True)]
        )
    assert_uniform(ranks)


def test_ranks_are_uniform_with_correlated_group_effects():
    assert_uniform([grouped.ranks("(x|g)", seed, tolerance=0.1) for seed in range(TRIALS // 2)])


def test_reference_intervals_cover_at_any_truth():
    X, rng, truth = zoo.data(6, 2)[0], np.random.default_rng(0), [100, -3, 0.01, 0.5]
    fits = (
        lz.fit_arrays(X, 100 + X @ truth[1:3] + 0.5 * rng.normal(size=6)) for _ in range(TRIALS)
    )
    assert_uniform(
        [
            [
                fit.marginal(name).cdf(x)
                for name, x in zip([*fit.names, "sigma"], truth, strict=True)
            ]
            for fit in fits
        ]
    )
