"""Passes over the rows, a block at a time, so that no array grows with rows times columns."""

from collections.abc import Callable

from linzoo.analytic.numerics import Array, blocks, thread_map

# A block's arrays stay in the cache, unless it would be too short to multiply quickly.
BLOCK_NUMBERS, MIN_BLOCK_ROWS = 50_000, 256
# Each thread holds sums of its own, which are large for wider rows. BLAS shares out that work.
MAX_THREADED_WIDTH = 200
SHARES = 8


def total(sums: Callable[[slice], list[Array]], rows: int, width: int) -> list[Array]:
    """Add up, over blocks of the rows, each of the arrays that `sums` gives."""
    parts = blocks(rows, max(BLOCK_NUMBERS // max(width, 1), MIN_BLOCK_ROWS))

    def of_share(share: slice) -> list[Array]:
        first, *rest = parts[share]
        totals = sums(first)
        for block in rest:
            totals = [_add(*pair) for pair in zip(totals, sums(block), strict=True)]
        return totals

    if width > MAX_THREADED_WIDTH or len(parts) < SHARES:
        return of_share(slice(None))
    first, *rest = thread_map(of_share, blocks(len(parts), -(-len(parts) // SHARES)))
    return [sum(others, start) for start, *others in zip(first, *rest, strict=True)]


def _add(running: Array, more: Array) -> Array:
    running += more
    return running
