"""Unusual ways to write one model, y ~ N(mu, 1) with mu ~ N(0, I), whose evidence is known."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.sparse as ps
import pytensor.tensor as pt
import pytest
import zoo
from numpy.testing import assert_allclose
from scipy import sparse, stats

import linzoo as lz
from linzoo.analytic.numerics.maths.bridge import EvidenceRefusedError
from linzoo.mcmc import nuts
from linzoo.mcmc.density import Density
from linzoo.mcmc.evidence import evidence_at
from linzoo.mcmc.settings import Settings

GROUP = np.array([0, 0, 1, 1, 1])
X, Y = np.eye(2)[GROUP], np.array([0.5, 1.0, -1.5, -0.25, 0.0])
EVIDENCE = stats.multivariate_normal(cov=X @ X.T + np.eye(5)).logpdf(Y)
VARIANCE = 1 / (1 + X.sum(axis=0))


def with_mean(mean):
    def write():
        pm.Normal("y", mean(pm.Normal("mu", shape=2)), observed=Y)

    return write


def dims():
    mu = pmd.Normal("mu", dims="group")
    mean = pmd.Deterministic("mean", mu.isel(group=pmd.Data("index", GROUP, dims="row")))
    pmd.Normal("y", mean, observed=pmd.Data("response", Y, dims="row"))


def dims_product():
    mean = pmd.as_xtensor(X, dims=("row", "group")).dot(pmd.Normal("mu", dims="group"))
    pmd.Normal("y", mean, observed=pmd.as_xtensor(Y, dims=("row",)))


def scanned(mu):
    return pytensor.scan(lambda x, mu: x @ mu, [pt.as_tensor(X)], None, [mu], return_updates=False)


def nested():
    mu = pm.Normal("mu", shape=2)
    with pm.Model("inner"):
        pm.Normal("y", pm.Deterministic("mean", mu[GROUP]), observed=Y)


def single_precision():
    with pytensor.config.change_flags(floatX="float32"):
        pm.Normal("y", pm.Normal("mu", shape=2)[GROUP], observed=Y)


WAYS = {
    "dims": dims,
    "dims product": dims_product,
    "sparse": with_mean(lambda mu: ps.structured_dot(sparse.csr_matrix(X), mu[:, None])[:, 0]),
    "shared sparse": with_mean(lambda mu: ps.dot(pytensor.shared(sparse.csc_matrix(X)), mu)),
    "ifelse": with_mean(lambda mu: pytensor.ifelse(mu[0] > 0, pt.as_tensor(X) @ mu, mu[GROUP])),
    "scan": with_mean(scanned),
    "integer data": with_mean(lambda mu: mu[pm.Data("index", GROUP)]),
    "nested": nested,
    "float32": single_precision,
}


def built(write):
    with pm.Model(coords={"group": range(2), "row": range(5)}) as model:
        write()
    return model


def posterior():
    return np.random.default_rng(0).normal(VARIANCE * (Y @ X), np.sqrt(VARIANCE), (4, 300, 2))


@pytest.mark.parametrize("way", WAYS)
def test_the_density_and_its_evidence(way):
    model, points = built(WAYS[way]), posterior()[0, :7]
    density = Density(model)
    expected = stats.norm.logpdf(Y - points @ X.T).sum(1) + stats.norm.logpdf(points).sum(1)
    assert_allclose(density.log_density(points), expected, rtol=1e-6)
    assert all(len(each) == 7 for each in density.values(points, density.names).values())
    estimate, error = lz.bridge_evidence(model, {"mu": posterior()})
    assert abs(estimate - EVIDENCE) < zoo.Z * error < 0.1


@pytest.mark.parametrize("way", ["dims", "sparse", "ifelse", "scan", "float32"])
def test_nuts_samples_it(way):
    with pytensor.config.change_flags(floatX="float32" if way == "float32" else "float64"):
        density = Density(built(WAYS[way]))
        estimate, error = evidence_at(density, nuts.sample(density, Settings()).points, 0)
    assert abs(estimate - EVIDENCE) < zoo.Z * error < 0.05


def test_an_imputed_value_is_integrated_out():
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):
        pm.Normal("y", pm.Normal("mu", shape=2)[[*GROUP, 0]], observed=np.append(Y, np.nan))
    mu = posterior()
    draws = {"mu": mu, "y_unobserved": np.random.default_rng(1).normal(mu[..., :1])}
    estimate, error = lz.bridge_evidence(model, draws)
    assert abs(estimate - EVIDENCE) < zoo.Z * error < 0.1


def test_a_bound_that_is_observed_stands_for_its_data():
    with pm.Model() as model:
        pm.Uniform("x", 0, pm.Exponential("top", 1, observed=2.0))
    assert_allclose(Density(model).unconstrain({"x": np.array([1.0, 1.5])})[:, 0], np.log([1, 3]))


RANDOM = {
    "minibatch": lambda mu: pm.Normal(
        "y", mu, observed=pm.Minibatch(Y, batch_size=2), total_size=5
    ),
    "simulator": lambda mu: pm.Simulator(
        "y", lambda rng, mu, size: rng.normal(mu, size=size), mu, observed=Y
    ),
    "potential": lambda mu: pm.Potential("noise", pm.Normal.dist(mu)),
}


@pytest.mark.parametrize("way", RANDOM)
def test_a_random_density_is_refused(way):
    with pytest.raises(EvidenceRefusedError, match="log density is random"):
        Density(built(lambda: RANDOM[way](pm.Normal("mu"))))


def test_part_of_a_model_is_refused():
    with pm.Model():
        mu = pm.Normal("mu")
        with pm.Model("inner") as inner:
            pm.Normal("x", mu)
    with pytest.raises(ValueError, match="outermost"):
        Density(inner)
