"""Long columns that nearly depend on each other: the fit is right, or it is refused."""

from fractions import Fraction

import numpy as np
import pytest

import linzoo as lz

BLURRED = "rounding can decide the fit"


def powers(low, high, degree, rows=30):
    rng = np.random.default_rng(0)
    x = rng.uniform(low, high, rows)
    y = np.sin(6 * (x - low) / (high - low)) + 0.2 * rng.normal(size=rows)
    return x[:, None] ** np.arange(1, degree + 1), y


def exact_ridge_slopes(X, y):
    """At a penalty of one, by elimination in fractions."""
    rows = np.vectorize(Fraction)(np.column_stack([X, y]))
    rows -= rows.sum(axis=0) / len(rows)
    system = (rows.T @ rows + np.eye(rows.shape[1], dtype=int))[:-1]
    for k in range(len(system)):
        pivot = system[k] / system[k, k]
        system -= np.outer(system[:, k], pivot)
        system[k] = pivot
    return system[:, -1].astype(float)


@pytest.mark.parametrize(
    "prior",
    [lz.Ridge(1, standardize=False), lz.NIG(precision=1), lz.IndependentNormal(sd=1, a0=2, b0=1)],
    ids=repr,
)
@pytest.mark.parametrize("case", [(1990, 2025, 10), (0, 100, 20), (0, 100, 15, 12)], ids=str)
def test_raw_powers_that_rounding_would_decide_are_refused(prior, case):
    with pytest.raises(ValueError, match=BLURRED):
        lz.fit_arrays(*powers(*case), prior)


@pytest.mark.parametrize("case", [(1990, 2025, 7), (0, 100, 12), (0, 10, 15, 12)], ids=str)
def test_raw_powers_short_of_that_are_right(case):
    X, y = powers(*case)
    found = lz.fit_arrays(X, y, lz.Ridge(1, standardize=False)).posterior
    assert np.all(np.abs(found.mean[1:] - exact_ridge_slopes(X, y)) < 0.01 * found.sd[1:])


@pytest.mark.parametrize("penalty", [1.0, None])
def test_standardised_powers_are_fitted(penalty):
    X, y = powers(0, 100, 20)
    found, expected = (lz.fit_arrays(Z, y, lz.Ridge(penalty)) for Z in (X, X / X.std(axis=0)))
    assert found.log_evidence == pytest.approx(expected.log_evidence, abs=1e-8)


def test_huge_copies_are_refused_under_a_prior_that_is_far_wider():
    X, y = powers(0, 1, 2)
    with pytest.raises(ValueError, match=BLURRED):
        lz.fit_arrays(X[:, [0, 0, 1]] * [1e18, 1e18, 1], y, lz.NIG(precision=1))


def test_a_saved_fit_opens_with_a_warning(tmp_path, monkeypatch):
    with monkeypatch.context() as unchecked:
        unchecked.setattr("linzoo.analytic.numerics.problem.blurring.SWAMPING", np.inf)
        fit = lz.fit_arrays(*powers(1990, 2025, 10), lz.NIG(precision=1))
    fit.save(tmp_path / "fit.npz")
    with pytest.warns(lz.LinzooWarning, match=BLURRED):
        loaded = lz.load(tmp_path / "fit.npz")
    assert np.array_equal(loaded.posterior.mean, fit.posterior.mean)
