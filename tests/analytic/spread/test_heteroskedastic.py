"""The twin of changing spread against its definition, summed over a fine grid of γ."""

import pickle
from fractions import Fraction
from itertools import product

import numpy as np
import pandas as pd
import pytest
import zoo
from scipy import optimize, special, stats

import linzoo as lz

COLUMNS = ["mean", "sd", "lower", "upper"]


def fanned(n=40, seed=0):
    rng = np.random.default_rng(seed)
    x, z, v = rng.normal(3, 2, n), rng.normal(-5, 0.1, n), rng.normal(size=n)
    w, c = rng.uniform(0.5, 2, n), rng.integers(1, 3, n)
    y = 1 + x + np.exp(0.3 * x - 2 * (z + 5)) * rng.normal(size=n) / np.sqrt(w)
    return pd.DataFrame({"y": y, "x": x, "z": z, "v": v, "w": w, "c": c, "g": np.arange(n) % 3})


class Dense:
    """Weighted least squares at each γ. `sigma` is None for p(σ²) = 1/σ², or σ at each node."""

    def __init__(self, X, y, Z, gammas, log_cell, w=1.0, scale=1.0, sigma=None, sd=np.inf):
        self.centre, self.units, self.gammas = Z.mean(axis=0), Z.std(axis=0), gammas
        precision = w / self.variances(Z)
        ridge = np.zeros((1, 1, 1)) if sigma is None else (sigma[:, None, None] / sd) ** 2
        information = np.einsum("ki,ia,ib->kab", precision, X, X) + ridge * np.eye(X.shape[1])
        self.covariance = np.linalg.inv(information)
        self.means = np.matvec(self.covariance, precision * y @ X)
        misfit = np.vecdot((y - self.means @ X.T) ** 2, precision)
        misfit += ridge[:, 0, 0] * np.vecdot(self.means, self.means)
        spare = len(y) - X.shape[1]
        log_density = (np.log(precision).sum(axis=1) - np.linalg.slogdet(information)[1]) / 2
        if sigma is None:
            self.df, self.scale = spare, np.sqrt(misfit / spare)
            log_density += special.gammaln(spare / 2) - spare / 2 * np.log(np.pi * misfit)
        else:
            self.df, self.scale = np.inf, sigma
            log_density -= spare / 2 * np.log(2 * np.pi * sigma**2) + misfit / (2 * sigma**2)
            log_density += X.shape[1] * stats.norm.logpdf(0, 0, sd)
        log_density += stats.norm.logpdf(gammas, 0, scale).sum(axis=1) + log_cell
        self.weights = special.softmax(log_density)
        self.log_normaliser = special.logsumexp(log_density)

    def variances(self, Z):
        return np.exp(2 * self.gammas @ ((Z - self.centre) / self.units).T)

    def describe(self, row, noise=0.0):
        loc, scale = self.means @ row, self.scale * np.sqrt(row @ self.covariance @ row + noise)
        mean = loc @ self.weights
        sd = np.sqrt((scale**2 / (1 - 2 / self.df) + (loc - mean) ** 2) @ self.weights)

        def quantile(level):
            def gap(x):
                return special.stdtr(self.df, (x - loc) / scale) @ self.weights - level

            return optimize.brentq(gap, mean - 9 * sd, mean + 9 * sd, xtol=1e-9, maxiter=500)

        return np.array([mean, sd, quantile(0.025), quantile(0.975)])

    def log_sd(self):
        """Means and sds, as columns."""
        slopes = self.gammas / self.units
        mean = self.weights @ slopes
        return np.column_stack([mean, np.sqrt(self.weights @ (slopes - mean) ** 2)])


def grid(size, reach=2.0, step=0.05):
    axis = np.arange(-reach, reach, step)
    return np.array(list(product(axis, repeat=size))), size * np.log(step)


def with_ones(data):
    return np.c_[np.ones(len(data)), data["x"]]


def close(found, expected, tolerance=1e-6):
    assert np.abs(np.asarray(found) - expected).max() < tolerance * expected[1]


