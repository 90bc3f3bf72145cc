"""Leave-one-out prediction without refits.

Each component gives a row's held-out density exactly, and is reweighted by its reciprocal.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from linzoo.analytic.numerics.arrays import Array, log_sum_exp
from linzoo.analytic.numerics.errors import NoPosteriorError
from linzoo.analytic.numerics.loo import psis
from linzoo.analytic.numerics.loo.held_out import DominantRow, Held, HeldOutRows
from linzoo.analytic.numerics.loo.scores import normal_scores
from linzoo.analytic.numerics.maths import student
from linzoo.analytic.numerics.maths.diagnostics import standard_error
from linzoo.analytic.numerics.parallel import blocks, thread_map
from linzoo.analytic.numerics.posterior.components import Components
from linzoo.analytic.numerics.posterior.mixture import Posterior
from linzoo.analytic.numerics.posterior.shared_penalty import Spectral
from linzoo.analytic.numerics.solvers.grid import OneScale

# Rows times components for a simulated mixture. With many rows each matters little, so the
# weights barely vary and few components do.
SIMULATED_WORK, MIN_COMPONENTS = 20_000_000, 64


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    """One entry per row.

    Attributes:
        log_density: log p(y_i | the other rows).
        fitted_log_density: log p(y_i | all the rows).
        score: the standard normal quantile of `pit`, accurate far into both tails.
        influence: how far leaving the row out moves its fitted value, in that value's sds.
        pareto_k: the tail shape of the importance weights; zero where nothing was simulated.
        error: the Monte Carlo error of the total log density.
    """

    log_density: Array
    fitted_log_density: Array
    score: Array
    influence: Array
    pareto_k: Array
    error: float
    components: int

    @property
    def pit(self) -> Array:
        """The probability of a response below y_i, given the other rows."""
        return np.asarray(special.ndtr(self.score))


def leave_one_out(
    posterior: Posterior, X: Array, y: Array, weights: Array | None, counts: Array | None
) -> LeaveOneOut:
    """Leave out each row in turn: one of its copies, if it has a count."""
    components, mixture = posterior.components, posterior.weights
    if components.df <= 1 or not components.scale_squared.all():
        raise NoPosteriorError("Leaving out a row leaves no posterior: too few rows, or no noise.")
    if posterior.tolerance:
        least = int(np.clip(10**6 // len(y), MIN_COMPONENTS, 1000))
        most = min(SIMULATED_WORK // len(y), 10 * components.affordable(len(y), fewest=0))
        components = components.spaced(max(least, most))
        mixture = np.full(len(components), 1 / len(components))
    roots = np.ones(len(y)) if weights is None else np.sqrt(weights)
    table = np.zeros((5, len(y)))

    def fill(block: slice) -> Array:
        rows = HeldOutRows(posterior.problem, X[block], y[block], roots[block], block.start)
        held = rows.held_out(components)
        if posterior.tolerance:
            shifted, table[4, block] = psis.smooth(-held.log_density)
            log_density = log_sum_exp(np.log(np.maximum(shifted, 1e-300)) + held.log_density)
        else:
            shifted, log_density = _reweigh(mixture, held.log_density)
        table[:4, block] = (
            log_density,
            _fitted_log_density(held, components, mixture),
            _score(held.error, held.scale, shifted, components.df, len(y) * len(mixture)),
            _influence(held, components, mixture, shifted),
        )
        if isinstance(components, Spectral):
            dominates = np.any(2 * held.error * held.residual > components.misfit, axis=1)
            for row in block.start + np.union1d(
                np.flatnonzero(dominates), posterior.uncovered(shifted)
            ):
                dominant = DominantRow(posterior.problem, (X, y, roots, counts), row)
                table[[0, 2], row] = _solve_without(posterior, components, dominant, row)
        return shifted.sum(axis=0) if counts is None else counts[block] @ shifted

    size = max(
        100_000 // max(len(mixture), posterior.problem.size),
        256,
        4 * posterior.problem.size * (posterior.tolerance > 0),
    )
    totals = np.sum(thread_map(fill, blocks(len(y), size)), axis=0)
    table[:2] += np.log(roots)
    # To first order, the error of a sum of log means is that of the summed normalised ratios.
    error = standard_error(len(totals) * totals[None, None])[0] if posterior.tolerance else 0.0
    held, fitted, score, influence, pareto_k = table
    return LeaveOneOut(held, fitted, score, influence, pareto_k, float(error), len(mixture))


def _reweigh(weights: Array, log_density: Array) -> tuple[Array, Array]:
    """Each row's weights once it is left out, and its held-out log density."""
    with np.errstate(divide="ignore"):
        terms = np.log(weights) - log_density
    total = log_sum_exp(terms)
    return np.exp(terms - total[:, None]), -total


def _fitted_log_density(held: Held, components: Components, weights: Array) -> Array:
    variance = components.scale_squared * (1 + held.leverage)
    terms = student.log_density(held.residual**2 / variance, components.df)
    return log_sum_exp(terms + np.log(np.maximum(weights / np.sqrt(variance), 1e-300)))


def _score(error: Array, scale: Array, weights: Array, df: float, work: int = 0) -> Array:
    return normal_scores(error, scale, weights, df - 1, work > student.TABLE_WORK)


def _influence(held: Held, components: Components, weights: Array, shifted: Array) -> Array:
    residual = held.residual @ weights
    between = (held.residual - residual[:, None]) ** 2
    variance = (held.leverage * components.scale_squared + between) @ weights
    moved = np.abs(np.vecdot(held.error, shifted) - residual)
    influence: Array = moved / np.sqrt(np.maximum(variance, 1e-300))
    return influence


def _solve_without(
    posterior: Posterior, components: Spectral, dominant: DominantRow, row: int
) -> tuple[float, float]:
    """The row's held-out log density, as a ratio of evidences, and its normal score."""
    try:
        if isinstance(posterior, OneScale):
            at, prior = posterior.at, posterior.prior.log_density
            grid = posterior.integrate(lambda t: dominant.without(at(t))[0] + prior(t))
            _, error, scale = dominant.without(at(grid.nodes))
            log_evidence, weights = grid.log_integral, grid.weights
        else:
            (log_evidence,), error, scale = dominant.without(components)
            weights = posterior.weights
    except NoPosteriorError:
        raise NoPosteriorError(
            f"Without row {row} (counting from 0) the others fit exactly and have no posterior, so "
            "they cannot predict it. Use a prior with a0 and b0 above zero."
        ) from None
    score = _score(error[None], scale[None], weights[None], components.df)
    return posterior.log_normaliser[0] - log_evidence, float(score[0])
