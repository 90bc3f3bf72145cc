"""The twin of a series against its definition: dense covariances, summed over a fine grid of ρ."""

import pickle

import arviz as az
import numpy as np
import pandas as pd
import pytest
import zoo
from numpy.testing import assert_allclose
from scipy import optimize, signal, special, stats

import linzoo as lz
from linzoo.analytic.numerics import Covariates
from linzoo.checking.density.diagnosis import _log_likelihood

COLUMNS = ["mean", "sd", "lower", "upper"]
STEP = 0.04
GRID = np.arange(-9, 11, STEP) + STEP / 2


def series(n=30, rho=0.7, missing=(), seed=0):
    rng = np.random.default_rng(seed)
    x, errors = rng.normal(3, 2, n), signal.lfilter([1], [1, -rho], rng.normal(size=n))
    data = pd.DataFrame({"y": 1 + x + errors, "x": x})
    data.loc[list(missing), "y"] = np.nan
    return data


def design(data, intercept=True):
    return np.c_[np.ones(len(data)), data["x"]][:, int(not intercept) :]


def correlations(rho, first, second):
    rho = np.reshape(rho, (-1, 1, 1))
    return rho ** np.abs(np.subtract.outer(first, second)) / (1 - rho**2)


class Dense:
    """Generalised least squares at each ρ. `sigma` is None for p(σ²) = 1/σ², or σ at each node."""

    def __init__(self, data, intercept=True, rho=None, log_cell=0.0, sigma=None, sd=np.inf):
        if rho is None:
            rho = np.tanh(GRID)
            log_cell = log_prior(rho, STEP)
        data, self.rho, self.intercept = data.dropna(), np.atleast_1d(rho), intercept
        self.times, self.X, self.y = (
            data.index.to_numpy(),
            design(data, intercept),
            data["y"].values,
        )
        X, y, V = self.X, self.y, correlations(rho, self.times, self.times)
        self.precision = np.linalg.inv(V)
        ridge = np.zeros((1, 1, 1)) if sigma is None else (sigma[:, None, None] / sd) ** 2
        information = X.T @ self.precision @ X + ridge * np.eye(X.shape[1])
        self.covariance = np.linalg.inv(information)
        self.means = np.matvec(self.covariance, self.precision @ y @ X)
        self.residuals = y - self.means @ X.T
        misfit = np.vecdot(self.residuals, np.matvec(self.precision, self.residuals))
        misfit += ridge[:, 0, 0] * np.vecdot(self.means, self.means)
        spare = len(y) - X.shape[1]
        log_density = log_cell - (np.linalg.slogdet(V)[1] + np.linalg.slogdet(information)[1]) / 2
        if sigma is None:
            self.df, self.scale = spare, np.sqrt(misfit / spare)
            log_density += special.gammaln(spare / 2) - spare / 2 * np.log(np.pi * misfit)
        else:
            self.df, self.scale = np.inf, sigma
            log_density -= spare / 2 * np.log(2 * np.pi * sigma**2) + misfit / (2 * sigma**2)
            log_density += X.shape[1] * stats.norm.logpdf(0, 0, sd)
        self.weights = special.softmax(log_density)
        self.log_normaliser = special.logsumexp(log_density)

    def line(self, row):
        return self.describe(self.means @ row, row @ self.covariance @ row)

    def kriging(self, new):
        """The mean of rows at the times in their index, and their covariance over σ²."""
        times, X, m = np.append(new.index, self.times), design(new, self.intercept), len(new)
        precision = np.linalg.inv(correlations(self.rho, times, times))
        covariance = np.linalg.inv(precision[:, :m, :m])
        shares = -covariance @ precision[:, :m, m:]
        left = X - shares @ self.X
        mean = self.means @ X.T + np.matvec(shares, self.residuals)
        return mean, covariance + left @ self.covariance @ left.mT

    def forecast(self, new):
        mean, covariance = self.kriging(new)
        return [self.describe(mean[:, k], covariance[:, k, k]) for k in range(len(new))]

    def cdf(self, x, loc, variance):
        return special.stdtr(self.df, (x - loc) / (self.scale * np.sqrt(variance))) @ self.weights

    def describe(self, loc, variance):
        mean, spread = loc @ self.weights, self.scale**2 * variance
        sd = np.inf
        if self.df > 2:
            sd = np.sqrt((spread / (1 - 2 / self.df) + (loc - mean) ** 2) @ self.weights)

        def quantile(level):
            return optimize.brentq(lambda x: self.cdf(x, loc, variance) - level, -1e4, 1e4)

        return np.array([mean if self.df > 1 else np.nan, sd, quantile(0.025), quantile(0.975)])


