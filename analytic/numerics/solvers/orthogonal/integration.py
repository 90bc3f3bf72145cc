"""Scale mixtures without sampling, for one predictor or orthogonal columns.

Given σ and the shared scale, the slopes are then independent, each a one-dimensional integral.
What remains is a two-dimensional integral, done by the trapezoid rule.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from linzoo.analytic.numerics.arrays import Array, row_squares
from linzoo.analytic.numerics.maths.quadrature import AGREEMENT, DEPTH
from linzoo.analytic.numerics.posterior.marginals import Distribution, StudentMixture
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.solvers.gibbs.scale_mixture import ScaleMixture

MAX_NODES = 1025


class Slopes(Protocol):
    """The slopes on a grid of log σ² (rows) by log shared (columns).

    Slope j's least-squares estimate is estimates[j], with variance σ²/lengths[j]².
    """

    def log_likelihood(self, j: int) -> Array:
        """log E[exp(−lengths[j]² (γ_j − estimates[j])² / 2σ²)] under γ_j's prior."""

    def marginal(self, j: int, weights: Array, unit: float, tail_index: float) -> Distribution:
        """The posterior of unit · γ_j, given the posterior weight of each node."""


type SlopesOnGrid = Callable[[ScaleMixture, Array, Array, Array, Array], Slopes]


@dataclass(frozen=True, eq=False)
class Orthogonal:
    """The marginal posterior of each slope, in the data's units, and the exact evidence."""

    marginals: tuple[Distribution, ...]
    log_evidence: float

    @property
    def mean(self) -> Array:
        return np.array([marginal.mean() for marginal in self.marginals])

    @property
    def sd(self) -> Array:
        return np.array([marginal.std() for marginal in self.marginals])

    def quantiles(self, probabilities: Array | list[float]) -> Array:
        """One row per slope and one column per probability."""
        return np.array([marginal.ppf(probabilities) for marginal in self.marginals])


class MixedSlopes:
    """Any scale mixture, by quadrature over the log of each slope's variance ratio v."""

    def __init__(
        self,
        prior: ScaleMixture,
        lengths: Array,
        estimates: Array,
        log_noise: Array,
        log_shared: Array,
    ) -> None:
        self.lengths, self.estimates, self.noise = lengths, estimates, np.exp(log_noise)[:, None]
        # The step must resolve the local prior, which is narrow when the scales nearly pool.
        bend = -np.diff(prior.log_local(np.array([-1e-2, 0.0, 1e-2])), 2)[0] / 1e-4
        step = min(0.4, 0.7 / np.sqrt(bend))
        largest = np.log(np.max(estimates**2 / self.noise[0] + lengths**-2.0))
        nodes = np.arange(log_shared[0] - 2 * DEPTH, max(log_shared[-1], largest) + 2 * DEPTH, step)
        self.ratio = np.exp(nodes)
        self.prior = step * np.exp(prior.log_local(nodes[:, None] - log_shared))

    def _likelihood(self, j: int) -> Array:
        inflation = 1 + self.lengths[j] ** 2 * self.ratio
        signal = (self.lengths[j] * self.estimates[j]) ** 2 / (2 * self.noise)
        likelihood: Array = np.exp(-signal / inflation) / np.sqrt(inflation)
        return likelihood

    def log_likelihood(self, j: int) -> Array:
        return np.log(np.maximum(self._likelihood(j) @ self.prior, 1e-300))

    def marginal(self, j: int, weights: Array, unit: float, tail_index: float) -> Distribution:
        mass = self._likelihood(j) * (weights / np.exp(self.log_likelihood(j)) @ self.prior.T)
        variance = 1 / (self.lengths[j] ** 2 + 1 / self.ratio)
        loc = np.broadcast_to(variance * self.lengths[j] ** 2 * self.estimates[j], mass.shape)
        kept = mass > 1e-16
        scale = np.sqrt(self.noise * variance)
        return StudentMixture(unit * loc[kept], unit * scale[kept], mass[kept], np.inf, tail_index)


