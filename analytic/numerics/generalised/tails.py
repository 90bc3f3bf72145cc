"""Which moments exist, from how the density and each sd behave far out along a coordinate.

If the density falls like exp(−r t) while an sd grows like exp(g t), moments exist below r/g.
"""

from dataclasses import dataclass, replace

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.generalised.components import Triangles
from linzoo.analytic.numerics.generalised.regression import Regression
from linzoo.analytic.numerics.posterior.components import Components
from linzoo.analytic.numerics.posterior.simulation import State
from linzoo.analytic.numerics.posterior.tails import Tails

# Slopes are measured this far beyond a coordinate's modes: as far as rounding allows.
DISTANCES = np.array([1.0, 3.0, 6.0, 12.0])
# An sd that grows more slowly than this is settling to a limit.
SETTLING = 0.2


@dataclass(frozen=True, kw_only=True)
class MeasuredTails(Tails):
    """`far` has two nodes, one unit apart, for each of the coordinates numbered in `along`.

    Attributes:
        rates: how fast the log density falls along each of those.
        reduced: the far nodes' rows from `Regression.reduce`.
    """

    far: Triangles
    along: list[int]
    rates: Array
    reduced: Array

    def of_sds(self, log_sds: Array) -> Array:
        """The tail index of each quantity (rows), from its size at the far nodes (columns)."""
        with np.errstate(invalid="ignore"):
            growth = log_sds[:, 1::2] - log_sds[:, ::2]
        indices = np.divide(
            self.rates, growth, np.full(growth.shape, np.inf), where=growth > SETTLING
        )
        # The true rates are whole numbers or halves, and one of 2.0001 would promise a variance.
        return np.asarray(indices.min(axis=1, initial=np.inf).round(1))

    def of_variances(self, variances: Array) -> Array:
        """The same for t distributions, from their variances in units of σ²."""
        with np.errstate(divide="ignore"):
            log_sds = np.log(variances * self.far.scale_squared) / 2
        return np.asarray(np.minimum(self.of_sds(log_sds), self.far.df))

    def of_coefficients(self, components: Components) -> Array:
        return self.of_variances(self.far.axes(np.arange(self.far.problem.size))[1])

    def of_rows(self, components: Components, pulled: Array, flat_variance: Array) -> Array:
        return self.of_variances(self.far.project(pulled)[1] + flat_variance[:, None])

    def all_alike(self, components: Components) -> bool:
        return not self.along

    def state(self) -> State:
        far = {"far_points": self.far.points, "far_kept": self.reduced}
        return {**far, "far_along": self.along, "far_rates": self.rates}


def measure_tails(regression: Regression) -> MeasuredTails:
    coordinates, saved = regression.coordinates, regression.saved
    if saved and "far_points" in saved:
        along = [int(k) for k in saved["far_along"]]
        return _tails(regression, saved["far_points"], saved["far_kept"], along, saved["far_rates"])
    heavy = [k for k, each in enumerate(coordinates) if each.heavy]
    steps = (DISTANCES[:, None] + [0, 1]).ravel()
    points = np.tile([each.start for each in coordinates], (len(heavy), len(steps), 1))
    for row, k in enumerate(heavy):
        points[row, :, k] = coordinates[k].high + steps
    points = points.reshape(len(heavy) * len(steps), len(coordinates))
    values, reduced = regression.evaluate(points)
    pairs = values.reshape(len(heavy), len(DISTANCES), 2)

    along, rates, chosen = [], [], []
    for row, k in enumerate(heavy):
        computed = np.flatnonzero(np.isfinite(pairs[row]).all(axis=1))
        if len(computed):
            near, further = pairs[row, computed[-1]]
            first = row * len(steps) + 2 * computed[-1]
            along.append(k)
            rates.append(near - further)
            chosen += [first, first + 1]
    return _tails(regression, points[chosen], reduced[chosen], along, np.array(rates))


def _tails(
    regression: Regression, points: Array, reduced: Array, along: list[int], rates: Array
) -> MeasuredTails:
    far = regression.components(points, reduced)
    tails = MeasuredTails(np.inf, far=far, along=along, rates=rates, reduced=reduced)
    return replace(tails, noise=float(tails.of_variances(np.ones((1, len(far))))[0]))
