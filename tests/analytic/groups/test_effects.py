"""The posterior of the effects agrees with conditioning one dense Gaussian."""

from dataclasses import replace

import numpy as np
import pytest
from group_designs import DESIGNS, NODES, design, indicators
from scipy import stats

from linzoo.analytic.numerics.groups.algebra import coupled, effects

NEW_LEVELS = 2


def dense_posterior(case, node, levels):
    """The mean's coefficients of a, and the covariance over σ²."""
    prior = case.prior(node, levels)
    with_data = indicators(case.groups, levels) @ prior
    gain = np.linalg.solve(case.V(node), with_data).T
    return gain @ case.D, prior - gain @ with_data


def other_rows(case, count=60):
    """Rows in any mix of levels, some new, and some with nothing from a factor."""
    rng, groups = np.random.default_rng(1), []
    for each in case.groups:
        values = rng.normal(size=(count, each.values.shape[1]))
        values[rng.random(count) < 0.2] = 0.0
        codes = rng.integers(0, len(each.levels) + NEW_LEVELS, count)
        groups.append(replace(each, codes=codes, values=values))
    return groups


@pytest.mark.parametrize("name", DESIGNS)
@pytest.mark.parametrize("rows", ["fitted", "other", "in blocks", "new", "one", "none"])
def test_rows_have_the_dense_means_and_covariance(name, rows, monkeypatch):
    case = design(name)
    groups = case.groups if rows == "fitted" else other_rows(case)
    if rows == "in blocks":
        monkeypatch.setattr(effects, "BLOCK_NUMBERS", 500)
        monkeypatch.setattr(coupled, "BLOCK_NUMBERS", 50)
    if rows == "new":
        groups = [replace(g, codes=len(g.levels) + g.codes % NEW_LEVELS) for g in groups]
    if rows == "one":
        groups = [each.take(slice(1)) for each in groups]
    if rows == "none":
        groups = [replace(each, values=np.zeros_like(each.values)) for each in groups]
    posterior = case.elimination().effects(case.roots)
    (smoothed, variance), covariance = posterior.project(groups), posterior.covariance(groups)

    levels = [count + NEW_LEVELS for count in case.levels]
    Z = indicators(groups, levels)
    for node in range(NODES):
        mean, spread = dense_posterior(case, node, levels)
        assert np.allclose(smoothed[node], Z @ mean, rtol=1e-8, atol=1e-8)
        assert np.allclose(covariance[node], Z @ spread @ Z.T, rtol=1e-8, atol=1e-8)
        assert np.allclose(variance[node], covariance[node].diagonal(), rtol=1e-9)
    if len(Z) == 60:
        runs = np.einsum("kiaib->kiab", covariance.reshape(NODES, 15, 4, 15, 4))
        assert np.allclose(posterior.covariances(groups, 4), runs, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("name", DESIGNS)
def test_the_density_is_the_dense_gaussian(name):
    case, rng = design(name), np.random.default_rng(2)
    a, sigma = np.c_[rng.normal(size=(NODES, 3)), np.ones(NODES)], rng.uniform(0.5, 2, NODES)
    posterior = case.elimination().effects(case.roots)
    drawn = posterior.draw(a, sigma, np.arange(NODES), rng)
    found = posterior.log_density(drawn, a, sigma)
    for node in range(NODES):
        mean, spread = dense_posterior(case, node, case.levels)
        normal = stats.multivariate_normal(mean @ a[node], sigma[node] ** 2 * spread)
        assert found[node] == pytest.approx(normal.logpdf(drawn[node]), abs=1e-5)


@pytest.mark.parametrize("name", DESIGNS)
def test_draws_are_standard_normal_once_whitened_densely(name):
    case, rng, count = design(name), np.random.default_rng(3), 4000
    a, sigma = np.c_[rng.normal(size=(count, 3)), np.ones(count)], rng.uniform(0.5, 2, count)
    which = rng.integers(0, NODES, count)
    drawn = case.elimination().effects(case.roots).draw(a, sigma, which, rng)
    for node in range(NODES):
        (mean, spread), own = dense_posterior(case, node, case.levels), which == node
        errors = (drawn[own] - a[own] @ mean.T) / sigma[own, None]
        drawn[own] = np.linalg.solve(np.linalg.cholesky(spread), errors.T).T
    identity = np.eye(drawn.shape[1])
    scores = (drawn.T @ drawn / count - identity) / np.sqrt((1 + identity) / count)
    # One chance in 10,000 that any of so many normal scores is past this.
    limit = stats.norm.isf(1e-4 / scores.size)
    assert abs(scores).max() < limit and abs(drawn.mean(axis=0)).max() * count**0.5 < limit
