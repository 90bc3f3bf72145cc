"""Missing values, types and weights, when fitting and when predicting."""

import numpy as np
import pandas as pd
import pytest
from data.samples import sample
from numpy.testing import assert_array_equal

from linzoo.analytic.numerics.errors import LinzooWarning
from linzoo.data import Omitted, read_arrays, read_formula, read_new_rows

TABLE = sample()
SMALL = pd.DataFrame({"y": [1.0, 2, 4, 3], "x": [1.0, 2, 3, 4]}, index=list("pqrs"))
DESIGN = read_formula("y ~ x + g + flag", TABLE).design
NEW = pd.DataFrame({"x": [1.0, 2, 3], "g": ["c", "c", "a"], "flag": True}, index=[9, 5, 9])


def test_missing_rows_are_left_out_and_counted():
    reading = read_formula("y ~ center(x) + g", TABLE)
    assert reading.omitted == Omitted(3, {"x": 2, "g": 2})
    assert reading.rows.index.equals(TABLE.dropna().index)
    with pytest.raises(ValueError, match="'x' is missing a value in row 3"):
        read_formula("y ~ x", TABLE, missing="raise")


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (["1.5", "2.5", "3.S", "4"], "'x'.*'3.S' in row 'r'"),
        ([1.5, 2.5, "n/a", 4], "'x'.*'n/a' in row 'r'"),
        (["$1", "$2", "$3", "$4"], r"'\$1' in row 'p'"),
        (["1.5 kg", "2 kg", "3 kg", "4 kg"], "'1.5 kg' in row 'p'"),
        (["1", "2", "3", "4"], r"numbers stored as str.*C\(x\)"),
        ([1, 2, -np.inf, 4], "'x' is infinite in row 'r'"),
        ([np.nan] * 4, "no rows to fit: all 4 lack a value .'x' in 4"),
        (pd.date_range("2024-01-01", periods=4), "'x' holds dates"),
        (pd.date_range("2024-01-01", periods=4, tz="UTC").date, "'x' holds dates"),
        (pd.to_timedelta([1, 2, 3, 4], "D"), "'x' holds dates or times"),
        (["2024-01-31", "2024-02-01"] * 2, "'x' holds dates"),
        (["31.01.2024", "01.02.2024"] * 2, "'x' holds dates"),
        (["Jan 5, 2024", "5 March 2024"] * 2, "'x' holds dates"),
        ([1j, 2j, 3j, 4j], "'x'.*1j"),
        ([[1], [2], [3], [4]], "one number or word"),
    ],
)
def test_bad_columns(x, message):
    with pytest.raises(ValueError, match=message):
        read_formula("y ~ x", SMALL.assign(x=x))


@pytest.mark.parametrize(
    ("x", "name"),
    [
        (["9", "10"] * 2, "C(x)[T.10]"),
        (["1", "3+"] * 2, "C(x)[T.3+]"),
        (pd.to_datetime(["2024-01-31", "2024-02-01"] * 2), "C(x)[T.2024-02-01]"),
    ],
)
def test_anything_can_be_declared_a_category(x, name):
    assert read_formula("y ~ C(x)", SMALL.assign(x=x)).design.names == (name,)


def test_levels_that_look_like_one_get_a_warning():
    with pytest.warns(LinzooWarning, match="'Male' and 'male'"):
        read_formula("y ~ x", SMALL.assign(x=["male", "Male", "female", "male"]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, 0, 1, 1]}, "positive and finite, but row 'q' has 0"),
        ({"weights": [1, 1, np.nan, 1]}, "row 'r' has nan"),
        ({"counts": [1, 1.5, 1, 1]}, "whole numbers.*row 'q' has 1.5"),
        ({"counts": [1, 1, 1, -1]}, "row 's' has -1"),
        ({"counts": [0, 0, 0, 0]}, "no rows"),
        ({"weights": [1, 1]}, "4 rows, but weights has 2"),
        ({"weights": "X"}, "Did you mean 'x'"),
        ({"weights": SMALL.x[::-1]}, "another order"),
        ({"missing": "ignore"}, "missing must be"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        read_formula("y ~ x", SMALL, **options)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "not NoneType"),
        (np.ones((3, 2)), "not ndarray"),
        ([[1, 2]], "chunk 1 is a list"),
        ([], "no rows"),
        (SMALL.iloc[:0], "no rows"),
        ({"x": [1, 2], "y": [1, 2, 3]}, "equally long"),
        (SMALL[["y", "x", "x"]], "2 columns in the data are named 'x'"),
    ],
)
def test_bad_data(data, message):
    with pytest.raises(ValueError, match=message):
        read_formula("y ~ x", data)


