"""The posterior of a generalised regression: one component for each node."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices, require_room
from linzoo.analytic.numerics.errors import NoPosteriorError
from linzoo.analytic.numerics.generalised.components import Triangles
from linzoo.analytic.numerics.generalised.regression import Regression
from linzoo.analytic.numerics.generalised.tails import MeasuredTails, measure_tails
from linzoo.analytic.numerics.generalised.watching import (
    Watcher,
    conditional_moments,
    learned_tails,
    learned_values,
)
from linzoo.analytic.numerics.parallel import blocks
from linzoo.analytic.numerics.posterior.blurring import rounding_rivals
from linzoo.analytic.numerics.posterior.components import Components
from linzoo.analytic.numerics.posterior.marginals import Distribution, Point
from linzoo.analytic.numerics.posterior.mixture import Mode, Posterior
from linzoo.analytic.numerics.posterior.parameters import Draws, Parameter
from linzoo.analytic.numerics.posterior.simulation import Simulation, State
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.solvers.nodes.mesh import UnresolvedError
from linzoo.analytic.numerics.solvers.nodes.placing import place_nodes
from linzoo.analytic.numerics.solvers.nodes.rule import Integrand, Nodes, Quantity
from linzoo.analytic.numerics.solvers.nodes.sketch import Sketch
from linzoo.analytic.numerics.summary.observations import Observations

# About how many nodes one coordinate takes, and how many several do.
NODES_FOR_ONE, NODES_FOR_MORE = 400, 5000
BLOCK_NUMBERS = 4_000_000
# A known σ is blamed for a failed grid if the residuals are so many times as large.
FAR_TOO_SMALL = 100


class OverNodes(Posterior):
    """θ and σ given a node, averaged over the nodes."""

    components: Triangles
    tails: MeasuredTails

    def __init__(self, regression: Regression, simulation: Simulation) -> None:
        regression = replace(regression, saved=simulation.saved)
        coordinates, size = regression.coordinates, regression.problem.size
        count = NODES_FOR_ONE if len(coordinates) == 1 else NODES_FOR_MORE
        what = f"A matrix of {size:,} coefficients at each node"
        require_room(what, count * size**2, "Make a factor with many levels a group term.")
        self.regression, self._simulation = regression, simulation
        self.tails = measure_tails(regression)
        watcher = Watcher(regression, self.tails)
        integrand = watcher.integrand(self.node_work)
        try:
            self.nodes = nodes = _place(integrand, regression.covariance.tilts, simulation)
        except UnresolvedError:
            _require_room_for_residuals(regression, integrand.start)
            raise
        self.components = watcher.components(nodes.points, nodes.kept)
        self.weights, self.method, self.tolerance = nodes.weights, nodes.method, nodes.tolerance
        noise = regression.sigma
        self.improper_noise = noise.improper if isinstance(noise, NoisePrior) else None

    def solve_again(self, problem: Problem, simulation: Simulation | None = None) -> Self:
        seed, tolerance = self._simulation.seed, self._simulation.tolerance
        return type(self)(self.regression.on(problem), simulation or Simulation(seed, tolerance))

    @property
    def blurred(self) -> bool:
        variance = self.components.scale_squared[self.weights.argmax()]
        return rounding_rivals(self.regression.independent, variance)

    @abstractmethod
    def leverages(self, components: Triangles, data: Observations) -> tuple[Array, Array, Array]:
        """The residual, leverage and noise of some fitted rows, as rows by nodes.

        Given θ and all other rows, row i has variance σ² · noise/w. Its residual is √w times its
        distance from the posterior mean of its centre, whose variance is the leverage times that.
        """

    @abstractmethod
    def made_independent(
        self, data: Observations, rng: np.random.Generator
    ) -> tuple[Observations, Array]:
        """The fitted rows as an ordinary regression, given one posterior draw; and that draw's θ.

        If the model is right, a draw is as good as the truth, so their noise is N(0, σ²/w).
        """

    def state(self) -> State:
        own = {**self.regression.state(), **self.tails.state(), **self.nodes.state()}
        return {**super().state(), **own}

    @property
    def log_normaliser(self) -> tuple[float, float]:
        return self.nodes.log_integral, self.nodes.log_integral_error

    @property
    def flat_columns(self) -> list[int] | None:
        return self.regression.independent.flat_columns

    @property
    def mode(self) -> Mode:
        raise ValueError("This model has no classical penalty, and no mode. Use the summary.")

    @property
    def node_work(self) -> float:
        return self.regression.covariance.work + self.regression.problem.size**3

    def components_at(self, nodes: Nodes | Sketch) -> Triangles:
        if isinstance(nodes, Sketch):
            return self.components.take(nodes.chosen)
        return self.regression.components(nodes.points, nodes.kept)

    def uncovered(self, weights: Array) -> Indices:
        return self.nodes.uncovered(weights)

    @cached_property
    def sigma(self) -> Distribution:
        components = self.components
        if np.isinf(components.df) and not self.regression.sigma_is_coordinate:
            return Point(float(self.regression.sigma))
        log_scale = np.log(components.scale_squared) / 2
        return self.nodes.marginal(Quantity(log_scale, "positive", self.tails.noise, components.df))

    @cached_property
    def own_parameters(self) -> list[Parameter]:
        values = learned_values(self.regression, self.components)
        indices, listed = learned_tails(self.regression, self.tails), []
        for each in self.regression.covariance.learned:
            df = self.components.df if each.times_sigma else np.inf
            marginals = [
                self.nodes.marginal(Quantity(row, each.support, index, df))
                for row, index in zip(values[each.name], indices[each.name].tolist(), strict=True)
            ]
            listed.append(
                Parameter(
                    each.name,
                    each.role,
                    each.labels,
                    marginals.__getitem__,
                    each.dims,
                    each.support,
                )
            )
        return listed

    @property
    def hyperparameters(self) -> Mapping[str, Distribution]:
        return {
            label: each.marginal(k)
            for each in self.own_parameters
            for k, label in enumerate(each.labels)
        }

    @property
    def summary_mcse(self) -> Array:
        means, _, indices = conditional_moments(self.regression, self.tails, self.components)
        return np.where(indices > 2, self.nodes.errors(means), np.nan)

    @property
    def mcse(self) -> Array:
        """The Monte Carlo error of each coefficient's mean."""
        return self.nodes.errors(self.components.means().T)

    def chain_errors(self, rows: Array) -> Array | None:
        return self.nodes.errors(rows @ self.components.means().T) if self.tolerance else None

    def draw(
        self, n: int, rng: np.random.Generator, latent: bool = False, effects: bool = False
    ) -> Draws:
        return self.draw_with_nodes(n, rng)[0]

    def draw_with_nodes(self, n: int, rng: np.random.Generator) -> tuple[dict[str, Array], Array]:
        """Draws, and the coordinates of V in each."""
        draws = dict(super().draw(n, rng))
        points, _ = self.regression.split(draws.pop("node"))
        values = self.regression.covariance.values(points)
        for each in self.regression.covariance.learned:
            drawn = each.bounded(values[each.name])
            if each.times_sigma:
                drawn *= draws["sigma"][:, None]
            draws[each.name] = drawn if each.dims else drawn[:, 0]
        return draws, points

    def _pick(
        self, n: int, rng: np.random.Generator
    ) -> Iterator[tuple[Components, dict[str, Array]]]:
        for block in blocks(n, BLOCK_NUMBERS // self.size**2):
            points, kept = self.nodes.draw(block.stop - block.start, rng)
            yield self.regression.components(points, kept), {"node": points}

    def _condition(
        self, coefficients: Array, sigma: Array, given: Mapping[str, Array]
    ) -> tuple[Components, Array]:
        regression = self.regression
        points, log_prior = regression.covariance.locate(given)
        if regression.sigma_is_coordinate:
            points = np.column_stack([points, np.log(sigma)])
            log_prior = log_prior + regression.log_sigma_prior(np.log(sigma)) - np.log(sigma)
        return regression.at(points), log_prior


def _place(integrand: Integrand, tilts: Array | None, simulation: Simulation) -> Nodes:
    if tilts is not None:
        tilts = np.pad(tilts, [(0, 0), (0, len(integrand.start) - tilts.shape[1])])
        # Those variances may come from where nothing can be computed, though the mass does not.
        with suppress(NoPosteriorError, UnresolvedError):
            return place_nodes(replace(integrand, tilts=tilts), simulation)
    return place_nodes(integrand, simulation)


def _require_room_for_residuals(regression: Regression, point: Array) -> None:
    """Under a known σ that is far too small, the log density is so large that rounding shows."""
    if isinstance(regression.sigma, NoisePrior) or regression.sigma_is_coordinate:
        return
    misfit = regression.misfit(regression.reduce(point[None]))[0]
    sd = np.sqrt(misfit / regression.problem.summary.count)
    if sd > FAR_TOO_SMALL * regression.sigma:
        raise ValueError(
            f"sigma={regression.sigma:g} is too small to compute with: the residuals' sd is about "
            f"{sd:.2g}. Give it in the response's units, or leave it out to learn it."
        ) from None
