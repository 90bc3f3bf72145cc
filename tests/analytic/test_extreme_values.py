"""Codes for missing values in several cells of a row: the fit is right, or it is refused."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import linzoo as lz

PRIORS = [lz.Reference(), lz.NIG(precision=1), lz.Ridge(), lz.GPrior(), lz.Horseshoe()]
LOST = "rounding loses the rest.*replace them by NaN"


def table(rows, code, columns, width=3):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(rows, width))
    values = np.column_stack([X, X[:, :3] @ [3, -3, 1] + 0.3 * rng.normal(size=rows)])
    values[5, columns] = code
    return values[:, :-1], values[:, -1]


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
@pytest.mark.parametrize("columns", [[0, 1], [0, -1]])
@pytest.mark.parametrize("code", [1e14, -1e20, 9.97e36])
def test_a_code_in_two_cells_of_a_row_is_refused(prior, columns, code):
    with pytest.raises(ValueError, match=LOST):
        lz.fit_arrays(*table(40, code, columns), prior)


@pytest.mark.parametrize(("rows", "width"), [(8, 20), (20_000, 3)])
def test_it_is_refused_in_wide_and_in_tall_data(rows, width):
    with pytest.raises(ValueError, match=LOST):
        lz.fit_arrays(*table(rows, 1e20, [0, 1], width), lz.NIG(precision=1))


def test_it_is_refused_in_the_response_of_few_rows():
    with pytest.raises(ValueError, match=LOST):
        lz.fit_arrays(*table(14, 1e20, [0, -1], 11), lz.Ridge())


@pytest.mark.parametrize("code", [1e15, 1e20])
def test_it_is_refused_in_two_responses_each_beside_another_column(code):
    X, y = table(20, code, [0, -1], 12)
    X[6, 1] = y[6] = code
    with pytest.raises(ValueError, match=LOST):
        lz.fit_arrays(X, y, lz.Ridge(a0=2, b0=1))


def test_a_modest_code_is_refused_among_values_in_tiny_units():
    X, y = table(40, -9999e12, [0, 1])
    with pytest.raises(ValueError, match=LOST):
        lz.fit_arrays(X / 1e12, y, lz.Ridge())


def test_it_is_refused_in_an_update():
    X, y = table(40, 1e15, [0, 1])
    with pytest.raises(ValueError, match=LOST):
        lz.fit_arrays(X[6:], y[6:], lz.NIG(precision=1)).update(X[5:6], y[5:6])


@pytest.mark.parametrize("terms", ["a + b", "a + flag", "a + b + g"])
def test_it_is_refused_in_a_formula(terms):
    X, y = table(3000, 1e15, [0, 1])
    data = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "flag": X[:, 0] > 100, "y": y})
    data["g"] = pd.Categorical(np.arange(len(y)) % 60)
    with pytest.raises(ValueError, match=LOST):
        lz.fit(f"y ~ {terms}", data, lz.NIG(precision=1))


def test_large_copies_of_a_column_are_not_taken_for_codes():
    X, y = table(40, 0.0, [])
    twice = lz.fit_arrays(1e15 * X[:, [0, 0]], y, lz.Ridge(2.0)).posterior.mean
    once = lz.fit_arrays(1e15 * X[:, [0]], y, lz.Ridge(1.0)).posterior.mean
    assert_allclose(twice[1] + twice[2], once[1])


def test_codes_in_different_rows_are_fitted():
    X, y = table(40, 1e20, [0])
    X[6, 1] = 1e20
    others = np.delete(np.arange(40), [5, 6])
    expected = lz.fit_arrays(X[others, 2:], y[others]).posterior.mean
    assert_allclose(lz.fit_arrays(X, y).posterior.mean[3], expected[1])


@pytest.mark.parametrize("prior", [lz.Horseshoe(), lz.Laplace(), lz.HierarchicalScale()], ids=repr)
def test_the_sampler_refuses_an_effect_that_its_rounding_hides(prior):
    with pytest.raises(ValueError, match=r"columns, chiefly 'x[01]' and 'x[01]'"):
        lz.fit_arrays(*table(40, 999_999_999, [0, 1]), prior)


@pytest.mark.parametrize("case", ["a smaller code", "small units"])
def test_the_sampler_finds_an_effect_that_it_can_resolve(case):
    X, y = table(200, 999_999, [0, 1] if case == "a smaller code" else [])
    if case == "small units":
        X[:, 0] *= 1e-10
    flat = lz.fit_arrays(X, y).posterior
    found = lz.fit_arrays(X, y, lz.Horseshoe(standardize=case != "small units")).posterior
    # Effects of 40 sds or more are shrunk by about 2/40 of an sd.
    assert np.all(np.abs(found.mean - flat.mean) < 0.2 * flat.sd)


def lookalike(kind):
    """Columns in which a few values dwarf the rest, with no code among them."""
    rng = np.random.default_rng(1)
    if kind == "repeated row":
        X = rng.normal(5e4, 1e4, (3, 8)) * [[1], [1], [10]]
        X[1] = X[0] * (1 + 1e-13 * rng.normal(size=8))
    elif kind == "growth":
        X = np.exp(np.outer([*rng.normal(size=9) / 2, 2.5], np.linspace(1, 20, 50)))
    elif kind == "decays":
        X = 1e6 * np.exp(-np.outer(rng.uniform(0, 100, 100), rng.uniform(0.5, 3, 20)))
    elif kind == "two currencies":
        balance = np.where(rng.random(200) < 0.3, rng.lognormal(12, 1, 200), rng.random(200) / 1e10)
        X = np.outer(balance, [1, 1.2])
    else:
        centres = rng.random((10, 1)) if kind == "peaks" else np.c_[[*rng.random(59) / 1.4, 1]]
        X = 1e4 * np.exp(-(((np.linspace(0, 1, 50) - centres) / 0.03) ** 2) / 2)
    return X, rng.normal(size=len(X))


HARMLESS = ["peaks", "tall peaks", "repeated row", "decays", "two currencies"]


@pytest.mark.parametrize(("kind", "penalty"), [*product(HARMLESS, [1.0, None]), ("growth", 1.0)])
def test_harmless_data_are_not_taken_for_codes(kind, penalty):
    X, y = lookalike(kind)
    found, expected = (lz.fit_arrays(Z, y, lz.Ridge(penalty)) for Z in (X, X / X.std(axis=0)))
    assert found.log_evidence == pytest.approx(expected.log_evidence, abs=1e-8)
    assert_allclose(found.posterior.mean[1:] * X.std(axis=0), expected.posterior.mean[1:], 1e-6)


def test_counts_with_a_residue_are_fitted_as_the_counts():
    rng = np.random.default_rng(0)
    X, y = 2000 * np.eye(6)[:, [0, 0, 1, 2]], rng.normal(size=6)
    found = lz.fit_arrays(X + 1e-13 * rng.normal(size=X.shape), y, lz.Ridge(1))
    assert_allclose(found.posterior.mean, lz.fit_arrays(X, y, lz.Ridge(1)).posterior.mean)


def test_peaks_are_fitted_in_their_own_units():
    X, y = lookalike("peaks")
    Z = X - X.mean(axis=0)
    expected = Z.T @ np.linalg.solve(Z @ Z.T + np.eye(len(y)), y - y.mean())
    found = lz.fit_arrays(X, y, lz.NIG(precision=[0] + [1] * 50)).posterior.mean[1:]
    assert_allclose(found, expected, atol=1e-10)


def test_growth_curves_are_refused_where_the_penalty_cannot_hide_their_rounding():
    with pytest.raises(ValueError, match=LOST):
        lz.fit_arrays(*lookalike("growth"), lz.Ridge(1, standardize=False))


def test_a_saved_fit_remembers_a_code_that_its_own_prior_could_bear(tmp_path):
    lz.fit_arrays(*table(40, 1e20, [0, 1]), lz.Ridge(1)).save(tmp_path / "fit.npz")
    assert lz.load(tmp_path / "fit.npz").posterior.problem.summary.code == pytest.approx(1e20, 0.1)
