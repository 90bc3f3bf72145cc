import threading
import tracemalloc
from dataclasses import replace

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zoo
from numpy.testing import assert_allclose
from scipy import integrate, linalg, special, stats
from sklearn.linear_model import RidgeCV

import linzoo as lz
from linzoo.analytic.numerics import parallel
from linzoo.analytic.numerics.loo import reruns, reweighting, shortcut, simulated
from linzoo.analytic.numerics.loo.leave_one_out import leave_one_out
from linzoo.analytic.numerics.maths import psis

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
    everything = [fit.posterior.kept for fit in fits]
    some = [each.take(np.linspace(0, len(each) - 1, 2000).astype(int)) for each in everything]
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


def test_a_rough_row_is_refitted_though_its_pareto_k_passes():
    """Two rows are nearly equal. Importance sampling gives one of them a score 0.25 too high."""
    rng = np.random.default_rng(21)
    X = rng.normal(size=(7, 6))
    X[1] = X[0] + 1e-10 * X[1]
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), 1.5 * X[:, 0] + rng.normal(size=7)
    prior, others = lz.Horseshoe(standardize=False), np.arange(7) != 1
    whole, rest = lz.fit_arrays(X, y, prior), lz.fit_arrays(X[others], y[others], prior)
    result = whole.loo()
    assert result.pointwise["refitted"].iloc[1]
    error = np.linalg.norm([whole.log_evidence_error, rest.log_evidence_error, result.mcse])
    assert abs(result.elpd_i[1] - whole.log_evidence + rest.log_evidence) < zoo.Z * error


def test_smoothing_agrees_with_arviz():
    log_ratios = np.random.default_rng(0).normal(size=(3, 2000)) * np.array([[0.3], [1], [3]])
    weights, shape = psis.smooth(log_ratios)
    theirs, their_shape = xr.DataArray(-log_ratios, dims=["row", "draw"]).azstats.psislw(
        dim="draw", r_eff=1.0
    )
    assert_allclose(shape, their_shape, atol=0.01)
    assert_allclose(weights, np.exp(theirs), rtol=0.03)


def test_the_bound_on_refits_is_reported(monkeypatch):
    X, y = zoo.data(12, 30)
    y[0] += 400
    fit = lz.fit_arrays(X, y, lz.Horseshoe(a0=2, b0=1), tolerance=0.1)
    assert fit.loo().pointwise["refitted"][0]
    monkeypatch.setattr(reruns, "MAX_REFITS", 0)
    with pytest.warns(lz.ConvergenceWarning, match="bound on refits allowed 0.*Pareto k"):
        result = fit.loo()
    assert result.warning and result.pareto_k[0] > 0.7


def test_each_row_takes_the_sweeps_that_the_tolerance_needs(monkeypatch):
    X, y = zoo.data(300, 10)
    y[0] += 12
    fit = lz.fit_arrays(X, y, lz.Horseshoe(), tolerance=0.005)
    monkeypatch.setattr(simulated, "MOST_FIRST_COMPONENTS", 64)
    grown = fit.loo()
    monkeypatch.setattr(simulated, "MOST_FIRST_COMPONENTS", 10**6)
    monkeypatch.setattr(simulated, "FIRST_NUMBERS", 10**9)
    full = fit.loo()
    assert grown.n_samples > 64
    assert_allclose(grown.elpd_i, full.elpd_i, atol=zoo.Z * 0.005, rtol=0)


def test_the_reported_error_is_the_scatter_over_seeds():
    X, y = zoo.data(60, 6)
    results = [lz.fit_arrays(X, y, lz.Laplace(), seed=seed).loo() for seed in range(40)]
    reported = np.sqrt(np.mean([each.mcse**2 for each in results]))
    scatter = np.std([each.elpd for each in results], ddof=1)
    assert abs(np.log(scatter / reported)) < zoo.Z / np.sqrt(2 * 39)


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


def nearly_low_rank():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8, 2)) @ rng.normal(size=(2, 6)) + 1e-5 * rng.normal(size=(8, 6))
    return X, X[:, 0] + rng.normal(size=8), np.array([2, 2, 2, 1, 2, 1, 1, 1])


