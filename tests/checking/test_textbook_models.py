"""Models that name and parameterise their scales in their own way, or have more of them."""

from functools import cache

import numpy as np
import pymc as pm
import pytest
import zoo
from scipy import stats

import linzoo as lz

X, Y = zoo.data(30, 3)
X = stats.zscore(X)


@cache
def fit_of(prior):
    return lz.fit_arrays(X, Y, prior, tolerance=0.03)


def regression(slopes, response=None):
    with pm.Model() as model:
        sigma = pm.Deterministic("sigma", pm.math.exp(pm.Flat("log_sigma")))
        mean = pm.Flat("intercept") + X @ pm.Deterministic("beta", slopes(sigma))
        if response is None:
            pm.Normal("y", mean, sigma, observed=Y)
        else:
            response(mean, sigma)
    return model


def check(prior, model):
    """The twin's own draws stand in for the model's, so only the identity can object."""
    fit = fit_of(prior)
    draws = fit.draws(seed=1)["posterior"].to_dataset()[["intercept", "beta", "sigma"]]
    return fit.crosscheck(model, draws)


def centred(sd):
    return pm.Normal("b", 0, sd, shape=3)


def non_centred(sd):
    return sd * pm.Normal("z", shape=3)


# Each is right at slip = 1.
def ridge(sigma, slip):
    return non_centred(sigma * pm.HalfCauchy("tau", slip))


def ridge_by_angle(sigma, slip):
    return centred(slip * sigma * pm.math.tan(pm.Uniform("angle", 0, np.pi / 2)))


def ridge_in_the_datas_units(sigma, slip):
    return non_centred(pm.HalfCauchy("width", slip * sigma))


def horseshoe(sigma, slip):
    return non_centred(sigma * pm.HalfCauchy("tau", 1) * pm.HalfCauchy("lam", slip, shape=3))


def horseshoe_with_nothing_named(sigma, slip):
    shared = pm.HalfCauchy("shared", slip)
    return centred(sigma * pm.HalfCauchy("own", shared, shape=3))


def lasso(sigma, slip):
    return pm.Laplace("b", 0, sigma / pm.Gamma("lam2", slip, 0.01) ** 0.5, shape=3)


def lasso_as_a_mixture(sigma, slip):
    rate = slip * pm.Gamma("lam2", 1, 0.01) / 2
    return centred(sigma * pm.Exponential("variances", rate, shape=3) ** 0.5)


TEXTBOOK = {
    ridge: lz.Ridge(),
    ridge_by_angle: lz.Ridge(),
    ridge_in_the_datas_units: lz.Ridge(),
    horseshoe: lz.Horseshoe(),
    horseshoe_with_nothing_named: lz.Horseshoe(),
    lasso: lz.Laplace(),
    lasso_as_a_mixture: lz.Laplace(),
}


@pytest.mark.parametrize("slopes", TEXTBOOK)
def test_a_right_model_passes_and_a_wrong_one_fails(slopes):
    right = check(TEXTBOOK[slopes], regression(lambda sigma: slopes(sigma, 1.0)))
    assert right.status == right.layers["identity"].status == "pass", right
    wrong = check(TEXTBOOK[slopes], regression(lambda sigma: slopes(sigma, 1.5)))
    assert wrong.layers["identity"].status == "fail", wrong
    assert "larger model" not in str(wrong)


def test_a_hyperparameter_found_under_another_name_has_its_draws_judged():
    fit = fit_of(lz.Ridge())
    draws = fit.draws(seed=1)["posterior"].to_dataset()
    draws = draws.assign(tau=draws["penalty"] ** -0.5).drop_vars("penalty")
    model = regression(lambda sigma: ridge(sigma, 1.0))
    verdict = fit.crosscheck(model, draws)
    assert verdict.passed and "penalty = tau**-2" in verdict.layers["identity"].detail
    assert "log penalty is too low" in str(fit.crosscheck(model, draws.assign(tau=2 * draws.tau)))


def student(mean, sigma):
    pm.StudentT("y", pm.Gamma("nu", 2, 0.1), mu=mean, sigma=sigma, observed=Y)


def varying_intercept(mean, sigma):
    effects = pm.Normal("u", 0, pm.HalfNormal("group_sd"), shape=3)
    pm.Normal("y", mean + effects[np.arange(30) % 3], sigma, observed=Y)


@pytest.mark.parametrize(("response", "name"), [(student, "'nu'"), (varying_intercept, "'u'")])
@pytest.mark.parametrize("prior", [lz.Reference(), lz.Ridge()], ids=repr)
def test_a_larger_model_is_called_one(prior, response, name):
    def slopes(sigma):
        return pm.Flat("b", shape=3) if prior == lz.Reference() else ridge(sigma, 1.0)

    verdict = check(prior, regression(slopes, response))
    (finding,) = verdict.findings
    assert not verdict.passed and "a larger model" in finding and name in finding


def test_a_larger_models_draws_are_not_blamed_on_a_jacobian():
    fit = fit_of(lz.Reference())
    draws = fit.draws(seed=1)["posterior"].to_dataset()
    model = regression(lambda sigma: pm.Flat("b", shape=3), student)
    verdict = fit.crosscheck(model, draws.assign(sigma=0.9 * draws["sigma"]))
    assert verdict.layers["draws"].status == "fail" and "Jacobian" not in str(verdict)


def test_a_density_that_cannot_be_compared_is_no_pass():
    def horseshoe_by_inverse_gammas(sigma):
        auxiliary = pm.InverseGamma("auxiliary", 0.5, 1, shape=3)
        variances = pm.InverseGamma("variances", 0.5, 1 / auxiliary)
        return centred(sigma * pm.HalfCauchy("tau", 1) * variances**0.5)

    verdict = check(lz.Horseshoe(), regression(horseshoe_by_inverse_gammas))
    assert (verdict.status, verdict.layers["draws"].status) == ("inconclusive", "pass")
    assert str(verdict).endswith("inconclusive; the model's density could not be compared")
    assert "expose slope_scale" in verdict.findings[0]
