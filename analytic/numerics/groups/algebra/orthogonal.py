"""Henderson's equations as least squares, for nodes at which their cross-products lose too much.

Cross-products lose the square of τ in digits, and QR only τ itself. The rows of [Z D̃] are their
part within the leading factor's levels, their whitened part between those, and Λ⁻¹ for the prior.
The first part is known only by its cross-products. Its root is taken once, and what is zero but for
rounding is made exactly zero. So the little error that remains is the same at every node.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from linzoo.analytic.numerics.arrays import EPSILON, Array, row_squares
from linzoo.analytic.numerics.groups.algebra.henderson import Henderson, Solution
from linzoo.analytic.numerics.groups.algebra.leading import LeadingFactor
from linzoo.analytic.numerics.maths import stacks
from linzoo.analytic.numerics.parallel import blocks
from linzoo.analytic.numerics.summary.levels import ROUNDING

BLOCK_NUMBERS = 1_000_000
# An error that all the nodes share only nudges the data, so this share of it counts against each.
SHARED = 0.01


class Orthogonal:
    """`spare` is the number of rows less the rank of the leading factor's columns.

    Attributes:
        work: roughly the multiplications for one node.
    """

    def __init__(self, equations: Henderson, leading: LeadingFactor, spare: float) -> None:
        self._equations, self._leading, self._spare = equations, leading, spare
        levels, width, size = leading.columns.between.shape
        self._size = equations.count + size
        self.work = (levels * width + 2 * self._size) * self._size**2

    @cached_property
    def _between(self) -> Array:
        between = self._leading.columns.between
        reach = self._equations.reach.toarray().reshape(*between.shape[:2], -1)
        return np.dstack([reach, between])

    @cached_property
    def _within(self) -> tuple[Array, float]:
        """The rows, and the rounding error in the residual sum of squares."""
        matrix, right, squares = self._equations.within()
        own = self._leading.columns.within
        of_effects, to_rows = _root(matrix, squares, self._spare)
        reached, spare = to_rows @ right, self._spare - len(of_effects)
        left, _ = _root(own.T @ own - reached.T @ reached, row_squares(own.T), spare)
        rows = np.block([[of_effects, reached], [np.zeros((len(left), len(matrix))), left]])
        # With no rows to spare for a residual, there is none to be in error.
        return rows, EPSILON * float(row_squares(own[:, -1])) if spare >= len(own) - 1 else 0.0

    def repair(
        self, solution: Solution, roots: Sequence[Array], root: Array, nodes: Array
    ) -> tuple[Array, Array, Array]:
        """Overwrite the solution at some nodes. `root` is the leading factor's, among the `roots`.

        Gives their triangles for D̃, what these effects add to log|V|, and the relative error in
        the square of each pivot: first the effects', then D̃'s.
        """
        count, size = self._equations.count, self._size
        triangles = np.empty((len(nodes), size - count, size - count))
        log_det, losses = np.empty(len(nodes)), np.empty((len(nodes), size))
        for part in blocks(len(nodes), BLOCK_NUMBERS // size**2):
            chosen = nodes[part]
            rows = self._prior_rows([each[..., chosen] for each in roots])
            prior_pivots = rows.diagonal(axis1=1, axis2=2)
            within = np.broadcast_to(self._within[0], (len(chosen), *self._within[0].shape))
            rows = np.concatenate([within, rows, np.zeros((len(chosen), size - count, size))], 1)
            rows = self._leading.triangle(root[..., chosen], rows, self._between)
            rows *= np.copysign(1.0, rows.diagonal(axis1=1, axis2=2))[:, :, None]
            pivots = rows.diagonal(axis1=1, axis2=2)
            triangles[part] = rows[:, count:, count:]
            log_det[part] = 2 * np.log(pivots[:, :count] / prior_pivots).sum(axis=1)
            losses[part] = EPSILON * np.sqrt(row_squares(rows.mT)) / pivots
            losses[part, -1] += SHARED * self._within[1] / pivots[:, -1] ** 2
            self._overwrite(solution, rows[:, :count], chosen)
        return triangles, log_det, losses.T

    def _prior_rows(self, roots: Sequence[Array]) -> Array:
        count = self._equations.count
        rows = np.zeros((roots[0].shape[2], count, self._size))
        for factor, span in self._equations.spans.items():
            effects = np.arange(count)[span].reshape(-1, len(roots[factor]))
            inverse = np.moveaxis(stacks.invert(roots[factor]), -1, 0)
            rows[:, effects[:, :, None], effects[:, None]] = inverse[:, None]
        return rows

    def _overwrite(self, solution: Solution, rows: Array, nodes: Array) -> None:
        count = self._equations.count
        lower = stacks.stacked(rows[:, :, :count].mT)
        means = stacks.solve(lower, stacks.stacked(rows[:, :, count:]), transposed=True)
        for number, batch in enumerate(self._equations.layout.batches):
            members = batch.members.T
            solution.lowers[number][..., nodes] = lower[members[:, None], members]
            solution.means[number][..., nodes] = batch.gather(means)


def _root(products: Array, squares: Array, most: float) -> tuple[Array, Array]:
    """At most so many rows S with these cross-products, and the pseudo-inverse of Sᵀ.

    The products were found by subtraction, from columns with these sums of squares.
    """
    lengths = np.sqrt(np.where(squares > 0, squares, 1.0))
    values, vectors = np.linalg.eigh(products / np.outer(lengths, lengths))
    real = (values > ROUNDING * len(values) ** 0.5) & (np.arange(len(values))[::-1] < most)
    roots, directions = np.sqrt(values[real])[:, None], vectors[:, real].T
    return roots * directions * lengths, directions / roots / lengths
