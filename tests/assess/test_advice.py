"""A flagged check names a call that the data can take, and that has not been tried."""

import re

import numpy as np
import pandas as pd
import pytest
import zoo
from scipy import signal

import linzoo as lz

N = 400
RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(2, N))
TABLE = pd.DataFrame({"x": X, "my dose": np.exp(X), "g": RNG.choice(list("abc"), N)})
HEAVY = TABLE.assign(y=X + RNG.standard_t(2, N))
WIDENING = TABLE.assign(y=X + np.exp(X / 2) * NOISE)
BOTH_ENDS = TABLE.assign(y=X + (0.3 + np.abs(X)) * NOISE)
SERIES = TABLE.assign(y=X + signal.lfilter([1], [1, -0.7], NOISE))


def advice(fit, check):
    row = fit.ppc().loc[check]
    assert row["flagged"]
    return row["meaning"]


def advised(meaning):
    return eval(re.search(r"lz\.\w+\((\".*\"|[^)])*\)", meaning)[0])


@pytest.mark.parametrize(
    ("formula", "table", "check", "call"),
    [
        ("y ~ x", HEAVY, "heavy tails", lz.StudentT()),
        ("y ~ x", HEAVY, "outliers", lz.StudentT()),
        ("y ~ x", WIDENING, "changing spread", lz.Heteroskedastic("x")),
        ("y ~ log(`my dose`)", WIDENING, "changing spread", lz.Heteroskedastic("log(`my dose`)")),
        ("y ~ x", BOTH_ENDS, "changing spread", lz.Heteroskedastic("poly(x, 2)")),
        (
            "y ~ x + g",
            TABLE.assign(y=X + np.where(TABLE["g"] == "c", 4, 1) * NOISE),
            "changing spread",
            lz.Heteroskedastic("g"),
        ),
        ("y ~ x", SERIES, "dependence", lz.Autoregressive()),
    ],
)
def test_the_call_cures_its_check(formula, table, check, call):
    assert advised(advice(lz.fit(formula, table), check)) == call
    assert not lz.fit(formula, table, call).ppc().loc[check, "flagged"]


def test_a_column_of_arrays_is_spelled_as_spread_needs_it():
    columns = WIDENING[["x"]].rename(columns={"x": "my x"})
    call = advised(advice(lz.fit_arrays(columns, WIDENING["y"]), "changing spread"))
    assert "log_sd(my x)" in lz.fit_arrays(columns, WIDENING["y"], call).summary().index


def test_collinear_columns_are_advised_a_proper_prior():
    fit = lz.fit("y ~ x + I(2 * x)", WIDENING, lz.Ridge())
    call = advised(advice(fit, "changing spread"))
    assert call.sd == "auto"
    assert not lz.fit(fit.design.formula, WIDENING, call).ppc().loc["changing spread", "flagged"]


@pytest.mark.parametrize(
    ("table", "check"),
    [(HEAVY, "heavy tails"), (WIDENING, "changing spread"), (SERIES, "dependence")],
)
def test_no_cure_is_advised_beside_group_terms(table, check):
    assert "lz." not in advice(lz.fit("y ~ x + (1|g)", table), check)


@pytest.mark.parametrize("role", ["weights", "counts"])
def test_no_series_is_advised_with_weights_or_counts(role):
    meaning = advice(lz.fit("y ~ x", SERIES, **{role: np.ones(N)}), "dependence")
    assert "Autoregressive" not in meaning and "(1|g)" in meaning


@pytest.mark.parametrize(
    ("table", "prior", "check", "expected"),
    [
        (HEAVY, lz.StudentT(nu=100), "heavy tails", "smaller nu"),
        (WIDENING, lz.Heteroskedastic("g"), "changing spread", "Try x in spread="),
        (BOTH_ENDS, lz.Heteroskedastic(), "changing spread", "Try poly(x, 2) in spread="),
        (WIDENING, lz.Heteroskedastic("x", scale=0.001), "changing spread", "other terms"),
        (SERIES, lz.Autoregressive(rho=0.1), "dependence", "rho=None"),
        (
            TABLE.assign(y=X + np.sin(np.arange(N)) + NOISE / 9),
            lz.Autoregressive(),
            "dependence",
            "cycle",
        ),
    ],
)
def test_the_model_that_was_fitted_is_not_advised(table, prior, check, expected):
    meaning = advice(lz.fit("y ~ x", table, prior), check)
    assert expected in meaning and type(prior).__name__ not in meaning


def test_no_cure_is_advised_past_its_limit_on_columns():
    levels = np.arange(N) % 70
    table = HEAVY.assign(many=levels, loud=X + np.where(levels == 5, 30, 1) * NOISE)
    assert "lz." not in advice(lz.fit("y ~ x + C(many)", table), "heavy tails")
    assert "lz." not in advice(lz.fit("loud ~ x + C(many)", table), "changing spread")


def test_skew_and_curvature_name_a_formula():
    assert "log(y)" in advice(lz.fit("y ~ x", TABLE.assign(y=np.exp(NOISE))), "skew")
    assert "log" not in advice(lz.fit("y ~ x", TABLE.assign(y=np.exp(NOISE) - 1)), "skew")
    assert "poly(x, 2)" in advice(lz.fit("y ~ x", TABLE.assign(y=X**2 + NOISE)), "curvature")


@pytest.mark.parametrize("cure", [lz.StudentT, lz.Heteroskedastic, lz.Autoregressive])
def test_a_cure_is_not_sent_back_to_normal_noise(cure):
    fit = lz.fit_arrays(*zoo.data(25, 1), cure())
    with pytest.raises(ValueError, match=rf"{cure.__name__}\(sd="):
        fit.penalty_curve()
    with pytest.raises(lz.NoEvidenceError, match="finite sd"):
        _ = fit.log_evidence


@pytest.mark.parametrize("cure", [lz.Heteroskedastic, lz.Autoregressive])
def test_a_known_sigma_in_the_wrong_units_is_named(cure):
    with pytest.raises(ValueError, match="sigma=1e-09 is too small"):
        lz.fit_arrays(*zoo.data(25, 1), cure(sigma=1e-9), progress=False)
