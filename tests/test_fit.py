"""The Fit on small inputs that regression tools are known to get wrong, and on bad ones."""

import tracemalloc
import weakref

import numpy as np
import pandas as pd
import pytest
import zoo
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from zoo import D_X, D_Y, N0

import linzoo as lz
from linzoo.datasets import penguins

WITH_DEFAULTS = [lz.Reference, lz.Ridge, lz.Laplace, lz.HierarchicalScale, lz.Horseshoe, lz.GPrior]


def test_prediction_knows_the_centring():
    table = lz.fit_arrays(D_X + 1000, D_Y).predict([1003.5, 0.0])
    assert_allclose(table["sd"] / np.sqrt(2), [0.326428, 72.4966], rtol=2e-6)


def test_a_large_column_keeps_the_intercept():
    assert_allclose(
        lz.fit_arrays(1e14 + 1e13 * D_X, D_Y).posterior.mean, [-9.426667, 9.6e-14], rtol=1e-7
    )


def test_an_unseen_direction_keeps_its_prior():
    posterior = lz.fit_arrays([[1, 0, 1], [0, 1, 1]], [1, 2], N0, intercept=False).posterior
    assert_allclose(posterior.mean, [0.125, 0.625, 0.75])
    direction = np.array([1, 1, -1])
    assert_allclose(
        posterior.scale_matrix @ direction,
        direction * posterior.noise_scale / posterior.noise_shape,
    )


def test_counts_set_the_degrees_of_freedom():
    posterior = lz.fit_arrays(D_X, D_Y, counts=[1, 2, 3, 1, 0, 2]).posterior
    assert (posterior.mean[1], posterior.df) == (pytest.approx(0.9125), 7)


def test_the_evidence_keeps_its_constants():
    assert lz.fit_arrays(D_X, D_Y, N0).log_evidence == pytest.approx(-7.505154, abs=1e-6)
    assert lz.fit_arrays(D_X, np.full(6, 3), N0).log_evidence == pytest.approx(-11.199377, abs=1e-6)


def test_duplicate_columns():
    table = pd.DataFrame({"a": D_X, "other": D_X**2, "b": D_X, "y": D_Y})
    assert_allclose(lz.fit("y ~ a + b", table, N0).posterior.mean[1:], 0.480702, atol=1e-6)
    for prior in (
        lz.Reference(),
        lz.GPrior(),
        lz.NIG(0, [1, 0, 1, 0]),
        lz.IndependentNormal(0, np.inf),
    ):
        with pytest.raises(lz.NoPosteriorError, match=r"^'a' and 'b' are collinear.*Ridge"):
            lz.fit("y ~ a + other + b", table, prior)


@pytest.mark.parametrize("n", [30, 50_000])
@pytest.mark.parametrize(
    ("third", "named"),
    [
        (lambda X: 0 * X[:, 0], "^'x2' is zero"),
        (lambda X: 0 * X[:, 0] + 0.1, "^'Intercept' and 'x2' are"),
        (lambda X: X[:, 0] + 1e6, "^'Intercept' and 'x0' and 'x2' are"),
        (lambda X: 0.1 * X[:, 0] - X[:, 1] / 3, "^'x0' and 'x1' and 'x2' are"),
    ],
)
def test_collinear_columns_are_named(n, third, named):
    X, y = zoo.data(n, 2)
    with pytest.raises(lz.NoPosteriorError, match=named):
        lz.fit_arrays(np.column_stack([X, third(X)]), y)


def test_updating_keeps_the_correlation():
    covariance = lz.fit_arrays(D_X[:3], D_Y[:3], N0).update(D_X[3:], D_Y[3:]).posterior.cov
    assert covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]) == pytest.approx(
        -0.827516, abs=1e-6
    )


@zoo.every_unordered_pair
def test_an_update_equals_one_fit(kind):
    X, y = zoo.data(30)
    prior, weights = zoo.prior_for(kind, X, y), np.append(np.ones(12), np.linspace(1, 3, 18))
    first = lz.fit_arrays(X[:12], y[:12], prior)
    updated, whole = (
        first.update(X[12:], y[12:], weights=weights[12:]),
        lz.fit_arrays(X, y, prior, weights=weights),
    )
    zoo.assert_same_posterior(updated, whole)
    zoo.assert_same_evidence(updated, whole)
    assert (first.n_rows, updated.n_rows) == (12, 30)
    assert_allclose(updated.rows().weights, weights)


