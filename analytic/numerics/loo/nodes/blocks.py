"""Leaving out a block of rows within one node, from the fit to all the rows.

Multiply each row by √w. Let e be the block's m residuals, and σ²H the posterior covariance of its
fitted values. The other rows miss it by (I − H)⁻¹e, with covariance σ²(I − H)⁻¹, and their misfit
is smaller by eᵀ(I − H)⁻¹e. Its predictive is multivariate t, with m degrees of freedom fewer.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from linzoo.analytic.numerics.arrays import EPSILON, Array, Indices, log_sum_exp
from linzoo.analytic.numerics.generalised.components import Triangles
from linzoo.analytic.numerics.groups.posterior import WithGroups
from linzoo.analytic.numerics.loo.reweighting import DOMINANT, TINY, LeaveOneOut, Reweigh
from linzoo.analytic.numerics.loo.shortcut import CANCELLED
from linzoo.analytic.numerics.maths import stacks, student
from linzoo.analytic.numerics.parallel import blocks, serial_blas
from linzoo.analytic.numerics.summary.observations import Observations

# Nodes are taken in batches whose arrays hold about so many numbers.
BATCH_NUMBERS = 4_000_000
# Blocks of one size are taken together, while their H at those nodes hold so many.
HAT_NUMBERS = 200_000


class Blocks:
    """Row i is in the block codes[i].

    Attributes:
        sizes: the rows that stand for each block, which may be far fewer than it has.
    """

    def __init__(self, posterior: WithGroups, data: Observations, codes: Indices) -> None:
        self._posterior = posterior
        self._counts = np.bincount(codes, data.counts)
        self._log_roots = np.bincount(codes, data.counts * np.log(data.weights)) / 2
        columns = [posterior.problem.rows(data.X), *(each.values for each in data.groups)]
        ends = np.cumsum([each.shape[1] for each in columns])
        rows = np.column_stack([*columns, data.y]) * np.sqrt(data.counts * data.weights)[:, None]
        rows, kept = _compressed(rows, np.array([*(each.codes for each in data.groups), codes]))
        self._matrix, *values, y = np.hsplit(rows, ends)
        self._y = y[:, 0]
        self._groups = [
            replace(each, codes=each.codes[kept], values=own)
            for each, own in zip(data.groups, values, strict=True)
        ]
        self.sizes = np.bincount(codes[kept])
        self._starts = np.cumsum(self.sizes) - self.sizes

    def fill(
        self,
        result: LeaveOneOut,
        which: Indices,
        components: Triangles,
        weights: Array,
        reweigh: Reweigh,
    ) -> None:
        """Enter some blocks' held-out and fitted log densities in `result`."""
        (squares, fitted_squares), (log_det, fitted_log_det), left = self._forms(which, components)
        df, counts, variance = components.df, self._counts[which], components.scale_squared
        variance_left = np.broadcast_to(variance, squares.shape)
        if np.isfinite(df):
            misfit_left = np.maximum(1 - squares / (df * variance), EPSILON)
            variance_left = misfit_left * variance * df / np.maximum(df - counts, EPSILON)[:, None]
            left *= misfit_left
        # With most of the misfit gone, the posterior may have a mode far from every node.
        dominant = squares @ (weights / np.maximum(components.misfit, TINY)) > DOMINANT
        result.doubtful[which] |= dominant | (left.min(axis=1) < CANCELLED) | (counts >= df)

        held, fitted = np.empty((2, *squares.shape))
        for count in np.unique(counts):
            same, rest = counts == count, max(df - count, EPSILON)
            held[same] = _log_density(squares[same], variance_left[same], rest, int(count))
            fitted[same] = _log_density(fitted_squares[same], variance, df, int(count))
        fitted += np.log(np.maximum(weights, TINY)) - fitted_log_det / 2
        result.log_density[which] = reweigh(which, held + log_det / 2)[1] + self._log_roots[which]
        result.fitted_log_density[which] = log_sum_exp(fitted) + self._log_roots[which]
        result.components = len(weights)

    @serial_blas()
    def _forms(self, which: Indices, components: Triangles) -> tuple[Array, Array, Array]:
        """Blocks by nodes: eᵀ(I ∓ H)⁻¹e, log |I ∓ H|, and the least squared pivot of I − H."""
        shape = len(which), len(components)
        squares, log_det, least = np.empty((2, *shape)), np.empty((2, *shape)), np.empty(shape)
        sizes, posterior = self.sizes[which], self._posterior
        order = np.argsort(sizes, kind="stable")
        ends = np.cumsum(sizes[order])
        firsts = np.repeat(self._starts[which[order]] - (ends - sizes[order]), sizes[order])
        rows = firsts + np.arange(ends[-1])
        groups, y = [each.take(rows) for each in self._groups], self._y[rows]
        means = posterior.with_effects(self._matrix[rows], np.zeros(len(rows)), groups)
        elimination = posterior.variances_of_groups.elimination
        numbers = max(len(rows) * (posterior.size + 1), int(sizes.max()) ** 2, elimination.numbers)
        for nodes in blocks(len(components), BATCH_NUMBERS // numbers):
            effects, loc, root, _ = means.given_nodes(components.take(nodes), slice(None))
            for part, size in _runs(sizes[order], HAT_NUMBERS // len(loc)):
                own = slice(ends[part.start] - size, ends[part.stop - 1])
                of_theta = root[:, own].reshape(len(loc), -1, size, posterior.size)
                hat = effects.covariances([each.take(own) for each in groups], size)
                hat += of_theta @ of_theta.mT
                errors = (y[own] - loc[:, own]).reshape(hat.shape[:-1])
                whitened, pivots = _whitened(hat, errors)
                squares[:, order[part], nodes] = (whitened**2).sum(axis=0).mT
                log_det[:, order[part], nodes] = np.log(pivots).sum(axis=0).mT
                least[order[part], nodes] = pivots[:, 0].min(axis=0).T
        return squares, log_det, least


@np.errstate(all="ignore")
def _whitened(hat: Array, errors: Array) -> tuple[Array, Array]:
    """L⁻¹e and the squared diagonal of L, where LLᵀ = I ∓ H. The axes are rows, ∓, and the rest.

    With e below the matrix, the factor has L⁻¹e below L, whatever is in the corner.
    """
    size = errors.shape[-1]
    bordered = np.zeros((2, *errors.shape[:-1], size + 1, size + 1))
    np.negative(hat, out=bordered[0, ..., :-1, :-1])
    bordered[1, ..., :-1, :-1], bordered[..., -1, :-1] = hat, errors
    stack = np.moveaxis(bordered, (-2, -1), (0, 1))
    stacks.diagonal(stack)[:-1] += 1
    stack[-1, -1] = np.finfo(float).max
    lower = stacks.cholesky(stack)
    pivots = stacks.diagonal(lower)[:-1] ** 2
    # A block that alone decides one of its fitted values leaves a pivot of zero, up to rounding.
    clear = (pivots > EPSILON).all(axis=0)
    whitened = np.where(clear, lower[-1, :-1], stack[-1, :-1] / np.sqrt(EPSILON))
    return whitened, np.where(clear, pivots, EPSILON)


def _runs(sizes: Indices, most: int) -> Iterator[tuple[slice, int]]:
    """Slices of sorted sizes, each all of one size. Their squares add up to at most `most`."""
    for size, start, count in zip(*np.unique(sizes, True, return_counts=True), strict=True):
        for part in blocks(count, most // size**2):
            yield slice(start + part.start, start + part.stop), size


def _compressed(rows: Array, keys: Indices) -> tuple[Array, Indices]:
    """Rows that agree in every key are exchanged for a triangle with the same cross-products.

    Gives the rows in order of the last key, and for each the position of one that had its keys.
    """
    order = np.lexsort(keys)
    rows, width = rows[order], rows.shape[1]
    starts = np.flatnonzero(np.diff(keys[:, order], prepend=-1).any(axis=0))
    sizes, kept = np.diff(starts, append=len(rows)), np.ones(len(rows), dtype=bool)
    for size in np.unique(sizes[sizes > width]):
        cells = starts[sizes == size, None] + np.arange(size)
        rows[cells[:, :width]] = np.linalg.qr(rows[cells], "r")
        kept[cells[:, width:]] = False
    return rows[kept], order[kept]


def _log_density(squares: Array, variance: Array, df: float, count: int) -> Array:
    standard = student.log_density(squares / variance, df, count)
    return np.asarray(standard - count / 2 * np.log(variance))
