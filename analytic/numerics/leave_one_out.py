"""Leave-one-out prediction without refits.

Within a component, leaving out a row with residual e and leverage h is exact: its predictive is
t with one degree of freedom fewer, centred e/(1 − h) from the row. Across components, each one
is reweighted by the reciprocal of that density.
"""

from dataclasses import dataclass

import numpy as np

from . import psis, student
from .arrays import EPSILON, Array, log_sum_exp, row_squares
from .components import Components
from .diagnostics import standard_error
from .errors import NoPosteriorError
from .mixture import Posterior
from .one_scale import OneScale
from .parallel import blocks, thread_map

# Rows times components for a simulated mixture. With many rows each matters little, so the
# weights barely vary and few components do.
SIMULATED_WORK, MIN_COMPONENTS = 20_000_000, 64
# A reweighted grid with more than this at an end no longer covers the row's posterior.
EDGE_WEIGHT = 1e-9


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    """One entry per row.

    Attributes:
        log_density: log p(y_i | the other rows).
        fitted_log_density: log p(y_i | all the rows).
        pit: the probability of a response below y_i, given the other rows.
        influence: how far leaving the row out moves its fitted value, in that value's sds.
        pareto_k: the tail shape of the importance weights; zero where nothing was simulated.
        error: the Monte Carlo error of the total log density.
    """

    log_density: Array
    fitted_log_density: Array
    pit: Array
    influence: Array
    pareto_k: Array
    error: float
    components: int


@dataclass(frozen=True, eq=False)
class _Held:
    """Rows by components: each row's held-out error and t scale, after multiplying by √w."""

    error: Array
    scale: Array
    log_density: Array
    residual: Array
    leverage: Array


