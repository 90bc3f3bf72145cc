import arviz as az
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import linzoo as lz
from linzoo.analytic.numerics.groups.algebra.effects import Effects
from linzoo.analytic.numerics.loo import levels, refits
from linzoo.analytic.numerics.loo.nodes import stages


def table(n=24, groups=6, seed=0):
    rng = np.random.default_rng(seed)
    g, h = np.append(rng.integers(groups - 1, size=n - 1), groups - 1), rng.integers(4, size=n)
    x, w = rng.normal(size=n), rng.uniform(0.5, 2, n)
    y = x + rng.normal(size=groups)[g] + rng.normal(size=4)[h] / 2 + rng.normal(size=n) / w**0.5
    return pd.DataFrame({"y": y, "x": x, "g": g, "h": h, "w": w, "c": rng.integers(1, 3, n)})


def log_evidence(data, kernels, prior, step):
    """From the dense covariance of the rows, on an even grid of each log τ."""
    axis = np.arange(-14, 12, step)
    taus = np.exp(np.stack(np.meshgrid(*[axis] * len(kernels)), -1).reshape(-1, len(kernels)))
    log_prior = (stats.halfcauchy.logpdf(taus) + np.log(taus * step)).sum(axis=1)
    V = np.diag(1 / data["w"]) + np.tensordot(taus**2, kernels, 1)
    D, n = np.column_stack([np.ones(len(data)), data["x"], data["y"]]), len(data)
    root = np.linalg.cholesky(V)
    pivots = np.abs(np.linalg.qr(np.linalg.solve(root, D), "r").diagonal(axis1=1, axis2=2))
    terms = -np.log(root.diagonal(axis1=1, axis2=2)).sum(axis=1) - np.log(pivots[:, :2]).sum(axis=1)
    misfit, shape = pivots[:, 2] ** 2, (n - 2) / 2
    if prior.sigma:
        terms += -misfit / prior.sigma**2 / 2 - shape * np.log(2 * np.pi * prior.sigma**2)
    else:
        terms += special.gammaln(shape) - shape * np.log(np.pi * misfit)
    return special.logsumexp(terms + log_prior)


def brute_force(data, factors, units, prior, step=0.2):
    def evidence(rows):
        kernels = [np.equal.outer(*[rows[name].to_numpy()] * 2) for name in factors]
        return log_evidence(rows, kernels, prior, step)

    whole = evidence(data)
    return np.array([whole - evidence(data.drop(index=unit)) for unit in units])


def by_level(data, name):
    return [data.index[data[name] == level] for level in data[name].unique()]