def on_orthogonal_columns(
    problem: Problem, noise: NoisePrior, prior: ScaleMixture, slopes_on: SlopesOnGrid = MixedSlopes
) -> Orthogonal:
    lengths = _orthogonal_lengths(problem)
    prior.require_posterior(problem, noise)
    estimates = problem.target @ problem.design / lengths**2
    residual, shape = problem.spectrum.residual, noise.shape(problem)

    def on_grid(log_noise: Array, log_shared: Array) -> tuple[Slopes, Array]:
        slopes = slopes_on(prior, lengths, estimates, log_noise, log_shared)
        of_noise = noise.log_density(log_noise) + problem.log_constant
        of_noise -= (problem.dof * log_noise + residual * np.exp(-log_noise)) / 2
        values = of_noise[:, None] + sum(slopes.log_likelihood(j) for j in range(len(lengths)))
        return slopes, values + prior.log_shared(log_shared) if prior.learned else values

    total, floor = (
        np.log((noise.b0 + x / 2) / shape + 1e-300) for x in (problem.total_squares, residual)
    )
    log_noise = np.linspace(max(floor, total - 70) - 6, total + 3 + 2 * DEPTH / shape, 65)
    if prior.fixed is None:
        # The density bends at the prior's peak, where each column comes into view, and where
        # the largest estimate is no longer shrunk.
        bends = np.append(-2 * np.log(lengths), prior.typical_log_shared)
        unshrunk = np.log((estimates**2).max() + 1e-300) - log_noise[0]
        low, high = bends.min(), max(bends.max(), unshrunk)
        log_shared = np.linspace(low - 2.5 * DEPTH, high + 2.5 * DEPTH, 129)
    else:
        log_shared = np.log([prior.fixed])

    # Zoom in on the mass, then halve each step until the rule agrees with its even nodes.
    while max(len(log_noise), len(log_shared)) <= MAX_NODES:
        slopes, values = on_grid(log_noise, log_shared)
        weights = np.exp(values - values.max())
        finer = _improve(log_noise, weights.sum(axis=1)), _improve(log_shared, weights.sum(axis=0))
        if finer[0] is log_noise and finer[1] is log_shared:
            area = np.prod([axis[1] - axis[0] for axis in finer if len(axis) > 1])
            tail_index = 2 * shape if prior.scale_by_noise else np.inf
            marginals = tuple(
                slopes.marginal(j, weights / weights.sum(), unit, tail_index)
                for j, unit in enumerate(problem.lift.scale)
            )
            return Orthogonal(marginals, float(values.max() + np.log(weights.sum() * area)))
        log_noise, log_shared = finer
    raise ValueError("Quadrature did not converge on this posterior. Use the Gibbs twin.")


def _improve(nodes: Array, mass: Array) -> Array:
    """The same nodes if they will do, else better ones."""
    if len(nodes) == 1:
        return nodes
    kept = np.flatnonzero(mass > np.exp(-DEPTH) * mass.max())
    first, last = max(kept[0] - 2, 0), min(kept[-1] + 2, len(nodes) - 1)
    if last - first < 0.6 * len(nodes):
        return np.linspace(nodes[first], nodes[last], len(nodes))
    if nodes[1] - nodes[0] > 0.6 or abs(2 * mass[::2].sum() / mass.sum() - 1) > 10 * AGREEMENT:
        return np.linspace(nodes[first], nodes[last], 2 * len(nodes) - 1)
    return nodes


def _orthogonal_lengths(problem: Problem) -> Array:
    lengths = np.sqrt(row_squares(problem.design.T))
    if not (0 < problem.shrunk == problem.spectrum.rank):
        raise ValueError("The sampling-free solution needs columns that are orthogonal and vary.")
    unit = problem.design / lengths
    overlap = np.abs(unit.T @ unit - np.eye(len(lengths)))
    if overlap.max() > 1e-8:
        first, second = (
            problem.summary.name(int(j)) for j in divmod(overlap.argmax(), len(lengths))
        )
        raise ValueError(
            f"The sampling-free solution needs orthogonal columns, but {first!r} and {second!r} "
            f"have a correlation of size {overlap.max():.2g}."
        )
    return lengths