def leave_one_out(
    posterior: Posterior, X: Array, y: Array, weights: Array | None, counts: Array | None
) -> LeaveOneOut:
    """Leave out each row in turn: one of its copies, if it has a count."""
    components, mixture = posterior.components, posterior.weights
    if components.df <= 1 or not components.scale_squared.all():
        raise NoPosteriorError("Leaving out a row leaves no posterior: too few rows, or no noise.")
    if posterior.simulated:
        components = components.spaced(
            max(min(SIMULATED_WORK // len(y), 4 * components.affordable(len(y))), MIN_COMPONENTS)
        )
        mixture = np.full(len(components), 1 / len(components))
    roots = np.ones(len(y)) if weights is None else np.sqrt(weights)
    table = np.zeros((5, len(y)))

    def fill(block: slice) -> Array:
        rows = HeldOutRows(posterior, X[block], y[block], roots[block], block.start)
        held = rows.held_out(components)
        if posterior.simulated:
            shifted, table[4, block] = psis.smooth(-held.log_density)
            log_density = log_sum_exp(np.log(np.maximum(shifted, 1e-300)) + held.log_density)
        else:
            shifted, log_density = _reweigh(mixture, held.log_density)
        table[:4, block] = (
            log_density,
            _fitted_log_density(held, components, mixture),
            _pit(held, shifted, components.df, table=len(y) * len(mixture) > student.TABLE_WORK),
            _influence(held, components, mixture, shifted),
        )
        if isinstance(posterior, OneScale):
            for row in _off_the_grid(held, shifted, components):
                table[[0, 2], block.start + row] = _integrate_again(posterior, rows.one(row))
        return shifted.sum(axis=0) if counts is None else counts[block] @ shifted

    size = max(
        100_000 // max(len(mixture), posterior.problem.size),
        256,
        4 * posterior.problem.size * posterior.simulated,
    )
    totals = np.sum(thread_map(fill, blocks(len(y), size)), axis=0)
    table[:2] += np.log(roots)
    # To first order, the error of a sum of log means is that of the summed normalised ratios.
    error = standard_error(len(totals) * totals[None, None])[0] if posterior.simulated else 0.0
    held, fitted, pit, influence, pareto_k = table
    return LeaveOneOut(held, fitted, pit, influence, pareto_k, float(error), len(mixture))


class HeldOutRows:
    """Weighted rows, split into the part least squares fits and the part it cannot."""

    def __init__(self, posterior: Posterior, X: Array, y: Array, roots: Array, first: int) -> None:
        self._inputs, self._first = (posterior, X, y, roots), first
        problem, spectrum = posterior.problem, posterior.problem.spectrum
        rows = problem.rows(X)
        gaps = (y - rows @ problem.base) * roots
        rows *= roots[:, None]
        self.rotated = problem.lift.pull(rows) @ spectrum.vectors.T / spectrum.values
        self.spare = 1 - row_squares(rows @ problem.flat_root) - row_squares(self.rotated)
        self.error = gaps - self.rotated @ spectrum.target
        # Rounding must not stand in for these when they are zero: a tiny λ would magnify it.
        alone = (self.spare < 1e-10) | (problem.dof == spectrum.rank)
        self.spare[alone] = self.error[alone] = 0.0
        lost = np.flatnonzero(alone & (row_squares(self.rotated) < 1e-10))
        if len(lost):
            raise NoPosteriorError(
                f"Row {first + lost[0]} (counting from 0) alone determines a coefficient with a "
                "flat prior, so the other rows cannot predict it. Merge a rare level into "
                "another, or use a shrinkage prior."
            )

    def one(self, row: int) -> "HeldOutRows":
        posterior, *arrays = self._inputs
        X, y, roots = (array[row : row + 1] for array in arrays)
        return HeldOutRows(posterior, X, y, roots, self._first + row)

    def held_out(self, components: Components) -> _Held:
        residual, spare = components.residuals(self.rotated)
        residual += self.error[:, None]
        spare += self.spare[:, None]
        error, df, variance = residual / spare, components.df, components.scale_squared
        if np.isfinite(df):
            variance = np.maximum(df * variance - error * residual, EPSILON * variance) / (df - 1)
        scale = np.sqrt(variance / spare)
        log_density = student.log_density((error / scale) ** 2, df - 1) - np.log(scale)
        return _Held(error, scale, log_density, residual, np.maximum(1 - spare, 0.0))


def _reweigh(weights: Array, log_density: Array) -> tuple[Array, Array]:
    """Each row's weights once it is left out, and its held-out log density."""
    with np.errstate(divide="ignore"):
        terms = np.log(weights) - log_density
    total = log_sum_exp(terms)
    return np.exp(terms - total[:, None]), -total


def _fitted_log_density(held: _Held, components: Components, weights: Array) -> Array:
    variance = components.scale_squared * (1 + held.leverage)
    terms = student.log_density(held.residual**2 / variance, components.df)
    return log_sum_exp(terms + np.log(np.maximum(weights / np.sqrt(variance), 1e-300)))


def _pit(held: _Held, weights: Array, df: float, table: bool) -> Array:
    rows = np.arange(len(weights))
    return student.mixture_cdf_and_pdf(
        np.zeros(len(rows)), rows, -held.error, held.scale, weights, df - 1, table
    )[0]


def _influence(held: _Held, components: Components, weights: Array, shifted: Array) -> Array:
    residual = held.residual @ weights
    between = (held.residual - residual[:, None]) ** 2
    variance = (held.leverage * components.scale_squared + between) @ weights
    moved = np.abs(np.vecdot(held.error, shifted) - residual)
    influence: Array = moved / np.sqrt(np.maximum(variance, 1e-300))
    return influence


def _off_the_grid(held: _Held, shifted: Array, components: Components) -> Array:
    """Rows so influential that the hyperparameter's posterior moves when they are left out."""
    at_edge = np.maximum(shifted[:, 0], shifted[:, -1]) > EDGE_WEIGHT
    share = held.error * held.residual / components.misfit
    return np.flatnonzero(at_edge | (share.max(axis=1) > 0.5))


def _integrate_again(posterior: OneScale, row: HeldOutRows) -> tuple[float, float]:
    grid = posterior.integrate(
        lambda t: posterior.log_density(t) - row.held_out(posterior.at(t)).log_density[0]
    )
    components = posterior.at(grid.nodes)
    pit = _pit(row.held_out(components), grid.weights[None], components.df, table=False)
    return posterior.grid.log_integral - grid.log_integral, float(pit[0])