def log_prior(rho, step):
    return stats.beta.logpdf((1 + rho) / 2, 2, 2) + np.log(step * (1 - rho**2) / 2)


def close(found, expected, tolerance=1e-5):
    width = np.ptp(np.asarray(expected)[..., 2:], axis=-1).min()
    assert_allclose(np.asarray(found, float), expected, rtol=0, atol=tolerance * width)


def following(data, n=4):
    return series(n, seed=9).set_axis(len(data) + np.arange(n))


CASES = {
    "plain": series(),
    "gaps at both ends too": series(40, 0.8, [0, 3, 7, 8, *range(15, 26), 38, 39]),
    "a random walk": series(40, 1.0),
    "near minus one": series(30, -0.98, [4, 9, 10]),
    "even gaps": series(60, 0.9, range(1, 60, 2)),
    **{f"{n} rows": series(n) for n in (3, 4, 6)},
}


@pytest.mark.parametrize(
    ("case", "intercept", "rho"),
    [*((case, True, None) for case in CASES), ("plain", False, None), ("near minus one", 1, -0.6)],
)
def test_it_matches_brute_force(case, intercept, rho):
    data, new = CASES[case], following(CASES[case])
    fit = lz.fit("y ~ x" if intercept else "y ~ 0 + x", data, lz.Autoregressive(rho))
    dense, summary = Dense(data, intercept, rho), fit.summary()
    assert fit.posterior.log_normaliser == pytest.approx((dense.log_normaliser, 0), abs=1e-6)
    for k, row in enumerate(np.eye(1 + intercept)):
        close(summary[COLUMNS].iloc[k], dense.line(row))
    close(fit.predict(new), dense.forecast(new))
    close(fit.predict(new, noise=False).iloc[0], dense.line(design(new, intercept)[0]))
    assert ("rho" in summary.index) == (rho is None)
    if rho is None:
        mean = dense.weights @ dense.rho
        expected = [mean, np.sqrt(dense.weights @ (dense.rho - mean) ** 2)]
        assert_allclose(summary.loc["rho", ["mean", "sd"]], expected, atol=1e-6)


@pytest.mark.parametrize("known", [True, False])
def test_proper_priors_match_brute_force(known):
    data, rho = series(14, missing=[5]), np.tanh(np.arange(-5, 7, 0.1))
    sigma, sigmas, log_cell = 1.5, np.full(len(rho), 1.5), log_prior(rho, 0.1)
    if not known:
        sigma, axis = stats.halfnorm(scale=2), np.exp(np.arange(-2, 2.5, 0.08))
        rho, sigmas = np.repeat(rho, len(axis)), np.tile(axis, len(rho))
        log_cell = log_prior(rho, 0.1) + sigma.logpdf(sigmas) + np.log(0.08 * sigmas)
    dense = Dense(data, True, rho, log_cell, sigmas, sd=0.8)
    fit, new = lz.fit("y ~ x", data, lz.Autoregressive(sd=0.8, sigma=sigma)), following(data)
    assert fit.log_evidence == pytest.approx(dense.log_normaliser, abs=1e-6)
    close(fit.summary().loc["Intercept", COLUMNS], dense.line(np.array([1, 0])))
    close(fit.predict(new), dense.forecast(new))


