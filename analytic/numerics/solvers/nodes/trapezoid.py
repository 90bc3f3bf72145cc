"""Nodes on a grid, weighed by the trapezoid rule; and the one node of a model that needs none."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices, log_sum_exp
from linzoo.analytic.numerics.posterior.distribution import Distribution
from linzoo.analytic.numerics.posterior.simulation import State
from linzoo.analytic.numerics.solvers.nodes.interpolation import interpolate, interpolation_error
from linzoo.analytic.numerics.solvers.nodes.mesh import STRIDES, Mesh
from linzoo.analytic.numerics.solvers.nodes.rule import Integrand, Nodes, Quantity
from linzoo.analytic.numerics.solvers.nodes.smoothing import from_grid

# A reweighted grid may have this much weight at its edge, and differ by this from its halves. The
# error of its integrals is about the square of that difference.
EDGE_WEIGHT, HALVES_DIFFER = 1e-5, 1e-3
# The envelope over a cell allows for this many nats more than its slopes show, and at most this.
LEAST_RISE, MOST_RISE = 0.05, 5.0
# Draws are interpolated if a second affords fewer points than this, and if the error is under so
# many sds, which is a tenth of the Monte Carlo error of 10,000 draws.
COSTLY, INTERPOLATION_ERROR = 40_000, 1e-3
SAVED = ("origin", "step", "values", "kept")


class GridNodes(Nodes):
    """With no coordinates, the mesh is a single node."""

    tolerance = 0.0

    def __init__(self, integrand: Integrand, mesh: Mesh, past_a_wall: float = 0.0) -> None:
        self._integrand, self._mesh, self._past_a_wall = integrand, mesh, past_a_wall
        self.points, self.kept = mesh.points, mesh.kept
        self.method = "quadrature" if len(mesh.step) else "closed form"
        log_total = float(log_sum_exp(mesh.values))
        weights = np.exp(mesh.values - log_total)
        self.weights = weights / weights.sum()
        self.log_integral = log_total + float(np.log(mesh.step).sum()) + past_a_wall
        self.log_integral_error = 0.0

    @staticmethod
    def restored(integrand: Integrand, state: State) -> "GridNodes":
        """The inverse of `state`."""
        try:
            origin, step, values, kept = (np.asarray(state[name], float) for name in SAVED)
            cells = np.asarray(state["cells"]).astype(np.intp, casting="same_kind")
            past_a_wall = float(state["past_a_wall"])
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"The saved nodes are damaged: {error!r}.") from error
        mesh = Mesh(origin, step, cells, values, kept)
        size, count = len(integrand.start), values.size
        if not (
            origin.shape == step.shape == (size,)
            and cells.shape == (count, size)
            and kept.shape[:-1] == values.shape == (count,)
            and all(np.isfinite(each).all() for each in (origin, step, values, kept, past_a_wall))
            and count > 0
            and (step > 0).all()
            and (np.diff(mesh.keys) > 0).all()
        ):
            raise ValueError("The saved nodes are damaged, or belong to another model.")
        return GridNodes(integrand, mesh, past_a_wall)

    def state(self) -> State:
        """Nothing, if the same grid is soon laid again."""
        if not (self._integrand.reads_rows or self._costly):
            return {}
        arrays = {name: getattr(self._mesh, name) for name in (*SAVED, "cells")}
        return {**arrays, "past_a_wall": self._past_a_wall}

    @property
    def _costly(self) -> bool:
        return self._integrand.affordable(1.0) < COSTLY

    @cached_property
    def smooth(self) -> bool:
        """Whether interpolation between the nodes is as good as evaluation."""
        return interpolation_error(self._integrand, self._mesh, self.weights) < INTERPOLATION_ERROR

    def marginal(self, quantity: Quantity) -> Distribution:
        changes = np.abs(self._mesh.changes(quantity.values))
        largest = np.fmax.reduce(changes, axis=(0, 1), initial=0.0)
        return from_grid(quantity, self.weights, float(np.sqrt(largest**2 @ self.weights)))

    def errors(self, values: Array) -> Array:
        return np.zeros(values.shape[:-1])

    def roughness(self, values: Array) -> Array:
        centred = values - (values @ self.weights)[..., None]
        return np.asarray(self._mesh.disagreement(centred * self.weights).max(axis=-1))

    def draw(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """By rejection, from an envelope that is level over the cell around each node."""
        mesh = self._mesh
        if not len(mesh.step) or not n:
            return mesh.points[np.zeros(n, np.intp)], self.kept[np.zeros(n, np.intp)]
        slopes = np.fmax.reduce(np.abs(mesh.changes(mesh.values)), axis=0, initial=0.0)
        rises = np.minimum(slopes.sum(axis=0) / 2 + LEAST_RISE, MOST_RISE)
        envelope = self.weights * np.exp(rises)
        tries_per_draw = envelope.sum()
        # A grid that must do without its integrand was refined until it was smooth.
        between = self._integrand.reads_rows or (self._costly and self.smooth)
        points, kept, missing = [], [], n
        while missing > 0:
            tries = int(tries_per_draw * (missing + np.sqrt(missing)))
            node = rng.choice(len(envelope), tries, p=envelope / tries_per_draw)
            offsets = rng.uniform(-0.5, 0.5, (tries, len(mesh.step)))
            trials = mesh.points[node] + mesh.step * offsets
            if between:
                values = interpolate(mesh, mesh.values[:, None], node, offsets)[:, 0]
            else:
                values, rows = self._integrand.evaluate(trials)
            accepted = values - mesh.values[node] - rises[node] > -rng.standard_exponential(tries)
            points.append(trials[accepted])
            if between:
                kept.append(interpolate(mesh, mesh.kept, node[accepted], offsets[accepted]))
            else:
                kept.append(rows[accepted])
            missing -= int(accepted.sum())
        return np.concatenate(points)[:n], np.concatenate(kept)[:n]

    def at_draws(self, values: Array, points: Array) -> Array:
        mesh = self._mesh
        places = (points - mesh.origin) / mesh.step
        cells = places.round().astype(np.intp)
        nodes = mesh.find(cells @ STRIDES[: len(mesh.step)])
        return interpolate(mesh, values[:, None], nodes, places - cells)[:, 0]

    def growing(self) -> Iterator[Nodes]:
        yield self

    def uncovered(self, weights: Array) -> Indices:
        if not len(self._mesh.step):
            return np.zeros(0, np.intp)
        at_edge = weights @ (self._mesh.neighbours < 0).any(axis=(0, 1))
        differ = self._mesh.disagreement(weights).max(axis=1)
        return np.flatnonzero(~((at_edge < EDGE_WEIGHT) & (differ < HALVES_DIFFER)))
