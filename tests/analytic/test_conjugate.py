"""The closed forms against dense formulas and outside libraries."""

import numpy as np
import pytest
import statsmodels.api as sm
import zoo
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import Ridge

import linzoo as lz


@pytest.mark.parametrize("weighted", [False, True])
def test_reference_intervals_are_those_of_statsmodels(weighted):
    X, y = zoo.data()
    weights, new = np.linspace(0.5, 3, len(y)) if weighted else None, 2 * X[:4]
    fit = lz.fit_arrays(X, y, weights=weights)
    theirs = sm.WLS(y, sm.add_constant(X), weights=weights if weighted else 1.0).fit()
    assert_allclose(fit.summary(0.9)[["lower", "upper"]][:-1], theirs.conf_int(0.1), rtol=1e-10)
    assert_allclose(fit.posterior.scale, theirs.bse, rtol=1e-10)
    frame = theirs.get_prediction(sm.add_constant(new), weights=2.0).summary_frame()
    assert_allclose(
        fit.predict(new, weights=2)[["lower", "upper"]], frame[["obs_ci_lower", "obs_ci_upper"]]
    )
    assert_allclose(
        fit.predict(new, noise=False)[["lower", "upper"]], frame[["mean_ci_lower", "mean_ci_upper"]]
    )


@pytest.mark.parametrize("shape", [(20, 3), (6, 15)])
@pytest.mark.parametrize("standardize", [False, True])
def test_the_ridge_mode_is_scikit_learns(shape, standardize):
    X, y = zoo.data(*shape)
    unit = X.std(axis=0) if standardize else 1.0
    theirs = Ridge(alpha=3.0).fit(X / unit, y)
    fit = lz.fit_arrays(X, y, lz.Ridge(3.0, standardize=standardize))
    assert_allclose(fit.mode, [theirs.intercept_, *(theirs.coef_ / unit)], rtol=1e-8)
    assert fit.classical_penalty == 3.0


@pytest.mark.parametrize("shape", [(15, 3), (4, 7), (1, 2)])
@pytest.mark.parametrize("full", [False, True])
def test_nig_matches_the_dense_formulas(shape, full):
    rng = np.random.default_rng(0)
    (X, y), size = zoo.data(*shape), shape[1] + 1
    mean, weights, a0, b0 = rng.normal(size=size), rng.uniform(0.5, 2, len(y)), 2.5, 1.5
    precision = np.diag(rng.uniform(0.1, 2, size)) + 0.3 * full
    fit = lz.fit_arrays(X, y, lz.NIG(mean, precision, a0, b0), weights=weights)
    posterior, A = fit.posterior, sm.add_constant(X, has_constant="add")

    precision_n = A.T @ (weights[:, None] * A) + precision
    centre = np.linalg.solve(precision_n, A.T @ (weights * y) + precision @ mean)
    a = a0 + len(y) / 2
    b = b0 + (weights @ (y - A @ centre) ** 2 + (centre - mean) @ precision @ (centre - mean)) / 2
    scale = b / a * np.linalg.inv(precision_n)
    assert_allclose(posterior.precision, precision_n, rtol=1e-8)
    assert_allclose(posterior.location, centre, rtol=1e-8)
    assert_allclose([posterior.noise_shape, posterior.noise_scale], [a, b])
    assert_allclose(posterior.scale_matrix, scale, rtol=1e-7)
    assert_allclose(posterior.cov, scale * a / (a - 1), rtol=1e-7)
    points = rng.normal(size=(3, size))
    assert_allclose(
        posterior.logpdf(points), stats.multivariate_t(centre, scale, 2 * a).logpdf(points)
    )
    assert_allclose(fit.marginal("x0").args, (2 * a, centre[1], np.sqrt(scale[1, 1])))
    assert_allclose(
        fit.marginal("sigma").ppf([0.1, 0.9]) ** 2, stats.invgamma(a, scale=b).ppf([0.1, 0.9])
    )

    marginal = b0 / a0 * (np.diag(1 / weights) + A @ np.linalg.solve(precision, A.T))
    assert fit.log_evidence == pytest.approx(
        stats.multivariate_t(A @ mean, marginal, 2 * a0).logpdf(y), abs=1e-8
    )
    assert fit.log_evidence_error == 0

    for count in (2, 12):
        new = rng.normal(size=(count, shape[1]))
        rows, predictive = sm.add_constant(new), fit.predictive(new)
        joint = stats.multivariate_t(
            rows @ centre, b / a * np.eye(count) + rows @ scale @ rows.T, 2 * a
        )
        values = joint.rvs(3, random_state=1)
        assert_allclose(predictive.logpdf(values), joint.logpdf(values))
        assert_allclose(predictive.cov, joint.shape * a / (a - 1), rtol=1e-7)
        assert_allclose(predictive.noise_variance, b / (a - 1))
        assert_allclose(predictive.parameter_variance, np.diag(rows @ posterior.cov @ rows.T))


def test_columns_in_wildly_different_units_keep_their_digits():
    X, y = zoo.data()
    units = np.array([1e-7, 1e13, 1.0])
    scaled = lz.fit_arrays(X * units, y, lz.NIG(0, 1, 2, 1))
    plain = lz.fit_arrays(X, y, lz.NIG(0, [1, *units**-2], 2, 1))
    A = sm.add_constant(X)
    expected = np.linalg.solve(A.T @ A + np.diag([1, *units**-2]), A.T @ y)
    assert_allclose(scaled.posterior.mean * [1, *units], expected, rtol=1e-9)
    zoo.assert_same_posterior(scaled, plain, scale=np.array([1, *units]))


@pytest.mark.parametrize("g", [4.0, "n"])
def test_the_g_prior_bayes_factor_has_its_closed_form(g):
    X, y = zoo.data()
    full, null = (lz.fit_arrays(columns, y, lz.GPrior(g)) for columns in (X, X[:, :0]))
    r_squared, (n, d), g = (
        sm.OLS(y, sm.add_constant(X)).fit().rsquared,
        X.shape,
        20 if g == "n" else g,
    )
    expected = (n - 1 - d) / 2 * np.log1p(g) - (n - 1) / 2 * np.log1p(g * (1 - r_squared))
    assert full.log_evidence - null.log_evidence == pytest.approx(expected)
    assert_allclose(full.posterior.mean[1:], g / (1 + g) * lz.fit_arrays(X, y).posterior.mean[1:])


def test_the_evidence_penalty_is_the_peak():
    X, y = zoo.data()
    fit = lz.fit_arrays(X, y, lz.Ridge("evidence"))
    nearby = [
        lz.fit_arrays(X, y, lz.Ridge(fit.classical_penalty * k)).log_evidence
        for k in (0.999, 1.001)
    ]
    assert fit.log_evidence > max(nearby)
    assert nearby[0] == pytest.approx(nearby[1], abs=1e-8)


@pytest.mark.parametrize("kind", [lz.Ridge, lz.Laplace])
def test_a_penalty_at_the_boundary_is_refused(kind):
    X, y = zoo.data()
    unrelated = sm.OLS(y, sm.add_constant(X)).fit().resid
    with pytest.raises(ValueError, match=r"infinity.*penalty=None"):
        lz.fit_arrays(X, unrelated, kind("evidence"))
    with pytest.raises(ValueError, match=r"zero.*penalty=None"):
        lz.fit_arrays(X, X.sum(axis=1), kind("evidence"))