def test_an_exact_fit_through_weak_directions_is_seen():
    X, y, counts = nearly_low_rank()
    with pytest.raises(lz.NoPosteriorError, match="Without row 3"):
        lz.fit_arrays(X, y, lz.Ridge(), counts=counts).loo()


def test_a_close_fit_through_weak_directions_is_seen():
    X, y, _ = nearly_low_rank()
    rows = np.repeat(np.arange(8), [3] * 7 + [1])
    X, y = X[rows], y[rows] + 1e-6 * np.random.default_rng(1).normal(size=len(rows))
    prior = lz.Ridge(standardize=False)
    whole, others = (lz.fit_arrays(X[:n], y[:n], prior) for n in (22, 21))
    expected = whole.log_evidence - others.log_evidence
    assert np.asarray(whole.loo().elpd_i)[-1] == pytest.approx(expected, abs=1e-3)


def test_a_row_that_moves_the_mass_off_the_grid_needs_no_refit():
    rng = np.random.default_rng(0)
    X, prior = rng.normal(size=(200, 195)), lz.IndependentNormal(0, 1, a0=2, b0=1)
    y = X[:, 0] + rng.normal(size=200)
    fit = lz.fit_arrays(X, y, prior)
    found = fit.loo()
    assert not found.pointwise["refitted"].any()
    row = np.argmin(np.asarray(found.elpd_i))
    others = lz.fit_arrays(np.delete(X, row, 0), np.delete(y, row), prior)
    expected = fit.log_evidence - others.log_evidence
    assert np.asarray(found.elpd_i)[row] == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(("gap", "copies"), [(1, 2.5), (1e-6, 3.5)])
def test_nearly_square_data_are_seldom_copied(gap, copies, monkeypatch):
    monkeypatch.setattr(parallel, "cores", lambda: 1)
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1200, 600)), rng.normal(size=1200)
    X[:, 1] = X[:, 0] + gap * X[:, 1]
    fit = lz.fit_arrays(X, y, lz.Ridge(1))
    tracemalloc.start()
    fit.loo()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < copies * X.nbytes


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


# Where the code goes, as (row, column) of [X y].
CODED = {
    "in X": [(0, 1)],
    "in y": [(0, -1)],
    "in X and y": [(0, 1), (0, -1)],
    "across a row": [(0, 0), (0, 1)],
    "in a few rows": [(0, 0), (0, 1), (1, 0), (2, -1)],
    "in two columns": [(0, 0), (0, 1), (1, 0)],
}


def coded(n, d, where, code):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    table = np.column_stack([X, X[:, 0] + 2 * X[:, 1] + rng.normal(size=n)])
    for cell in CODED[where]:
        table[cell] = code
    return table[:, :-1].copy(), table[:, -1].copy()


def without(row, X, y, prior, weights, counts):
    """A fit to the other rows, under the prior that all the rows standardised."""
    if getattr(prior, "standardize", False):
        mass = weights * counts
        centred = X - np.average(X, axis=0, weights=mass)
        X, prior = X / np.sqrt(mass @ centred**2 / counts.sum()), replace(prior, standardize=False)
    fewer = counts - (np.arange(len(y)) == row)
    return lz.fit_arrays(X, y, prior, weights=weights, counts=fewer), X[row]


@pytest.mark.parametrize("prior", [*FIXED[:5], lz.Ridge(2.0), lz.Ridge()], ids=repr)
@pytest.mark.parametrize("where", CODED)
@pytest.mark.parametrize("code", [1e3, 1e7, 1e12])
@pytest.mark.parametrize("shape", [(200, 3), (7, 12)])
def test_rows_with_missing_value_codes(prior, where, code, shape, monkeypatch):
    if shape[0] < shape[1] and isinstance(prior, lz.Reference):
        shape = (8, 3)
    X, y = coded(*shape, where, code)
    weights, counts = np.linspace(0.5, 2, len(y)), np.ones(len(y), dtype=int)
    counts[10::3] = 2
    fit = lz.fit_arrays(X, y, prior, weights=weights, counts=counts)
    found = fit.loo().pointwise
    # Only the leading digits of the fits below are read, so they need not hold to their sds.
    monkeypatch.setattr("linzoo.analytic.numerics.posterior.blurring.JITTERS", 0)
    for row in (0, 1, 4):
        others, x = without(row, X, y, prior, weights, counts)
        expected = fit.posterior.log_normaliser[0] - others.posterior.log_normaliser[0]
        # A fit that holds the code, as the two evidences do, loses that many of its digits.
        rounding = 1e-6 + 50 * code * np.finfo(float).eps
        assert found["elpd"][row] == pytest.approx(expected, abs=rounding, rel=rounding / 5)
        line = fit.predictive(X[row : row + 1])
        moved = abs(np.append(1, x) @ others.posterior.centre - line.mean[0])
        if shape[0] > 100:
            # Influence is in units of the t scale, which is a little below the sd.
            influence = moved / np.sqrt(line.parameter_variance[0])
            assert found["influence"][row] == pytest.approx(influence, rel=0.01, abs=0.01)


