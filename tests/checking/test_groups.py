"""The cross-check of models with vectors of scales, correlations and group effects."""

import tracemalloc
from functools import cache

import numpy as np
import pandas as pd
import planted
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import linzoo as lz
from linzoo.checking import thresholds
from linzoo.checking.density.layer import identity_layer
from linzoo.checking.variables import find_sources
from linzoo.mcmc.density import Density

RNG = np.random.default_rng(0)
G, H = np.arange(60) % 6, np.arange(60) // 15
X = stats.zscore(RNG.normal(size=60))
Y = RNG.normal(size=6)[G] + RNG.normal(size=4)[H] + X * RNG.normal(size=6)[G] + RNG.normal(size=60)
TABLE = pd.DataFrame({"y": Y, "x": X, "g": G, "h": H})
ONE, CROSSED, SLOPES = "(1|g)", "(1|g) + (1|h)", "(x|g)"


@cache
def fit_of(terms):
    return lz.fit(f"y ~ x + {terms}", TABLE, tolerance=0.02)


@cache
def draws_of(terms):
    draws = fit_of(terms).posterior.draw(2000, np.random.default_rng(1), effects=True)
    return {name: x.reshape(4, -1, *x.shape[1:]) for name, x in draws.items()}


@pytest.mark.parametrize("terms", [ONE, CROSSED, SLOPES])
def test_effects_that_are_found_together_have_their_own_marginals(terms):
    posterior, positions = fit_of(terms).posterior, np.array([0, 3, 5])
    together = posterior.group_effects(positions).marginals(np.arange(3))
    for position, found in zip(positions, together, strict=True):
        alone = posterior.parameters[-1].marginal(position)
        assert found.tail_index == alone.tail_index
        assert found.ppf([0.05, 0.9]) == pytest.approx(alone.ppf([0.05, 0.9]), rel=1e-8)


def identity(terms, effects, names=None):
    with pm.Model() as model:
        sigma = pm.Deterministic("sigma", pt.exp(pm.Flat("log_sigma")))
        line = pm.Flat("intercept") + X * pm.Flat("beta", shape=1)
        pm.Normal("y", line + effects(sigma), sigma, observed=Y)
    solved, density = fit_of(terms).solved, Density(model)
    sources = find_sources(solved.parameters, density.names, names or {}, "It has")
    return identity_layer(solved, density, sources, seed=0, own=False).layer


def crossed(sigma):
    u = pm.Normal("u", 0, pm.HalfCauchy("sd_g", sigma), shape=6)
    v = pm.Deterministic("v", pm.HalfCauchy("sd_h", sigma) * pm.Normal("z", shape=4))
    return u[G] + v[H]


def slopes(sigma, eta=1, exposed=True):
    sd, L = pm.HalfCauchy("sd", sigma, shape=2), pm.LKJCorr("L", n=2, eta=eta)
    u = pm.Normal("z", shape=(6, 2)) @ (sd[:, None] * L).T
    if exposed:
        pm.Deterministic("group_sd", sd)
        pm.Deterministic("group_cor", L[1, 0])
        pm.Deterministic("group_effect", u)
    return u[G, 0] + u[G, 1] * X


def intercepts(scale, codes=G):
    return pm.Normal("group_effect", 0, pm.HalfCauchy("group_sd", scale), shape=6)[codes]


def test_several_variables_may_make_up_the_sds_and_the_effects():
    names = {"group_sd": ["sd_g", "sd_h"], "group_effect": ["u", "v"]}
    assert identity(CROSSED, crossed, names).status == "pass"


@pytest.mark.parametrize(
    ("terms", "effects", "status", "words"),
    [
        (ONE, lambda s: pm.Normal("u", 0, pm.HalfCauchy("w", s), shape=6)[G], "pass", "u integr"),
        (SLOPES, lambda s: slopes(s, eta=2), "fail", "the prior on group_cor differs"),
        (ONE, lambda s: intercepts(1), "fail", "the prior on group_sd differs"),
        (ONE, lambda s: intercepts(s, 5 - G), "fail", "in the order Intercept|g[0], "),
        (SLOPES, lambda s: slopes(s, exposed=False), "inconclusive", "expose group_sd and group_c"),
    ],
    ids=["unnamed", "wrong eta", "not scaled", "other order", "too much unnamed"],
)
def test_hand_written_models(terms, effects, status, words):
    layer = identity(terms, effects)
    assert layer.status == status and words in " ".join([layer.detail, *layer.findings])


