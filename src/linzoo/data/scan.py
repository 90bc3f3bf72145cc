"""Passes over the usable rows, whether they are in memory, streamed or on a cluster."""

import itertools
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from linzoo.analytic.numerics import Array, cores, require_room, serial_blas
from linzoo.data.cleaning.chunks import Chunk, Cleaner, Omitted, check_length
from linzoo.data.cleaning.columns import Kind, infer_kind
from linzoo.data.cleaning.table import Table
from linzoo.data.cleaning.totals import Totals
from linzoo.data.limits import HELD_VALUES, SMALL_FILE_VALUES
from linzoo.data.needs import Needs
from linzoo.data.sources.cluster import merge_tree, task
from linzoo.data.sources.opening import Source
from linzoo.data.sources.progress import track

# One reader cannot feed more, and each holds a table.
MAX_WORKERS = 4
KEEP_CURE = "Use a sample of the rows for methods that need them one by one."
FEWER_CURE = "Fit fewer rows, or use a prior that reads them once, such as Reference()."


class Scan:
    """Reads a source as often as asked. `held` is whether all its tables are in memory."""

    def __init__(
        self, source: Source, keep_rows: bool, progress: bool | None, needs: Needs | None = None
    ) -> None:
        self.source, self.progress, self.needs = source, progress, needs
        self.keep_rows = keep_rows or needs is not None
        self.clean = Cleaner({})
        self.omitted = Omitted()
        self._rows: int | None = None
        self._chunks: list[Chunk] | None = None
        # Tables already taken from the first reading wait here, so that none is read twice.
        self._head: list[Table] = []
        self._rest: Iterator[Table] | None = source.tables()
        self.held = self._hold()

    @property
    def one_shot(self) -> bool:
        return self.source.one_shot and not self.held

    def peek(self) -> Iterator[Table]:
        """Tables from the start, without using them up."""
        for position in itertools.count():
            if position == len(self._head):
                if self._rest is None or (table := next(self._rest, None)) is None:
                    return
                self._head.append(table)
            yield self._head[position]

    def infer_kinds(self, names: Sequence[str], known: Mapping[str, Kind]) -> dict[str, Kind]:
        """Each column's kind, from the first table in which it has a value."""
        kinds = dict(known)
        tables = self.peek()
        while unknown := [name for name in names if name not in kinds]:
            if (table := next(tables, None)) is None:
                break
            for name in unknown:
                if kind := infer_kind(name, table.columns[name], table.places):
                    kinds[name] = kind
        return {name: kinds.get(name, "number") for name in names}

    def fold[T](self, measure: Callable[[Chunk], T], merge: Callable[[T, T], T]) -> T:
        """Measure every chunk that has rows, and merge. Only files and Dask run in parallel."""
        join, work = partial(_join, merge), partial(_clean_and_tally, self.clean, measure)
        if self.held:
            self._chunks = self._chunks or [self.clean(table) for table in self._head]
            total = reduce(join, (_tally(measure, chunk) for chunk in self._chunks), _Tally())
        elif self.source.partitions:
            self._head, self._rest = [], None
            total = merge_tree([task(work, p) for p in self.source.partitions], join, self.progress)
        else:
            tables = track(self._tables(), self.source.rows or self._rows, self.progress)
            # The user's own iterable may refill one buffer, so only files are read ahead.
            total = reduce(join, (_map_ahead if self.source.files else map)(work, tables), _Tally())
        if self._rows not in (None, total.rows):
            raise ValueError(
                f"The data gave {self._rows:,} rows when first read and {total.rows:,} the next "
                "time. It must stay the same during a fit; if it can be read only once, pass "
                "iter(data)."
            )
        if self.clean.add_up and total.totals:
            total.totals.check()
        self._rows, self.omitted = total.rows, total.omitted
        self.clean = replace(self.clean, add_up=False)
        check_length("weights", self.clean.weights, total.rows)
        check_length("counts", self.clean.counts, total.rows)
        if total.result is None:
            raise _no_rows(total.omitted)
        result: T = total.result
        return result

    def times(self) -> tuple[Array, int] | None:
        """After a fold, each usable row's place among all rows, and how many there are in all."""
        if not (self.needs and self.needs.times and self._chunks):
            return None
        times, end = [], 0
        for table, chunk in zip(self._head, self._chunks, strict=True):
            places = np.arange(len(table)) if table.blank is None else np.flatnonzero(~table.blank)
            times.append(end + (places if chunk.kept is None else places[chunk.kept]))
            end += len(table if table.blank is None else table.blank)
        return np.concatenate(times), end

    def _tables(self) -> Iterator[Table]:
        rest, self._rest = self._rest or self.source.tables(), None
        while self._head:
            yield self._head.pop(0)
        yield from rest

    def _hold(self) -> bool:
        source, keep_rows, values = self.source, self.keep_rows, 0
        if not (keep_rows or source.files == 1 or source.in_memory):
            return False
        for table in track(self.peek(), source.rows, self.progress if keep_rows else False):
            values += len(table) * len(table.columns)
            expected = max(values, (source.rows or 0) * len(table.columns))
            if source.in_memory:
                break
            if self.needs and expected > HELD_VALUES:
                raise ValueError(
                    f"{self.needs.model} needs its rows in memory, and these data pass the limit "
                    f"of {HELD_VALUES:,} values (rows times columns used) for files and streams. "
                    f"{FEWER_CURE}"
                )
            if keep_rows:
                require_room_to_hold(expected, self.needs)
            elif expected > SMALL_FILE_VALUES:
                return False
            if not (source.files or source.partitions):
                # The user's own iterable may refill one buffer.
                self._head[-1] = table.copy()
        return True


