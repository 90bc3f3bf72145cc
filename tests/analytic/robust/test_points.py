"""What a posterior of weighted points gives: predictions, densities and leave-one-out."""

import numpy as np
import pytest
import zoo
from numpy.testing import assert_allclose
from scipy import stats

import linzoo as lz


def heavy(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    return X, 1 + X @ [2, -1] + rng.standard_t(3, n)


def at_nodes(fit, X, weights=1.0):
    """SciPy's t for each node (rows) and new row (columns)."""
    points = fit.posterior.nodes.points
    nu = points[:, 4:] if fit.prior.nu is None else fit.prior.nu
    return stats.t(nu, points[:, :1] + points[:, 1:3] @ X.T, points[:, 3:4] / np.sqrt(weights))


@pytest.mark.parametrize(("n", "nu", "prob"), [(20, None, 0.95), (400, None, 0.95), (30, 1, 0.8)])
def test_predictions_are_within_the_tolerance_of_the_whole_mixture(n, nu, prob):
    fit, rng = lz.fit_arrays(*heavy(n), lz.StudentT(nu)), np.random.default_rng(1)
    new, weights = 2 * rng.normal(size=(100, 2)), rng.uniform(0.3, 3, 100)
    table = fit.predict(new, prob, weights=weights)[:25]
    mixture, masses = at_nodes(fit, new[:25], weights[:25]), fit.posterior.weights
    width = (table["upper"] - table["lower"]) / 2 / stats.norm.ppf((1 + prob) / 2)
    for end, level in (("lower", (1 - prob) / 2), ("upper", (1 + prob) / 2)):
        at = table[end].to_numpy()
        gaps = (masses @ mixture.cdf(at) - level) / (masses @ mixture.pdf(at)) / width
        assert np.abs(gaps).max() < zoo.Z * 0.01
    if nu is None:
        variance = masses @ (mixture.var() + (mixture.mean() - table["mean"].to_numpy()) ** 2)
        assert_allclose(table["sd"] ** 2, variance)


@pytest.mark.parametrize("sd", [0.1, 10])
def test_predictions_keep_their_digits_when_long_columns_cancel(sd):
    rng = np.random.default_rng(0)
    start, duration = 1.7e9 + rng.integers(0, 3e6, 200), rng.integers(10, 5000, 200)
    X, y = np.c_[start, start + duration, duration], duration / 1e3 + rng.standard_t(4, 200)
    predictive = lz.fit_arrays(X, y, lz.StudentT(4, sd=sd)).predictive(X[:5])
    exact = np.array([predictive.marginal(row).interval(0.8) for row in range(5)])
    gaps = np.abs(predictive.quantiles([0.1, 0.9]) - exact)
    assert np.all(gaps < zoo.Z * 0.01 * np.diff(exact) / 2)


def test_predictions_hold_between_a_narrow_mode_and_a_wide_one():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 2))
    y = np.append(3 * X[:27, 0] + 0.01 * rng.normal(size=27), -3 * X[27:, 0] + rng.normal(size=13))
    fit, new = lz.fit_arrays(X, y, lz.StudentT(2)), np.outer(np.linspace(0, 4, 9), [1, 0])
    assert 0.1 < fit.marginal("sigma").cdf(0.3) < 0.9
    predictive = fit.predictive(new)
    exact = np.array([predictive.marginal(row).interval(0.8) for row in range(len(new))])
    gaps = np.abs(predictive.quantiles([0.1, 0.9]) - exact)
    assert np.all(gaps < zoo.Z * 0.01 * np.diff(exact) / 2)


def test_the_line_alone_has_the_quantiles_of_its_values():
    fit, new = lz.fit_arrays(*heavy(20), lz.StudentT()), heavy(10, seed=1)[0]
    table, alone = fit.predict(new, noise=False), fit.predictive(new, noise=False)
    ends = np.array([alone.marginal(row).interval(0.95) for row in range(10)])
    assert np.all(np.abs(table[["lower", "upper"]] - ends).max(axis=1) < 0.02 * table["sd"])


def test_the_predictive_is_one_distribution():
    (new, y), weights = heavy(3, seed=1), np.array([1, 4, 0.5])
    fit = lz.fit_arrays(*heavy(30), lz.StudentT())
    ours, theirs = fit.predictive(new, weights=weights), at_nodes(fit, new, weights)
    masses, drawn = fit.posterior.weights, ours.rvs(20_000, random_state=0)
    assert ours.logpdf(y) == pytest.approx(np.log(masses @ theirs.pdf(y).prod(axis=1)))
    assert_allclose([ours.marginal(k).cdf(y[k]) for k in range(3)], masses @ theirs.cdf(y))
    assert_allclose([ours.marginal(k).pdf(y[k]) for k in range(3)], masses @ theirs.pdf(y))
    assert_allclose(np.diag(ours.cov), ours.parameter_variance + ours.noise_variance)
    beyond = np.mean(drawn > ours.quantiles([0.99]).T, axis=0)
    assert_allclose(beyond, 0.01, atol=zoo.Z * np.sqrt(0.01 / 20_000) + 0.001)


def test_leave_one_out_is_what_refitting_gives():
    (X, y), weights = heavy(14), np.linspace(0.5, 2, 14)
    X[0, 0], y[1] = 40, 25
    result = lz.fit_arrays(X, y, lz.StudentT(), weights=weights).loo().pointwise
    assert result["refitted"][0] and not result["refitted"].all()
    for row in range(4):
        rest = np.arange(14) != row
        others = lz.fit_arrays(X[rest], y[rest], lz.StudentT(), weights=weights[rest], seed=1)
        mixture, nodes = at_nodes(others, X[[row]], weights[row]), others.posterior.nodes
        densities = mixture.pdf(y[row])[:, 0]
        density = nodes.weights @ densities
        error = np.hypot(nodes.errors(densities) / density, 0.03)
        assert abs(result["elpd"][row] - np.log(density)) < zoo.Z * error
        score = stats.norm.ppf(nodes.weights @ mixture.cdf(y[row])[:, 0])
        assert abs(result["score"][row] - score) < zoo.Z * 0.03


def test_the_cure_is_preferred_and_no_longer_flagged():
    X, y = heavy(300, seed=2)
    fits = {"normal": lz.fit_arrays(X, y), "t": lz.fit_arrays(X, y, lz.StudentT())}
    assert fits["normal"].ppc().loc["heavy tails", "flagged"]
    assert not fits["t"].ppc()["flagged"].any()
    assert fits["t"].loo().elpd > fits["normal"].loo().elpd + 5
    assert lz.compare(fits).index[0] == "t"


def test_a_saved_fit_holds_no_rows_and_needs_none(tmp_path):
    X, y = heavy(37)
    fit = lz.fit_arrays(X, y, lz.StudentT(), tolerance=0.05)
    fit.save(tmp_path / "fit")
    with np.load(tmp_path / "fit") as saved:
        assert not any(np.isin(saved[name], y).any() for name in saved)
    loaded = lz.load(tmp_path / "fit")
    assert loaded.contrast("x0 - x1").equals(fit.contrast("x0 - x1"))
    assert loaded.r2().equals(fit.r2())
    with pytest.raises(ValueError, match="needs the rows"):
        loaded.posterior.logpdf([1, 2, -1], 1.0, nu=4.0)
