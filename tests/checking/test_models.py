"""The cross-check of a user's own model."""

from collections import OrderedDict
from dataclasses import replace
from unittest import mock

import mistakes
import numpy as np
import planted
import pymc as pm
import pytensor
import pytest
import zoo

import linzoo as lz
from linzoo.checking import thresholds
from linzoo.mcmc import nuts
from linzoo.testing import assert_matches

X, Y = zoo.data(30, 3)


def without_sampling(fit, model, **options):
    """The twin's own draws stand in for the model's, so only the identity can fail."""
    draws = fit.draws(seed=1)["posterior"].to_dataset()
    draws = draws.rename(options.get("names", {}))
    return fit.crosscheck(draws, model, **options)


@pytest.mark.parametrize("mistake", mistakes.MISTAKES, ids=lambda mistake: mistake.name)
def test_a_planted_mistake_is_caught_and_explained(mistake):
    verdict = without_sampling(lz.fit_arrays(X, Y, mistake.prior), mistake.model(X, Y))
    assert verdict.status == verdict.layers["identity"].status == "fail"
    assert mistake.diagnosis in " ".join(verdict.findings)


def test_the_jacobian_may_be_found_a_point_at_a_time(monkeypatch):
    monkeypatch.setattr("linzoo.mcmc.graph._graphs", OrderedDict())
    monkeypatch.setattr("linzoo.mcmc.density.BATCH_NUMBERS", 1)
    verdict = without_sampling(lz.fit_arrays(X, Y, lz.Ridge(2.0)), reparameterised(), names=NAMES)
    assert verdict.layers["identity"].status == "pass"


def test_a_dropped_constant_is_a_mistake_under_a_proper_prior():
    fit = lz.fit_arrays(X, Y, mistakes.NIG)
    with fit.to_pymc() as model:
        pm.Potential("extra", pm.math.constant(0.25))
    assert "by a constant, 0.25" in without_sampling(fit, model).findings[0]


def reparameterised(jacobian=True):
    """Ridge by hand: on log σ, in rotated coordinates, under other names."""
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    rotation = np.linalg.svd(Z)[2]
    with pm.Model() as model:
        noise = pm.Deterministic(
            "noise", pm.math.exp(pm.Flat("log_noise")) if jacobian else pm.HalfFlat("flat")
        )
        slopes = noise / np.sqrt(2) * (pm.Normal("raw", shape=3) @ rotation)
        b = pm.Deterministic("b", slopes / X.std(axis=0))
        level = pm.Flat("level")
        pm.Deterministic("a", level - b @ X.mean(axis=0))
        pm.Normal("response", level + Z @ slopes, noise, observed=Y)
    return model


NAMES = {"intercept": "a", "beta": "b", "sigma": "noise"}


def test_a_reparameterised_copy_passes_every_layer():
    verdict = lz.fit_arrays(X, Y, lz.Ridge(2.0)).crosscheck(model=reparameterised(), names=NAMES)
    assert [layer.status for layer in verdict.layers.values()] == ["pass"] * 3
    assert "-0.6931" in verdict.layers["identity"].detail


def test_a_missing_jacobian_is_named():
    verdict = without_sampling(
        lz.fit_arrays(X, Y, lz.Ridge(2.0)), reparameterised(jacobian=False), names=NAMES
    )
    assert verdict.findings == [
        "the log densities differ by a multiple of log σ (+1): a missing Jacobian, or the wrong "
        "degrees of freedom"
    ]
    assert verdict.layers["evidence"].status == "skipped"


def test_local_scales_may_be_explicit_or_integrated_out():
    fit = lz.fit_arrays(X, Y, lz.HierarchicalScale(standardize=False, a0=2, b0=1))
    with pm.Model() as student:
        sigma = pm.Deterministic("sigma", pm.InverseGamma("variance", 2, 1) ** 0.5)
        beta = pm.StudentT("beta", 3, sigma=sigma * pm.HalfCauchy("tau", 1), shape=3)
        pm.Normal("y", pm.Flat("intercept") + X @ beta, sigma, observed=Y)
    for model in (student, fit.to_pymc()):
        assert "agree to" in without_sampling(fit, model).layers["identity"].detail


def test_a_variable_that_changes_nothing_is_integrated_out():
    fit = lz.fit_arrays(X, Y, mistakes.NIG)
    with fit.to_pymc() as model:
        pm.Normal("unrelated")
    verdict = without_sampling(fit, model)
    assert verdict.passed and "unrelated integrated out" in verdict.layers["identity"].detail


