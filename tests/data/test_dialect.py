"""Formulas as R and patsy users type them."""

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

import linzoo as lz

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.uniform(-2, 3, (60, 3)), columns=["x", "z", "y"])
TABLE = TABLE.assign(k=np.arange(60) % 3, g=np.tile(["a^b", "b"], 30))
TABLE["Sepal.Length"] = TABLE["Ozone.1."] = TABLE["x"] + 3
X, Z = TABLE["x"].to_numpy(), TABLE["z"].to_numpy()


@pytest.mark.parametrize(
    ("terms", "columns"),
    [
        ("x > 0", {"x > 0": X > 0}),
        ("z + x >= -1e-1 + k", {"z": Z, "x >= -0.1": X >= -0.1, "k": TABLE["k"]}),
        ("(x - z > 0):z", {"x - z > 0:z": (X > Z) * Z}),
        ("g == 'a^b'", {"g == 'a^b'": TABLE["g"] == "a^b"}),
        ("abs(x) < 1", {"abs(x) < 1": abs(X) < 1}),
        ("I(x^2 + 1)", {"I(x ** 2 + 1)": X**2 + 1}),
        ("I(-(x + 1)^2 * z)", {"I(-(x + 1) ** 2 * z)": -((X + 1) ** 2) * Z}),
        ("(x + z)^2", {"x": X, "z": Z, "x:z": X * Z}),
        ("np.clip(x, 0, None)", {"np.clip(x, 0, None)": X.clip(0)}),
        ("np.clip(x, a_min=z, a_max=2)", {"np.clip(x, a_min=z, a_max=2)": X.clip(Z, 2)}),
        ("round(x) + np.round(z, 1)", {"round(x)": X.round(), "np.round(z, 1)": Z.round(1)}),
        ("round(x, digits=1)", {"round(x, digits=1)": X.round(1)}),
        ("log(Sepal.Length)", {"log(Sepal.Length)": np.log(X + 3)}),
        ("log(`Sepal.Length`)", {"log(`Sepal.Length`)": np.log(X + 3)}),
        ("Ozone.1.:z", {"Ozone.1.:z": (X + 3) * Z}),
        ("I(Ozone.1. - Sepal.Length.min())", {"I(Ozone.1. - Sepal.Length.min())": X - X.min()}),
        ("log(x + 3, base=2)", {"log(x + 3, base=2)": np.log2(X + 3)}),
        ("scale(x, scale=F)", {"scale(x, scale=F)": X - X.mean()}),
        ("factor(k)", {f"factor(k)[T.{k}]": TABLE["k"] == k for k in (1, 2)}),
        ("as.factor(k)", {f"factor(k)[T.{k}]": TABLE["k"] == k for k in (1, 2)}),
        (
            "ifelse(x > 0, z, pmax(x, -1))",
            {"ifelse(x > 0, z, pmax(x, -1))": np.where(X > 0, Z, X.clip(-1))},
        ),
    ],
)
def test_columns_and_their_names(terms, columns, tmp_path):
    fit = lz.fit(f"y ~ {terms}", TABLE)
    assert fit.names[1:] == list(columns)
    assert_allclose(fit.rows().X, np.column_stack(list(columns.values())), atol=1e-14)
    fit.save(tmp_path / "fit")
    assert lz.load(tmp_path / "fit").predict(TABLE).equals(fit.predict(TABLE))


def test_rs_lists_and_truth_values():
    ours = lz.fit("y ~ factor(k, levels=c(2, 0, 1)) + poly(x, 2, raw=TRUE)", TABLE).rows().X
    assert_allclose(ours, np.column_stack([TABLE["k"] == 0, TABLE["k"] == 1, X, X**2]))


