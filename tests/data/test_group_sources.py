"""Groups have the same labels, order and summary whatever the source of the rows."""

from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from data.samples import assert_same, assert_summarises, pieces, sample

from linzoo.analytic.numerics.summary import statistics
from linzoo.data import design_from_json, design_to_json, read_formula, read_more, read_new_rows
from linzoo.data.formula import reduction
from linzoo.estimates.observed import Observed
from linzoo.storage import groups_from_arrays, groups_to_arrays

CROSSED = "y ~ z * g + (z + g|id) + (1|h/k) + (0 + C(g, Sum):z||k)"
LONG = 2**60


def grouped():
    table = sample()
    return table.assign(id=np.random.default_rng(1).integers(5, 25, len(table)))


def with_labels(labels):
    return pd.DataFrame({"g": labels, "y": np.arange(len(labels)) ** 2.0})


def levels(data, formula="y ~ (1|g)", **options):
    return list(read_formula(formula, data, **options).summary.groups.factors[0].levels)


@pytest.fixture
def written(tmp_path):
    def write(table, **options):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.csv"
        table.to_csv(path, index=False, **options)
        return path

    return write


@pytest.mark.parametrize("source", ["list", "iterator", "files", "dask", "slices"])
def test_every_source_gives_the_same_summary(source, written, monkeypatch):
    table = grouped()
    parts = pieces(table, [2, 5, 60, 61, 100])
    expected = read_formula(CROSSED, table, weights="w", counts="n")
    data = {
        "list": lambda: parts,
        "iterator": lambda: iter(parts),
        "files": lambda: list(map(written, parts)),
        "dask": lambda: dd.from_pandas(table, npartitions=10),
        "slices": lambda: [table],
    }[source]()
    if source == "slices":
        monkeypatch.setattr(reduction, "SLICE_NUMBERS", 1)
    reading = read_formula(CROSSED, data, weights="w", counts="n")
    assert_same(reading, expected)
    assert_summarises(reading.summary, expected.rows)
    assert_summarises(expected.summary, expected.rows)
    for ours, theirs in zip(*(r.summary.groups.factors for r in (reading, expected)), strict=True):
        assert np.array_equal(ours.within.any(axis=0), theirs.within.any(axis=0))
        assert np.array_equal(ours.triangles.any(axis=2), theirs.triangles.any(axis=2))


def test_merging_many_chunks_costs_a_few_passes(monkeypatch):
    merged, merge_levels = [], statistics.merge_levels

    def counting(parts):
        merged.extend(len(part.factors[0].levels) for part in parts)
        return merge_levels(parts)

    monkeypatch.setattr(statistics, "merge_levels", counting)
    table = with_labels(np.arange(12_000)[::-1])
    assert levels(pieces(table, range(200, 12_000, 200))) == list(map(str, range(12_000)))
    assert 12_000 <= sum(merged) <= 4 * 12_000


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([308, 10, 9], ["9", "10", "308"]),
        ([308.0, np.nan, 0.5, 1e16], ["0.5", "308", "10000000000000000"]),
        (np.float32([0.1, 2]), ["0.1", "2"]),
        (["007", "7", "3.10", "3.1"], ["3.1", "3.10", "007", "7"]),
        (["b ", "10", "9", "", None, "b"], ["10", "9", "b"]),
        (["1e+05", "2.0", "2"], ["2", "100000"]),
        ([True, False], ["False", "True"]),
        (["TRUE", "true", "2020-01-02T00:00:00.000"], ["2020-01-02", "True"]),
        (pd.array([LONG + 1, None, LONG], "Int64"), [str(LONG), str(LONG + 1)]),
        (
            pd.to_datetime(["2020-01-02 00:00", "2020-01-01 12:30", None]),
            ["2020-01-01 12:30:00", "2020-01-02"],
        ),
    ],
)
def test_a_file_has_the_levels_of_its_table(labels, expected, written):
    table = with_labels(labels)
    assert levels(table) == levels(pa.table(table)) == levels(written(table)) == expected
    assert levels(pieces(table, [1])) == expected
    assert levels(written(table, sep=";", decimal=",")) == expected


def test_a_missing_label_is_a_missing_value():
    table = with_labels([1, np.nan, 2, 2])
    omitted = read_formula("y ~ g + (1|g)", table).omitted
    assert (omitted.rows, omitted.by_column) == (1, {"g": 1})
    assert read_formula("y ~ 1", table, also_complete=[("y ~ (1|g)", None)]).omitted == omitted
    with pytest.raises(ValueError, match="'g' is missing a value in row 1"):
        read_formula("y ~ (1|g)", table, missing="raise")