def test_no_autocorrelation_is_the_reference_posterior():
    data = series(missing=[3])
    fit, plain = (lz.fit("y ~ x", data, prior) for prior in (lz.Autoregressive(0), None))
    assert_allclose(fit.summary(), plain.summary(), rtol=1e-7)
    assert_allclose(fit.predict(data), plain.predict(data), rtol=1e-7)
    assert fit.posterior.log_normaliser == pytest.approx(plain.posterior.log_normaliser)
    assert fit.loo().elpd == pytest.approx(plain.loo().elpd)


@pytest.mark.parametrize("rho", [0.15, 0.3, 0.9])
def test_even_gaps_leave_a_mode_at_each_sign(rho):
    data = series(100_000, rho, range(1, 100_000, 2))
    marginal = lz.fit("y ~ x", data, lz.Autoregressive()).marginal("rho")
    assert marginal.cdf(0) == pytest.approx(0.5, abs=1e-4)


@pytest.mark.parametrize(("origin", "slope"), [(1e9, 0), (0, 1e8)])
def test_a_long_series_keeps_its_digits_far_from_zero(origin, slope):
    # Binary fractions can be moved without rounding.
    data = (1024 * series(20_000, 1.0, range(5, 20_000, 97))).round() / 1024
    moved = data.assign(x=data["x"] + origin, y=data["y"] + origin + slope * data["x"])
    fit, other = (lz.fit("y ~ x", each, lz.Autoregressive()).summary() for each in (data, moved))
    other.loc["x", ["mean", "lower", "upper"]] -= slope
    for name in ("x", "sigma", "rho"):
        close(other.loc[name, COLUMNS], fit.loc[name, COLUMNS], 1e-4)


def test_next_to_a_random_walk_it_matches_rows_whitened_one_by_one():
    data = series(20_000, 1.0, range(5, 20_000, 97))
    rho, rows = 1 - 1e-9, data.dropna()
    values, kept = np.c_[design(rows), rows["y"]], rho ** np.diff(rows.index)[:, None]
    later = (values[1:] - kept * values[:-1]) / np.sqrt(1 + (kept < rho) * rho**2)
    whitened = np.vstack([values[0] * np.sqrt(1 - rho**2), later])
    expected = np.linalg.lstsq(whitened[:, :2], whitened[:, 2])[0]
    assert_allclose(lz.fit("y ~ x", data, lz.Autoregressive(rho)).posterior.mean, expected, 1e-6)


def test_the_joint_forecast_matches_brute_force():
    data = series(missing=[29])
    new, dense = following(data), Dense(data)
    fit = lz.fit("y ~ x + offset(o)", data.assign(y=data["y"] + 2, o=2.0), lz.Autoregressive())
    predictive, (means, covariances) = fit.predictive(new.assign(o=5.0)), dense.kriging(new)
    shapes, gaps = covariances * dense.scale[:, None, None] ** 2, means - dense.weights @ means
    expected = shapes / (1 - 2 / dense.df) + gaps[:, :, None] * gaps[:, None]
    assert_allclose(predictive.cov, np.tensordot(dense.weights, expected, 1), rtol=1e-5)
    parts = predictive.noise_variance + predictive.parameter_variance
    assert_allclose(parts, predictive.variance)

    laws = zip(means, shapes, strict=True)
    densities = [stats.multivariate_t.pdf(new["y"], *law, dense.df) for law in laws]
    assert predictive.logpdf(new["y"] + 5) == pytest.approx(np.log(densities @ dense.weights))

    n = 20_000
    draws = predictive.rvs(n, random_state=0) - predictive.mean
    assert np.all(np.abs(draws.mean(0)) < zoo.Z * predictive.sd / n**0.5)
    products = draws[:, :, None] * draws[:, None]
    assert np.all(np.abs(products.mean(0) - predictive.cov) < zoo.Z * products.std(0) / n**0.5)


