import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import linzoo as lz
from linzoo.cli.prior_text import parse_prior
from linzoo.datasets import penguins

FORMULA = "body_mass_g ~ flipper_length_mm + species"
NAMES = ["Intercept", "flipper_length_mm", "species[T.Chinstrap]", "species[T.Gentoo]"]
INF = np.inf


def assert_same_fit(named, in_order):
    first, second = (lz.fit(FORMULA, penguins(), prior) for prior in (named, in_order))
    assert first.fixed_prior == in_order
    assert first.summary().equals(second.summary())


def test_a_series_is_matched_by_label():
    mean, sd = pd.Series([1.0, 2, 3, 4], NAMES), pd.Series([1e4, 5, 60, 70], NAMES)
    shuffled = lz.IndependentNormal(mean.iloc[[2, 0, 3, 1]], sd.iloc[::-1])
    assert_same_fit(shuffled, lz.IndependentNormal([1, 2, 3, 4], [1e4, 5, 60, 70]))
    assert_same_fit(lz.NIG(mean.iloc[::-1], sd.iloc[::-1]), lz.NIG([1, 2, 3, 4], [1e4, 5, 60, 70]))


def test_a_series_without_labels_is_in_order():
    assert lz.NIG(0, pd.Series([1.0, 2, 3])) == lz.NIG(0, [1, 2, 3])


def test_a_precision_matrix_is_matched_on_both_axes():
    matrix = np.diag([1.0, 2, 3, 4]) + 0.1 * np.outer([1, 2, 3, 4], [1, 2, 3, 4])
    labelled = pd.DataFrame(matrix, NAMES, NAMES).iloc[[3, 1, 0, 2], [1, 0, 3, 2]]
    assert_same_fit(lz.NIG(0, labelled), lz.NIG(0, matrix))
    matrix[0] = matrix[:, 0] = 0
    assert_same_fit(lz.NIG(0, labelled.drop(index=NAMES[0], columns=NAMES[0])), lz.NIG(0, matrix))


def test_a_term_names_its_columns_and_the_rest_are_flat():
    named = lz.IndependentNormal({"species": 9}, {"species[T.Gentoo]": 7, "species": 50})
    assert_same_fit(named, lz.IndependentNormal([0, 0, 9, 9], [INF, INF, 50, 7]))
    assert_same_fit(lz.NIG(0, {"flipper_length_mm": 3}), lz.NIG(0, [0, 3, 0, 0]))


def test_names_reach_the_template_the_saved_file_and_the_command(tmp_path):
    prior = lz.IndependentNormal(sd={"species": 50, "flipper_length_mm": 5})
    assert parse_prior("independent_normal(sd={'species': 50, flipper_length_mm: 5})") == prior
    fit = lz.fit(FORMULA, penguins(), prior)
    assert "sd={'species': 50, 'flipper_length_mm': 5}" in str(fit)
    fit.save(tmp_path / "fit")
    loaded = lz.load(tmp_path / "fit")
    assert loaded.prior == prior and loaded.summary().equals(fit.summary())
    assert fit.crosscheck(fit.draws(), fit.to_pymc()).layers["identity"].status == "pass"


def test_the_columns_of_a_table_in_fit_arrays_are_names_too():
    birds = penguins().dropna()
    X, y = birds[["bill_depth_mm", "flipper_length_mm"]], birds["body_mass_g"]
    named = lz.fit_arrays(X, y, lz.IndependentNormal(0, {"flipper_length_mm": 2}))
    in_order = lz.fit_arrays(X, y, lz.IndependentNormal(0, [INF, INF, 2]))
    assert_allclose(named.posterior.mean, in_order.posterior.mean)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: lz.IndependentNormal(0, {"flipper_length": 5}), "mean 'flipper_length_mm'"),
        (lambda: lz.IndependentNormal({"species": 1}, {"Intercept": 5}), "Name it in sd too"),
        (lambda: lz.IndependentNormal(0, {"species": -1}), "sd of 'species'"),
        (lambda: lz.NIG(0, {"species": -1}), "negative"),
        (lambda: lz.NIG(0, pd.Series([1, 2], ["species"] * 2)), "more than once"),
        (lambda: lz.NIG(0, pd.Series([1, 2, 3, 4], [1, 0, 2, 3])), "names '1'"),
        (lambda: lz.NIG(0, pd.DataFrame(np.eye(2), NAMES[:2], NAMES[2:])), "same labels"),
        (lambda: lz.NIG(0, pd.DataFrame([[1]], ["species"], ["species"])), "whole terms"),
    ],
)
def test_bad_names_are_refused(make, words):
    with pytest.raises(ValueError, match=words):
        lz.fit(FORMULA, penguins(), make())


def test_auto_is_a_proper_weak_prior_that_shows_its_numbers(tmp_path):
    fit = lz.fit(FORMULA, penguins(), lz.IndependentNormal(sd="auto"))
    flat = lz.fit(FORMULA, penguins())
    assert np.all(np.abs(fit.posterior.mean - flat.posterior.mean) < 0.1 * flat.posterior.sd)
    # 2.5 sds of the response, 802, for each sd of the column, 14.1, to one digit.
    assert "sigma: halfnorm(scale=800)" in str(fit) and "sd of flipper_length_mm: 100;" in str(fit)
    assert fit.prior_predictive(5)["prior_predictive"]["y"].shape == (1, 5, 342)
    fit.save(tmp_path / "fit")
    assert str(lz.load(tmp_path / "fit")) == str(fit)
    assert parse_prior("independent_normal(sd=auto)") == fit.prior
    assert (
        lz.fit(FORMULA, penguins(), lz.IndependentNormal(0, "auto", 300)).fixed_prior.sigma == 300
    )


def test_a_name_may_be_typed_as_in_the_formula():
    formula = "body_mass_g ~ poly(bill_depth_mm,2) + I(bill_length_mm^2) + sex:bill_depth_mm"
    sd = {"poly(bill_depth_mm,2)": 1, "I(bill_length_mm^2)": 2, "bill_depth_mm:sex": 3}
    fit = lz.fit(formula, penguins(), lz.IndependentNormal(sd=sd))
    assert_allclose(fit.fixed_prior.sd, [INF, 1, 1, 2, 3, 3])


def test_a_prior_predictive_check_points_to_the_prior_that_needs_no_numbers():
    with pytest.raises(ValueError, match='sd="auto"'):
        lz.fit(FORMULA, penguins()).prior_predictive()
