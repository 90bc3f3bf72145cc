"""Ways from a sweep out into a far tail. A point is log shared, followed by each log local.

A route gives each start some points, among them the start itself, and the log density with which
each was proposed. Choosing among them by posterior over proposal is a valid Gibbs move, so
averaging over them with those chances adds no bias.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Self

import numpy as np
from scipy import stats

from linzoo.analytic.numerics.arrays import Array, Indices, row_squares
from linzoo.analytic.numerics.solvers.gibbs.components import Scaled

# The steps of log shared along a line.
STEPS = np.arange(-40.0, 41.0, 2.0)
# A direction is shrunk if freeing it would make some variance this many times larger.
SHRUNK = 25.0
# A column takes part in a direction if it has this share of the largest loading.
INVOLVED = 0.1
# Two columns are alike, or the same, if one leaves less than this share of the other's squares.
ALIKE, SAME = 0.01, 1e-14
# Where the rows set no bound, a spur aims at so many times the variance that the sweeps show.
UNSEEN = 1e4
# Each pair adds proposals, and more than this many would thin each other out.
MOST_PAIRS = 10
# So few other columns cannot hold the shared scale back, so they are drawn afresh with it.
FEW_OTHERS = 2
# The spread of a spur's log variances along it and across it, and the proposals' tails.
LENGTH, WIDTH, DEGREES = 5.0, 1.5, 5


class Line:
    """The shared scale rises and falls, and the local scales stay."""

    size = len(STEPS)

    def points(self, starts: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        points = np.repeat(starts[:, None], self.size, axis=1)
        points[..., 0] += STEPS
        return points, np.zeros(points.shape[:2])


@dataclass(frozen=True, eq=False)
class Spur:
    """The prior variances of a few columns rise together, and free a direction that was shrunk.

    Near-copies have such a tail under a heavy-tailed prior. It is too narrow for a line to follow,
    so log shared and those log variances are drawn afresh, from one of the `proposals`. The first
    covers the sweeps themselves.
    """

    columns: Indices
    proposals: list[Any]
    size = 100

    @classmethod
    def all_of(cls, sweeps: Scaled, variances: Array) -> list[Self]:
        """One for each set of columns with a shrunk direction, given the variances of γ."""
        spectrum, noise = sweeps.problem.spectrum, np.median(sweeps.scale_squared)
        # In units of σ², the square of each coefficient's part in a direction that is left free.
        freed = ((1 + spectrum.target**2 / noise) / spectrum.values**2)[:, None]
        freed = freed * spectrum.vectors**2
        design = sweeps.problem.design
        pairs, aims = _alike_pairs(design), defaultdict(list)
        for each in [*freed, *_freed_copies(design, pairs, UNSEEN * variances / noise)]:
            if any(noise * each > SHRUNK * variances):
                rising = each > INVOLVED**2 * each.max()
                # A further copy may rise any part of the way, so it is drawn afresh too.
                copies = [column for pair in pairs if rising[list(pair)].any() for column in pair]
                columns = sorted({*np.flatnonzero(rising), *copies})
                if len(each) - len(columns) <= FEW_OTHERS:
                    columns = list(range(len(each)))
                aims[tuple(columns)].append(np.where(rising, each, 0.0)[columns])
        return [cls._towards(sweeps, np.array(columns), aims[columns]) for columns in aims]

    @classmethod
    def _towards(cls, sweeps: Scaled, columns: Indices, aims: list[Array]) -> Self:
        seen = sweeps.log_shared[:, None] + np.insert(sweeps.log_local[:, columns], 0, 0, axis=1)
        usual, spread = seen.mean(axis=0), np.cov(seen.T) + WIDTH**2 * np.eye(1 + len(columns))
        proposals = [stats.multivariate_t(usual, spread, DEGREES)]
        for freed in aims:
            rising, levels = np.append(False, freed > 0), np.log(freed[freed > 0]) - LENGTH / 2
            # The shared scale and the other variances may stay behind, or follow all the way.
            halfway = (levels.max() - usual) / 2
            centre, across = usual + halfway, spread.diagonal() + halfway**2
            centre[rising], across[rising] = levels, WIDTH**2
            shape = LENGTH**2 * np.outer(rising, rising) + np.diag(across)
            proposals.append(stats.multivariate_t(centre, shape, DEGREES))
        return cls(columns, proposals)

    def points(self, starts: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        shape, moved = (len(starts), self.size), np.append(0, 1 + self.columns)
        chosen, drawn = (
            rng.integers(len(self.proposals), size=shape),
            np.empty((*shape, len(moved))),
        )
        for which in np.unique(chosen):
            count = np.count_nonzero(chosen == which)
            drawn[chosen == which] = self.proposals[which].rvs(count, random_state=rng)
        # The other columns keep their prior variances, so their local scales offset the shared one.
        points = np.repeat(starts[:, None], self.size, axis=1)
        points[..., 1:] += points[..., :1]
        drawn[:, 0] = points[:, 0, moved]
        points[..., moved] = drawn
        points[..., 1:] -= points[..., :1]
        return points, np.logaddexp.reduce([each.logpdf(drawn) for each in self.proposals])


def _alike_pairs(design: Array) -> dict[tuple[int, int], float]:
    """Each pair of alike columns, and the share of one's squares that the other leaves."""
    gram = design.T @ design
    pairs = {}
    for i, j in combinations(np.flatnonzero(gram.diagonal()).tolist(), 2):
        if (apart := 1 - gram[i, j] ** 2 / (gram[i, i] * gram[j, j])) < ALIKE:
            pairs[i, j] = apart
    return pairs if len(pairs) <= MOST_PAIRS else {}


def _freed_copies(
    design: Array, pairs: dict[tuple[int, int], float], farthest: Array
) -> list[Array]:
    """As `freed` in `Spur.all_of`, for each constant column and each pair of alike ones.

    The spectrum lacks these: it drops an exact copy's direction, and among three copies its
    directions need not be those of pairs, whose tails are the heaviest.
    """
    squares, axes = row_squares(design.T), np.eye(design.shape[1])
    found = [axes[j] * farthest for j in np.flatnonzero(squares == 0)]
    for (i, j), apart in pairs.items():
        alone = axes[i] / squares[i] + axes[j] / squares[j]
        # The tail matters where it starts, and again where the rows end it, if they do.
        start = min(farthest[i] * squares[i], farthest[j] * squares[j])
        if apart * start < 1:
            found.append(alone * start)
        if apart > SAME:
            found.append(alone / apart)
    return found