@pytest.mark.parametrize(
    ("formula", "spread"), [("y ~ x", ["x"]), ("y ~ x", ["x", "z"]), ("y ~ 0 + x", ["z"])]
)
def test_a_grid_matches_brute_force(formula, spread):
    data = fanned()
    prior = lz.Heteroskedastic(None if spread == ["x"] else " + ".join(spread), scale=0.7)
    fit = lz.fit(formula, data, prior, weights="w", counts="c")
    rows, new = data.loc[data.index.repeat(data["c"])], data.head(1).assign(x=8.0)
    first = int("0" in formula)
    arrays = with_ones(rows)[:, first:], rows["y"].to_numpy(), rows[spread].to_numpy()
    dense = Dense(*arrays, *grid(len(spread)), rows["w"].to_numpy(), scale=0.7)

    summary = fit.summary()
    assert fit.posterior.log_normaliser == pytest.approx((dense.log_normaliser, 0), abs=1e-6)
    close(summary.loc["x", COLUMNS], dense.describe(np.eye(2 - first)[-1]))
    for name, expected in zip(spread, dense.log_sd(), strict=True):
        close(summary.loc[f"log_sd({name})", ["mean", "sd"]], expected)
    variance = stats.invgamma(dense.df / 2, scale=dense.df / 2 * dense.scale**2)
    assert variance.cdf(summary.loc["sigma", "upper"] ** 2) @ dense.weights == pytest.approx(
        0.975, abs=1e-5
    )
    row, noise = with_ones(new)[0, first:], dense.variances(new[spread].to_numpy())[:, 0]
    close(fit.predict(new).iloc[0], dense.describe(row, noise / new["w"][0]))
    close(fit.predict(new[["x"]], noise=False).iloc[0], dense.describe(row))


@pytest.mark.parametrize("known", [True, False])
def test_proper_priors_match_brute_force(known):
    data, (gammas, log_cell) = fanned(), grid(1)
    sigma, sigmas = 2.5, np.full(len(gammas), 2.5)
    if not known:
        sigma, sigmas = stats.halfnorm(scale=4), np.exp(np.arange(-0.5, 2.5, 0.04))
        gammas, sigmas = np.repeat(gammas, len(sigmas), axis=0), np.tile(sigmas, len(gammas))
        log_cell += sigma.logpdf(sigmas) + np.log(0.04 * sigmas)
    X = with_ones(data)
    dense = Dense(X, data["y"].to_numpy(), X[:, 1:], gammas, log_cell, sigma=sigmas, sd=0.8)
    fit = lz.fit("y ~ x", data, lz.Heteroskedastic(sd=0.8, sigma=sigma))
    assert fit.log_evidence == pytest.approx(dense.log_normaliser, abs=1e-6)
    close(fit.summary().loc["x", COLUMNS], dense.describe(np.array([0, 1])))
    close(fit.predict(data.head(1)).iloc[0], dense.describe(X[0], dense.variances(X[0, 1:])))


def test_importance_sampling_matches_brute_force():
    data, spread = fanned(), ["x", "z", "v"]
    arrays = with_ones(data), data["y"].to_numpy(), data[spread].to_numpy()
    dense = Dense(*arrays, *grid(3, 1.5, 0.1))
    fit = lz.fit("y ~ x", data, lz.Heteroskedastic("x + z + v"), seed=0)
    summary, (log_normaliser, error) = fit.summary(), fit.posterior.log_normaliser
    assert abs(log_normaliser - dense.log_normaliser) < zoo.Z * error
    means = [*dense.weights @ dense.means, *dense.log_sd()[:, 0]]
    rows = summary.drop("sigma")
    assert np.all(np.abs(rows["mean"] - means) < zoo.Z * rows["mcse"])
    expected = dense.describe(arrays[0][0], dense.variances(arrays[2][0]))
    close(fit.predict(data.head(1)).iloc[0], expected, zoo.Z * 0.01)


def test_both_modes_are_found_when_the_mean_cannot_follow_both_levels():
    rng, g = np.random.default_rng(0), np.arange(60) % 2
    noise = stats.zscore(rng.normal(size=30))
    data = pd.DataFrame({"y": 30.0 * g + np.repeat(noise, 2) * (1 + 0.02 * g), "g": g})
    dense = Dense(np.ones((60, 1)), data["y"].to_numpy(), g[:, None], *grid(1, 4, 0.02))
    assert 0.2 < dense.weights[dense.gammas[:, 0] > 0].sum() < 0.8
    fit = lz.fit("y ~ 1", data, lz.Heteroskedastic("g"))
    close(fit.summary().loc["Intercept", COLUMNS], dense.describe(np.ones(1)))


def test_a_tiny_scale_gives_the_reference_posterior():
    data = fanned()
    fit, plain = (lz.fit("y ~ x + z", data, p) for p in (lz.Heteroskedastic(scale=1e-7), None))
    np.testing.assert_allclose(fit.summary()[:4], plain.summary(), rtol=1e-5)
    np.testing.assert_allclose(fit.predict(data), plain.predict(data), atol=1e-5)
    assert fit.posterior.log_normaliser == pytest.approx(plain.posterior.log_normaliser, abs=1e-6)


