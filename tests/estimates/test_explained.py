import arviz as az
import numpy as np
import pytest
import zoo
from scipy import stats

import linzoo as lz
from linzoo.datasets import penguins
from linzoo.estimates.explained import FEWEST_DRAWS


@zoo.every_normal_pair
def test_r2_is_arvizs_on_the_fits_draws(kind):
    fit, count = zoo.fit(kind), 8000
    drawn = az.bayesian_r2(fit.draws(count, predictive=True), "mu", "sigma", summary=False)
    ours, share = fit.r2(0.8), np.sqrt(1 / count + 1 / FEWEST_DRAWS)
    assert abs(drawn.mean() - ours["mean"]) < zoo.Z * ours["sd"] * share
    assert abs(np.mean(drawn < ours["lower"]) - 0.1) < zoo.Z * 0.3 * share


def test_with_a_known_sigma_it_is_a_noncentral_chi_square():
    (X, y), sigma = zoo.data(), 1.3
    fit = lz.fit_arrays(X, y, lz.IndependentNormal(0, np.inf, sigma))
    explained = (len(y) - 1) * fit.predict(X)["mean"].var() / sigma**2
    ours = fit.r2()
    exact = stats.ncx2(X.shape[1], explained).cdf((len(y) - 1) / (1 / ours["median"] - 1))
    assert abs(exact - 0.5) < zoo.Z * 0.5 / FEWEST_DRAWS**0.5


def test_weights_in_other_units_and_an_intercept_alone():
    (X, y), weights = zoo.data(), np.linspace(1, 5, 20)
    first, second = (lz.fit_arrays(X, y, weights=c * weights).r2() for c in (1, 1000))
    assert first.to_numpy() == pytest.approx(second.to_numpy())
    assert (lz.fit_arrays(X[:, :0], y).r2() == 0).all()


def test_a_selection_that_is_sure_of_one_model_has_its_r2():
    formula = "body_mass_g ~ flipper_length_mm + sex"
    ours, single = (
        lz.select(formula, penguins()).r2(),
        lz.fit(formula, penguins(), lz.GPrior()).r2(),
    )
    assert abs(ours["mean"] - single["mean"]) < zoo.Z * single["sd"] * (2 / FEWEST_DRAWS) ** 0.5
