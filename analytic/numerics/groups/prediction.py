"""Combinations of coefficients and group effects: predictions, and the effects themselves.

Given a node and θ, the effects' mean is linear in θ. So a row with effects is, at each node, a row
of coefficients alone, plus a constant and independent Gaussian noise.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics.arrays import Array, log_sum_exp, require_room, row_squares
from linzoo.analytic.numerics.generalised.components import Triangles
from linzoo.analytic.numerics.generalised.prediction import NodeByNode
from linzoo.analytic.numerics.groups.algebra.effects import Effects
from linzoo.analytic.numerics.groups.variances import GroupVariances
from linzoo.analytic.numerics.maths import student
from linzoo.analytic.numerics.parallel import blocks, thread_map
from linzoo.analytic.numerics.posterior.combinations import Which
from linzoo.analytic.numerics.posterior.components import BLOCK_NUMBERS
from linzoo.analytic.numerics.posterior.weighted import with_variances
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.summary.membership import Membership

# Nodes are factorised this many multiplications' worth at a time, which also bounds their memory.
BATCH_WORK = 2e7


def effects_at(
    variances: GroupVariances, points: Array, numbers: int = 0
) -> Iterator[tuple[slice, Effects]]:
    """The effects at a few nodes at a time, if each node's results hold so many numbers."""
    for batch in node_batches(variances, len(points), numbers):
        yield batch, variances.elimination.effects(variances.roots(points[batch]))


def node_batches(variances: GroupVariances, count: int, numbers: int) -> list[slice]:
    return blocks(count, int(min(BATCH_WORK // variances.work, BLOCK_NUMBERS // max(numbers, 1))))


def residual_weights(problem: Problem, coefficients: Array) -> Array:
    """a, such that [1 X y] @ a is the residual from each θ."""
    weights = np.zeros((len(coefficients), problem.summary.columns + 2))
    weights[:, int(not problem.intercept) : -1], weights[:, -1] = -coefficients, 1.0
    return weights


@dataclass(frozen=True, eq=False, kw_only=True)
class WithEffects(NodeByNode):
    """`groups` are numbered as the fit's levels."""

    variances: GroupVariances
    groups: Sequence[Membership]

    @property
    def inputs(self) -> list[Array]:
        return [self.matrix, *(each.values for each in self.groups)]

    @property
    def node_work(self) -> float:
        return self.variances.work

    def given_nodes(
        self, components: Triangles, which: Which
    ) -> tuple[Effects, Array, Array, Array]:
        """Nodes by rows: the mean, a root of the coefficients' part, and the effects' variance."""
        points, _ = self.posterior.regression.split(components.points)
        effects = self.variances.elimination.effects(self.variances.roots(points))
        smoothed, variance = effects.project([each.take(which) for each in self.groups])
        rows = self.rows(which) - smoothed[:, :, int(not components.problem.intercept) : -1]
        loc = np.matvec(rows, components.means()) + smoothed[:, :, -1] + self._shift(which)
        return effects, loc, rows @ components.roots, variance

    def location_and_variance(self, components: Triangles, which: Which) -> tuple[Array, Array]:
        noise = self.noise[which]
        loc, variance = np.empty((2, len(noise), len(components)))

        def fill(batch: slice) -> None:
            _, mean, root, of_effects = self.given_nodes(components.take(batch), which)
            loc[:, batch], variance[:, batch] = mean.T, (row_squares(root) + of_effects + noise).T

        numbers = len(noise) * (self.posterior.size + 1)
        thread_map(fill, node_batches(self.variances, len(components), numbers))
        return loc, variance

    def _joint(self) -> Iterator[tuple[Triangles, Array, Array, Array]]:
        """Batches of nodes with their weights, means, and covariances in units of σ²."""
        require_room("The covariance matrix", 4 * len(self) ** 2, "Use variance, or fewer rows.")
        components, weights = self.posterior.components, self.posterior.weights
        for batch in node_batches(self.variances, len(components), len(self) ** 2):
            some = components.take(batch)
            effects, loc, root, _ = self.given_nodes(some, slice(None))
            covariance = root @ root.mT + effects.covariance(self.groups) + np.diag(self.noise)
            yield some, weights[batch], loc, covariance

    @property
    def cov(self) -> Array:
        mean, sd = self.table([])
        total, centre = np.zeros((len(self), len(self))), np.nan_to_num(mean)
        for some, weights, loc, covariance in self._joint():
            gaps = (loc - centre) * np.sqrt(weights)[:, None]
            total += np.tensordot(weights * some.noise_variance, covariance, 1) + gaps.T @ gaps
        return with_variances(np.nan_to_num(total), sd**2)

    def _log_densities(self, responses: Array) -> Array:
        terms = []
        for some, weights, loc, covariance in self._joint():
            root = np.linalg.cholesky(covariance * some.scale_squared[:, None, None])
            standard = np.linalg.solve(root, (responses - loc[:, None]).mT)
            log_det = np.log(root.diagonal(axis1=1, axis2=2)).sum(axis=1)
            with np.errstate(divide="ignore"):
                heights = np.log(weights) - log_det
            terms.append(
                student.log_density(row_squares(standard.mT), some.df, len(self)).T + heights
            )
        return log_sum_exp(np.hstack(terms))

    def _draw_means(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        draws, points = self.posterior.draw_with_nodes(n, rng)
        coefficients, sigma = self.posterior.coefficients(draws), draws["sigma"]
        weights, means = residual_weights(self.posterior.problem, coefficients), []
        for batch, effects in effects_at(self.variances, points):
            seen = effects.draw(weights[batch], sigma[batch], np.arange(len(sigma[batch])), rng)
            roots = self.variances.roots(points[batch])
            means.append(self._sum_of_effects(seen, roots, sigma[batch], rng))
        return coefficients @ self.matrix.T + np.vstack(means), sigma

    def _sum_of_effects(
        self, seen: Array, roots: list[Array], sigma: Array, rng: np.random.Generator
    ) -> Array:
        """Draws by rows. Each new level has one effect from the population, shared by its rows."""
        total, start, variances = np.zeros((len(seen), len(self))), 0, self.variances
        for members, factor, basis, root in zip(
            self.groups, variances.factors, variances.bases, roots, strict=True
        ):
            known, width = len(factor.levels), len(basis)
            own = seen[:, start : (start := start + known * width)].reshape(-1, known, width)
            new = rng.standard_normal((len(seen), len(members.levels) - known, width))
            effects = np.hstack([own, sigma[:, None, None] * new @ (basis @ root).mT])
            total += np.vecdot(effects[:, members.codes], members.values)
        return total
