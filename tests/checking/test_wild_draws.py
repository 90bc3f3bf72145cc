"""Draws where the twin has no mass fail, and those in its true tails do not."""

import numpy as np
import planted
import pytest
import zoo

import linzoo as lz
from linzoo.checking.draws.gaps import Batch, gaps


def drawn(fit, latent=False):
    draws = fit.posterior.draw(4000, np.random.default_rng(1), latent, effects=True)
    return {name: x.reshape(4, 1000, *x.shape[1:]).copy() for name, x in draws.items()}


@zoo.whole_zoo
def test_one_wild_value_of_any_parameter_fails(kind):
    fit = zoo.fit_any(kind, n=40, tolerance=0.03)
    assert fit.crosscheck(drawn(fit, latent=True)).passed
    # No sampler can give a correlation beyond one, and such draws are refused.
    correlations = [each.name for each in fit.posterior.parameters if each.support == "correlation"]
    for name in drawn(fit, latent=True).keys() - correlations:
        draws = drawn(fit, latent=True)
        draws[name][2, 17] *= 1e12
        verdict = fit.crosscheck(draws)
        assert verdict.status == "fail", name
        assert "one draw lies" in verdict.findings[0] and "chain 2, draw 17" in verdict.findings[0]


@pytest.mark.parametrize("kind", [lz.Ridge, lz.Horseshoe])
def test_a_wild_draw_fails_without_the_hyperparameters_draws(kind):
    fit = zoo.fit(kind, n=100, tolerance=0.03)
    draws = {name: drawn(fit)[name] for name in ("intercept", "beta", "sigma")}
    assert fit.crosscheck(draws).passed
    draws["beta"][0, 5, 1] += 15 * fit.posterior.sd[2]
    assert "x1 is" in fit.crosscheck(draws).findings[0]


def test_a_draw_that_is_wild_only_jointly_is_named_so():
    fit = zoo.fit(lz.Reference, 100, 10)
    verdict = fit.crosscheck(planted.off_the_ridge(fit, np.random.default_rng(0)))
    assert "impossible together" in verdict.findings[0]


def test_a_value_that_overflows_fails():
    fit = zoo.fit(lz.Reference)
    draws = drawn(fit)
    draws["beta"][0, 0, 0] = 1e300
    assert fit.crosscheck(draws).status == "fail"


def test_wild_draws_fail_even_when_they_spoil_the_chains_health():
    fit = zoo.fit(lz.Reference)
    draws = drawn(fit)
    draws["intercept"][0, :400] += 1e4
    verdict = fit.crosscheck(draws)
    assert verdict.status == "fail" and verdict.r_hat > 1.025


@pytest.mark.parametrize("rows", [5, 6, 8])
def test_the_heaviest_true_tails_are_not_wild(rows):
    """One to four degrees of freedom."""
    fit = zoo.fit(lz.Reference, n=rows)
    for seed in range(5):
        assert fit.crosscheck(planted.sticky(fit, np.random.default_rng(seed))).passed


def test_the_error_of_an_average_is_the_twins():
    rng = np.random.default_rng(0)
    series, reference = rng.normal(size=(1, 4000)), rng.normal(size=(1, 16_000))
    series[0, ::40] = 6.0
    batch = Batch(["x"], ["mean"], np.zeros(1), series.mean(axis=1), (series, reference), 0.0)
    # The draws' own sd is 1.37. The tolerance is for the estimated autocorrelation time.
    assert gaps(batch, 4, 0.0)[0] == pytest.approx(series.mean() * 4000**0.5, rel=0.1)


def test_a_light_mode_that_the_twins_draws_missed_decides_no_average():
    rng = np.random.default_rng(0)
    series, reference = rng.normal(size=(1, 4000)), rng.normal(size=(1, 16_000))
    series[0, 100:102] = 1000.0
    batch = Batch(["x"], ["mean"], np.zeros(1), series.mean(axis=1), (series, reference))
    assert abs(gaps(batch, 4, 1e-4)[0][0]) < zoo.Z
