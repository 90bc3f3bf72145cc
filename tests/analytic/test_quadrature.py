"""Twins with one unknown scale, against SciPy's adaptive quadrature of dense formulas."""

import numpy as np
import pytest
import zoo
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import linzoo as lz
from linzoo.analytic import independent_normal
from linzoo.analytic.numerics.maths import diagnostics, quadrature


def integral(function, low, high):
    return integrate.quad_vec(
        function, low, high, epsrel=1e-11, points=np.arange(low + 1, high, 4)
    )[0]


@pytest.mark.parametrize("shape", [(20, 3), (8, 12), (5, 1)])
def test_ridge_over_the_penalty(shape):
    (X, y), (n, d) = zoo.data(*shape), shape
    fit = lz.fit_arrays(X, y, lz.Ridge(scale=0.7))
    # Dropping the constant direction by hand keeps the oracle's matrices definite.
    basis = np.linalg.qr(np.ones((n, 1)), mode="complete")[0][:, 1:]
    Z, z, a = basis.T @ X / X.std(axis=0), basis.T @ y, (n - 1) / 2
    U, s, Vt = np.linalg.svd(Z)
    s2, target = np.append(s**2, np.zeros(n - 1 - len(s))), U.T @ z
    point, cut = fit.marginal("x0").ppf(0.1), np.log(fit.marginal("penalty").ppf(0.3))
    sigma = fit.marginal("sigma").ppf(0.8)

    def terms(t):
        penalty = np.exp(t)
        b = target**2 @ (1 / (1 + s2 / penalty)) / 2
        log_likelihood = (
            special.gammaln(a)
            - a * np.log(2 * np.pi * b)
            - np.log1p(s2 / penalty).sum() / 2
            - np.log(n) / 2
        )
        weight = (
            np.exp(log_likelihood - fit.log_evidence)
            * stats.halfcauchy.pdf(penalty**-0.5, scale=0.7)
            * penalty**-0.5
            / 2
        )
        mean = Vt[: len(s), 0] @ (s * target[: len(s)] / (s**2 + penalty)) / X[:, 0].std()
        unit = (
            Vt[:, 0] ** 2 @ (1 / (np.append(s**2, np.zeros(d - len(s))) + penalty)) / X[:, 0].var()
        )
        below = special.stdtr(2 * a, (point - mean) / np.sqrt(unit * b / a))
        return weight * np.array(
            [1, mean, mean**2 + unit * b / (a - 1), below, special.gammaincc(a, b / sigma**2)]
        )

    left = integral(terms, -70, cut)
    total, mean, square, below, sigma_below = left + integral(terms, cut, 70)
    assert_allclose([total, below, left[0], sigma_below], [1, 0.1, 0.3, 0.8], atol=1e-8)
    assert_allclose(
        [fit.posterior.mean[1], fit.posterior.sd[1]], [mean, np.sqrt(square - mean**2)], rtol=1e-8
    )


@pytest.mark.parametrize("g", ["jzs", "hyper-g"])
def test_the_g_prior_over_g(g):
    X, y = zoo.data()
    density = stats.invgamma(0.5, scale=10).pdf if g == "jzs" else lambda g: 0.5 * (1 + g) ** -1.5
    fit = lz.fit_arrays(X, y, lz.GPrior(g))

    def terms(t):
        given = lz.fit_arrays(X, y, lz.GPrior(np.exp(t)))
        weight = np.exp(given.log_evidence - fit.log_evidence + t) * density(np.exp(t))
        return weight * np.array([1, given.posterior.mean[1], np.exp(t)])

    assert_allclose(
        integral(terms, -30, 40), [1, fit.posterior.mean[1], fit.marginal("g").mean()], rtol=1e-8
    )
    assert fit.marginal("g").std() == np.inf


