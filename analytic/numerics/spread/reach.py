"""Variances that exist, but come from further out than any node lies.

A row's variance is exp(2 zᵀγ), whose mean is set by ever less likely values of γ as z grows. The
same goes for the coefficient of a level with a row or two. Such an sd is many times its interval's
width. It is given as infinite, and not as the smaller number that the nodes happen to show.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.generalised.components import Triangles
from linzoo.analytic.numerics.generalised.tails import MeasuredTails
from linzoo.analytic.numerics.parallel import blocks
from linzoo.analytic.numerics.posterior.components import BLOCK_NUMBERS, Components
from linzoo.analytic.numerics.solvers.nodes.rule import Nodes

# The tail index of a distribution that has a mean and no variance.
NO_VARIANCE = 2.0


@dataclass(frozen=True, kw_only=True)
class TailsInReach(MeasuredTails):
    nodes: Nodes
    components: Triangles

    def beyond(self, variances: Array) -> Array:
        """Whether the nodes miss the mean of each row of variances, in units of σ²."""
        shares = variances * (self.components.scale_squared * self.nodes.weights)
        totals = shares.sum(axis=1)
        rows, missed = np.flatnonzero(totals > 0), np.zeros(len(shares), dtype=bool)
        missed[rows[self.nodes.uncovered(shares[rows] / totals[rows, None])]] = True
        return missed

    @cached_property
    def coefficients_beyond(self) -> Array:
        return self.beyond(self.components.axes(np.arange(self.components.problem.size))[1])

    def of_coefficients(self, components: Components) -> Array:
        return capped(super().of_coefficients(components), self.coefficients_beyond)

    def of_rows(self, components: Components, pulled: Array, flat_variance: Array) -> Array:
        indices = super().of_rows(components, pulled, flat_variance)
        for block in blocks(len(pulled), BLOCK_NUMBERS // len(self.components)):
            missed = self.beyond(self.components.project(pulled[block])[1])
            indices[block] = capped(indices[block], missed)
        return indices

    def all_alike(self, components: Components) -> bool:
        return super().all_alike(components) and not self.coefficients_beyond.any()


def capped(indices: Array, missed: Array) -> Array:
    return np.where(missed, np.minimum(indices, NO_VARIANCE), indices)
