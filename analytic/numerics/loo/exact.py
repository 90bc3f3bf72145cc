"""Leave-one-out for closed-form and quadrature posteriors, where it is exact."""

import numpy as np
from scipy import special

from linzoo.analytic.numerics.arrays import EPSILON, Array, Indices
from linzoo.analytic.numerics.loo.placing import Placed, placer
from linzoo.analytic.numerics.loo.refits import predict, refits
from linzoo.analytic.numerics.loo.reweighting import DOMINANT, LeaveOneOut, fill_rows, reweighted
from linzoo.analytic.numerics.loo.scores import log_upper_tail
from linzoo.analytic.numerics.loo.shortcut import HeldOut, block_rows, hold_out
from linzoo.analytic.numerics.maths import student
from linzoo.analytic.numerics.posterior.components import Components
from linzoo.analytic.numerics.posterior.mixture import Posterior
from linzoo.analytic.numerics.summary.observations import Observations

# Noise alone leaves the other rows so close a fit for about this share of rows.
UNLIKELY = 1e-4


def exact(posterior: Posterior, data: Observations) -> LeaveOneOut:
    result, rows = LeaveOneOut.blank(len(data)), np.arange(len(data))
    uncovered = _enter(result, posterior, data, rows, posterior.components, posterior.weights)
    if len(uncovered):
        # More nodes cost far less than a refit.
        uncovered = _enter(result, posterior, data, uncovered, *posterior.wider())
    result.doubtful[uncovered] = True
    doubtful = np.flatnonzero(result.doubtful)
    for row, others in refits(posterior.problem, data, doubtful, posterior.solve_again):
        _enter_refit(result, others, data, row)
    return result


def _enter(
    result: LeaveOneOut,
    posterior: Posterior,
    data: Observations,
    rows: Indices,
    components: Components,
    weights: Array,
) -> Indices:
    """Enter some rows by the shortcut. Returns those that move the mass off these components."""
    place, uncovered = placer(posterior.problem, data, rows), np.zeros(len(data), dtype=bool)

    def hold(block: slice) -> HeldOut:
        placed = place(block)
        held = hold_out(components, placed)
        if len(weights) > 1:
            result.doubtful[rows[block]] |= _spoils_a_close_fit(posterior, placed, held)
        return held

    def reweigh(which: Indices, log_density: Array) -> tuple[Array, Array]:
        new_weights, mixed = reweighted(weights, log_density)
        uncovered[which[posterior.uncovered(new_weights)]] = True
        return new_weights, mixed

    fill_rows(result, data, rows, components, weights, reweigh, block_rows(components), hold)
    return np.flatnonzero(uncovered & ~result.doubtful)


def _spoils_a_close_fit(posterior: Posterior, rows: Placed, held: HeldOut) -> Array:
    """The rows without which least squares fits the others far better than chance would.

    Their posterior may then have a mode with almost no shrinkage, or may not exist. If that fit
    needs weak directions, the mode lies past a valley, and no node shows a sign of it.
    """
    problem, (a0, _) = posterior.problem, posterior.improper_noise or (0.0, 0.0)
    spare, squares = problem.dof - 1 - problem.spectrum.rank + 2 * a0, problem.spectrum.residual
    if spare <= 0 or squares == 0:
        return np.zeros(len(rows.gaps), dtype=bool)
    residuals = rows.gaps - rows.rotated @ rows.target
    shares = residuals**2 / np.maximum(1 - held.least_squares_leverage, EPSILON) / squares
    return np.asarray(shares > max(DOMINANT, 1 - UNLIKELY ** (2 / spare)))


def _enter_refit(result: LeaveOneOut, others: Posterior, data: Observations, row: int) -> None:
    """A row far out draws its density and its tail from beyond the grid, hence `log_average`."""
    predicted, df = predict(others.components, data, row), others.components.df
    pit = student.cdf(predicted.error / predicted.scale, df) @ others.weights
    side = 1.0 if pit > 0.5 else -1.0

    def log_density(components: Components) -> Array:
        return predict(components, data, row).log_density

    def log_tail(components: Components) -> Array:
        each = predict(components, data, row)
        return log_upper_tail(side * each.error / each.scale, df)

    result.log_density[row] = others.log_average(log_density) + np.log(data.weights[row]) / 2
    result.score[row] = -side * special.ndtri_exp(others.log_average(log_tail))
    result.held_out_error[row] = predicted.error @ others.weights
    result.refitted[row] = True