def test_prediction_keeps_every_row_and_its_label():
    rows = DESIGN.new_rows(NEW.assign(x=[1, np.nan, 3]))
    X, index = rows.X, rows.index
    assert_array_equal(X, [[1, 0, 1, 0, 1], [np.nan] * 5, [3, 0, 0, 0, 1]])
    assert index.tolist() == [9, 5, 9]
    assert DESIGN.new_rows(NEW.iloc[:0]).X.shape == (0, 5)
    assert read_formula("y ~ 1", TABLE).design.new_rows(NEW).X.shape == (3, 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"g": ["c", "cc", "a"]}, "'g' has the level 'cc' in row 5.*Did you mean 'c'"),
        ({"g": [1, 2, 3]}, "'g' held text, but has the number 1 in row 9"),
        ({"x": ["1", "2", "3"]}, "'x' holds numbers stored as str"),
        ({"x": [1, np.inf, 3]}, "'x' is infinite in row 5"),
        ({"flag": [1, 2, 0]}, "'flag' held true and false, but has 2 in row 5"),
    ],
)
def test_bad_new_rows(change, message):
    with pytest.raises(ValueError, match=message):
        DESIGN.new_rows(NEW.assign(**change))


def test_a_spline_extrapolates_only_when_asked():
    with pytest.raises(ValueError, match=r"row 0, where z is 99.*extrapolation='extend'"):
        read_formula("y ~ bs(z, df=4)", TABLE).design.new_rows({"z": [99]})
    design = read_formula("y ~ bs(z, df=4, extrapolation='clip')", TABLE).design
    assert design.new_rows({"z": [99]}).X.tolist() == [[0, 0, 0, 1]]


@pytest.mark.parametrize(
    ("term", "advice"),
    [
        ("log(abs(a))", "change the transform"),
        ("bs(log(a), df=4)", "change the transform"),
        ("bs(a, df=4)", "extrapolation='extend'"),
    ],
)
def test_the_advice_for_an_undefined_value_matches_its_cause(term, advice):
    design = read_formula(f"y ~ {term}", TABLE.assign(a=TABLE.z)).design
    with pytest.raises(ValueError, match=f"where a is 0.*{advice}"):
        design.new_rows({"a": [0]})


def test_weights_for_new_rows():
    assert read_new_rows(DESIGN, NEW).weights is None
    assert read_new_rows(DESIGN, iter([NEW[:1], NEW[1:]]), "x").weights.tolist() == [1, 2, 3]
    assert read_new_rows(DESIGN, NEW, 2).weights.tolist() == [2, 2, 2]
    with pytest.raises(ValueError, match="row 5 has -1"):
        read_new_rows(DESIGN, NEW, [1, -1, 1])
    with pytest.raises(ValueError, match="3 rows, but weights has 2"):
        read_new_rows(DESIGN, NEW, [1, 1])


@pytest.mark.parametrize(
    "reading", [read_formula("y ~ x", SMALL), read_arrays(SMALL[["x"]], SMALL.y)]
)
def test_a_weights_column_is_needed_and_an_empty_cell_in_it_is_a_missing_value(reading):
    new = pd.DataFrame({"w": [4, np.nan], "x": [1.0, 2.0]})
    rows = read_new_rows(reading.design, new, "w")
    assert_array_equal(rows.X, [[1], [np.nan]])
    assert rows.weights[0] == 4
    with pytest.raises(ValueError, match=r"no column 'w'.*weights="):
        read_new_rows(reading.design, new[["x"]], "w")
