"""Multilevel posteriors that are far out, have two modes, or have more effects than rows."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import linzoo as lz
from linzoo.analytic.numerics.solvers.nodes import climbing
from linzoo.analytic.numerics.solvers.nodes.sampling import runner


def grouped(groups, size, others=3):
    rng = np.random.default_rng(0)
    g, h = np.repeat(np.arange(groups), size), np.arange(groups * size) % others
    x = rng.normal(size=len(g))
    y = rng.normal(size=groups)[g] + rng.normal(size=len(g))
    return pd.DataFrame({"y": y, "x": x, "g": g, "h": h})


def indicators(labels):
    return np.eye(labels.max() + 1)[labels]


def scales_by_brute_force(data, Zs, axis):
    """The means and sds of σ and of each σ·τ, under a flat intercept, by QR on the rows."""
    log_taus = np.array(list(product(axis, repeat=len(Zs))))
    taus = np.repeat(np.exp(log_taus), [Z.shape[1] for Z in Zs], axis=1)
    (n, q), columns = np.hstack(Zs).shape, np.c_[np.hstack(Zs), np.ones(len(data)), data["y"]]
    rows = np.zeros((len(taus), n + q, q + 2))
    rows[:, :n], rows[:, n:, :q] = columns, np.eye(q) / taus[:, None]
    logs = np.log(np.abs(np.linalg.qr(rows, "r").diagonal(axis1=1, axis2=2)))
    log_prior = -np.logaddexp(log_taus, -log_taus).sum(axis=1) - np.log(taus).sum(axis=1)
    weights = special.softmax(log_prior - logs[:, :-1].sum(axis=1) - (n - 1) * logs[:, -1])
    roots = np.exp(logs[:, -1:] + np.pad(log_taus, [(0, 0), (1, 0)]))
    mean = weights @ roots / np.sqrt(2) / special.poch(n / 2 - 1, 0.5)
    return np.c_[mean, np.sqrt(weights @ roots**2 / (n - 3) - mean**2)]


def one_level(data, log_taus, sd, sigma):
    """The weight of each log τ under a N(0, sd²) intercept, from the means of equal groups."""
    means = data.groupby("g")["y"].mean().to_numpy()
    count = len(means)
    variance = sigma**2 * (np.exp(2 * log_taus) + count / len(data))
    between = -(count - 1) / 2 * np.log(variance) - count * means.var() / (2 * variance)
    overall = stats.norm.logpdf(means.mean(), 0, np.sqrt(sd**2 + variance / count))
    return special.softmax(between + overall - np.logaddexp(log_taus, -log_taus))


@pytest.mark.parametrize("sd", [100, 1e4])
def test_a_strong_factor_of_three_levels_crossed_with_another(sd):
    data = grouped(4, 3)
    data["y"] += sd * np.array([1, -1, 0.3])[data["h"]]
    fit = lz.fit("y ~ 1 + (1|g) + (1|h)", data)
    Zs = [indicators(data["g"]), indicators(data["h"])]
    expected = scales_by_brute_force(data, Zs, np.arange(-15, 25, 0.4))
    assert fit.summary()[["mean", "sd"]][1:].to_numpy() == pytest.approx(expected, rel=5e-6)
    by_level = data.groupby("h")["y"].mean()
    effects = fit.group_effects("h", total=True)
    assert effects["mean"].to_numpy() == pytest.approx(by_level, abs=100 / sd)


def test_nested_effects_may_be_a_million_times_the_noise():
    data = grouped(8, 3).eval("h = g // 2")
    data["y"] += 1e6 * np.array([1, -1, 0.3, 2])[data["h"]]
    Zs = [indicators(data["g"]), indicators(data["h"])]
    expected = scales_by_brute_force(data, Zs, np.arange(-15, 22, 0.35))
    found = lz.fit("y ~ 1 + (1|g) + (1|h)", data).summary()
    assert found[["mean", "sd"]][1:].to_numpy() == pytest.approx(expected, rel=5e-6)


def test_two_independent_effects_for_two_rows_of_each_group():
    data = grouped(4, 2, others=2)
    fit = lz.fit("y ~ 1 + (h||g)", data)
    G = indicators(data["g"])
    Zs = [G, G * data[["h"]].to_numpy() * np.sqrt(2)]
    expected = scales_by_brute_force(data, Zs, np.arange(-16, 16, 0.3))
    expected[2] *= np.sqrt(2)
    assert fit.summary()[["mean", "sd"]][1:].to_numpy() == pytest.approx(expected, rel=5e-6)


@pytest.mark.parametrize(
    ("groups", "shift", "sd", "sigma"),
    [(30, 1e4, 100, 1), (30, 1e4, 440, 1), (2, 0, 1e8, 1), (4, 0, 10, 1e-7)],
    ids=["conflict", "both modes", "vague prior", "sigma far off"],
)
def test_the_priors_may_put_an_sd_far_from_the_data(groups, shift, sd, sigma):
    data = grouped(groups, 3)
    means = data.groupby("g")["y"].transform("mean")
    data["y"] = shift + means + sigma * (data["y"] - means)
    log_taus = np.arange(-20, 45, 0.02)
    weights, sds = one_level(data, log_taus, sd, sigma), sigma * np.exp(log_taus)
    mean = weights @ sds
    found = lz.fit("y ~ 1 + (1|g)", data, lz.Multilevel(sd=sd, sigma=sigma)).summary()
    expected = mean, np.sqrt(weights @ (sds - mean) ** 2)
    assert list(found.loc["sd(Intercept|g)", ["mean", "sd"]]) == pytest.approx(expected, rel=5e-6)


def test_an_sd_has_its_moments_with_more_columns_than_rows():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(6, 8)), columns=list("yabcdefh")).assign(g=[0, 1, 2] * 2)
    fit = lz.fit("y ~ . + (1|g)", data, lz.Multilevel(sd=2, a0=2, b0=2))
    drawn = fit.posterior.draw(20_000, rng)["group_sd"]
    row = fit.summary().loc["sd(Intercept|g)"]
    assert np.isfinite(row["sd"])
    assert row["mean"] == pytest.approx(drawn.mean(), abs=4 * row["sd"] / np.sqrt(len(drawn)))


def test_sds_keep_their_proportion_to_effects_that_are_perfectly_correlated():
    data = grouped(8, 5)

    def sd(size):
        tilted = data.assign(y=data["y"] + size * data["g"] * (1 + data["x"]))
        return lz.fit("y ~ x + (x|g)", tilted).summary().loc["sd(x|g)", ["mean", "mcse"]] / size

    (small, error), (large, other) = sd(1e3), sd(1e6)
    assert large == pytest.approx(small, abs=4 * np.hypot(error, other))


def test_a_search_with_one_start_finds_that_either_factor_may_explain_the_data(monkeypatch):
    data = grouped(12, 3).eval("k = h")
    data["y"] += 100 * np.random.default_rng(1).normal(size=12)[data["g"].clip(1)]
    data["h"] = data["g"].clip(1)
    formula, row = "y ~ 1 + (1|g) + (1|h) + (1|k)", ("sd(Intercept|g)", ["mean", "mcse"])
    expected, error = lz.fit(formula, data).summary().loc[row]
    monkeypatch.setattr(climbing, "SEARCH_SECONDS", 0.0)
    found, peaks = [], climbing.search
    monkeypatch.setattr(runner, "search", lambda *given: found.extend(peaks(*given)) or found)
    mean, other = lz.fit(formula, data).summary().loc[row]
    assert {peak.centre[:2].argmax() for peak in found} == {0, 1}
    assert mean == pytest.approx(expected, abs=4 * np.hypot(error, other))


def test_errors_name_a_cure_that_suits_group_terms():
    data = grouped(6, 3)
    with pytest.raises(lz.NoEvidenceError, match="finite sd"):
        _ = lz.fit("y ~ x + (1|g)", data).log_evidence
    data["y"] += 1e8 * (data["g"] ** 2 + data["h"])
    for prior in (lz.Multilevel(), lz.Multilevel(a0=1, b0=1)):
        with pytest.raises(lz.NoPosteriorError, match="so many times σ"):
            lz.fit("y ~ x + (1|g) + (1|h)", data, prior)


def test_a_scale_too_wide_to_compute_is_named_as_the_cause():
    data, formula = grouped(10, 6), "y ~ (1|g) + (1|h)"
    with pytest.raises(lz.NoPosteriorError, match=r"cannot be computed with scale=1e\+10"):
        lz.fit(formula, data, lz.Multilevel(scale=1e10))
    assert np.isfinite(lz.fit(formula, data, lz.Multilevel(scale=1000)).posterior.sd).all()


@pytest.mark.parametrize("seed", range(4))
def test_more_columns_than_rows_may_span_few_directions(seed):
    data, rng = grouped(4, 3), np.random.default_rng(seed)
    X = np.round(3 * rng.normal(size=(12, 2))) @ rng.integers(-3, 4, (2, 15))
    # The prior is the same in every direction, so those that no row sees can be rotated out.
    seen = np.linalg.svd(X)[2][:2].T

    def moments(columns):
        table = pd.DataFrame(columns).add_prefix("x")
        formula = f"y ~ {' + '.join(table)} + (1|g)"
        fit = lz.fit(formula, table.assign(y=data["y"], g=data["g"]), lz.Multilevel(sd=10))
        return fit.summary().loc[["Intercept", "sigma", "sd(Intercept|g)"], ["mean", "sd"]]

    np.testing.assert_allclose(moments(X), moments(X @ seen), rtol=1e-4)