def test_an_update_freezes_the_transforms():
    table = penguins()
    updated = lz.fit("body_mass_g ~ center(bill_length_mm)", table[:100]).update(table[100:])
    shift = table["bill_length_mm"][:100].mean()
    zoo.assert_same_posterior(updated, lz.fit(f"body_mass_g ~ I(bill_length_mm - {shift})", table))
    assert updated.omitted.rows == 2


@zoo.every_unordered_pair
def test_counts_equal_repeated_rows(kind):
    (X, y), counts = zoo.data(), np.arange(20) % 4
    prior, each = zoo.prior_for(kind, X, y), np.repeat(np.arange(20), counts)
    counted, repeated = (
        lz.fit_arrays(X, y, prior, counts=counts),
        lz.fit_arrays(X[each], y[each], prior),
    )
    zoo.assert_same_posterior(counted, repeated)
    zoo.assert_same_evidence(counted, repeated)
    scores = counted.loo(), repeated.loo()
    assert scores[0].n_data_points == 30
    assert abs(scores[0].elpd - scores[1].elpd) <= 1e-7 + zoo.Z * np.hypot(
        scores[0].mcse, scores[1].mcse
    )


@pytest.mark.parametrize("kind", WITH_DEFAULTS)
@settings(max_examples=6, derandomize=True, deadline=None)
@given(st.integers(-8, 8), st.integers(-12, 12), st.integers(-4, 4), st.randoms())
def test_defaults_do_not_depend_on_units_or_row_order(kind, of_y, of_x, of_weights, random):
    (X, y), order = zoo.data(), random.sample(range(20), 20)
    units, weights = np.array([10.0**of_x, 1, 10.0**-of_x]), np.full(20, 10.0**of_weights)
    plain = lz.fit_arrays(X, y, kind())
    changed = lz.fit_arrays(X[order] * units, y[order] * 10.0**of_y, kind(), weights=weights)
    zoo.assert_same_posterior(plain, changed, scale=10.0**of_y / np.append(1, units))


@zoo.every_pair
def test_the_same_call_gives_the_same_answer(kind):
    first, second = zoo.fit(kind), zoo.fit(kind)
    assert str(first) == str(second)
    assert first.summary().equals(second.summary())
    assert first.draws(40).equals(second.draws(40)) and not first.draws(40).equals(
        first.draws(40, seed=1)
    )
    assert ("mcse" in first.summary()) == (kind not in [*zoo.EXACT, lz.Autoregressive])


@zoo.every_pair
def test_any_number_of_new_rows(kind):
    fit = zoo.fit(kind)
    for count in (0, 1, 4, 9):
        assert fit.predict(np.ones((count, 3))).shape == (count, 4)
    table = fit.predict(np.array([[1, 2, 3], [1, np.nan, 3], [1, 2, 3]]))
    assert table.iloc[1].isna().all()
    assert np.allclose(table.iloc[0], table.iloc[2]) != kind.in_time_order


@zoo.every_pair
def test_a_model_with_only_an_intercept(kind):
    if kind is lz.Heteroskedastic:
        pytest.skip("It needs a column for its spread.")
    X, y = zoo.data(d=0)
    fit = lz.fit_arrays(X, y, zoo.prior_for(kind, X, y))
    assert fit.posterior.mean[0] == pytest.approx(y.mean(), rel=0.05)
    assert np.isfinite([fit.log_evidence, fit.loo().elpd, *fit.predict(X[:1]).iloc[0]]).all()
    assert not fit.ppc()["flagged"].any()


def test_levels_at_prediction():
    fit = lz.fit("body_mass_g ~ species", penguins())
    assert fit.predict({"species": ["Gentoo"]})["mean"].item() == pytest.approx(5076.016, abs=1e-3)
    with pytest.raises(ValueError, match=r"(?s)(?=.*species)(?=.*Emperor)"):
        fit.predict({"species": ["Emperor"]})