def require_room_to_hold(numbers: float, needs: Needs | None) -> None:
    if needs:
        require_room(f"{needs.model} needs its rows in memory, which", numbers, FEWER_CURE)
    else:
        require_room("Holding these rows", numbers, KEEP_CURE)


@dataclass(frozen=True)
class _Tally:
    """A result, None while no row was usable, and the number of rows read to get it."""

    result: Any = None
    rows: int = 0
    omitted: Omitted = field(default_factory=Omitted)
    totals: Totals | None = None


def _no_rows(omitted: Omitted) -> ValueError:
    worst = Counter(omitted.by_column).most_common(5)
    lacking = ", ".join(f"{name!r} in {rows:,}" for name, rows in worst)
    reason = f": all {omitted.rows:,} lack a value ({lacking})" if omitted.rows else ""
    return ValueError(f"There are no rows to fit{reason}.")


def _tally(measure: Callable[[Chunk], Any], chunk: Chunk) -> _Tally:
    rows = len(chunk if chunk.kept is None else chunk.kept)
    return _Tally(measure(chunk) if len(chunk) else None, rows, chunk.omitted, chunk.totals)


def _clean_and_tally(clean: Cleaner, measure: Callable[[Chunk], Any], table: Table) -> _Tally:
    return _tally(measure, clean(table))


def _map_ahead(work: Callable[[Table], _Tally], tables: Iterator[Table]) -> Iterator[_Tally]:
    """`map`, in order, with a few tables being worked on while the next is read."""
    # One core is left to the reader.
    workers = min(max(cores() - 1, 1), MAX_WORKERS)
    with serial_blas(), ThreadPoolExecutor(workers) as pool:
        running: deque[Future[_Tally]] = deque()
        for table in tables:
            running.append(pool.submit(work, table))
            if len(running) > workers:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def _join(merge: Callable[[Any, Any], Any], a: _Tally, b: _Tally) -> _Tally:
    results = [tally.result for tally in (a, b) if tally.result is not None]
    result = reduce(merge, results) if results else None
    totals = a.totals.followed_by(b.totals) if a.totals and b.totals else a.totals or b.totals
    return _Tally(result, a.rows + b.rows, a.omitted + b.omitted, totals)