@pytest.mark.parametrize("code", [1e5, 1e12, 1e30])
def test_a_coded_row_stands_out_everywhere(code):
    X, y = coded(200, 3, "in X", code)
    fit, others = lz.fit_arrays(X, y), lz.fit_arrays(X[1:], y[1:])
    result, predicted, df = fit.loo(), others.predictive(X[:1]), others.posterior.df
    z = (y[0] - predicted.mean[0]) / (predicted.sd[0] * np.sqrt(1 - 2 / df))
    assert_allclose(result.pit[0], stats.t.cdf(z, df), rtol=1e-6)
    assert result.influential(1).index[0] == 0
    assert list(np.flatnonzero(result.pointwise["refitted"])) == [0]
    fitted = sum(fit.predictive(X[i : i + 1]).logpdf(y[i]) for i in range(200))
    assert result.p == pytest.approx(fitted - result.elpd)
    with pytest.warns(lz.LinzooWarning, match="no evidence for"):
        assert lz.compare({"coded": fit})["elpd_loo"]["coded"] == pytest.approx(result.elpd)


def test_a_code_that_hides_a_mode_far_beyond_the_grid():
    """With many columns the grid is narrow, and the other rows want a penalty 1e14 times less."""
    X, y = coded(3000, 30, "in X", 1e9)
    ones = np.ones(len(y))
    fit, (others, _) = lz.fit_arrays(X, y, lz.Ridge()), without(0, X, y, lz.Ridge(), ones, ones)
    assert fit.loo().elpd_i[0] == pytest.approx(fit.log_evidence - others.log_evidence)


@pytest.mark.parametrize("code", [3.0, 1e12])
@pytest.mark.parametrize("g_prior", [False, True])
def test_a_refit_keeps_what_the_prior_took_from_all_the_rows(code, g_prior):
    """The spreads, the g-prior's shape, and the means at which the intercept's prior stands."""
    X, y = coded(30, 2, "in X", code)
    y[0] = 1e6
    level = {"intercept_mean": 1, "intercept_precision": 0.3}
    prior = lz.GPrior("n", **level) if g_prior else lz.Ridge(2.0, **level)
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    precision = linalg.block_diag(0.3, Z.T @ Z / 30 if g_prior else 2 * np.eye(2))
    others = lz.fit_arrays(Z[1:], y[1:], lz.NIG([1, 0, 0], precision))
    found = lz.fit_arrays(X, y, prior).loo().pointwise
    assert found["refitted"][0]
    assert found["elpd"][0] == pytest.approx(others.predictive(Z[:1]).logpdf(y[:1]))


@pytest.mark.parametrize("where", ["in X", "in y", "in two columns"])
@pytest.mark.parametrize("shape", [(40, 3), (7, 12)])
def test_the_penalty_curve_of_coded_rows(where, shape):
    X, y = coded(*shape, where, 1e9)
    curve = lz.fit_arrays(X, y, lz.Ridge(standardize=False)).penalty_curve([0.1, 50])
    for penalty, row in curve.iterrows():
        _, fits, expected = refits(X, y, lz.Ridge(penalty, standardize=False), np.ones(len(y)))
        errors = [y[i] - np.append(1, X[i]) @ fit.posterior.centre for i, fit in enumerate(fits)]
        assert row["elpd_loo"] == pytest.approx(expected.sum(), abs=1e-3)
        assert row["loo_mse"] == pytest.approx(np.mean(np.square(errors)), rel=1e-4)


