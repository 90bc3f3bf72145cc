import numpy as np
import planted
import pymc as pm
import pytest
import zoo
from scipy import special

import linzoo as lz
from linzoo.mcmc.density import Density
from linzoo.mcmc.evidence import evidence_at, points_of
from linzoo.mcmc.traces import Trace


@pytest.mark.parametrize("prior", [lz.Reference(), zoo.N0, lz.NIG(0, 1e-4, 0.1, 0.1)], ids=repr)
def test_the_error_bars_cover_on_autocorrelated_draws(prior):
    fit = zoo.fit(prior, n=15)
    model, rng, X = fit.to_pymc(), np.random.default_rng(0), fit.rows().X
    # One density serves every run, and its transforms are tested in the first.
    results, unit, density = [], planted.variance_unit(model), Density(model)
    for seed in range(40):
        trace = planted.sticky(fit, rng, stay=0.5)
        free = {
            "relative": trace["sigma"] ** 2 / unit,
            "beta": trace["beta"],
            "offset": trace["intercept"] + trace["beta"] @ X.mean(axis=0) - fit.rows().y.mean(),
            "coefficients": np.dstack([trace["intercept"], trace["beta"]]),
        }
        results.append(evidence_at(density, points_of(density, Trace(free)), seed, seed > 0))
    estimates, errors = np.array(results).T
    gaps = (estimates - fit.posterior.log_normaliser[0]) / errors
    assert 1 / 1.5 < np.sqrt(np.mean(gaps**2)) < 1.5
    assert errors.max() < 0.03 / 2


def test_an_ordinary_sample_of_transformed_variables():
    """A simplex, an interval and a bound that depends on another variable, from one chain."""
    with pm.Model() as model:
        pm.Multinomial("counts", 10, pm.Dirichlet("shares", np.ones(3)), observed=[2, 3, 5])
        rate = pm.Beta("rate", 2, 3)
        pm.Binomial("successes", 12, rate, observed=4)
        pm.Uniform("below", 0, rate)
        idata = pm.sample(4000, chains=1, random_seed=1, progressbar=False)
    exact = -np.log(66) + np.log(special.comb(12, 4)) + special.betaln(6, 11) - special.betaln(2, 3)
    estimate, error = lz.bridge_evidence(model, idata)
    assert abs(estimate - exact) < zoo.Z * error < 0.05

    with pytest.raises(ValueError, match="no variable 'rate'"):
        lz.bridge_evidence(model, idata.posterior.to_dataset().drop_vars("rate"))
    with pytest.raises(ValueError, match="outside the model's support"):
        lz.bridge_evidence(model, idata.posterior.to_dataset().assign(rate=lambda d: d["rate"] + 1))
    with pytest.raises(ValueError, match="at least 100 draws"):
        lz.bridge_evidence(model, idata.isel(draw=slice(30)))


def test_a_chain_of_the_wrong_width_is_reported():
    with pm.Model() as model:
        pm.Normal("x")
    draws = np.random.default_rng(0).normal(size=(4, 1000)) * [[3], [1], [1], [1]]
    with pytest.warns(lz.ConvergenceWarning, match="R-hat is 1.1"):
        lz.bridge_evidence(model, {"x": draws})


def test_a_value_that_never_moves_is_refused():
    with pm.Model() as model:
        pm.Normal("x")
    with pytest.raises(ValueError, match="'x' never moves"):
        lz.bridge_evidence(model, {"x": np.ones((4, 100))})


def test_smc_agrees_with_the_closed_form():
    fit = lz.fit_arrays(zoo.D_X, zoo.D_Y, zoo.N0)
    idata = pm.sample_smc(
        1000,
        model=fit.to_pymc(),
        chains=8,
        cores=1,
        random_seed=0,
        progressbar=False,
        compute_convergence_checks=False,
    )
    estimates = planted.smc_evidences(idata)
    # The error comes from eight chains, so the limit is a t quantile.
    assert abs(estimates.mean() - fit.log_evidence) < special.stdtrit(7, 1 - 1e-4) * estimates.std(
        ddof=1
    ) / np.sqrt(8)
