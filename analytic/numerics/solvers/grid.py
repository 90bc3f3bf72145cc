"""A posterior with one unknown scale, integrated out by quadrature: one component per node."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices
from linzoo.analytic.numerics.errors import NoPosteriorError
from linzoo.analytic.numerics.maths.quadrature import AGREEMENT, LogDensity, integrate
from linzoo.analytic.numerics.parallel import blocks
from linzoo.analytic.numerics.posterior.blurring import rounding_decides
from linzoo.analytic.numerics.posterior.components import Components
from linzoo.analytic.numerics.posterior.marginals import Distribution, Integrated
from linzoo.analytic.numerics.posterior.mixture import Mode, Posterior
from linzoo.analytic.numerics.posterior.shared_penalty import Spectral
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.posterior.tails import Tails
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.standard_form import Problem

# A reweighted grid with more than this at an end no longer covers the mass.
EDGE_WEIGHT = 1e-9
# A wider grid reaches so many nats below the peak.
WIDER_DEPTH = 60.0


@dataclass(frozen=True)
class ScalePrior:
    """A prior on t = log λ, where γ ~ N(0, σ²/λ). The parameter `name` is exp(power · t)."""

    name: str
    power: float
    log_density: LogDensity
    # Where the log density bends.
    knee: float


def knees(problem: Problem, noise: NoisePrior) -> list[float]:
    """The values of log λ between which the likelihood bends."""
    spectrum = problem.spectrum
    if spectrum.rank == 0:
        return []
    low, high = 2 * math.log(spectrum.values.min()), 2 * math.log(spectrum.values.max())
    floor = spectrum.residual + 2 * noise.b0
    tightness = math.log(floor / (problem.total_squares + 2 * noise.b0)) if floor else 0.0
    return [low + tightness - math.log1p(problem.dof), high]


def _variance_factors(problem: Problem) -> list[LogDensity]:
    """The logs of 1/(s² + λ) for the least singular value s, and of λ/(s² + λ) for the greatest.

    No variance grows faster than the first as λ falls, or than the second as λ rises. They can
    grow as fast as the density falls, and then nodes with no mass still add to an sd.
    """
    values = problem.spectrum.values
    if len(values) == 0:
        return []
    low, high = 2 * math.log(values.min()), 2 * math.log(values.max())
    return [lambda t: -np.logaddexp(low, t), lambda t: t - np.logaddexp(high, t)]


@dataclass(frozen=True, eq=False)
class Integrand:
    """The model as a function of t. With `noise` None, λ is σ² itself: γ's prior ignores σ."""

    problem: Problem
    noise: NoisePrior | None
    prior: ScalePrior

    def at(self, nodes: Array) -> Spectral:
        penalty = np.exp(nodes)
        return Spectral.at(self.problem, self.noise or penalty, penalty)

    def log_density(self, nodes: Array) -> Array:
        """log p(y, t)."""
        return np.asarray(self.at(nodes).log_likelihood() + self.prior.log_density(nodes))


