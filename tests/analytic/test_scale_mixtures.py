"""The Gibbs twins, against brute force, the sampling-free solution and published figures."""

from functools import partial

import numpy as np
import planted
import pytest
import tqdm
import zoo
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.linear_model import Lasso

import linzoo as lz
from linzoo.analytic.numerics import progress
from linzoo.analytic.numerics.maths import diagnostics
from linzoo.analytic.numerics.solvers.gibbs import budget, runner

NODES = np.arange(-36, 14, 0.4)


def half_cauchy(log_x, scale=1.0):
    return stats.halfcauchy.pdf(np.exp(log_x), scale=scale) * np.exp(log_x)


def local_mixture(density):
    """The density of β/(σ·shared scale), from the density of the log local scale."""
    logs, table = np.arange(-60, 60, 0.1), np.arange(-50, 50, 0.02)
    values = stats.norm.pdf(np.exp(table)[:, None], scale=np.exp(logs)) @ density(logs) * 0.1
    return lambda u: np.exp(np.interp(np.log(np.abs(u)), table, np.log(values + 1e-300)))


# Each prior as defined: the density of a standardised slope, the shared scales and their mass.
DEFINITIONS = {
    lz.Laplace(1.5): (stats.laplace.pdf, np.array([1 / 1.5]), np.ones(1)),
    lz.Laplace(2.0, scale_by_noise=False): (stats.laplace.pdf, np.array([1 / 2.0]), np.ones(1)),
    lz.Laplace(shape=2, rate=0.5): (
        stats.laplace.pdf,
        np.exp(NODES / 2),
        0.4 * stats.gamma.pdf(np.exp(-NODES), 2, scale=2) * np.exp(-NODES),
    ),
    lz.HierarchicalScale(4, 0.5): (
        local_mixture(lambda t: stats.invgamma.pdf(np.exp(2 * t), 2, scale=2) * 2 * np.exp(2 * t)),
        np.exp(NODES / 2),
        0.2 * half_cauchy(NODES / 2, 0.5),
    ),
    lz.Horseshoe(0.5): (
        local_mixture(half_cauchy),
        np.exp(NODES / 2),
        0.2 * half_cauchy(NODES / 2, 0.5),
    ),
}


@pytest.mark.parametrize("prior", DEFINITIONS, ids=repr)
@pytest.mark.parametrize("correlation", [0.7, 0.97])
def test_two_correlated_predictors_match_brute_force(prior, correlation):
    X, y = planted.regression(15, 2, np.random.default_rng(3), correlation)
    density, shared, mass = DEFINITIONS[prior]
    Z, z = (X - X.mean(axis=0)) / X.std(axis=0), y - y.mean()
    # Nodes even in log |β| resolve the spike at zero.
    logs = np.append(np.arange(-30, -3, 0.06), np.arange(-3, 2.5, 0.06))
    beta = np.append(-np.exp(logs), np.exp(logs))
    width = np.abs(beta) * np.tile(np.gradient(logs), 2)
    gram, pull = Z.T @ Z, Z.T @ z
    own = [gram[j, j] * beta**2 - 2 * pull[j] * beta for j in (0, 1)]
    squares = z @ z + own[0][:, None] + own[1] + 2 * gram[0, 1] * np.outer(beta, beta)
    joint = np.zeros_like(squares)
    for sigma in np.exp(np.arange(-1.5, 2.2, 0.15)):
        scales = shared[:, None] * (sigma if getattr(prior, "scale_by_noise", True) else 1.0)
        each = density(beta / scales) / scales * width
        likelihood = np.exp(-squares / (2 * sigma**2)) / (2 * np.pi * sigma**2) ** 7 / np.sqrt(15)
        joint += 0.3 * likelihood * ((each.T * mass) @ each)
    marginals = np.array([joint.sum(axis=1), joint.sum(axis=0)]) / joint.sum()
    mean = marginals @ beta
    sd = np.sqrt(marginals @ beta**2 - mean**2)

    fit = lz.fit_arrays(X, y, prior, tolerance=0.003)
    assert np.all(
        np.abs(fit.posterior.mean[1:] - mean / X.std(axis=0)) < zoo.Z * fit.posterior.mcse[1:]
    )
    assert np.all(np.abs(fit.posterior.sd[1:] - sd / X.std(axis=0)) < zoo.Z * sd_errors(fit))
    assert abs(fit.log_evidence - np.log(joint.sum())) < zoo.Z * fit.log_evidence_error


def each_component(fit):
    posterior = fit.posterior
    return posterior.location_and_scale(posterior.kept, np.arange(1, len(posterior.mean)))