@pytest.mark.parametrize(
    "sigma", [stats.halfnorm(scale=2), stats.halfcauchy(), stats.expon(scale=3)]
)
def test_independent_normal_over_sigma(sigma):
    X, y = zoo.data(12, 2)
    A, mean, sd = np.column_stack([np.ones(12), X]), np.array([1, 0, 0.2]), np.array([3, 0.5, 0.1])
    fit = lz.fit_arrays(X, y, lz.IndependentNormal(mean, sd, sigma))

    def terms(s):
        covariance = s**2 * np.eye(12) + (A * sd**2) @ A.T
        weight = np.exp(
            stats.multivariate_normal(A @ mean, covariance).logpdf(y) - fit.log_evidence
        ) * sigma.pdf(s)
        gain = np.linalg.solve(covariance, A * sd**2).T
        centre = mean + gain @ (y - A @ mean)
        return weight * np.array([1, s, *centre, *(centre**2 + sd**2 * (1 - np.diag(gain @ A)))])

    posterior = fit.posterior
    expected = [1, posterior.sigma.mean(), *posterior.mean, *(posterior.mean**2 + posterior.sd**2)]
    assert_allclose(integral(terms, 0.05, 60), expected, rtol=1e-8)


def test_known_sigma_is_gaussian_with_the_ridge_mode():
    X, y = zoo.data()
    fit = lz.fit_arrays(X, y, lz.IndependentNormal(0, [np.inf, 0.5, 0.5, 0.5], sigma=1.5))
    assert_allclose(
        fit.mode, lz.fit_arrays(X, y, lz.Ridge(1.5**2 / 0.5**2, standardize=False)).mode
    )
    assert_allclose(fit.classical_penalty, [0, 9, 9, 9])
    assert fit.marginal("x0").dist.name == "norm"
    assert fit.summary().loc["sigma"].tolist() == [1.5, 0, 1.5, 1.5, 1.5]


def test_the_independent_normal_mode_is_a_fixed_point():
    X, y = zoo.data()
    fit = lz.fit_arrays(X, y, lz.IndependentNormal(0, 0.5, a0=2, b0=1))
    A, variance = np.column_stack([np.ones(20), X]), fit.classical_penalty[0] * 0.25
    assert_allclose(fit.mode, np.linalg.solve(A.T @ A + variance / 0.25 * np.eye(4), A.T @ y))
    assert variance == pytest.approx(
        (1 + np.sum((y - A @ fit.mode) ** 2) / 2) / (2 + 1 + 10), rel=1e-7
    )


def test_the_two_block_sampler_agrees_with_the_quadrature():
    X, y = zoo.data()
    given = {"mean": 0.1, "sd": 0.6, "a0": 1.0, "b0": 1.0}
    theta, sigma = independent_normal.gibbs(
        np.column_stack([np.ones(20), X]), y, draws=8000, **given
    )
    fit = lz.fit_arrays(X, y, lz.IndependentNormal(**given))
    assert fit.crosscheck({"intercept": theta[:, 0], "beta": theta[:, 1:], "sigma": sigma}).passed
    error = diagnostics.standard_error(sigma[None, None])[0]
    assert abs(sigma.mean() - fit.marginal("sigma").mean()) < zoo.Z * error


def test_two_narrow_distant_modes_are_both_found():
    def log_density(t):
        return np.logaddexp(
            stats.norm.logpdf(t, -32.3, 0.01), np.log(3) + stats.norm.logpdf(t, 4.6, 0.3)
        )

    grid = quadrature.integrate(log_density, (-1, 1))
    assert grid.log_integral == pytest.approx(np.log(4), abs=1e-9)
    assert grid.weights[grid.nodes < -10].sum() == pytest.approx(0.25, abs=1e-9)


def test_a_tight_fit_puts_the_penalty_near_1e_minus_14():
    X, _ = zoo.data(30)
    y = (X / X.std(axis=0)).sum(axis=1) + 1e-7 * np.random.default_rng(0).normal(size=30)
    fit = lz.fit_arrays(X, y, lz.Ridge())
    assert 1e-15 < fit.marginal("penalty").median() < 1e-13
    assert_allclose(fit.posterior.sd, lz.fit_arrays(X, y).posterior.sd, rtol=0.05)


