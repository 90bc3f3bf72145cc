"""Grids in up to two dimensions, against closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from integrands import banana, counting, integrand, log_gamma_quantile, log_gammas, two_peaks
from scipy import special, stats

from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.solvers.nodes.placing import place_nodes
from linzoo.analytic.numerics.solvers.nodes.rule import Quantity

LEVELS = np.concatenate([[1e-5, 1e-3], np.linspace(0.01, 0.99, 50), [1 - 1e-3, 1 - 1e-5]])


def place(log_density, size, **options):
    return place_nodes(integrand(log_density, size, **options), Simulation(progress=False))


def test_no_coordinates_give_one_node():
    nodes = place(lambda points: np.full(len(points), -3.5), 0)
    assert (nodes.weights.tolist(), nodes.log_integral, nodes.tolerance) == ([1.0], -3.5, 0.0)
    assert nodes.draw(4, np.random.default_rng(0))[0].shape == (4, 0)
    sigma = nodes.marginal(Quantity(np.log([2.0]), "positive", df=7.0))
    assert sigma.cdf(2.5) == pytest.approx(stats.chi2.sf(7 * (2 / 2.5) ** 2, 7))
    assert nodes.marginal(Quantity(np.array([0.5]), "correlation")).mean() == np.tanh(0.5)


@pytest.mark.parametrize("shapes", [(0.5,), (3,), (2.5e5,), (0.5, 0.5), (3, 12), (2.5e5, 0.5)])
def test_integral_moments_and_cdf_are_good_to_a_millionth(shapes):
    nodes, shape = place(log_gammas(*shapes), len(shapes), power=2.0), shapes[0]
    assert nodes.method == "quadrature"
    assert nodes.log_integral == pytest.approx(0, abs=1e-6)
    np.testing.assert_array_equal(nodes.kept, 2 * nodes.points)
    scale = nodes.marginal(Quantity(nodes.points[:, 0], "positive"))
    truth = stats.nakagami(shape, scale=np.exp(0.7))
    np.testing.assert_allclose(scale.cdf(truth.ppf(LEVELS)), LEVELS, atol=1e-6, rtol=0)
    assert scale.mean() == pytest.approx(np.exp(0.7) * special.poch(shape, 0.5) / shape**0.5, 1e-6)
    assert scale.var() + scale.mean() ** 2 == pytest.approx(np.exp(1.4), 1e-6)
    middle = truth.ppf(LEVELS[2:-2])
    np.testing.assert_allclose(scale.pdf(middle), truth.pdf(middle), rtol=1e-3)


@pytest.mark.parametrize("df", [1.0, 5.0, 300.0, 1e6])
@pytest.mark.parametrize("shape", [0.5, 40.0])
def test_a_blur_of_any_width_gives_the_f_distribution(shape, df):
    nodes = place(log_gammas(shape, 3, centre=0.0), 2, power=2.0)
    root = nodes.marginal(Quantity(nodes.points[:, 0], "positive", df=df))
    truth = stats.f(2 * shape, df)
    np.testing.assert_allclose(root.cdf(truth.ppf(LEVELS) ** 0.5), LEVELS, atol=1e-6, rtol=0)
    assert root.var() + root.mean() ** 2 == pytest.approx(truth.mean(), 1e-6)


def test_a_function_of_both_coordinates_has_its_own_marginal():
    nodes = place(log_gammas(2, 6), 2)
    gap = nodes.marginal(Quantity(nodes.points[:, 0] - nodes.points[:, 1], "real"))
    truth = np.log(stats.f.ppf(LEVELS, 4, 12)) / 2
    np.testing.assert_allclose(gap.cdf(truth), LEVELS, atol=1e-6, rtol=0)


def test_a_correlation_piled_near_one_is_a_beta():
    def log_density(points):
        return 9 * special.log_expit(2 * points[:, 0]) + 0.6 * special.log_expit(-2 * points[:, 0])

    nodes, truth = place(log_density, 1), stats.beta(9, 0.6, loc=-1, scale=2)
    correlation = nodes.marginal(Quantity(nodes.points[:, 0], "correlation"))
    np.testing.assert_allclose(correlation.cdf(truth.ppf(LEVELS)), LEVELS, atol=1e-6, rtol=0)
    assert (correlation.mean(), correlation.std()) == pytest.approx((truth.mean(), truth.std()))
    assert correlation.pdf([-2, 0.8, 2]) == pytest.approx([0, truth.pdf(0.8), 0], 1e-3)
    assert correlation.cdf([-2, -1, 1, 2]).tolist() == [0, 0, 1, 1]


def test_far_tails_stay_in_order_and_invert():
    nodes = place(log_gammas(0.5), 1)
    scale = nodes.marginal(Quantity(nodes.points[:, 0], "positive", tail_index=1.5, df=20.0))
    tails = np.logspace(-14, -1, 200)
    for quantiles, back in ((scale.ppf(tails), scale.cdf), (scale.isf(tails), scale.sf)):
        np.testing.assert_allclose(back(quantiles), tails, rtol=1e-8)
    assert scale.ppf(1e-12) == pytest.approx(np.exp(0.7) * stats.f.ppf(1e-12, 1, 20) ** 0.5, 0.3)
    assert (scale.ppf(0), scale.ppf(1), scale.std()) == (0, np.inf, np.inf)


def test_a_heavy_tail_is_followed_as_far_as_its_moment_needs():
    def log_density(points):
        return points[:, 0] - 2 * np.logaddexp(0, 2 * points[:, 0])

    nodes = place(log_density, 1, power=2.0)
    assert np.exp(2 * nodes.points[:, 0]) @ nodes.weights == pytest.approx(1, 1e-6)


@pytest.mark.parametrize(("size", "narrow"), [(1, 0.002), (2, 0.05)])
def test_a_narrow_far_peak_is_found(size, narrow):
    nodes = place(two_peaks(0.2, narrow), size)
    assert nodes.method == "quadrature"
    assert nodes.log_integral == pytest.approx(0, abs=1e-6)
    first = nodes.marginal(Quantity(nodes.points[:, 0], "real"))
    expected = [0.4, 0.8, 0.8 + 0.2 * stats.t.cdf(1, 10)]
    assert first.cdf([-2, 1, 3 + narrow]) == pytest.approx(expected, abs=1e-6)


def test_a_curved_ridge_and_a_peak_outside_the_box_are_followed():
    assert place(banana, 2).log_integral == pytest.approx(0, abs=1e-6)
    assert place(log_gammas(30, 3, centre=15.0), 2).log_integral == pytest.approx(0, abs=1e-6)


def test_rounding_noise_does_no_harm():
    rng, clean = np.random.default_rng(0), log_gammas(2.5e5, 7)
    nodes = place(lambda points: clean(points) + 1e-6 * rng.standard_normal(len(points)), 2)
    assert (nodes.method, nodes.log_integral) == ("quadrature", pytest.approx(0, abs=1e-6))


@pytest.mark.parametrize("size", [1, 2])
def test_mass_against_a_wall_is_refused(size):
    with pytest.raises(ValueError, match="mass where its density cannot be computed"):
        place(log_gammas(*[0.5] * size), size, wall=6.0)
    assert place(log_gammas(*[0.5] * size), size, wall=14.0).log_integral == pytest.approx(
        0, abs=1e-6
    )


def test_a_density_that_is_nowhere_or_everywhere_is_refused():
    with pytest.raises(ValueError, match="cannot be computed at any point"):
        place(lambda points: np.full(len(points), np.nan), 1)
    with pytest.raises(ValueError, match="may be improper"):
        place(lambda points: np.zeros(len(points)), 1, wall=np.inf)


def test_a_grid_that_cannot_be_afforded_gives_way_to_sampling():
    nodes = place(log_gammas(0.5, 0.5), 2, work=5e8)
    assert nodes.method == "importance sampling"
    assert abs(nodes.log_integral) < 4 * nodes.log_integral_error


@pytest.mark.parametrize(("shapes", "calls", "points"), [((2.5,), 4, 150), ((3, 12), 10, 2200)])
def test_a_usual_grid_takes_few_calls(shapes, calls, points):
    counted, sizes = counting(integrand(log_gammas(*shapes), len(shapes), power=2.0))
    place_nodes(counted, Simulation(progress=False))
    assert len(sizes) <= calls
    assert sum(sizes) <= points


@pytest.mark.parametrize("reads_rows", [False, True])
def test_draws_are_continuous_and_follow_the_density(reads_rows):
    given = replace(integrand(log_gammas(0.5, 9), 2), reads_rows=reads_rows)
    nodes = place_nodes(given, Simulation(progress=False))
    points, kept = nodes.draw(40_000, np.random.default_rng(1))
    assert np.mean(np.abs(kept - 2 * points) < 1e-9) > 0.9999
    assert len(np.unique(points[:, 1])) == 40_000
    for column, shape in zip(points.T, (0.5, 9), strict=True):
        edges = log_gamma_quantile(np.linspace(0, 1, 101)[1:-1], shape)
        assert stats.chisquare(np.bincount(np.searchsorted(edges, column))).pvalue > 1e-3


def steep(**options):
    """A normal density, whose kept row changes far faster than it does."""

    def evaluate(points):
        return stats.norm.logpdf(points[:, 0]), np.exp(5 * points)

    def watched(_, kept):
        return kept.T, kept.T**2

    return replace(integrand(None, 1), evaluate=evaluate, watched=watched, **options)


def test_a_grid_that_reads_rows_is_refined_until_it_can_be_saved():
    counted, calls = counting(steep(reads_rows=True))
    state = place_nodes(counted, Simulation(progress=False)).state()
    calls.clear()
    nodes = place_nodes(counted, Simulation(saved=state))
    points, kept = nodes.draw(2000, np.random.default_rng(0))
    assert not calls
    assert nodes.log_integral == pytest.approx(0, abs=1e-7)
    assert np.std(kept / np.exp(5 * points)) < 1e-3
    np.testing.assert_allclose(nodes.at_draws(nodes.points[:, 0] ** 2, points), points[:, 0] ** 2)


@pytest.mark.parametrize("name", ["origin", "step", "values", "kept", "cells"])
def test_a_damaged_grid_is_refused(name):
    state = place_nodes(steep(reads_rows=True), Simulation(progress=False)).state()
    with pytest.raises(ValueError, match="saved nodes are damaged"):
        place_nodes(steep(), Simulation(saved={**state, name: state[name][1:]}))


@pytest.mark.parametrize("smooth", [True, False])
def test_a_costly_grid_interpolates_its_draws_only_if_that_is_accurate(smooth):
    given = integrand(log_gammas(3), 1) if smooth else steep()
    counted, calls = counting(replace(given, work=1e7))
    nodes = place_nodes(counted, Simulation(progress=False))
    calls.clear()
    nodes.draw(1000, np.random.default_rng(0))
    assert (sum(calls) < 100) == smooth


def test_the_grid_reaches_the_moments_of_its_tilts():
    given = integrand(lambda points: stats.norm.logpdf(points).sum(axis=1), 2)
    nodes = place_nodes(replace(given, tilts=np.array([[3.0, -4.0]])), Simulation(progress=False))
    assert np.log(np.exp(nodes.points @ [3, -4]) @ nodes.weights) == pytest.approx(12.5, abs=1e-6)


def test_reweightings_that_the_grid_misses_are_named():
    nodes = place(log_gammas(20, 20), 2)
    first = nodes.points[:, 0] - 0.7
    weights = nodes.weights * np.exp([first, -150 * first, -3000 * first**2])
    assert nodes.uncovered(weights / weights.sum(axis=1, keepdims=True)).tolist() == [1, 2]
