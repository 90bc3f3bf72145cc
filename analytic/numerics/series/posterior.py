"""The posterior of a series: that of a generalised regression, and each row's neighbours."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from linzoo.analytic.numerics.arrays import Array, read_only
from linzoo.analytic.numerics.generalised.components import Triangles
from linzoo.analytic.numerics.generalised.posterior import OverNodes
from linzoo.analytic.numerics.generalised.regression import Regression
from linzoo.analytic.numerics.posterior.predictive import Predictive
from linzoo.analytic.numerics.posterior.simulation import Simulation, State
from linzoo.analytic.numerics.series.autocorrelation import Autocorrelation
from linzoo.analytic.numerics.series.decay import Decay, gaps_before
from linzoo.analytic.numerics.series.forecast import Forecast
from linzoo.analytic.numerics.series.neighbours import Neighbours
from linzoo.analytic.numerics.series.noise import SeriesNoise
from linzoo.analytic.numerics.series.steps import in_order
from linzoo.analytic.numerics.summary.observations import Observations
from linzoo.analytic.numerics.summary.rows import Covariates, HeldRows


class InTimeOrder(OverNodes):
    def __init__(self, regression: Regression, simulation: Simulation) -> None:
        if not isinstance(regression.covariance, Autocorrelation):
            raise TypeError("The posterior of a series needs an Autocorrelation.")
        super().__init__(regression, simulation)
        self.autocorrelation = regression.covariance
        self.noise = SeriesNoise(self.autocorrelation.rho)

    def state_after(self, rows: HeldRows) -> State:
        return self.autocorrelation.steps.followed_by(rows).state()

    @cached_property
    def _series(self) -> tuple[Array, Array]:
        if self.problem.summary.rows is None:
            raise ValueError("This needs the rows, which a saved fit lacks. Use fit.with_data().")
        times, X, y = in_order(self.problem.summary.rows)
        return times, np.column_stack([np.ones(len(y)), X, y])

    def _neighbours(self, rows: Covariates) -> Neighbours:
        steps, first = self.autocorrelation.steps, int(not self.problem.intercept)
        times, known = steps.last_time, steps.ends[1:]
        if rows.times is None:
            return Neighbours.none(known[:, first:], len(rows))
        if np.any(rows.times <= steps.last_time):
            times, known = self._series
        return Neighbours.among(known[:, first:], times, rows.times)

    def predictive(self, rows: Covariates, noise: bool, levels: ArrayLike = ()) -> Predictive:
        if not noise:
            return super().predictive(rows, noise)
        if rows.weights is not None and np.any(rows.weights != 1):
            raise ValueError("Each new row is one step in time, and has no weight. Leave them out.")
        return Forecast(
            self,
            read_only(self.problem.rows(rows.X)),
            read_only(np.ones(len(rows))),
            posterior=self,
            covariance=self.autocorrelation,
            neighbours=self._neighbours(rows),
            times=rows.times,
        )

    def leverages(self, components: Triangles, data: Observations) -> tuple[Array, Array, Array]:
        t, matrix = self.autocorrelation.atanh_rho(components.points), self.problem.rows(data.X)
        centre, variance, noise = self._neighbours(data).centres(matrix, components, t)
        return data.y[:, None] - centre, variance / noise, noise

    def made_independent(
        self, data: Observations, rng: np.random.Generator
    ) -> tuple[Observations, Array]:
        """Each row keeps its line and its innovation. One after a gap has less weight."""
        draw, point = self.draw_with_nodes(1, rng)
        (t,), (coefficients,) = self.autocorrelation.atanh_rho(point), self.coefficients(draw)
        decay = Decay.over(gaps_before(data.times, len(data)), t)
        carried = decay.kept * np.roll(data.y - self.line(coefficients, data.X), 1)
        return replace(data, y=data.y - carried, weights=1 / decay.variance), coefficients
