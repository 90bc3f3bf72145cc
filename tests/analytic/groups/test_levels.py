"""The summary of each level holds every cross-product of the dense indicators."""

import numpy as np
import pytest
from scipy.linalg import block_diag

from linzoo.analytic.numerics import Grouping, Membership, merge, summarise

SLOPES = Grouping("g", ("Intercept", "x"), ((0, 1),), intercept=True)
PLAIN = Grouping("h", ("Intercept",), ((0,),), intercept=True)


def labels(count):
    return np.array([f"level {k}" for k in range(count)], dtype=object)


def dense(members, levels):
    members = members.among(levels)
    indicators = np.eye(len(members.levels))[members.codes, : len(levels)]
    return (indicators[:, :, None] * members.values[:, None]).reshape(len(members), -1)


@pytest.mark.parametrize("cuts", [[], [1, 9, 30]])
def test_cross_products_survive_any_split(cuts):
    rng, n = np.random.default_rng(0), 40
    X, y = rng.normal(size=(n, 2)), rng.normal(size=n)
    weights, counts = rng.uniform(0.5, 2, n), rng.integers(0, 3, n).astype(float)
    counts[0] = 1
    groups = [
        Membership(SLOPES, labels(25), rng.integers(0, 25, n), np.c_[np.ones(n), X[:, 0]]),
        Membership(PLAIN, labels(4), rng.integers(0, 4, n), np.ones((n, 1))),
    ]
    parts = [
        summarise(X[k], y[k], weights[k], counts[k], [each.take(k) for each in groups])
        for k in np.split(np.arange(n), cuts)
    ]
    summary = merge(*parts).groups

    mass, D = (weights * counts)[:, None], np.c_[np.ones(n), X, y]
    Z = [dense(each, f.levels) for each, f in zip(groups, summary.factors, strict=True)]
    R = [block_diag(*factor.triangles) for factor in summary.factors]
    for factor, z, r in zip(summary.factors, Z, R, strict=True):
        between = factor.between.reshape(-1, 4)
        assert np.allclose(r.T @ r, z.T @ (mass * z))
        assert np.allclose(r.T @ between, z.T @ (mass * D))
        assert np.allclose(between.T @ between + factor.within.T @ factor.within, D.T @ (mass * D))
        assert np.array_equal(factor.counts, counts @ z[:, :: len(factor.grouping.columns)])
        assert factor.counts.all() and not factor.within[:, 0].any()
    assert np.allclose(R[0].T @ summary.overlaps[0, 1] @ R[1], Z[0].T @ (mass * Z[1]))


def test_strong_groups_cost_the_noise_no_digits():
    rng, codes = np.random.default_rng(0), np.repeat(np.arange(5), 200)
    noise = rng.integers(-1000, 1000, 1000) / 1024
    members = Membership(PLAIN, labels(5), codes, np.ones((1000, 1)))
    y = 2.0**30 * codes + noise
    (factor,) = summarise(np.empty((1000, 0)), y, groups=[members]).groups.factors
    expected = 200 * noise.reshape(5, 200).var(axis=1).sum()
    assert np.sum(factor.within[:, -1] ** 2) == pytest.approx(expected, rel=1e-11)