@pytest.mark.parametrize(
    ("prior", "shape", "spread", "noise"),
    [
        (lz.Ridge(), (12, 2), 1e-8, 1),
        (lz.Ridge(), (10, 20), 1e-8, 1),
        (lz.Ridge(), (7, 3), 1, 1e-9),
        (lz.GPrior(), (7, 3), 1, 1e-9),
        (lz.GPrior("hyper-g"), (7, 3), 1, 1e-9),
    ],
)
def test_sds_include_scales_that_have_almost_no_mass(prior, shape, spread, noise):
    """Near-copies of one column, or a close fit: a variance grows as fast as the density falls."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(shape[0], 1)) + spread * rng.normal(size=shape)
    posterior = lz.fit_arrays(X, X[:, 0] + noise * rng.normal(size=len(X)), prior).posterior
    nodes = np.arange(-120, 120, 0.2)
    weights, given = special.softmax(posterior.log_density(nodes)), posterior.at(nodes)
    means, variances = given.project(posterior.problem.lift.pull(np.eye(shape[1] + 1)[1:]))
    squares = variances * given.noise_variance + (means - (means @ weights)[:, None]) ** 2
    assert_allclose(posterior.sd[1:], np.sqrt(squares @ weights), rtol=1e-6)


def test_moments_exist_by_their_tails():
    X, y = zoo.data()
    assert (
        lz.fit_arrays(X, y, lz.Ridge()).summary().loc["penalty", ["mean", "sd"]].tolist()
        == [np.inf] * 2
    )
    two, one = (lz.fit_arrays(X[:n], y[:n]).summary() for n in (6, 5))
    assert np.isfinite(two["mean"]).all() and np.isinf(two["sd"]).all()
    assert one["mean"][:-1].isna().all() and one.loc["sigma", "mean"] == np.inf
    # One seen direction leaves the unseen one, with variance σ²/λ, without a second moment.
    twice = lz.fit_arrays(X[:, [0, 0]], y, lz.Ridge())
    assert np.isinf(twice.posterior.sd[1:]).all() and np.isfinite(twice.posterior.sd[0])
    assert np.isfinite(twice.predict(X[:2, [0, 0]])["sd"]).all()
    assert np.isfinite(lz.fit_arrays(X[:, [0, 0, 1]], y, lz.Ridge()).posterior.sd).all()
    # With two rows σ has no variance, but the priors keep the coefficients in check.
    bounded = lz.fit_arrays(X[:2, :1], y[:2], lz.IndependentNormal(0, 1, b0=1))
    assert np.isfinite(bounded.posterior.sd).all() and bounded.marginal("sigma").std() == np.inf


@pytest.mark.parametrize("condition", [10, 250, 1e9])
def test_wide_means_and_evidence_keep_their_digits_without_the_singular_vectors(condition):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.normal(size=(size, 30))).Q for size in (30, 2000))
    values, y = np.geomspace(1, 1 / condition, 30), rng.normal(size=30)
    X = left * values @ right.T
    fit = lz.fit_arrays(X, y, lz.Ridge(standardize=False), intercept=False)
    posterior = fit.posterior
    shrunk = posterior.weights @ (values / (values**2 + posterior.components.penalty[:, None]))
    expected = right @ (shrunk * (y @ left))
    assert np.abs(posterior.mean - expected).max() < 1e-14 * condition * np.abs(expected).max()
    assert "vectors" not in vars(posterior.problem.spectrum)
    for penalty in (values[0] ** 2, values[-1] ** 2):
        prior = lz.Ridge(penalty, standardize=False, a0=2, b0=2)
        # Along the left singular vectors, y is a t with a diagonal scale.
        sds = np.sqrt(1 + values**2 / penalty)
        exact = stats.multivariate_t(np.zeros(30), df=4).logpdf(y @ left / sds) - np.log(sds).sum()
        evidence = lz.fit_arrays(X, y, prior, intercept=False).log_evidence
        assert abs(evidence - exact) < 1e-13 * condition
