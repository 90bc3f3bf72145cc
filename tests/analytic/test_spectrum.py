"""Wide data that a Gram matrix cannot resolve, beside the same fit in 80-digit arithmetic."""

import math
import tracemalloc
from decimal import Decimal, localcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose

import linzoo as lz
from linzoo.analytic.numerics import EPSILON
from linzoo.analytic.numerics.posterior.shared_penalty import Spectral
from linzoo.analytic.numerics.problem import spectrum, wide
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior

ROWS, COLUMNS = 12, 40


def designs():
    """Each with the rank of its centred columns."""
    rng = np.random.default_rng(0)
    noise, other = rng.normal(size=(2, ROWS, COLUMNS))
    common, twice = rng.normal(size=(ROWS, 1)), np.arange(ROWS) % 9
    both = (common + 1e-4 * noise)[twice]
    rotation = np.linalg.qr(other[:, :ROWS])[0]
    return {
        "correlated": (common + 1e-5 * noise, 11),
        "repeated rows": (noise[twice], 8),
        "near copies": (noise[twice] + 1e-8 * other, 11),
        "correlated and repeated": (both, 8),
        "tiny": (1e-40 * both, 8),
        "huge": (1e40 * both, 8),
        "graded": (rotation * np.logspace(0, -10, ROWS) @ noise, 11),
        "five columns, copied": (noise[:, np.arange(COLUMNS) % 5], 5),
        "one long column": (noise * np.append(1e6, np.ones(COLUMNS - 1)), 11),
    }


def exact_ridge(X, y, penalty):
    """The slopes' means and sds, and the fitted values, from (XXᵀ + λI)⁻¹ [X y] by elimination."""
    with localcontext(prec=80):
        values = np.vectorize(Decimal)(np.column_stack([X, y]))
        values -= values.sum(axis=0) / ROWS
        X, y, penalty = values[:, :-1], values[:, -1], Decimal(penalty)
        system = np.hstack([X @ X.T + np.diag([penalty] * ROWS), values])
        for row in range(ROWS):
            pivot = system[row] / system[row, row]
            system -= np.outer(system[:, row], pivot)
            system[row] = pivot
        solved, weights = system[:, ROWS:-1], system[:, -1]
        variances = (1 - (X * solved).sum(axis=0)) * (y @ weights) / (ROWS - 3)
        means = weights @ X
        return means.astype(float), variances.astype(float) ** 0.5, (X @ means).astype(float)


@pytest.mark.parametrize("name", designs())
def test_an_ill_conditioned_wide_fit_loses_only_the_digits_that_the_data_do(name):
    (X, rank), y = designs()[name], np.random.default_rng(1).normal(size=ROWS)
    centred = X - X.mean(axis=0)
    largest, least = np.linalg.svd(centred, compute_uv=False)[[0, rank - 1]]
    # At this penalty the weakest direction matters most.
    posterior = lz.fit_arrays(X, y, lz.Ridge(penalty=least**2, standardize=False)).posterior
    means, sds, fitted = exact_ridge(X, y, least**2)
    # A Gram matrix would lose the square of this ratio. A column's units should cost nothing.
    allowed = 100 * EPSILON * (10 if name == "one long column" else largest / least)
    assert posterior.problem.spectrum.rank == rank
    assert_allclose(posterior.mean[1:] / sds, means / sds, rtol=0, atol=allowed)
    assert_allclose(posterior.sd[1:], sds, rtol=allowed)
    assert_allclose(centred @ posterior.mean[1:], fitted, rtol=0, atol=allowed)


@pytest.mark.parametrize("name", ["correlated", "repeated rows", "correlated and repeated"])
@pytest.mark.parametrize("intercept_precision", [0.0, 1.0])
def test_rotating_the_rows_gives_what_their_svd_does(name, intercept_precision, monkeypatch):
    """A proper prior on the intercept adds a row of zeros."""
    X, y = designs()[name][0], np.random.default_rng(1).normal(size=ROWS)
    prior = lz.Ridge(intercept_precision=intercept_precision)
    with monkeypatch.context() as patch:
        patch.setattr(spectrum, "WIDE_ENOUGH", np.inf)
        slow = lz.fit_arrays(X, y, prior)
    monkeypatch.delattr(spectrum, "_by_svd")
    quick = lz.fit_arrays(X, y, prior)
    assert_allclose(quick.summary(), slow.summary(), rtol=1e-7)
    assert quick.log_evidence == pytest.approx(slow.log_evidence, abs=1e-8)


