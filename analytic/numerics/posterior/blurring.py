"""Columns can so nearly depend on each other that rounding decides the fit.

Raw powers of a year are such columns. A penalty hides their rounding only if it is not too small
beside their lengths. Here `penalty` is λ in the prior γ ~ N(0, σ²/λ).
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from linzoo.analytic.numerics.arrays import EPSILON, Array
from linzoo.analytic.numerics.errors import NoPosteriorError
from linzoo.analytic.numerics.posterior.mixture import Posterior
from linzoo.analytic.numerics.problem.spectrum import RESOLVED
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.summary import Summary
from linzoo.analytic.numerics.summary.triangles import triangular

# The most that rounding may move a mean, in its sds, or the log of an sd or of the evidence.
MOST_MOVEMENT = 0.03
# One jitter may happen to move little.
JITTERS = 3
# A direction that is all rounding fits noise, which never moves a mean by so many sds.
BEYOND_NOISE = 6.0
# Bounds on rounding are about thirty times the truth, so at this share a mean moves by 1% of an sd.
RIVAL = 0.3
# A line swamps the fitted one if it carries so many times the rounding.
SWAMPS = 10.0

BLURRED = (
    "Some columns so nearly depend on each other, or are so large for their prior, that rounding "
    "can decide the fit. Centre and scale a column before taking its powers, drop a column that "
    "repeats others, or put large columns in larger units."
)


def rounding_rivals(problem: Problem, penalty: float) -> bool:
    """Whether, in some direction, the bound on rounding rivals both the rows and the prior.

    It is the test for a solver that takes every direction as it comes, rounding and all.
    """
    errors, identity = problem.column_errors, np.eye(problem.shrunk)
    if np.sum(errors) <= RIVAL * penalty**0.5:
        return False
    triangle = np.linalg.qr(np.vstack([problem.design, penalty**0.5 * identity]), mode="r")
    directions = solve_triangular(triangle, identity)
    return not np.all(errors @ np.abs(directions) <= RIVAL)


def rounding_decides(posterior: Posterior, penalty: float) -> bool:
    """Whether a solver that drops the directions which may be rounding went wrong.

    Dropping one is right if a column is a total of others, so no bound can tell. The test is to
    solve again.
    """
    problem = posterior.problem
    if not posterior.components.scale_squared.all():
        return False
    if _prior_mean_swamps(posterior):
        return True
    try:
        if problem.spectrum.rank < min(problem.unscaled.shape):
            if _drops_an_effect(posterior):
                return True
            if _fades(problem) and rounding_rivals(problem, penalty):
                return True
        return _within_reach(problem, penalty) and _moves_with_jitter(posterior)
    except NoPosteriorError:
        return True


def _prior_mean_swamps(posterior: Posterior) -> bool:
    """The fit starts from the prior mean's line, whose rounding must not hide the noise."""
    problem = posterior.problem
    at_start = problem.rounding_at(problem.base)
    if at_start <= RIVAL * posterior.noise_variance**0.5:
        return False
    return bool(at_start > SWAMPS * problem.rounding_at(posterior.centre))


def _drops_an_effect(posterior: Posterior) -> bool:
    """Whether y follows a direction that was dropped as the rounding of columns far from zero."""
    as_stored = posterior.problem.as_stored()
    if as_stored is None:
        return False
    other = posterior.solve_again(as_stored)
    gain = other.log_normaliser[0] - posterior.log_normaliser[0]
    return gain > MOST_MOVEMENT or _distance(other, posterior) > BEYOND_NOISE


def _fades(problem: Problem) -> bool:
    """Whether the directions weaken by steps, as those of powers do, so the dropped ones are real.

    Where a column is a total of others, those that are kept stand well clear of rounding.
    """
    spectrum, errors = problem.spectrum, problem.column_errors
    weak = spectrum.take(spectrum.values < RESOLVED * np.linalg.norm(errors))
    return bool(weak.rank and np.any(weak.values < RESOLVED * np.abs(weak.vectors) @ errors))


def _within_reach(problem: Problem, penalty: float) -> bool:
    """A quick bound, which clears nearly every fit."""
    spectrum = problem.spectrum
    weakest = spectrum.values.min(initial=np.inf) if spectrum.rank == problem.shrunk else 0.0
    return bool(problem.column_errors.sum() > MOST_MOVEMENT * np.hypot(weakest, penalty**0.5))


def _moves_with_jitter(posterior: Posterior) -> bool:
    # A fixed seed, so that the same rows always get the same answer.
    problem, rng = posterior.problem, np.random.default_rng(0)
    others = (problem.on(_jittered(problem.summary, rng)) for _ in range(JITTERS))
    return not all(_agree(posterior, posterior.solve_again(other)) for other in others)


def _jittered(summary: Summary, rng: np.random.Generator) -> Summary:
    """With as much error again as rounding has left in the columns of X."""
    factor, mean = summary.factor.copy(), summary.mean.copy()
    each = EPSILON * summary.lengths[:-1] / np.sqrt(max(len(factor), 1))
    factor[:, :-1] += each * rng.standard_normal(factor[:, :-1].shape)
    mean[:-1] += EPSILON * mean[:-1] * rng.uniform(-1, 1, summary.columns)
    return replace(summary, factor=triangular(factor), mean=mean)


def _agree(one: Posterior, other: Posterior) -> bool:
    widening = np.abs(np.log(_spreads(one) / _spreads(other))).max()
    return bool(widening <= MOST_MOVEMENT and _distance(one, other) <= MOST_MOVEMENT)


def _distance(one: Posterior, other: Posterior) -> float:
    """The largest gap between two means, in the first posterior's sds, past their last digit."""
    gaps = np.abs(one.centre - other.centre) - 10 * EPSILON * np.abs(one.centre)
    return float(np.max(gaps / _spreads(one)))


def _spreads(posterior: Posterior) -> Array:
    return np.sqrt(posterior.mixture_variances)
