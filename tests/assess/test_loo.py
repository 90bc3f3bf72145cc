import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zoo
from numpy.testing import assert_allclose
from scipy import integrate, stats
from sklearn.linear_model import RidgeCV

import linzoo as lz
from linzoo.analytic.numerics.loo import psis
from linzoo.analytic.numerics.loo.reweighting import leave_one_out

FIXED = [
    lz.Reference(),
    zoo.N0,
    lz.Ridge(2.0, standardize=False),
    lz.Ridge(standardize=False),
    lz.IndependentNormal(0, 3, sigma=1.2),
    lz.IndependentNormal(0, 3, stats.halfcauchy()),
]


def refits(X, y, prior, weights, **options):
    fits = [
        lz.fit_arrays(
            np.delete(X, i, 0), np.delete(y, i), prior, weights=np.delete(weights, i), **options
        )
        for i in range(len(y))
    ]
    whole = lz.fit_arrays(X, y, prior, weights=weights, **options)
    return (
        whole,
        fits,
        np.array(
            [whole.posterior.log_normaliser[0] - fit.posterior.log_normaliser[0] for fit in fits]
        ),
    )


@pytest.mark.parametrize("prior", FIXED, ids=repr)
@pytest.mark.parametrize("case", ["plain", "outlier", "wide"])
def test_loo_equals_refits(prior, case):
    X, y = zoo.data(*((7, 12) if case == "wide" else (14, 3)))
    if case == "wide" and isinstance(prior, lz.Reference):
        X = X[:, :3]
    y[3] += 500 * (case == "outlier")
    weights = np.linspace(0.5, 2, len(y))
    whole, fits, expected = refits(X, y, prior, weights)
    result = whole.loo()
    assert_allclose(result.elpd_i, expected, atol=1e-6, rtol=1e-10)
    assert result.elpd == pytest.approx(expected.sum()) and result.mcse == 0
    for i in (0, 5):
        prob = abs(2 * result.pit[i] - 1)
        if prob < 0.9999:
            bounds = fits[i].predict(X[i], prob, weights=weights[i]).iloc[0]
            assert bounds["upper" if result.pit[i] > 0.5 else "lower"] == pytest.approx(
                y[i], abs=1e-5
            )


def test_loo_holds_the_g_prior_fixed():
    """Given g, the prior is an NIG whose precision comes from all the rows."""
    X, y = zoo.data(10, 2)
    precision = np.zeros((3, 3))
    precision[1:, 1:] = np.cov(X.T, bias=True) * 10

    def evidences(t):
        prior = lz.NIG(0, precision / np.exp(t))
        fits = [lz.fit_arrays(X[k:], y[k:], prior) for k in (0, 1)]
        return np.exp([fit.log_evidence + t + 20 for fit in fits]) * stats.invgamma.pdf(
            np.exp(t), 0.5, scale=5
        )

    whole, without = integrate.quad_vec(evidences, -4, 24, epsrel=1e-9)[0]
    assert lz.fit_arrays(X, y, lz.GPrior()).loo().elpd_i[0] == pytest.approx(
        np.log(whole / without), abs=1e-6
    )


@pytest.mark.parametrize(
    "prior",
    [
        lz.Laplace(1.0, standardize=False),
        lz.Laplace(1.0, scale_by_noise=False, standardize=False),
        lz.Horseshoe(standardize=False),
    ],
    ids=repr,
)
def test_simulated_loo_matches_refits(prior):
    X, y = zoo.data(16, 3)
    whole, fits, _ = refits(X, y, prior, np.ones(16))
    some = [fit.posterior.components.spaced(2000) for fit in fits]
    expected, variance = 0.0, 0.0
    for i, (fit, components) in enumerate(zip(fits, some, strict=True)):
        problem, row = fit.posterior.problem, np.append(1, X[i])[None]
        loc, unit = components.project(problem.lift.pull(row))
        scale = np.sqrt((1 + 1 / 15 + unit[0]) * components.scale_squared)
        density = stats.t.pdf(y[i], components.df, loc[0] + problem.base[0], scale)
        expected += np.log(density.mean())
        variance += density.reshape(20, -1).mean(axis=1).var(ddof=1) / 20 / density.mean() ** 2
    result = whole.loo()
    assert 0 < result.mcse < 0.1
    assert abs(result.elpd - expected) < zoo.Z * np.sqrt(variance + result.mcse**2)


def test_smoothing_agrees_with_arviz():
    log_ratios = np.random.default_rng(0).normal(size=(3, 2000)) * np.array([[0.3], [1], [3]])
    weights, shape = psis.smooth(log_ratios)
    theirs, their_shape = xr.DataArray(-log_ratios, dims=["row", "draw"]).azstats.psislw(
        dim="draw", r_eff=1.0
    )
    assert_allclose(shape, their_shape, atol=0.01)
    assert_allclose(weights, np.exp(theirs), rtol=0.03)