def test_products_in_shares_and_blocks_are_those_of_the_whole(monkeypatch):
    monkeypatch.setattr(wide, "BLOCK_NUMBERS", 40)
    monkeypatch.setattr(wide, "shares", lambda *_: [slice(0, 23), slice(23, 50)])
    rng = np.random.default_rng(2)
    rows, scale, turn = rng.normal(size=(4, 50)), rng.random(50), rng.normal(size=(3, 4))
    assert_allclose(wide.row_products(rows, scale), (rows * scale) @ (rows * scale).T)
    assert_allclose(wide.row_products(rows), rows @ rows.T)
    assert_allclose(wide.turned(turn, rows, scale), turn @ (rows * scale))


def test_wide_means_and_evidence_need_one_copy_of_the_rows():
    rng = np.random.default_rng(3)
    X, y = rng.normal(size=(60, 20_000)), rng.normal(size=60)
    tracemalloc.start()
    fit = lz.fit_arrays(X, y, lz.Ridge())
    assert np.isfinite(fit.posterior.mean).all() and np.isfinite(fit.log_evidence)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * X.nbytes


@pytest.mark.parametrize("log_penalty", [-640.0, -60.0, 0.0, 640.0])
def test_the_determinant_is_finite_at_any_penalty(log_penalty):
    rng = np.random.default_rng(4)
    fit = lz.fit_arrays(rng.normal(size=(200, 300)), rng.normal(size=200), lz.Ridge(penalty=1))
    problem, nodes = fit.posterior.problem, np.array([log_penalty, 3.0])
    expected = np.logaddexp(0, 2 * np.log(problem.spectrum.values) - nodes[:, None]).sum(axis=1)
    assert_allclose(Spectral.at(problem, NoisePrior(), np.exp(nodes)).log_det, expected, atol=1e-12)


def dense_evidence(X, y, penalty=1.0):
    """Of an unstandardised ridge. At a moderate penalty, I + XXᵀ/λ is well conditioned."""
    shape, X = (len(y) - 1) / 2, X - X[0]
    X, y = X - X.mean(axis=0), y - y.mean()
    covariance = np.eye(len(y)) + X @ X.T / penalty
    log_det = np.linalg.slogdet(covariance)[1] + np.log(len(y))
    misfit = y @ np.linalg.solve(covariance, y)
    return math.lgamma(shape) - shape * np.log(np.pi * misfit) - log_det / 2


def rank_three(seed, columns=100):
    """30 rows of rank three, noise of their shape, and a response."""
    rng = np.random.default_rng(seed)
    low = rng.normal(size=(30, 3)) @ rng.normal(size=(3, columns))
    return low, rng.normal(size=low.shape), rng.normal(size=30)


@pytest.mark.parametrize("columns", [25, 31, 100])
@pytest.mark.parametrize("signal", [0.0, 1e4])
def test_directions_just_above_rounding_do_not_make_a_fit_exact(columns, signal):
    for seed in range(10):
        low, _, y = rank_three(seed, columns)
        X, y = np.char.mod("%.13g", low).astype(float), y + signal * low[:, 0]
        fit = lz.fit_arrays(X, y, lz.Ridge(1e-4, standardize=False))
        assert fit.log_evidence == pytest.approx(dense_evidence(X, y, 1e-4), abs=1e-6)


def nearly_dependent_rows():
    low, noise, _ = rank_three(0)
    timed = noise + np.append(1.7e9, np.zeros(99))
    near, same = timed.copy(), timed.copy()
    near[1], same[1] = timed[0] + 1e-6 * noise[1], timed[0]
    return {
        "rank three": (low + 3e-13 * noise, 1.0),
        "rank three, square": ((low + 1e-12 * noise)[:, :29], 1.0),
        "rank three, far from zero": (low + 1e-4 * noise + 1e9, 1.0),
        "a near repeat and a timestamp": (near, 1.0),
        "a near repeat, lightly shrunk": (near, 1e-4),
        "a repeat, lightly shrunk": (same, 1e-4),
    }


@pytest.mark.parametrize("name", nearly_dependent_rows())
@pytest.mark.parametrize("count", [1, 2])
def test_loo_is_exact_on_nearly_dependent_rows(name, count):
    (X, penalty), y = nearly_dependent_rows()[name], rank_three(0)[2]
    counts = np.append(np.ones(29, dtype=int), count)
    result = lz.fit_arrays(X, y, lz.Ridge(penalty, standardize=False), counts=counts).loo()
    X, y = np.repeat(X, counts, axis=0), np.repeat(y, counts)
    others = [dense_evidence(X[kept], y[kept], penalty) for kept in ~np.eye(len(y), dtype=bool)]
    assert_allclose(result.elpd_i, dense_evidence(X, y, penalty) - np.array(others), atol=1e-6)
    assert result.pointwise["refitted"].sum() <= 2
