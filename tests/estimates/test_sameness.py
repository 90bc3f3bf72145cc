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


def observe(formula, table, **options):
    return Observed.read(read_formula(formula, table, **options))


@pytest.mark.parametrize(("offset", "spread"), [(2460000.5, 0.01), (1.1e12, 100)])
@pytest.mark.parametrize("values", [4, 200])
@pytest.mark.parametrize(
    "formula",
    [
        "y ~ center(x)",
        "y ~ scale(x):z",
        "y ~ poly(x, 2):C(g)",
        "y ~ bs(x, df=4)",
        "y ~ I(x - later) + sqrt(g)",
        "later ~ z + offset(x)",
        "center(x) ~ y",
        "y ~ center(x) + (1|g)",
        "y ~ z + (center(x)|g)",
        "y ~ z + (0 + center(x)|g)",
    ],
)
def test_an_export_is_no_change_to_a_computed_column(formula, offset, spread, values):
    table = grouped(offset, spread, values).eval(f"later = x + {spread} * y")
    observed = observe(formula, table)
    assert len(observed.with_data(through_fifteen_digits(table)).rows().y) == 200
    table.loc[7, "x"] += spread * (-1 if table.x[7] > table.x.median() else 1) / 10
    with pytest.raises(ValueError, match=OTHERS):
        observed.rows(table)


@pytest.mark.parametrize(
    "prior", [lz.Reference(), lz.Heteroskedastic("scale(x)"), lz.Autoregressive()], ids=repr
)
def test_a_saved_fit_knows_an_export_of_computed_columns(prior, tmp_path):
    table = grouped(1.1e12, 100).eval("later = x + y")
    lz.fit("later ~ z + offset(x)", table, prior).save(tmp_path / "fit")
    assert len(lz.load(tmp_path / "fit").rows(through_fifteen_digits(table)).y) == 200


def test_huge_inputs_do_not_excuse_everything():
    table = grouped(1.7e9, 100)
    with pytest.raises(ValueError, match=OTHERS):
        observe("y ~ sin(x)", table).rows(table.assign(x=1e9 * table.x))


@pytest.mark.parametrize(
    ("formula", "options", "change", "suspects"),
    [
        ("y ~ x + z", {}, "z = 2 * z", "'z'"),
        ("y ~ x + z", {}, "y = y + 1", "'y'"),
        ("y ~ x + z", {}, "z", "'z' or 'y'"),
        ("y ~ x + z", {}, "y", "'x' or 'y'"),
        ("y ~ x + offset(z)", {}, "z = 2 * z", "'y' or the offset"),
        ("y ~ z", {"weights": "w"}, "w", "'z' or the weights"),
        ("y ~ z", {"weights": "w"}, "w = 2 * w", "the weights"),
        ("y ~ z", {"counts": "c"}, "c", "'z' or the counts"),
        ("y ~ z", {"weights": "w", "counts": "c"}, "c", "the weights or the counts"),
        ("y ~ z + (1|g)", {}, "g", "'z' or the labels of 'g'"),
        ("y ~ 1 + (1|g)", {"weights": "w"}, "g", "the labels of 'g' or the weights"),
    ],
)
def test_a_refusal_names_all_that_could_be_the_cause(formula, options, change, suspects):
    """A bare name stands for that column in another order."""
    table = grouped(OFFSET, 1).assign(w=np.linspace(1, 2, 200), c=1 + np.arange(200) % 3)
    other = (
        table.eval(change) if "=" in change else table.assign(**{change: np.roll(table[change], 1)})
    )
    with pytest.raises(ValueError, match=f"they differ in {suspects}.$"):
        observe(formula, table, **options).rows(other)


def test_a_reordered_response_is_not_blamed_on_the_spread_alone():
    table = grouped(0, 1)
    with pytest.raises(ValueError, match="spread columns, or in the order of 'y'"):
        lz.fit("y ~ 1", table, lz.Heteroskedastic("z")).rows(table.assign(y=np.roll(table.y, 1)))


def test_a_slope_without_an_intercept_is_measured_from_zero():
    table = grouped(1e9, 1e-3)
    observed = observe("y ~ z + (0 + x|g)", table)
    assert len(observed.rows(table.assign(x=table.x + 0.5)).y) == 200
    with pytest.raises(ValueError, match="'x' or the labels of 'g'"):
        observed.rows(table.assign(x=table.x + 2))


def test_a_loaded_fit_keeps_its_progress_setting(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("linzoo.analytic.numerics.progress.DELAY", 0)
    monkeypatch.setattr("linzoo.data.sources.progress.PATIENCE_SECONDS", -1)
    table = grouped(0, 1)
    lz.fit("y ~ x + (1|g)", table, progress=False).save(tmp_path / "fit")
    lz.load(tmp_path / "fit").with_data(in_pieces(table, 50)).update(table)
    assert not capsys.readouterr().err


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
    observed = observe(f"y ~ z + {term}", table)
    for same in table[::-1], through_fifteen_digits(table):
        assert len(observed.rows(same).y) == 200
    with pytest.raises(ValueError, match=r"'x'.* or the labels of 'g'"):
        observed.rows(table.assign(x=np.roll(table.x, 2)))
