"""What the node solvers are given, and what they give back. Neither knows any model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices
from linzoo.analytic.numerics.errors import NoPosteriorError
from linzoo.analytic.numerics.posterior.distribution import Distribution
from linzoo.analytic.numerics.posterior.parameters import Support
from linzoo.analytic.numerics.posterior.simulation import State

# Budgets are counted in seconds on a typical core, from `work` alone: no result depends on a clock.
WORK_PER_SECOND, LEAST_SECONDS = 1e10, 5e-6
# Values that differ by less than this share of their size differ by rounding.
ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Integrand:
    """An unnormalised density over a few unbounded coordinates, such as the logs of scales.

    Attributes:
        evaluate: takes points, one in each row. It gives the log density of each, which is −inf
            where it cannot be computed, and a row of whatever else the model keeps of that work.
            Those are smooth functions of the point.
        watched: takes points and their kept rows. It gives the mean and the variance, given each
            point (columns), of the quantities (rows) whose errors are held to the tolerance.
        sizes: takes the same, and gives what stands for each coordinate under `powers`.
        start: a rough guess at a mode.
        low, high: the corners of a box in which to look for other modes.
        powers: for each coordinate t, the highest p for which E[exp(p · t)] is wanted. It exists.
        tilts: any other directions u (rows) for which E[exp(u · point)] is wanted.
        reads_rows: whether `evaluate` does, so that a saved fit must do without it.
        work: roughly the multiplications that one point takes.
        modes: a point (row) near each mode, if the model has searched for them itself.
        shoulders: beside those, the centre and sds of each far stretch that has mass but no peak.
    """

    evaluate: Callable[[Array], tuple[Array, Array]]
    watched: Callable[[Array, Array], tuple[Array, Array]]
    sizes: Callable[[Array, Array], Array] | None = field(default=None, kw_only=True)
    start: Array
    low: Array
    high: Array
    powers: Array
    tilts: Array | None = field(default=None, kw_only=True)
    reads_rows: bool = field(default=False, kw_only=True)
    work: float
    modes: Array | None = None
    shoulders: tuple[tuple[Array, Array], ...] = ()

    def affordable(self, seconds: float) -> int:
        return affordable(self.work, seconds)

    def shares(self, points: Array, log_weights: Array, kept: Array | None = None) -> Array:
        """Each point's share (columns) of the integral, then of each wanted moment (rows)."""
        sizes = points if kept is None or self.sizes is None else self.sizes(points, kept)
        tilts = (sizes * self.powers).T[self.powers != 0]
        if self.tilts is not None:
            tilts = np.vstack([tilts, self.tilts @ points.T])
        tilted = np.vstack([log_weights, log_weights + tilts])
        shares = np.exp(tilted - tilted.max(axis=1, keepdims=True))
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def affordable(work: float, seconds: float) -> int:
    """Roughly how many points can be evaluated in so many seconds."""
    return int(seconds / (LEAST_SECONDS + work / WORK_PER_SECOND))


def total_sds(means: Array, variances: Array, weights: Array) -> Array:
    """Of quantities (rows), from their moments given each node; zero if they are constant."""
    centres = means @ weights
    sds = np.sqrt((variances + (means - centres[:, None]) ** 2) @ weights)
    return np.where(sds > ROUNDING * np.abs(centres), sds, 0.0)


def against_a_wall(point: Array) -> NoPosteriorError:
    return NoPosteriorError(
        "The posterior has mass where its density cannot be computed, near the coordinates "
        f"{np.round(point, 1).tolist()}. It may be improper, or a scale may be too near zero or "
        "infinity. A more informative prior is the cure."
    )


@dataclass(frozen=True, eq=False)
class Quantity:
    """A function of the point, whose posterior is wanted.

    Attributes:
        values: at each node, on an unbounded scale: the log of a positive quantity, and the
            inverse hyperbolic tangent of a correlation.
        tail_index: its moments exist below this order.
        df: if finite, a positive quantity is also multiplied by √(df/χ²), whatever the node.
            That is how σ varies given a node.
    """

    values: Array
    support: Support
    tail_index: float = np.inf
    df: float = np.inf


class Nodes(ABC):
    """Points with weights that sum to one, and the kept row of each.

    Attributes:
        method: how they were placed, in words.
        tolerance: the share of an sd to which Monte Carlo error was held; zero if there is none.
    """

    points: Array
    kept: Array
    weights: Array
    log_integral: float
    log_integral_error: float
    method: str
    tolerance: float

    @abstractmethod
    def marginal(self, quantity: Quantity) -> Distribution:
        """A continuous distribution, not steps at the nodes."""

    @abstractmethod
    def errors(self, values: Array) -> Array:
        """The standard error of `values @ weights`, for each row of values."""

    def roughness(self, values: Array) -> Array:
        """A bound on the error that a grid adds to `values @ weights`, if they are not smooth."""
        return np.zeros(values.shape[:-1])

    @abstractmethod
    def draw(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Independent points from the density, and their kept rows."""

    @abstractmethod
    def at_draws(self, values: Array, points: Array) -> Array:
        """A smooth function at points that `draw` gave, from its values at the nodes."""

    @abstractmethod
    def growing(self) -> Iterator["Nodes"]:
        """Ever larger sets of these nodes, each with weights and errors of its own; at last all.

        Costly work stops at the first set whose errors are small enough.
        """

    @abstractmethod
    def uncovered(self, weights: Array) -> Indices:
        """Of several reweightings (rows) of the nodes, those that the nodes do not resolve."""

    @abstractmethod
    def state(self) -> State:
        """What `place_nodes` needs, as `Simulation.saved`, to give these nodes again."""
