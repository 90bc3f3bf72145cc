import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import linzoo as lz
from linzoo.analytic.numerics.summary import merge, summarise


def dense(X, y, mass):
    rows = np.column_stack([X, y]).astype(float)
    mean = np.average(rows, axis=0, weights=mass)
    return mean, (rows - mean).T @ (mass[:, None] * (rows - mean))


def assert_summarises(summary, X, y, mass):
    mean, product = dense(X, y, mass)
    unit = np.sqrt(np.diag(product)) + 1e-300
    np.testing.assert_allclose(summary.mean, mean, rtol=1e-11, atol=1e-12)
    gap = (summary.factor.T @ summary.factor - product) / np.outer(unit, unit)
    assert np.abs(gap).max() < 1e-10


@pytest.mark.parametrize("shape", [(2, 1), (5, 9), (40, 3), (30_000, 4), (5_000, 40), (250_000, 8)])
@pytest.mark.parametrize(
    "form", ["plain", "offset", "fortran", "float32", "strided", "weighted", "collinear"]
)
def test_every_route_gives_the_dense_cross_product(shape, form):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    weights, counts = None, None
    match form:
        case "offset":
            X += 1000
        case "fortran":
            X = np.asfortranarray(X)
        case "float32":
            X, y = X.astype(np.float32), y.astype(np.float32)
        case "strided":
            X = np.repeat(X, 2, axis=1)[:, ::2]
        case "weighted":
            weights, counts = rng.uniform(0.1, 5, len(y)), 1 + rng.integers(3, size=len(y))
        case "collinear":
            X[:, -1] = X[:, 0]
    mass = np.ones(len(y)) if weights is None else weights * counts
    assert_summarises(summarise(X, y, weights, counts), X, y, mass)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(2, 40), st.integers(0, 12), st.lists(st.floats(0, 1), max_size=5))
def test_any_split_merges_to_the_whole(n, d, cuts):
    rng = np.random.default_rng(n)
    X, y, weights = rng.normal(5, 1, (n, d)), rng.normal(size=n), rng.uniform(0.5, 2, n)
    parts = np.split(rng.permutation(n), sorted({1 + int(cut * (n - 2)) for cut in cuts}))
    merged = merge(*(summarise(X[part], y[part], weights[part]) for part in parts))
    assert_summarises(merged, X, y, weights)
    assert merged.log_weight == pytest.approx(np.log(weights).sum())


def test_a_tall_tight_ill_conditioned_fit_is_as_accurate_as_qr():
    rng = np.random.default_rng(1)
    X = np.vander(rng.uniform(1, 3, 50_000), 7, increasing=True)[:, 1:]
    y = 1 + X.sum(axis=1) + 1e-7 * rng.normal(size=len(X))
    triangle = np.linalg.qr(np.column_stack([X - X.mean(axis=0), y - y.mean()]), mode="r")
    fit = lz.fit_arrays(X, y)
    expected = np.linalg.solve(triangle[:-1, :-1], triangle[:-1, -1])
    assert np.all(np.abs(fit.posterior.mean[1:] - expected) < 1e-3 * fit.posterior.sd[1:])
    assert 2 * fit.posterior.noise_scale == pytest.approx(triangle[-1, -1] ** 2, rel=1e-5)


@pytest.mark.parametrize("n", [10, 100_000])
def test_a_constant_column_is_exactly_constant(n):
    rng = np.random.default_rng(2)
    X = np.column_stack([np.full(n, 0.1), rng.normal(size=n)])
    summary = summarise(X, rng.normal(size=n), rng.uniform(1, 2, n))
    assert not summary.factor[:, 0].any()


@pytest.mark.parametrize(("shape", "share"), [((400_000, 20), 0.1), ((100, 4000), 12)])
def test_memory_stays_in_proportion(shape, share):
    """Tall X is not copied, and wide X makes no d by d matrix, which would be 40 times its size."""
    rng = np.random.default_rng(3)
    X, y = rng.normal(3, 1, shape), rng.normal(size=shape[0])
    lz.fit_arrays(X[:50, :5], y[:50], lz.Ridge())
    tracemalloc.start()
    fit = lz.fit_arrays(X, y, lz.Ridge())
    assert np.isfinite([*fit.posterior.mean, *fit.posterior.sd, fit.log_evidence]).all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < share * X.nbytes
