"""The ridge prior: every slope is shrunk by one shared penalty.

Model:
    y ~ N(intercept + Xβ, σ²),    β_j ~ N(0, σ²/λ),    σ² ~ InvGamma(a0, b0)

Parameterisation:
    `penalty` is λ. With None, λ^(−1/2) ~ HalfCauchy(scale). With "evidence", λ maximises p(y | λ).

Result:
    Given λ the posterior is conjugate, centred on the ridge estimate, which shrinks an
    eigen-direction of XᵀX with eigenvalue e by e/(e + λ). An unknown λ is integrated out by
    quadrature over log λ, with every node sharing one decomposition of X.

Reference:
    Hoerl and Kennard (1970), Technometrics 12; MacKay (1992), Neural Computation 4.
"""

from functools import partial
from typing import Any, Literal

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.errors import no_best_penalty
from linzoo.analytic.numerics.loo.placing import placer
from linzoo.analytic.numerics.loo.refits import predict, refits
from linzoo.analytic.numerics.loo.shortcut import block_rows, hold_out
from linzoo.analytic.numerics.maths.peaks import highest
from linzoo.analytic.numerics.parallel import thread_map
from linzoo.analytic.numerics.posterior.mixture import Posterior
from linzoo.analytic.numerics.posterior.shared_penalty import Spectral
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.reduction import shrinkage_problem
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.solvers.conjugate import Conjugate
from linzoo.analytic.numerics.solvers.grid import (
    OneScale,
    ScalePrior,
    half_cauchy_log_density,
    knees,
)
from linzoo.analytic.numerics.summary import Summary
from linzoo.analytic.numerics.summary.observations import Observations


def posterior(
    summary: Summary,
    *,
    intercept: bool = True,
    penalty: float | Literal["evidence"] | None = None,
    scale: float = 1.0,
    standardize: bool = True,
    intercept_mean: float = 0.0,
    intercept_precision: float = 0.0,
    a0: float = 0.0,
    b0: float = 0.0,
) -> Posterior:
    least = 0.0 if penalty is None or penalty == "evidence" else penalty
    problem = shrinkage_problem(
        summary, intercept, standardize, intercept_mean, intercept_precision, least
    )
    noise = NoisePrior(a0, b0)
    if penalty is None:
        noise.require_posterior(problem, tail=0.5)
        density = partial(_log_penalty_density, scale=scale)
        prior = ScalePrior("penalty", 1.0, density, -2 * np.log(scale))
        return OneScale(problem, noise, prior, knees(problem, noise))

    noise.require_posterior(problem)
    fixed = best_penalty(problem, noise) if penalty == "evidence" else penalty
    result = Conjugate(problem, noise, fixed, classical_penalty=fixed)
    if penalty == "evidence":
        result.maximised = {"penalty": fixed}
    return result


def _log_penalty_density(log_penalty: Array, scale: float) -> Array:
    return half_cauchy_log_density(-log_penalty, scale)


def best_penalty(problem: Problem, noise: NoisePrior) -> float:
    """The λ with the highest evidence, which must beat both λ → 0 and λ → ∞."""

    def log_evidence(log_penalty: Array) -> Array:
        return Spectral.at(problem, noise, np.exp(log_penalty)).log_likelihood()

    low, high = np.array(knees(problem, noise) or [0.0, 0.0]) + np.array([-20, 20])
    best = highest(log_evidence, low, high)
    at_zero, at_best, at_infinity = log_evidence(np.array([low - 2, best, high + 2]))
    if at_best <= max(at_zero, at_infinity) + 1e-7:
        raise no_best_penalty("zero" if at_zero > at_infinity else "infinity")
    return float(np.exp(best))


def penalty_curve(
    summary: Summary,
    rows: tuple[Array, Array, Array | None, Array | None],
    penalties: Array | None = None,
    **prior: Any,
) -> dict[str, Array]:
    """The criteria for choosing λ, from one decomposition.

    `rows` is (X, y, weights, counts), and the keywords are those of `posterior`.
    """
    problem = posterior(summary, penalty=1.0, **prior).problem
    spectrum, noise = problem.spectrum, NoisePrior(prior.get("a0", 0.0), prior.get("b0", 0.0))
    if spectrum.rank == 0 or noise.shape(problem) <= 0.5:
        raise ValueError("A penalty curve needs a column that varies, and at least three rows.")
    if penalties is None:
        low, high = knees(problem, noise)
        penalties = np.exp(np.linspace(low - 1, high + 5, 100))
    components = Spectral.at(problem, noise, penalties)
    log_density, held_squares, squares = _held_out_totals(components, noise, Observations.of(*rows))
    kept = spectrum.values**2 / (spectrum.values**2 + penalties[:, None])
    effective = kept.sum(axis=1) + problem.intercept
    return {
        "penalty": penalties,
        "log_evidence": components.log_likelihood(),
        "elpd_loo": log_density + summary.log_weight / 2,
        "loo_mse": held_squares / summary.count,
        "gcv": squares * summary.count / (summary.count - effective) ** 2,
        "effective_columns": effective,
    }


def _held_out_totals(components: Spectral, noise: NoisePrior, data: Observations) -> Array:
    """At each λ, sums over the rows: of held-out log densities, squared errors and residuals."""
    place = placer(components.problem, data, np.arange(len(data)))

    def of_block(block: slice) -> tuple[Array, Array]:
        held, counts = hold_out(components, place(block)), data.counts[block]
        trusted = np.where(held.cancelled, 0.0, counts)
        sums = [trusted @ held.log_density, trusted @ held.error**2, counts @ held.residual**2]
        return np.array(sums), held.cancelled

    def solve(problem: Problem) -> Spectral:
        noise.require_posterior(problem)
        return Spectral.at(problem, noise, components.penalty)

    parts = thread_map(of_block, data.blocks(block_rows(components)))
    totals: Array = np.sum([sums for sums, _ in parts], axis=0)
    cancelled = np.flatnonzero(np.concatenate([flags for _, flags in parts]))
    for row, others in refits(components.problem, data, cancelled, solve):
        predicted = predict(others, data, row)
        totals[:2] += data.counts[row] * np.array([predicted.log_density, predicted.error**2])
    return totals
