"""Time and peak memory of a fit streamed from Parquet, beside only reading the same files.

    ./run python benchmarks/streaming.py [--rows 20000000] [--columns 20] [--decimals 3]

The file takes 8 bytes a value in the temporary folder. Ten times the rows is that file read ten
times over. Every measurement runs in a process of its own, so that its peak memory is its own.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

GROUP_ROWS = 1_000_000
TIME_GOAL = 1.5
MEGABYTES_GOAL = 600

type Job = Callable[[list[Path]], float]


def write(path: Path, rows: int, columns: int, decimals: int | None) -> None:
    rng = np.random.default_rng(0)
    names = [*(f"x{column}" for column in range(columns)), "y"]
    with pq.ParquetWriter(path, pa.schema(dict.fromkeys(names, pa.float64()))) as writer:
        for start in range(0, rows, GROUP_ROWS):
            values = rng.standard_normal((columns + 1, min(GROUP_ROWS, rows - start)))
            values[-1] += values[:-1].sum(axis=0)
            values = values if decimals is None else values.round(decimals)
            writer.write_table(pa.table(list(values), names=names))


def read_batches(paths: list[Path]) -> float:
    began = time.perf_counter()
    for path in paths:
        for _ in pq.ParquetFile(path, pre_buffer=False).iter_batches():
            pass
    return time.perf_counter() - began


def read_whole(paths: list[Path]) -> float:
    began = time.perf_counter()
    for path in paths:
        pq.read_table(path)
    return time.perf_counter() - began


def fit(paths: list[Path]) -> float:
    import linzoo as lz

    # A small fit first, so that imports are not timed on either side.
    lz.fit("y ~ x", {"x": [1, 2, 3, 4], "y": [1, 3, 2, 5]}).summary()
    began = time.perf_counter()
    lz.fit("y ~ .", paths, progress=False).summary()
    return time.perf_counter() - began


def measure(job: Job, paths: list[Path], repeats: int) -> tuple[float, float]:
    """The best time in seconds, and the most megabytes that the process was seen to hold."""
    times, peak = [], 0
    for _ in range(repeats):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            worker = psutil.Process(pool.submit(os.getpid).result())
            running = pool.submit(job, paths)
            while not running.done():
                peak = max(peak, worker.memory_info().rss)
                time.sleep(0.01)
            times.append(running.result())
    return min(times), peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--columns", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--decimals", type=int, help="round the values, as measurements are")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.parquet")
        write(path, options.rows, options.columns, options.decimals)
        results = {
            "read in batches": measure(read_batches, [path], options.repeats),
            "read whole": measure(read_whole, [path], options.repeats),
            "fit": measure(fit, [path], options.repeats),
            "fit, ten times the rows": measure(fit, [path] * 10, 1),
        }
    print(f"{options.rows:,} rows, {options.columns} columns and a response")
    for name, (seconds, megabytes) in results.items():
        print(f"{name:<26}{seconds:8.2f} s{megabytes:8.0f} MB")
    batches, whole, once, tenfold = results.values()
    print(f"fit / read whole: {once[0] / whole[0]:.2f} (goal {TIME_GOAL})")
    print(f"fit / read in batches: {once[0] / batches[0]:.2f} (goal {TIME_GOAL})")
    print(f"fit, peak memory: {once[1]:.0f} MB (goal {MEGABYTES_GOAL})")
    time_ratio, memory_ratio = np.divide(tenfold, once)
    print(f"ten times the rows: time × {time_ratio:.1f}, memory × {memory_ratio:.2f}")


if __name__ == "__main__":
    main()
