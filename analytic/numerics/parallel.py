"""Work in cache-sized blocks, spread over the cores."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

# Fewer multiplications than this do not repay starting a thread.
THREAD_WORK = 40_000_000

_lock = threading.Lock()
_limits: list[Any] = []
_watcher: ContextVar[Callable[[int, int], None] | None] = ContextVar("watcher", default=None)


@cache
def _controller() -> Any:
    return ThreadpoolController()


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. The limit is process-wide, so the last user out restores it."""
    with _lock:
        _limits.append(None if _limits else _controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            limit = _limits.pop()
            if limit is not None:
                limit.restore_original_limits()


def serial_blas_for(rows: int, columns: int) -> AbstractContextManager[None]:
    """`serial_blas` for algebra on a matrix of middling size.

    There, BLAS starts threads that gain nothing and, if a core is busy, wait on each other for
    many times longer than the work takes.
    """
    side = min(rows, columns)
    middling = side < 600 and (side > 20 or rows * columns > 8000)
    return serial_blas() if middling else nullcontext()


def blocks(length: int, size: int) -> list[slice]:
    size = max(size, 1)
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def shares(length: int, work: float) -> list[slice]:
    """A slice for each core that so many multiplications in all can keep busy."""
    count = min(max(int(work // THREAD_WORK), 1), cores())
    return blocks(length, -(-length // count))


@contextmanager
def watched(report: Callable[[int, int], None]) -> Iterator[None]:
    """Have this thread's calls of `thread_map` report how many items are done, and of how many."""
    token = _watcher.set(report)
    try:
        yield
    finally:
        _watcher.reset(token)


def thread_map[T, R](function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`map` on all cores, in order. It pays when `function` releases the GIL.

    Ctrl-C waits for the items under way, so each should be brief.
    """
    with serial_blas():
        if len(items) <= 1:
            return [function(item) for item in items]
        pool, report = ThreadPoolExecutor(min(cores(), len(items))), _watcher.get()
        # A new thread would start with NumPy's default warnings.
        function = np.errstate(**np.geterr())(function)
        results = []
        try:
            for result in pool.map(function, items):
                results.append(result)
                if report:
                    report(len(results), len(items))
        finally:
            pool.shutdown(cancel_futures=True)
        return results
