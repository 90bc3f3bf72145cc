"""A model's values that the twin does not show, such as local scales, and their integral.

Once at most one shared value is fixed too, the others must be independent given the twin's
parameters. Each is then an integral in one dimension, whatever its name or parameterisation.
"""

import math
from functools import cached_property

import numpy as np

from linzoo.analytic.numerics import Array, Indices, Role
from linzoo.checking.density.chart import Chart, NotComparableError, Places
from linzoo.checking.integrals import Logs, log_integrals
from linzoo.mcmc.density import LOG_LIKELIHOOD

# A point that misses its coordinates by this many sds is outside the model's support.
MISSED = 1e-3
# The evaluations that one integral takes, and the Jacobians that Newton's method does.
NODES_PER_INTEGRAL, JACOBIANS = 100, 3
# A log density whose rounding exceeds this is too far out to hold any mass.
MAX_ROUNDING = 1e-2
# Differences within this many roundings of a log density are none.
ROUNDINGS = 100
MAX_SHARED_TRIED = 4


class Spare:
    """`base` is one typical place, at which the model's structure is probed."""

    def __init__(self, chart: Chart, base: Places, rng: np.random.Generator) -> None:
        self.chart, self.density, self.base = chart, chart.density, base
        self.steps = np.zeros(len(self.density.start))
        self.steps[chart.spare] = rng.uniform(0.3, 0.8, len(chart.spare))
        self.tied = chart.is_tied(base.points + self.steps)

    @cached_property
    def variables(self) -> dict[str, Array]:
        """The free variables that hold the spare values, at the base."""
        names = [variable.name for variable in self.density.model.free_RVs]
        owners = np.repeat(names, [math.prod(shape) for shape in self.density.shapes])
        values = self.density.values(self.base.points, names)
        return {name: values[name][0] for name in names if name in owners[self.chart.spare]}

    @cached_property
    def in_likelihood(self) -> bool:
        """Whether they matter to the data even at given values of the twin's parameters."""
        if self.chart.layout.hidden(Role.GROUP_EFFECT):
            # They may be those parameters themselves.
            return False
        moved = self.chart.reach(self.base.coordinates, self.base.points + self.steps)
        points = np.vstack([self.base.points, moved.points])
        before, after = self.density.values(points, [LOG_LIKELIHOOD])[LOG_LIKELIHOOD]
        return not self._is_rounding(after - before, before)

    @property
    def work(self) -> float:
        """Roughly how many numbers one point's integral computes."""
        shared, local = self._structure
        per_node = max([len(self.steps), *(each.size for each in self.density.numbers)])
        if self.tied:
            per_node += JACOBIANS * len(self.chart.sd) * len(self.steps)
        nodes = NODES_PER_INTEGRAL * len(local)
        return per_node * (nodes if shared is None else nodes * NODES_PER_INTEGRAL)

    def log_density(self, places: Places) -> Logs:
        """The model's log density per unit of the coordinates, the spare values integrated out."""
        shared, _ = self._structure
        if shared is None:
            return self._over_local(places)

        def integrand(which: Indices, x: Array) -> Logs:
            return self._over_local(_with_value(places, which, shared, x))

        return log_integrals(integrand, places.points[:, shared])

    def _over_local(self, places: Places) -> Logs:
        """Each local value is integrated with the rest held still, so the rest cancel."""
        _, local = self._structure
        rows = np.repeat(np.arange(len(places.points)), len(local))
        columns = np.tile(local, len(places.points))

        def integrand(which: Indices, x: Array) -> Logs:
            heights = self._heights(_with_value(places, rows[which], columns[which], x))
            return heights, np.zeros(len(x))

        logs, errors = log_integrals(integrand, places.points[rows, columns])
        total, error = (each.reshape(-1, len(local)).sum(axis=1) for each in (logs, errors))
        if len(local) == 1:
            return total, error
        still = self._heights(places)
        rounding = len(local) * self.chart.epsilon * np.abs(still)
        usable = rounding < MAX_ROUNDING
        total = np.where(usable, total - (len(local) - 1) * still, -np.inf)
        return total, np.where(usable, error + rounding, 0.0)

    def _heights(self, places: Places) -> Array:
        """The log density at these coordinates and spare values."""
        if not self.tied:
            return self.density.log_density(places.points) - places.log_jacobian
        reached = self.chart.reach(places.coordinates, places.points)
        hit = np.abs(reached.coordinates - places.coordinates) < MISSED * self.chart.sd
        heights = self.density.log_density(reached.points) - reached.log_jacobian
        return np.where(hit.all(axis=1), heights, -np.inf)

    @cached_property
    def _structure(self) -> tuple[int | None, Indices]:
        """The position of the shared value, if one is needed, and those of the local ones."""
        spare = self.chart.spare
        if self._independent(spare):
            return None, spare
        if self.in_likelihood:
            raise NotComparableError("its likelihood has parameters that the twin lacks")
        # A shared value is declared before those that depend on it, or just after them.
        ends = np.union1d(spare[: MAX_SHARED_TRIED // 2], spare[-MAX_SHARED_TRIED // 2 :])
        for shared in ends.tolist():
            local = spare[spare != shared]
            if self._independent(local):
                return shared, local
        raise NotComparableError(
            f"the twin has no {' or '.join(map(repr, self.variables))}, and they depend on each "
            "other too much to be integrated out"
        )

    def _independent(self, local: Indices) -> bool:
        """Whether moving them all changes the log density by the sum of moving each."""
        singly = np.diag(self.steps)[local]
        moves = np.vstack([np.zeros(len(self.steps)), singly.sum(axis=0), singly])
        base, first = self.base, np.zeros(len(moves), dtype=np.intp)
        places = Places(base.points + moves, base.coordinates[first], base.log_jacobian[first])
        heights = self._heights(places)
        with np.errstate(invalid="ignore"):
            changes = heights[1:] - heights[0]
            return self._is_rounding(changes[0] - changes[1:].sum(), np.abs(heights).sum())

    def _is_rounding(self, difference: float, size: float) -> bool:
        return bool(abs(difference) <= 1e-6 + ROUNDINGS * self.chart.epsilon * abs(size))


def _with_value(places: Places, rows: Indices, columns: Indices | int, values: Array) -> Places:
    """Some of the places, each with one spare value replaced."""
    points = places.points[rows]
    points[np.arange(len(rows)), columns] = values
    return Places(points, places.coordinates[rows], places.log_jacobian[rows])
