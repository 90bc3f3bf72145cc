"""Integrating the effects out agrees with an explicit V, and with lme4."""

import numpy as np
import pytest

from linzoo.analytic.numerics.groups import elimination, leading
from group_designs import DESIGNS, NODES, design


def assert_matches_dense(case):
    rows, log_det = case.elimination().whiten(case.roots)
    assert not np.tril(rows, -1).any()
    for node in range(NODES):
        V = case.V(node)
        expected = case.D.T @ np.linalg.solve(V, case.D)
        assert np.allclose(rows[node].T @ rows[node], expected, rtol=1e-9, atol=1e-9)
        assert log_det[node] == pytest.approx(np.linalg.slogdet(V * case.weights)[1], abs=1e-9)


@pytest.mark.parametrize("name", DESIGNS)
def test_whitening_matches_an_explicit_covariance(name):
    assert_matches_dense(design(name))


@pytest.mark.parametrize("name", ["slopes", "shared classes", "nested"])
def test_the_routes_for_large_data_match_too(name, monkeypatch):
    monkeypatch.setattr(leading, "MAX_TABLE", 0)
    monkeypatch.setattr(leading, "CACHE_NUMBERS", 20)
    monkeypatch.setattr(elimination, "THREAD_WORK", 0)
    assert_matches_dense(design(name))


@pytest.mark.parametrize("name", ["intercepts", "slopes", "crossed", "nested", "no intercept"])
@pytest.mark.parametrize("fault", ["collinear", "wide", "exact", "constant y"])
def test_columns_may_be_dependent(name, fault):
    case = design(name, columns=120 if fault == "wide" else 5)
    if fault == "collinear":
        case.X[:, 1], case.X[:, 2], case.X[:, 3] = 0.0, 3.0, 2 * case.X[:, 0] - 1
    if fault == "exact":
        case.y = 1 + case.X.sum(axis=1)
    if fault == "constant y":
        case.y[:] = 2.0
    assert_matches_dense(case)