def test_printing_says_what_was_done():
    fit = lz.fit("body_mass_g ~ Q('<b>')", penguins().rename(columns={"sex": "<b>"}), lz.Ridge())
    for words in (
        "Ridge() on standardised columns",
        "Rows: 333",
        "leaving out 11",
        "quadrature",
        "penalty",
    ):
        assert words in str(fit)
    assert "<b>" not in fit._repr_html_() and "&lt;b&gt;" in fit._repr_html_()


@pytest.mark.parametrize(
    ("rows", "prior", "name"), [(40, lz.Ridge(), "penalty"), (3, lz.Reference(), "x0")]
)
def test_a_moment_that_does_not_exist_is_printed_as_a_dash(rows, prior, name):
    fit = lz.fit_arrays(*zoo.data(rows, 1), prior)
    line = next(line for line in str(fit).splitlines() if line.startswith(name))
    assert line.split()[1:3] == ["-", "-"] and "A dash is" in str(fit)
    assert "<td>-</td>" in fit._repr_html_() and "inf" not in fit._repr_html_()
    assert fit.summary().loc[name, "sd"] == np.inf


def test_a_data_column_keeps_its_name():
    X, y = zoo.data()
    fit = lz.fit_arrays(pd.DataFrame(X, columns=["sigma", "penalty", "Intercept"]), y, lz.Ridge())
    expected = [
        "Intercept_parameter",
        "sigma",
        "penalty",
        "Intercept",
        "sigma_parameter",
        "penalty_parameter",
    ]
    assert fit.summary().index.tolist() == expected
    assert fit.marginal("sigma").mean() == pytest.approx(fit.posterior.mean[1])
    assert fit.crosscheck(fit.draws(seed=1)).passed


@pytest.mark.parametrize(
    "prior",
    [
        lz.Ridge(),
        lz.Ridge(1.0),
        lz.Laplace(),
        lz.Horseshoe(),
        lz.GPrior(),
        lz.IndependentNormal(0, 5),
    ],
    ids=repr,
)
def test_a_constant_response_has_no_posterior(prior):
    with pytest.raises(lz.NoPosteriorError, match="a0 and b0"):
        lz.fit_arrays(D_X, np.full(6, 0.1), prior)


@pytest.mark.parametrize(
    "kind", [*WITH_DEFAULTS[1:], lambda **noise: lz.IndependentNormal(0, 5, **noise)]
)
def test_an_exact_fit_needs_a_proper_prior_on_the_noise(kind):
    with pytest.raises(lz.NoPosteriorError, match=r"exactly.*a0 and b0"):
        lz.fit_arrays(D_X, 0.1 + D_X / 3, kind())
    assert np.isfinite(lz.fit_arrays(D_X, 0.1 + D_X / 3, kind(a0=1, b0=0.01)).log_evidence)


@pytest.mark.parametrize(
    "prior", [lz.IndependentNormal(0, 1), lz.Laplace(1.0, scale_by_noise=False)], ids=repr
)
def test_priors_that_ignore_sigma_cannot_fit_wide_data_by_default(prior):
    with pytest.raises(lz.NoPosteriorError, match="a0 and b0"):
        lz.fit_arrays(*zoo.data(5, 8), prior)