def sd_errors(fit):
    posterior, (loc, scale) = fit.posterior, each_component(fit)
    second = (loc - posterior.mean[1:, None]) ** 2 + scale**2 / (1 - 2 / posterior.components.df)
    return diagnostics.standard_error(posterior.by_chain(second)) / (2 * posterior.sd[1:])


def orthogonal_data(n=40, d=8):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    X = np.linalg.qr(X - X.mean(axis=0))[0] * np.sqrt(n) * np.geomspace(0.5, 3, d)
    return X, 2 + X @ np.resize([1.5, 0, 0.2, 0], d) + rng.normal(size=n)


@pytest.mark.parametrize("prior", DEFINITIONS, ids=repr)
@pytest.mark.parametrize("d", [1, 8])
def test_gibbs_matches_the_sampling_free_solution(prior, d):
    fit = lz.fit_arrays(*orthogonal_data(d=d), prior, tolerance=0.005)
    exact, posterior = fit.sampling_free(), fit.posterior
    assert np.all(np.abs(posterior.mean[1:] - exact.mean) < zoo.Z * posterior.mcse[1:])
    assert np.all(np.abs(posterior.sd[1:] - exact.sd) < zoo.Z * sd_errors(fit))
    assert abs(fit.log_evidence - exact.log_evidence) < zoo.Z * fit.log_evidence_error
    loc, scale = each_component(fit)
    for level in (0.025, 0.5, 0.975):
        z = (exact.quantiles([level]) - loc) / scale
        below = special.stdtr(min(posterior.components.df, 1e9), z)
        assert np.all(
            np.abs(below.mean(axis=1) - level)
            < zoo.Z * diagnostics.standard_error(posterior.by_chain(below))
        )


def test_passes_between_factorisations_match_the_sampling_free_solution():
    fit = lz.fit_arrays(*orthogonal_data(n=150, d=80), lz.Horseshoe(), tolerance=0.02)
    exact, posterior = fit.sampling_free(), fit.posterior
    assert budget.Budget.of(posterior.problem, posterior.prior).period > 1
    misses = (posterior.mean[1:] - exact.mean) / posterior.mcse[1:]
    assert np.all(np.abs(misses) < zoo.Z)
    assert np.all(np.abs(posterior.sd[1:] - exact.sd) < zoo.Z * sd_errors(fit))


@pytest.mark.parametrize(
    "prior",
    [lz.Laplace(), lz.Laplace(0.5, scale_by_noise=False), lz.HierarchicalScale(), lz.Horseshoe()],
    ids=repr,
)
@pytest.mark.xdist_group("second")
def test_nuts_matches_the_sampling_free_solution(prior):
    fit = lz.fit_arrays(*orthogonal_data(d=10), prior)
    exact, beta = (
        fit.sampling_free(),
        fit.sample_nuts().posterior["beta"].to_numpy().transpose(2, 0, 1),
    )
    gaps = beta - exact.mean[:, None, None]
    series = [gaps, gaps**2 - exact.sd[:, None, None] ** 2]
    series += [(beta < exact.quantiles([level])[..., None]) - level for level in (0.1, 0.5, 0.9)]
    for values in series:
        assert np.all(np.abs(values.mean(axis=(1, 2))) < zoo.Z * diagnostics.standard_error(values))


def test_the_sampling_free_solution_refuses_correlated_columns():
    with pytest.raises(ValueError, match=r"orthogonal columns, but 'x\d' and 'x\d'"):
        zoo.fit(lz.Horseshoe).sampling_free()


@pytest.mark.parametrize("prior", [lz.Laplace(), lz.HierarchicalScale(), lz.Horseshoe()], ids=repr)
def test_reported_errors_are_honest(prior):
    X, y = zoo.data(40, 4)
    fits = [lz.fit_arrays(X, y, prior, seed=seed) for seed in range(50)]
    means, evidence = planted.scatter_over_error(fits)
    assert np.all(np.abs(np.log([*means, evidence])) < np.log(1.5))
    assert all(np.all(fit.posterior.mcse < 0.01 * fit.posterior.sd) for fit in fits)
    assert max(fit.log_evidence_error for fit in fits) < 0.05


@pytest.mark.parametrize("scaled", [True, False])
def test_the_error_of_sigma_is_honest(diabetes, scaled):
    prior = lz.Laplace(0.2, scale_by_noise=scaled)
    rows = [lz.fit_arrays(*diabetes, prior, seed=seed).summary().loc["sigma"] for seed in range(30)]
    means, errors = np.array([row[["mean", "mcse"]] for row in rows], dtype=float).T
    low, high = stats.chi2.ppf([stats.norm.sf(zoo.Z), stats.norm.cdf(zoo.Z)], len(rows) - 1)
    assert low < np.sum(((means - means.mean()) / errors) ** 2) < high


