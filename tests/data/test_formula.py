"""Columns, their names and their values, beside formulaic; and what a formula may not do."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from data.samples import sample
from numpy.testing import assert_allclose

from linzoo.data import Term, read_formula

TABLE = sample().dropna().assign(**{"body mass (g)": lambda t: t.z + 1})


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ 1",
        "y ~ .",
        "y ~ . - g - 1",
        "y ~ g * h * x",
        "y ~ 0 + g + h",
        "y ~ g:h",
        "y ~ g:h:C(k) + h",
        "y ~ -1 + x:g",
        "y ~ g/x + z %in% h",
        "y ~ (x + z + g)**2 - x:z",
        "np.log(z) ~ I(x**2) + {x / z} + np.maximum(x, 1000) + I(z > 1) + I(g == 'b')",
        "y ~ `body mass (g)` + log(`body mass (g)`)",
        "y ~ C(g, Treatment('c')) * C(k, contr.sum) + C(flag)",
        "y ~ C(g, Helmert):x + x + C(k, Poly) + C(h, Diff)",
        "y ~ C(g, levels=['c', 'b', 'a', 'é', 'later']) + C(z > 1)",
        "y ~ center(x) + scale(z) + standardize(w) + scale(k, center=False)",
        "y ~ poly(z, 2, raw=True) + poly(w, 1, raw=True)",
        "y ~ bs(z, df=6, lower_bound=1, upper_bound=3, extrapolation='clip')",
        "y ~ bs(z, df=5, upper_bound=2, extrapolation='zero')",
        "y ~ bs(z, df=4, upper_bound=3, extrapolation='extend')",
        "y ~ poly(x, 4):g:poly(z, 2)",
        "y ~ bs(x, df=7) + bs(z, knots=[1, 2], degree=1) + bs(k, df=4)",
        "y ~ I((x - x.mean()) / x.std()) + I(z / np.std(z)) + poly(center(log(z)), 2)",
    ],
)
def test_the_matrix_is_formulaics(formula):
    y, X = formulaic.model_matrix(formula, TABLE)
    reading = read_formula(formula, TABLE)
    assert reading.design.intercept == ("Intercept" in X)
    X = X.drop(columns="Intercept", errors="ignore")
    assert reading.design.names == tuple(X.columns)
    assert_allclose(reading.rows.X, X.to_numpy(float), atol=1e-10)
    assert_allclose(reading.rows.y, y.iloc[:, 0])


@pytest.mark.parametrize("name", ["class", "it's", "x~y", "a.b", "area (m²)", "µg", "C", "a b c"])
def test_any_name_works_in_backticks(name):
    table = {"y": [1, 2], name: [3, 4], "a b": [1, 2]}
    reading = read_formula(f"y ~ `{name}` + I(`a b` * center(`{name}`))", table)
    assert reading.design.names[0] == name
    assert reading.rows.X.tolist() == [[3, -0.5], [4, 1]]


def test_letters_that_python_would_rewrite():
    assert read_formula("y ~ log(µg)", {"y": [1], "µg": [1]}).design.names == ("log(µg)",)


def test_terms_list_their_columns_and_factors():
    terms = read_formula("y ~ x * g", TABLE).design.terms
    assert terms[1:] == (
        Term("g", (1, 2, 3), frozenset("g")),
        Term("x:g", (4, 5, 6), frozenset("xg")),
    )


def test_a_dot_leaves_out_the_weights():
    assert read_formula("y ~ .", TABLE[["y", "x", "w"]], weights="w").design.names == ("x",)


def test_statistics_are_frozen_for_new_rows():
    design = read_formula("y ~ I(x - x.mean()) + I(z / np.max(z))", TABLE).design
    X = design.new_rows({"x": 0, "z": 1}).X
    assert_allclose(X, [[-TABLE.x.mean(), 1 / TABLE.z.max()]])


def test_quantile_knots_are_exact_with_signs_and_ties():
    x = np.random.default_rng(1).normal(size=200).round(1) * 1e-3
    design = read_formula("y ~ bs(x, df=10)", {"x": x, "y": x}).design
    (state,) = design.states.values()
    assert_allclose(state[2:], np.quantile(x, np.arange(1, 8) / 8), atol=1e-18)


def test_integers_do_not_wrap_around():
    table = {"y": [1, 2], "k": np.array([100, 120], dtype=np.int8)}
    assert read_formula("y ~ I(k**2) + k:I(k)", table).rows.X.tolist() == [[1e4] * 2, [14400] * 2]


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]"])
def test_single_precision_compares_as_it_was_stored(dtype):
    table = pd.DataFrame({"y": [1, 2, 4], "x": pd.array([-0.1, 0.1, 0.3], dtype)})
    formula = "y ~ I(x == 0.1) + I(x > 0.1) + I(x >= -0.1) + I(abs(x) != 0.1) + I(x.isin([0.3]))"
    expected = [[0, 0, 1, 0, 0], [1, 0, 1, 0, 0], [0, 1, 1, 1, 1]]
    assert read_formula(formula, table).rows.X.tolist() == expected


def test_conditions():
    formula = "y ~ I(g.isin(['a', 'b']) & ~flag) + np.where(z > 1, log(z - 1), 0)"
    expected = [TABLE.g.isin(["a", "b"]) & ~TABLE.flag, np.log(TABLE.z.where(TABLE.z > 1, 2) - 1)]
    assert_allclose(read_formula(formula, TABLE).rows.X, np.column_stack(expected))


def test_unused_and_dropped_levels_make_no_columns():
    table = pd.DataFrame({"y": [1, 2, np.nan, 4], "g": ["lo", "hi", "gone", "lo"]})
    declared = table.astype({"g": pd.CategoricalDtype(["never", "lo", "gone", "hi"])})
    assert read_formula("y ~ g", table).design.names == ("g[T.lo]",)
    assert read_formula("y ~ g", declared).design.names == ("g[T.hi]",)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y x", "needs one ~"),
        ("~ x", "needs one ~"),
        ("y ~", "nothing follows"),
        ("y ~ x +", "Cannot use the formula"),
        ("y ~ (x", "Cannot use the formula"),
        ("y ~ log(x,, 2)", "invalid syntax"),
        ("y + z ~ x", "single response"),
        ("y ~ x + y", "both sides"),
        ("g ~ x", "response 'g' must be one numeric column"),
        ("y ~ x | g", "in brackets of its own"),
        ("y ~ x^2", r"I\(x\*\*2\)"),
        ("y ~ 2*x", "2 is not a column"),
        ("y ~ flagg", "no column 'flagg'.*Did you mean 'flag'"),
        ("y ~ . - X", "Did you mean 'x'"),
        ("y ~ lag(x)", "lag is not allowed"),
        ("y ~ x.shift(1)", "x.shift is not allowed"),
        ("y ~ np.cumsum(x)", "np.cumsum is not allowed"),
        ("y ~ I(x[::-1])", "is not allowed"),
        ("y ~ x.mean()", "same in every row"),
        ("y ~ log(g)", "column 'g' holds text"),
        ("y ~ I(x == 'a')", "compares numbers with text"),
        ("y ~ log(1 - z)", r"log\(1 - z\).*row \d+, where z is"),
        ("y ~ center(log(1 - z))", r"no finite value in row \d+"),
        ("y ~ I(log(1 - z) > 0)", "no finite value"),
        ("y ~ I(log(1 - z) == 0)", "no finite value"),
        ("y ~ I(x * 1e200):I(z * 1e200)", "too large to square"),
        ("y ~ poly(k, 3)", "number of distinct values"),
        ("y ~ bs(z, df=5, lower_bound=-2, upper_bound=-1)", "no value lies from -2 to -1"),
        ("y ~ scale(0 * x)", "never varies"),
        ("y ~ poly(x, order=2)", "does not take those options"),
        ("y ~ C(g, Treatment('bb'))", "no level 'bb'. Did you mean 'b'"),
        ("y ~ C(g, levels=['a', 'b'])", "has the level '[cé]'"),
        ("y ~ C(x, Poly)", "past the limit of 21"),
        ("y ~ C(x > 0)", "only the level 'True'"),
    ],
)
def test_bad_formulas(formula, message):
    with pytest.raises(ValueError, match=message):
        read_formula(formula, TABLE)


def test_limits_on_levels_and_columns():
    rows = np.arange(20_000)
    table = {"y": rows, "id": [f"id{i}" for i in rows], "a": rows % 200, "b": rows % 201}
    with pytest.raises(ValueError, match=r"'id' has at least 20,000.*identifier"):
        read_formula("y ~ id", table)
    with pytest.raises(ValueError, match="past the limit of 20,000"):
        read_formula("y ~ C(a) * C(b)", table)


def test_a_sum_of_thousands_of_columns():
    table = {f"x{i}": [i, 1.0] for i in range(2000)}
    reading = read_formula("y ~ " + " + ".join(table), table | {"y": [1, 2]})
    assert reading.design.names == tuple(table)