def test_reference_on_an_exact_fit_is_a_point():
    with pytest.warns(lz.LinzooWarning, match="exactly"):
        fit = lz.fit_arrays(D_X, 1 + 2 * D_X)
    assert_allclose(fit.summary(), [[1, 0, 1, 1, 1], [2, 0, 2, 2, 2], [0] * 5], atol=1e-12)
    assert_allclose(fit.predict([10.0]).iloc[0], [21, 0, 21, 21])
    for method in (
        fit.loo,
        fit.ppc,
        fit.crosscheck,
        fit.sample_nuts,
        lambda: fit.predictive([1.0]).logpdf([3.0]),
    ):
        with pytest.raises(lz.NoPosteriorError):
            method()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: lz.fit_arrays(D_X, D_Y[:5]), "5"),
        (lambda: lz.fit_arrays([1, np.inf, 3], [1, 2, 4]), "x0.*infinite|infinite.*x0"),
        (lambda: lz.fit_arrays(np.zeros((0, 2)), []), "no rows"),
        (lambda: lz.fit_arrays(*zoo.data(4, 3)), "too few.*shrinkage"),
        (lambda: lz.fit_arrays(*zoo.data(3, 8)), "too few.*shrinkage"),
        (lambda: lz.fit_arrays(D_X, D_Y, lz.Ridge), "brackets"),
        (lambda: lz.fit_arrays(D_X, D_Y, lz.NIG([1, 2, 3], 1)), "2 coefficients.*intercept first"),
        (lambda: lz.fit_arrays(D_X, D_Y, tolerance=0), "tolerance"),
        (lambda: lz.fit_arrays(D_X, D_Y, seed=None), "seed"),
        (lambda: lz.fit_arrays(D_X, D_Y).log_evidence, "GPrior"),
        (lambda: lz.fit_arrays(D_X, D_Y).summary(95), "between 0 and 1"),
        (lambda: lz.fit_arrays(D_X, D_Y).marginal("sigam"), "Did you mean 'sigma'"),
        (lambda: lz.fit_arrays(D_X, D_Y, lz.Ridge()).mode, "fixed penalty"),
        (lambda: lz.fit_arrays(D_X, D_Y).draws(10**10), r"320\.0 GB"),
        (lambda: zoo.fit(lz.Reference, n=100_000).draws(predictive=True), r"9\.6 GB"),
        (lambda: lz.fit_arrays(D_X, D_Y).prior_predictive(5), r"improper.*auto"),
        (
            lambda: lz.fit_arrays(D_X, D_Y, lz.Ridge()).prior_predictive(5),
            "intercept_precision.*a0 and b0",
        ),
        (lambda: lz.NIG(0, [[1, 2], [2, 1]]), "positive semi-definite"),
        (lambda: lz.NIG(0, [[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: lz.NIG(0, -1), "positive semi-definite"),
        (lambda: lz.NIG(), "precision is needed"),
        (lambda: lz.Ridge(0), "penalty"),
        (lambda: lz.Ridge("cv"), "'evidence'"),
        (lambda: lz.Ridge(b0=-1), "b0"),
        (lambda: lz.Ridge(standardize="no"), "True or False"),
        (lambda: lz.Laplace(rate=np.nan), "rate"),
        (lambda: lz.Laplace(scale_by_noise=False), "needs penalty"),
        (lambda: lz.HierarchicalScale(df=0), "df"),
        (lambda: lz.Horseshoe(-1), "scale"),
        (lambda: lz.GPrior("bic"), "hyper-g"),
        (lambda: lz.IndependentNormal(0, 0), "sd"),
        (lambda: lz.IndependentNormal(0, 1, stats.norm()), "halfnorm"),
        (lambda: lz.IndependentNormal(0, 1, stats.halfnorm(5)), "scale="),
        (lambda: lz.IndependentNormal(0, 1, 2.0, a0=1), "either sigma"),
    ],
)
def test_bad_input_names_its_cause(call, words):
    with pytest.raises(ValueError, match=words):
        call()


@pytest.mark.parametrize("changed", ["X", "y", "weights"])
def test_checking_the_rows_needs_no_square_matrix_and_sees_one_changed_value(changed):
    rng = np.random.default_rng(0)
    given = {"X": rng.normal(1e4, size=(1500, 600)), "y": rng.normal(size=1500)}
    given["weights"] = rng.uniform(1, 2, 1500)
    fit = lz.fit_arrays(**given)
    tracemalloc.start()
    fit.rows()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 600**2
    given[changed].flat[-1] += 1e-3
    with pytest.raises(ValueError, match="changed since the fit"):
        fit.rows()


def test_rows_that_changed_after_the_fit_are_noticed():
    X, y = zoo.data()
    fit = lz.fit_arrays(X, y)
    original = X.copy()
    X[:, 0] = X[::-1, 0]
    with pytest.raises(ValueError, match="changed since the fit"):
        fit.loo()
    assert fit.loo(data=(original, y)).elpd == lz.fit_arrays(original, y).loo().elpd


@zoo.every_pair
def test_a_fit_is_freed_without_the_garbage_collector(kind):
    fit = zoo.fit(kind)
    str(fit)
    problem = weakref.ref(fit.posterior.problem)
    del fit
    assert problem() is None
