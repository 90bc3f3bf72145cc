"""The multilevel twin against its definition, with dense matrices and no shortcuts."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
import zoo
from scipy import integrate, optimize, special, stats

import linzoo as lz


def unbalanced(n=36, seed=0, sd=1.5):
    rng = np.random.default_rng(seed)
    g, h = rng.permutation(np.arange(n) ** 2 * 7 // n**2), rng.integers(0, 5, n)
    x, w = rng.normal(3, 2, n), rng.uniform(0.5, 2, n)
    effects = sd * rng.normal(size=(3, 7))
    y = 1 + x + effects[0, g] + 0.3 * effects[1, g] * x + effects[2, h] + rng.normal(size=n)
    return pd.DataFrame({"y": y, "x": x, "z": rng.normal(size=n), "g": g, "h": h, "w": w})


def indicators(labels):
    return (labels.to_numpy()[:, None] == np.unique(labels)).astype(float)


class Dense:
    """θ and u ~ N(0, σ² diag(τ²)) given each node, from Henderson's equations written out."""

    def __init__(self, data, Zs, log_taus, step):
        X, y, w = np.c_[np.ones(len(data)), data["x"]], data["y"].to_numpy(), data["w"].to_numpy()
        self.columns, self.taus = np.hstack([X, *Zs]), np.exp(log_taus)
        penalties = np.repeat(self.taus**-2, [Z.shape[1] for Z in Zs], axis=1)
        diagonal = np.pad(penalties, [(0, 0), (2, 0)])
        precision = self.columns.T * w @ self.columns + diagonal[:, None] * np.eye(
            diagonal.shape[1]
        )
        self.covariance = np.linalg.inv(precision)
        self.means = self.covariance @ (self.columns.T @ (w * y))
        misfit = (y - self.means @ self.columns.T) ** 2 @ w + (diagonal * self.means**2).sum(axis=1)
        self.df = len(y) - 2
        self.scale = np.sqrt(misfit / self.df)
        log_density = (
            (np.log(w).sum() + np.log(penalties).sum(axis=1) - np.linalg.slogdet(precision)[1]) / 2
            + special.gammaln(self.df / 2)
            - self.df / 2 * np.log(np.pi * misfit)
            + (stats.halfcauchy.logpdf(self.taus) + log_taus).sum(axis=1)
        )
        self.weights = special.softmax(log_density)
        self.log_normaliser = special.logsumexp(log_density) + len(Zs) * np.log(step)

    def describe(self, row, extra=0.0):
        """Of row @ (θ, u), plus noise of variance σ² · extra."""
        loc = self.means @ row
        each = stats.t(self.df, loc, self.scale * np.sqrt(row @ self.covariance @ row + extra))
        mean = loc @ self.weights
        sd = np.sqrt((each.var() + (loc - mean) ** 2) @ self.weights)

        def quantile(level):
            ends = mean - 9 * sd, mean + 9 * sd
            return optimize.brentq(lambda x: each.cdf(x) @ self.weights - level, *ends)

        return [mean, sd, quantile(0.025), quantile(0.975)]

    def describe_scale(self, factor):
        """The mean and sd of σ · factor, and its distribution function."""
        variance = stats.invgamma(self.df / 2, scale=self.df / 2 * (self.scale * factor) ** 2)
        mean = (self.scale * factor) @ self.weights * np.sqrt(self.df / 2)
        mean /= special.poch((self.df - 1) / 2, 0.5)
        sd = np.sqrt(variance.mean() @ self.weights - mean**2)
        return mean, sd, lambda x: variance.cdf(x**2) @ self.weights


COLUMNS = ["mean", "sd", "lower", "upper"]


