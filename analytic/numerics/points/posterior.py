"""The posterior as weighted points."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from linzoo.analytic.numerics.arrays import Array, Indices, read_only
from linzoo.analytic.numerics.points.combinations import Cloud, PointCombinations
from linzoo.analytic.numerics.points.components import Points, PointTails
from linzoo.analytic.numerics.points.model import PointModel
from linzoo.analytic.numerics.points.predictive import PointPredictive
from linzoo.analytic.numerics.posterior.blurring import rounding_rivals
from linzoo.analytic.numerics.posterior.combinations import Combinations
from linzoo.analytic.numerics.posterior.components import Components
from linzoo.analytic.numerics.posterior.marginals import Distribution, Point
from linzoo.analytic.numerics.posterior.mixture import Mode
from linzoo.analytic.numerics.posterior.parameters import Parameter, Role, positive_scalar
from linzoo.analytic.numerics.posterior.simulation import Simulation, State
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.solvers.nodes.placing import sample_nodes
from linzoo.analytic.numerics.solvers.nodes.rule import Nodes, Quantity
from linzoo.analytic.numerics.solvers.nodes.sampling.importance import SampledNodes
from linzoo.analytic.numerics.solvers.nodes.sketch import Sketch
from linzoo.analytic.numerics.streams import Stream
from linzoo.analytic.numerics.summary.rows import Covariates


class OverPoints(Cloud):
    """Once the nodes are placed, only the joint density and refits read the rows again."""

    def __init__(self, model: PointModel, simulation: Simulation) -> None:
        self.model, self._simulation, size = model, simulation, model.problem.size
        if simulation.saved:
            nodes = SampledNodes.restored(simulation.saved, size + 1 + len(model.shapes))
            self.tails = PointTails.restored(simulation.saved, size)
        else:
            chart = model.chart(Stream.MODES.generator(simulation.seed))
            nodes = sample_nodes(chart.integrand, simulation)
            nodes.points = chart.points(nodes.points)
            self.tails = model.tails()
        coefficients, scales = np.hsplit(nodes.points, [size])
        self.scales = dict(zip(("sigma", *model.shapes), scales.T.copy(), strict=True))
        self.components = Points.at(model.problem, coefficients.copy(), self.scales["sigma"])
        self.nodes, self.weights, self.tolerance = nodes, nodes.weights, nodes.tolerance
        self.method, self.noise = nodes.method, model.noise
        self.improper_noise = model.improper_noise

    def solve_again(self, problem: Problem, simulation: Simulation | None = None) -> Self:
        seed, tolerance = self._simulation.seed, self._simulation.tolerance
        return type(self)(self.model.on(problem), simulation or Simulation(seed, tolerance))

    @property
    def blurred(self) -> bool:
        sigma = self.scales["sigma"][self.weights.argmax()]
        return rounding_rivals(self.model.normal, sigma**2)

    def state(self) -> State:
        return {**super().state(), **self.nodes.state(), **self.tails.state()}

    @property
    def log_normaliser(self) -> tuple[float, float]:
        return self.nodes.log_integral, self.nodes.log_integral_error

    @property
    def flat_columns(self) -> list[int] | None:
        return self.model.flat_columns

    @property
    def node_work(self) -> float:
        return self.model.work

    def components_at(self, nodes: Nodes | Sketch) -> Points:
        """Of one of the growing sets of nodes. Only a grid is ever sketched."""
        return self.components.take(slice(len(nodes.weights)))

    @property
    def mode(self) -> Mode:
        raise ValueError("This model has no classical penalty, and no mode. Use the summary.")

    def marginal(self, coefficient: int) -> Distribution:
        return self.combinations(np.eye(self.size)[coefficient]).marginal(0)

    def quantiles(self, probabilities: ArrayLike) -> Array:
        return self.combinations(np.eye(self.size)).quantiles(probabilities)

    def combinations(self, matrix: ArrayLike, levels: ArrayLike = ()) -> PointCombinations:
        checked = Combinations.of(self, matrix)
        return PointCombinations(self, checked.matrix, checked.noise)

    def predictive(self, rows: Covariates, noise: bool, levels: ArrayLike = ()) -> PointPredictive:
        return PointPredictive(self, rows.X, rows.variances(noise))

    @cached_property
    def sigma(self) -> Distribution:
        values = self.scales["sigma"]
        if np.ptp(values) == 0:
            return Point(float(values[0]))
        return self.nodes.marginal(Quantity(np.log(values), "positive", self.tails.noise))

    @cached_property
    def _shapes(self) -> dict[str, Distribution]:
        logs = {name: np.log(self.scales[name]) for name in self.model.shapes}
        return {name: self.nodes.marginal(Quantity(x, "positive")) for name, x in logs.items()}

    @property
    def hyperparameters(self) -> Mapping[str, Distribution]:
        return self._shapes

    @property
    def own_parameters(self) -> list[Parameter]:
        return [positive_scalar(name, Role.NOISE, each) for name, each in self._shapes.items()]

    @property
    def summary_mcse(self) -> Array:
        shapes = np.full(len(self.model.shapes), np.inf)
        indices = np.concatenate([self.tail_indices, [self.tails.noise], shapes])
        errors = self.nodes.errors(self.nodes.points.T - self.nodes.points[0, :, None])
        return np.where(indices > 2, errors, np.nan)

    @property
    def mcse(self) -> Array:
        """The Monte Carlo error of each coefficient's mean."""
        return read_only(self.summary_mcse[: self.size])

    def chain_errors(self, rows: Array) -> Array:
        return self.nodes.errors(rows @ (self.components.coefficients - self.centre).T)

    def uncovered(self, weights: Array) -> Indices:
        return self.nodes.uncovered(weights)

    def _pick(
        self, n: int, rng: np.random.Generator
    ) -> Iterator[tuple[Components, dict[str, Array]]]:
        """Copies of a node come together, so that an effective sample size takes note of them."""
        chosen = self.nodes.choose(np.arange(n), rng)
        shapes = {name: self.scales[name][chosen] for name in self.model.shapes}
        yield self.components.take(chosen), shapes

    def logpdf(
        self, coefficients: ArrayLike, sigma: ArrayLike | None = None, **given: ArrayLike
    ) -> Array:
        """The joint log density. No parameter can be integrated out, so each must be given."""
        if sigma is None and isinstance(self.sigma, Point):
            sigma = self.sigma.value
        if sigma is None:
            raise ValueError(f"This model's density needs {' and '.join(self.scales)} as well.")
        return super().logpdf(coefficients, sigma, **given)

    def _condition(
        self, coefficients: Array, sigma: Array, given: Mapping[str, Array]
    ) -> tuple[Components, Array]:
        """Each point is a component, and the joint density is all its own."""
        density = self.model.log_joint(coefficients, {**given, "sigma": sigma})
        return Points.at(self.problem, coefficients, sigma), density
