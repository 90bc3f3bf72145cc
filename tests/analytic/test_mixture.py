"""What is written once on the mixture, for every pair."""

from functools import cache

import numpy as np
import pytest
import zoo
from numpy.testing import assert_allclose
from scipy import integrate, signal, special, stats

import linzoo as lz
from linzoo.analytic.numerics.maths import diagnostics, quadrature, student
from linzoo.analytic.numerics.posterior import marginals, subsamples
from linzoo.analytic.numerics.solvers.gibbs import components as gibbs_components
from linzoo.analytic.numerics.solvers.nodes.tabulated import Tabulated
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
        # The density of weighted points is smoothed, and their distribution function is not.
        if not (drawn or isinstance(marginal, Tabulated)):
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


@zoo.every_normal_pair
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


@cache
def awkward_fit(case):
    """A Gibbs fit, and new rows from beside the old ones to ten sds away."""
    rng = np.random.default_rng(0)
    rows, columns = {"copies": (100, 2), "tiny": (6, 2), "wide": (8, 12), "ordinary": (400, 4)}[
        case
    ]
    X, y = rng.normal(size=(rows, columns)), rng.normal(size=rows)
    y += 0.4 * X[:, 1]
    if case == "copies":
        X[:, 1] = X[:, 0] + 0.002 * X[:, 1]
    new = X[rng.integers(rows, size=12)]
    new += np.geomspace(1e-3, 10, 12)[:, None] * rng.normal(size=new.shape)
    return lz.fit_arrays(X, y, lz.Horseshoe(a0=1, b0=1)), new


every_awkward_fit = pytest.mark.parametrize("case", ["copies", "tiny", "wide", "ordinary"])


def each_component(posterior, rows):
    """The means and covariances of rows @ θ in units of σ², by dense algebra."""
    problem, components = posterior.problem, posterior.components
    precision = np.eye(problem.shrunk) / components.prior_variances()[:, None]
    inverse = np.linalg.inv(problem.design.T @ problem.design + precision)
    pulled, flat = problem.lift.pull(rows), rows @ problem.flat_root
    means = inverse @ (problem.target @ problem.design) @ pulled.T + rows @ problem.base
    return means, pulled @ inverse @ pulled.T + flat @ flat.T


@every_awkward_fit
@pytest.mark.parametrize("noise", [True, False])
@pytest.mark.parametrize("prob", [0.5, 0.95, 0.9999])
def test_intervals_are_the_whole_mixtures_to_the_tolerance(case, noise, prob):
    fit, new = awkward_fit(case)
    posterior, components = fit.posterior, fit.posterior.components
    means, units = each_component(posterior, posterior.problem.rows(new))
    variances = (units.diagonal(0, 1, 2) + noise) * components.scale_squared[:, None]
    levels = np.array([1 - prob, 1 + prob]) / 2
    whole = student.mixture_quantiles(
        levels, means.T, np.sqrt(variances.T), posterior.weights, components.df
    )[0]
    sd = np.sqrt(means.var(axis=0) + variances.mean(axis=0) / (1 - 2 / components.df))
    table = fit.predict(new, prob, noise)
    assert_allclose(table["sd"], sd, rtol=1e-5)
    gaps = np.abs(table[["lower", "upper"]].to_numpy() - whole)
    assert np.all(gaps < posterior.tolerance * sd[:, None])
    assert_allclose(fit.predict(new[7], prob, noise).iloc[0], table.iloc[7], rtol=1e-7)


@pytest.mark.parametrize("case", ["copies", "tiny", "ordinary"])
def test_no_component_departs_beyond_the_bound(case):
    fit, new = awkward_fit(case)
    posterior, components = fit.posterior, fit.posterior.components
    means, units = each_component(posterior, posterior.problem.rows(new))
    variances = units.diagonal(0, 1, 2) * components.noise_variance[:, None]
    squares = (means - means.mean(axis=0)) ** 2
    whole = (squares + variances).mean(axis=0)
    departures = squares / whole + np.abs(variances / whole - 1)
    assert departures.max() <= sum(posterior.largest_departures)
    totals = components.total_squares(posterior.weights)
    assert_allclose(totals.mean(), posterior.problem.shrunk, rtol=1e-6)


