import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import zoo
from numpy.testing import assert_allclose

import linzoo as lz

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "x": RNG.uniform(1, 4, 90),
        "z": RNG.normal(size=90),
        "g": RNG.choice(["c", "a", "b"], 90),
        "flag": RNG.random(90) < 0.4,
        "dose": RNG.choice([5, 10, 20], 90),
        "n": RNG.integers(0, 4, 90),
    }
)
TABLE["y"] = TABLE["x"] ** 2 * (1 + (TABLE["g"] == "b")) + TABLE["z"] + RNG.normal(size=90)
ENDS = ["lower", "upper"]


def average_row(design, table):
    (X,) = patsy.build_design_matrices([design.design_info], table)
    return np.asarray(X).mean(axis=0)


@pytest.mark.parametrize(
    "terms",
    ["x * g + z", "np.log(x) * z + I(x**2):g", "cr(x, df=4, constraints='center') * g + z"],
)
def test_intervals_are_statsmodels(terms):
    design = patsy.dmatrix(terms, TABLE)
    fit, model = lz.fit(f"y ~ {terms}", TABLE), sm.OLS(TABLE["y"], np.asarray(design)).fit()

    def moved(step):
        return average_row(design, TABLE.assign(x=TABLE["x"] + step))

    step = 1e-5
    slope = (moved(step) - moved(-step)) / (2 * step)
    assert_allclose(fit.effects("x")[ENDS], model.t_test(slope).conf_int(), rtol=1e-8)
    a, b, c = (average_row(design, TABLE.assign(g=level)) for level in "abc")
    assert_allclose(fit.means("g")[ENDS], model.t_test([a, b, c]).conf_int(), rtol=1e-8)
    differences = fit.effects("g")
    assert differences.index.tolist() == ["b - a", "c - a", "c - b"]
    assert_allclose(differences[ENDS], model.t_test([b - a, c - a, c - b]).conf_int(), rtol=1e-8)


@pytest.mark.parametrize(
    "term",
    [
        "poly(x, 3):z",
        "poly(log(x), 2, raw=True)",
        "bs(x, df=6, extrapolation='extend'):g",
        "bs(x, df=5, upper_bound=3, extrapolation='clip')",
        "ns(x, 4)",
        "ns(x, df=3, Boundary.knots=c(2, 3)):flag",
        "cr(x, df=5) * g",
        "scale(sqrt(x)) * center(x)",
        "I((x - x.mean()) ** 3 / (1 + x))",
        "I(2**x + x**z + x % 1.5)",
        "np.clip(x, 2, None) + np.where(z > 0, log1p(x), -x) + abs(x - 3)",
        "hypot(x, z) + arctan2(z, x) + np.minimum(x, 2 * z)",
        "x + (x > 2) + round(x, 1) + offset(z * exp(x))",
        *(f"{name}(x / 5)" for name in ["arccos", "arcsin", "arctanh", "tan", "tanh", "cbrt"]),
        *(f"{name}(x + 1)" for name in ["arccosh", "arcsinh", "arctan", "cos", "cosh", "sin"]),
        *(f"{name}(x)" for name in ["sinh", "exp2", "expm1", "log10", "log2", "reciprocal"]),
        *(f"{name}(x)" for name in ["square", "radians", "deg2rad"]),
    ],
)
def test_a_slope_is_the_derivative_of_the_predictions(term):
    fit, step = lz.fit(f"y ~ {term}", TABLE), 1e-6
    above, below = (fit.predict(TABLE.assign(x=TABLE["x"] + h))["mean"] for h in (step, -step))
    # The lowest row lies on a clipped spline's kink, where the slope is taken from inside.
    if "'clip'" in term:
        lowest = TABLE["x"].idxmin()
        below[lowest] = 2 * fit.predict(TABLE)["mean"][lowest] - above[lowest]
    slopes = (above - below) / (2 * step)
    assert fit.effects("x")["mean"].item() == pytest.approx(slopes.mean(), rel=1e-6)
    by_group = fit.effects("x", by="g") if ":g" in term or "* g" in term else None
    if by_group is not None:
        assert_allclose(by_group["mean"], slopes.groupby(TABLE["g"]).mean(), rtol=1e-6)


def test_means_are_averages_of_predictions():
    formula = "y ~ C(dose) * x + flag * g + I(x * (g == 'a')) + offset(z * flag)"
    fit = lz.fit(formula, TABLE[:50], counts="n").update(TABLE[50:])
    written_out = TABLE.loc[TABLE.index.repeat(TABLE["n"])]
    for name, at in (("dose", None), ("flag", None), ("g", ["c", "a"]), ("x", [1.5, 3])):
        found = fit.means(name, by=["g", "flag"], at=at)
        for (g, flag, value), mean in found["mean"].items():
            rows = written_out[(written_out["g"] == g) & (written_out["flag"] == flag)]
            assert mean == pytest.approx(fit.predict(rows.assign(**{name: value}))["mean"].mean())
    assert fit.means("dose").index.tolist() == ["5", "10", "20"]
    assert fit.effects("flag").index.tolist() == ["True - False"]
    assert fit.effects("x", at=[1, 3])["mean"].item() == pytest.approx(
        2 * fit.effects("x")["mean"].item()
    )


