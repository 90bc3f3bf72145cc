"""Averages over subsets of the columns: a mixture with one t for each subset and node of g."""

import numpy as np

from linzoo.analytic.numerics.arrays import Array, log_sum_exp, row_squares
from linzoo.analytic.numerics.maths import student
from linzoo.analytic.numerics.parallel import blocks, thread_map
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.subsets.enumeration import thin
from linzoo.analytic.numerics.subsets.g_family import GFamily

QUANTILE_COMPONENTS = 8192


class Average:
    """`included` has one row per subset, true for its columns."""

    def __init__(
        self, problem: Problem, noise: NoisePrior, family: GFamily, included: Array, weights: Array
    ) -> None:
        self.problem, self.df = problem, 2 * noise.shape(problem)
        count, size = included.shape
        # Each subset's least-squares estimate, and a root of (XᵀX)⁻¹, padded with zeros.
        self.estimates, self.roots = np.zeros((count, size)), np.zeros((count, size, size))
        total, widths = float(row_squares(problem.target)), included.sum(axis=1)
        left = np.full(count, total)
        for width in np.unique(widths[widths > 0]):
            which = np.flatnonzero(widths == width)
            columns = np.nonzero(included[which])[1].reshape(len(which), width)
            basis, triangle = np.linalg.qr(problem.design.T[columns].transpose(0, 2, 1))
            root, rotated = np.linalg.inv(triangle), problem.target @ basis
            self.roots[which[:, None], columns, :width] = root
            self.estimates[which[:, None], columns] = np.matvec(root, rotated)
            left[which] = row_squares(problem.target - np.matvec(basis, rotated))

        terms = family.log_terms((2 * noise.b0 + left) / (2 * noise.b0 + total), widths)
        mass = weights[:, None] * np.exp(terms - log_sum_exp(terms)[:, None])
        shrink = family.g / (1 + family.g)
        variance = (
            2 * noise.b0 + left[:, None] + np.outer(total - left, 1 / (1 + family.g))
        ) / self.df
        self.moments = mass @ shrink, mass @ shrink**2, (mass * variance) @ shrink
        self.noise = float(np.vdot(mass, variance))
        chosen, self.weights = thin(
            np.where(mass > 1e-13, mass, 0.0).ravel(), QUANTILE_COMPONENTS, 0.5
        )
        self.weights /= self.weights.sum()
        self.subset, node = np.divmod(chosen, len(shrink))
        self.shrink, self.variance = shrink[node], variance.ravel()[chosen]

    def table(self, rows: Array, noise: Array, levels: Array) -> Array:
        """Rows of means, sds and each quantile of rows @ θ plus noise of variance σ² · noise."""
        size = max(200_000 // max(len(self.weights), self.estimates.size), 8)
        parts = thread_map(
            lambda block: self._table(rows[block], noise[block], levels), blocks(len(rows), size)
        )
        return np.hstack([np.empty((2 + len(levels), 0)), *parts])

    def _table(self, rows: Array, noise: Array, levels: Array) -> Array:
        problem = self.problem
        missing = np.isnan(rows.sum(axis=1) + noise)
        rows, noise = np.nan_to_num(rows), np.nan_to_num(noise, nan=1.0)
        pulled, gaussian = problem.lift.pull(rows), row_squares(rows @ problem.flat_root) + noise
        fitted, leverage = pulled @ self.estimates.T, row_squares(pulled @ self.roots).T
        mean = fitted @ self.moments[0]
        between = np.maximum(fitted**2 @ self.moments[1] - mean**2, 0.0)
        within = gaussian * self.noise + leverage @ self.moments[2]
        sd = (
            np.sqrt(between + within / (1 - 2 / self.df))
            if self.df > 2
            else np.full(len(rows), np.inf)
        )

        loc = fitted[:, self.subset] * self.shrink
        scale = np.sqrt(
            (gaussian[:, None] + leverage[:, self.subset] * self.shrink) * self.variance
        )
        quantiles, smooth = np.zeros((len(rows), len(levels))), scale.all(axis=1)
        if smooth.any():
            quantiles[smooth] = student.mixture_quantiles(
                levels, loc[smooth], scale[smooth], self.weights, self.df
            )[0]
        for row in np.flatnonzero(~smooth & scale.any(axis=1)):
            quantiles[row] = self._beside_an_atom(loc[row], scale[row], levels)
        centre = rows @ problem.base
        table = np.vstack([centre + (mean if self.df > 1 else np.nan), sd, centre + quantiles.T])
        table[:, missing] = np.nan
        return table

    def _beside_an_atom(self, loc: Array, scale: Array, levels: Array) -> Array:
        """Quantiles of a slope, which is exactly zero in the subsets that leave it out."""
        loc, weights, scale = loc[scale > 0], self.weights[scale > 0], scale[scale > 0]
        mass, below = weights.sum(), student.cdf(-loc / scale, self.df) @ weights
        negative, positive = levels < below, levels > below + 1 - mass
        inner = np.where(negative, levels / mass, np.where(positive, 1 - (1 - levels) / mass, 0.5))
        quantiles = student.mixture_quantiles(
            inner, loc[None], scale[None], weights / mass, self.df
        )[0][0]
        return np.where(negative | positive, quantiles, 0.0)
