"""The cross-check of a user's own model."""

import mistakes
import numpy as np
import pymc as pm
import pytest
import zoo

import linzoo as lz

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


def test_an_extra_variable_skips_the_identity():
    fit = lz.fit_arrays(X, Y, mistakes.NIG)
    with fit.to_pymc() as model:
        pm.Normal("unrelated")
    verdict = without_sampling(fit, model)
    assert verdict.passed and verdict.layers["identity"].status == "skipped"
    assert "6 free values and the twin 5" in str(verdict)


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
        (lz.fit_arrays(X[:, :2], Y).to_pymc(), "hold 4 values"),
        ("model", "PyMC model"),
    ):
        with pytest.raises(ValueError, match=words):
            fit.crosscheck(model=model)
