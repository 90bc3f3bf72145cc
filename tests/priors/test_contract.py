import pickle
from dataclasses import dataclass
from functools import partial

import numpy as np
import pymc as pm
import pytest
import zoo
from numpy.testing import assert_allclose
from scipy import stats

import linzoo as lz
from linzoo.analytic.numerics import NoisePrior, OneScale, ScalePrior, knees, shrinkage_problem


class WeakRidge(lz.Ridge):
    pass


@dataclass(frozen=True, eq=False, repr=False)
class LabelledHorseshoe(lz.Horseshoe):
    label: str = "mine"


@dataclass(frozen=True, eq=False, repr=False)
class GammaRidge(lz.Prior):
    """A pair from outside the package, with a hyperparameter that the zoo has never heard of."""

    shape: float = 2.0

    def build(self, X, y, *, intercept, weights, counts, coords):
        with pm.Model(coords=coords) as model:
            sigma = pm.Deterministic("sigma", pm.InverseGamma("variance", 3, 2) ** 0.5)
            pull = pm.Gamma("pull", self.shape, 1)
            beta = pm.Normal("beta", 0, sigma / pull**0.5, dims="predictor")
            mean = pm.Flat("intercept") + X @ beta
            sd = sigma if weights is None else sigma / np.sqrt(weights)
            rows = pm.logp(pm.Normal.dist(mean, sd), y)
            pm.Potential("y", rows if counts is None else counts * rows)
        return model

    def solve(self, summary, *, intercept, simulation):
        problem, noise = shrinkage_problem(summary, intercept, False, 0, 0), NoisePrior(3, 2)
        prior = ScalePrior("pull", 1.0, partial(stats.loggamma.logpdf, c=self.shape), 0.0)
        return OneScale(problem, noise, prior, knees(problem, noise))


@pytest.mark.parametrize(
    ("prior", "parent"), [(WeakRidge(0.1), lz.Ridge(0.1)), (LabelledHorseshoe(), lz.Horseshoe())]
)
def test_a_subclass_is_its_parents_pair(prior, parent, tmp_path):
    fit = zoo.fit(prior, tolerance=0.1)
    assert fit.summary().equals(zoo.fit(parent, tolerance=0.1).summary())
    assert "beta" in fit.to_pymc().named_vars and type(prior).__name__ in str(fit)
    fit.save(tmp_path / "fit")
    assert lz.load(tmp_path / "fit").prior == prior != parent


def test_a_pair_from_outside_gets_everything(tmp_path):
    fit, (X, y) = zoo.fit(GammaRidge(3.0)), zoo.data()
    assert list(fit.summary().index[-2:]) == ["sigma", "pull"] and "pull" in fit.draws(8).posterior
    verdict = fit.crosscheck()
    assert [layer.status for layer in verdict.layers.values()] == ["pass"] * 3
    refit = lz.fit_arrays(X[1:], y[1:], fit.prior).predictive(X[:1]).logpdf(y[:1])
    assert fit.loo().pointwise["elpd"].iloc[0] == pytest.approx(refit)
    assert len(fit.ppc()) == 6
    fit.save(tmp_path / "fit")
    assert lz.load(tmp_path / "fit").summary().equals(fit.summary())


def test_a_saved_class_that_is_not_defined_is_named(tmp_path, monkeypatch):
    zoo.fit(WeakRidge(1)).save(tmp_path / "fit")
    monkeypatch.setattr(WeakRidge, "saved_name", lambda: "another name")
    with pytest.raises(ValueError, match=r"WeakRidge.*Define or import"):
        lz.load(tmp_path / "fit")


@zoo.every_pair
def test_the_parameters_describe_the_draws_and_the_template(kind):
    fit = zoo.fit(kind, tolerance=0.1)
    parameters = fit.posterior.parameters
    draws = fit.posterior.draw(5, np.random.default_rng(0), latent=True)
    assert list(draws) == [each.name for each in parameters]
    for each in parameters:
        assert draws[each.name].shape == ((5, len(each.labels)) if each.dims else (5,))
        assert each.support == "real" or np.all(draws[each.name] > 0)
    assert fit.posterior.draw(1, np.random.default_rng(0)).keys() <= set(fit.to_pymc().named_vars)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lz.NIG(0.0, [1, 2]), lz.NIG(-0.0, [1, 2])),
        (lz.NIG([0.0, 1], 1), lz.NIG([-0.0, 1], 1)),
        (lz.NIG(0, {"a": 1, "b": 2}), lz.NIG(0, {"b": 2, "a": 1})),
        (
            lz.IndependentNormal(0, 1, stats.gamma(a=2, scale=3)),
            lz.IndependentNormal(0, 1, stats.gamma(scale=3, a=2)),
        ),
    ],
)
def test_equal_priors_hash_alike(first, second):
    assert first == second and len({first, second}) == 1


@zoo.every_variant
def test_what_a_fit_hands_out_can_be_pickled(kind):
    fit, (X, y) = zoo.fit(kind, tolerance=0.1), zoo.data()
    predictive = fit.predictive(X[:2])
    assert_allclose(pickle.loads(pickle.dumps(predictive)).logpdf(y[:2]), predictive.logpdf(y[:2]))
    for name in fit.summary().index:
        marginal = fit.marginal(name)
        assert pickle.loads(pickle.dumps(marginal)).median() == marginal.median()


class Undecorated(lz.Ridge):
    penalty: float = 10.0


@dataclass(frozen=True)
class Unannotated(lz.Ridge):
    penalty = 10.0


class WithConstructor(lz.Ridge):
    def __init__(self):
        super().__init__(penalty=10.0)


@dataclass(frozen=True)
class StrongRidge(lz.Ridge):
    penalty: float = 10.0


@pytest.mark.parametrize("kind", [Undecorated, Unannotated, WithConstructor])
def test_a_subclass_whose_settings_would_be_lost_is_refused(kind):
    with pytest.raises(ValueError, match=f"{kind.__name__} defines .*@dataclass"):
        lz.fit_arrays(np.arange(5.0), [1, 3, 2, 5, 4], kind())


def test_a_subclass_may_give_a_field_a_new_default(tmp_path):
    X, y = np.arange(5.0), [1, 3, 2, 5, 4]
    lz.fit_arrays(X, y, StrongRidge()).save(tmp_path / "fit")
    assert lz.load(tmp_path / "fit").summary().equals(lz.fit_arrays(X, y, lz.Ridge(10)).summary())
