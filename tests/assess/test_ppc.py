import re
import tracemalloc
import warnings

import misfits
import numpy as np
import pytest
import statsmodels.api as sm
import zoo
from numpy.testing import assert_allclose
from scipy import stats

import linzoo as lz
from linzoo.assess import ppc
from linzoo.assess.residuals import holding_out, nulls, passes

KINDS = misfits.KINDS
ANSCOMBE_X = [10, 8, 13, 9, 11, 14, 6, 4, 12, 7, 5]
PARABOLA = [9.14, 8.14, 8.74, 8.77, 9.26, 8.10, 6.13, 3.10, 9.13, 7.26, 4.74]
ONE_STRAY = [7.46, 6.77, 12.74, 7.11, 7.81, 8.84, 6.08, 5.39, 8.15, 6.42, 5.73]


def residuals_of(fit):
    return holding_out.held_out_residuals(fit.solved, fit.rows())


@pytest.mark.parametrize(
    ("case", "n"),
    [
        ("Three normal columns", 200),
        ("n/3 columns", 12),
        ("A factor with up to n/3 levels", 30),
        ("Three lognormal(0, 2) columns", 200),
        ("Counts", 30),
        ("`Ridge()`, n columns", 12),
        ("`GPrior()`, 3n/4 columns", 12),
    ],
)
def test_a_correct_model_is_rarely_flagged(case, n):
    rng, trials = np.random.default_rng(0), 150
    alarms = sum(misfits.CORRECT[case](rng, n).ppc()["flagged"].any() for _ in range(trials))
    assert alarms <= stats.binom.isf(1e-3, trials, ppc.FAMILY_RATE)


@pytest.mark.parametrize("kind", KINDS)
def test_each_misfit_is_flagged_by_name(kind):
    rng = np.random.default_rng(0)
    assert sum(misfits.fit_with(kind, rng).ppc()["flagged"][kind] for _ in range(150)) >= 0.9 * 150


def test_eleven_rows_show_a_curve_and_an_outlier():
    curved, stray = (lz.fit_arrays(ANSCOMBE_X, y).ppc() for y in (PARABOLA, ONE_STRAY))
    assert curved.index[curved["flagged"]].tolist() == ["curvature"]
    assert curved.loc[~curved["flagged"], "meaning"].str.contains("not detected").all()
    assert stray.loc["outliers", "flagged"] and "Row 2 " in stray.loc["outliers", "meaning"]


@zoo.every_normal_pair
def test_the_residuals_are_those_of_least_squares_under_every_prior(kind):
    weights = np.linspace(1, 9, 20)
    fit = zoo.fit(kind, weights=weights)
    rows, roots, ours = fit.rows(), np.sqrt(weights), residuals_of(fit)
    theirs = sm.OLS(rows.y * roots, sm.add_constant(rows.X) * roots[:, None]).fit()
    assert_allclose(ours.held_out(), theirs.get_influence().resid_studentized_internal)
    assert_allclose(ours.studentised(), theirs.get_influence().resid_studentized_external)
    assert_allclose(fit.ppc().loc["outliers", "p_value"], theirs.outlier_test()[:, 2].min())


def test_a_curve_is_tested_as_an_added_column():
    rng = np.random.default_rng(0)
    x, weights = rng.lognormal(size=150), rng.uniform(1, 4, 150)
    y = x + 0.1 * x**2 + rng.normal(size=150) / np.sqrt(weights)
    X = np.vander(x, 3)
    line, parabola = (sm.WLS(y, columns, weights).fit() for columns in (X[:, 1:], X))
    check = lz.fit_arrays(x, y, weights=weights).ppc().loc["curvature"]
    assert_allclose(check["statistic"] ** 2, (line.ssr - parabola.ssr) / line.scale)
    assert_allclose(check["p_value"], 2 * parabola.pvalues[0], rtol=1e-4)
    assert not lz.fit_arrays(X[:, :2], y, weights=weights).ppc().loc["curvature", "flagged"]


