"""What the survey answers, against exact moments and integrals."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from terrains import (
    banana,
    centred_groups,
    first_is,
    funnel,
    mixture,
    normal,
    poisson_regression,
    student,
    terrain,
    walled,
    wishart_factor,
)

from linzoo.analytic.numerics import Simulation, survey
from linzoo.analytic.numerics.automatic.exploring.ground import Ground
from linzoo.analytic.numerics.automatic.exploring.necks import down_necks
from linzoo.analytic.numerics.automatic.exploring.swaying import SwayingLump
from linzoo.analytic.numerics.progress import progress_bar
from linzoo.analytic.numerics.solvers.nodes.sampling.proposal import Lump, effective_size

# Sampled errors rest on 16 scrambles, so they follow Student's t with 15 degrees of freedom.
ALLOWED = stats.t.isf(1e-5, 15)
# In sds, what a grid may be out by though it states no error.
ROUNDING = 1e-6
# An sd's error is held to three times the tolerance.
SD_ERROR = 0.03
FLAT = {"prior_sd": np.nan}


def surveyed(known, seed=0, **options):
    return survey(terrain(known.log_density, len(known.mean), **options), Simulation(seed))


def scores(known, nodes):
    """The errors of the means and of the log integral, over those stated."""
    values = nodes.points.T
    stated = np.hypot(nodes.errors(values), nodes.roughness(values)) + ROUNDING * known.sd
    of_integral = nodes.log_integral / (nodes.log_integral_error + ROUNDING)
    return np.append((values @ nodes.weights - known.mean) / stated, of_integral)


def assert_right(known, **options):
    found = surveyed(known, **options)
    nodes = found.nodes
    assert np.abs(scores(known, nodes)).max() < ALLOWED
    assert (nodes.errors(nodes.points.T) < 0.011 * known.sd).all()
    sds = np.sqrt(nodes.weights @ (nodes.points - known.mean) ** 2)
    np.testing.assert_allclose(sds, known.sd, rtol=3 * SD_ERROR if nodes.tolerance else 0.01)
    assert not found.unseen(known.draw(4000, np.random.default_rng(1))).any()
    return nodes


@pytest.mark.parametrize("size", [1, 2, 4])
class TestInAnyDimension:
    def test_a_tiny_scale_far_from_the_start(self, size):
        nodes = assert_right(normal(np.full(size, 3), 1e-8, 0.5))
        assert nodes.method == ("quadrature" if size <= 2 else "importance sampling")

    def test_scales_that_differ_by_sixteen_orders(self, size):
        assert_right(normal(np.logspace(10, -6, size), np.logspace(8, -8, size), 0.9), **FLAT)

    def test_a_thin_ridge_a_million_sds_away(self, size):
        assert_right(normal(np.full(size, 1e6), 1, 0.9999), **FLAT)

    def test_a_start_high_on_an_exponential(self, size):
        assert_right(poisson_regression(size, 2.0), start=30)

    def test_a_flip_of_sign_outside_the_prior(self, size):
        modes = [normal(np.full(size, side), 0.1) for side in (5, -5)]
        assert_right(mixture([3, 1], modes), prior_sd=0.1, start=5)

    def test_eight_modes(self, size):
        centres = np.random.default_rng(size).normal(0, 8, (8, size))
        assert_right(mixture(np.ones(8), [normal(centre, 0.2) for centre in centres]))

    def test_heavy_tails(self, size):
        assert_right(student(size, 3.5))

    @pytest.mark.parametrize("first", [stats.expon(), stats.uniform(-1, 3), stats.truncnorm(-2, 9)])
    def test_a_bound_is_sampled(self, size, first):
        assert assert_right(first_is(first, size), start=1).method == "importance sampling"

    def test_a_kink(self, size):
        assert_right(first_is(stats.laplace_asymmetric(2, 0.3), size))

    def test_a_wall_that_hides_little(self, size):
        known = normal(np.zeros(size))
        assert_right(replace(known, log_density=walled(known.log_density, -4.5)))


SHAPES = {
    "banana on a grid": banana(2, 3),
    "banana": banana(4, 0.5),
    "funnel on a grid": funnel(2, 0.5),
    "funnel": funnel(4, 0.5),
    "centred groups": centred_groups([3, -4, 2, -2, 3, 0]),
    "25 coefficients": poisson_regression(25, 10.0),
    "narrow mode along an axis": mixture([7, 3], [normal([0, 0, 0]), normal([15, 0, 0], 0.02)]),
    "swapped labels": mixture([1, 1], [normal([40, 60, 0], 0.1), normal([60, 40, 0], 0.1)]),
}


@pytest.mark.parametrize("name", SHAPES)
def test_awkward_shapes(name):
    assert_right(SHAPES[name])


@pytest.mark.parametrize("order", [1, 2, 3])
def test_a_cholesky_factor_is_read_as_correlations_and_given_back_packed(order):
    known = wishart_factor(order, df=8)
    assert_right(known, factors=(slice(1, len(known.mean)),), prior_sd=1)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("centre", [[11, 14], [11, 14, 17, 20]])
def test_a_mode_that_few_climbs_would_come_to(centre, seed):
    assert_right(mixture([9, 1], [normal(np.zeros(len(centre))), normal(centre, 0.4)]), seed=seed)


@pytest.mark.parametrize("first", [stats.nct(3.2, 2), stats.laplace_asymmetric(2, 0.3)])
def test_a_grid_states_the_error_of_a_long_tail_or_a_kink(first):
    known = first_is(first, 1)
    nodes = surveyed(known).nodes
    assert nodes.method == "quadrature"
    assert np.abs(scores(known, nodes)).max() < 1
    assert nodes.log_integral_error < 1e-4


@pytest.mark.parametrize("size", [1, 2])
def test_a_gap_between_the_nodes_of_a_grid(size):
    sides = [stats.truncnorm(-np.inf, 0.83), stats.truncnorm(0.89, np.inf)]
    shares = [stats.norm.cdf(0.83), stats.norm.sf(0.89)]
    assert_right(mixture(shares, [first_is(side, size) for side in sides]))


@pytest.mark.parametrize("seed", range(3))
def test_a_density_of_steps_as_a_change_point_has(seed):
    heights = np.exp(-2.0 * np.abs(np.arange(21) - 8))
    steps = stats.rv_histogram((heights, np.linspace(-1, 1, 22)), density=False)
    assert_right(first_is(steps, 3), seed=seed, prior_sd=1)


def test_the_points_down_a_neck_fill_every_dimension():
    known, rng = funnel(4, 0.6), np.random.default_rng(0)
    with progress_bar("", False) as bar, np.errstate(all="ignore"):
        ground = Ground(terrain(known.log_density, 4), bar, rng)
        points, _ = down_necks(ground, known.draw(4000, rng), np.full(4000, 1 / 4000), 90, rng)
    deep = points[points[:, 0] < -5]
    assert np.abs(deep[:, 1:]).max() < 0.05
    assert len(np.unique(deep[:, 0])) == len(deep)


def test_a_grid_is_not_used_if_it_would_cut_off_the_variance():
    assert surveyed(student(1, 2.7)).nodes.method == "importance sampling"


def test_a_costly_density_is_read_at_few_points():
    known, counts = poisson_regression(3, 200.0), []

    def counted(points):
        counts.append(len(points))
        return known.log_density(points)

    nodes = surveyed(replace(known, log_density=counted), work=1e8).nodes
    assert np.abs(scores(known, nodes)).max() < ALLOWED
    assert sum(counts) < nodes.drawn


@pytest.mark.parametrize(
    "known",
    [poisson_regression(4, 2.0), first_is(stats.truncnorm(-2, 9), 2)],
    ids=["skew", "bound"],
)
def test_stated_errors_are_honest_over_50_seeds(known):
    each = np.array([scores(known, surveyed(known, seed).nodes) for seed in range(50)])
    # The root mean square of 50 such scores is 1.07, give or take 0.12.
    spread = np.sqrt(np.mean(each**2, axis=0))
    assert (spread > 0.6).all()
    assert (spread < 1.55).all()


@pytest.mark.parametrize("size", [2, 4])
def test_unseen_marks_a_missed_mode_but_no_far_tail(size):
    hidden = normal(np.arange(size) * 37 + 300, 1e-3)
    found = surveyed(mixture([1, 1], [normal(np.zeros(size)), hidden]))
    rng = np.random.default_rng(0)
    assert found.unseen(hidden.draw(100, rng)).all()
    assert not found.unseen(10 * rng.standard_normal((1000, size))).any()
    assert not found.unseen(np.full((1, size), np.nan)).any()


def test_a_swaying_lump_draws_from_its_own_density_and_follows_a_funnel():
    known, rng = funnel(4, 0.6), np.random.default_rng(0)
    draws, shares = known.draw(4000, rng), []
    for kind in (Lump, SwayingLump):
        lump = kind.fitted(draws, np.ones(len(draws)))
        points = lump.transform(rng.random((20_000, 4)))
        ratios = np.exp(known.log_density(points) - lump.log_density(points))
        assert abs(ratios.mean() - 1) < 4 * stats.sem(ratios)
        shares.append(effective_size(ratios) / len(ratios))
    assert shares[1] > max(shares[0], 0.6)