@pytest.mark.parametrize("days", ["Days", "I(Days + 1000)"])
def test_the_identity_holds_at_correlations_next_to_one(days):
    """Weak groups, or a far origin, make the effects on intercept and slope almost opposite."""
    fit = planted.grouped("sleepstudy", "Reaction ~ Days", f"({days}|Subject)", strong=False)
    density = Density(fit.to_pymc())
    sources = find_sources(fit.solved.parameters, density.names, {}, "It has")
    layer = identity_layer(fit.solved, density, sources, seed=0, own=True).layer
    assert layer.status == "pass" and "single" not in layer.detail


def test_effects_are_judged_if_the_draws_have_them():
    fit, draws = fit_of(SLOPES), draws_of(SLOPES)
    effects = draws["group_effect"].copy()
    effects[..., 3] += 0.3 * effects[..., 3].std()
    assert fit.crosscheck(draws).passed
    assert fit.crosscheck({k: x for k, x in draws.items() if not k.startswith("group")}).passed
    assert "x|g[1] is too high" in fit.crosscheck({**draws, "group_effect": effects}).findings[0]
    with pytest.raises(ValueError, match="between −1 and 1"):
        fit.crosscheck({**draws, "group_cor": 2 * draws["group_cor"]})


def test_only_so_many_effects_are_compared(monkeypatch):
    monkeypatch.setattr(thresholds, "MAX_COMPARED", 2)
    table = fit_of(ONE).crosscheck(draws_of(ONE)).table
    compared = table.loc[table["statistic"] == "shape", "quantity"]
    assert compared.to_list()[-3:] == ["log sd(Intercept|g)", "Intercept|g[0]", "Intercept|g[5]"]


def test_the_draws_of_many_effects_are_not_copied_many_times(monkeypatch):
    monkeypatch.setattr("linzoo.checking.draws.wild.BLOCK_NUMBERS", 50_000)
    monkeypatch.setattr(thresholds, "REFERENCE_DRAWS", 2000)
    monkeypatch.setattr(thresholds, "MAX_COMPARED", 2)
    rng, g = np.random.default_rng(0), np.arange(3000) % 1000
    table = pd.DataFrame({"y": rng.normal(size=1000)[g] + rng.normal(size=3000), "g": g})
    fit = lz.fit("y ~ (1|g)", table)
    draws = fit.posterior.draw(4000, rng, effects=True)
    draws["group_effect"][3210, 7] += 100
    # The first call also imports and compiles.
    assert "draw 3210" in fit.crosscheck(draws).findings[0]
    tracemalloc.start()
    fit.crosscheck(draws)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * draws["group_effect"].nbytes


@pytest.mark.xdist_group("groups")
@pytest.mark.parametrize("strong", [True, False], ids=["strong", "weak"])
def test_nuts_passes_on_crossed_factors(strong):
    verdict = planted.grouped(*planted.PENICILLIN, strong).crosscheck()
    assert [layer.status for layer in verdict.layers.values()] == ["pass"] * 3, verdict
    assert "Intercept|sample[F]" in set(verdict.table["quantity"])


def test_only_the_same_groups_share_a_compiled_graph():
    tables = [TABLE, TABLE.assign(y=Y[::-1]), TABLE.assign(g=np.sort(G))]
    first, same, other = (Density(lz.fit("y ~ (1|g)", each).to_pymc()).graph for each in tables)
    assert first is same and first is not other


def test_the_prior_predictive_holds_the_effects():
    fit = lz.fit("y ~ (1|g)", TABLE, lz.Multilevel(scale=100, sd=1, sigma=0.5))
    drawn = fit.prior_predictive(50)
    prior = drawn["prior"]
    mean = prior["intercept"].values[..., None] + prior["group_effect"].values[..., G]
    noise = drawn["prior_predictive"]["y"].values - mean
    assert stats.kstest(noise.ravel(), stats.norm(0, 0.5).cdf).pvalue > 1e-5
