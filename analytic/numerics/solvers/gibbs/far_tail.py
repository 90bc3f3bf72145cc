"""The part of the variances that lies where the chains seldom or never go.

On a handful of rows, each tenfold step of the shared scale can hold as much variance as the last,
with a hundredth of the mass. But given a sweep's local scales, the chance of each such step is
known however small it is. So the farthest sweeps can give way to weighted points along those lines.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices, log_sum_exp
from linzoo.analytic.numerics.maths import diagnostics
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.solvers.gibbs.components import Scaled
from linzoo.analytic.numerics.solvers.gibbs.scale_mixture import ScaleMixture

# The steps of log shared along a line. Their spacing adds no bias, since a line starts at a draw.
STEPS = np.arange(-40.0, 41.0, 2.0)
# Every column that the data measure steepens the tails, so with more than this none is followed.
MOST_COLUMNS = 20
# A first look takes a few lines, and a tail that matters takes many.
FEW_LINES, MANY_LINES = 15, 4000
# A long run takes more: one for so many sweeps times the columns, which bounds the memory.
SWEEPS_A_LINE = 8
# So many of the farthest sweeps give way, or at most this share, to about so many points.
FAR_SWEEPS, FAR_SHARE, FAR_POINTS = 200, 0.05, 4000


class Followed(NamedTuple):
    """The near sweeps and the far points, and the largest relative error left in an sd."""

    components: Scaled
    weights: Array
    error: float


@dataclass(frozen=True, eq=False)
class FarTail:
    sweeps: Scaled
    noise: NoisePrior
    prior: ScaleMixture

    def unseen(self) -> float:
        """The largest share of an sd that is missing because no sweep went far enough."""
        starts = np.linspace(0, len(self.sweeps) - 1, FEW_LINES).astype(np.intp)
        points, chances = self._lines(starts)
        seen, squares = self._squares(self.sweeps), self._squares(points)
        beyond = np.where(squares > seen.max(axis=1, keepdims=True), chances * squares, 0.0)
        # The median, since a line that starts far out would overstate it.
        missing = np.median(beyond.reshape(len(seen), FEW_LINES, -1).sum(axis=2), axis=1)
        return float(np.max(missing / seen.mean(axis=1)) / 2)

    def follow(self, chains: int, rng: np.random.Generator) -> Followed:
        count, seen = len(self.sweeps), self._squares(self.sweeps)
        variances = seen.mean(axis=1, keepdims=True)
        distances = (seen / variances).max(axis=0)
        edge = np.quantile(distances, 1 - min(FAR_SWEEPS / count, FAR_SHARE))
        near = distances <= edge

        lines = max(MANY_LINES, count // (SWEEPS_A_LINE * len(seen)))
        starts, multiples = _thinned(distances, lines, rng)
        points, chances = self._lines(starts)
        squares = self._squares(points)
        reach = (squares / variances).max(axis=0)
        masses = np.where(reach > edge, chances * np.repeat(multiples, len(STEPS)), 0.0)

        # What each sweep now adds to the variances: itself if it is near, and its line's far part.
        shares = seen * near
        shares[:, starts] += (masses * squares).reshape(len(seen), len(starts), -1).sum(axis=2)
        errors = relative_sd_errors(shares.reshape(len(seen), -1, chains).transpose(0, 2, 1))

        chosen, multiples = _thinned(masses * reach, FAR_POINTS, rng)
        components = self.sweeps.take(np.flatnonzero(near)).followed_by(points.take(chosen))
        weights = np.append(np.ones(near.sum()), masses[chosen] * multiples)
        return Followed(components, weights / weights.sum(), float(errors.max()))

    @np.errstate(all="ignore")
    def _lines(self, starts: Indices) -> tuple[Scaled, Array]:
        """The points of some sweeps' lines, line after line, and each one's chance on its line."""
        sweeps, noise, prior = self.sweeps, self.noise, self.prior
        log_local = np.repeat(sweeps.log_local[starts], len(STEPS), axis=0)
        log_shared = (sweeps.log_shared[starts, None] + STEPS).ravel()
        scales = log_local, log_shared
        points = Scaled.at(sweeps.problem, noise, prior.unscaled_variance, *scales, sweeps.data)
        log_prior = prior.log_density(noise, log_local.astype(float), log_shared)
        heights = np.nan_to_num(points.log_likelihood() + log_prior, nan=-np.inf, posinf=-np.inf)
        heights = heights.reshape(len(starts), -1)
        return points, np.exp(heights - log_sum_exp(heights)[:, None]).ravel()

    def _squares(self, components: Scaled) -> Array:
        """The mean of (γ − its posterior mean)², as (coordinate, component). Zero if unsolved."""
        means, unit = components.axes(np.arange(components.problem.shrunk))
        gaps = means - self.sweeps.means().mean(axis=0)[:, None]
        return np.asarray(np.nan_to_num(gaps**2 + unit * components.noise_variance, posinf=0.0))


def relative_sd_errors(squares: Array) -> Array:
    """From (series, chain, draw) whose means are variances. An sd's error is half of theirs."""
    return np.asarray(diagnostics.standard_error(squares) / squares.mean(axis=(1, 2)) / 2)


def _thinned(importance: Array, count: int, rng: np.random.Generator) -> tuple[Indices, Array]:
    """At most about `count` items, drawn by importance, and how many items each stands for."""
    chances = np.minimum(count * importance / importance.sum(), 1.0)
    # Evenly spaced along the running total, which varies less than a draw for each item.
    totals = np.floor(np.append(0.0, np.cumsum(chances)) + rng.random())
    chosen = np.flatnonzero(np.diff(totals))
    return chosen, 1 / chances[chosen]