@pytest.mark.parametrize(
    ("terms", "sd"), [("(1|g)", 0), ("(1|g)", 1.5), ("(1|g) + (1|h)", 1.5), ("(x||g)", 0)]
)
def test_a_grid_matches_brute_force(terms, sd):
    data = unbalanced(sd=sd)
    G, unit = indicators(data["g"]), np.sqrt(np.mean(data["w"] * data["x"] ** 2))
    second = {"(1|g) + (1|h)": [indicators(data["h"])], "(x||g)": [G * data[["x"]].values / unit]}
    Zs = [G, *second.get(terms, [])]
    # The step must resolve σ too, or the distribution function of σ · τ would be lumpy.
    step = 0.125
    axis = np.arange(-17, 6.5, step)
    dense = Dense(data, Zs, np.array(list(product(axis, repeat=len(Zs)))), step)
    fit = lz.fit(f"y ~ x + {terms}", data, weights="w")
    assert fit.posterior.method == "quadrature"
    assert fit.posterior.log_normaliser == pytest.approx((dense.log_normaliser, 0), abs=1e-6)

    def close(found, expected):
        assert np.abs(np.asarray(found) - expected).max() < 1e-6 * max(expected[1], 1)

    rows, summary = np.eye(dense.columns.shape[1]), fit.summary()
    close(summary.loc["Intercept", COLUMNS], dense.describe(rows[0]))
    close(summary.loc["x", COLUMNS], dense.describe(rows[1]))
    effect = ("g", "3", "Intercept")
    close(fit.group_effects().loc[effect, COLUMNS], dense.describe(rows[5]))
    close(fit.group_effects(total=True).loc[effect, COLUMNS], dense.describe(rows[0] + rows[5]))
    first, noise = data.head(1), 1 / data["w"][0]
    close(fit.predict(first).iloc[0], dense.describe(dense.columns[0], noise))
    line = rows[0] + data["x"][0] * rows[1]
    close(fit.predict(first, noise=False, groups=False).iloc[0], dense.describe(line))
    loads = np.array([Z[0] @ Z[0] for Z in Zs])
    new = fit.predict(first.assign(g=99, h=99), new_levels=True).iloc[0]
    close(new, dense.describe(line, noise + dense.taus**2 @ loads))

    factors = [1.0, *(dense.taus / [1, unit if "||" in terms else 1][: len(Zs)]).T]
    for name, factor in zip(summary.index[2:], factors, strict=True):
        mean, spread, cdf = dense.describe_scale(factor)
        close(summary.loc[name, ["mean", "sd"]], [mean, spread])
        levels = [cdf(x) for x in summary.loc[name, ["lower", "median", "upper"]]]
        assert levels == pytest.approx([0.025, 0.5, 0.975], abs=2e-6)


def log_prior_times_likelihood(data, draw, eta):
    """For y ~ x + (x + z|g), with the standardised prior's Jacobian by differences."""
    Z, w = np.c_[np.ones(len(data)), data[["x", "z"]]], data["w"].to_numpy()
    centre = np.average(Z[:, 1:], axis=0, weights=w)
    spread = np.sqrt(w @ (Z[:, 1:] - centre) ** 2 / len(w))
    to_standard, pairs = np.vstack([[1, *centre], np.diag([1, *spread])[1:]]), np.triu_indices(3, 1)

    def covariance(values):
        correlation = np.eye(3)
        correlation[pairs] = correlation[pairs[::-1]] = values[3:]
        return correlation * np.outer(values[:3], values[:3])

    def standardised(values):
        matrix = to_standard @ covariance(values) @ to_standard.T / draw["sigma"] ** 2
        taus = np.sqrt(matrix.diagonal())
        return np.append(taus, (matrix / np.outer(taus, taus))[pairs])

    values = np.append(draw["group_sd"], draw["group_cor"])
    jacobian = [
        (standardised(values + h) - standardised(values - h)) / 2e-6 for h in 1e-6 * np.eye(6)
    ]
    own = standardised(values)
    # The volume of the 3 by 3 correlation matrices under det^(eta − 1) (Joe 2006).
    volume = 2 ** (6 * eta - 1) * special.beta(eta + 0.5, eta + 0.5) ** 2 * special.beta(eta, eta)
    determinant = np.linalg.det(covariance(np.append([1, 1, 1], own[3:])))
    effects = draw["group_effect"].reshape(-1, 3)
    mean = draw["intercept"] + draw["beta"][0] * data["x"] + (Z * effects[data["g"]]).sum(axis=1)
    return (
        stats.halfcauchy(scale=0.7).logpdf(own[:3]).sum()
        + (eta - 1) * np.log(determinant)
        - np.log(volume)
        + np.linalg.slogdet(jacobian)[1]
        + stats.multivariate_normal(cov=covariance(values)).logpdf(effects).sum()
        + stats.norm([1, 0], [3, 2]).logpdf([draw["intercept"], draw["beta"][0]]).sum()
        + stats.expon(scale=2).logpdf(draw["sigma"])
        + stats.norm(mean, draw["sigma"] / np.sqrt(w)).logpdf(data["y"]).sum()
    )