def exact_pivots(rows):
    """The squared diagonal of the rows' triangle, in rational arithmetic."""
    rows = np.array([[Fraction(value) for value in row] for row in rows])
    products, pivots = rows.T @ rows, []
    while len(products):
        pivots.append(float(products[0, 0]))
        products = (products - np.outer(products[0], products[0]) / products[0, 0])[1:, 1:]
    return np.array(pivots)


@pytest.mark.parametrize("spread", ["g", "t"])
def test_digits_survive_unequal_sds_and_nearly_collinear_columns(spread):
    rng, n = np.random.default_rng(0), 60
    x, g, t = rng.normal(size=n), np.arange(n) % 2, np.linspace(0, 1, n)
    data = pd.DataFrame({"x": 1e6 + x, "near": x + 1e-6 * rng.normal(size=n), "g": g, "t": t})
    data["y"] = x + 1e6 ** -data[spread] * rng.normal(size=n)
    fit = lz.fit("y ~ x + near + g", data, lz.Heteroskedastic(spread, scale=10))
    slope = fit.summary().loc[f"log_sd({spread})"]
    assert abs(slope["mean"] + np.log(1e6)) < zoo.Z * slope["sd"]

    # From the mode to the other side of zero, which is far past what a Cholesky factor can do.
    variances, points = fit.posterior.regression.covariance, fit.posterior.nodes.points
    points = points.mean() * np.array([[1.0], [0.8], [0.5], [-0.2]])
    rows = np.c_[np.ones(n), data[["x", "near", "g", "y"]]] - [0, 1e6, 0, 0, 0]
    sds = np.sqrt(variances.of_rows(data[[spread]].to_numpy(float), points))
    for triangle, own in zip(variances.whiten(points)[0], sds.T, strict=True):
        expected = exact_pivots(rows / own[:, None])
        np.testing.assert_allclose(triangle.diagonal() ** 2, expected, rtol=1e-5)


def test_duplicate_columns_under_a_proper_prior_act_as_their_sum():
    data = fanned().assign(again=lambda rows: rows["x"])
    twice = lz.fit("y ~ x + again", data, lz.Heteroskedastic("x", sd=[3, 3, 4], sigma=2))
    once = lz.fit("y ~ x", data, lz.Heteroskedastic("x", sd=[3, 5], sigma=2))
    assert twice.log_evidence == pytest.approx(once.log_evidence, abs=1e-6)
    np.testing.assert_allclose(twice.predict(data), once.predict(data), atol=1e-5)


def with_a_small_level(values, n):
    y = np.append(np.random.default_rng(0).normal(size=n), values)
    return pd.DataFrame({"y": y, "g": ["a"] * n + ["b"] * len(values)})


@pytest.mark.parametrize(("values", "n"), [([1.0], 9), ([1.0, 2.0], 100), ([1.0, 2.0, 4.0], 100)])
@pytest.mark.filterwarnings("ignore:Too few rows show the spread")
def test_a_small_level_has_the_right_interval_and_no_false_sd(values, n):
    data = with_a_small_level(values, n)
    # With a column for each level, brute force loses no digits however unequal their sds.
    X = pd.get_dummies(data["g"]).to_numpy(float)
    dense = Dense(X, data["y"].to_numpy(), X[:, 1:], *grid(1, 22, 0.01))
    expected = dense.describe(np.array([-1, 1]))
    summary = lz.fit("y ~ g", data, lz.Heteroskedastic()).summary()
    found = summary.loc["g[T.b]"]
    np.testing.assert_allclose(found[["lower", "upper"]], expected[2:], rtol=1e-5)
    close(summary.loc["log_sd(g[T.b])", ["mean", "sd"]], dense.log_sd()[0], 1e-5)
    if len(values) == 3 or np.isfinite(found["sd"]):
        assert found["sd"] == pytest.approx(expected[1], rel=1e-3)
    else:
        assert expected[1] > 100 * (expected[3] - expected[2])


def test_an_sd_that_cannot_be_computed_is_named():
    with pytest.warns(lz.LinzooWarning, match=r"sd of 'g\[T.b\]' to be computed"):
        fit = lz.fit("y ~ g", with_a_small_level([1.0, 2.0], 100), lz.Heteroskedastic())
    sds = fit.contrast(["Intercept", "Intercept + g[T.b]"])["sd"]
    assert np.isfinite(sds).tolist() == [True, False]