def test_a_far_tail_of_rows_that_are_mostly_noise_takes_few_components():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 10))
    fit = lz.fit_arrays(X, X[:, 0] + rng.normal(size=500), lz.Horseshoe(), progress=False)
    predictive = fit.predictive(X[:5])
    found = predictive.quantiles([0.0005])[:, 0]
    assert max(fit.posterior._subsamples) <= 1024
    whole = [predictive.marginal(row).ppf(0.0005) for row in range(5)]
    assert np.all(np.abs(found - whole) < fit.posterior.tolerance * predictive.sd)


def test_intervals_on_near_copies_hold_their_share_of_the_draws():
    fit, _ = awkward_fit("copies")
    new, count = [[0, 0.1], [0, 0.5], [0, 3]], 100_000
    table, draws = fit.predict(new), fit.predictive(new).rvs(count, 0)
    for outside in (draws < table["lower"].to_numpy(), draws > table["upper"].to_numpy()):
        assert_allclose(outside.mean(axis=0), 0.025, atol=zoo.Z * np.sqrt(0.025 / count))


def test_a_sample_that_missed_a_rare_component_is_not_trusted():
    """Both samples are of equal components, but the second holds only 90% of the variance."""
    sd = np.sqrt([[1.0], [0.9]]) * np.ones(16)
    settled, quantiles = subsamples.matched_quantiles(np.array([0.975]), 0 * sd, sd, np.inf, 0.05)
    assert settled.tolist() == [True, False]
    assert_allclose(quantiles, special.ndtri(0.975))


@every_awkward_fit
@pytest.mark.parametrize("cached", [True, False])
def test_covariances_and_densities_count_every_component(case, cached, monkeypatch):
    fit, new = awkward_fit(case)
    if not cached:
        monkeypatch.setattr(gibbs_components.Scaled, "_cached", False)
    posterior, components, new = fit.posterior, fit.posterior.components, new[::4]
    predictive = fit.predictive(new)
    for rows, noise, found, sd in (
        (np.eye(posterior.size), 0, posterior.cov, posterior.sd),
        (posterior.problem.rows(new), np.eye(3), predictive.cov, predictive.sd),
    ):
        means, units = each_component(posterior, rows)
        scales = (units + noise) * components.scale_squared[:, None, None]
        expected = scales.mean(axis=0) / (1 - 2 / components.df) + np.cov(means.T, bias=True)
        assert_allclose(found / np.outer(sd, sd), expected / np.outer(sd, sd), atol=1e-5)
        assert_allclose(found.diagonal(), sd**2, rtol=1e-14)
    gaps = predictive.mean + 1 - means
    squares = np.vecdot(gaps, np.linalg.solve(scales, gaps[..., None])[..., 0])
    terms = student.log_density(squares, components.df, 3) - np.linalg.slogdet(scales)[1] / 2
    expected = special.logsumexp(terms, b=posterior.weights)
    assert predictive.logpdf(predictive.mean + 1) == pytest.approx(expected, abs=1e-5)


@every_awkward_fit
def test_the_covariance_of_repeated_rows_is_semidefinite(case):
    fit, new = awkward_fit(case)
    for rows in (new[[0, 0, 11, 11]], np.vstack([new, new])):
        cov = fit.predictive(rows, weights=np.full(len(rows), 1e20)).cov
        sd = np.sqrt(cov.diagonal())
        assert np.linalg.eigvalsh(cov / np.outer(sd, sd))[0] > -1e-13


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
    ends = {"real": [-np.inf, np.inf], "positive": [0, np.inf], "correlation": [-1, 1]}
    for each in fit.posterior.parameters:
        assert each.marginal(0).ppf([0, 1]).tolist() == ends[each.support]


HALVES = np.full(2, 0.5)