def test_the_joint_density_is_prior_times_likelihood():
    data, eta = unbalanced(), 2.5
    prior = lz.Multilevel(0.7, eta, mean=[1, 0], sd=[3, 2], sigma=stats.expon(scale=2))
    posterior = lz.fit("y ~ x + (x + z|g)", data, prior, weights="w", tolerance=0.05).posterior
    draws = posterior.draw(4, np.random.default_rng(0), effects=True)
    each = [{name: values[k] for name, values in draws.items()} for k in range(4)]
    expected = [log_prior_times_likelihood(data, draw, eta) for draw in each]
    assert posterior.log_joint(draws) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("formula", ["y ~ x + (1|g) + (1|h)", "y ~ 0 + x + (x|g)"])
def test_joint_predictions_agree_with_their_draws(formula):
    data, n = unbalanced(), 4000
    fit = lz.fit(formula, data, tolerance=0.02)
    new = pd.DataFrame({"x": [1.0, 2, 3, 4], "g": [2, 2, 99, 99], "h": [0, 1, 0, 77]})
    joint = fit.predictive(new, new_levels=True)
    drawn = joint.rvs(n, random_state=0)
    # Each pair's difference tests a covariance, and clipping keeps its own error small.
    for first, second in [(0, 1), (2, 3), (0, 2)]:
        pair = np.ix_([first, second], [first, second])
        sd = np.sqrt(np.array([1, -1]) @ joint.cov[pair] @ [1, -1])
        z = (drawn[:, first] - drawn[:, second] - joint.mean[first] + joint.mean[second]) / sd
        assert abs(z.mean()) < zoo.Z / np.sqrt(n)
        assert abs(np.mean(z**2) - 1) < zoo.Z * np.std(z**2) / np.sqrt(n)
    one = fit.predictive(new[2:3], new_levels=True)
    assert one.logpdf([[0.0], [5.0]]) == pytest.approx(joint.marginal(2).logpdf([0.0, 5.0]))


def test_the_joint_density_of_new_rows_is_a_ratio_of_evidences():
    data, prior = unbalanced(), lz.Multilevel(sd=4, a0=2, b0=1)
    later = data[(data["g"] == 6) | (data.index < 2)]
    before = lz.fit("y ~ x + (1|g)", data.drop(later.index), prior)
    density = before.predictive(later, new_levels=True).logpdf(later["y"])
    after = before.update(later)
    assert density == pytest.approx(after.log_evidence - before.log_evidence, abs=1e-5)
    pd.testing.assert_frame_equal(after.summary(), lz.fit("y ~ x + (1|g)", data, prior).summary())


def test_an_update_puts_new_levels_in_their_places():
    data = unbalanced()
    fit = lz.fit("y ~ x + (1|g)", data[data["g"] > 1]).update(data[data["g"] <= 1])
    whole = lz.fit("y ~ x + (1|g)", data)
    pd.testing.assert_frame_equal(fit.group_effects(), whole.group_effects())


def test_eight_schools(reference_data):
    models = json.loads((reference_data / "posteriordb/other_models.json").read_text())
    record = models["eight_schools-eight_schools_noncentered"]
    y, se = (np.array(record["data"][name], dtype=float) for name in ("y", "sigma"))
    data = pd.DataFrame({"y": y, "school": range(1, 9)})
    fit = lz.fit("y ~ (1|school)", data, lz.Multilevel(sd=5, sigma=1, scale=5), weights=se**-2)
    schools = fit.predictive(data, noise=False)
    marginals = [*map(schools.marginal, range(8)), fit.marginal("Intercept")]
    marginals.append(fit.marginal("sd(Intercept|school)"))
    # The reference is 10,000 draws that are as good as independent.
    for marginal, drawn in zip(marginals, record["parameters"].values(), strict=True):
        assert abs(marginal.mean() - drawn["mean"]) < zoo.Z * marginal.std() / 100
        ends = marginal.cdf([drawn["q05"], drawn["q95"]])
        assert ends == pytest.approx([0.05, 0.95], abs=zoo.Z * np.sqrt(0.05 * 0.95) / 100)

    def evidence(tau):
        likelihood = stats.multivariate_normal(cov=np.diag(se**2 + tau**2) + 25).pdf(y)
        return likelihood * stats.halfcauchy(scale=5).pdf(tau) * 1e13

    expected = np.log(integrate.quad(evidence, 0, 1e4, points=[10, 100])[0] / 1e13)
    assert fit.log_evidence == pytest.approx(expected, abs=1e-6)


def test_slopes_do_not_depend_on_the_units_or_origin_of_their_column():
    data = unbalanced()
    moved = data.assign(x=data["x"] * 86400 + 1.7e9)
    first, second = (lz.fit("y ~ x + (x|g)", each).predict(each) for each in (data, moved))
    assert np.abs((first - second).div(first["sd"], axis=0)).max(axis=None) < 0.02


