"""Linear combinations of the coefficients, from their values at weighted points."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from linzoo.analytic.numerics.arrays import Array, Indices
from linzoo.analytic.numerics.parallel import blocks, thread_map
from linzoo.analytic.numerics.points.components import Points, PointTails
from linzoo.analytic.numerics.posterior.combinations import Combinations, Which
from linzoo.analytic.numerics.posterior.components import BLOCK_NUMBERS
from linzoo.analytic.numerics.posterior.distribution import Distribution
from linzoo.analytic.numerics.posterior.mixture import Posterior
from linzoo.analytic.numerics.solvers.nodes.rule import Quantity
from linzoo.analytic.numerics.solvers.nodes.sampling.importance import SampledNodes
from linzoo.analytic.numerics.solvers.nodes.tabulated import Table


class Cloud(Posterior):
    """What combinations read of a posterior. `scales` has the noise's parameters at each node."""

    components: Points
    tails: PointTails
    nodes: SampledNodes
    scales: dict[str, Array]

    @cached_property
    def offsets(self) -> Array:
        """θ at each node (rows), less the centre."""
        return np.asarray(self.components.coefficients - self.centre)

    @cached_property
    def noise_variance(self) -> float:
        if self.tails.response <= 2:
            # Callers overwrite the result by its tail index.
            return float(self.weights @ self.components.scale_squared)
        return float(self.weights @ self.noise.variance(self.scales))


@dataclass(frozen=True, eq=False)
class PointCombinations(Combinations):
    """Without noise, a row's distribution is that of its weighted values."""

    mixture: Cloud

    def centres(self, which: Which) -> Array:
        return np.asarray(self.rows(which) @ self.mixture.centre + self._shift(which))

    def offsets(self, which: Which) -> Array:
        """Of some combinations (rows) from their centres, at each node (columns)."""
        return np.asarray(self.rows(which) @ self.mixture.offsets.T)

    def marginal(self, row: int) -> Distribution:
        which = np.array([row])
        values = self.centres(which) + self.offsets(which)[0]
        return self.mixture.nodes.marginal(Quantity(values, "real", float(self.tail_indices[row])))

    def marginals(self, rows: Indices) -> Iterator[Distribution]:
        return map(self.marginal, rows)

    def probability_positive(self) -> Array:
        return np.array([self.marginal(row).sf(0.0) for row in range(len(self))])

    def table(self, probabilities: ArrayLike) -> Array:
        levels = np.asarray(probabilities, dtype=float)
        table = np.empty((2 + len(levels), len(self)))
        self.mixture.variances(np.zeros((0, self.mixture.size)))
        parts = blocks(len(self), BLOCK_NUMBERS // self.mixture.size)
        thread_map(partial(self._fill_as_one_t, table, levels), parts)
        inside = np.flatnonzero((levels > 0) & (levels < 1))
        varies = np.flatnonzero(table[1] > 0)
        if len(inside) and len(varies):
            found = table[0, varies] + self._centred_quantiles(levels[inside], varies)
            table[np.ix_(2 + inside, varies)] = found
        return self._without_missing_moments(table)

    def _centred_quantiles(self, levels: Array, which: Indices) -> Array:
        """One row for each level, as distances from the centres of some combinations."""
        weights, logits = self.mixture.weights, np.log(levels / (1 - levels))

        def of_block(block: slice) -> Array:
            tables = (Table.of_sample(values, weights) for values in self.offsets(which[block]))
            return np.array([table.value_at(logits) for table in tables])

        parts = blocks(len(which), BLOCK_NUMBERS // len(weights))
        return np.vstack([of_block(block) for block in parts]).T