@pytest.mark.parametrize(
    ("formula", "values", "message"),
    [
        ("y ~ g", [1.0], r"the one row where 'g\[T.b\]' is 1 exactly"),
        ("y ~ g", [0.1] * 3, r"the 3 rows where 'g\[T.b\]' is 1 exactly"),
        ("y ~ C(g, Sum)", [0.1] * 40, "the 40 rows where .* is -1 exactly"),
    ],
)
def test_a_level_that_is_fitted_exactly_is_named(formula, values, message):
    with pytest.raises(lz.NoPosteriorError, match=message):
        lz.fit(formula, with_a_small_level(values, 200), lz.Heteroskedastic())


def test_rows_that_fit_exactly_at_one_end_are_refused():
    x = np.append(np.zeros(70), np.linspace(20, 30, 30))
    y = x * np.random.default_rng(0).normal(size=100)
    with pytest.raises(lz.NoPosteriorError, match="below their last digits"):
        lz.fit_arrays(x[:, None], y, lz.Heteroskedastic())


def test_far_from_the_data_predictions_say_what_overflows():
    data = fanned()
    fit, X = lz.fit("y ~ x", data, lz.Heteroskedastic()), with_ones(data)
    dense = Dense(X, data["y"].to_numpy(), X[:, 1:], *grid(1, 2, 0.01))
    with pytest.warns(lz.LinzooWarning, match="2 of these rows .* overflow too"):
        table = fit.predict(pd.DataFrame({"x": [12.0, 60.0, 1e5, np.nan]})).to_numpy()
    close(table[0], dense.describe(np.array([1, 12]), dense.variances(np.array([12]))), 1e-4)
    row = np.array([1, 60])
    assert table[1, :2] == pytest.approx([dense.weights @ dense.means @ row, np.inf])
    # The noise dwarfs all else here. Its sd changes sevenfold from node to node, so the
    # tail is only as good as a sampled fit's would be at the default tolerance.
    scales = dense.scale * np.sqrt(dense.variances(row[1:]))
    above = stats.t.sf(table[1, 3] / scales, dense.df) @ dense.weights
    assert above == pytest.approx(0.025, abs=0.01 * np.sqrt(0.025 * 0.975))
    assert table[2, 1:].tolist() == [np.inf, -np.inf, np.inf]
    assert np.isnan(table[3]).all()


def test_the_joint_predictive_agrees_with_itself_and_with_the_evidence():
    data, prior = fanned().assign(o=lambda rows: rows["v"]), lz.Heteroskedastic(sd=3, sigma=2)
    fit, new = lz.fit("y ~ x + offset(o)", data, prior, weights="w"), fanned(3, 1).assign(o=5.0)
    predictive, n = fit.predictive(new), 40_000
    draws = predictive.rvs(n, random_state=0) - predictive.mean
    products = draws[:, :, None] * draws[:, None]
    assert np.all(np.abs(products.mean(0) - predictive.cov) < zoo.Z * products.std(0) / n**0.5)
    parts = predictive.noise_variance + predictive.parameter_variance
    np.testing.assert_allclose(parts, predictive.variance)

    X, y, (gammas, log_cell) = with_ones(data), (data["y"] - data["o"]).to_numpy(), grid(1)
    sigmas = np.full(len(gammas), 2.0)
    dense = Dense(X, y, X[:, 1:], gammas, log_cell, data["w"].to_numpy(), sigma=sigmas, sd=3)
    X, noise = with_ones(new), dense.variances(new[["x"]].to_numpy()) / new["w"].to_numpy()
    densities = [
        stats.multivariate_normal.pdf(new["y"], X @ m + 5, 4 * (X @ c @ X.T + np.diag(v)))
        for m, c, v in zip(dense.means, dense.covariance, noise, strict=True)
    ]
    assert predictive.logpdf(new["y"]) == pytest.approx(np.log(densities @ dense.weights), abs=1e-6)


@pytest.mark.parametrize("spread", ["x + z", "x + z + v"])
def test_r2_averages_the_noise_variance_over_the_rows(spread):
    data = fanned()
    fit = lz.fit("y ~ x", data, lz.Heteroskedastic(spread), seed=0)
    draws = fit.posterior.draw(500, np.random.default_rng(0))
    Z = data[spread.split(" + ")].to_numpy()
    variances = np.exp(2 * draws["log_sd"] @ (Z - Z.mean(axis=0)).T).mean(axis=1)
    found = fit.posterior.noise.variance(draws)
    np.testing.assert_allclose(found, draws["sigma"] ** 2 * variances, rtol=1e-3)


