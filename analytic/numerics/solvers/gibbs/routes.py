"""Ways from a sweep out into a far tail. A point is log shared, followed by each log local.

A route gives each start some points, among them the start itself, and the log density with which
each was proposed. Choosing among them by posterior over proposal is a valid Gibbs move, so
averaging over them with those chances adds no bias.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import stats

from linzoo.analytic.numerics.arrays import Array, Indices
from linzoo.analytic.numerics.solvers.gibbs.components import Scaled

# The steps of log shared along a line.
STEPS = np.arange(-40.0, 41.0, 2.0)
# A direction is shrunk if freeing it would make some variance this many times larger.
SHRUNK = 25.0
# A column takes part in a direction if it has this share of the largest loading.
INVOLVED = 0.1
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
    so log shared and those log variances are drawn afresh, from `near` or from `far`.
    """

    columns: Indices
    near: Any
    far: Any
    size = 100

    @classmethod
    def all_of(cls, sweeps: Scaled, variances: Array) -> list[Self]:
        """One for each shrunk direction, given the variances of γ that the sweeps show."""
        spectrum, noise = sweeps.problem.spectrum, np.median(sweeps.scale_squared)
        # In units of σ², the square of each coefficient's part in a direction that is left free.
        freed = ((1 + spectrum.target**2 / noise) / spectrum.values**2)[:, None]
        freed = freed * spectrum.vectors**2
        return [
            cls._towards(sweeps, each) for each in freed if any(noise * each > SHRUNK * variances)
        ]

    @classmethod
    def _towards(cls, sweeps: Scaled, freed: Array) -> Self:
        columns = np.flatnonzero(freed > INVOLVED**2 * freed.max())
        seen = sweeps.log_shared[:, None] + np.insert(sweeps.log_local[:, columns], 0, 0, axis=1)
        spread = np.cov(seen.T) + WIDTH**2 * np.eye(1 + len(columns))
        near = stats.multivariate_t(seen.mean(axis=0), spread, DEGREES)

        # The shared scale may stay behind, or follow the freed variances all the way.
        levels, shared = np.log(freed[columns]) - LENGTH / 2, seen[:, 0].mean()
        halfway = (levels.max() - shared) / 2
        centre = np.append(shared + halfway, levels)
        along = np.append(0.0, np.full(len(columns), LENGTH))
        across = np.append(spread[0, 0] + halfway**2, np.full(len(columns), WIDTH**2))
        far = stats.multivariate_t(centre, np.outer(along, along) + np.diag(across), DEGREES)
        return cls(columns, near, far)

    def points(self, starts: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        shape, moved = (len(starts), self.size), np.append(0, 1 + self.columns)
        near, far = (each.rvs(shape, random_state=rng) for each in (self.near, self.far))
        drawn = np.where(rng.random((*shape, 1)) < 0.5, near, far)
        # The other columns keep their prior variances, so their local scales offset the shared one.
        points = np.repeat(starts[:, None], self.size, axis=1)
        points[..., 1:] += points[..., :1]
        drawn[:, 0] = points[:, 0, moved]
        points[..., moved] = drawn
        points[..., 1:] -= points[..., :1]
        return points, np.logaddexp(self.near.logpdf(drawn), self.far.logpdf(drawn))