class OneScale(Posterior):
    """The penalty λ has a prior. `bends` are values of t at which the likelihood bends."""

    method = "quadrature"

    def __init__(
        self, problem: Problem, noise: NoisePrior | None, prior: ScalePrior, bends: list[float]
    ) -> None:
        # The grid keeps the integrand. Were that this posterior's own method, the two would make
        # a cycle, and hold large arrays alive.
        integrand = Integrand(problem, noise, prior)
        self.at, self.log_density = integrand.at, integrand.log_density
        self._noise, self.prior = noise, prior
        self.knees = min([prior.knee, *bends]), max([prior.knee, *bends])
        spectrum = problem.spectrum
        # The nodes must resolve λ given γ and σ, or the mixture's densities would be lumpy.
        self._max_step = min(0.4, (2 / max(spectrum.rank, 1)) ** 0.5)
        # A direction that the rows do not see has variance σ²/λ, so the grid must average 1/λ too.
        unseen = -1.0 if spectrum.rank < problem.shrunk and noise is not None else 0.0
        powers, factors = (prior.power, 2 * prior.power, unseen), _variance_factors(problem)
        self.grid = integrate(self.log_density, self.knees, self._max_step, powers, factors)
        self.components, self.weights = self.at(self.grid.nodes), self.grid.weights
        self.improper_noise = noise.improper if noise else None
        if noise is None:
            self.tails = Tails(2 * self.grid.right_rate)
        else:
            # When the columns can fit every row, σ² falls with λ and σ²/λ stays bounded.
            bounded = spectrum.residual + noise.b0 == 0
            self.tails = Tails(self.components.df, np.inf if bounded else 2 * self.grid.left_rate)

    def solve_again(self, problem: Problem, simulation: Simulation | None = None) -> "OneScale":
        """It keeps this posterior's knees too, so that it can average densities that peak there."""
        bends = [*self.knees, *knees(problem, self._noise or NoisePrior())]
        if self._noise:
            self._noise.require_rows(problem)
        elif problem.spectrum.residual:
            bends.append(math.log(problem.spectrum.residual / max(problem.dof, 1)))
        result = OneScale(problem, self._noise, self.prior, bends)
        result.improper_noise = self.improper_noise
        return result

    @property
    def blurred(self) -> bool:
        return rounding_decides(self, math.exp(self.grid.nodes[self.weights.argmax()]))

    def uncovered(self, weights: Array) -> Indices:
        at_edge = np.maximum(weights[:, 0], weights[:, -1]) > EDGE_WEIGHT
        return np.flatnonzero(
            at_edge | (np.abs(2 * weights[:, ::2].sum(axis=1) - 1) > 10 * AGREEMENT)
        )

    def wider(self) -> tuple[Components, Array]:
        grid = integrate(self.log_density, self.knees, self._max_step, deepest=WIDER_DEPTH)
        return self.at(grid.nodes), grid.weights

    def log_average(self, log_density: Callable[[Components], Array]) -> float:
        """Integrated afresh, since a point far out draws its density from beyond the grid."""

        def joint(nodes: Array) -> Array:
            components = self.at(nodes)
            prior = self.prior.log_density(nodes)
            return np.asarray(components.log_likelihood() + prior + log_density(components))

        try:
            return (
                integrate(joint, self.knees, self._max_step).log_integral - self.grid.log_integral
            )
        except NoPosteriorError:
            # When σ may be almost zero, the density at a point that fits exactly is infinite.
            return np.inf

    @property
    def log_normaliser(self) -> tuple[float, float]:
        return self.grid.log_integral, 0.0

    @cached_property
    def _scale(self) -> Distribution:
        return Integrated(self.grid, self.prior.power)

    @property
    def hyperparameters(self) -> Mapping[str, Distribution]:
        return {self.prior.name: self._scale} if self._noise else {}

    @cached_property
    def sigma(self) -> Distribution:
        return super().sigma if self._noise else self._scale

    @property
    def mode(self) -> Mode:
        raise ValueError(f"The mode needs a fixed {self.prior.name}. Give it as a number.")

    @cached_property
    def _fine_cdf(self) -> tuple[Array, Array]:
        """Draws come from between the nodes too, through a grid sixteen times finer."""
        nodes = self.grid.nodes
        edges = np.linspace(nodes[0], nodes[-1], 16 * len(nodes))
        middles = (edges[1:] + edges[:-1]) / 2
        cumulative = np.cumsum(np.exp(self.log_density(middles) - self.grid.log_integral))
        return np.append(0.0, cumulative / cumulative[-1]), edges

    def _pick(
        self, n: int, rng: np.random.Generator
    ) -> Iterator[tuple[Components, dict[str, Array]]]:
        for block in blocks(n, 10**6 // self.problem.size):
            t = np.interp(rng.random(block.stop - block.start), *self._fine_cdf)
            yield self.at(t), dict.fromkeys(self.hyperparameters, np.exp(self.prior.power * t))

    def _condition(
        self, coefficients: Array, sigma: Array, given: Mapping[str, Array]
    ) -> tuple[Components, Array]:
        value, power = given[self.prior.name] if self._noise else sigma, self.prior.power
        t = np.log(value) / power
        return self.at(t), self.prior.log_density(t) - np.log(abs(power) * value)


def half_cauchy_log_density(log_square: Array, scale: float) -> Array:
    """The density of log x², for x ~ HalfCauchy(scale). It is symmetric about log scale²."""
    centred = log_square - 2 * math.log(scale)
    density: Array = centred / 2 - np.logaddexp(0.0, centred) - math.log(math.pi)
    return density