def integrate_log_gamma():
    """A grid over the logarithm of a Gamma(3) variate."""
    return quadrature.integrate(lambda t: 3 * t - np.exp(t), (0.0, 2.0), powers=(-2.0,))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (marginals.StudentMixture(np.ones(2), np.full(2, 3.0), HALVES, 7.0, 7.0), stats.t(7, 1, 3)),
        (marginals.StudentMixture(np.ones(2), np.ones(2), HALVES, np.inf, np.inf), stats.norm(1)),
        (marginals.NoiseMixture(4.0, np.ones(2), HALVES, 8.0), stats.gengamma(4, -2)),
        (marginals.Integrated(integrate_log_gamma(), 0.5), stats.gengamma(3, 2)),
        (marginals.Integrated(integrate_log_gamma(), -1.0), stats.invgamma(3)),
    ],
)
def test_marginals_answer_as_scipy_does(ours, theirs):
    levels = np.array([1e-7, 0.01, 0.5, 0.8])
    points = np.append(theirs.ppf(levels), theirs.isf(levels))
    for name, at in (
        *((name, points) for name in ("pdf", "logpdf", "cdf", "sf")),
        *((name, levels) for name in ("ppf", "isf")),
        ("interval", 0.9),
    ):
        assert_allclose(getattr(ours, name)(at), getattr(theirs, name)(at), rtol=1e-5)
    for name in ("mean", "std", "var", "median"):
        assert getattr(ours, name)() == pytest.approx(getattr(theirs, name)())
    # Beyond its grid, an integrated tail is extended as an exponential.
    far = theirs.isf(1e-30)
    assert_allclose([ours.sf(far), ours.isf(1e-30)], [1e-30, far], rtol=0.03)
    assert ours.rvs((2, 3), 0).shape == (2, 3) and np.ndim(ours.rvs()) == 0
    assert stats.kstest(ours.rvs(2000, 0), theirs.cdf).pvalue > 1e-5


def test_a_log_density_does_not_underflow():
    ours = marginals.StudentMixture(np.zeros(2), np.ones(2), HALVES, np.inf, np.inf)
    assert ours.logpdf(100) == pytest.approx(stats.norm.logpdf(100))


@zoo.every_pair
def test_the_two_tails_of_a_marginal_agree(kind):
    fit, levels = zoo.fit(kind), np.array([0.01, 0.5, 0.7])
    for name in ("x0", "sigma", *fit.posterior.hyperparameters):
        marginal = fit.marginal(name)
        points = marginal.isf(levels)
        assert_allclose(points, marginal.ppf(1 - levels), rtol=1e-7)
        assert_allclose(marginal.sf(points) + marginal.cdf(points), 1)
        assert marginal.sf([-np.inf, np.inf]) == pytest.approx([1, 0])


@zoo.every_pair
def test_combinations_of_the_coefficients(kind):
    fit = zoo.fit(kind)
    posterior, levels = fit.posterior, [0.025, 0.5]
    matrix = np.array([[0, 1, -1, 0], [2, 0, 0, 1], [0, 0, -3, 0], [0, 0, 0, 0]], dtype=float)
    mean, cov = matrix @ posterior.mean, matrix @ posterior.cov @ matrix.T
    found = posterior.combinations(matrix)
    matrix[:] = 1
    assert_allclose(found.mean, mean)
    assert_allclose(found.cov, cov, rtol=1e-7)
    assert_allclose(found.sd**2, cov.diagonal(), rtol=1e-7)
    quantiles = found.quantiles(levels)
    assert_allclose(quantiles[2:], [-3 * fit.marginal("x1").isf(levels), [0, 0]], rtol=1e-6)
    assert_allclose(found.marginal(0).cdf(quantiles[0]), levels, rtol=1e-6)
    with pytest.raises(ValueError, match="each of the 4 coefficients"):
        posterior.combinations([1, 0, 0])
    with pytest.raises(ValueError, match="finite"):
        posterior.combinations([1, 0, 0, np.nan])
