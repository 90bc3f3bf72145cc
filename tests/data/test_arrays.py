"""X and y given directly."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from data.samples import assert_same, assert_same_summary
from numpy.testing import assert_array_equal

from linzoo.analytic.numerics.summary import summarise
from linzoo.data import Omitted, arrays, plain_design, read_arrays, read_more

RNG = np.random.default_rng(0)
X, Y = RNG.integers(0, 100, (40, 3)).astype(float), RNG.normal(size=40)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"], index=np.arange(40) + 100)


def changed(values, where, value):
    values = values.astype(object if isinstance(value, str) else float)
    values[where] = value
    return values


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        pd.DataFrame,
        scipy.sparse.csr_array,
        np.ma.masked_array,
        lambda X: X.astype(np.int8),
        lambda X: X.astype(np.float32),
        lambda X: X.astype(object),
        lambda X: da.from_array(X, chunks=(3, 2)),
    ],
)
def test_every_form_of_x(form):
    weights, counts = np.arange(40) + 1, np.arange(40) % 3
    reading = read_arrays(form(X), Y[:, None].tolist(), weights=weights, counts=counts)
    assert reading.design.names == ("x0", "x1", "x2")
    assert_same_summary(reading.summary, summarise(X, Y, weights, counts))


def test_clean_arrays_are_neither_copied_nor_searched(tmp_path, monkeypatch):
    monkeypatch.delattr(arrays, "Scan")
    np.save(tmp_path / "X.npy", X)
    for given in (X, np.load(tmp_path / "X.npy", mmap_mode="r")):
        assert np.shares_memory(read_arrays(given, Y, weights=np.ones(40)).rows.X, given)
        assert np.shares_memory(read_arrays(given, Y).rows.X, given)


def test_shapes():
    assert read_arrays(X[:, 0], Y).design.new_rows([1, 2]).X.shape == (2, 1)
    assert read_arrays(X, Y).design.new_rows([1, 2, 3]).X.shape == (1, 3)
    assert read_arrays(X[:, :0], Y).design.new_rows(np.empty((5, 0))).X.shape == (5, 0)
    assert read_arrays(X.T, Y[:3]).summary.factor.shape == (2, 41)
    with pytest.raises(ValueError, match="3 columns, but X has 2"):
        read_arrays(X, Y).design.new_rows(X[:, :2])


@pytest.mark.parametrize("form", [np.asarray, lambda X: da.from_array(X, chunks=7)])
def test_missing_rows_are_left_out(form):
    reading = read_arrays(form(changed(X, np.s_[:8, 1], np.nan)), changed(Y, [0, 8], np.nan))
    assert reading.omitted == Omitted(9, {"x1": 8, "y": 2})
    assert_same_summary(reading.summary, summarise(X[9:], Y[9:]))


def test_a_large_memory_map_with_missing_values_is_read_in_slices(tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "MAPPED_COPY_BYTES", 100)
    monkeypatch.setattr(plain_design, "SLICE_NUMBERS", 10)
    np.save(tmp_path / "X.npy", changed(X, np.s_[:20, 1], np.nan))
    weights = np.arange(40) + 1
    reading = read_arrays(np.load(tmp_path / "X.npy", mmap_mode="r"), Y, weights=weights)
    assert (reading.rows, reading.why_no_rows) == (None, "they were too large to keep")
    assert reading.omitted == Omitted(20, {"x1": 20})
    assert_same_summary(reading.summary, summarise(X[20:], Y[20:], weights[20:]))


def test_kept_rows_hold_no_nan():
    rows = read_arrays(changed(X, (0, 1), np.nan), Y, counts=np.arange(40)).rows
    assert_array_equal(rows.X, X[1:])
    assert rows.index.tolist() == rows.counts.tolist() == list(range(1, 40))


def test_a_table_keeps_its_names_and_is_matched_by_them(tmp_path):
    reading = read_arrays(FRAME, pd.Series(Y, name="mass"))
    assert (reading.design.names, reading.design.response) == (("a", "b", "c"), "mass")
    shuffled = FRAME[["c", "a", "b"]].assign(note="unused")
    shuffled.to_csv(tmp_path / "new.csv")
    for new in (shuffled, pl.from_pandas(shuffled), tmp_path / "new.csv", X):
        assert_array_equal(reading.design.new_rows(new).X, X)
    assert reading.design.new_rows(shuffled).index.equals(FRAME.index)
    assert_same(read_more(reading.design, shuffled, Y), reading)
    assert_same(read_arrays(dd.from_pandas(FRAME, npartitions=3), Y), reading)
    with pytest.raises(ValueError, match="no column 'b'"):
        reading.design.new_rows(FRAME[["a", "c"]])
    with pytest.raises(ValueError, match="'b' is infinite in row 102"):
        reading.design.new_rows(FRAME.assign(b=changed(Y, 2, np.inf)))


def test_weights_may_be_a_column_of_x_and_are_remembered():
    table = FRAME.assign(w=np.arange(40) + 1)
    reading = read_arrays(table, Y, weights="w")
    assert_same(reading, read_arrays(FRAME, Y, weights=table.w))
    assert_same(read_more(reading.design, table, Y), reading)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((changed(X, (5, 2), np.inf), Y), {}, "'x2' is infinite in row 5"),
        ((X, changed(Y, 6, -np.inf)), {}, "'y' is infinite in row 6"),
        ((changed(X, (5, 2), 1e200), Y), {}, "'x2' holds numbers too large"),
        ((changed(X, (5, 2), "x").tolist(), Y), {}, "'x2'.*'x' in row 5"),
        ((changed(X, (5, 2), np.nan), Y), {"missing": "raise"}, "'x2' is missing.*row 5"),
        ((da.from_array(changed(X, (35, 2), np.inf), 10), Y), {}, "'x2' is infinite in row 35"),
        ((FRAME.assign(g="u"), Y), {}, "'g' should hold numbers"),
        ((X, Y[1:]), {}, "40 rows, but y has 39"),
        ((X, X), {}, "one number per row"),
        ((X[None], Y), {}, "rows by columns"),
        (([[1, 2], [3]], [1, 2]), {}, "same length"),
        ((X * 1j, Y), {}, "'x0'"),
        ((X[:0], Y[:0]), {}, "no rows"),
        ((X, Y * np.nan), {}, "no rows"),
        ((X, Y), {"weights": -np.ones(40)}, "row 0 has -1"),
        ((X, Y), {"weights": "w"}, "no column names"),
        ((FRAME, FRAME.a[::-1]), {}, "another order"),
    ],
)
def test_bad_arrays(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        read_arrays(*arguments, **options)
