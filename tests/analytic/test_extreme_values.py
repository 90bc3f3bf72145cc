"""Codes for missing values in several cells of a row: the fit is right, or it is refused."""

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
