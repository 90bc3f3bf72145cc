"""The summaries of many chunks, merged in batches."""

from dataclasses import dataclass
from typing import Self

from linzoo.analytic.numerics import Summary, merge
from linzoo.data.cleaning.chunks import Chunk
from linzoo.data.formula.ordering import Declared


@dataclass(frozen=True, eq=False)
class Pile:
    """Summaries that wait to be merged, and the orders that their grouping columns declared.

    A merge takes time for every level, so merging each chunk into the total would be quadratic.
    Chunks wait until together they are as large as the total, which holds the work to a small
    multiple of one pass and the memory to twice the total's.
    """

    summaries: tuple[Summary, ...]
    declared: Declared
    waiting: int = 0

    @classmethod
    def of(cls, summary: Summary, chunk: Chunk) -> Self:
        return cls((summary,), declared_orders(chunk))

    def __add__(self, later: "Pile") -> "Pile":
        summaries = self.summaries + later.summaries
        declared = merge_declared(self.declared, later.declared)
        waiting = self.waiting + sum(map(_size, later.summaries))
        if waiting < _size(summaries[0]):
            return Pile(summaries, declared, waiting)
        return Pile((merge(*summaries),), declared)

    def merged(self) -> Summary:
        return merge(*self.summaries)


def declared_orders(chunk: Chunk) -> Declared:
    return {name: [own.declared] for name, own in chunk.labels.items() if own.declared is not None}


def merge_declared(earlier: Declared, later: Declared) -> Declared:
    merged = dict(earlier)
    for name, orders in later.items():
        before = merged.get(name, [])
        merged[name] = [*before, *(o for o in orders if not (before and o.equals(before[-1])))]
    return merged


def _size(summary: Summary) -> int:
    """About how many numbers its levels hold. A summary without groups never waits."""
    if summary.groups is None:
        return 0
    own = sum(each.between.size + each.within.size for each in summary.groups.factors)
    return own + sum(int(overlap.nnz) for overlap in summary.groups.overlaps.values())