def test_leaving_out_rows_and_levels_matches_brute_force():
    data = fanned(16)
    data.loc[0, "y"] += 300
    fit = lz.fit("y ~ x", data, lz.Heteroskedastic("z"), weights="w")
    X, y, Z, w = with_ones(data), *(data[each].to_numpy() for each in ("y", ["z"], "w"))
    gammas, log_cell = grid(1, 6, 0.04)

    def evidence(kept):
        # The prior stays that of all the rows, so z's units and centre are carried over.
        units = Z[kept].std() / Z.std()
        return Dense(
            X[kept], y[kept], Z[kept], gammas * units, log_cell + np.log(units), w[kept], units
        ).log_normaliser

    whole, rows = evidence(slice(None)), fit.loo().pointwise
    assert rows["refitted"].any()
    expected = [whole - evidence(np.arange(16) != row) for row in range(16)]
    np.testing.assert_allclose(rows["elpd"], expected, atol=1e-4)
    expected = [whole - evidence(data["g"] != level) for level in range(3)]
    np.testing.assert_allclose(fit.loo(by=data["g"]).pointwise["elpd"], expected, atol=1e-4)


def test_the_cure_is_not_flagged_and_ranks_first():
    data, proper = fanned(300), {"sd": 10, "a0": 1, "b0": 1}
    plain = lz.fit("y ~ x", data, lz.IndependentNormal(**proper), weights="w", seed=0)
    cured = lz.fit("y ~ x", data, lz.Heteroskedastic("x + z", **proper), weights="w", seed=0)
    assert plain.ppc().loc["changing spread", "flagged"]
    assert not cured.ppc()["flagged"].any()
    assert lz.compare({"plain": plain, "cured": cured}).index[0] == "cured"
    assert cured.log_evidence > plain.log_evidence + 10


@pytest.mark.parametrize(
    ("prior", "n"),
    [
        (lz.Heteroskedastic(), 40),
        (lz.Heteroskedastic("C(g)"), 40),
        (lz.Heteroskedastic("z", sd=5), 9),
        (lz.Heteroskedastic("x + z", sd=5, sigma=stats.expon(scale=3)), 40),
    ],
    ids=repr,
)
def test_a_saved_fit_needs_no_rows(prior, n, tmp_path):
    data = fanned(n)
    fit = lz.fit("y ~ x", data, prior, seed=0, tolerance=0.05)
    fit.save(tmp_path / "fit.linzoo")
    with np.load(tmp_path / "fit.linzoo") as arrays:
        assert not any(np.isin(data["y"], values).any() for values in arrays.values())
    for again in (lz.load(tmp_path / "fit.linzoo"), pickle.loads(pickle.dumps(fit))):
        pd.testing.assert_frame_equal(again.summary(), fit.summary())
        pd.testing.assert_frame_equal(again.predict(data), fit.predict(data))
        assert again.draws(50).equals(fit.draws(50))
    loaded = lz.load(tmp_path / "fit.linzoo")
    pd.testing.assert_series_equal(loaded.r2(), fit.r2())
    assert loaded.loo(data=data).elpd == pytest.approx(fit.loo().elpd)


def test_an_update_is_a_fit_to_all_the_rows():
    data, prior = fanned(), lz.Heteroskedastic("z")
    updated = lz.fit("y ~ x", data[:25], prior).update(data[25:])
    pd.testing.assert_frame_equal(updated.summary(), lz.fit("y ~ x", data, prior).summary())


@pytest.mark.parametrize(
    ("formula", "prior", "message"),
    [
        ("y ~ x", {"spread": "x + one"}, "'one' is constant"),
        ("y ~ x + one", {"sd": 1}, "'one' is constant"),
        ("y ~ x", {"spread": "xx"}, "'xx'"),
        ("y ~ 1", {}, "no column to change with"),
        ("y ~ C(many)", {}, "39 spread columns, past the limit of 30.*spread="),
        ("y ~ x", {"spread": ["x"]}, "spread must be terms"),
        ("y ~ x", {"scale": 0}, "scale must be"),
        ("one ~ x", {}, "fit the response exactly"),
    ],
)
def test_bad_input_is_named(formula, prior, message):
    data = fanned(80).assign(one=0.1, many=np.arange(80) % 40)
    with pytest.raises(ValueError, match=message):
        lz.fit(formula, data, lz.Heteroskedastic(**prior))
