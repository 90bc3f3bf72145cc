"""The other factors, integrated out together once the leading one is.

Let Z hold their standardised columns, and P the prior precision (ΛΛᵀ)⁻¹ of each level's effects.
The effects' posterior mean solves Henderson's equations, H u = ZᵀV₁⁻¹D a with H = ZᵀV₁⁻¹Z + P, and

    DᵀV⁻¹D = DᵀV₁⁻¹D − DᵀV₁⁻¹Z H⁻¹ ZᵀV₁⁻¹D,    |V| = |V₁| |H| / |P|.

Levels that no chain of rows links are in different diagonal blocks of H, which keeps nested designs
cheap. This module is imported only when it is needed, as scipy.sparse is slow to import.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from linzoo.analytic.numerics.arrays import EPSILON, Array, Indices
from linzoo.analytic.numerics.groups.algebra.layout import Layout
from linzoo.analytic.numerics.groups.algebra.leading import Gram, LeadingFactor
from linzoo.analytic.numerics.groups.algebra.tabulation import tabulate
from linzoo.analytic.numerics.maths import stacks
from linzoo.analytic.numerics.summary.levels import GroupSummary

# Effects in one block of H. Its Cholesky factor takes 200 MB and about a second for each node.
MAX_CROSSED = 5_000
# Numbers in all the blocks of H.
MAX_STORED = 50_000_000


@dataclass(frozen=True, eq=False)
class Solution:
    """Henderson's equations, solved at K nodes.

    Attributes:
        lowers: the Cholesky factors of H's blocks, a stack for each batch of the layout.
        means: H⁻¹ZᵀV₁⁻¹D̃, in the same way.
        gram: D̃ᵀV⁻¹D̃.
        error: about how much rounding has changed log|V|.
    """

    lowers: list[Array]
    means: list[Array]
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
        self._sums = tabulate(self.reach, leading, self.layout, self._names)

        # What does not depend on the node: the products of the parts within the leading levels.
        overlaps = sparse.block_array([[overlap(f, g) for g in others] for f in others])
        products = scale.T @ overlaps.tocsr() @ scale
        self._squares = products.diagonal()
        identity = np.eye(len(leading.triangles))[:, :, None, None]
        self._matrix = -self._sums(np.repeat(identity, len(leading.counts), axis=2))[0]
        lower = sparse.tril(products)
        self._matrix[self.layout.position(lower.row, lower.col), 0] += lower.data
        own, columns = groups.factors[first], leading.columns
        within = [columns.crossed_within(own, groups.factors[f], overlap(first, f)) for f in others]
        self._right = scale.T @ np.concatenate(within)

        size = self._right.shape[1]
        self.numbers = self._sums.numbers + self.count * size
        self.work = self._sums.work + self.count * size**2
        for batch in self.layout.batches:
            self.work += batch.members.size * batch.size * (batch.size // 6 + size)

    def _require(self, number: float, limit: int, what: str) -> None:
        if number > limit:
            raise ValueError(
                f"The grouping factors {self._names} have {number:,.0f} {what} beside those of "
                f"the largest factor, past the limit of {limit:,}. Drop a group term, or merge "
                "some of its levels."
            )

    def within(self) -> tuple[Array, Array, Array]:
        """ZᵀZ, dense, and ZᵀD̃ within the leading levels; and the whole of ZᵀZ's diagonal."""
        effects = np.arange(self.count)
        lower = self.layout.look_up(self._matrix, effects[:, None], effects)[..., 0]
        return np.tril(lower) + np.tril(lower, -1).T, self._right, self._squares

    def solve(self, roots: Sequence[Array], weights: Array, gram: Gram) -> Solution:
        """Carry on from the leading factor's M⁻¹ and D̃ᵀV₁⁻¹D̃. The roots are stacks."""
        size, nodes = gram.sizes.shape
        stored, right = self._sums(weights)
        stored += self._matrix
        right += self._right[:, :, None]
        log_det, squares = gram.log_det.copy(), np.repeat(self._squares[:, None], nodes, axis=1)
        for f, (levels, width) in self._shapes.items():
            effects = np.arange(self.count)[self.spans[f]].reshape(levels, width)
            precision = stacks.invert_product(roots[f])
            stored[self.layout.position(effects[:, :, None], effects[:, None])] += precision
            squares[effects] += stacks.diagonal(precision)
            log_det += levels * np.log(stacks.diagonal(roots[f]) ** 2).sum(axis=0)

        lowers, means, error = [], [], np.zeros(nodes)
        products, sizes = gram.products.copy(), gram.sizes.copy()
        for batch in self.layout.batches:
            lower = stacks.cholesky(batch.matrices(stored))
            half = stacks.solve(lower, batch.gather(right))
            by_node = np.ascontiguousarray(half.transpose(3, 1, 0, 2)).reshape(nodes, size, -1)
            products -= stacks.stacked(by_node @ by_node.mT)
            pivots = stacks.diagonal(lower) ** 2
            log_det += np.log(pivots).sum(axis=(0, 1))
            lowers.append(lower)
            means.append(stacks.solve(lower, half, transposed=True))
            # H is rounded in proportion to ZᵀZ + P, and its errors reach the products by the means.
            scale = squares[batch.members.T]
            error += EPSILON * (scale / pivots).sum(axis=(0, 1))
            sizes += np.einsum("enk,eink,eink->ik", scale, means[-1], means[-1])
        return Solution(lowers, means, Gram(products, sizes, log_det), error)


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
