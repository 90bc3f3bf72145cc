"""The same rows give the same summary, however they arrive."""

import tracemalloc

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from data.samples import STATEFUL, STATELESS, assert_same, assert_same_summary, pieces, sample
from hypothesis import given, settings
from hypothesis import strategies as st

from linzoo.analytic.numerics.summary import merge, summarise
from linzoo.data import Omitted, read_formula, read_more, scan
from linzoo.data.formula import reduction
from linzoo.data.sources import delimited

TABLE = sample()
seeded = settings(max_examples=15, derandomize=True, deadline=None, database=None)
cuts = st.lists(st.integers(0, len(TABLE)), max_size=6)


def saved(table, path):
    writers = {".parquet": table.to_parquet, ".xlsx": table.to_excel}
    writers.get(path.suffix, table.to_csv)(path, index=False)
    return path


def globbed(table, folder, suffix):
    for number, piece in enumerate(pieces(table, [1, 50])):
        saved(piece, folder / f"part{number}{suffix}")
    return str(folder / "part*")


FORMS = {
    "dict": lambda t, _: {name: column.tolist() for name, column in t.items()},
    "objects": lambda t, _: t.astype(object),
    "nullable": lambda t, _: t.convert_dtypes(),
    "arrow-backed": lambda t, _: t.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda t, _: t.astype({"g": "category"}),
    "records": lambda t, _: t.to_records(index=False),
    "polars": lambda t, _: pl.from_pandas(t),
    "polars-nan": lambda t, _: pl.from_pandas(t).with_columns(pl.col("x").fill_null(np.nan)),
    "polars-categorical": lambda t, _: pl.from_pandas(t).cast({"g": pl.Categorical}),
    "polars-lazy": lambda t, _: pl.from_pandas(t).lazy(),
    "duckdb": lambda t, _: duckdb.from_df(t),
    "arrow": lambda t, _: pa.table(t),
    "batches": lambda t, _: pa.table(t).to_batches(50),
    "dask": lambda t, _: dd.from_pandas(t, npartitions=10),
    "csv": lambda t, folder: saved(t, folder / "it's [a] table.csv"),
    "gzip": lambda t, folder: saved(t, folder / "t.csv.gz"),
    "parquet": lambda t, folder: saved(t, folder / "t.parquet"),
    "xlsx": lambda t, folder: saved(t, folder / "t.xlsx"),
    "csv-glob": lambda t, folder: globbed(t, folder, ".csv"),
    "parquet-glob": lambda t, folder: globbed(t, folder, ".parquet"),
}


@pytest.mark.parametrize("formula", [STATELESS, STATEFUL])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_fits_and_predicts_alike(form, formula, tmp_path):
    expected = read_formula(formula, TABLE, weights="w")
    data = FORMS[form](TABLE, tmp_path)
    assert_same(read_formula(formula, data, weights="w"), expected)
    rows = expected.design.new_rows(data)
    X, index = rows.X, rows.index
    np.testing.assert_allclose(X, expected.design.new_rows(TABLE).X, atol=1e-9)
    assert index.tolist() == list(range(len(TABLE)))


def as_enum(table):
    return pl.from_pandas(table.astype({"g": str})).cast({"g": pl.Enum(table.g.cat.categories)})


def written_by_polars(table, folder):
    as_enum(table).write_parquet(folder / "t.parquet")
    return folder / "t.parquet"


TYPED = ["duckdb", "arrow", "batches", "dask", "parquet", "parquet-glob"]
DECLARING = {
    **{name: FORMS[name] for name in TYPED},
    "pandas": lambda t, _: t,
    "dict": lambda t, _: {name: column.array for name, column in t.items()},
    "list": lambda t, _: pieces(t, [1, 2]),
    "iterator": lambda t, _: iter(pieces(t, [1, 2])),
    "enum": lambda t, _: as_enum(t),
    "lazy-enum": lambda t, _: as_enum(t).lazy(),
    "enum-parquet": written_by_polars,
}


@pytest.mark.parametrize("order", [("10", "20", "5"), ("mid", "low", "high")])
@pytest.mark.parametrize("form", DECLARING)
def test_a_declared_order_of_levels_survives(form, order, tmp_path):
    table = pd.DataFrame({"y": TABLE.y, "g": pd.Categorical(order[::-1] * 40, order)})
    assert read_formula("y ~ g", DECLARING[form](table, tmp_path)).design.levels["g"] == order


@pytest.mark.parametrize("levels", [["c", "b", "a"], [10, 4, 2]])
def test_parts_made_categorical_apart_give_the_order_of_the_whole(levels):
    table = pd.DataFrame({"y": [1, 2, 4], "g": levels})
    parts = [part.astype({"g": "category"}) for part in pieces(table, [1, 2])]
    assert read_formula("y ~ g", parts).design.levels["g"] == tuple(map(str, levels[::-1]))


@seeded
@given(cuts, st.integers(0, 99), st.sampled_from([STATELESS, STATEFUL]))
def test_any_order_and_any_split(cuts, seed, formula):
    parts = pieces(TABLE.sample(frac=1, random_state=seed), cuts)
    options = {"weights": "w", "counts": "n"}
    assert_same(read_formula(formula, parts, **options), read_formula(formula, TABLE, **options))


@seeded
@given(cuts, st.sampled_from([STATELESS, "y ~ 0 + g:h + x:C(k, Helmert)", "y ~ h/g + g:x:z"]))
def test_an_iterator_learns_late_levels_in_one_pass(cuts, formula):
    assert_same(read_formula(formula, iter(pieces(TABLE, cuts))), read_formula(formula, TABLE))


