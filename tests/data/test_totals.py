"""A file's row of totals is refused, and rows that add up by chance are not."""

import numpy as np
import pandas as pd
import pytest

from linzoo.analytic.numerics.errors import LinzooWarning
from linzoo.data import read_formula, read_more, scan
from linzoo.data.sources import delimited


def shops(rows=8, mean=20):
    values = np.random.default_rng(0).normal(mean, 5, (rows, 2))
    return pd.DataFrame(values, [f"s{i}" for i in range(rows)], ["y", "x"])


def with_total(table, position, name="Ensemble"):
    return pd.concat([table[:position], table.sum().to_frame(name).T, table[position:]])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.csv"


@pytest.mark.parametrize("mean", [20, 0, -20])
@pytest.mark.parametrize("position", [0, 3, 8])
@pytest.mark.parametrize("digits", [2, 15])
def test_a_total_is_refused_wherever_it_stands(mean, position, digits, path):
    with_total(shops(mean=mean), position).round(digits).to_csv(path)
    with pytest.raises(ValueError, match=f"data row {position + 1} of .* are the totals"):
        read_formula("y ~ x", path)


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet"])
def test_in_other_formats_and_in_updates(suffix, path):
    table, path = with_total(shops(), 8), path.with_suffix(suffix)
    (table.to_excel if suffix == ".xlsx" else table.to_parquet)(path)
    with pytest.raises(ValueError, match="are the totals"):
        read_more(read_formula("y ~ x", shops()).design, path)


@pytest.mark.parametrize("position", [0, 1234, 3000])
def test_in_a_streamed_file_among_others(position, path, monkeypatch):
    monkeypatch.setattr(scan, "SMALL_FILE_VALUES", 100)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 20_000)
    with_total(shops(3000), position).to_csv(path)
    shops().to_csv(other := path.with_name("other.csv"))
    for data in (path, [path, other], [other, path]):
        with pytest.raises(ValueError, match=f"data row {position + 1} of .*t.csv are the totals"):
            read_formula("y ~ center(x)", data)


def test_a_total_counts_the_rows_that_lack_a_value_and_may_average_a_column(path):
    table = with_total(shops().round(), 8)
    table.loc["s2", "x"], table.loc["Ensemble", "x"] = np.nan, 21
    table.to_csv(path)
    with pytest.raises(ValueError, match="are the totals"):
        read_formula("y ~ x", path)


@pytest.mark.parametrize("grand", [False, True])
@pytest.mark.parametrize("above", [False, True])
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ 1"])
def test_subtotals_with_or_without_a_total(grand, above, formula, path):
    table = shops(15).round(1)
    groups = table[:4], table[4:10], table[10:]
    parts = [with_total(group, 0 if above else len(group)) for group in groups]
    if grand:
        parts.insert(0 if above else 3, with_total(table, 0)[:1])
    pd.concat(parts).round(1).to_csv(path)
    with pytest.raises(ValueError, match=f"data row {1 if above else 5} of .* subtotals"):
        read_formula(formula, path)


def test_a_short_total_of_one_column_beside_an_average(path):
    path.write_text("n,y,x\na,12,3\nb,17,9\nc,11,4\nd,15,6\ne,13,2\nGesamt,68,4.8\n")
    with pytest.raises(ValueError, match="data row 6 of"):
        read_formula("y ~ x", path)


def test_a_label_settles_a_sum_that_might_be_chance(path):
    path.write_text("name,y,x\na,1,2\nb,2,5\nTotal,3,7\nSource: a survey,,\n")
    with pytest.raises(ValueError, match="are the totals"):
        read_formula("y ~ x", path)
    path.write_text("name,y,x\nBP,100,21\nEni,200,55\nTotal,130,17\n")
    with pytest.warns(LinzooWarning, match="'Total' is read as data"):
        assert read_formula("y ~ x", path).summary.count == 3


def test_a_total_that_lacks_a_value_is_left_out_like_any_row(path):
    with_total(shops(), 8).assign(g=[*"abababab", None]).to_csv(path)
    assert read_formula("y ~ x + g", path).omitted.rows == 1


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([1, 2, 3], [2, 4, 6]),
        ([0, 1 / 7, 2 / 7, 3 / 7], [0.3, 1.9, 1.1, 4.2]),
        ([-2, -1, 0, 1, 2], [-4.25, -1.5, 0, 2.125, 3.625]),
        ([0, 0, 0, 0], [0, 0, 0, 0]),
        ([0, 0, 0, 1, 1], [0, 0, 0, 1, 1]),
        ([1, 1, 2, 4, 8, 16], [3, 5, 4, 8, 9, 12]),
        ([1000, 2000, 3000, 4000, 10000], [3, 5, 4, 8, 9]),
        (2 ** np.arange(16), np.sqrt(np.arange(16))),
        ([25, 50, 100, 175] * 3, [125, 250, 500, 875] * 3),
        (range(7), [7e3, 1e-27, 2e-27, 4e2, 3e-10, 5e-10, 1e50]),
        # The flights of the space shuttle: temperature, and damaged O-rings.
        (range(53, 76), [5, 1, 1, 1, *[0] * 6, 1, 0, 1, *[0] * 4, 1, *[0] * 5]),
        ([1.2345, 1.2345], [6.789, 6.789]),
    ],
)
def test_rows_that_add_up_by_chance_are_fitted(x, y, path):
    pd.DataFrame({"x": x, "y": y}).to_csv(path)
    assert read_formula("y ~ x", path).summary.count == len(x)