@pytest.mark.parametrize(
    ("terms", "reference"),
    [
        ("0 + cr(x, df=5)", "0 + cr(x, df=5)"),
        ("cr(x, df=4, constraints='center')", "0 + cr(x, df=4, constraints='center')"),
        ("0 + cr(x, knots=[0, 1])", "0 + cr(x, knots=[0, 1])"),
        ("0 + cr(round(x), df=4)", "0 + cr(np.round(x), df=4)"),
    ],
)
def test_cr_is_patsys(terms, reference):
    fit, theirs = lz.fit(f"y ~ {terms}", [TABLE[:25], TABLE[25:]]), patsy.dmatrix(reference, TABLE)
    new = {"x": np.linspace(-5, 5, 11)}
    (expected,) = patsy.build_design_matrices([theirs.design_info], new)
    assert_allclose(fit.design.new_rows(new).X, expected, atol=1e-10)


@pytest.mark.parametrize("terms", ["cr(x, df=4)", "g * cr(x, df=4)", "g:cr(x, df=4) + z"])
def test_cr_gives_up_the_constant_that_the_model_has_already(terms):
    theirs = np.asarray(patsy.dmatrix(terms, TABLE))
    expected = theirs @ np.linalg.lstsq(theirs, TABLE["y"], rcond=1e-10)[0]
    assert_allclose(lz.fit(f"y ~ {terms}", TABLE).predict(TABLE)["mean"], expected, atol=1e-9)


def test_cr_with_given_knots_takes_a_single_pass():
    formula = "y ~ g * cr(x, knots=[0], lower_bound=-2, upper_bound=3)"
    streamed = lz.fit(formula, iter([TABLE[:1], TABLE[1:]]))
    assert_allclose(streamed.summary(), lz.fit(formula, TABLE).summary(), atol=1e-9)


def test_ns_spans_the_natural_splines_with_knots_at_the_quantiles():
    truth = CubicSpline(
        np.quantile(X, [0, 0.25, 0.5, 0.75, 1]), [1, -2, 0, 3, 1], bc_type="natural"
    )
    fit = lz.fit("y ~ ns(x, df=4)", {"x": X, "y": truth(X) + 1e-9 * Z})
    new = np.linspace(-6, 6, 25)
    inside = new.clip(X.min(), X.max())
    expected = truth(inside) + (new - inside) * truth(inside, 1)
    assert_allclose(fit.predict({"x": new})["mean"], expected, atol=1e-7)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ x - z > 0", "in brackets"),
        ("y ~ x * offset(z)", "offset cannot be part of an interaction"),
        ("offset(y) ~ x", "after the ~"),
        ("y ~ x + offset(g)", "offset 'offset.g.' must be one numeric column"),
        ("y ~ ns(k, df=9)", "must differ"),
        ("y ~ cr(x)", "df or knots"),
        ("y ~ np.clip(x)", "a lower bound and an upper bound"),
        ("y ~ log(Sepal.Width)", "Sepal.Width"),
        ("y ~ I(os.system('x'))", "not allowed"),
    ],
)
def test_slips_are_named(formula, words):
    with pytest.raises(ValueError, match=words):
        lz.fit(formula, TABLE)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("I(x > 0 & k)", r"as in \(x > 0\) & \(z > 0\)"),
        ("I((z > 0) | x > 1)", r"as in \(x > 0\) & \(z > 0\)"),
        ("ifelse(x > 0 & z > 0, x, 0)", r"as in \(x > 0\) & \(z > 0\)"),
        ("z - offset(x)", r"offset\(-x\)"),
        ("sqrt(x, out=1)", "sqrt takes 1 argument, without names"),
        ("ns(x, 3, intercept=TRUE)", r"options \(got an unexpected"),
    ],
)
def test_what_r_reads_otherwise_is_refused(terms, message):
    with pytest.raises(ValueError, match=message):
        lz.fit(f"y ~ {terms}", TABLE)


def test_bracketed_comparisons_may_be_joined():
    table = TABLE.assign(**{"a&b": Z})
    fit = lz.fit("y ~ ifelse((x > 0) & (g != '|'), x > 1, `a&b` > 0)", table)
    assert_allclose(fit.rows().X[:, 0], np.where(X > 0, X > 1, Z > 0))
