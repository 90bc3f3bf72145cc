"""Importance sampling, against closed forms. Errors are judged at four times those stated."""

from dataclasses import replace

import numpy as np
import pytest
from integrands import (
    banana,
    counting,
    funnel,
    integrand,
    log_gamma_moments,
    log_gamma_quantile,
    log_gammas,
    two_peaks,
)
from scipy import stats

from linzoo.analytic.numerics.errors import ConvergenceWarning
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.solvers.nodes.placing import place_nodes
from linzoo.analytic.numerics.solvers.nodes.rule import Quantity
from linzoo.analytic.numerics.solvers.nodes.sampling.sobol import Sobol

SHAPES = np.array([0.5, 3, 2.5e5])
SKEWED = integrand(log_gammas(*SHAPES), 3, power=2.0)


def place(given, **options):
    return place_nodes(given, Simulation(progress=False, **options))


def assert_right(nodes, means):
    assert abs(nodes.log_integral) < 4 * nodes.log_integral_error < 0.04
    coordinates = nodes.points.T
    np.testing.assert_array_less(
        np.abs(coordinates @ nodes.weights - means), 4 * nodes.errors(coordinates)
    )


@pytest.fixture(scope="module")
def nodes():
    return place(SKEWED)


def test_each_scramble_has_one_point_in_every_cell():
    points = Sobol(30, 2, np.random.default_rng(0)).first(512)
    for scramble in (points[::2], points[1::2]):
        assert (np.arange(256) == np.sort((256 * scramble).astype(int), axis=0).T).all()
        assert len(np.unique((16 * scramble[:, :2]).astype(int), axis=0)) == 256
        assert len(np.unique((4 * scramble[:128, :3]).astype(int), axis=0)) == 64


@pytest.mark.parametrize("seed", range(5))
def test_no_two_axes_are_correlated_in_every_scramble(seed):
    """Two axes that share a digit in one scramble of 16 add 0.04. Five times is very rare."""
    normals = stats.norm.ppf(Sobol(60, 16, np.random.default_rng(seed)).first(4096))
    assert np.abs(np.corrcoef(normals.T) - np.eye(60)).max() < 0.2


def test_stated_errors_match_the_scatter_over_seeds():
    means, sds = log_gamma_moments(SHAPES)
    ends = log_gamma_quantile(np.array([[0.025], [0.975]]), SHAPES)
    misses, errors, tails = [], [], []
    for seed in range(50):
        nodes = place(SKEWED, seed=seed)
        misses.append([nodes.log_integral, *(nodes.weights @ nodes.points - means)])
        errors.append([nodes.log_integral_error, *nodes.errors(nodes.points.T)])
        tails.append(nodes.weights @ (nodes.points < ends[:, None]) - [[0.025], [0.975]])
    ratios = np.linalg.norm(misses, axis=0) / np.linalg.norm(errors, axis=0)
    assert ((ratios > 0.7) & (ratios < 1.3)).all()
    assert (np.array(errors)[:, 1:] < 0.0102 * sds).all()
    assert np.sqrt(np.mean(np.square(tails))) < 0.01 * np.sqrt(0.025 * 0.975)


def test_twenty_weak_variances_reach_the_tolerance():
    counted, calls = counting(integrand(log_gammas(*[0.5] * 20), 20, power=2.0))
    nodes, (means, sds) = place(counted), log_gamma_moments(np.full(20, 0.5))
    assert_right(nodes, means)
    assert (nodes.errors(nodes.points.T) < 0.0105 * sds).all()
    assert sum(calls) < 100_000


@pytest.mark.parametrize(
    ("log_density", "means"),
    [(funnel, [0, 0, 0]), (banana, [0, 0.5, 0]), (two_peaks(0.2, 0.01), [-1, 0, 0])],
)
def test_hard_shapes(log_density, means):
    assert_right(place(integrand(log_density, 3, wall=1e3)), means)


def test_marginals_are_continuous_and_right(nodes):
    levels = np.array([0.025, 0.25, 0.5, 0.75, 0.975])
    allowed = 4 * 0.01 * np.sqrt(levels * (1 - levels))
    for df in (np.inf, 4.0, 1e6):
        root = nodes.marginal(Quantity(nodes.points[:, 1] - 0.7, "positive", df=df))
        truth = stats.f(6, min(df, 1e9))
        quantiles = truth.ppf(levels) ** 0.5
        np.testing.assert_array_less(np.abs(root.cdf(quantiles) - levels), allowed)
        np.testing.assert_allclose(root.cdf(root.ppf(levels)), levels)
        # Some 300 effective draws lie in each of the density's windows.
        density = 2 * quantiles * truth.pdf(quantiles**2)
        np.testing.assert_allclose(root.pdf(quantiles), density, rtol=4 / 300**0.5)


def test_draws_follow_the_weights_in_random_order(nodes):
    points, kept = nodes.draw(20_000, np.random.default_rng(0))
    np.testing.assert_array_equal(kept, 2 * points)
    sds = log_gamma_moments(SHAPES)[1]
    for some in (points, points[:1000]):
        gaps = np.abs(some.mean(axis=0) - nodes.weights @ nodes.points)
        np.testing.assert_array_less(gaps, 4 * sds / len(some) ** 0.5)


