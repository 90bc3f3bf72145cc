"""The Gibbs twins on posteriors with two modes, against a dense grid over the scales."""

from dataclasses import replace

import numpy as np
import pytest
import scale_grid
import zoo
from scale_grid import large_effects, near_copies, triple, years
from scipy import stats

import linzoo as lz
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.solvers.gibbs.modes import SD_ALLOWANCE
from linzoo.analytic.numerics.solvers.gibbs.posterior import Gibbs

SEEDS = 6
UNSCALED = lz.Laplace(10, scale_by_noise=False)
# In each, the lighter mode has between 0.05% and 3% of the mass, and most of a variance.
CASES = {
    "Laplace, a year and its square": (lz.Laplace(), years(0.162)),
    "Laplace, a lighter mode": (lz.Laplace(), years(0.152)),
    "Laplace, the shrunk mode is the light one": (lz.Laplace(), years(0.445, others=10)),
    "Laplace, near-copies": (lz.Laplace(), near_copies(1.0)),
    "unscaled, light at large sigma": (UNSCALED, large_effects(4.5)),
    "horseshoe, beside other columns": (lz.Horseshoe(), years(0.17, others=10)),
    "horseshoe, a triple": (lz.Horseshoe(), triple(0.55)),
    "hierarchical": (lz.HierarchicalScale(), years(0.115)),
}


def sweeps_sd(posterior):
    """Of the standardised slopes, from the sweeps alone, without the far tail."""
    count = len(posterior.kept)
    return np.sqrt(posterior.kept.axis_variances(np.full(count, 1 / count)))


@pytest.mark.parametrize("case", CASES)
def test_means_sds_and_errors_match_the_grid(case):
    prior, (X, y, blocks) = CASES[case]
    mean, sd = scale_grid.moments(X, y, prior, blocks)
    fits = [lz.fit_arrays(X, y, prior, seed=seed).posterior for seed in range(SEEDS)]
    misses = np.array([(fit.mean[1:] - mean) / fit.mcse[1:] for fit in fits])
    assert np.all((misses**2).sum(axis=0) < stats.chi2.isf(stats.norm.sf(zoo.Z), SEEDS))
    ratios = np.mean([fit.sd[1:] / sd for fit in fits], axis=0)
    assert np.all(np.abs(ratios - 1) < zoo.Z * SD_ALLOWANCE * 0.01 / np.sqrt(SEEDS))


def test_a_mode_that_was_never_visited_is_counted_in_the_error(tmp_path):
    X, y, blocks = years(0.13)
    mean, sd = scale_grid.moments(X, y, lz.Laplace(), blocks)
    with pytest.warns(lz.ConvergenceWarning, match=r"far mode with about \de-0[56].*only 0 visits"):
        fit = lz.fit_arrays(X, y, lz.Laplace(), max_sweeps=8000)
    assert sweeps_sd(fit.posterior)[1] < sd[1] / 10 * X[:, 1].std()
    assert abs(fit.posterior.sd[2] / sd[1] - 1) < zoo.Z * fit.posterior._sd_error
    assert abs(fit.posterior.mean[2] - mean[1]) < zoo.Z * fit.posterior.mcse[2]
    fit.save(tmp_path / "fit.npz")
    assert np.array_equal(lz.load(tmp_path / "fit.npz").posterior.mcse, fit.posterior.mcse)


def test_one_lucky_visit_to_a_light_mode_does_not_settle_an_sd():
    """By its mass the mode matters little, but one sweep in it holds most of the variance."""
    X, y, _ = years(0.08)
    fit = lz.fit_arrays(X, y, lz.Laplace()).posterior
    assert fit.shortfall(0.01).factor <= 1
    far = fit._modes.centres[np.argmax(fit._modes.centres[:, 0])]
    log_local, log_shared = fit.chains.log_local.copy(), fit.chains.log_shared.copy()
    log_shared[10, 0], log_local[10, 0] = far[0], far[1:]
    chains = replace(fit.chains, log_local=log_local, log_shared=log_shared)
    lucky = Gibbs(fit.problem, fit.noise_prior, fit.prior, chains, Simulation(), fit._modes)
    assert sweeps_sd(lucky)[1] > 2 * sweeps_sd(fit)[1]
    assert lucky._coverage.shortfall(0.01).factor > 1


def test_a_huge_effect_on_wide_data_is_refused_with_a_cure_that_works():
    rng = np.random.default_rng(812)
    X = rng.normal(size=(8, 12))
    y = 1e8 * X[:, 0] + rng.normal(size=8)
    with pytest.raises(ValueError, match=r"almost exactly\. Subtract most of their effect"):
        lz.fit_arrays(X, y, lz.Horseshoe())
    fit = lz.fit_arrays(X, y - 0.9999999e8 * X[:, 0], lz.Horseshoe(), tolerance=0.05)
    assert abs(fit.posterior.mean[1] - 10) < 3 * fit.posterior.sd[1]


def test_a_prior_scale_past_the_largest_number_is_blamed_on_df():
    X, y = zoo.data(20, 4)
    with pytest.warns(lz.LinzooWarning, match="Constant"), pytest.raises(ValueError, match="df"):
        lz.fit_arrays(X * [1, 1, 1, 0], y, lz.HierarchicalScale(df=0.001))
