"""What the survey must refuse, naming the coordinate at fault."""

import numpy as np
import pytest
from terrains import funnel, log_normal, normal, terrain, walled

from linzoo.analytic.numerics import NoTwinError, Simulation, survey


def plateau(x, depth):
    """A sound peak, but the density is level to its left: a flat prior on the log of a group sd."""
    return np.logaddexp(-(x**2) / 2, -depth - np.logaddexp(0, x))


ALONG_ONE_AXIS = {
    "flat": (lambda x: 0 * x, "improper"),
    "separated": (lambda x: -np.logaddexp(0, x), "improper"),
    "plateau": (lambda x: plateau(x, 8), "improper"),
    "deep plateau": (lambda x: plateau(x, 300), "improper"),
    "plateau, then NaN": (lambda x: np.where(x < -40, np.nan, plateau(x, 20)), "improper"),
    "plateau, then underflow": (lambda x: np.where(x < -745, -np.inf, plateau(x, 30)), "improper"),
    "far rise": (lambda x: np.logaddexp(-(x**2) / 2, x / 10 - 40), "improper"),
    "1/x": (lambda x: -np.log1p(x**2) / 2, "improper"),
    "Cauchy": (lambda x: -np.log1p(x**2), "so heavy"),
    "ripples": (lambda x: 30 * np.cos(9 * x) - x**2 / 200, "too many"),
}


def refusal(log_density, size, max_nodes=None, **options):
    with pytest.raises(NoTwinError) as caught:
        survey(terrain(log_density, size, **options), Simulation(max_sweeps=max_nodes))
    return str(caught.value)


@pytest.mark.parametrize("size", [1, 2, 4])
@pytest.mark.parametrize("name", ALONG_ONE_AXIS)
def test_a_fault_in_the_last_coordinate(name, size):
    last, reason = ALONG_ONE_AXIS[name]
    message = refusal(lambda points: last(points[:, -1]) + log_normal(points[:, :-1]).sum(1), size)
    assert reason in message
    assert f"x{size - 1}" in message


@pytest.mark.parametrize("size", [2, 4])
def test_only_a_sum_is_identified(size):
    def log_density(points):
        return log_normal(points[:, 0] + 2 * points[:, 1]) + log_normal(points[:, 2:]).sum(axis=1)

    assert "improper" in refusal(log_density, size, prior_sd=np.nan)


@pytest.mark.parametrize("size", [2, 4])
def test_only_a_product_is_identified(size):
    def log_density(points):
        return log_normal(points[:, 0] * points[:, 1], 3, 0.3) + log_normal(points[:, 2:]).sum(1)

    assert "improper" in refusal(log_density, size, prior_sd=np.nan, start=1)


def test_a_plateau_down_the_neck_of_a_funnel():
    def log_density(points):
        others = log_normal(points[:, 1:] * np.exp(-points[:, :1])) - points[:, :1]
        return plateau(points[:, 0], 6) + others.sum(axis=1)

    assert "funnel" in refusal(log_density, 4, prior_sd=np.nan)


def test_a_deep_funnel():
    assert "funnel" in refusal(funnel(10, 1.0).log_density, 10)


@pytest.mark.parametrize("size", [1, 2, 4])
@pytest.mark.parametrize("edge", [-1, -2.7])
def test_mass_past_a_numerical_wall(size, edge):
    message = refusal(walled(normal(np.zeros(size)).log_density, edge), size)
    assert "cannot be computed, in the tail of x0" in message


@pytest.mark.parametrize("seed", range(4))
def test_a_near_wall_is_not_blamed_on_a_coordinate_that_is_far_by_chance(seed):
    ground = terrain(walled(normal(np.zeros(8)).log_density, -0.7), 8)
    with pytest.raises(NoTwinError, match="in the tail of x0"):
        survey(ground, Simulation(seed))


@pytest.mark.parametrize("value", [np.nan, -np.inf, np.inf])
def test_no_density_anywhere(value):
    assert "initial point" in refusal(lambda points: np.full(len(points), value), 3)


def test_too_few_nodes_are_allowed():
    assert "tolerance of 0.01" in refusal(normal(np.zeros(3)).log_density, 3, max_nodes=200)
