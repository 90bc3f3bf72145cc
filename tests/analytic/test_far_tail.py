"""Gibbs sds that rest on scales which the chains seldom reach, against a dense grid."""

import numpy as np
import pytest
import scale_grid
import zoo
from numpy.testing import assert_allclose

import linzoo as lz
from linzoo.analytic.numerics.solvers.gibbs.modes import SD_ALLOWANCE
from linzoo.analytic.numerics.solvers.gibbs.stopping import TAIL_ALLOWANCE

SEEDS = 8


def near_copies(rows, gap):
    x, left, noise = np.random.default_rng(0).normal(size=(3, rows))
    return np.c_[x, x + gap * left], 5 * x + noise, [2]


def shared_outlier(rows):
    """One gross row makes two columns near-copies. Their tail needs both local scales to rise."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    y = 2 * X[:, 0] + rng.normal(size=rows)
    X[0, :2] = 1e3
    return X, y, [3]


def calibration_line():
    x = np.arange(1.0, 7)
    return x[:, None], 2 * x + 0.02 * np.random.default_rng(1).normal(size=6), [1]


CASES = {
    "horseshoe": (lz.Horseshoe(), near_copies(8, 1e-3)),
    "horseshoe, a shared outlier": (lz.Horseshoe(), shared_outlier(7)),
    "hierarchical": (lz.HierarchicalScale(), near_copies(8, 1e-3)),
    "Laplace, where the tail is that of sigma": (lz.Laplace(), calibration_line()),
}


@pytest.mark.parametrize("case", CASES)
def test_the_sds_match_the_grid(case):
    prior, (X, y, blocks) = CASES[case]
    allowance = SD_ALLOWANCE if isinstance(prior, lz.Laplace) else TAIL_ALLOWANCE
    _, sd = scale_grid.moments(X, y, prior, blocks)
    fits = [lz.fit_arrays(X, y, prior, seed=seed) for seed in range(SEEDS)]
    misses = np.array([fit.posterior.sd[1:] / sd - 1 for fit in fits])
    errors = np.array([fit.posterior._sd_error for fit in fits])
    assert errors.max() <= allowance * 0.01
    assert np.all(np.abs(misses.mean(axis=0)) < zoo.Z * np.linalg.norm(errors) / SEEDS)


def test_the_sds_of_exact_copies_keep_to_the_allowance():
    """The spectrum has no direction for their difference, and yet that is their tail."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(30, 3))[:, [0, 0, 2]]
    y, prior = X[:, 0] + rng.normal(size=30), lz.Horseshoe()
    _, sd = scale_grid.moments(X, y, prior, [3])
    found = [lz.fit_arrays(X, y, prior, seed=seed).posterior.sd[1:] for seed in range(SEEDS)]
    assert np.sqrt(np.mean((found / sd - 1) ** 2, axis=0)).max() < TAIL_ALLOWANCE * 0.01


def test_every_result_has_the_far_tail(tmp_path):
    X, y, _ = near_copies(8, 1e-3)
    fit = lz.fit_arrays(X, y, lz.HierarchicalScale())
    posterior = fit.posterior
    assert posterior.weights.min() < 1e-3 / len(posterior.kept)
    assert fit.marginal("x0").std() == pytest.approx(posterior.sd[1])
    row = np.array([1.0, 1.0, -1.0])
    predicted = fit.predict(row[None, 1:], noise=False)
    assert predicted["sd"].item() == pytest.approx(np.sqrt(row @ posterior.cov @ row))
    fit.save(tmp_path / "fit.npz")
    assert_allclose(lz.load(tmp_path / "fit.npz").summary(), fit.summary(), rtol=1e-9)


@pytest.mark.parametrize("seed", [1, 2])
def test_an_sd_that_rests_on_a_heavy_tail_is_not_passed_off(seed):
    """Each decade of τ holds as much variance as the last. The means settle 40% short of the sd."""
    rng = np.random.default_rng(612)
    X = rng.normal(size=(6, 12))
    y = 1e3 * X[:, 0] + rng.normal(size=6)
    with pytest.warns(lz.ConvergenceWarning, match="an sd rests on a few sweeps"):
        lz.fit_arrays(X, y, lz.HierarchicalScale(a0=2, b0=1), seed=seed, max_sweeps=20_000)


@pytest.mark.parametrize("prior", [lz.Horseshoe(), lz.Laplace(), lz.HierarchicalScale()], ids=repr)
def test_an_intercept_alone_has_no_tail_to_follow(prior):
    y = np.random.default_rng(0).normal(size=30)
    found = lz.fit("y ~ 1", {"y": y}, prior).posterior
    assert_allclose(found.mean, y.mean())
    assert_allclose(found.sd, np.sqrt(y.var() / 27))
