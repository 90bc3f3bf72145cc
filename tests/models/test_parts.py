import numpy as np
import pytest
import zoo
from numpy.testing import assert_allclose

import linzoo as lz
from linzoo.mcmc.density import Density
from linzoo.models import g_prior, horseshoe, independent_normal, nig, reference, ridge

RNG = np.random.default_rng(0)
# Correlated columns, in different units and far from zero.
X = (RNG.normal(size=(30, 1)) + RNG.normal(size=(30, 3)) / 10) * [1, 100, 0.01] + [50, 0, 1]
Y = X[:, 0] + RNG.normal(size=30)
ROWS = {"weights": RNG.uniform(0.2, 3, 30), "counts": RNG.integers(0, 4, 30)}


@pytest.mark.parametrize(
    ("template", "keywords", "block"),
    [
        (reference, {}, slice(1, 4)),
        (ridge, {"penalty": 1e-3}, slice(1, 4)),
        (ridge, {"penalty": 1e5}, slice(1, 4)),
        (g_prior, {"g": 2}, slice(1, 4)),
        (nig, {"precision": 1e-12}, slice(1, 5)),
        (independent_normal, {"sd": [np.inf, 1e6, 1e6, 1e6]}, slice(1, 5)),
    ],
)
def test_the_sampler_sees_uncorrelated_coefficients_of_unit_sd(template, keywords, block):
    """Given σ² at its guess, the log density is quadratic, so differences give its curvature."""
    density = Density(template.build(X, Y, **ROWS, **keywords))
    start = density.start.copy()
    start[0] = 0
    steps = np.eye(len(start))[block]
    both = density.log_density(start + (steps[:, None] + steps).reshape(-1, len(start)))
    one, none = density.log_density(start + steps), density.log_density(start[None])
    precision = one[:, None] + one - none - both.reshape(len(steps), -1)
    assert_allclose(precision, np.eye(len(steps)), atol=1e-4)


@zoo.every_pair
def test_sigma_starts_in_the_units_of_the_response(kind):
    """From σ = 1, chains on a response in millions never arrive."""
    y = 1e6 * Y + 1e9
    density = Density(lz.fit_arrays(X, y, zoo.prior_for(kind, X, y), tolerance=0.1).to_pymc())
    assert 1e5 < density.values(density.start[None], ["sigma"])["sigma"][0] < 1e7


@pytest.mark.parametrize("shape", [(20, 3), (5, 8)], ids=["tall", "wide"])
def test_whitening_can_be_undone(shape):
    density = Density(horseshoe.build(*zoo.data(*shape)))
    points = np.random.default_rng(0).normal(size=(3, len(density.start)))
    assert_allclose(density.unconstrain(density.values(points, density.names)), points)


@pytest.mark.parametrize(
    ("columns", "response", "words"),
    [
        (X[:, 0], Y, r"got \(30,\) and"),
        (X, Y[:, None], r"and \(30, 1\)"),
        (X, Y[1:], r"and \(29,\)"),
        (X, np.append(Y[1:], np.nan), "missing values"),
    ],
)
def test_bad_arrays_get_a_clear_error(columns, response, words):
    with pytest.raises(ValueError, match=words):
        ridge.build(columns, response)