def test_pairs_of_rows_are_expected_to_oppose_each_other():
    n = 1200
    pairs = np.repeat(np.eye(n // 2), 2, axis=0)[:, 1:]
    fit = lz.fit_arrays(pairs, np.random.default_rng(0).normal(size=n))
    assert residuals_of(fit).usual_autocorrelation == pytest.approx(-0.5)
    assert not fit.ppc()["flagged"].any()


def test_replicates_have_the_residuals_covariance():
    residuals, count = residuals_of(zoo.fit(lz.Ridge(1.0), n=10, d=15)), 20_000
    raw, basis = (
        residuals.replicate(count, np.random.default_rng(0)).raw,
        residuals.basis(slice(10)),
    )
    expected = np.eye(10) - basis.T @ basis
    assert_allclose(expected.diagonal(), residuals.spare)
    assert_allclose(raw.T @ raw / count, expected, atol=zoo.Z * np.sqrt(2 / count))


def test_the_only_row_of_a_level_is_left_out():
    X, y = zoo.data(n=30)
    y[7] += 50
    others = np.arange(30) != 7
    alone = lz.fit_arrays(np.column_stack([X, ~others]), y).ppc()
    assert_allclose(alone["statistic"], lz.fit_arrays(X[others], y[others]).ppc()["statistic"])


@pytest.mark.parametrize("code", [-999, 99_999, 1e9])
@pytest.mark.parametrize("kind", [lz.Reference, lz.Ridge])
def test_a_missing_value_code_is_the_outlier(kind, code):
    X, y = zoo.data(n=30)
    X[7, 0] = code
    others, columns = np.arange(30) != 7, sm.add_constant(X)
    without = sm.OLS(y[others], columns[others]).fit().get_prediction(columns[7])
    check = lz.fit_arrays(X, y, kind()).ppc().loc["outliers"]
    assert_allclose(check["statistic"], abs(y[7] - without.predicted) / without.se_obs, rtol=1e-5)
    assert check["flagged"] and "Row 7 " in check["meaning"]


def test_a_known_noise_that_is_too_small_is_flagged():
    X, y = misfits.misfit(None, np.random.default_rng(0))
    right, small = (lz.fit_arrays(X, y, lz.IndependentNormal(0, 9, sigma=s)) for s in (1, 0.3))
    assert not right.ppc()["flagged"].any()
    assert small.ppc()["flagged"].tolist() == [kind == "outliers" for kind in KINDS]


def test_wide_data_is_checked_by_leave_one_out_without_its_warnings(monkeypatch):
    def doubtful(solved, rows, held_out=holding_out.held_out):
        warnings.warn("Pareto k", lz.ConvergenceWarning, stacklevel=1)
        return held_out(solved, rows)

    monkeypatch.setattr(holding_out, "held_out", doubtful)
    X, y = zoo.data(n=30, d=60)
    y[3] += 20 * y.std()
    fit = lz.fit_arrays(X, y, lz.Ridge(a0=1, b0=1))
    with warnings.catch_warnings(action="error"):
        check, residuals = fit.ppc().loc["outliers"], residuals_of(fit)
    assert check["flagged"] and "Row 3 " in check["meaning"]
    assert_allclose(stats.norm.cdf(residuals.held_out()), fit.loo().pit, atol=1e-12)


def test_rows_that_leave_no_residual_are_not_checked():
    x = np.arange(10.0)
    for fit in (lz.fit_arrays(x, 1 + 2 * x, zoo.N0), zoo.fit(lz.Reference, n=9, d=7)):
        table = fit.ppc({"mean": np.mean})
        assert table.loc[KINDS, "meaning"].str.startswith("Not checked").all()
        assert table["p_value"].notna().tolist() == [False] * 6 + [True]


@zoo.every_pair
def test_the_sentence_names_the_culprit(kind):
    X, y = misfits.misfit("curvature", np.random.default_rng(0), 400)
    table = lz.fit_arrays(X, y, zoo.prior_for(kind, X, y)).ppc()
    assert table.index.tolist() == KINDS
    assert "curve with x1" in table.loc["curvature", "meaning"]


def test_the_right_weights_clear_the_flag():
    X, y = misfits.misfit("changing spread", np.random.default_rng(0), 2000)
    assert lz.fit_arrays(X, y).ppc().loc["changing spread", "flagged"]
    assert not lz.fit_arrays(X, y, weights=np.exp(-0.7 * X[:, 0])).ppc()["flagged"].any()


def test_the_null_distributions_are_scipys():
    values = np.random.default_rng(0).standard_t(5, size=(20, 50))
    assert_allclose(
        nulls.skewness(stats.skew(values, axis=1), 50), stats.skewtest(values, axis=1)[0]
    )
    assert_allclose(
        nulls.kurtosis(stats.kurtosis(values, axis=1) + 3, 50),
        stats.kurtosistest(values, axis=1)[0],
    )


def test_blocks_do_not_change_the_answer(monkeypatch):
    fit = zoo.fit(lz.Reference, n=5000, weights=np.linspace(1, 2, 5000))
    whole = fit.ppc()
    monkeypatch.setattr(passes, "BLOCK_NUMBERS", 1)
    assert_allclose(fit.ppc()[["statistic", "p_value"]], whole[["statistic", "p_value"]], rtol=1e-7)


def test_a_users_own_statistic():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    fit = lz.fit_arrays(x, np.maximum(x + rng.normal(size=200), 0))
    table = fit.ppc({"zeros": lambda y: np.mean(y == 0), "mean": np.mean})
    assert table.loc[["zeros", "mean"], "flagged"].tolist() == [True, False]
    with pytest.raises(ValueError, match="one number"):
        fit.ppc({"all": np.sort})
    with pytest.raises(ValueError, match="built-in"):
        fit.ppc({"skew": np.mean})


def test_counted_rows_have_no_order():
    table = zoo.fit(lz.Reference, counts=np.full(20, 3)).ppc()
    assert np.isnan(table.loc["dependence", "p_value"]) and not table.loc["dependence", "flagged"]


@pytest.mark.parametrize("kind", [lz.Ridge, lz.Laplace])
def test_no_rows_by_draws_array_is_built(kind):
    fit = zoo.fit(kind, n=100_000)
    tracemalloc.start()
    assert not fit.loo().warning and len(fit.ppc()) == 6
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000 * 8 * 100


def test_many_columns_need_less_memory_than_the_data():
    fit = zoo.fit(lz.Reference, n=12_000, d=250)
    rows = fit.rows()
    tracemalloc.start()
    ppc.ppc(fit.solved, rows, {})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.X.nbytes / 2


def line_and_noise(n=60):
    return np.random.default_rng(0).normal(size=(2, n))


@pytest.mark.parametrize("code", [-999, 999_999_999])
def test_rows_that_share_a_missing_value_code_are_the_outliers(code):
    x, noise = line_and_noise()
    y, coded = 5 * x + noise, np.isin(np.arange(60), [7, 9])
    x[coded] = code
    columns = sm.add_constant(x)
    without = sm.OLS(y[~coded], columns[~coded]).fit().get_prediction(columns[coded])
    table = lz.fit_arrays(x, y).ppc()
    expected = np.abs(y[coded] - without.predicted) / without.se_obs
    assert_allclose(table.loc["outliers", "statistic"], expected.max(), rtol=1e-5)
    assert table.index[table["flagged"]].tolist() == ["outliers"]


@pytest.mark.parametrize("codes", [[-999], [-99_999] * 3, [-9999, 9999], [1e12, 1e6]])
def test_missing_value_codes_do_not_hide_a_curve(codes):
    x, noise = line_and_noise()
    y, k = 5 * x**2 + noise, len(codes)
    x[:k] = codes
    coded, clean = (lz.fit_arrays(x[i:], y[i:]).ppc().drop("outliers") for i in (0, k))
    assert_allclose(coded["statistic"], clean["statistic"])
    assert coded.loc["curvature", "flagged"]


def test_rows_that_cannot_be_told_apart_are_both_named():
    x, y = line_and_noise()
    y[5] += 30
    pair = np.isin(np.arange(60), [2, 5])
    meaning = lz.fit_arrays(np.column_stack([x, pair]), y).ppc().loc["outliers", "meaning"]
    assert sorted(re.findall(r"[Rr]ow (\d+)", meaning)) == ["2", "5"]


def test_a_size_that_rounding_decides_is_given_as_a_bound():
    x, y = line_and_noise()
    y[7] = 1e15
    assert "Row 7 is over 1,000,000 sds" in lz.fit_arrays(x, y).ppc().loc["outliers", "meaning"]


def test_rounding_error_is_not_checked():
    x, z = line_and_noise()
    prior = lz.Ridge(1.0, a0=1, b0=1)
    for fit in (
        lz.fit_arrays(x + 1e9, 2 * x, prior),
        lz.fit_arrays(np.column_stack([1e6 * z + x, 1e6 * z]), x, prior),
        lz.fit("y ~ x + offset(u)", {"x": x, "u": 1e9 * z, "y": x + 1e9 * z}, prior),
        lz.fit_arrays(zoo.data(n=30, d=60)[0], np.ones(30), prior),
    ):
        assert fit.ppc()["meaning"].str.startswith("Not checked").all()


def test_the_one_row_that_spoils_an_exact_fit_is_named():
    x, _ = line_and_noise()
    table = lz.fit_arrays(np.where(np.arange(60) == 7, -99_999, x), 2 * x).ppc()
    assert "exactly without row 7" in table.loc["outliers", "meaning"]


@pytest.mark.parametrize(
    ("formula", "unchecked"),
    [("y ~ 1", ["changing spread", "curvature"]), ("y ~ g", ["curvature"])],
)
def test_a_trend_that_cannot_show_is_not_checked(formula, unchecked):
    table = lz.fit(formula, {"y": line_and_noise()[1], "g": list("abc") * 20}).ppc()
    assert table.index[table["meaning"].str.startswith("Not checked")].tolist() == unchecked


def test_the_fitted_value_includes_the_offset():
    x, noise = line_and_noise(200)
    u = np.linspace(10, 200, 200)
    fit = lz.fit("y ~ x + offset(u)", {"x": x, "u": u, "y": x + u + noise * u / 100})
    assert "changes with the fitted value" in fit.ppc().loc["changing spread", "meaning"]
    drawn = fit.plot_ppc().axes[3].collections[-1].get_offsets()[:, 0]
    assert_allclose(drawn, fit.predict({"x": x, "u": u})["mean"])


def test_a_users_statistic_does_not_depend_on_the_origin():
    x, noise = line_and_noise(200)
    y = np.maximum(x + noise, 0)
    near, far = (lz.fit_arrays(x, y + at).ppc({"min": np.min}).loc["min"] for at in (0, 1e10))
    assert near["flagged"] and far["p_value"] == near["p_value"]
    assert len(set(re.findall(r"\d[\d.e+]{3,}", far["meaning"]))) == 3


def test_a_users_statistic_that_gives_no_number_is_named():
    x, noise = line_and_noise()
    fit = lz.fit_arrays(x, np.abs(noise))
    with pytest.raises(ValueError, match=r"'word'.*for the data it gave 'a'"):
        fit.ppc({"word": lambda y: "a"})
    with pytest.raises(ValueError, match="for a simulated response it gave nan"):
        fit.ppc({"root": lambda y: np.nan if y.min() < 0 else 1.0})
    with warnings.catch_warnings(action="error"):
        assert fit.ppc({"endless": lambda y: np.inf}).loc["endless", "p_value"] == 1
