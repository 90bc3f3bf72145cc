"""Rows are known again, and changed ones are refused, however far from zero they lie."""

import io

import numpy as np
import pandas as pd
import pytest

import linzoo as lz
from linzoo.data import read_formula
from linzoo.estimates.observed import Observed

OFFSET = 1e12
ROWS = 4000
CHANGED, OTHERS = "changed since the fit", "are not the"


def columns(offset=OFFSET):
    rng = np.random.default_rng(0)
    x, z, noise = rng.normal(size=(3, ROWS))
    return {"x": offset + x, "z": offset + z, "y": offset + x + noise}


def reverse(values):
    values[:] = values[::-1].copy()


def stretch(values):
    values[:] = OFFSET + 1.01 * (values - OFFSET)


def shift(values):
    values += 0.01


def one_value(values):
    values[7] += 3


def in_pieces(table, size):
    return (table[start : start + size] for start in range(0, len(table), size))


@pytest.mark.parametrize("change", [reverse, stretch, shift, one_value])
def test_a_change_in_place_is_noticed(change):
    x, z, y = columns().values()
    X = np.column_stack([x, z])
    fit = lz.fit_arrays(X, y)
    fit.rows()
    change(X[:, 1])
    with pytest.raises(ValueError, match=CHANGED):
        fit.rows()


@pytest.mark.parametrize("change", [reverse, stretch, shift])
@pytest.mark.parametrize("pieces", [1, 4])
def test_a_saved_fit_refuses_other_rows(change, pieces, tmp_path):
    data = columns()
    lz.fit("y ~ x + z", in_pieces(pd.DataFrame(data), ROWS // pieces)).save(tmp_path / "fit")
    fit = lz.load(tmp_path / "fit")
    fit.rows(data)
    change(data["z"])
    with pytest.raises(ValueError, match=OTHERS):
        fit.rows(data)


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ x + C(g)", "y ~ x + (1|g)"])
def test_rows_are_known_again_after_many_merges(formula, tmp_path):
    """In order, so that each merge moves the mean the same way."""
    table = pd.DataFrame(columns()).assign(g=np.arange(ROWS) % 50).sort_values("x")
    fit = lz.fit(formula, in_pieces(table, 50))
    fit.save(tmp_path / "fit")
    for each in fit, lz.load(tmp_path / "fit"):
        assert len(each.with_data(table).rows().y) == ROWS


@pytest.mark.parametrize("offset", [0.0, 1e6, OFFSET])
def test_rounding_of_the_last_digit_is_no_change(offset):
    data = columns(offset)
    sides = np.random.default_rng(1).choice([-np.inf, np.inf], ROWS)
    rounded = {name: np.nextafter(values, sides) for name, values in data.items()}
    assert len(lz.fit("y ~ x + z", data).with_data(rounded).rows().y) == ROWS


def test_other_groups_are_noticed():
    data = columns() | {"g": np.arange(ROWS) % 20}
    fit = lz.fit("y ~ x + (1|g)", data)
    with pytest.raises(ValueError, match=OTHERS):
        fit.rows(data | {"g": np.arange(ROWS) // 200})


@pytest.mark.parametrize(("offset", "unit"), [(OFFSET, 1.0), (0.0, 1e-20)])
def test_a_formulas_changed_input_is_noticed(offset, unit):
    data = {name: unit * values for name, values in columns(offset).items()}
    fit = lz.fit("y ~ x + z", data)
    reverse(data["z"])
    with pytest.raises(ValueError, match=CHANGED):
        fit.effects("z")


def test_flat_columns_that_differ_do_not_cancel():
    data = columns()
    first, second = (
        lz.fit("y ~ x", data | {"x": OFFSET + unit * (data["x"] - OFFSET)}) for unit in (1.0, 1.1)
    )
    assert "log_evidence" in lz.compare({"a": first, "b": first}).dropna(axis=1)
    with pytest.warns(lz.LinzooWarning, match="has no Bayes factor"):
        assert "log_evidence" not in lz.compare({"a": first, "b": second}).dropna(axis=1)


def test_columns_that_vary_only_by_rounding_are_known_again():
    x, z, y = columns(1e16).values()
    X = np.column_stack([x, z - 1e16])
    assert lz.fit_arrays(X, y, lz.NIG(precision=1, a0=1, b0=1)).rows().X.shape == X.shape


def test_large_weighted_levels_are_known_in_any_order():
    rng = np.random.default_rng(2)
    table = pd.concat([pd.DataFrame(columns())] * 25, ignore_index=True)
    table = table.assign(g=np.arange(len(table)) % 3, w=np.exp(4 * rng.normal(size=len(table))))
    fit = lz.fit("y ~ x + (1|g)", table, weights="w")
    assert len(fit.rows(table.sample(frac=1, random_state=0)).y) == len(table)


def through_fifteen_digits(table):
    return pd.read_csv(io.StringIO(table.to_csv(float_format="%.15g", index=False)))


def grouped(offset, spread, values=200, seed=0):
    """The column x takes so many different values, and has a slope in each of ten levels."""
    rng = np.random.default_rng(seed)
    x, g = np.resize(rng.normal(size=values), 200), rng.permutation(200) % 10
    y = 3 * x * rng.normal(size=10)[g] + rng.normal(size=200)
    return pd.DataFrame({"x": offset + spread * x, "z": rng.normal(size=200), "g": g, "y": y})


@pytest.mark.parametrize(("offset", "spread"), [(1.7e9, 100), (1.1e12, 1e3), (1e6, 0.1), (1e12, 1)])
@pytest.mark.parametrize("values", [2, 200])
@pytest.mark.parametrize("formula", ["y ~ x", "x ~ y"])
def test_an_export_with_fifteen_digits_is_no_change(formula, offset, spread, values):
    for seed in range(4):
        table = grouped(offset, spread, values, seed)
        written = through_fifteen_digits(table)
        assert len(lz.fit(formula, table).with_data(written).rows().y) == 200
        assert len(lz.fit(formula, written).with_data(table).rows().y) == 200


@pytest.mark.parametrize(
    ("column", "values", "words"),
    [
        ("z", lambda table: 2 * table.z, "'z' has other values"),
        ("y", lambda table: table.y + 1, "'y' has other values"),
        ("z", lambda table: np.roll(table.z, 1), "'z' has another covariance"),
    ],
)
def test_a_refusal_names_the_column(column, values, words):
    table = grouped(OFFSET, 1)
    with pytest.raises(ValueError, match=words) as refusal:
        lz.fit("y ~ x + z", table).rows(table.assign(**{column: values}))
    assert "weights" not in str(refusal.value).lower() and "counts" not in str(refusal.value)


@pytest.mark.parametrize("option", ["weights", "counts"])
def test_a_refusal_asks_for_what_was_left_out(option):
    table = grouped(0, 1)
    fit = lz.fit("y ~ x", table, **{option: 1 + np.arange(200) % 3})
    with pytest.raises(ValueError, match=f"{option}="):
        fit.rows(table)


@pytest.mark.parametrize("offset", [1.7e9, OFFSET])
@pytest.mark.parametrize("term", ["(x|g)", "(0 + C(side) + x|g)"])
def test_a_changed_column_of_random_slopes_is_noticed(term, offset):
    table = grouped(offset, 1).assign(side=np.arange(200) % 2)
    observed = Observed.read(read_formula(f"y ~ z + {term}", table))
    for same in table[::-1], through_fifteen_digits(table):
        assert len(observed.rows(same).y) == 200
    with pytest.raises(ValueError, match=r"'x'.* has other values within the levels of 'g'"):
        observed.rows(table.assign(x=np.roll(table.x, 2)))
