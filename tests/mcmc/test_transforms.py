"""A model with no data has a log evidence of zero, whatever its transforms."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor.tensor as pt
import pytest
import zoo
from pymc.distributions import transforms as tr
from pymc.logprob import transforms as derived
from scipy import stats

import linzoo as lz
from linzoo.analytic.numerics.maths.bridge import EvidenceRefusedError
from linzoo.cli.template import standalone
from linzoo.mcmc.density import Density
from linzoo.mcmc.evidence import evidence_at
from linzoo.mcmc.support.restriction import log_share
from linzoo.mcmc.support.transforms import free_variables

DRAWS = 2000
SUM_TO_1 = tr.SumTo1()


class Sinh(tr.Transform):
    name, ndim_supp = "mine", 0

    def forward(self, value, *inputs):
        return pt.arcsinh(value)

    def backward(self, value, *inputs):
        return pt.sinh(value)

    def log_jac_det(self, value, *inputs):
        return pt.log(pt.cosh(value))


class Doubled(derived.LogTransform):
    """Its Jacobian lacks a constant, which no sampler would notice."""

    def forward(self, value, *inputs):
        return pt.log(value / 2)

    def backward(self, value, *inputs):
        return 2 * pt.exp(value)


class Square(tr.Transform):
    name, ndim_supp = "square", 0

    def forward(self, value, *inputs):
        return pt.sqrt(value)

    def backward(self, value, *inputs):
        return value**2

    def log_jac_det(self, value, *inputs):
        return pt.log(2 * pt.abs(value))


class Stretched(tr.Transform):
    name, ndim_supp = "stretched", 0

    def __init__(self, stated=3.0):
        self.stated = stated

    def forward(self, value, *inputs):
        return (value - 1) / 3

    def backward(self, value, *inputs):
        return 1 + 3 * value

    def log_jac_det(self, value, *inputs):
        return pt.full_like(value, np.log(self.stated))


class Positive(derived.LogTransform):
    name = "whitened"


class OwnSimplex(derived.SimplexTransform):
    pass


def built(write):
    with pm.Model(coords={"a": range(3), "b": range(2)}) as model:
        write()
    return model


def prior_draws(model, keep=None, count=DRAWS):
    """`keep` takes the draws by name and gives those of the restricted prior."""
    drawn = pm.draw(model.free_RVs, count, random_seed=1, mode="FAST_COMPILE")
    draws = {v.name: x for v, x in zip(model.free_RVs, drawn, strict=True)}
    if keep:
        kept = keep(draws["x"]).reshape(count, -1).all(axis=1)
        draws = {name: x[kept] for name, x in draws.items()}
    return {name: x[None] for name, x in draws.items()}


def assert_evidence(model, draws, expected=0.0):
    estimate, error = lz.bridge_evidence(model, draws)
    assert abs(estimate - expected) < zoo.Z * error and error < 0.06, (estimate, error)


def rising(x):
    return np.diff(x) > 0


WHOLE = {
    "log": lambda: pm.Gamma("x", 2, 3, shape=2),
    "logodds": lambda: pm.Beta("x", 2, 3),
    "interval": lambda: pm.Uniform("x", -2, pm.Exponential("top", 1)),
    "one bound": lambda: pm.TruncatedNormal("x", 0, 1, upper=0.5),
    "truncated": lambda: pm.Truncated("x", pm.Laplace.dist(0, 1), lower=-1, upper=2),
    "mixture": lambda: pm.Mixture("x", [0.3, 0.7], pm.Gamma.dist([2, 5], 1)),
    "log_exp_m1": lambda: pm.Exponential("x", 1, default_transform=tr.log_exp_m1),
    "wider interval": lambda: pm.Beta("x", 2, 2, default_transform=tr.Interval(-1, 3)),
    "simplex": lambda: pm.Dirichlet("x", np.array([[1, 2, 3, 4], [2, 2, 2, 2.0]])),
    "stick breaking": lambda: pm.StickBreakingWeights("x", alpha=2, K=3),
    "sum_to_1": lambda: pm.Dirichlet("x", np.array([2, 3, 4.0]), default_transform=SUM_TO_1),
    "zero sum": lambda: pm.ZeroSumNormal("x", sigma=2, shape=(2, 4)),
    "two zero sums": lambda: pm.ZeroSumNormal("x", sigma=3, shape=(3, 4), n_zerosum_axes=2),
    "correlation": lambda: pm.LKJCorr("x", n=3, eta=2),
    "packed covariance": lambda: pm.LKJCholeskyCov("x", n=3, eta=2, sd_dist=pm.Gamma.dist(4, 2)),
    "covariance": lambda: pm.Wishart("x", nu=6, V=np.array([[2, 0.5], [0.5, 1]])),
    "circular": lambda: pm.VonMises("x", 0, 0.3, shape=3),
    "circular at the cut": lambda: pm.VonMises("x", np.pi, 20, shape=8),
    "circular uniform": lambda: pm.Uniform("x", -np.pi, np.pi, default_transform=tr.circular),
    "bare positive": lambda: pm.HalfNormal("x", default_transform=None),
    "bare scale": lambda: pm.Normal("x", 0, pm.Gamma("sd", 3, 1, default_transform=None)),
    "bare bounded": lambda: pm.Uniform("x", 1, 4, default_transform=None),
    "bare angle": lambda: pm.VonMises("x", 1, 0.5, default_transform=None),
    "own": lambda: pm.StudentT("x", 3, shape=2, transform=Sinh()),
    "own linear": lambda: pm.Normal("x", shape=2, transform=Stretched()),
    "own linear after log": lambda: pm.Gamma("x", 3, 1, transform=Stretched()),
    "exp": lambda: pm.Normal("x", transform=derived.ExpTransform()),
    "dims log": lambda: pmd.Normal("x", 0, pmd.Gamma("sd", 9, 3, dims="b"), dims=("a", "b")),
    "dims logodds": lambda: pmd.Beta("x", 2, 3, dims="a"),
    "dims interval": lambda: pmd.Uniform("x", -1, 3, dims="a"),
    "dims circular": lambda: pmd.VonMises("x", 3, 0.5, dims="a"),
    "dims simplex": lambda: pmd.Dirichlet(
        "x", pmd.as_xtensor([1, 2, 3.0], dims=["a"]), core_dims="a", dims=("a", "b")
    ),
    "dims zero sum": lambda: pmd.ZeroSumNormal("x", 2, core_dims="a", dims=("a", "b")),
}


@pytest.mark.parametrize("name", WHOLE)
def test_a_transform_onto_the_whole_support(name):
    model = built(WHOLE[name])
    assert_evidence(model, prior_draws(model))


RESTRICTED = {
    "log": (lambda: pm.Normal("x", 0.5, transform=tr.log), lambda x: x > 0),
    "interval": (lambda: pm.Normal("x", transform=tr.Interval(-1, 1)), lambda x: abs(x) < 1),
    "narrower interval": (
        lambda: pm.Uniform("x", 0, 2, default_transform=tr.Interval(0, 1)),
        lambda x: x < 1,
    ),
    "own": (lambda: pm.Normal("x", 0.5, transform=Positive()), lambda x: x > 0),
    "log twice": (lambda: pm.Exponential("x", 0.5, transform=tr.log), lambda x: x > 1),
    "circular": (lambda: pm.Normal("x", 0, 3, transform=tr.circular), lambda x: abs(x) < np.pi),
    "with a parent": (lambda: pm.Normal("x", pm.Normal("mu"), transform=tr.log), lambda x: x > 0),
    "unequal order": (
        lambda: pm.Normal("x", [-1, 0, 1], transform=tr.ordered, initval=[-1, 0, 1]),
        rising,
    ),
    "correlated order": (
        lambda: pm.MvNormal("x", [0, 1], [[1, 0.5], [0.5, 2]], transform=tr.ordered),
        rising,
    ),
    "positive order": (
        lambda: pm.Normal("x", 1, shape=2, transform=tr.Ordered(positive=True), initval=[1, 2]),
        lambda x: rising(x) & (x > 0),
    ),
    "ordered simplex": (
        lambda: pm.Dirichlet("x", np.array([2, 3, 4.0]), transform=tr.ordered),
        lambda x: x[:, 0] < x[:, 1],
    ),
    "signed sds": (
        lambda: pm.LKJCholeskyCov("x", n=2, eta=2, sd_dist=pm.Normal.dist(1, 1)),
        lambda x: x[:, [0, 2]] > 0,
    ),
    "dims log": (
        lambda: pmd.Normal("x", 1, dims="b", transform=pmd.distributions.transforms.log_transform),
        lambda x: x > 0,
    ),
}


@pytest.mark.parametrize("name", RESTRICTED)
def test_a_transform_onto_part_of_the_support(name):
    write, keep = RESTRICTED[name]
    model = built(write)
    assert_evidence(model, prior_draws(model, keep, 2 * DRAWS))


SORTED = {
    "many": lambda: pm.Normal("x", np.zeros(9), transform=tr.ordered),
    "batches": lambda: pm.Normal("x", [[0], [5]], shape=(2, 4), transform=tr.ordered),
    "a parent": lambda: pm.Normal("x", pm.Normal("mu"), shape=4, transform=tr.ordered),
    "after log": lambda: pm.Gamma("x", 3, 1, shape=4, transform=tr.ordered),
    "after interval": lambda: pm.Uniform("x", 0, 2, shape=4, transform=tr.ordered),
    "chain": lambda: pm.Beta(
        "x", 2, 2, shape=4, default_transform=tr.Chain([tr.logodds, tr.ordered])
    ),
    "positive": lambda: pm.Gamma("x", 3, 1, shape=8, default_transform=tr.Ordered(positive=True)),
    "symbolic": lambda: pm.Weibull("x", 2, 1, shape=8, transform=tr.ordered),
    "descending": lambda: pm.Normal("x", shape=4, transform=tr.Ordered(ascending=False)),
}


@pytest.mark.parametrize("name", SORTED)
def test_a_sorted_sample(name):
    model = built(SORTED[name])
    draws = prior_draws(model)
    draws["x"] = -np.sort(-draws["x"]) if name == "descending" else np.sort(draws["x"])
    assert_evidence(model, draws)


def test_a_restricted_child_of_an_ordered_parent():
    with pm.Model() as model:
        parent = pm.Normal("parent", shape=2, transform=tr.ordered)
        pm.Normal("x", parent[1], 0.5, transform=tr.log)
    rng = np.random.default_rng(0)
    parent = np.sort(rng.normal(size=(4000, 2)))
    x = rng.normal(parent[:, 1], 0.5)
    assert_evidence(model, {"parent": parent[x > 0], "x": x[x > 0]})


def test_a_flat_prior_is_one_over_its_region():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("x", transform=tr.log), observed=0.5)
    x = stats.truncnorm(-0.5, np.inf, loc=0.5).rvs(DRAWS, random_state=0)
    assert_evidence(model, {"x": x}, stats.norm.logcdf(0.5))


@pytest.mark.parametrize("prior", [lz.Reference(), lz.Ridge(), lz.Horseshoe(), zoo.N0], ids=repr)
def test_a_printed_templates_transform_cuts_nothing_short(prior):
    printed = {}
    exec(standalone(prior.name), printed)
    model = printed["build"](*zoo.data(30, 3), **prior.hyperparameters)
    density = Density(model)
    variables = free_variables(density)
    assert any(free.untested for free in variables)
    assert log_share(density, variables, rng=None) == (0, 0)


def test_angles_that_a_sampler_left_unwrapped():
    rng = np.random.default_rng(0)
    points = rng.vonmises(1, 0.5, (4, 500, 1)) + 2 * np.pi * rng.integers(-3, 4, (4, 500, 1))
    estimate, error = evidence_at(Density(built(lambda: pm.VonMises("x", 1, 0.5))), points, 0)
    assert abs(estimate) < zoo.Z * error < 0.05


RING = np.array([[0, 1, 1], [1, 0, 1], [1, 1, 0]])
REFUSED = {
    "bare simplex": (lambda: pm.Dirichlet("x", np.ones(3), default_transform=None), "a simplex"),
    "bare zero sum": (lambda: pm.ZeroSumNormal("x", shape=3, default_transform=None), "to zero"),
    "bare correlation": (lambda: pm.LKJCorr("x", n=2, eta=1, default_transform=None), "matrices"),
    "forced sum": (lambda: pm.Uniform("x", shape=3, default_transform=SUM_TO_1), "a simplex"),
    "forced zero sum": (
        lambda: pm.Normal("x", shape=3, transform=tr.ZeroSumTransform([-1])),
        "sum to zero",
    ),
    "own surface": (lambda: pm.Uniform("x", shape=3, default_transform=OwnSimplex()), "number of"),
    "wrong Jacobian": (lambda: pm.HalfNormal("x", default_transform=Doubled()), "wrong Jacobian"),
    "wrong stretch": (lambda: pm.Normal("x", transform=Stretched(2.0)), "wrong Jacobian"),
    "stretched angle": (lambda: pm.VonMises("x", 0, 1, transform=Stretched()), "not one to one"),
    "two to one": (lambda: pm.HalfNormal("x", default_transform=Square()), "not one to one"),
    "censored": (lambda: pm.Censored("x", pm.Normal.dist(), 0, None), "single points"),
    "hurdle": (lambda: pm.HurdleGamma("x", 0.5, 2, 2), "single points"),
    "CAR": (lambda: pm.CAR("x", np.zeros(3), RING, 0.5, 1), "normalising constant"),
    "ICAR": (lambda: pm.ICAR("x", RING), "normalising constant"),
    "far tail": (lambda: pm.Normal("x", -5, transform=tr.log), "too few to normalise"),
    "observed": (
        lambda: pm.Gamma("y", 2, pm.Gamma("x", 2, 2), observed=1.0, transform=tr.log),
        "is observed",
    ),
    "flat parent": (lambda: pm.Normal("x", pm.Flat("mu"), transform=tr.log), "cannot be drawn"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_model_with_no_sound_evidence_is_refused(name):
    write, reason = REFUSED[name]
    density = Density(built(write))
    points = np.random.default_rng(0).normal(size=(4, 100, len(density.start)))
    with pytest.raises(EvidenceRefusedError, match=reason):
        evidence_at(density, points, 0)
