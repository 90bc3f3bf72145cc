"""What is written once on the mixture, for every pair."""

import numpy as np
import pytest
import zoo
from numpy.testing import assert_allclose
from scipy import integrate, signal, special

import linzoo as lz
from linzoo.analytic.numerics.maths import diagnostics, student
from linzoo.analytic.numerics.summary import summarise


@zoo.every_variant
def test_marginals_are_distributions(kind):
    fit = zoo.fit(kind)
    for name, row in fit.summary().iterrows():
        marginal = fit.marginal(name)
        if row["sd"] == 0:
            continue
        # A learned scale is known through draws, which tie where a move was rejected.
        drawn = fit.posterior.tolerance and name in fit.posterior.hyperparameters
        assert_allclose(
            marginal.cdf(row[["lower", "median", "upper"]].to_numpy()),
            [0.025, 0.5, 0.975],
            atol=4 / len(fit.posterior.weights) if drawn else 1e-8,
        )
        assert_allclose([marginal.mean(), marginal.std()], row[["mean", "sd"]], rtol=1e-7)
        if not drawn:
            grid = marginal.ppf([0.3, 0.35])
            assert integrate.fixed_quad(marginal.pdf, *grid, n=12)[0] == pytest.approx(
                0.05, abs=1e-6
            )


@zoo.every_variant
def test_draws_follow_the_moments_and_the_predictive(kind):
    fit, new = zoo.fit(kind), zoo.data(3, seed=1)[0]
    posterior, predictive, count = fit.posterior, fit.predictive(new), 20_000
    theta, values = (
        posterior.coefficients(posterior.draw(count, np.random.default_rng(1))),
        predictive.rvs(count, 2),
    )
    for draws, mean, cov in (
        (theta, posterior.mean, posterior.cov),
        (values, predictive.mean, predictive.cov),
    ):
        gaps = draws - mean
        for series in (gaps, (gaps[:, :, None] * gaps[:, None, :] - cov).reshape(count, -1)):
            assert np.all(np.abs(series.mean(axis=0)) < zoo.Z * series.std(axis=0) / np.sqrt(count))
    table = fit.predict(new, prob=0.8)
    assert_allclose(table["sd"] ** 2, predictive.noise_variance + predictive.parameter_variance)
    for column, level in (("lower", 0.1), ("upper", 0.9)):
        assert np.all(
            np.abs((values < table[column].to_numpy()).mean(axis=0) - level)
            < zoo.Z * 0.3 / np.sqrt(count)
        )


@pytest.mark.parametrize(
    "prior",
    [lz.Ridge(standardize=False), lz.IndependentNormal(0, 2), lz.Horseshoe(standardize=False)],
    ids=repr,
)
def test_the_predictive_density_is_a_ratio_of_evidences(prior):
    X, y = zoo.data(22)
    part, whole = (lz.fit_arrays(X[:n], y[:n], prior) for n in (20, 22))
    error = np.hypot(part.log_evidence_error, whole.log_evidence_error)
    gap = part.predictive(X[20:]).logpdf(y[20:]) - (whole.log_evidence - part.log_evidence)
    assert abs(gap) <= 1e-7 + zoo.Z * np.sqrt(2) * error


@zoo.every_pair
def test_logpdf_of_one_coefficient_is_its_marginal(kind):
    X, y = zoo.data(d=1)
    fit = lz.fit_arrays(X, y, kind.suited_to(summarise(X, y), False), intercept=False)
    points = fit.marginal("x0").ppf([0.01, 0.4, 0.9])
    assert_allclose(
        np.exp(fit.posterior.logpdf(points[:, None])), fit.marginal("x0").pdf(points), rtol=1e-7
    )


