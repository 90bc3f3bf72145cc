"""The posterior under changing spread: that of a generalised regression, and each row's noise."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from linzoo.analytic.numerics.arrays import Array, read_only
from linzoo.analytic.numerics.generalised.components import Triangles
from linzoo.analytic.numerics.generalised.posterior import OverNodes
from linzoo.analytic.numerics.generalised.regression import Regression
from linzoo.analytic.numerics.posterior.noise import Noise
from linzoo.analytic.numerics.posterior.parameters import Draws
from linzoo.analytic.numerics.posterior.simulation import Simulation, State
from linzoo.analytic.numerics.solvers.nodes.rule import Nodes
from linzoo.analytic.numerics.spread.prediction import WithOwnSpread
from linzoo.analytic.numerics.spread.reach import TailsInReach
from linzoo.analytic.numerics.spread.variances import RowVariances
from linzoo.analytic.numerics.summary.observations import Observations
from linzoo.analytic.numerics.summary.rows import Covariates


class WithSpread(OverNodes):
    tails: TailsInReach
    noise: "SpreadNoise"

    def __init__(self, regression: Regression, simulation: Simulation) -> None:
        super().__init__(regression, simulation)
        self.tails = TailsInReach(**vars(self.tails), nodes=self.nodes, components=self.components)
        self.noise = SpreadNoise(self.regression, self.variances_of_rows, self.nodes)

    @property
    def variances_of_rows(self) -> RowVariances:
        covariance = self.regression.covariance
        if not isinstance(covariance, RowVariances):
            raise TypeError("A posterior of changing spread needs RowVariances.")
        return covariance

    def state(self) -> State:
        return {**super().state(), "log_average_variance": self.noise.log_average}

    def predictive(self, rows: Covariates, noise: bool, levels: ArrayLike = ()) -> WithOwnSpread:
        variances = self.variances_of_rows
        # A mean does not depend on the spread columns, which may then be missing.
        spread = np.broadcast_to(variances.scaling.centre, (len(rows), len(variances.scaling.sd)))
        if noise:
            spread = variances.scaling.columns(rows)
        return WithOwnSpread(
            self,
            read_only(self.problem.rows(rows.X)),
            read_only(rows.variances(noise)),
            posterior=self,
            variances=variances,
            tails=self.tails,
            spread=read_only(spread),
        )

    def _variances(self, rows: Covariates, points: Array) -> Array:
        variances = self.variances_of_rows
        return variances.of_rows(variances.scaling.columns(rows), points)

    def leverages(self, components: Triangles, data: Observations) -> tuple[Array, Array, Array]:
        points, _ = self.regression.split(components.points)
        noise = self._variances(data, points)
        residual, leverage = components.project(self.problem.rows(data.X))
        np.subtract(data.y[:, None], residual, out=residual)
        residual *= np.sqrt(data.weights)[:, None]
        leverage *= data.weights[:, None]
        leverage /= noise
        return residual, leverage, noise

    def made_independent(
        self, data: Observations, rng: np.random.Generator
    ) -> tuple[Observations, Array]:
        draw, point = self.draw_with_nodes(1, rng)
        variances = self._variances(data, point)[:, 0]
        return replace(data, weights=data.weights / variances), self.coefficients(draw)[0]


@dataclass(frozen=True, eq=False)
class SpreadNoise(Noise):
    """Row i's noise is normal, with the sd σ exp((spread[i] − centre) @ log_sd)/√weights[i]."""

    regression: Regression
    variances: RowVariances
    nodes: Nodes

    @cached_property
    def log_average(self) -> Array:
        """Of the fitted rows' variances, in units of σ², at each node."""
        if saved := self.regression.saved:
            return np.asarray(saved["log_average_variance"].reshape(self.nodes.weights.shape))
        return self.variances.log_average(self.regression.split(self.nodes.points)[0])

    def scale(self, draws: Draws, rows: Covariates) -> Array:
        scaling = self.variances.scaling
        gaps = scaling.columns(rows) - scaling.centre
        return np.asarray(super().scale(draws, rows) * np.exp(draws["log_sd"] @ gaps.T))

    def variance(self, draws: Draws) -> Array:
        """The mean over the fitted rows. A saved fit knows it only at the nodes."""
        sigma, (points, _) = draws["sigma"], self.variances.locate(draws)
        if self.regression.sigma_is_coordinate:
            points = np.column_stack([points, np.log(sigma.ravel())])
        logs = self.nodes.at_draws(self.log_average, points)
        return np.asarray(sigma**2 * np.exp(logs.reshape(sigma.shape)))
