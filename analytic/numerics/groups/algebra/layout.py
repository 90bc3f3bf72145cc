"""Where the entries of a block-diagonal matrix are stored, when its blocks differ in size."""

from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices


@dataclass(frozen=True, eq=False)
class Batch:
    """The n blocks of one size m. `members`, n by m, lists their rows in the whole matrix."""

    members: Indices
    entries: slice

    @property
    def size(self) -> int:
        return int(self.members.shape[1])

    def matrices(self, stored: Array) -> Array:
        """This batch's part of K stored matrices, as a stack: m by m by n by K."""
        count, size = self.members.shape
        return stored[self.entries].reshape(count, size, size, -1).transpose(1, 2, 0, 3)

    def gather(self, rows: Array) -> Array:
        """This batch's part of an array that is rows by p by K, as a stack: m by p by n by K."""
        return np.ascontiguousarray(np.take(rows, self.members.T, axis=0).swapaxes(1, 2))

    def scatter(self, stack: Array, rows: Array) -> None:
        """The reverse of `gather`."""
        rows[self.members.T] = stack.swapaxes(1, 2)


class Layout:
    """Blocks are stored one after another by rows, the smallest first.

    Attributes:
        block: the block that each row is in.
        place: each row's position in its block.
        row_in_batch: each row's position among all those of its batch.
        batch: the position in `batches` of each block, or −1 if it has no rows.
        length: the number of entries stored.
    """

    def __init__(self, block: Indices, count: int) -> None:
        self.block = block
        sizes = np.bincount(block)[block]
        order = np.lexsort((block, sizes))
        self.place, self.row_in_batch, self._start = np.empty((3, len(block)), dtype=np.intp)
        self.batch = np.full(count, -1)
        self._start[order] = np.cumsum(sizes[order]) - sizes[order]
        self.batches: list[Batch] = []
        self.length = 0
        for rows in np.split(order, np.flatnonzero(np.diff(sizes[order])) + 1):
            size = int(sizes[rows[0]])
            members, end = rows.reshape(-1, size), self.length + len(rows) * size
            self.place[members], self.row_in_batch[rows] = np.arange(size), np.arange(len(rows))
            self.batch[block[rows]] = len(self.batches)
            self.batches.append(Batch(members, slice(self.length, end)))
            self.length = end

    def position(self, row: Indices, column: Indices) -> Indices:
        """Where entries are stored. Each row must be in the same block as its column."""
        return self._start[row] + self.place[column]

    def look_up(self, stored: Array, row: Indices, column: Indices) -> Array:
        """Any entries of K stored matrices, with the K last."""
        inside = self.block[row] == self.block[column]
        found = stored[np.where(inside, self.position(row, column), 0)]
        found[~inside] = 0.0
        return np.asarray(found)