def test_growing_sets_are_nested_and_end_with_all(nodes):
    sets = list(nodes.growing())
    assert len(sets) > 3
    assert sets[-1] is nodes
    for each in sets:
        np.testing.assert_array_equal(each.points, nodes.points[: len(each.weights)])
        assert abs(each.log_integral) < 4 * each.log_integral_error


def test_a_reweighting_into_the_far_tail_is_uncovered(nodes):
    standard = (nodes.points[:, 2] - 0.7) / 0.001
    weights = nodes.weights * np.exp([0.3 * standard, 6 * standard])
    assert nodes.uncovered(weights / weights.sum(axis=1, keepdims=True)).tolist() == [1]


def test_the_seed_alone_decides(nodes):
    np.testing.assert_array_equal(place(SKEWED).weights, nodes.weights)
    assert place(SKEWED, seed=1).log_integral != nodes.log_integral


def test_saved_nodes_come_back_with_no_evaluation(nodes):
    counted, calls = counting(SKEWED)
    again = place(counted, saved=nodes.state(), seed=5)
    assert not calls
    np.testing.assert_array_equal(again.weights, nodes.weights)
    np.testing.assert_array_equal(again.errors(again.kept.T), nodes.errors(nodes.kept.T))


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("points", lambda points: points[:, :2]),
        ("kept", lambda kept: kept[1:]),
        ("log_ratios", lambda ratios: ratios * np.nan),
        ("positions", lambda positions: positions[::-1]),
        ("drawn", lambda _: None),
    ],
)
def test_damaged_nodes_are_refused(nodes, name, damage):
    state = nodes.state()
    with pytest.raises(ValueError, match="saved nodes are damaged"):
        place(SKEWED, saved={**state, name: damage(state[name])})


def test_the_cap_warns_with_the_error_reached():
    with pytest.warns(ConvergenceWarning, match=r"with 256 nodes: its error is 0\.0\d+ of an sd"):
        nodes = place(SKEWED, max_sweeps=300)
    assert len(nodes.weights) <= 256


def test_hopeless_weights_are_refused():
    def needles(points):
        return log_gammas(3, 3, 3)(points) + 40 * np.cos(1e4 * points).sum(axis=1)

    with pytest.raises(ValueError, match="Importance sampling failed"):
        place(integrand(needles, 3), max_sweeps=2048)


def test_mass_against_a_wall_is_refused():
    with pytest.raises(ValueError, match="mass where its density cannot be computed"):
        place(integrand(log_gammas(0.5, 3, 3), 3, wall=4.0))
    assert_right(
        place(integrand(log_gammas(0.5, 3, 3), 3, wall=12.0)), log_gamma_moments([0.5, 3, 3])[0]
    )


def test_progress_is_shown_when_asked(capsys):
    place_nodes(SKEWED, Simulation(progress=True))
    assert "Nodes" in capsys.readouterr().err


def test_a_costly_integrand_is_evaluated_at_few_points():
    shapes = np.array([1000, 400, 3])
    costly, calls = counting(integrand(log_gammas(*shapes), 3, power=2.0, work=5e8))
    nodes = place(costly)
    assert sum(calls) < 300
    assert_right(nodes, log_gamma_moments(shapes)[0])
    assert 0 < nodes.bias < 0.003
    assert np.abs(nodes.kept - 2 * nodes.points).max(axis=1) @ nodes.weights < 1e-3


def test_a_surrogates_error_is_counted_in_the_stated_ones(nodes):
    biased, sds = nodes.first(nodes.drawn, 0.003), log_gamma_moments(SHAPES)[1]
    assert biased.log_integral_error == pytest.approx(np.hypot(nodes.log_integral_error, 0.003))
    expected = np.hypot(nodes.errors(nodes.points.T), 0.003 * sds)
    np.testing.assert_allclose(biased.errors(nodes.points.T), expected, rtol=0.03)


def test_no_surrogate_stands_in_for_what_it_cannot_fit():
    smooth = integrand(log_gammas(50, 50, 50), 3, work=2e7)

    def rough_density(points):
        values, kept = smooth.evaluate(points)
        return values + 0.1 * np.sin(300 * points[:, 0]), kept

    def rough_rows(points):
        values, kept = smooth.evaluate(points)
        return values, kept + 0.01 * np.sin(300 * points)

    for evaluate in (rough_density, rough_rows):
        nodes = place(replace(smooth, evaluate=evaluate))
        assert nodes.bias == 0
        np.testing.assert_array_equal(nodes.kept, evaluate(nodes.points)[1])


def test_a_costly_integrand_still_shows_a_second_peak_along_an_axis():
    nodes = place(integrand(two_peaks(0.2, 0.05), 3, work=5e8), tolerance=0.03)
    assert_right(nodes, [-1, 0, 0])


def test_one_node_with_all_the_weight_is_not_taken_for_no_error():
    rng = np.random.default_rng(0)

    def spikes(points):
        return log_gammas(3, 3, 3)(points) + 1e5 * rng.standard_normal(len(points))

    with pytest.raises(ValueError, match="Importance sampling failed"):
        place(integrand(spikes, 3), max_sweeps=4096)
