"""The Laplace prior: the Bayesian lasso.

Model:
    y ~ N(intercept + Xβ, σ²),    β_j ~ Laplace(0, σ/λ),    σ² ~ InvGamma(a0, b0)

Parameterisation:
    `penalty` is λ. With None, λ² ~ Gamma(shape, rate). With "evidence", λ maximises p(y | λ).
    With `scale_by_noise=False` and a given λ, β_j ~ Laplace(0, 1/λ).

Result:
    A Laplace variable is normal with an exponential variance. Given those variances the model is
    conjugate, and given β each variance's reciprocal is inverse Gaussian, so Gibbs sampling
    alternates the two. The mode is the lasso. The mean and the draws are not sparse.

Reference:
    Park and Casella (2008), JASA 103; Hans (2009), Biometrika 96, for orthogonal columns;
    Neal (1998), in Learning in Graphical Models, for ordered overrelaxation.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.optimize import brentq

from linzoo.analytic.numerics.arrays import Array, log_sum_exp, row_squares
from linzoo.analytic.numerics.compiling import compiled, inner_loop
from linzoo.analytic.numerics.errors import no_best_penalty
from linzoo.analytic.numerics.maths.peaks import highest
from linzoo.analytic.numerics.posterior.mixture import Mode
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.reduction import shrinkage_problem
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.solvers.gibbs.budget import LOWEST_CAP, Budget
from linzoo.analytic.numerics.solvers.gibbs.posterior import Gibbs
from linzoo.analytic.numerics.solvers.gibbs.scale_mixture import DENSITY, DRAW, UPDATE, ScaleMixture
from linzoo.analytic.numerics.solvers.lasso import lasso
from linzoo.analytic.numerics.solvers.orthogonal.integration import (
    Orthogonal,
    on_orthogonal_columns,
)
from linzoo.analytic.numerics.solvers.orthogonal.laplace_halves import LaplaceSlopes
from linzoo.analytic.numerics.summary import Summary

type Penalty = float | Literal["evidence"] | None

# How many draws each local variance is ranked among.
RIVALS = 5


def posterior(
    summary: Summary,
    *,
    intercept: bool = True,
    penalty: Penalty = None,
    shape: float = 1.0,
    rate: float = 0.01,
    scale_by_noise: bool = True,
    standardize: bool = True,
    intercept_mean: float = 0.0,
    intercept_precision: float = 0.0,
    a0: float = 0.0,
    b0: float = 0.0,
    simulation: Simulation | None = None,
    sampling_free: bool = False,
) -> "LaplacePosterior | Orthogonal":
    """`sampling_free` gives the exact marginals instead, for orthogonal columns."""
    problem = shrinkage_problem(
        summary, intercept, standardize, intercept_mean, intercept_precision
    )
    noise = NoisePrior(a0, b0)
    if penalty == "evidence":
        simulation = _for_two_runs(problem, simulation or Simulation())
        fixed: float | None = best_penalty(problem, noise, simulation)
    else:
        fixed = penalty
    prior = _prior(fixed, shape, rate, scale_by_noise)
    if sampling_free:
        return on_orthogonal_columns(problem, noise, prior, LaplaceSlopes)
    result = LaplacePosterior.run(problem, noise, prior, simulation)
    if penalty == "evidence" and fixed is not None:
        result.maximised = {"penalty": fixed}
    return result


@inner_loop
def _given_size(size: float, rng: np.random.Generator) -> float:
    """1/local ~ InverseGaussian(1/|u|, 1), arranged so that u near zero does not cancel."""
    chi = rng.standard_normal() ** 2
    root = size + chi / 2 + math.sqrt(chi * (chi / 4 + size))
    return root if rng.random() * (root + size) <= root else size**2 / root


@compiled(UPDATE)
def _update(squares: Array, local: Array, parameters: Array, rng: np.random.Generator) -> None:
    """Rank each local among some fresh draws, and take the one of the opposite rank.

    A high value then tends to follow a low one, and their errors cancel (Neal 1998).
    """
    ranked, sizes = np.empty((1 + RIVALS, len(local))), np.empty(len(local))
    for j in range(len(local)):
        ranked[0, j], sizes[j] = local[j], math.sqrt(squares[j])
    for k in range(1, 1 + RIVALS):
        for j in range(len(local)):
            ranked[k, j] = _given_size(sizes[j], rng)
        # An insertion sort of every column at once.
        for i in range(k, 0, -1):
            for j in range(len(local)):
                a, b = ranked[i - 1, j], ranked[i, j]
                ranked[i - 1, j], ranked[i, j] = min(a, b), max(a, b)
    for j in range(len(local)):
        rank = 0
        for k in range(RIVALS):
            rank += ranked[k, j] < local[j]
        local[j] = ranked[RIVALS - rank, j]


@compiled(DRAW)
def _draw(parameters: Array, rng: np.random.Generator) -> float:
    return 2 * rng.standard_exponential()


@compiled(DENSITY)
def _local_density(log_local: float, parameters: Array) -> float:
    """local ~ Exponential(rate 1/2)."""
    return log_local - math.exp(log_local) / 2 - math.log(2)


@compiled(DENSITY)
def _shared_density(log_shared: float, parameters: Array) -> float:
    """1/shared = λ² ~ Gamma(shape, rate), whose log constant is the last parameter."""
    return float(parameters[2] - parameters[0] * log_shared - parameters[1] * math.exp(-log_shared))


def _coefficient_density(u: Array) -> Array:
    return -np.abs(u) - math.log(2)


def _prior(penalty: float | None, shape: float, rate: float, scale_by_noise: bool) -> ScaleMixture:
    return ScaleMixture(
        _update,
        _draw,
        _local_density,
        _shared_density,
        coefficient_density=_coefficient_density,
        parameters=np.array([shape, rate, shape * math.log(rate) - math.lgamma(shape)]),
        name="penalty",
        power=-0.5,
        shared_tail=shape if penalty is None else np.inf,
        local_tail=np.inf,
        typical_log_shared=math.log(rate / shape),
        fixed=None if penalty is None else penalty**-2.0,
        scale_by_noise=scale_by_noise,
    )


def _for_two_runs(problem: Problem, simulation: Simulation) -> Simulation:
    """With half of the default cap, since one run finds λ and another uses it."""
    cap = Budget.of(problem, _prior(None, 1.0, 1.0, True)).default_cap
    return replace(simulation, max_sweeps=simulation.max_sweeps or max(cap // 2, LOWEST_CAP))


def best_penalty(problem: Problem, noise: NoisePrior, simulation: Simulation | None) -> float:
    """The λ with the highest evidence.

    Under a very vague prior on λ, the posterior of λ over that prior is proportional to the
    evidence. Given the variances λ² is gamma, so the curve is an average of gamma densities.
    """
    if problem.spectrum.rank == 0:
        raise no_best_penalty("infinity")
    noise.require_posterior(problem)
    shape, rate = 0.1, 1e-3 / problem.spectrum.values.max() ** 2
    if problem.spectrum.residual + noise.b0 == 0 and problem.dof > problem.spectrum.rank:
        raise no_best_penalty("zero")
    settings = simulation or Simulation()
    pilot = replace(settings, saved=None, min_sweeps=20_000)
    scales = Gibbs.run(problem, noise, _prior(None, shape, rate, True), pilot)
    totals = scales.kept.prior_variances().sum(axis=1) / 2
    size = problem.shrunk

    def log_evidence(log_square: Array) -> Array:
        terms = (shape + size) * np.log(rate + totals) - np.exp(log_square)[:, None] * totals
        return np.asarray(size * log_square + log_sum_exp(terms))

    low, high = np.quantile(-scales.kept.log_shared, [0.02, 0.98])
    best = highest(log_evidence, low, high)
    at_low, at_best, at_high = log_evidence(np.array([low, best, high]))
    # Smaller differences than this are within the curve's Monte Carlo error.
    if at_best < max(at_low, at_high) + 0.25:
        raise no_best_penalty("zero" if at_low > at_high else "infinity")
    return math.exp(best / 2)


class LaplacePosterior(Gibbs):
    @cached_property
    def mode(self) -> Mode:
        """The lasso. Its penalty α multiplies ‖γ‖₁ beside the plain sum of squares."""
        problem, prior, spectrum = self.problem, self.prior, self.problem.spectrum
        if prior.fixed is None:
            raise ValueError("The mode needs a fixed penalty. Give it as a number.")
        penalty, scaled = prior.fixed**-0.5, prior.scale_by_noise
        power = 2 * self.noise_prior.shape(problem) + 2 + problem.flat_root.shape[1]
        if scaled:
            power += problem.shrunk

        def profile(log_sigma: float) -> tuple[float, float, Array, float]:
            """The log joint density at the best γ for this σ, its slope, that γ, and α."""
            sigma = math.exp(log_sigma)
            classical = 2 * penalty * (sigma if scaled else sigma**2)
            shrunk = lasso(spectrum, classical)
            left = row_squares(spectrum.target - spectrum.values * (spectrum.vectors @ shrunk))
            squares = (2 * self.noise_prior.b0 + spectrum.residual + float(left)) / sigma**2
            cost = classical * np.abs(shrunk).sum() / (2 * sigma**2)
            height = -power * log_sigma - squares / 2 - cost
            slope = squares + cost - power if scaled else squares - power
            return height, slope, shrunk, classical

        # Scaled by σ there is one mode. Unscaled there can be two, so every one is found.
        high = math.log((2 * self.noise_prior.b0 + problem.total_squares) / power) / 2 + 1
        floor = (2 * self.noise_prior.b0 + spectrum.residual) / power
        low = math.log(floor) / 2 - 1 if floor else high - 25
        nodes = np.linspace(low, high, 2 if scaled else 50)
        slopes = np.array([profile(node)[1] for node in nodes])
        peaks = [
            profile(brentq(lambda t: profile(t)[1], nodes[k], nodes[k + 1], xtol=1e-13))
            for k in np.flatnonzero((slopes[:-1] > 0) & (slopes[1:] <= 0))
        ]
        _, _, shrunk, classical = max(peaks, key=lambda peak: peak[0])
        return Mode(problem.base + problem.lift.push(shrunk), classical)
