import tracemalloc

import misfits
import numpy as np
import pytest
import zoo
from numpy.testing import assert_allclose
from scipy import stats

import linzoo as lz
from linzoo.assess import nulls, residual_scores

KINDS = ["skew", "heavy tails", "outliers", "changing spread", "curvature", "dependence"]


def flags(kind, trials):
    rng = np.random.default_rng(0)
    return [
        lz.fit_arrays(*misfits.misfit(kind, rng), seed=k).ppc()["flagged"] for k in range(trials)
    ]


def test_a_correct_model_is_rarely_flagged():
    assert sum(each.any() for each in flags(None, 600)) <= 0.05 * 600


@pytest.mark.parametrize("kind", KINDS)
def test_each_misfit_is_flagged_by_name(kind):
    assert sum(each[kind] for each in flags(kind, 150)) >= 0.9 * 150


@zoo.every_pair
def test_the_sentence_names_the_culprit(kind):
    X, y = misfits.misfit("curvature", np.random.default_rng(0), 400)
    table = lz.fit_arrays(X, y, zoo.prior_for(kind, X, y)).ppc()
    assert table.index.tolist() == KINDS
    assert "curve with x1" in table.loc["curvature", "meaning"]


def test_the_right_weights_clear_the_flag():
    X, y = misfits.misfit("changing spread", np.random.default_rng(0), 2000)
    assert lz.fit_arrays(X, y).ppc().loc["changing spread", "flagged"]
    assert not lz.fit_arrays(X, y, weights=np.exp(-0.7 * X[:, 0])).ppc()["flagged"].any()


def test_the_null_distributions_are_scipys():
    values = np.random.default_rng(0).standard_t(5, size=(20, 50))
    assert_allclose(
        nulls.skewness(stats.skew(values, axis=1), 50), stats.skewtest(values, axis=1)[0]
    )
    assert_allclose(
        nulls.kurtosis(stats.kurtosis(values, axis=1) + 3, 50),
        stats.kurtosistest(values, axis=1)[0],
    )


def test_blocks_do_not_change_the_answer(monkeypatch):
    fit = zoo.fit(lz.Reference, n=5000, weights=np.linspace(1, 2, 5000))
    whole = fit.ppc()
    monkeypatch.setattr(residual_scores, "BLOCK_NUMBERS", 1)
    assert_allclose(fit.ppc()[["statistic", "p_value"]], whole[["statistic", "p_value"]], rtol=1e-7)


def test_a_users_own_statistic():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    fit = lz.fit_arrays(x, np.maximum(x + rng.normal(size=200), 0))
    table = fit.ppc({"zeros": lambda y: np.mean(y == 0), "mean": np.mean})
    assert table.loc[["zeros", "mean"], "flagged"].tolist() == [True, False]
    with pytest.raises(ValueError, match="one number"):
        fit.ppc({"all": np.sort})
    with pytest.raises(ValueError, match="built-in"):
        fit.ppc({"skew": np.mean})


def test_counted_rows_have_no_order():
    table = zoo.fit(lz.Reference, counts=np.full(20, 3)).ppc()
    assert np.isnan(table.loc["dependence", "p_value"]) and not table.loc["dependence", "flagged"]


@pytest.mark.parametrize("kind", [lz.Ridge, lz.Laplace])
def test_no_rows_by_draws_array_is_built(kind):
    fit = zoo.fit(kind, n=100_000)
    tracemalloc.start()
    assert not fit.loo().warning and len(fit.ppc()) == 6
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000 * 8 * 100