def student_t_prior_by_grid(X, y):
    """Row 0's held-out log density and score under HierarchicalScale(), for two columns."""
    t, shared = np.arange(-30, 80, 0.4), np.arange(-40, 80, 0.4)
    local = stats.invgamma.pdf(np.exp(t[:, None] - shared), 1.5, scale=1.5)
    local *= np.exp(t[:, None] - shared)
    prior = local * special.expit(shared) * np.exp(-shared / 2) @ local.T
    Z, gaps = (X - X[1:].mean(axis=0)) / X.std(axis=0), y - y[1:].mean()
    variances = np.exp(np.stack(np.meshgrid(t, t, indexing="ij"), axis=-1))
    precision = Z[1:].T @ Z[1:] + np.eye(2) / variances[..., None]
    inverse, pull, df = np.linalg.inv(precision), gaps[1:] @ Z[1:], len(y) - 2
    misfit = gaps[1:] @ gaps[1:] - inverse @ pull @ pull
    log_det = np.linalg.slogdet(precision)[1] + np.log(variances).sum(axis=-1)
    weights = special.softmax(np.log(prior + 1e-300) - (log_det + df * np.log(misfit)) / 2)
    scale = np.sqrt(misfit / df * (1 + 1 / (df + 1) + inverse @ Z[0] @ Z[0]))
    z = (gaps[0] - inverse @ pull @ Z[0]) / scale
    log_density = special.logsumexp(stats.t.logpdf(z, df) - np.log(scale), b=weights)
    return log_density, special.ndtri(np.sum(weights * stats.t.cdf(z, df)))


@pytest.mark.parametrize("where", ["in X", "in y", "in X and y"])
@pytest.mark.parametrize("code", [1e3, 1e12])
def test_coded_rows_under_a_gibbs_twin(where, code):
    X, y = coded(200, 2, where, code)
    result = lz.fit_arrays(X, y, lz.HierarchicalScale()).loo()
    log_density, score = student_t_prior_by_grid(X, y)
    row = result.pointwise.loc[0]
    assert abs(row["elpd"] - log_density) < zoo.Z * result.mcse < 0.2
    if where == "in y":
        assert row["score"] > 30
    else:
        # A score moves by less than the log of its tail, whose error is about the density's.
        assert row["score"] == pytest.approx(score, abs=zoo.Z * max(result.mcse, 0.01))


def test_a_gibbs_score_counts_sweeps_whose_weights_underflow():
    """σ is a point in each sweep here, so the tail comes from the few with a huge σ."""
    X, y = coded(60, 2, "in y", 1e9)
    row = lz.fit_arrays(X, y, lz.Laplace(1.0, scale_by_noise=False)).loo().pointwise.loc[0]
    # Far out, a t tail is its density times the distance over the degrees of freedom.
    assert stats.norm.logsf(row["score"]) == pytest.approx(row["elpd"] + np.log(1e9 / 58), abs=0.5)


def test_a_few_refits_are_not_spent_on_many_unreliable_rows(monkeypatch):
    fit = lz.fit_arrays(*zoo.data(20, 80), lz.Horseshoe(), tolerance=0.1)
    monkeypatch.setattr(reruns, "REFIT_WORK", 1.5 * reruns._work(fit.posterior))
    monkeypatch.setattr("linzoo.analytic.numerics.loo.refits.REFIT_WORK", reruns.REFIT_WORK)
    with pytest.warns(lz.ConvergenceWarning, match="bound on refits allowed 0"):
        assert np.count_nonzero(fit.loo().pareto_k > 0.7) > 2


@pytest.mark.parametrize("progress", [True, False])
def test_a_gibbs_twin_shows_a_bar_as_its_fit_does(progress, capsys):
    lz.fit_arrays(*zoo.data(30, 2), lz.Horseshoe(), tolerance=0.1, progress=progress).loo()
    assert ("Rows left out" in capsys.readouterr().err) == progress


def test_costly_blocks_stay_in_the_thread_that_hears_ctrl_c(monkeypatch):
    fit = lz.fit_arrays(*zoo.data(700, 80), lz.Laplace(1.0), tolerance=0.1)
    threads = []

    def hold_out(*arguments):
        threads.append(threading.current_thread())
        return shortcut.hold_out(*arguments)

    monkeypatch.setattr(reweighting, "hold_out", hold_out)
    fit.loo()
    assert len(threads) > 1 and set(threads) == {threading.main_thread()}