@zoo.every_pair
def test_effects_agree_with_the_fits_own_draws(kind):
    prior = kind.suited_to(lz.fit("y ~ log(x) * z", TABLE).solved.summary, True)
    fit, count = lz.fit("y ~ log(x) * z", TABLE, prior), 20_000
    beta = fit.draws(count)["posterior"]["beta"].to_numpy().reshape(count, -1)
    drawn = beta[:, 0] * np.mean(1 / TABLE["x"]) + beta[:, 2] * np.mean(TABLE["z"] / TABLE["x"])
    row = fit.effects("x").iloc[0]
    assert abs(drawn.mean() - row["mean"]) < zoo.Z * row["sd"] / count**0.5
    assert abs(np.mean(drawn > row["upper"]) - 0.025) < zoo.Z * np.sqrt(0.025 * 0.975 / count)


def test_a_selection_averages_each_models_effect():
    found = lz.select("y ~ x * z", TABLE)
    best, expected = found.best(), 0.0
    for terms, probability in zip(best["terms"], best["probability"], strict=True):
        if "z" in terms:
            effect = lz.fit(f"y ~ {terms}", TABLE, lz.GPrior()).effects("z")["mean"].item()
            expected += probability * effect
    assert found.effects("z")["mean"].item() == pytest.approx(expected, rel=1e-6)


def test_arrays_and_fits_without_rows():
    formula = lz.fit("y ~ x + z", TABLE)
    arrays = lz.fit_arrays(TABLE[["x", "z"]], TABLE["y"])
    assert_allclose(arrays.effects("z"), formula.effects("z"))
    assert_allclose(arrays.means("x", at=[0, 2]), formula.means("x", at=[0, 2]))
    streamed = lz.fit("y ~ x + z", iter([TABLE]))
    with pytest.raises(ValueError, match="Pass data="):
        streamed.effects("x")
    assert_allclose(streamed.effects("x", data=TABLE), formula.effects("x"))


def test_columns_changed_after_the_fit_are_noticed():
    columns = {name: TABLE[name].to_numpy().copy() for name in ("x", "y")}
    fit = lz.fit("y ~ log(x)", columns)
    columns["x"] *= 2
    with pytest.raises(ValueError, match="changed since the fit"):
        fit.effects("x")


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda fit: fit.effects("X"), "got 'X'. Did you mean 'x'"),
        (lambda fit: fit.effects("x", by="dose"), "by must be a column that the model uses"),
        (lambda fit: fit.means("x"), "numeric, with 90 values"),
        (lambda fit: fit.means("g", at=["d"]), "no level 'd'"),
        (lambda fit: fit.means("x", at="high"), "finite numbers"),
        (lambda fit: fit.means("x", at=[-1]), r"log\(x\).*no finite value"),
        (lambda fit: fit.effects("z"), "only in steps"),
        (lambda fit: fit.effects("n"), r"sqrt\(n\).*infinitely steep"),
        (lambda fit: fit.effects("g", at="a"), "two values"),
        (lambda fit: fit.effects("x", at=np.arange(1, 200)), "past the limit"),
    ],
)
def test_bad_questions_are_named(ask, words):
    with pytest.raises(ValueError, match=words):
        ask(lz.fit("y ~ log(x) + g + (z > 0) + sqrt(n)", TABLE))


@pytest.mark.parametrize("terms", ["I(share == 0.1)", "share > 0.1", "factor(share > 0.1) * x"])
def test_a_float32_column_is_set_to_its_values_as_written(terms):
    table = TABLE.assign(share=TABLE["dose"] / 100)
    narrow = lz.fit(f"y ~ {terms}", table.astype({"share": "float32"}))
    wide = lz.fit(f"y ~ {terms}", table)
    pd.testing.assert_frame_equal(narrow.means("share"), wide.means("share"))
    pd.testing.assert_frame_equal(narrow.means("share", by="share"), wide.means("share", "share"))


@pytest.mark.parametrize(
    ("name", "at", "message"),
    [
        ("g", [], "one or more values"),
        ("x", [1, [2, 3]], "one or more values"),
        ("flag", [2], "True or False"),
        ("x", [1, 0], "^With x set to 0, the model is undefined"),
    ],
)
def test_values_that_a_column_cannot_take(name, at, message):
    with pytest.raises(ValueError, match=message):
        lz.fit("y ~ log(x) + g + flag", TABLE).means(name, at=at)


def test_with_group_terms_the_answers_are_the_populations():
    fit = lz.fit("y ~ x * flag + (0 + z|g)", TABLE)
    for flag, mean in fit.means("flag")["mean"].items():
        line = fit.predict(TABLE.assign(flag=flag), groups=False)
        assert mean == pytest.approx(line["mean"].mean())
    slope = fit.contrast({"x": 1, fit.names[-1]: TABLE["flag"].mean()})
    assert_allclose(fit.effects("x"), slope)
    for ask in (fit.means, fit.effects):
        for arguments in (["g"], ["z"], ["flag", "g"], ["flag", ["z"]]):
            with pytest.raises(ValueError, match=r"group_effects\(total=True\)"):
                ask(*arguments)