@pytest.mark.parametrize("df", [4.0, 11.5, 1e6, np.inf])
def test_the_table_matches_scipy(df):
    z = np.append(np.linspace(-12, 12, 4001), [-1e300, -1e4, 1e4, 1e300])
    rows, one = np.zeros(len(z), dtype=np.intp), np.ones((1, 1))
    cdf, _ = student.mixture_cdf_and_pdf(z, rows, 0 * one, one, np.ones(1), df, table=True)
    assert np.abs(cdf - special.stdtr(min(df, 1e300), z)).max() < 1e-10


@pytest.mark.parametrize("df", [0.7, 5.0, np.inf])
def test_quantiles_of_awkward_mixtures(df):
    rng = np.random.default_rng(0)
    loc, scale = (
        rng.normal(size=(300, 80)) * rng.choice([0, 1, 100], (300, 1)),
        np.exp(4 * rng.normal(size=(300, 80))),
    )
    weights, levels = rng.dirichlet(np.full(80, 0.2)), np.array([1e-6, 0.025, 0.5, 0.975])
    quantiles = student.mixture_quantiles(levels, loc, scale, weights, df)[0]
    reached = student.cdf((quantiles[..., None] - loc[:, None]) / scale[:, None], df) @ weights
    assert_allclose(reached, np.tile(levels, (300, 1)), rtol=2e-5)


@pytest.mark.parametrize("kind", zoo.SIMULATED)
@pytest.mark.parametrize("noise", [True, False])
def test_few_components_give_the_whole_mixtures_intervals(kind, noise):
    fit, new = zoo.fit(kind, n=80, d=6), zoo.data(200, 6, seed=1)[0]
    posterior, rows = fit.posterior, np.column_stack([np.ones(200), new])
    components, problem = posterior.components, posterior.problem
    loc, unit = components.project(problem.lift.pull(rows))
    scale = np.sqrt((unit + noise + 1 / 80) * components.scale_squared)
    whole = student.mixture_quantiles(
        np.array([0.025, 0.975]), loc, scale, posterior.weights, components.df
    )[0]
    table = fit.predict(new, noise=noise)
    gaps = (table[["lower", "upper"]] - whole - problem.base[0]).to_numpy() / table[
        ["sd"]
    ].to_numpy()
    assert np.sqrt(np.mean(gaps**2)) < 0.01
    assert_allclose(fit.predict(new[7], noise=noise).iloc[0], table.iloc[7], rtol=1e-7)


@pytest.mark.parametrize("phi", [-0.4, 0.0, 0.8])
def test_autocorrelation_time_of_an_ar1_chain(phi):
    series = signal.lfilter([1], [1, -phi], np.random.default_rng(0).normal(size=(200, 4, 2000)))
    times, _ = diagnostics.autocorrelation_time(series)
    assert times.mean() == pytest.approx((1 + phi) / (1 - phi), rel=0.06)
    assert (
        diagnostics.r_hat(series).max()
        < 1.02
        < diagnostics.r_hat(series + np.arange(4)[:, None]).min()
    )


@pytest.mark.parametrize(
    "prior", [lz.Ridge(standardize=False), lz.IndependentNormal(0, 5)], ids=repr
)
@pytest.mark.parametrize("case", ["outlier", "many rows"])
def test_densities_beyond_the_grid(prior, case):
    x = np.linspace(0, 20, 21 if case == "outlier" else 5000)
    y = 2 * x + 0.001 * np.random.default_rng(0).normal(size=len(x))
    y[-1] += 100 * (case == "outlier")
    part, whole = lz.fit_arrays(x[:20], y[:20], prior), lz.fit_arrays(x, y, prior)
    expected = whole.log_evidence - part.log_evidence
    assert part.predictive(x[20:]).logpdf(y[20:]) == pytest.approx(expected, abs=1e-6)


@zoo.every_pair
def test_the_ends_of_a_marginal(kind):
    fit = zoo.fit(kind)
    assert fit.marginal("x0").ppf([0, 1]).tolist() == [-np.inf, np.inf]
    for name in ("sigma", *fit.posterior.hyperparameters):
        assert fit.marginal(name).ppf([0, 1]).tolist() == [0, np.inf]
