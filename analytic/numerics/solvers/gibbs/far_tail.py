"""The part of the variances that lies where the chains seldom or never go.

On a handful of rows, each tenfold step of a scale can hold as much variance as the last, with a
hundredth of the mass. But given a sweep's other scales, the chance of each such step is known
however small it is. So the farthest sweeps can give way to weighted points along those routes.
"""

from typing import NamedTuple

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices, log_sum_exp
from linzoo.analytic.numerics.maths import diagnostics
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.solvers.gibbs.components import Scaled
from linzoo.analytic.numerics.solvers.gibbs.resolution import lose_digits
from linzoo.analytic.numerics.solvers.gibbs.routes import Line, Spur
from linzoo.analytic.numerics.solvers.gibbs.scale_mixture import ScaleMixture

# Every column that the data measure steepens the tails, so with more than this none is followed.
MOST_COLUMNS = 20
# A first look starts from a few sweeps, and a tail that matters from many.
FEW_STARTS, MANY_STARTS = 15, 4000
# A long run takes more: one for so many sweeps times the columns, which bounds the memory.
SWEEPS_A_START = 8
# More routes than this share the starts that so many would take.
FULL_ROUTES = 3
# So many of the farthest sweeps give way, or at most this share, to about so many points a route.
FAR_SWEEPS, FAR_SHARE, FAR_POINTS = 200, 0.05, 4000


class Followed(NamedTuple):
    """The near sweeps and the far points, and the largest relative error left in an sd."""

    components: Scaled
    weights: Array
    error: float


class FarTail:
    """A component's distance is the largest multiple of a variance that it holds.

    Attributes:
        unseen: the largest share of an sd that is missing because no sweep went far enough.
        best: for each coordinate, the route that finds most of its tail.
    """

    def __init__(
        self, sweeps: Scaled, noise: NoisePrior, prior: ScaleMixture, rng: np.random.Generator
    ) -> None:
        self.sweeps, self.noise, self.prior, self.rng = sweeps, noise, prior, rng
        self.mean = sweeps.means().mean(axis=0)
        self.seen = self._squares(sweeps)
        self.variances = self.seen.mean(axis=1)
        self.distances = (self.seen / self.variances[:, None]).max(axis=0)
        self.edge = np.quantile(self.distances, 1 - min(FAR_SWEEPS / len(sweeps), FAR_SHARE))
        self.routes: list[Line | Spur] = [Line()]
        if prior.local_tail < np.inf:
            self.routes += Spur.all_of(sweeps, self.variances)
        far, beyond = np.stack([self._first_look(route) for route in self.routes], axis=1)
        # A spur moves the shared scale too, so the line must do clearly better to be chosen.
        far[0] /= 2
        self.best = far.argmax(axis=0)
        self.unseen = float(np.max(beyond / self.variances) / 2)

    def follow(self, chains: int) -> Followed:
        near, size = self.distances <= self.edge, len(self.mean)
        components, weights = self.sweeps.take(np.flatnonzero(near)), np.ones(near.sum())
        # What each sweep now adds to the variances: itself if it is near, and its far points.
        shares = self.seen * near
        followed = np.unique(self.best)
        count = max(MANY_STARTS, len(near) // (SWEEPS_A_START * size))
        count = min(count, count * FULL_ROUTES // len(followed))
        for which in followed:
            route = self.routes[which]
            starts, multiples = _thinned(self.distances, count * Line.size // route.size, self.rng)
            points, chances = self._travel(route, starts)
            squares = self._squares(points)
            reach = squares / self.variances[:, None]
            distances = reach.max(axis=0)
            # So that it counts once, a far point belongs to the route of its farthest coordinate.
            belongs = (distances > self.edge) & (self.best[reach.argmax(axis=0)] == which)
            masses = np.where(belongs, chances * np.repeat(multiples, route.size), 0.0)
            if not masses.any():
                continue
            shares[:, starts] += (masses * squares).reshape(size, len(starts), -1).sum(axis=2)
            chosen, multiples = _thinned(masses * distances, FAR_POINTS, self.rng)
            components = components.followed_by(points.take(chosen))
            weights = np.append(weights, masses[chosen] * multiples)
        errors = relative_sd_errors(shares.reshape(size, -1, chains).transpose(0, 2, 1))
        return Followed(components, weights / weights.sum(), float(errors.max()))

    def _first_look(self, route: Line | Spur) -> Array:
        """How much of each variance a route finds past the edge, and how much past every sweep."""
        starts = np.linspace(0, len(self.sweeps) - 1, FEW_STARTS).astype(np.intp)
        points, chances = self._travel(route, starts)
        squares = self._squares(points)
        limits = np.array([self.edge * self.variances, self.seen.max(axis=1)])
        found = np.where(squares > limits[..., None], chances * squares, 0.0)
        # The median, since a start that is far out would overstate it.
        return np.asarray(np.median(found.reshape(*limits.shape, FEW_STARTS, -1).sum(-1), axis=-1))

    @np.errstate(all="ignore")
    def _travel(self, route: Line | Spur, starts: Indices) -> tuple[Scaled, Array]:
        """The points of each start in turn, and each one's chance among those of its start."""
        sweeps, noise, prior = self.sweeps, self.noise, self.prior
        origins = np.column_stack([sweeps.log_shared[starts], sweeps.log_local[starts]])
        logs, log_proposal = route.points(origins, self.rng)
        logs = logs.reshape(-1, origins.shape[1])
        scales = logs[:, 1:], logs[:, 0]
        points = Scaled.at(sweeps.problem, noise, prior.unscaled_variance, *scales, sweeps.data)
        heights = points.log_likelihood() + prior.log_density(noise, *scales)
        heights = np.nan_to_num(heights, nan=-np.inf, posinf=-np.inf)
        heights[lose_digits(points)] = -np.inf
        heights = heights.reshape(log_proposal.shape) - log_proposal
        return points, np.nan_to_num(np.exp(heights - log_sum_exp(heights)[:, None])).ravel()

    def _squares(self, components: Scaled) -> Array:
        """The mean of (γ − its posterior mean)², as (coordinate, component). Zero if unsolved."""
        means, unit = components.axes(np.arange(components.problem.shrunk))
        gaps = means - self.mean[:, None]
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
