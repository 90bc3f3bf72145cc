"""Dask on two real worker processes."""

import os

import dask.array as da
import dask.dataframe as dd
import pytest
from data.samples import STATEFUL, STATELESS, assert_same, sample
from distributed import Client, LocalCluster

from linzoo.data import read_arrays, read_formula

pytestmark = pytest.mark.xdist_group("dask")
TABLE = sample(400)


@pytest.fixture(scope="module", autouse=True)
def client():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_frames():
    frame = dd.from_pandas(TABLE, npartitions=10)
    reading = read_formula(STATEFUL, frame, counts="n")
    assert reading.rows is None
    assert_same(reading, read_formula(STATEFUL, TABLE, counts="n"))


def test_arrays():
    X, y = TABLE[["x", "z"]].to_numpy(), TABLE.y.to_numpy()
    assert_same(read_arrays(da.from_array(X, (30, 1)), da.from_array(y, 70)), read_arrays(X, y))


def test_errors_name_the_row():
    frame = dd.from_pandas(TABLE.assign(w=TABLE.w.where(TABLE.index != 390, -1)), npartitions=4)
    with pytest.raises(ValueError, match="row 390 of partition 3"):
        read_formula("y ~ x", frame, weights="w")
    with pytest.raises(ValueError, match="name of a column"):
        read_formula("y ~ x", frame, weights=TABLE.w)


def test_a_killed_worker_changes_nothing(tmp_path):
    marker = tmp_path / "died"

    def die_once(partition):
        if 300 in partition.index and not marker.exists():
            marker.write_text(str(os.getpid()))
            os._exit(1)
        return partition

    frame = dd.from_pandas(TABLE, npartitions=10)
    reading = read_formula(STATELESS, frame.map_partitions(die_once, meta=frame._meta))
    assert int(marker.read_text()) != os.getpid()
    assert_same(reading, read_formula(STATELESS, TABLE))
