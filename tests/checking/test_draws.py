"""The cross-check of draws alone: its false alarms, its power and its manners."""

import numpy as np
import pandas as pd
import planted
import pytest
import xarray as xr
import zoo

import linzoo as lz
from linzoo.testing import assert_matches


@pytest.fixture
def fit():
    return zoo.fit(lz.Reference)


@pytest.fixture
def trace(fit):
    return planted.independent(fit, np.random.default_rng(1))


@pytest.mark.parametrize("draw", [planted.independent, planted.sticky, planted.autoregressive])
def test_correct_draws_rarely_fail(draw):
    """At the promised 3 in 1,000, three failures in 100 happen once in 300 tries."""
    fits = [zoo.fit(lz.Reference, n=(7, 12, 100)[k % 3], seed=k) for k in range(100)]
    statuses = [
        fit.crosscheck(draw(fit, np.random.default_rng(k)), seed=k).status
        for k, fit in enumerate(fits)
    ]
    assert statuses.count("fail") <= 2 and statuses.count("pass") >= 95


@pytest.mark.parametrize("name", planted.FAULTY_DRAWS)
def test_each_fault_is_caught(name):
    fault, n, d = planted.FAULTY_DRAWS[name]
    fits = [zoo.fit(lz.Reference, n, d, seed=k) for k in range(20)]
    assert (
        sum(
            fit.crosscheck(fault(fit, np.random.default_rng(k))).status == "fail"
            for k, fit in enumerate(fits)
        )
        >= 18
    )


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (planted.shifted, "x0 is too high"),
        (planted.uncorrelated, "dependence is wrong"),
        (planted.one_more_degree, "sigma is too low.*degrees of freedom"),
    ],
)
def test_a_failure_says_what_is_off(fit, fault, words):
    with pytest.raises(AssertionError, match=words):
        assert_matches(fit, fault(fit, np.random.default_rng(0)))


def test_a_lone_coefficient_must_spread_with_sigma():
    rng = np.random.default_rng(0)
    fit = lz.fit("y ~ 1", {"y": rng.normal(size=20)})
    draws = fit.draws(seed=1)["posterior"]
    draws = {name: draws[name].to_numpy().ravel() for name in ("intercept", "sigma")}
    assert_matches(fit, draws)
    with pytest.raises(AssertionError, match="dependence is wrong"):
        assert_matches(fit, {**draws, "sigma": rng.permutation(draws["sigma"])})


def test_no_sd_is_compared_at_three_degrees_of_freedom():
    fit = zoo.fit(lz.Reference, n=7)
    statistics = set(assert_matches(fit, fit.draws(seed=1)).table["statistic"])
    assert "clipped sd" in statistics and not {"sd", "mean"} & statistics


def test_poor_chains_are_inconclusive(fit, trace):
    few = {name: values[:, :60] for name, values in trace.items()}
    apart = {**trace, "sigma": trace["sigma"] * np.array([[1], [1], [1], [1.3]])}
    stuck = {**trace, "sigma": np.ones((4, 1000))}
    copied = {name: values[[0, 0, 0, 0]] for name, values in trace.items()}
    tiny = {name: values[:1, :3] for name, values in trace.items()}
    for draws, words in (
        (few, "effective"),
        (apart, "disagree"),
        (stuck, "sigma never moves"),
        (copied, "copies of each other"),
        (tiny, "effective"),
    ):
        verdict = fit.crosscheck(draws)
        assert (verdict.status, verdict.passed, bool(verdict)) == ("inconclusive", False, False)
        assert words in str(verdict)


def test_draws_come_in_many_forms(fit, trace):
    flat = {name: values.reshape(4000, *values.shape[2:]) for name, values in trace.items()}
    verdict = assert_matches(fit, flat)
    assert [layer.status for layer in verdict.layers.values()] == ["skipped", "pass", "skipped"]
    assert "Verdict: pass<br>Tested: the model and its sampler" in verdict._repr_html_()
    by_column = pd.DataFrame(flat["beta"], columns=["x0", "x1", "x2"]).assign(
        Intercept=flat["intercept"], sigma=flat["sigma"]
    )
    assert_matches(fit, by_column)
    assert_matches(
        fit,
        by_column.set_axis(list("pqras"), axis=1),
        names={"beta": ["p", "q", "r"], "intercept": "a", "sigma": "s"},
    )
    reordered = (
        fit.draws(seed=1)["posterior"]
        .to_dataset()
        .isel(predictor=[2, 0, 1])
        .transpose("predictor", "draw", "chain")
    )
    assert_matches(fit, reordered)


def test_divergences_are_shown(fit):
    idata = fit.draws(seed=1)
    idata["sample_stats"] = xr.Dataset(
        {"diverging": (("chain", "draw"), np.eye(4, 1000, dtype=bool))}
    )
    assert "4 divergences" in str(fit.crosscheck(idata))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda t: {k: v for k, v in t.items() if k != "sigma"}, r"no variable 'sigma'.*names="),
        (lambda t: {**t, "beta": t["beta"][..., :2]}, "2 values, but the fit has 3"),
        (lambda t: {**t, "sigma": t["sigma"][:, :500]}, "same chains and draws"),
        (
            lambda t: {**t, "sigma": np.where(np.arange(1000) == 17, np.nan, t["sigma"])},
            "NaN.*draw 17",
        ),
        (lambda t: {**t, "sigma": np.log(t["sigma"])}, "log scale"),
        (lambda t: t["beta"], "DataTree"),
    ],
)
def test_bad_draws_get_a_clear_error(fit, trace, change, words):
    with pytest.raises(ValueError, match=words):
        fit.crosscheck(change(trace))


def test_bad_names_and_settings(fit, trace):
    with pytest.raises(ValueError, match="linzoo's names"):
        fit.crosscheck(trace, names={"b": "beta"})
    with pytest.raises(ValueError, match="no setting 'samples'"):
        fit.crosscheck(samples=5)
