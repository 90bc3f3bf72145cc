"""The likelihood with the group effects integrated out, at many values of their covariance.

    y ~ N(Xθ + Σ_f Z_f u_f, σ²W⁻¹),    u_f ~ N(0, σ² Λ_f Λ_fᵀ) in each level of factor f,

so y ~ N(Xθ, σ²V) with V = W⁻¹ + Σ_f Z_f (I ⊗ Λ_f Λ_fᵀ) Z_fᵀ. That is an ordinary regression on any
rows with the cross-products DᵀV⁻¹D, where D = [1 X y]. A node is one value of all the roots Λ_f.

Reference: Bates and others (2015), "Fitting linear mixed-effects models using lme4".
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

from linzoo.analytic.numerics.arrays import EPSILON, Array, require_room
from linzoo.analytic.numerics.groups.algebra.columns import Columns
from linzoo.analytic.numerics.groups.algebra.effects import Effects
from linzoo.analytic.numerics.groups.algebra.leading import LeadingFactor
from linzoo.analytic.numerics.maths import stacks
from linzoo.analytic.numerics.parallel import blocks, cores, thread_map
from linzoo.analytic.numerics.summary.statistics import Summary

if TYPE_CHECKING:
    from linzoo.analytic.numerics.groups.algebra.henderson import Henderson, Solution
    from linzoo.analytic.numerics.groups.algebra.orthogonal import Orthogonal

# Past this rounding error in its log density, a node is given up.
RUINOUS_ERROR = 1e-4
# A node is done again by QR past this error.
NOTICEABLE_ERROR = 1e-8
# With several factors QR may take so many multiplications. The more it takes, the longer it waits.
QR_WORK = 100_000_000
# Nodes are taken in blocks whose largest arrays hold about so many numbers.
BLOCK_NUMBERS = 1_000_000
# The multiplications that repay the start of a thread.
THREAD_WORK = 5_000_000


class Elimination:
    """All that can be worked out from the summary before the nodes are known.

    Args:
        summary: with groups.
        bases: for each factor, the upper triangular S that makes ZS its standardised columns.

    Attributes:
        work: roughly the multiplications for one node.
        numbers: about how many its largest arrays hold.
    """

    def __init__(self, summary: Summary, bases: Sequence[Array]) -> None:
        if summary.groups is None:
            raise ValueError("The summary has no grouping factors.")
        factors = summary.groups.factors
        self._count, self._bases = summary.count, bases
        self._levels = [len(factor.levels) for factor in factors]
        triangles = [
            (factor.triangles.reshape(-1, len(basis)) @ basis).reshape(factor.triangles.shape)
            for factor, basis in zip(factors, bases, strict=True)
        ]
        self._first = max(range(len(factors)), key=lambda f: triangles[f][:, 0].size)
        columns = Columns(factors[self._first], summary.mean)
        self._leading = LeadingFactor(triangles[self._first], columns)
        self._others: Henderson | None = None
        self._by_qr: Orthogonal | None = None
        self._noticeable = NOTICEABLE_ERROR
        self.work = self._leading.work + len(columns.upper) ** 3
        self.numbers = self._leading.weight_count + 4 * columns.upper.size
        if len(factors) > 1:
            from linzoo.analytic.numerics.groups.algebra import henderson, orthogonal

            self._others = henderson.Henderson(
                summary.groups, triangles, self._first, self._leading
            )
            self.work += self._others.work
            self.numbers += self._others.numbers
            rank = np.count_nonzero(factors[self._first].triangles.diagonal(axis1=1, axis2=2))
            by_qr = orthogonal.Orthogonal(self._others, self._leading, summary.count - rank)
            if by_qr.work <= QR_WORK:
                self._by_qr = by_qr
                self._noticeable = max(NOTICEABLE_ERROR, RUINOUS_ERROR * by_qr.work / QR_WORK)

    def whiten(self, roots: Sequence[Array]) -> tuple[Array, Array]:
        """K upper triangles with the cross-products DᵀV⁻¹D, and log|V| + Σ log w.

        `roots[f]` is K by q by q: lower triangular Λ for the standardised effects. A node that
        rounding ruins has an infinite determinant, and so no weight.
        """
        nodes = len(roots[0])
        size = BLOCK_NUMBERS // self.numbers
        if nodes * self.work > THREAD_WORK:
            size = min(size, -(-nodes // cores()))
        rows, log_det = np.empty((nodes, *self._leading.columns.upper.shape)), np.empty(nodes)

        def fill(part: slice) -> None:
            with np.errstate(all="ignore"):
                rows[part], log_det[part] = self._whiten([stacks.stacked(r[part]) for r in roots])

        thread_map(fill, blocks(nodes, size))
        return rows, log_det

    def _whiten(self, roots: Sequence[Array]) -> tuple[Array, Array]:
        rows, log_det, error, _ = self._solve(roots)
        ruined = ~((error <= RUINOUS_ERROR) & np.isfinite(log_det))
        upper = self._leading.columns.upper
        rows[ruined] = np.eye(len(upper))
        rows = (rows.reshape(-1, len(upper)) @ upper).reshape(rows.shape)
        return rows, np.where(ruined, np.inf, log_det)

    def _solve(self, roots: Sequence[Array]) -> tuple[Array, Array, Array, "Solution | None"]:
        """Triangles for D̃, log|V|, the log density's error, and the other factors' solution."""
        root, columns = roots[self._first], self._leading.columns
        weights, own_log_det = self._leading.weights(root)
        gram = self._leading.gram(weights, own_log_det)
        solution, error = None, np.zeros(len(own_log_det))
        if self._others is not None:
            solution = self._others.solve(roots, weights, gram)
            gram, error = solution.gram, solution.error
        lower = stacks.cholesky(gram.products)
        error = error / 2 + self._error(EPSILON * gram.sizes / stacks.diagonal(lower) ** 2)
        rows, log_det = np.ascontiguousarray(lower.T), gram.log_det
        doubtful = np.flatnonzero(~(error <= self._noticeable) & np.isfinite(own_log_det))
        if len(doubtful) and solution is None:
            again = self._leading.triangle(root[..., doubtful], columns.within, columns.between)
            rows[doubtful], error[doubtful] = again, 0.0
        elif len(doubtful) and solution is not None and self._by_qr is not None:
            rows[doubtful], added, losses = self._by_qr.repair(solution, roots, root, doubtful)
            log_det[doubtful], error[doubtful] = own_log_det[doubtful] + added, self._error(losses)
        return rows, log_det, error, solution

    def _error(self, losses: Array) -> Array:
        """The log density has half the log of each squared pivot, but n/2 times that of y's."""
        return np.asarray(losses[:-1].sum(axis=0) + self._count * losses[-1]) / 2

    def effects(self, roots: Sequence[Array]) -> Effects:
        """The posterior of the effects at these nodes, none of which `whiten` finds ruined."""
        roots, others = [stacks.stacked(root) for root in roots], None
        if self._others is not None:
            from linzoo.analytic.numerics.groups.algebra.coupled import CoupledEffects

            numbers = 2 * roots[0].shape[2] * self.numbers
            require_room("The crossed effects' posterior", numbers, "Take fewer nodes at a time.")
            with np.errstate(all="ignore"):
                others = CoupledEffects(self._others, cast("Solution", self._solve(roots)[3]))
        return Effects(self._levels, self._bases, roots, self._first, self._leading, others)
