"""One term's effects over the levels of one factor, of which a page can show only some."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics import Array, Indices, LevelSummary, WithGroups, blocks, row_squares
from linzoo.estimates.solved import Solved

BLOCK_NUMBERS = 5_000_000


@dataclass(frozen=True, eq=False)
class VaryingTerm:
    """`column` is the term's place among those that vary by the factor."""

    posterior: WithGroups
    factor: LevelSummary
    column: int

    @property
    def group(self) -> str:
        return self.factor.grouping.name

    @property
    def term(self) -> str:
        return self.factor.grouping.columns[self.column]

    @property
    def count(self) -> int:
        return len(self.factor.levels)

    def table(self, levels: Indices, probabilities: Sequence[float]) -> Array:
        """For each of these levels (columns): the mean, the sd, then the quantiles."""
        return self.posterior.group_effects(self._positions()[levels]).table(probabilities)

    def ranked(self) -> Indices:
        """The levels from the lowest effect to the highest, given typical sds and correlations.

        That takes one node and not thousands, and serves only to choose which levels to show.
        """
        posterior, points = self.posterior, self.posterior.nodes.points
        nearest = row_squares(points - posterior.weights @ points).argmin()
        node, positions = posterior.components.take(np.array([nearest])), self._positions()
        means = [
            posterior.group_effects(positions[part]).location_and_variance(node, slice(None))[0]
            for part in blocks(self.count, BLOCK_NUMBERS // (posterior.size + 2))
        ]
        return np.argsort(np.concatenate(means)[:, 0])

    def _positions(self) -> Indices:
        return self.posterior.positions(self.group)[
            self.column :: len(self.factor.grouping.columns)
        ]


def varying_terms(solved: Solved) -> list[VaryingTerm]:
    """Factor by factor. A fit with no group terms has none."""
    posterior = solved.posterior
    if not isinstance(posterior, WithGroups):
        return []
    return [
        VaryingTerm(posterior, factor, column)
        for factor in posterior.factors
        for column in range(len(factor.grouping.columns))
    ]
