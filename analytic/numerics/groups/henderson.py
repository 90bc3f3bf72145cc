"""The other factors, integrated out together once the leading one is.

Let Z hold their standardised columns, and P the prior precision (ΛΛᵀ)⁻¹ of each level's effects.
The effects' posterior mean solves Henderson's equations, H u = ZᵀV₁⁻¹D a with H = ZᵀV₁⁻¹Z + P, and

    DᵀV⁻¹D = DᵀV₁⁻¹D − DᵀV₁⁻¹Z H⁻¹ ZᵀV₁⁻¹D,    |V| = |V₁| |H| / |P|.

Both sides of the equations are linear in the leading factor's M⁻¹, so sparse maps from M⁻¹ to their
entries are made once. Levels that no chain of rows links are in different diagonal blocks of H,
which keeps nested designs cheap. Importing this module imports scipy.sparse.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from linzoo.analytic.numerics.arrays import EPSILON, Array, Indices
from linzoo.analytic.numerics.groups import stacks
from linzoo.analytic.numerics.groups.layout import Layout
from linzoo.analytic.numerics.groups.leading import Gram, LeadingFactor
from linzoo.analytic.numerics.summary.levels import GroupSummary

# Effects in one block of H. Its Cholesky factor takes 200 MB and about a second for each node.
MAX_CROSSED = 5_000
# Numbers in all blocks of H, or in either of the maps.
MAX_STORED = 60_000_000
# Multiplications to make the map to H.
MAX_PAIRS = 3_000_000_000


@dataclass(frozen=True, eq=False)
class Solution:
    """Henderson's equations, solved at K nodes.

    Attributes:
        lowers: the Cholesky factors of H's blocks, a stack for each batch of the layout.
        means: H⁻¹ZᵀV₁⁻¹D̃, effects by p by K.
        gram: D̃ᵀV⁻¹D̃.
        error: about how much rounding has changed log|V|.
    """

    lowers: list[Array]
    means: Array
    gram: Gram
    error: Array


class Henderson:
    """The effects are in order of factor, level and column, without the leading factor's.

    Attributes:
        spans: the effects of each of these factors, by its position in the summary.
        reach: QᵀZ for the leading factor's Q, which is sparse.
        level_block: the block of H that each of the leading factor's levels reaches.
    """

    def __init__(
        self, groups: GroupSummary, triangles: Sequence[Array], first: int, leading: LeadingFactor
    ) -> None:
        others = [f for f in range(len(triangles)) if f != first]
        self._shapes = {f: triangles[f].shape[:2] for f in others}
        ends = np.cumsum([0] + [levels * width for levels, width in self._shapes.values()])
        self.spans = {f: slice(int(ends[k]), int(ends[k + 1])) for k, f in enumerate(others)}
        self.count = int(ends[-1])
        self._names = ", ".join(repr(factor.grouping.name) for factor in groups.factors)
        count, linked = _linked(groups)
        self.level_block = linked[first]
        repeated = [np.repeat(linked[f], width) for f, (_, width) in self._shapes.items()]
        self.layout = Layout(np.concatenate(repeated), count)
        self._require(self.layout.batches[-1].size, MAX_CROSSED, "crossed effects")
        self._require(self.layout.length, MAX_STORED, "pairs of crossed effects")

        def overlap(f: int, g: int) -> Any:
            if f == g:
                return sparse.eye_array(self.spans[f].stop - self.spans[f].start)
            return groups.overlaps[f, g] if f < g else groups.overlaps[g, f].T

        scale = sparse.block_diag([_block_diagonal(triangles[f]) for f in others], format="csr")
        self.reach: Any = sparse.hstack([overlap(first, f) for f in others], format="csr") @ scale
        self._to_matrix, self._to_right = self._maps(leading)

        # What does not depend on the node: the products of the parts within the leading levels.
        overlaps = sparse.block_array([[overlap(f, g) for g in others] for f in others])
        products = scale.T @ overlaps.tocsr() @ scale
        self._squares = products.diagonal()
        identity = np.repeat(np.eye(len(leading.triangles)), len(leading.counts))
        self._matrix = -(self._to_matrix @ identity[:, None])
        lower = sparse.tril(products)
        self._matrix[self.layout.position(lower.row, lower.col), 0] += lower.data
        own, columns = groups.factors[first], leading.columns
        within = [columns.crossed_within(own, groups.factors[f], overlap(first, f)) for f in others]
        self._right = scale.T @ np.concatenate(within)

        size = self._right.shape[1]
        self.numbers = self.layout.length + self.count * size
        self.work = self._to_matrix.nnz + self._to_right.nnz + self.count * size**2
        for batch in self.layout.batches:
            self.work += batch.members.size * batch.size * (batch.size // 6 + size)

    def _require(self, number: float, limit: int, what: str) -> None:
        if number > limit:
            raise ValueError(
                f"The grouping factors {self._names} have {number:,.0f} {what} beside those of "
                f"the largest factor, past the limit of {limit:,}. Drop a group term, or merge "
                "some of its levels."
            )

    def _maps(self, leading: LeadingFactor) -> tuple[Any, Any]:
        """From M⁻¹, flat, to the lower triangle of ZᵀQ M⁻¹ QᵀZ and to ZᵀQ M⁻¹ QᵀD̃."""
        levels, width, size = leading.columns.between.shape
        classes, reach = len(leading.counts), self.reach.tocoo()
        level, row = np.divmod(reach.row.astype(np.intp), width)
        pairs = np.bincount(leading.classes, np.bincount(level, minlength=levels) ** 2.0)
        stored = np.minimum(pairs, width**2 * self.layout.length).sum()
        self._require(pairs.sum(), MAX_PAIRS, "meetings of two crossed effects")
        self._require(stored, MAX_STORED, "distinct meetings of two crossed effects")

        # Entry (a, b) of a class's M⁻¹ multiplies the sum, over its levels, of row a of `reach`
        # times row b. A term is one effect in one row a of one class.
        keys = (row * classes + leading.classes[level]) * self.count + reach.col
        keys, term = np.unique(keys, return_inverse=True)
        self._require(len(keys) * width * size, MAX_STORED, "products of effects and columns")
        by_level = sparse.csr_array((reach.data, (term, level)), shape=(len(keys), levels))
        row_and_class, effect = np.divmod(keys, self.count)
        a, in_class = np.divmod(row_and_class, classes)
        weight = a * width * classes + in_class

        sums = (by_level @ by_level.T).tocoo()
        lower = effect[sums.row] >= effect[sums.col]
        left, right = sums.row[lower], sums.col[lower]
        where = self.layout.position(effect[left], effect[right]), weight[left] + a[right] * classes
        to_matrix = _map(sums.data[lower], *where, (self.layout.length, leading.weight_count))

        products = by_level @ leading.columns.between.reshape(levels, -1)
        b, column = np.divmod(np.arange(width * size), size)
        where = effect[:, None] * size + column, weight[:, None] + b * classes
        return to_matrix, _map(products, *where, (self.count * size, leading.weight_count))

    def solve(self, roots: Sequence[Array], weights: Array, gram: Gram) -> Solution:
        """Carry on from the leading factor's M⁻¹ and D̃ᵀV₁⁻¹D̃. The roots are stacks."""
        size, nodes = gram.sizes.shape
        weights = weights.reshape(-1, nodes)
        stored = self._to_matrix @ weights
        stored += self._matrix
        right = (self._to_right @ weights).reshape(-1, size, nodes) + self._right[:, :, None]
        log_det, squares = gram.log_det.copy(), np.repeat(self._squares[:, None], nodes, axis=1)
        for f, (levels, width) in self._shapes.items():
            effects = np.arange(self.count)[self.spans[f]].reshape(levels, width)
            precision = stacks.invert_product(roots[f])
            stored[self.layout.position(effects[:, :, None], effects[:, None])] += precision
            squares[effects] += stacks.diagonal(precision)
            log_det += levels * np.log(stacks.diagonal(roots[f]) ** 2).sum(axis=0)

        lowers, error = [], np.zeros(nodes)
        whitened, means = np.empty(right.shape), np.empty(right.shape)
        for batch in self.layout.batches:
            lower = stacks.cholesky(batch.matrices(stored))
            half = stacks.solve(lower, batch.gather(right))
            batch.scatter(half, whitened)
            batch.scatter(stacks.solve(lower, half, transposed=True), means)
            pivots = stacks.diagonal(lower) ** 2
            log_det += np.log(pivots).sum(axis=(0, 1))
            error += EPSILON * (squares[batch.members.T] / pivots).sum(axis=(0, 1))
            lowers.append(lower)
        by_node = np.ascontiguousarray(whitened.transpose(2, 0, 1))
        products = gram.products - stacks.stacked(by_node.mT @ by_node)
        sizes = gram.sizes + np.einsum("ek,eik,eik->ik", squares, means, means)
        return Solution(lowers, means, Gram(products, sizes, log_det), error)


def _map(values: Array, rows: Indices, columns: Indices, shape: tuple[int, int]) -> Any:
    where = rows.ravel().astype(np.int32), columns.ravel().astype(np.int32)
    return sparse.coo_array((values.ravel(), where), shape=shape).tocsc()


def _block_diagonal(matrices: Array) -> Any:
    steps = np.arange(len(matrices) + 1)
    return sparse.bsr_array((matrices, steps[:-1], steps))


def _linked(groups: GroupSummary) -> tuple[int, list[Indices]]:
    """How many sets of levels are linked by chains of rows, and which each factor's are in."""
    widths = [len(factor.grouping.columns) for factor in groups.factors]
    starts = np.cumsum([0] + [len(factor.levels) for factor in groups.factors])
    links = []
    for f, g in combinations(range(len(widths)), 2):
        shared = groups.overlaps[f, g].tocoo()
        links.append([starts[f] + shared.row // widths[f], starts[g] + shared.col // widths[g]])
    one, other = np.concatenate(links, axis=1)
    graph = sparse.coo_array((np.ones(len(one)), (one, other)), shape=(starts[-1], starts[-1]))
    count, labels = connected_components(graph, directed=False)
    return count, np.split(labels, starts[1:-1])