def test_a_new_row_that_lacks_a_value_takes_its_time():
    fit, new = lz.fit("y ~ x", series(), lz.Autoregressive()), series(4, seed=1)
    holed = new.assign(x=new["x"].mask(new.index == 1))
    assert fit.predict(holed).loc[1].isna().all()
    assert_allclose(fit.predict(holed).drop(1), fit.predict(new).drop(1))
    whole, part = (fit.predictive(each).rvs(3, 0) for each in (new, holed))
    assert_allclose(part[:, 2:], whole[:, 2:])
    assert fit.predict(new[:0]).empty


def test_rows_without_times_and_r2_have_the_stationary_variance():
    data, stationary = series(), 4 / (1 - 0.8**2)
    fit = lz.fit("y ~ x", data, lz.Autoregressive(0.8, sigma=2))
    rows = Covariates(data[["x"]].to_numpy()[:3])
    noisy, line = (fit.posterior.predictive(rows, noise) for noise in (True, False))
    assert_allclose(noisy.cov - line.cov, stationary * np.eye(3), atol=1e-9)
    explained = fit.summary().loc["x", "median"] ** 2 * data["x"].var()
    assert fit.r2()["median"] == pytest.approx(explained / (explained + stationary), abs=0.003)


def test_leaving_out_rows_and_levels_matches_brute_force():
    data = series(16, missing=[4, 9, 10])
    data.loc[6, "y"] += 300
    fit, whole = lz.fit("y ~ x", data, lz.Autoregressive()), Dense(data).log_normaliser
    rows = fit.loo().pointwise
    assert rows["refitted"].any() and not rows["refitted"].all()
    for position, time in enumerate(data.dropna().index):
        others = Dense(data.drop(time))
        mean, variance = others.kriging(data.loc[[time]])
        pit = others.cdf(data["y"][time], mean[:, 0], variance[:, 0, 0])
        expected = [whole - others.log_normaliser, pit]
        assert_allclose(rows[["elpd", "pit"]].iloc[position], expected, atol=1e-4)
    blocks = pd.Series(data.index // 6)
    expected = [whole - Dense(data[blocks != block]).log_normaliser for block in range(3)]
    assert_allclose(fit.loo(by=blocks).pointwise["elpd"], expected, atol=1e-4)


def test_levels_of_one_row_have_the_rows_effective_parameters():
    fit = lz.fit("y ~ x", series(12), lz.Autoregressive(), seed=0)
    # Each row's density varies over the draws by less than its mean.
    assert abs(fit.loo(by=np.arange(12)).p - fit.loo().p) < zoo.Z * 12 / 4000**0.5


def test_draws_have_series_as_replicates_and_a_likelihood_that_arviz_reads():
    data, n = series(60, missing=[2, 3]), 8000
    fit = lz.fit("y ~ x", data, lz.Autoregressive(), seed=0)
    drawn = fit.draws(n, predictive=True)
    theirs = az.loo(drawn, pointwise=True)
    assert abs(theirs.elpd - fit.loo().elpd) < zoo.Z * np.sqrt(58 * theirs.p / n)

    errors = (drawn["posterior_predictive"]["y"] - drawn["posterior"]["mu"]).values.reshape(n, -1)
    rho, sigma = (drawn["posterior"][name].values.ravel() for name in ("rho", "sigma"))
    times = data.dropna().index[:5]
    roots = np.linalg.cholesky(correlations(rho, times, times)) * sigma[:, None, None]
    white = np.linalg.solve(roots, errors[:, :5, None])[..., 0]
    assert np.abs(white.T @ white / n - np.eye(5)).max() < zoo.Z * np.sqrt(2 / n)


def test_the_cure_is_not_flagged_and_ranks_first():
    data, proper = series(200, missing=range(50, 60)), {"sd": 10, "a0": 1, "b0": 1}
    plain = lz.fit("y ~ x", data, lz.IndependentNormal(**proper), seed=0)
    cured = lz.fit("y ~ x", data, lz.Autoregressive(**proper), seed=0)
    assert plain.ppc().loc["dependence", "flagged"]
    assert not cured.ppc()["flagged"].any()
    assert lz.fit("y ~ x", data, lz.Autoregressive(0.1)).ppc().loc["dependence", "flagged"]
    assert lz.compare({"plain": plain, "cured": cured}).index[0] == "cured"
    assert cured.log_evidence > plain.log_evidence + 10


def test_the_likelihood_that_explains_a_failed_check_is_the_joint_density():
    data = series(12, missing=[4, 5])
    fit, rows = lz.fit("y ~ x", data, lz.Autoregressive()), data.dropna()
    draws = fit.posterior.draw(1, np.random.default_rng(0))
    found = _log_likelihood(fit.posterior, fit.rows(), 0.0, draws)
    line = design(rows) @ fit.posterior.coefficients(draws)[0]
    covariance = draws["sigma"] ** 2 * correlations(draws["rho"], *[rows.index.to_numpy()] * 2)[0]
    assert found[0] == pytest.approx(stats.multivariate_normal.logpdf(rows["y"], line, covariance))


@pytest.mark.parametrize("prior", [{}, {"rho": 0.4}, {"sd": 5}], ids=repr)
def test_a_saved_fit_forecasts_and_updates_without_its_rows(prior, tmp_path):
    data, path = series(50, missing=[7, 20, 29, 30, 40]), tmp_path / "fit.linzoo"
    fit, whole = (lz.fit("y ~ x", rows, lz.Autoregressive(**prior)) for rows in (data[:30], data))
    fit.save(path)
    with np.load(path) as arrays:
        assert not any(np.isin(data["y"][10:18], values).any() for values in arrays.values())
    for again in (lz.load(path), pickle.loads(pickle.dumps(fit))):
        pd.testing.assert_frame_equal(again.summary(), fit.summary())
        pd.testing.assert_frame_equal(again.predict(data), fit.predict(data))
        assert again.draws(50, seed=0).equals(fit.draws(50, seed=0))
        again.update(data[30:35]).update(data[35:]).save(path)
        updated = lz.load(path)
        assert_allclose(updated.summary(), whole.summary(), atol=1e-5)
        assert_allclose(updated.predict(data), whole.predict(data), atol=1e-5)
        assert updated.loo(data=data).elpd == pytest.approx(whole.loo().elpd)


@pytest.mark.parametrize("rho", [1, -1.5, np.nan, "0.5", True])
def test_a_bad_rho_is_named(rho):
    with pytest.raises(ValueError, match="rho must"):
        lz.Autoregressive(rho)


def test_bad_data_are_named():
    data, prior = series().assign(w=2.0, line=lambda rows: 5 + 2 * rows["x"]), lz.Autoregressive()
    with pytest.raises(ValueError, match="cannot use weights"):
        lz.fit("y ~ x", data, prior, weights="w")
    with pytest.raises(ValueError, match="has no weight"):
        lz.fit("y ~ x", data, prior).predict(data, weights="w")
    with pytest.raises(lz.NoPosteriorError, match="fit the response exactly"):
        lz.fit("line ~ x", data, prior)
    with pytest.raises(lz.NoPosteriorError, match="the only row"):
        lz.fit("y ~ x", data[:1], lz.Autoregressive(sd=100, a0=2, b0=1)).loo()
    with pytest.raises(lz.NoPosteriorError, match="Add an intercept"):
        lz.fit("line ~ 0 + x", data, prior)
    with pytest.raises(lz.NoPosteriorError, match="alternate in sign"):
        lz.fit("line ~ x", data.assign(line=data["line"] + (-1) ** data.index.to_numpy()), prior)
