"""The noise of a row of weight one at each node, and a table of it for use on many rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.points.combinations import Cloud
from linzoo.analytic.numerics.posterior.noise import Noise
from linzoo.analytic.numerics.posterior.parameters import Draws
from linzoo.analytic.numerics.summary.rows import Covariates

# A table has so many cells, evenly spaced in z/(|z| + BEND) for a residual of z scales.
CELLS, BEND = 256, 2.0
# Straight lines between them move a quantile by under 0.002 of its width, if its tail is at least
# the first of these and it lies within so many scales.
LEAST_TAIL, MOST_SCALES = 0.005, 15.0


@dataclass(frozen=True, eq=False)
class NoiseAtNodes:
    """Residuals have a column for each node. The noise is symmetric."""

    noise: Noise
    scales: Draws

    @classmethod
    def of(cls, cloud: Cloud, count: int | None = None) -> Self:
        """At the first so many nodes, or at all."""
        return cls(cloud.noise, {name: values[:count] for name, values in cloud.scales.items()})

    def cdf(self, residuals: Array) -> Array:
        return self.noise.cdf(residuals.T, self.scales, _plain(len(residuals))).T

    def log_density(self, residuals: Array) -> Array:
        return self.noise.log_density(residuals.T, self.scales, _plain(len(residuals))).T

    def exactly(self, residuals: Array) -> tuple[Array, Array]:
        """The distribution function and the density."""
        return self.cdf(residuals), np.exp(self.log_density(residuals))

    def quick(self, rows: int, tail: float, z: float) -> Callable[[Array], tuple[Array, Array]]:
        """`exactly`, or a table if it pays on so many rows, and serves that tail at z scales."""
        if rows < CELLS / 4 or tail < LEAST_TAIL or abs(z) > MOST_SCALES:
            return self.exactly
        units, places = BEND * self.scales["sigma"], np.linspace(-1, 0, CELLS // 2 + 1)[1:]
        lower = np.insert(self.cdf(np.outer(places / (1 + places), units)), 0, 0.0, axis=0)
        table = np.vstack([lower, 1 - lower[-2::-1]]).T
        return partial(_look_up, units, table.ravel(), np.diff(table, append=1.0).ravel())


def _plain(count: int) -> Covariates:
    return Covariates(np.zeros((count, 0)))


def _look_up(units: Array, table: Array, rises: Array, residuals: Array) -> tuple[Array, Array]:
    shrink = np.abs(residuals)
    shrink += units
    np.reciprocal(shrink, out=shrink)
    places = residuals * shrink
    places *= CELLS / 2
    places += CELLS / 2 + (CELLS + 1) * np.arange(len(units))
    cells = places.astype(np.intp)
    rise = rises.take(cells)
    places -= cells
    places *= rise
    places += table.take(cells)
    rise *= shrink
    rise *= shrink
    rise *= units * (CELLS / 2)
    return places, rise
