"""The factor with the most effects, which is integrated out first, a level at a time.

In level j its standardised columns are Q_j T_j. With this factor alone, and rows of unit weight,

    V₁⁻¹ = (I − QQᵀ) + Q M⁻¹ Qᵀ,    M_j = I + T_j ΛΛᵀ T_jᵀ,    |V₁| = Π |M_j|.

So DᵀV₁⁻¹D = withinᵀwithin + Σ B_jᵀ M_j⁻¹ B_j, with B_j = Q_jᵀD, and nothing is subtracted. Levels
with the same T_j form a class, which shares one M. Arrays are stacks, with the K nodes last.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices, row_squares
from linzoo.analytic.numerics.groups.algebra.columns import Columns
from linzoo.analytic.numerics.maths import stacks
from linzoo.analytic.numerics.parallel import blocks

# Triangles that agree to this many binary digits are taken to be equal.
SHARED_BITS = 42
# The classes' cross-products are tabulated if they are no more numbers than this.
MAX_TABLE = 10_000_000
CACHE_NUMBERS = 60_000


@dataclass(frozen=True, eq=False)
class Gram:
    """Cross-products of D̃ at each node, once some of the effects are integrated out.

    Attributes:
        products: p by p by K.
        sizes: p by K, the size of the terms summed on the diagonal, which sets its rounding error.
        log_det: what those effects add to log|V|.
    """

    products: Array
    sizes: Array
    log_det: Array


class LeadingFactor:
    """Level j is in the class classes[j], whose T is triangles[:, :, classes[j]]."""

    def __init__(self, triangles: Array, columns: Columns) -> None:
        self.columns = columns
        self.classes, order, self.counts = _classify(triangles)
        starts = np.cumsum(self.counts) - self.counts
        self.triangles = stacks.stacked(triangles[order[starts]])
        self._within = columns.within.T @ columns.within

        levels, width, size = columns.between.shape
        self.weight_count = len(starts) * width**2
        self._table = None
        self.work = levels * width * size * (width + size) + 3 * self.weight_count * width
        if self.weight_count * size**2 > MAX_TABLE:
            self._in_order = stacks.stacked(columns.between[order]), self.classes[order]
        else:
            self._table = _tabulate(columns.between[order], starts, self.counts)
            self._squares = np.einsum("aacii->aci", self._table).reshape(-1, size)
            self.work = self.weight_count * (size**2 + 3 * width)

    def loadings(self, root: Array, classes: Indices | slice) -> Array:
        """TΛ, q by q by classes by K."""
        return stacks.multiply(self.triangles[:, :, classes, None], root[:, :, None])

    def weights(self, root: Array) -> tuple[Array, Array]:
        """M⁻¹ for each class, q by q by classes by K, and log|V₁|."""
        width, _, nodes = root.shape
        weights, log_det = np.empty((width, width, len(self.counts), nodes)), np.zeros(nodes)
        for part in blocks(len(self.counts), CACHE_NUMBERS // root.size):
            lower = stacks.cholesky_plus_identity(self.loadings(root, part))
            weights[:, :, part] = stacks.invert_product(lower)
            log_det += 2 * self.counts[part] @ np.log(stacks.diagonal(lower)).sum(axis=0)
        return weights, log_det

    def conditional(self, root: Array, classes: Indices | slice) -> tuple[Array, Array]:
        """G and F: a level's effects given the residuals r in it are N(G Q_jᵀr, σ²FFᵀ).

        With A = TΛ, G = ΛAᵀM⁻¹ and FFᵀ = Λ(I + AᵀA)⁻¹Λᵀ. Each is q by q by classes by K.
        """
        loadings, root = self.loadings(root, classes), root[:, :, None]
        inverse = stacks.invert(stacks.cholesky_plus_identity(loadings.copy()))
        half = stacks.transpose(stacks.multiply(inverse, loadings))
        gain = stacks.multiply(root, stacks.multiply(half, inverse))
        inverse = stacks.invert(stacks.cholesky_plus_identity(stacks.transpose(loadings)))
        return gain, stacks.multiply(root, stacks.transpose(inverse))

    def gram(self, weights: Array, log_det: Array) -> Gram:
        """D̃ᵀV₁⁻¹D̃."""
        size, nodes = len(self._within), len(log_det)
        if self._table is None:
            between, sizes = self._level_by_level(weights)
        else:
            between = self._table.reshape(-1, size**2).T @ weights.reshape(-1, nodes)
            sizes = self._squares.T @ stacks.diagonal(weights).reshape(-1, nodes)
        products = between.reshape(size, size, nodes) + self._within[:, :, None]
        return Gram(products, sizes + self._within.diagonal()[:, None], log_det)

    def _level_by_level(self, weights: Array) -> tuple[Array, Array]:
        """Σ B_jᵀ M_j⁻¹ B_j and the sizes of its terms, with the levels in order of class."""
        between, classes = self._in_order
        (width, size, levels), nodes = between.shape, weights.shape[-1]
        products, sizes = np.zeros((nodes, size, size)), np.zeros((size, nodes))
        for part in blocks(levels, max(CACHE_NUMBERS // (width * size * nodes), size)):
            own = np.ascontiguousarray(np.moveaxis(weights.take(classes[part], axis=2), -1, 0))
            rows = between[:, :, part]
            products += (np.einsum("kabj,bij->kaij", own, rows) @ rows.mT).sum(axis=1)
            sizes += (np.square(rows) @ np.einsum("kaaj->ajk", own)).sum(axis=0)
        return stacks.stacked(products), sizes

    def triangle(self, root: Array, within: Array, between: Array) -> Array:
        """K triangles for any columns' products under V₁⁻¹, by QR: slower, with half the loss."""
        found = np.broadcast_to(within, (root.shape[2], *within.shape[-2:]))
        for rows in self._whitened(root, between):
            found = np.linalg.qr(np.concatenate([found, rows], axis=1), mode="r")
        return found

    def _whitened(self, root: Array, between: Array) -> Iterator[Array]:
        """The rows L_j⁻¹B_j, where L_j L_jᵀ = M_j, for some levels at a time: K by rows by p."""
        levels, width, size = between.shape
        nodes = root.shape[2]
        for part in blocks(levels, max(4 * CACHE_NUMBERS // (width * size * nodes), size)):
            lower = stacks.cholesky_plus_identity(self.loadings(root, self.classes[part]))
            inverse = np.ascontiguousarray(np.moveaxis(stacks.invert(lower), -1, 0))
            rows = np.einsum("kabj,bij->kiaj", inverse, stacks.stacked(between[part]))
            yield rows.reshape(nodes, size, -1).mT


def _classify(triangles: Array) -> tuple[Indices, Indices, Indices]:
    """Each level's class, the levels in order of class, and the number in each class."""
    _, exponents = np.frexp(np.sqrt(row_squares(triangles.mT)))
    step = np.ldexp(1.0, exponents - SHARED_BITS)[:, None]
    keys = (np.rint(triangles / step) * step).reshape(len(triangles), -1)
    # Sorting by one mixture of the entries brings equal triangles together.
    order = np.argsort(np.einsum("ji,i->j", keys, np.sqrt(np.arange(keys.shape[1]) + np.pi)))
    keys = keys[order]
    classes = np.zeros(len(keys), dtype=np.intp)
    classes[order[1:]] = np.cumsum((keys[1:] != keys[:-1]).any(axis=1))
    return classes, order, np.bincount(classes)


def _tabulate(between: Array, starts: Indices, counts: Indices) -> Array:
    """Σ B_j[a]ᵀ B_j[b] over each class, for sorted levels: q by q by classes by p by p."""
    _, width, size = between.shape
    first = between[starts]
    table: Array = np.einsum("cai,cbk->abcik", first, first, order="C")
    for shared in np.flatnonzero(counts > 1):
        rows = between[starts[shared] : starts[shared] + counts[shared]].reshape(-1, width * size)
        table[:, :, shared] = (rows.T @ rows).reshape(width, size, width, size).swapaxes(1, 2)
    return table
