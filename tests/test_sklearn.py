import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import linzoo as lz
from linzoo.sklearn import BayesianRegressor


@parametrize_with_checks([BayesianRegressor(), BayesianRegressor(lz.Ridge(a0=1, b0=1))])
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
