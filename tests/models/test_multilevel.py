import numpy as np
import pymc as pm
import pytest
import zoo
from numpy.testing import assert_allclose
from scipy import stats

from linzoo.mcmc.density import Density
from linzoo.models import multilevel
from linzoo.models.joint_whitening import JointWhitening

RNG, N = np.random.default_rng(0), 40
X = RNG.normal(size=(N, 2)) * [1, 100] + [50, 0]
Y = X[:, 0] + RNG.normal(size=N)
A, B = RNG.permutation(N) % 5, RNG.permutation(N) % 3
ONES = np.ones((N, 1))
ROWS = {"weights": RNG.uniform(0.2, 3, N), "counts": RNG.integers(0, 4, N)}
GROUPS = [
    {"codes": A, "name": "a", "Z": np.hstack([ONES, X]), "blocks": [(0, 1), (2,)]},
    {"codes": B, "levels": ["p", "q", "r"], "Z": X, "columns": ["x", "w"]},
]


def test_given_the_scales_the_sampler_sees_standard_normals():
    model = multilevel.build(X, Y, groups=GROUPS, **ROWS, mean=1, sd=[np.inf, 2, 0.01])
    density, size = Density(model), 3 + 15 + 6
    for scales in RNG.normal(0, 2, (3, len(density.start) - size)):
        steps = np.vstack([np.zeros(size), RNG.normal(size=(4, size))])
        points = np.hstack([np.tile(scales, (5, 1)), steps])
        logs = density.log_density(points)
        assert_allclose(logs - logs[0], -(steps**2).sum(axis=1) / 2, atol=1e-5)
    assert_allclose(density.unconstrain(density.values(points, density.names)), points, atol=1e-8)
    assert model.coords["cor_term"] == ("cor(Intercept,z1|a)", "cor(x,w|g1)")
    assert model.coords["effect"][15:18] == ("x|g1[p]", "w|g1[p]", "x|g1[q]")


def test_a_factor_too_large_to_join_the_coefficients_stays_non_centred(monkeypatch):
    monkeypatch.setattr(JointWhitening, "MAX_JOINED", 2)
    density = Density(multilevel.build(X, Y, groups=[{"codes": A}, {"codes": B}]))
    points = RNG.normal(size=(2, len(density.start)))
    values = density.values(points, density.names)
    standard = values["group_effect"][:, 5:] / values["group_sd"][:, 1:]
    assert_allclose(standard, points[:, -8:-5])
    assert_allclose(density.unconstrain(values), points)


def test_a_proper_prior_is_drawn_as_its_formula_says():
    groups = [{"codes": A, "Z": np.hstack([ONES, X[:, :1]])}]
    model = multilevel.build(X, Y, groups=groups, scale=0.5, eta=2, mean=3, sd=2, sigma=4)
    wanted = [model[name] for name in ("intercept", "group_sd", "group_effect", "L_0")]
    intercept, sd, effects, L = pm.draw(wanted, 400, random_seed=0, mode="FAST_COMPILE")
    for draws, expected in [
        (intercept, stats.norm(3, 2)),
        (sd[:, 1] * X[:, 0].std(), stats.halfcauchy(scale=4 * 0.5)),
        (L[:, 1, 0], stats.beta(2, 2, loc=-1, scale=2)),
        (effects[:, 2] / sd[:, 0], stats.norm()),
        (effects[:, 3] / sd[:, 1], stats.norm()),
    ]:
        assert stats.kstest(draws, expected.cdf).pvalue > 2 * stats.norm.sf(zoo.Z)


@pytest.mark.parametrize(
    ("groups", "words"),
    [
        ([], "a list with a dict"),
        ({"codes": A}, "a list with a dict"),
        ([{"codes": A - 1}], "integers from 0"),
        ([{"codes": A.astype(str)}], "integers from 0"),
        ([{"codes": A[1:]}], "one for each row"),
        ([{"codes": A, "levels": "ab"}], "beyond its 2 levels"),
        ([{"codes": A, "Z": X[:, 0]}], r"\(40, q\)"),
        ([{"codes": A, "Z": X, "blocks": [(0,)]}], "each of its 2 columns once"),
        ([{"codes": A, "Z": X, "columns": ["x"]}], "2 names"),
    ],
)
def test_bad_groups_get_a_clear_error(groups, words):
    with pytest.raises(ValueError, match=words):
        multilevel.build(X, Y, groups=groups)