@pytest.mark.parametrize(
    ("formula", "levels", "index"),
    [("y ~ x + (1|g)", 2, 2), ("y ~ x + (1|g)", 3, 3), ("y ~ x + between + (1|g)", 3, 2)],
)
def test_few_levels_leave_heavy_tails(formula, levels, index):
    data = unbalanced().assign(g=np.arange(36) % levels).eval("between = g ** 2")
    fit = lz.fit(formula, data)
    assert fit.marginal("sd(Intercept|g)").tail_index == index
    sds = fit.summary()["sd"]
    assert np.isinf(sds[["Intercept", "sd(Intercept|g)"]]).tolist() == [index <= 2] * 2
    assert np.isfinite([sds["x"], sds["sigma"], *fit.predict(data[:3])["sd"]]).all()
    new = fit.predict(data[:1].assign(g=9), new_levels=True).iloc[0]
    assert np.isinf(new["sd"]) == (index <= 2) and np.isfinite(new["upper"])


def test_with_no_room_for_groups_it_is_the_reference():
    data = unbalanced()
    found = lz.fit("y ~ x + (1|g)", data, lz.Multilevel(scale=1e-14)).summary()[:3]
    pd.testing.assert_frame_equal(found, lz.fit("y ~ x", data).summary(), rtol=1e-5)


@pytest.mark.parametrize("formula", ["y ~ x + (1|g/h)", "y ~ x + (x|g)"])
def test_a_saved_fit_is_the_same_fit(formula, tmp_path):
    data = unbalanced()
    fit = lz.fit(formula, data, seed=3)
    fit.save(tmp_path / "fit.npz")
    loaded = lz.load(tmp_path / "fit.npz")
    for ask in (lz.Fit.summary, lz.Fit.group_effects, lambda each: each.predict(data[:3])):
        pd.testing.assert_frame_equal(ask(loaded), ask(fit))


def test_r2_shares_out_the_variance():
    rng, g = np.random.default_rng(0), np.arange(8000) // 8
    x, u, v = rng.normal(size=8000), *stats.zscore(rng.normal(size=(2, 1000)), axis=1)
    data = pd.DataFrame({"y": x + u[g] + v[g] * x + rng.normal(size=8000), "x": x + 5, "g": g})
    fit = lz.fit("y ~ x + (x|g)", data, tolerance=0.05)
    for groups, share in [(True, 3 / 4), (False, 1 / 4)]:
        r2 = fit.r2(groups=groups)
        assert abs(r2["mean"] - share) < zoo.Z * r2["sd"] < 0.1


@pytest.mark.parametrize(
    ("formula", "change", "prior", "message"),
    [
        ("y ~ (1|g)", {"g": "a"}, None, "'g' has only one level, 'a'"),
        ("y ~ (1|g)", {"g": range(36)}, None, "Each level of 'g' has one row"),
        ("y ~ (1|g)", {"y": lambda d: d["g"] ** 2}, None, "group effects fit the response exactly"),
        ("y ~ (1|g) + (1|h)", {"y": lambda d: d["g"] ** 2 + d["h"]}, None, "response exactly"),
        ("y ~ x + z + (1|g)", {"z": lambda d: 2 * d["x"]}, None, "'x' and 'z' are collinear"),
        ("y ~ (poly(x, 7)|g)", {}, None, "36 sds and correlations, past the limit of 30"),
        ("y ~ x + (1|g)", {}, lz.Ridge(), r"Ridge has no group effects.*Use Multilevel\(\)"),
        ("y ~ x", {}, lz.Multilevel(), "needs a formula with a group term"),
    ],
)
def test_bad_input_is_named(formula, change, prior, message):
    with pytest.raises(ValueError, match=message):
        lz.fit(formula, unbalanced().assign(**change), prior)


def test_an_unseen_level_is_never_silently_new():
    data = unbalanced().assign(g=lambda table: "farm " + table["g"].astype(str))
    fit, new = lz.fit("y ~ x + (1|g)", data), pd.DataFrame({"x": 1.0, "g": ["farm 1", "Farm 2"]})
    for ask in (fit.predict, fit.predictive):
        with pytest.raises(ValueError, match=r"'Farm 2' in row 1.*mean 'farm 2'.*new_levels=True"):
            ask(new)
    assert fit.predict(new.assign(g=["farm 1", None]))["mean"].isna().tolist() == [False, True]
    assert fit.predict(new[["x"]], groups=False)["mean"].nunique() == 1