@pytest.mark.parametrize(
    ("order", "words"), [([2, 1, 0], "(x0 and x2)"), ([1, 2, 0], "x0 is in the place of x2")]
)
def test_swapped_columns_are_named(order, words):
    fit = lz.fit_arrays(X, Y, lz.Ridge(2.0))
    swapped = lz.fit_arrays(X[:, order], Y, fit.prior)
    draws = planted.independent(swapped, np.random.default_rng(0))
    for verdict in (fit.crosscheck(draws), fit.crosscheck(swapped.to_pymc(), draws)):
        (finding,) = verdict.findings
        assert verdict.status == "fail" and "swapped" in finding and words in finding


@pytest.mark.parametrize("floatX", ["float64", "float32"])
def test_single_precision_passes_if_the_model_is_right(floatX):
    def model(sd):
        with pytensor.config.change_flags(floatX=floatX), pm.Model() as made:
            sigma = pm.Deterministic("sigma", pm.InverseGamma("variance", 3, 2) ** 0.5)
            beta = pm.Normal("beta", 0.5, sd * sigma, shape=3)
            mean = pm.Normal("intercept", 0.5, sd * sigma) + X.astype("float32") @ beta
            pm.Normal("y", mean, sigma, observed=Y.astype("float32"))
        return made

    fit = lz.fit_arrays(X, Y, mistakes.NIG)
    right = without_sampling(fit, model(0.5))
    assert right.passed and "single precision" in right.layers["identity"].detail
    assert without_sampling(fit, model(0.501)).layers["identity"].status == "fail"


def by_hand(intercept, slopes, columns=X, y=Y, labels=None):
    """The reference model, given flat priors."""
    with pm.Model(coords={"column": labels or range(3)}) as model:
        sigma = pm.Deterministic("sigma", pm.math.exp(pm.Flat("log_sigma")))
        pm.Normal("y", intercept("intercept") + columns @ slopes(sigma), sigma, observed=y)
    return model


def flat_slopes(sigma):
    return pm.Flat("beta", dims="column")


def test_a_slip_in_a_prior_is_not_put_down_to_single_precision():
    """The data's large offset makes their rounding large, but these data are not rounded."""
    fit = lz.fit_arrays(X, Y + 1e4)
    vague = by_hand(lambda name: pm.Normal(name, 0, 3000), flat_slopes, y=Y + 1e4)
    assert "prior on the intercept" in without_sampling(fit, vague).findings[0]
    rounded = by_hand(pm.Flat, flat_slopes, y=(Y + 100).astype("float32").astype(float))
    assert without_sampling(lz.fit_arrays(X, Y + 100), rounded).passed


def test_a_variable_that_cannot_reach_the_penalty_is_not_taken_for_it():
    def model(scale):
        def slopes(sigma):
            tau = scale * pm.math.tan(pm.Uniform("angle", 0, np.pi / 2))
            return pm.Deterministic("beta", sigma * tau * pm.Normal("z", shape=3))

        return by_hand(pm.Flat, slopes, y=weak)

    weak = np.random.default_rng(0).normal(size=len(Y))
    fit = lz.fit_arrays(X, weak, lz.Ridge(standardize=False))
    assert "angle integrated out, but for -0.6931" in str(without_sampling(fit, model(1)).layers)
    assert without_sampling(fit, model(2)).status == "fail"


def test_a_tau_of_the_users_own_meaning():
    """The global scale is often written with σ inside it."""

    def model(scale):
        def slopes(sigma):
            return pm.StudentT("beta", 3, sigma=pm.HalfCauchy("tau", scale * sigma), shape=3)

        return by_hand(pm.Flat, slopes, y=10 * Y)

    fit = lz.fit_arrays(X, 10 * Y, lz.HierarchicalScale(standardize=False))
    draws = fit.draws(seed=1)["posterior"].to_dataset()[["intercept", "beta", "sigma", "tau"]]
    draws["tau"] = draws["tau"] * draws["sigma"]
    assert fit.crosscheck(model(1), draws).passed
    assert fit.crosscheck(model(2), draws).layers["identity"].status == "fail"
    assert fit.crosscheck(model(1), draws, names={"tau": "tau"}).status == "fail"


def test_a_flat_prior_that_stops_inside_the_posterior_does_not_pass():
    fit = lz.fit_arrays(X, Y)
    middle = fit.posterior.mean[0]
    model = by_hand(lambda name: pm.Deterministic(name, middle - pm.HalfFlat("below")), flat_slopes)
    verdict = without_sampling(fit, model)
    assert not verdict.passed and "check its bounds" in str(verdict.layers["identity"])


def test_a_models_columns_are_matched_by_their_labels():
    fit = lz.fit_arrays(X, Y)
    model = by_hand(pm.Flat, flat_slopes, X[:, [1, 2, 0]], labels=["x1", "x2", "x0"])
    draws = planted.independent(fit, np.random.default_rng(0))
    draws["log_sigma"] = np.log(draws["sigma"])
    unlabelled = {**draws, "beta": draws["beta"][..., [1, 2, 0]]}
    labelled = fit.draws(seed=1)["posterior"].to_dataset()
    labelled["log_sigma"] = np.log(labelled["sigma"])
    for given in (unlabelled, labelled):
        layers = fit.crosscheck(model, given).layers
        assert [layer.status for layer in layers.values()] == ["pass"] * 3


