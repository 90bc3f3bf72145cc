"""Nodes on a grid, weighed by the trapezoid rule; and the one node of a model that needs none."""

from collections.abc import Iterator

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices, log_sum_exp
from linzoo.analytic.numerics.posterior.distribution import Distribution
from linzoo.analytic.numerics.posterior.simulation import State
from linzoo.analytic.numerics.solvers.nodes.mesh import Mesh
from linzoo.analytic.numerics.solvers.nodes.rule import Integrand, Nodes, Quantity
from linzoo.analytic.numerics.solvers.nodes.smoothing import from_grid

# A reweighted grid may have this much weight at its edge, and differ by this from its halves. The
# error of its integrals is about the square of that difference.
EDGE_WEIGHT, HALVES_DIFFER = 1e-5, 1e-3
# The envelope over a cell allows for this many nats more than its slopes show, and at most this.
LEAST_RISE, MOST_RISE = 0.05, 5.0


class GridNodes(Nodes):
    """With no coordinates, the mesh is a single node."""

    tolerance = 0.0

    def __init__(self, integrand: Integrand, mesh: Mesh, past_a_wall: float = 0.0) -> None:
        self._evaluate, self._mesh = integrand.evaluate, mesh
        self.points, self.kept = mesh.points, mesh.kept
        self.method = "quadrature" if len(mesh.step) else "closed form"
        log_total = float(log_sum_exp(mesh.values))
        weights = np.exp(mesh.values - log_total)
        self.weights = weights / weights.sum()
        self.log_integral = log_total + float(np.log(mesh.step).sum()) + past_a_wall
        self.log_integral_error = 0.0

    def marginal(self, quantity: Quantity) -> Distribution:
        changes = np.abs(self._mesh.changes(quantity.values))
        largest = np.fmax.reduce(changes, axis=(0, 1), initial=0.0)
        return from_grid(quantity, self.weights, float(np.sqrt(largest**2 @ self.weights)))

    def errors(self, values: Array) -> Array:
        return np.zeros(values.shape[:-1])

    def draw(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """By rejection, from an envelope that is level over the cell around each node."""
        mesh = self._mesh
        if not len(mesh.step) or not n:
            return self.points[np.zeros(n, np.intp)], self.kept[np.zeros(n, np.intp)]
        slopes = np.fmax.reduce(np.abs(mesh.changes(mesh.values)), axis=0, initial=0.0)
        rises = np.minimum(slopes.sum(axis=0) / 2 + LEAST_RISE, MOST_RISE)
        envelope = self.weights * np.exp(rises)
        tries_per_draw = envelope.sum()
        points, kept, missing = [], [], n
        while missing > 0:
            tries = int(tries_per_draw * (missing + np.sqrt(missing)))
            node = rng.choice(len(envelope), tries, p=envelope / tries_per_draw)
            trials = self.points[node] + mesh.step * rng.uniform(-0.5, 0.5, (tries, len(mesh.step)))
            values, rows = self._evaluate(trials)
            accepted = values - mesh.values[node] - rises[node] > -rng.standard_exponential(tries)
            points.append(trials[accepted])
            kept.append(rows[accepted])
            missing -= int(accepted.sum())
        return np.concatenate(points)[:n], np.concatenate(kept)[:n]

    def growing(self) -> Iterator[Nodes]:
        yield self

    def uncovered(self, weights: Array) -> Indices:
        if not len(self._mesh.step):
            return np.zeros(0, np.intp)
        at_edge = weights @ (self._mesh.neighbours < 0).any(axis=(0, 1))
        differ = self._mesh.disagreement(weights).max(axis=1)
        return np.flatnonzero(~((at_edge < EDGE_WEIGHT) & (differ < HALVES_DIFFER)))

    def state(self) -> State:
        """Nothing, since the same grid is laid every time."""
        return {}
