"""A Gaussian block that is found from its gradient, beside dense linear algebra."""

import numpy as np
import pytest
from scipy import stats

from linzoo.analytic.numerics.automatic.block import Block, Function

NODES = np.array([[-1.0], [0.3], [2.0]])


def levels(rng, count, rows=300):
    return np.eye(count)[rng.integers(count, size=rows)]


def design(name):
    rng = np.random.default_rng(0)
    X, groups = rng.normal(size=(300, 3)), levels(rng, 40)
    return {
        "dense": rng.normal(size=(300, 30)),
        "one value": X[:, :1],
        "intercepts": np.hstack([X, groups]),
        "slopes": np.hstack([groups, X, groups * X[:, :1]]),
        "crossed": np.hstack([levels(rng, 5), groups, X]),
        "walk": np.diff(np.eye(200), axis=0),
    }[name]


def regression(Z, y, prior_precision=1.0):
    """The block of y ~ N(Zx, exp(−node)), with a normal prior on x."""

    def log_density(nodes, x):
        squares = ((y - x @ Z.T) ** 2).sum(axis=-1)
        return -(np.exp(nodes) * squares + prior_precision * (x**2).sum(axis=-1)) / 2

    def gradient(nodes, x):
        return np.exp(nodes)[..., None] * ((y - x @ Z.T) @ Z) - prior_precision * x

    size = Z.shape[1]
    functions = [Function(each, size, 5 * len(y), len(y)) for each in (log_density, gradient)]
    return Block(*functions, np.zeros(size), np.zeros(1), np.random.default_rng(0)), log_density


@pytest.mark.parametrize("name", ["dense", "one value", "intercepts", "slopes", "crossed", "walk"])
def test_the_integral_and_moments_are_those_of_the_dense_normal(name):
    Z = design(name)
    y = np.random.default_rng(1).normal(3, 1, len(Z))
    block, log_density = regression(Z, y)
    for node in NODES:
        ((_, found),) = block.given(node[None])
        covariance = np.linalg.inv(np.exp(node) * Z.T @ Z + np.eye(Z.shape[1]))
        mean = covariance @ (np.exp(node) * Z.T @ y)
        peak = stats.multivariate_normal(mean, covariance).logpdf(mean)
        root = found.root.times(np.eye(len(mean))[None])[0].T

        np.testing.assert_allclose(found.log_integral, log_density(node, mean) - peak, rtol=1e-10)
        np.testing.assert_allclose(found.mean[0], mean, atol=1e-9)
        np.testing.assert_allclose(found.root.variances[0], np.diag(covariance), rtol=1e-9)
        np.testing.assert_allclose(root @ root.T, covariance, atol=1e-10)


@pytest.mark.parametrize(("name", "probes"), [("intercepts", 4), ("slopes", 5), ("crossed", 9)])
def test_all_of_a_factor_is_probed_at_once(name, probes):
    block, _ = regression(design(name), np.ones(300))
    assert len(block.sparsity.probes) == probes


def test_a_flat_prior_on_copies_of_a_column_gives_no_integral():
    block, _ = regression(design("one value").repeat(2, axis=1), np.ones(300), prior_precision=0)
    ((_, found),) = block.given(NODES)
    assert np.isnan(found.log_integral).all()


def test_draws_at_repeated_nodes_each_follow_their_own_normal():
    block, _ = regression(design("intercepts"), np.arange(300.0))
    rng = np.random.default_rng(2)
    which = rng.integers(len(NODES), size=3000)
    ((_, normal),) = block.given(NODES)
    draws = block.draw(NODES[which], rng)
    z = (draws - normal.mean[which]) / np.sqrt(normal.root.variances[which])
    assert stats.kstest(z[:, 5], "norm").pvalue > 1e-3
    assert np.abs(z.mean(axis=0)).max() < 5 / np.sqrt(len(z))
