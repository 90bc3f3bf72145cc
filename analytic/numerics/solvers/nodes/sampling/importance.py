"""Nodes drawn from a proposal, and weighed by how much more the posterior favours them."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices, log_sum_exp
from linzoo.analytic.numerics.maths import psis
from linzoo.analytic.numerics.posterior.distribution import Distribution
from linzoo.analytic.numerics.posterior.simulation import State
from linzoo.analytic.numerics.solvers.nodes.rule import Nodes, Quantity
from linzoo.analytic.numerics.solvers.nodes.smoothing import from_sample
from linzoo.analytic.numerics.thresholds import MAX_PARETO_K

# Independent scrambles of the points. Their scatter gives each error, good to about a fifth.
SCRAMBLES = 16
# The smallest of the growing sets.
FEWEST = 4 * SCRAMBLES
# Weights that keep this share of their number in effective size have no tail worth fitting.
EVEN = 0.25
# With a smaller effective size than this, there are too few large weights to fit one.
FEWEST_EFFECTIVE = 25


class SampledNodes(Nodes):
    """Node `positions[i]` of the `drawn` came from scramble `positions[i] % SCRAMBLES`.

    Those of no weight are left out. If a surrogate gave the weights, it may have moved a mean by
    `bias` sds, which is counted in every error.
    """

    method = "importance sampling"

    def __init__(
        self,
        points: Array,
        kept: Array,
        log_ratios: Array,
        positions: Indices,
        drawn: int,
        tolerance: float,
        bias: float,
    ) -> None:
        self.points, self.kept, self.tolerance, self.bias = points, kept, tolerance, bias
        self.log_ratios, self.positions, self.drawn = log_ratios, positions, drawn
        log_total = float(log_sum_exp(log_ratios))
        weights = np.exp(log_ratios - log_total)
        self.weights = weights / weights.sum()
        self.log_integral = log_total - float(np.log(drawn))
        by_scramble = np.bincount(positions % SCRAMBLES, self.weights, SCRAMBLES)
        self.log_integral_error = float(np.sqrt(SCRAMBLES * by_scramble.var(ddof=1) + bias**2))

    def first(self, drawn: int, bias: float) -> "SampledNodes":
        """The nodes among the first so many that were drawn."""
        some = slice(np.searchsorted(self.positions, drawn))
        arrays = self.points[some], self.kept[some], self.log_ratios[some], self.positions[some]
        return SampledNodes(*arrays, drawn, self.tolerance, bias)

    @staticmethod
    def restored(state: State, size: int) -> "SampledNodes":
        """The inverse of `state`, for points of so many coordinates."""
        try:
            arrays = [np.asarray(state[name], float) for name in ("points", "kept", "log_ratios")]
            positions = np.asarray(state["positions"]).astype(np.intp, casting="same_kind")
            drawn = int(state["drawn"])
            tolerance, bias = float(state["tolerance"]), float(state["bias"])
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"The saved nodes are damaged: {error!r}.") from error
        (points, kept, log_ratios), count = arrays, positions.size
        if not (
            points.shape == (count, size)
            and kept.shape[:-1] == log_ratios.shape == positions.shape == (count,)
            and all(np.isfinite(array).all() for array in arrays)
            and count > 1
            and (np.diff(positions, prepend=-1, append=drawn) > 0).all()
            and 0 <= bias < tolerance < 1
        ):
            raise ValueError("The saved nodes are damaged, or belong to another model.")
        return SampledNodes(points, kept, log_ratios, positions, drawn, tolerance, bias)

    def state(self) -> State:
        names = ("points", "kept", "log_ratios", "positions", "drawn", "tolerance", "bias")
        return {name: getattr(self, name) for name in names}

    def marginal(self, quantity: Quantity) -> Distribution:
        return from_sample(quantity, self.weights)

    @cached_property
    def _weights_by_scramble(self) -> Array:
        by_scramble = np.zeros((len(self.weights), SCRAMBLES))
        by_scramble[np.arange(len(by_scramble)), self.positions % SCRAMBLES] = self.weights
        return by_scramble

    def errors(self, values: Array) -> Array:
        """The error of a weighted mean is the sum of what each scramble adds, to first order."""
        centred = values - (values @ self.weights)[..., None]
        variances = SCRAMBLES * (centred @ self._weights_by_scramble).var(axis=-1, ddof=1)
        if self.bias:
            variances += self.bias**2 * (centred**2 @ self.weights)
        return np.asarray(np.sqrt(variances))

    def draw(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        chosen = self.choose(rng.permutation(n), rng)
        return self.points[chosen], self.kept[chosen]

    def choose(self, ranks: Indices, rng: np.random.Generator) -> Indices:
        """Nodes at evenly spaced places in the running total of the weights, in the given order."""
        # The points' own order is periodic, and could fall in step with the spacing.
        order = rng.permutation(len(self.weights))
        places = (ranks + rng.random()) / max(len(ranks), 1)
        return order[np.searchsorted(np.cumsum(self.weights[order])[:-1], places)]

    def at_draws(self, values: Array, points: Array) -> Array:
        """Each draw is a node."""
        from scipy.spatial import KDTree

        return np.asarray(values[KDTree(self.points).query(points)[1]])

    def growing(self) -> Iterator[Nodes]:
        """Each set is the start of the next."""
        drawn = FEWEST
        while drawn < self.drawn:
            yield self.first(drawn, self.bias)
            drawn *= 2
        yield self

    def uncovered(self, weights: Array) -> Indices:
        """Those that rest on few nodes, or are uneven and follow a heavy Pareto tail."""
        effective = 1 / np.vecdot(weights, weights)
        poor = ~(effective >= FEWEST_EFFECTIVE)
        uneven = ~poor & (effective < EVEN * self.drawn)
        if uneven.any():
            with np.errstate(divide="ignore"):
                poor[uneven] = psis.smooth(np.log(weights[uneven]))[1] > MAX_PARETO_K
        return np.flatnonzero(poor)