def refitted(fit, by, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(levels, "LARGEST_BLOCK", 0)
        return fit.loo(by=by)


@pytest.mark.parametrize("prior", [lz.Multilevel(), lz.Multilevel(sigma=0.8)], ids=repr)
@pytest.mark.parametrize("case", ["plain", "outlier", "lone outlier", "code"])
def test_rows_and_groups_equal_dense_refits(prior, case):
    data = table()
    column, row, value = {
        "plain": ("y", 3, 0),
        "outlier": ("y", 3, 300),
        "lone outlier": ("y", 23, 300),
        "code": ("x", 3, 9999999),
    }[case]
    data.loc[row, column] = value
    fit = lz.fit("y ~ x + (1|g)", data, prior, weights="w")
    rows, groups = fit.loo(), fit.loo(by="g")
    assert_allclose(
        rows.elpd_i, brute_force(data, "g", data.index, prior, 0.1), atol=1e-5, rtol=1e-8
    )
    units = by_level(data, "g")
    assert_allclose(groups.elpd_i, brute_force(data, "g", units, prior, 0.1), atol=1e-5, rtol=1e-8)
    assert rows.mcse == groups.mcse == 0 and not rows.warning and not groups.warning
    assert rows.pointwise["refitted"][row] or case == "plain"


@pytest.mark.parametrize("value", [2.0, 300.0])
def test_the_score_is_the_tail_of_the_held_out_density(value):
    """The only row of its level, whose far tail comes from a τ that the other rows rule out."""
    data, prior = table(), lz.Multilevel()
    data.loc[23, "y"] = value
    score = lz.fit("y ~ x + (1|g)", data, weights="w").loo().pointwise["score"][23]
    points, weights = np.polynomial.legendre.leggauss(20)
    beyond = 2 * value / (points + 1)
    moved = [data.assign(y=np.append(data["y"][:23], each)) for each in beyond]
    densities = np.exp([brute_force(each, "g", [23], prior)[0] for each in moved])
    assert score == pytest.approx(
        stats.norm.isf(weights @ (densities * beyond**2) / 2 / value), 1e-3
    )


@pytest.mark.parametrize(("terms", "factors"), [("(1|g) + (1|h)", "gh"), ("(1|h/g)", "hk")])
def test_crossed_effects_stay_and_nested_ones_go(terms, factors):
    data, prior = table(), lz.Multilevel()
    data["k"] = 10 * data["h"] + data["g"]
    fit = lz.fit(f"y ~ x + {terms}", data, weights="w")
    expected = brute_force(data, factors, [23, by_level(data, "h")[0]], prior, 0.45)
    assert_allclose([fit.loo().elpd_i[23], fit.loo(by="h").elpd_i[0]], expected, atol=1e-3)


def test_counts_are_repeated_rows():
    data = table(40)
    counted = lz.fit("y ~ x + (1|g)", data, weights="w", counts="c")
    written = lz.fit("y ~ x + (1|g)", data.loc[data.index.repeat(data["c"])], weights="w")
    for by in (None, "g"):
        ours, theirs = (
            each.loo(by=by).pointwise.drop(columns="refitted") for each in (counted, written)
        )
        assert_allclose(ours.astype(float), theirs.astype(float), atol=1e-5)


def test_blocks_equal_refits_under_a_proper_prior(monkeypatch):
    fit = lz.fit("y ~ x + (1|g)", table(60, 8), lz.Multilevel(sd=2.0, sigma=1.0), weights="w")
    ours, theirs = fit.loo(by="g"), refitted(fit, "g", monkeypatch)
    assert theirs.pointwise["refitted"].all() and not ours.pointwise["refitted"].all()
    assert_allclose(ours.elpd_i, theirs.elpd_i, atol=1e-5)
    assert ours.p == pytest.approx(theirs.p, abs=1e-4)
    assert_allclose(fit.loo(by=np.arange(60)).elpd_i, fit.loo().elpd_i, atol=1e-5)


def test_a_row_equals_its_refit_when_sigma_is_a_coordinate(monkeypatch):
    fit = lz.fit("y ~ x + (1|g)", table(), lz.Multilevel(sd=2.0), weights="w", counts="c")
    single = int(table()["c"].argmin())
    folds = np.where(np.arange(24) == single, -1, np.arange(24) % 2)
    expected = refitted(fit, folds, monkeypatch).pointwise.loc[-1, "elpd"]
    assert fit.loo().pointwise.loc[single, "elpd"] == pytest.approx(expected, abs=1e-5)


def test_a_loaded_fit_is_scored_on_rows_in_any_order(tmp_path):
    data = table()
    fit = lz.fit("y ~ x + (1|g)", data)
    fit.save(tmp_path / "fit")
    again = lz.load(tmp_path / "fit").loo(data=data[::-1])
    assert_allclose(again.elpd_i[::-1], fit.loo().elpd_i, atol=1e-8)


def test_a_sampler_is_run_for_only_a_few_levels():
    fit = lz.fit("y ~ x", table(), lz.Laplace(), tolerance=0.1)
    with pytest.raises(ValueError, match="24, past the limit of 20"):
        fit.loo(by=np.arange(24))


def test_sampled_nodes_agree_with_refits_within_their_errors(monkeypatch):
    data = table(48)
    data.loc[5, "y"] = 60
    fit = lz.fit("y ~ x + (x|g)", data, tolerance=0.03)
    rows, folds = fit.loo(), np.minimum(np.arange(48), 6)
    exact = refitted(fit, folds, monkeypatch)
    assert rows.pointwise["refitted"][5] and not rows.warning and 0 < rows.mcse < 0.5
    assert_allclose(rows.elpd_i[:6], exact.elpd_i[:6], atol=4 * 0.03)
    ours, theirs = fit.loo(by="g"), refitted(fit, "g", monkeypatch)
    assert abs(ours.elpd - theirs.elpd) < 4 * np.hypot(ours.mcse, theirs.mcse)


def test_a_sketch_of_the_grid_is_as_good_as_all_of_it(monkeypatch):
    data = table(3000, 600)
    data.loc[0, "y"] = 15
    fit = lz.fit("y ~ x + (1|g)", data, weights="w")
    whole = fit.loo()
    monkeypatch.setattr(stages, "FIRST_SECONDS", 0.0)
    columns = ["elpd", "score", "influence"]
    sketched = fit.loo().pointwise[columns]
    assert_allclose(sketched["elpd"], whole.pointwise["elpd"], atol=1e-6, rtol=0)
    assert_allclose(sketched, whole.pointwise[columns], atol=1e-4, rtol=0)
    assert (sketched["elpd"] != whole.pointwise["elpd"]).mean() > 0.5


def test_rows_past_the_bound_on_refits_are_reported(monkeypatch):
    data = table().assign(z=np.arange(24.0))
    data.loc[3, "x"] = data.loc[4, "z"] = 9999999
    monkeypatch.setattr(refits, "REFIT_WORK", 0.0)
    with pytest.warns(lz.ConvergenceWarning, match="bound on refits allowed 1"):
        result = lz.fit("y ~ x + z + (1|g)", data).loo()
    assert result.warning and np.isinf(result.pareto_k[[3, 4]]).sum() == 1


@pytest.mark.parametrize(
    "prior", [lz.Reference(), lz.GPrior(), lz.Ridge(), lz.Ridge(2.0)], ids=repr
)
def test_other_priors_leave_out_any_labels(prior):
    data = table(12)
    fit = lz.fit("y ~ x", data, prior, weights="w")
    rows, alone = fit.loo(), fit.loo(by=pd.Series(data.index)[::-1])
    assert_allclose(alone.elpd_i, rows.elpd_i, atol=1e-6)
    assert alone.p == pytest.approx(rows.p, abs=1e-5)


def test_a_group_is_predicted_jointly_and_arviz_compares_the_results():
    data = table(40)
    plain, grouped = (
        lz.fit("y ~ x", data).loo(by=data["g"]),
        lz.fit("y ~ x + (1|g)", data).loo(by="g"),
    )
    own, others = data[data["g"] == 2], lz.fit("y ~ x", data[data["g"] != 2])
    expected = others.predictive(own).logpdf(own["y"])
    assert plain.pointwise.loc[2, "elpd"] == pytest.approx(expected)
    assert grouped.pointwise["rows"].tolist() == data.groupby("g", sort=False).size().tolist()
    ranked = az.compare({"plain": plain, "grouped": grouped}, round_to="none")
    assert ranked.loc["plain", "elpd"] == pytest.approx(plain.elpd)
    gaps = plain.pointwise["elpd"].to_numpy() - grouped.pointwise["elpd"].to_numpy()
    assert ranked["dse"].max() == pytest.approx(gaps.std() * 6**0.5)
    assert "on 6 levels" in str(grouped)
    with pytest.raises(ValueError, match="without by="):
        grouped.influential()


@pytest.mark.parametrize(
    ("by", "why"),
    [
        ("h", "holds no column 'h'"),
        ([1, 2], "each of the 24 rows"),
        (np.ones(24), "only one level"),
        (pd.Series([1, 2]), "no label for row 2"),
        ("g", "level '0' alone determines"),
    ],
)
def test_bad_folds_are_refused(by, why):
    data = table()
    with pytest.raises(ValueError, match=why):
        lz.fit("y ~ z + (1|g)", data.assign(z=data["g"] == 0)).loo(by=by)


def test_levels_of_one_size_are_left_out_together(monkeypatch):
    data = table(2000, 500).assign(g=np.arange(2000) // 4)
    fit, calls, covariances = lz.fit("y ~ x + (1|g)", data), [], Effects.covariances

    def counted(self, groups, size):
        calls.append(size)
        return covariances(self, groups, size)

    monkeypatch.setattr(Effects, "covariances", counted)
    assert len(fit.loo(by="g").elpd_i) == 500
    assert len(calls) < 20