def test_a_declared_order_holds():
    order = ["low", "unused", "mid", "high"]
    table = with_labels(pd.Categorical(["high", "low", "mid", "high"], order))
    table["h"] = [10, 9, 9, 9]
    enum = pl.DataFrame({"y": table.y, "g": pl.Series(list(table.g), dtype=pl.Enum(order))})
    for data in (table, pieces(table, [1, 2]), dd.from_pandas(table, npartitions=2), enum):
        assert levels(data) == ["low", "mid", "high"]
    assert levels(table, "y ~ (1|g:h)") == ["low:9", "mid:9", "high:9", "high:10"]
    more = Observed.read(read_formula("y ~ (1|g)", table)).followed_by(with_labels(["a", "low"]))
    assert list(more.summary.groups.factors[0].levels) == ["low", "mid", "high", "a"]


def test_a_colon_in_a_label_joins_no_groups():
    table = with_labels(["a:b", "a", "a\\", "a"]).assign(h=["c", "b:c", "b:c", "d"])
    assert levels(table, "y ~ (1|g:h)") == [r"a:b\:c", "a:d", r"a\:b:c", r"a\\:b\:c"]


def new_labels(fit, new):
    found = [
        read_new_rows(fit.design, new, fitted=fit.summary).groups[0],
        read_more(fit.design, new, fitted=fit.summary).rows.groups[0],
    ]
    predicted, updated = (list(each.levels[each.codes]) for each in found)
    assert predicted == updated
    return predicted


def test_a_number_takes_the_spelling_of_the_fit(written):
    padded, numbers = with_labels(["007", "012"]), with_labels([7, 12.0, 13])
    from_text, from_numbers = (read_formula("y ~ (1|g)", t) for t in (written(padded), numbers))
    assert new_labels(from_text, numbers) == ["007", "012", "13"]
    assert new_labels(from_numbers, written(padded)) == ["7", "12"]
    assert new_labels(from_numbers, padded) == ["7", "12"]
    thousands = read_formula("y ~ (1|g)", with_labels([1309, 2]))
    assert new_labels(thousands, written(with_labels(["1,309", "1 309"]))) == ["1309", "1309"]
    assert new_labels(thousands, written(with_labels([1.309]))) == ["1.309"]
    nested = read_formula("y ~ (1|g:h)", padded.assign(h=[True, False]))
    assert new_labels(nested, numbers.assign(h="TRUE")) == ["007:True", "012:True", "13:True"]
    countries = with_labels(["NA", "NZ"])
    assert new_labels(read_formula("y ~ (1|g)", countries), written(countries)) == ["NA", "NZ"]


def test_text_that_may_be_a_respelling_is_refused(written):
    fit = read_formula("y ~ (1|g)", with_labels(["007", "3.1", "01", "001"]))
    with pytest.raises(ValueError, match="has '7' where the fit has '007'"):
        new_labels(fit, written(with_labels([7])))
    with pytest.raises(ValueError, match="has '1' where the fit has '001' and '01'"):
        new_labels(fit, with_labels([1]))
    assert new_labels(fit, with_labels(["3.1", "3.10"])) == ["3.1", "3.10"]


def test_dates_written_in_another_way_are_refused(written):
    fit = read_formula("y ~ (1|g)", with_labels(pd.to_datetime(["2024-03-14", "2024-03-15"])))
    for date in ("14/03/2024", "14 Mar 2024", "2024/03/14", "45365"):
        with pytest.raises(ValueError, match="dates such as '2024-03-14'"):
            new_labels(fit, written(with_labels([date])))
    fresh = ["2025-01-01", "2024-03-14 12:00:00", "any other day"]
    assert new_labels(fit, written(with_labels(fresh))) == fresh


@pytest.fixture(scope="module")
def crossed():
    return read_formula(CROSSED, grouped().replace({"h": {"u": 'a\0,"é'}}))


def restored(reading, arrays):
    design = design_from_json(design_to_json(reading.design))
    return groups_from_arrays(arrays, design.groupings, len(design.names), reading.summary.count)


def test_plain_arrays_hold_the_summary(crossed):
    arrays = groups_to_arrays(crossed.summary.groups)
    assert not any(each.dtype.hasobject for each in arrays.values())
    assert_summarises(replace(crossed.summary, groups=restored(crossed, arrays)), crossed.rows)


@pytest.mark.parametrize(
    ("key", "change"),
    [
        ("factor_1_levels", lambda text: text[:-1]),
        ("factor_1_levels", lambda _: np.frombuffer(b'["u", "u"]', np.uint8)),
        ("factor_1_levels", lambda _: np.frombuffer(b"[1, 2]", np.uint8)),
        ("factor_0_counts", lambda counts: counts + 1),
        ("factor_0_triangles", lambda triangles: triangles + 1),
        ("factor_0_between", lambda between: between[1:]),
        ("factor_0_within", lambda within: within[:, 1:]),
        ("overlap_0_1_indices", lambda indices: indices + 1),
        ("overlap_0_1_indptr", lambda starts: starts[1:]),
        ("overlap_0_1_data", lambda data: data.astype(complex)),
    ],
)
def test_damaged_arrays_are_refused(crossed, key, change):
    arrays = groups_to_arrays(crossed.summary.groups)
    with pytest.raises(ValueError):
        restored(crossed, arrays | {key: change(arrays[key])})
