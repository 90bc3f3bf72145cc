import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import linzoo as lz
from linzoo.sklearn import BayesianRegressor


def cannot_pass(estimator):
    if estimator.prior is not None:
        return {}
    return {"check_sample_weight_equivalence_on_dense_data": "flat slopes, more columns than rows"}


@parametrize_with_checks(
    [BayesianRegressor(), BayesianRegressor(lz.Ridge(a0=1, b0=1))],
    expected_failed_checks=cannot_pass,
)
@pytest.mark.filterwarnings("ignore::linzoo.LinzooWarning")
def test_estimator_checks(estimator, check):
    check(estimator)


def test_predictions_are_the_fits(diabetes):
    X, y = diabetes
    mean, sd = BayesianRegressor(lz.Ridge()).fit(X, y).predict(X[:5], return_std=True)
    assert_allclose(
        np.column_stack([mean, sd]), lz.fit_arrays(X, y, lz.Ridge()).predict(X[:5])[["mean", "sd"]]
    )


def test_a_pipeline_in_a_grid_search(diabetes):
    pipeline = make_pipeline(StandardScaler(), BayesianRegressor(lz.Ridge(1.0)))
    grid = [
        {"bayesianregressor__prior__penalty": [10.0, 1e6]},
        {"bayesianregressor__prior": [lz.GPrior(0.01)]},
    ]
    search = GridSearchCV(pipeline, grid, cv=3).fit(*diabetes)
    assert search.best_estimator_[-1].prior == lz.Ridge(10.0)
    with pytest.raises(ValueError, match="has no alpha"):
        BayesianRegressor(lz.Ridge()).set_params(prior__alpha=1)


def test_column_names_reach_the_fit_and_its_prior(diabetes):
    X, y = pd.DataFrame(diabetes[0][:, :2], columns=["age", "sex"]), diabetes[1]
    estimator = BayesianRegressor(lz.IndependentNormal(0, {"sex": 1e-6})).fit(X, y)
    assert estimator.fit_.names == ["Intercept", "age", "sex"]
    assert abs(estimator.coef_[1]) < 1e-6 < abs(estimator.coef_[0])


def test_whole_weights_repeat_rows_and_others_are_precisions(diabetes):
    (X, y), prior = diabetes, lz.Ridge()
    whole = np.arange(len(y)) % 3
    repeated = lz.fit_arrays(X.repeat(whole, axis=0), y.repeat(whole), prior)
    assert_allclose(BayesianRegressor(prior).fit(X, y, whole).fit_.summary(), repeated.summary())
    kept = whole > 0
    weighted = lz.fit_arrays(X[kept], y[kept], prior, weights=whole[kept] / 3)
    assert_allclose(
        BayesianRegressor(prior).fit(X, y, whole / 3).fit_.summary(), weighted.summary()
    )


@pytest.mark.parametrize("make", [np.int64, np.random.RandomState, np.random.default_rng])
def test_any_random_state_fixes_the_seed(make, diabetes):
    seeds = [BayesianRegressor(random_state=make(k)).fit(*diabetes).fit_.seed for k in (1, 1, 2)]
    assert seeds[0] == seeds[1] != seeds[2]
    assert BayesianRegressor(random_state=None).fit(*diabetes).fit_.seed >= 0


def test_a_prior_for_groups_is_refused():
    with pytest.raises(ValueError, match="X does not say which group"):
        BayesianRegressor(lz.Multilevel()).fit(np.eye(5, 2), np.arange(5))
