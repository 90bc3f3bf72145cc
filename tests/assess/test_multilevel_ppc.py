import misfits
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import linzoo as lz
from linzoo.assess.residuals import holding_out


def test_strong_effects_in_sorted_pairs_are_no_misfit():
    def make(rng, n):
        return misfits.grouped(rng, n, groups=n // 2, sd=10.0)

    assert misfits.flags(make, 120, 40) <= stats.binom.isf(0.001, 40, 0.05)


@pytest.mark.parametrize("kind", misfits.KINDS)
def test_each_misfit_shows_through_strong_effects(kind):
    fit = misfits.grouped(np.random.default_rng(0), 1000, 50, 10.0, kind=kind, mixed=True)
    checks = fit.ppc()
    assert checks.loc[kind, "flagged"]
    if kind == "dependence":
        assert "within each level of g" in checks.loc[kind, "meaning"]
        assert fit.plot_ppc().axes[-1].get_xlabel() == "Previous residual in its g"


def table(n=60):
    rng = np.random.default_rng(0)
    g, x = np.arange(n) // 6, rng.normal(size=n)
    return pd.DataFrame({"g": g, "x": x, "y": x + 10 * rng.normal(size=n)[g] + rng.normal(size=n)})


@pytest.mark.parametrize("size", [8, 1000])
def test_an_outlier_is_measured_by_the_other_rows(size):
    """With no room for the effects, that is least squares' studentised residual."""
    data = table().assign(y=np.random.default_rng(1).normal(size=60))
    data.loc[7, "y"] = size
    check = lz.fit("y ~ x + (1|g)", data, lz.Multilevel(scale=1e-9)).ppc().loc["outliers"]
    plain = sm.OLS(data["y"], sm.add_constant(data["x"])).fit().get_influence()
    assert check["statistic"] == pytest.approx(plain.resid_studentized_external[7], rel=1e-3)
    assert check["meaning"].startswith("Row 7 ")


def test_a_row_that_nothing_predicts_leaves_the_checks_standing():
    data = table().assign(alone=np.arange(60) == 3)
    assert lz.fit("y ~ x + alone + (1|g)", data).ppc()["p_value"].notna().all()


def test_the_fitted_values_hold_the_effects_and_the_offset():
    fit = lz.fit("y ~ offset(x) + (1|g)", table())
    residuals = holding_out.held_out_residuals(fit.solved, fit.rows())
    fitted = residuals.coefficients[0] + residuals.rows.offset
    assert np.std(table()["y"] - fitted) < 1.5


def test_replicates_keep_the_fitted_groups():
    """A statistic that new groups would scatter by about ten."""
    first, seen = table()["y"][:6].mean(), []

    def first_group(y):
        seen.append(y[:6].mean())
        return seen[-1]

    assert not lz.fit("y ~ x + (1|g)", table()).ppc({"first": first_group}).loc["first", "flagged"]
    assert np.abs(np.array(seen) - first).max() < 3


def test_a_fit_without_groups_is_told_of_them():
    assert "(1|g)" in lz.fit("y ~ x", table()).ppc().loc["dependence", "meaning"]