def test_park_and_casellas_diabetes_figures(diabetes):
    fit = lz.fit_arrays(*diabetes, lz.Laplace(rate=1.78, standardize=False), tolerance=0.002)
    logs = fit.posterior.by_chain(fit.posterior.components.log_shared[None])
    effective = diagnostics.effective_size(logs)[0]
    # Their figures have Monte Carlo error too. With the autocorrelation of their sampler, its
    # 10,000 sweeps are worth about 2,000 draws.
    for level, published in ((0.025, 0.139), (0.5, 0.279), (0.975, 0.486)):
        error = np.sqrt(level * (1 - level) * (1 / effective + 1 / 2000))
        assert abs(fit.marginal("penalty").cdf(published) - level) < zoo.Z * error
    best = [
        lz.fit_arrays(
            *diabetes, lz.Laplace("evidence", standardize=False), seed=seed
        ).fixed_prior.penalty
        for seed in range(8)
    ]
    assert abs(np.mean(best) - 0.237) < 0.0005 + stats.t.isf(1e-4, 7) * stats.sem(best)


def test_hierarchical_scale_tends_to_ridge():
    ridge = zoo.fit(lz.Ridge())
    near, far = (zoo.fit(lz.HierarchicalScale(df), tolerance=0.003) for df in (1e5, 2))
    gaps = [
        np.abs(fit.posterior.mean - ridge.posterior.mean) / fit.posterior.mcse
        for fit in (near, far)
    ]
    assert gaps[0].max() < zoo.Z < gaps[1].max()
    zoo.assert_same_evidence(near, ridge)


@pytest.mark.parametrize("kind", zoo.SIMULATED)
def test_wide_and_tall_algebra_agree(kind):
    """The same rows, halved in weight and doubled, have the same information in the tall route."""
    X, y = zoo.data(8, 10)
    prior = kind(a0=2, b0=1)
    wide = lz.fit_arrays(X, y, prior, counts=np.full(8, 2))
    tall = lz.fit_arrays(np.tile(X, (2, 1)), np.tile(y, 2), prior)
    assert not wide.posterior.components.tall and tall.posterior.components.tall
    zoo.assert_same_posterior(wide, tall)
    zoo.assert_same_evidence(wide, tall)
    assert wide.crosscheck(tall.draws()).passed


@pytest.mark.parametrize("shape", [(40, 6), (10, 25)])
@pytest.mark.parametrize("scaled", [True, False])
def test_the_mode_is_the_lasso_with_exact_zeros(shape, scaled):
    (X, y), penalty = zoo.data(*shape), 8.0 if shape[0] > shape[1] else 1.5
    fit = lz.fit_arrays(
        X, y, lz.Laplace(penalty, scale_by_noise=scaled, a0=1, b0=1), tolerance=0.05
    )
    unit, (n, d) = X.std(axis=0), shape
    theirs = Lasso(fit.classical_penalty / (2 * n), tol=1e-14, max_iter=10**6).fit(X / unit, y)
    assert_allclose(fit.mode, [theirs.intercept_, *(theirs.coef_ / unit)], rtol=1e-7, atol=0)
    assert 0 < np.count_nonzero(fit.mode[1:]) < d
    assert np.all(fit.posterior.mean != 0)
    # σ is at its own mode too.
    sigma = (fit.classical_penalty / (2 * penalty)) ** (1 if scaled else 0.5)
    squares = 2 + np.sum((y - theirs.predict(X / unit)) ** 2)
    slope = squares / sigma**2 + scaled * (penalty * np.abs(theirs.coef_).sum() / sigma - d)
    assert slope == pytest.approx(n + 4)


def test_each_scale_has_a_posterior():
    fit = lz.fit_arrays(*orthogonal_data(), lz.HierarchicalScale(df=1))
    scales = fit.scales()
    assert scales.loc["scale[x4]", "median"] > 3 * scales.loc["scale[x1]", "median"]
    assert fit.marginal("scale[x4]").median() == scales.loc["scale[x4]", "median"]
    with pytest.raises(ValueError, match="no scale for each slope"):
        zoo.fit(lz.Ridge).scales()