def test_the_model_may_come_first():
    fit = lz.fit_arrays(X, Y, lz.Ridge(2.0))
    model, draws = fit.to_pymc(), fit.draws(seed=1)
    assert str(assert_matches(fit, model, draws)) == str(fit.crosscheck(draws, model))
    assert assert_matches(fit, reparameterised(), names=NAMES).layers["evidence"].status == "pass"


def test_the_evidence_alone_can_fail():
    """The twin's density and draws are right, and only the evidence that it reports is not."""
    fit = lz.fit_arrays(X, Y, mistakes.NIG)
    posterior, model = fit.posterior, fit.to_pymc()
    draws = planted.independent(fit, np.random.default_rng(0))
    draws["coefficients"] = np.dstack([draws["intercept"], draws["beta"]])
    draws["relative"] = draws["sigma"] ** 2 / planted.variance_unit(model)
    assert [layer.status for layer in fit.crosscheck(model, draws).layers.values()] == ["pass"] * 3
    wrong = posterior.log_normaliser[0] + 0.2, 0.0
    with mock.patch.object(type(posterior), "log_normaliser", wrong):
        verdict = fit.crosscheck(model, draws)
    assert [layer.status for layer in verdict.layers.values()] == ["pass", "pass", "fail"]
    assert verdict.status == "fail" and "the evidence differs" in verdict.findings[0]


@pytest.fixture
def lengths(monkeypatch):
    """The draws asked of each NUTS run. One of the usual length is cut to too few."""
    asked, sample = [], nuts.sample

    def cut(density, settings):
        asked.append(settings.draws)
        return sample(density, replace(settings, draws=30) if settings.draws == 1000 else settings)

    monkeypatch.setattr(nuts, "sample", cut)
    return asked


def test_an_inconclusive_run_is_tried_again_at_greater_length(lengths):
    fit = lz.fit_arrays(X, Y, lz.Ridge(2.0))
    assert fit.crosscheck(reparameterised(), names=NAMES).passed and lengths == [1000, 4000]
    assert fit.crosscheck(reparameterised(), names=NAMES, draws=1000).status == "inconclusive"
    assert lengths == [1000, 4000, 1000]


def test_no_second_run_is_made_when_it_could_not_pass(lengths, monkeypatch):
    monkeypatch.setattr(thresholds, "MAX_IDENTITY_SIZE", 2)
    verdict = lz.fit_arrays(X, Y, lz.Ridge(2.0)).crosscheck(reparameterised(), names=NAMES)
    assert verdict.layers["identity"].status == "inconclusive" and lengths == [1000]


def test_a_template_too_large_to_compare_does_not_pass(monkeypatch):
    monkeypatch.setattr(thresholds, "MAX_IDENTITY_SIZE", 2)
    verdict = lz.fit_arrays(X, Y, lz.Ridge(2.0)).crosscheck()
    assert verdict.lines()[-1] == "Verdict: inconclusive; the model's density could not be compared"


def test_the_headline_says_when_the_evidence_was_skipped():
    fit = lz.fit_arrays(X, Y, lz.Ridge(2.0))
    verdict = without_sampling(fit, fit.to_pymc())
    assert verdict.lines()[-1] == "Verdict: pass; the evidence was not compared"
    assert fit.crosscheck(fit.draws(seed=1)).lines()[-1] == "Verdict: pass"


def test_a_bounded_prior_is_caught():
    with pm.Model() as model:
        mean = pm.Flat("intercept") + X @ pm.Flat("beta", shape=3)
        pm.Normal("y", mean, pm.Deterministic("sigma", pm.Uniform("bounded", 0, 0.8)), observed=Y)
    assert without_sampling(lz.fit_arrays(X, Y), model).layers["identity"].status == "fail"


def test_bad_models_get_a_clear_error():
    fit = lz.fit_arrays(X, Y)
    with fit.to_pymc() as discrete:
        pm.Bernoulli("switch", 0.5)
    with pm.Model() as column:
        mean = pm.Flat("intercept") + X @ pm.Flat("beta", shape=3)
        pm.Normal("y", mean, pm.HalfFlat("sigma"), observed=Y[:, None])
    for model, words in (
        (column, r"not \(n, 1\)"),
        (discrete, r"discrete variables \(switch\)"),
        (reparameterised(), "no variable 'intercept'"),
        (lz.fit_arrays(X[:, :2], Y).to_pymc(), "2 values in 'beta', but the fit has 3"),
        ("model", "PyMC model"),
    ):
        with pytest.raises(ValueError, match=words):
            fit.crosscheck(model=model)