def test_rows_that_matter_too_much_are_reported():
    X, y = zoo.data(12, 30)
    y[0] += 40
    with pytest.warns(lz.ConvergenceWarning, match="Pareto k"):
        assert lz.fit_arrays(X, y, lz.Horseshoe(a0=2, b0=1), tolerance=0.05).loo().warning


def test_the_most_influential_row_is_found_by_its_label():
    X, y = zoo.data(40)
    X[7], y[7] = X.max(axis=0) * 2, -20
    labels = [f"row {k}" for k in range(40)]
    result = lz.fit_arrays(pd.DataFrame(X, labels), pd.Series(y, labels)).loo()
    assert result.influential(3).index[0] == "row 7"
    assert "elpd_loo" in str(result)


def test_a_row_alone_in_its_level_cannot_be_predicted():
    table = pd.DataFrame({"y": zoo.D_Y, "g": list("aaaaba")})
    with pytest.raises(lz.NoPosteriorError, match="Row 4"):
        lz.fit("y ~ g", table).loo()
    assert np.isfinite(lz.fit("y ~ g", table, lz.Ridge()).loo().elpd)


def test_arviz_reads_the_draws_and_the_score():
    fit = zoo.fit(lz.Ridge, n=60, weights=np.linspace(1, 2, 60))
    idata, exact = fit.draws(predictive=True), fit.loo()
    sampled = az.loo(idata, pointwise=True)
    assert abs(sampled.elpd - exact.elpd) < zoo.Z * np.sqrt(exact.p / 4000) * 3
    assert sampled.p == pytest.approx(exact.p, rel=0.1)
    assert set(az.compare({"exact": exact, "sampled": sampled}).index) == {"exact", "sampled"}
    assert "beta[x0]" in az.summary(idata).index
    assert "figure" in az.plot_ppc_dist(idata).viz and "figure" in az.plot_loo_pit(idata).viz


@pytest.mark.parametrize("shape", [(25, 4), (8, 12)])
def test_the_penalty_curve_equals_separate_fits(shape):
    X, y = zoo.data(*shape)
    curve = lz.fit_arrays(X, y, lz.Ridge()).penalty_curve([0.1, 3, 50])
    fits = [lz.fit_arrays(X, y, lz.Ridge(penalty)) for penalty in curve.index]
    assert_allclose(
        curve[["log_evidence", "elpd_loo"]], [[f.log_evidence, f.loo().elpd] for f in fits]
    )
    theirs = RidgeCV(alphas=curve.index.to_numpy(), store_cv_results=True).fit(X / X.std(axis=0), y)
    assert_allclose(curve["loo_mse"], theirs.cv_results_.mean(axis=0))


@pytest.mark.parametrize("case", ["one spare row", "repeated wide row", "outlier in a tight fit"])
def test_a_row_that_holds_all_the_misfit(case):
    X, y = zoo.data(*{"one spare row": (10, 8), "repeated wide row": (12, 30)}.get(case, (20, 1)))
    priors = [lz.Ridge(standardize=False), lz.IndependentNormal(0, 3, stats.halfnorm())]
    if case == "repeated wide row":
        X[1] = X[0]
    if case == "outlier in a tight fit":
        y = 2 * X[:, 0] + 1e-6 * y + 100 * (np.arange(20) == 5)
        priors.append(lz.Reference())
    for prior in priors:
        whole, _, expected = refits(X, y, prior, np.ones(len(y)))
        assert_allclose(whole.loo().elpd_i, expected, atol=1e-6)


def test_rows_that_fit_exactly_cannot_predict_the_last():
    y = 2 * zoo.D_X + 100 * (np.arange(6) == 4)
    for prior in (lz.Reference(), lz.Ridge(), lz.IndependentNormal(0, 10)):
        with pytest.raises(lz.NoPosteriorError, match="Without row 4"):
            lz.fit_arrays(zoo.D_X, y, prior).loo()


@pytest.mark.parametrize("shift", [-30.0, 30.0, 1e4])
def test_the_normal_score_keeps_its_digits_in_both_tails(shift):
    X, y = zoo.data(400, 2)
    y[0] += shift
    others = lz.fit_arrays(X[1:], y[1:])
    predicted, df = others.predictive(X[:1]), others.posterior.df
    z = (y[0] - predicted.mean[0]) / (predicted.sd[0] * np.sqrt(1 - 2 / df))
    height = stats.t.logpdf(z, df)
    area = integrate.quad(lambda u: np.exp(stats.t.logpdf(z * u, df) - height), 1, 3)[0]
    result = leave_one_out(lz.fit_arrays(X, y).posterior, X, y, None, None)
    assert np.sign(result.score[0]) == np.sign(shift)
    assert stats.norm.logsf(abs(result.score[0])) == pytest.approx(height + np.log(abs(z) * area))