def test_a_run_that_hits_its_cap_says_so():
    with pytest.warns(lz.ConvergenceWarning, match=r"cap of 4,000 sweeps.*Monte Carlo error"):
        zoo.fit(lz.Laplace, tolerance=1e-4, max_sweeps=4000)
    with pytest.warns(lz.ConvergenceWarning, match="have not mixed"):
        zoo.fit(lz.Horseshoe, n=15, d=60, max_sweeps=100)


def test_the_cap_may_be_a_whole_float():
    with pytest.warns(lz.ConvergenceWarning, match="cap of 10,000 sweeps"):
        assert zoo.fit(lz.Laplace, tolerance=1e-4, max_sweeps=1e4).posterior.chains.sweeps == 10_000


@pytest.mark.parametrize("cap", [1000.5, np.inf, np.nan, "1000", True, 99])
def test_any_other_cap_is_refused(cap):
    with pytest.raises(ValueError, match="max_sweeps must be a whole number"):
        zoo.fit(lz.Laplace, max_sweeps=cap)


def test_a_long_run_can_show_its_progress(capsys, monkeypatch):
    monkeypatch.setattr(progress, "DELAY", 60)
    zoo.fit(lz.Laplace)
    assert "Gibbs" not in capsys.readouterr().err
    monkeypatch.setattr(tqdm, "tqdm", partial(tqdm.tqdm, mininterval=0))
    assert np.isfinite(zoo.fit(lz.Laplace, d=10, progress=True).log_evidence)
    shown = capsys.readouterr().err
    assert all(stage in shown for stage in ("Gibbs sweeps", "warming up", "solving", "Evidence"))


def test_how_the_work_is_cut_up_does_not_change_the_chains(monkeypatch):
    """Large problems run a few sweeps at a time, fewer than lie between two that are kept."""

    def chains():
        with pytest.warns(lz.ConvergenceWarning):
            return zoo.fit(lz.Horseshoe, tolerance=0.5, max_sweeps=400).posterior.chains

    monkeypatch.setattr(runner, "FEWEST_KEPT", 40)
    whole = chains()
    monkeypatch.setattr(budget, "BURST", 8 * budget.OVERHEAD)
    assert whole.log_shared.size < whole.sweeps / 8
    assert np.array_equal(whole.log_local, chains().log_local)


@pytest.mark.parametrize(
    "prior", [lz.Ridge(2.0, a0=2, b0=1), lz.Laplace(2.0), lz.Horseshoe()], ids=repr
)
def test_a_constant_column_keeps_its_prior(prior):
    X, y = zoo.data()
    with pytest.warns(lz.LinzooWarning, match="Constant.*'x3'"):
        fit = lz.fit_arrays(np.column_stack([X, np.full(20, 0.1)]), y, prior)
    zoo.assert_same_evidence(fit, lz.fit_arrays(X, y, prior))
    assert fit.marginal("x3").median() == pytest.approx(0, abs=1e-9)
    noise = fit.posterior.noise_variance
    expected = {"ridge": np.sqrt(noise / 2), "laplace": np.sqrt(2 * noise / 4), "horseshoe": np.inf}
    error = sd_errors(fit)[3] if prior.name == "laplace" else 1e-10
    assert fit.posterior.sd[4] == pytest.approx(expected[prior.name], abs=zoo.Z * error)
    assert np.isfinite(fit.predict(np.append(X[0], 0.1))).all(axis=None)


@pytest.mark.parametrize("noise", [1.0, 1e-5])
def test_copies_of_a_column_share_their_effect(noise):
    """The two means are equal by symmetry, though the effect sits in one column at a time."""
    X, y = zoo.data(100, 6)
    X[:, 1] = X[:, 0]
    posterior = lz.fit_arrays(X, 5 * X[:, 0] + noise * np.cos(y), lz.Horseshoe()).posterior
    assert (
        abs(posterior.mean[1] - posterior.mean[2])
        < zoo.Z * 2 * posterior.mcse[1]
        < 0.1 * posterior.sd[1]
    )


def test_an_effect_too_large_for_the_sampler_is_refused_with_a_cure_that_works():
    rng = np.random.default_rng(0)
    X, prior = rng.normal(size=(20, 30)), lz.Horseshoe(a0=1, b0=1)
    y = 1e8 * X[:, 0] + rng.normal(size=20)
    with pytest.raises(ValueError, match="Subtract most of their effect"):
        lz.fit_arrays(X, y, prior, tolerance=0.2)
    cured = lz.fit_arrays(X, y - (1e8 - 10) * X[:, 0], prior, tolerance=0.2).summary().loc["x0"]
    assert abs(cured["mean"] - 10) < 4 * cured["sd"]
