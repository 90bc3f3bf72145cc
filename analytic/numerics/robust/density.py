"""The joint density of a regression with t noise, at many points at once."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from linzoo.analytic.numerics.arrays import LOG_2PI, Array, Indices, row_squares
from linzoo.analytic.numerics.parallel import blocks, thread_map
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.robust.noise import Scales, log_peak
from linzoo.analytic.numerics.summary.observations import Observations

# Residuals are made in tiles that stay in the cache, and a thread takes so many rows at a time.
TILE_ROWS, TILE_NUMBERS, THREAD_ROWS = 1024, 48_000, 8192
# A response this many times further from the median than is typical must not set the origin.
FAR = 1e4


@dataclass(frozen=True, eq=False)
class Density:
    """θ = origin + basis @ u, where the basis makes the columns about orthonormal.

    Attributes:
        rows: [design, target], so that √w times the residuals is target − design @ u.
        prior: the same for the proper coefficients' distances from their means, in sds.
        constant: the part of the log density, per unit of θ, that no parameter changes.
    """

    origin: Array
    basis: Array
    rows: Array
    counts: Array
    prior: Array
    scales: Scales
    constant: float

    @classmethod
    def of(
        cls, problem: Problem, data: Observations, mean: Array, precision: Array, scales: Scales
    ) -> Self:
        """About the posterior's centre under normal noise, or roughly so."""
        problem = _tamed(problem, data)
        size, summary, proper = problem.size, problem.summary, precision > 0
        prior = (np.column_stack([np.eye(size), mean]) * np.sqrt(precision)[:, None])[proper]
        factor = summary.uncentred_factor()
        if problem.intercept:
            factor = np.column_stack([np.eye(len(factor), 1) * np.sqrt(summary.weight), factor])
        spread = np.sqrt(problem.total_squares / summary.count) or 1.0
        # With the flat coefficients first, the first coordinates of u move no others.
        order = np.argsort(proper, kind="stable")
        stacked = np.vstack([factor, spread * prior])[:, np.append(order, size)]
        triangle = np.linalg.qr(stacked, "r")[:size]
        basis = solve_triangular(triangle[:, :-1], np.eye(size))[np.argsort(order)]

        rows = np.empty((len(data), size + 1))
        for block in blocks(len(data), THREAD_ROWS):
            rows[block, :-1] = problem.rows(data.X[block]) @ basis
        rows[:, :-1] *= np.sqrt(data.weights)[:, None]
        constant = summary.log_weight + np.sum(np.log(precision[proper]) - LOG_2PI)
        prior[:, :-1] = prior[:, :-1] @ basis
        density = cls(np.zeros(size), basis, rows, data.counts, prior, scales, constant / 2)
        return density.about(triangle[:, -1], problem, data)

    def about(self, u: Array, problem: Problem, data: Observations) -> Self:
        """With its origin moved to u. Residuals come afresh from the data, to keep their digits."""
        origin, rows, prior = self.coefficients(u), self.rows.copy(), self.prior.copy()
        first = int(problem.intercept)
        rows[:, -1] = np.sqrt(data.weights) * (
            data.y - origin[:first].sum() - data.X @ origin[first:]
        )
        prior[:, -1] -= prior[:, :-1] @ u
        return replace(self, origin=origin, rows=rows, prior=prior)

    def take(self, which: Indices) -> Self:
        """Some of the rows, counted often enough to stand for them all."""
        counts = self.counts[which] * (self.count / self.counts[which].sum())
        return replace(self, rows=self.rows[which], counts=counts)

    @property
    def design(self) -> Array:
        return self.rows[:, :-1]

    @cached_property
    def count(self) -> float:
        return float(self.counts.sum())

    @cached_property
    def leverages(self) -> Array:
        """Of all the copies of each row together."""
        return np.asarray(self.counts * row_squares(self.design))

    @cached_property
    def typical(self) -> float:
        """The size of a residual at the origin."""
        return _typical(self.rows[:, -1])

    @cached_property
    def column_squares(self) -> Array:
        return np.asarray(self.counts @ np.square(self.design))

    def coefficients(self, u: Array) -> Array:
        return np.asarray(self.origin + u @ self.basis.T)

    def residuals(self, u: Array) -> Array:
        """One row for each u."""
        return np.asarray(_signed(u) @ self.rows.T)

    def log_density(self, u: Array, sigma: Array, nu: Array) -> Array:
        """Per unit of θ and of the scales' coordinates."""
        signed = _signed(u)
        of_rows = partial(self._log_terms, signed / (sigma * np.sqrt(nu))[:, None])
        parts = blocks(len(self.rows), THREAD_ROWS)
        terms = sum(thread_map(of_rows, parts)) if len(parts) > 1 else of_rows(parts[0])
        likelihood = self.count * (log_peak(nu) - np.log(sigma)) - (nu + 1) / 2 * terms
        prior = self.scales.log_prior(sigma, nu) - row_squares(signed @ self.prior.T) / 2
        return np.asarray(self.constant + likelihood + prior)

    @np.errstate(all="ignore")
    def _log_terms(self, scaled: Array, part: slice) -> Array:
        """Σ log(1 + residual²/νσ²) over some rows. All of a fit's time is spent here."""
        rows, counts, total = self.rows[part], self.counts[part], np.zeros(len(scaled))
        for some in blocks(len(rows), TILE_ROWS):
            columns = rows[some].T
            for points in blocks(len(scaled), TILE_NUMBERS // columns.shape[1]):
                tile = scaled[points] @ columns
                total[points] += np.log1p(np.square(tile, out=tile), out=tile) @ counts[some]
        return total

    def information(self, weights: Array) -> Array:
        """The cross-products of `rows`, under each row of weights."""
        total = np.zeros((len(weights), self.rows.shape[1], self.rows.shape[1]))
        for some in blocks(len(self.rows), TILE_ROWS):
            rows = self.rows[some]
            total += (rows.T * (weights[:, some] * self.counts[some])[:, None]) @ rows
        return total


def _typical(values: Array) -> float:
    """The median size of those that are not zero."""
    return float(np.median(np.abs(values[values != 0]))) if values.any() else 1.0


def _tamed(problem: Problem, data: Observations) -> Problem:
    """With far responses drawn in. About a line that 1e20 has dragged, no residual has a digit."""
    middle = np.median(data.y)
    reach = FAR * _typical(data.y - middle)
    if np.abs(data.y - middle).max() <= reach:
        return problem
    tame = replace(data, y=np.clip(data.y, middle - reach, middle + reach))
    return problem.on(tame.summary(data.counts))


def _signed(u: Array) -> Array:
    """What multiplies [design, target] to give the residuals."""
    return np.concatenate([-u, np.ones((*u.shape[:-1], 1))], axis=-1)
