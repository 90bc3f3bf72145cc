"""The sums over the leading factor's levels that Henderson's equations need at each node.

With O_j = Q_jᵀZ and B_j = Q_jᵀD̃, they are Σ O_jᵀ M_j⁻¹ O_j and Σ O_jᵀ M_j⁻¹ B_j. Each of the two
ways takes M⁻¹ as q by q by classes by K. It gives at least the lower triangle of the first sum, as
a layout stores it, and the second as effects by p by K. `work` and `numbers` are the time and the
room that one node takes.
"""

from typing import Any

import numpy as np
from scipy import sparse

from linzoo.analytic.numerics.arrays import Array, Indices
from linzoo.analytic.numerics.groups.algebra.layout import Layout
from linzoo.analytic.numerics.groups.algebra.leading import LeadingFactor
from linzoo.analytic.numerics.parallel import blocks

# Pairs of effects that meet in a leading level. Making the sparse maps takes a step for each.
MAX_PAIRS = 3_000_000_000
# Numbers that either way may hold, which then takes about 1 GB.
MAX_TABULATED = 80_000_000
# BLAS does about so many dense multiplications in the time of one sparse one.
DENSE_SPEED = 16
BLOCK_NUMBERS = 1_000_000


class SparseSums:
    """The sums are linear in M⁻¹, so the maps from it are made once, with each class as one."""

    def __init__(self, reach: Any, leading: LeadingFactor, layout: Layout) -> None:
        levels, width, size = leading.columns.between.shape
        classes, count, reach = len(leading.counts), reach.shape[1], reach.tocoo()
        # Entry (a, b) of a class's M⁻¹ multiplies the sum, over its levels, of row a of O_j times
        # row b. A term is one effect in one row a of one class.
        level, row = np.divmod(reach.row.astype(np.intp), width)
        keys = (row * classes + leading.classes[level]) * count + reach.col
        keys, term = np.unique(keys, return_inverse=True)
        by_level = sparse.csr_array((reach.data, (term, level)), shape=(len(keys), levels))
        row_and_class, effect = np.divmod(keys, count)
        a, in_class = np.divmod(row_and_class, classes)
        weight = a * width * classes + in_class

        pieces, by_term = [], by_level.T.tocsr()
        most_partners = width * layout.batches[-1].size
        # A first piece is made even if there are no terms.
        for part in blocks(max(len(keys), 1), 10 * BLOCK_NUMBERS // most_partners):
            sums = (by_level[part] @ by_term).tocoo()
            lower = effect[part][sums.row] >= effect[sums.col]
            left, right = part.start + sums.row[lower], sums.col[lower]
            entries = layout.position(effect[left], effect[right])
            pieces.append(_piece(sums.data[lower], entries, weight[left] + a[right] * classes))
        self._to_matrix = _map(pieces, (layout.length, leading.weight_count))

        products = by_level @ leading.columns.between.reshape(levels, -1)
        b, column = np.divmod(np.arange(width * size), size)
        piece = _piece(products, effect[:, None] * size + column, weight[:, None] + b * classes)
        self._to_right = _map([piece], (count * size, leading.weight_count))
        self._shape, self.numbers = (count, size, -1), layout.length
        self.work = int(self._to_matrix.nnz + self._to_right.nnz) * DENSE_SPEED

    def __call__(self, weights: Array) -> tuple[Array, Array]:
        flat = weights.reshape(-1, weights.shape[-1])
        matrix = (self._to_matrix @ flat).reshape(-1, flat.shape[1])
        return matrix, (self._to_right @ flat).reshape(self._shape)


class DenseSums:
    """Plain products, for when most levels meet most others, and few share a class."""

    def __init__(self, reach: Any, leading: LeadingFactor, layout: Layout) -> None:
        between, self._classes = leading.columns.between, leading.classes
        self._count = reach.shape[1]
        self._columns = np.dstack([reach.toarray().reshape(len(between), -1, self._count), between])
        members, length = [batch.members for batch in layout.batches], self._columns.shape[2]
        self._stored = np.concatenate(
            [(m[:, :, None] * length + m[:, None]).ravel() for m in members]
        )
        self.work, self.numbers = self._columns.size * self._count, self._count * length

    def __call__(self, weights: Array) -> tuple[Array, Array]:
        (levels, width, length), nodes = self._columns.shape, weights.shape[-1]
        by_node, sums = weights.transpose(3, 2, 0, 1), np.zeros((nodes, self._count, length))
        for part in blocks(levels, max(BLOCK_NUMBERS // (nodes * length), length) // width):
            columns = self._columns[part]
            weighted = np.ascontiguousarray(by_node[:, self._classes[part]]) @ columns
            sums += columns.reshape(-1, length)[:, : self._count].T @ weighted.reshape(
                nodes, -1, length
            )
        matrix = np.take(sums.reshape(nodes, -1), self._stored, axis=1).T
        return matrix, sums[:, :, self._count :].transpose(1, 2, 0)


def tabulate(
    reach: Any, leading: LeadingFactor, layout: Layout, names: str
) -> SparseSums | DenseSums:
    """The quicker way, of those within the limits. `reach` is QᵀZ, and `names` the factors'."""
    levels, width, size = leading.columns.between.shape
    count, met = reach.shape[1], np.diff(reach.indptr[::width]).astype(float)
    pairs = np.bincount(leading.classes, met**2)
    terms = np.minimum(np.bincount(leading.classes, met), width * count)
    mapped = np.minimum(pairs, width**2 * layout.length).sum() / 2 + terms.sum() * width * size
    dense = max(levels * width, count) * (count + size)
    # A number in a sparse map is stored with its position, and so takes the room of two.
    sparse_fits = 2 * mapped <= MAX_TABULATED and pairs.sum() <= MAX_PAIRS
    if dense <= MAX_TABULATED and (not sparse_fits or dense * count < DENSE_SPEED * mapped):
        return DenseSums(reach, leading, layout)
    if not sparse_fits:
        raise ValueError(
            f"The grouping factors {names} are crossed too densely: their effects meet in "
            f"{pairs.sum():,.0f} pairs (the limit is {MAX_PAIRS:,}), which take "
            f"{2 * mapped:,.0f} numbers to tabulate (the limit is {MAX_TABULATED:,}). "
            "Drop a group term, or merge some of its levels."
        )
    return SparseSums(reach, leading, layout)


def _piece(values: Array, rows: Indices, columns: Indices) -> tuple[Array, Array, Array]:
    return values.ravel(), rows.ravel().astype(np.int32), columns.ravel().astype(np.int32)


def _map(pieces: list[tuple[Array, Array, Array]], shape: tuple[int, int]) -> Any:
    values, rows, columns = (np.concatenate(each) for each in zip(*pieces, strict=True))
    return sparse.coo_array((values, (rows, columns)), shape=shape)
