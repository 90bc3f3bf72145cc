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
from linzoo.analytic.numerics.maths import student
from linzoo.analytic.numerics.parallel import blocks, serial_blas
from linzoo.analytic.numerics.summary.observations import Observations

# Small blocks have their covariances found together, up to so many rows.
ROWS_AT_ONCE = 48
# Nodes are taken in batches whose arrays hold about so many numbers, and that take this much work.
BATCH_NUMBERS, BATCH_WORK = 4_000_000, 2e9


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
        """Blocks by nodes: eᵀ(I ∓ H)⁻¹e, log |I ∓ H|, and the least eigenvalue of I − H."""
        shape = len(which), len(components)
        squares, log_det, least = np.empty((2, *shape)), np.empty((2, *shape)), np.empty(shape)
        sizes, posterior = self.sizes[which], self._posterior
        order = np.argsort(sizes, kind="stable")
        ends = np.cumsum(sizes[order])
        firsts = np.repeat(self._starts[which[order]] - (ends - sizes[order]), sizes[order])
        rows = firsts + np.arange(ends[-1])
        groups, y = [each.take(rows) for each in self._groups], self._y[rows]
        means = posterior.with_effects(self._matrix[rows], np.zeros(len(rows)), groups)
        numbers = max(len(rows) * (posterior.size + 1), max(int(sizes.max()), ROWS_AT_ONCE) ** 2)
        most = min(BATCH_NUMBERS // numbers, BATCH_WORK // posterior.regression.covariance.work)
        for nodes in blocks(len(components), int(most)):
            effects, loc, root, _ = means.given_nodes(components.take(nodes), slice(None))
            for part, size in _runs(sizes[order], ROWS_AT_ONCE):
                own = slice(ends[part.start] - size, ends[part.stop - 1])
                # Each block's rows, among those of the part.
                places = np.arange(own.stop - own.start).reshape(-1, size)
                of_effects = effects.covariance([each.take(own) for each in groups])
                of_theta = root[:, own][:, places]
                hat = of_effects[:, places[:, :, None], places[:, None]] + of_theta @ of_theta.mT
                values, vectors = np.linalg.eigh(hat)
                turned = np.vecmat((y[own] - loc[:, own])[:, places], vectors)
                spreads = np.array([np.maximum(1 - values, EPSILON), 1 + values])
                squares[:, order[part], nodes] = (turned**2 / spreads).sum(axis=-1).mT
                log_det[:, order[part], nodes] = np.log(spreads).sum(axis=-1).mT
                least[order[part], nodes] = spreads[0, ..., -1].T
        return squares, log_det, least


def _runs(sizes: Indices, most: int) -> Iterator[tuple[slice, int]]:
    """Slices of sorted sizes, each all of one size and with at most that total, if it can be."""
    for size, start, count in zip(*np.unique(sizes, True, return_counts=True), strict=True):
        for part in blocks(count, most // size):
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