@seeded
@given(st.integers(0, 99), st.sampled_from([STATELESS, STATEFUL]))
def test_counts_equal_repeated_rows(seed, formula):
    table = sample(seed=seed)
    counted = read_formula(formula, table, weights="w", counts="n")
    repeated = read_formula(formula, table.loc[table.index.repeat(table.n)], weights="w")
    assert_same_summary(counted.summary, repeated.summary)
    assert counted.rows.counts.min() == 1


def test_weights_as_arrays_follow_the_chunks():
    parts = pieces(TABLE, [10, 70])
    actual = read_formula(STATELESS, parts, weights=TABLE.w.tolist(), counts=TABLE.n)
    assert_same(actual, read_formula(STATELESS, TABLE, weights="w", counts="n"))
    for length in (119, 121):
        with pytest.raises(ValueError, match=f"weights has {length} values"):
            read_formula("y ~ x", parts, weights=np.ones(length))


def test_an_iterator_refuses_transforms_that_need_two_passes():
    with pytest.raises(ValueError, match=r"center\(x\).*only once"):
        read_formula("y ~ center(x)", iter(pieces(TABLE, [50])))
    kept = read_formula(STATEFUL, iter(pieces(TABLE, [50])), keep_rows=True)
    assert_same(kept, read_formula(STATEFUL, TABLE))


def test_an_iterable_that_runs_dry_is_noticed():
    class Once:
        parts = iter(pieces(TABLE, [50]))

        def __iter__(self):
            return self.parts

    with pytest.raises(ValueError, match="120 rows when first read and 0"):
        read_formula("y ~ g", Once())


def test_a_column_may_be_empty_in_the_first_chunk():
    blank = TABLE.iloc[:5].assign(g=np.nan)
    expected = read_formula("y ~ g", pd.concat([blank, TABLE]))
    assert_same(read_formula("y ~ g", iter([blank, TABLE])), expected)


@pytest.mark.parametrize("first", [True, False])
def test_a_typo_alone_in_its_chunk_is_not_a_category(first):
    typo = {"y": [1.0], "x": ["oops"]}
    numbers = {"y": [1.0, 2.0], "x": ["1.5", "2.5"] if first else [1.5, 2.5]}
    with pytest.raises(ValueError, match=r"'x'.*'oops'"):
        read_formula("y ~ x", [typo, numbers] if first else [numbers, typo])


def test_only_small_files_keep_their_rows_unasked(tmp_path, monkeypatch):
    path, expected = saved(TABLE, tmp_path / "t.csv"), read_formula(STATEFUL, TABLE)
    assert read_formula(STATEFUL, path).rows is not None
    monkeypatch.setattr(scan, "SMALL_FILE_VALUES", 100)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2000)
    streamed, kept = read_formula(STATEFUL, path), read_formula(STATEFUL, path, keep_rows=True)
    assert (streamed.rows, streamed.why_no_rows) == (None, "its data were streamed")
    assert_same(streamed, expected)
    np.testing.assert_allclose(kept.rows.X, expected.rows.X, atol=1e-9)
    assert kept.rows.index.equals(expected.rows.index)


def test_a_stream_is_not_held_in_memory():
    rng = np.random.default_rng(0)
    chunks = ({"y": rng.random(10_000), "x": rng.random(10_000)} for _ in range(100))
    read_formula("y ~ x", [TABLE])
    tracemalloc.start()
    reading = read_formula("y ~ x", chunks)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert reading.summary.count == 10**6
    assert peak < 4e6


def test_many_levels_by_group_means_equal_the_indicators():
    table = sample(600).assign(site=np.arange(600) % 70)
    formula = "y ~ x + C(site) + g"
    reading = read_formula(formula, table, weights="w", counts="n")
    rows = reading.rows
    assert_same_summary(reading.summary, summarise(rows.X, rows.y, rows.weights, rows.counts))
    assert_same(read_formula(formula, iter(pieces(table, [60])), weights="w", counts="n"), reading)


def test_a_large_expansion_is_summarised_in_slices(monkeypatch):
    table = sample(600).assign(site=np.arange(600) % 30)
    expected = read_formula("y ~ C(site)", table)
    monkeypatch.setattr(reduction, "EXPANDED_BYTES", 1000)
    monkeypatch.setattr(reduction, "SLICE_NUMBERS", 1000)
    reading = read_formula("y ~ C(site)", table)
    assert (reading.rows, reading.why_no_rows) == (None, "they were too large to keep")
    assert_same(reading, expected)


def test_more_rows_use_the_frozen_design_and_its_weight_column():
    whole = read_formula(STATEFUL, TABLE, weights="w", counts="n")
    halves = [read_more(whole.design, half) for half in pieces(TABLE, [60])]
    assert_same_summary(merge(*(half.summary for half in halves)), whole.summary)
    unit = read_more(whole.design, TABLE.drop(columns="w"), weights=np.ones(120))
    assert unit.summary.log_weight == 0
    with pytest.raises(ValueError, match="one table"):
        read_more(whole.design, TABLE, TABLE.y)


def test_other_formulas_can_remove_rows():
    reading = read_formula("y ~ z", TABLE, also_complete=[("y ~ x", None), ("y ~ 1", "C(g)")])
    assert reading.omitted == Omitted(3, {"x": 2, "g": 2})
    assert read_more(reading.design, TABLE).summary.count == 117
    assert len(reading.design.new_rows({"z": [1.0]}).X) == 1


@pytest.mark.parametrize("progress", [True, False, None])
def test_progress_goes_to_standard_error_when_asked(progress, capsys):
    read_formula("y ~ x", pieces(TABLE, [50]), progress=progress)
    out, err = capsys.readouterr()
    assert (out, "rows" in err) == ("", bool(progress))
