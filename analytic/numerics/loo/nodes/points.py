"""Leave out each row of a posterior of points: divide each weight by the row's density there."""

from functools import partial

import numpy as np
from scipy import special

from linzoo.analytic.numerics.arrays import EPSILON, Array, Indices, log_sum_exp
from linzoo.analytic.numerics.loo.nodes.stages import leave_out_rows
from linzoo.analytic.numerics.loo.reweighting import DOMINANT, TINY, LeaveOneOut, Reweigh
from linzoo.analytic.numerics.points.noise_table import LEAST_TAIL, NoiseAtNodes
from linzoo.analytic.numerics.points.posterior import OverPoints
from linzoo.analytic.numerics.posterior.components import Components
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.summary.observations import Observations


def over_points(posterior: OverPoints, data: Observations, simulation: Simulation) -> LeaveOneOut:
    result = LeaveOneOut.blank(len(data))
    # Without a row that all but fixes its own fitted value, there may be a mode that has no node.
    result.doubtful |= posterior.model.leverages(data) > DOMINANT
    fill, enter = partial(_fill, result, posterior, data), partial(_enter_refit, result, posterior)
    return leave_out_rows(result, posterior, data, simulation, fill, enter)


def _scaled(components: Components, data: Observations) -> tuple[Array, Array]:
    """√w times each row's response, and its fitted value at each node (columns).

    They are kept apart, since the residual of a wild response has no digits for the line's moves.
    """
    lines, roots = components.problem.rows(data.X) @ components.means().T, np.sqrt(data.weights)
    return roots * data.y, roots[:, None] * lines


def _scores(noise: NoiseAtNodes, residuals: Array, weights: Array) -> Array:
    """The noise is symmetric, so each row is mirrored to have the smaller tail below it."""
    sides = np.where(np.vecdot(residuals, weights) > 0, -1.0, 1.0)
    tails = np.vecdot(noise.cdf(sides[:, None] * residuals), weights)
    return np.asarray(sides * special.ndtri(np.clip(tails, TINY, 1 - EPSILON)))


def _fill(
    result: LeaveOneOut,
    posterior: OverPoints,
    data: Observations,
    rows: Indices,
    components: Components,
    weights: Array,
    reweigh: Reweigh,
) -> None:
    noise = NoiseAtNodes.of(posterior, len(weights))
    quickly = noise.quick(len(rows), LEAST_TAIL, 0.0)

    def fill(block: slice) -> None:
        which = rows[block]
        y, lines = _scaled(components, data.take(which))
        residuals, log_root = y[:, None] - lines, np.log(data.weights[which]) / 2
        log_densities = noise.log_density(residuals)
        without, log_density = reweigh(which, log_densities)
        result.log_density[which] = log_density + log_root
        result.fitted_log_density[which] = log_sum_exp(log_densities + np.log(weights)) + log_root
        pit = np.vecdot(quickly(residuals)[0], without)
        result.score[which] = special.ndtri(pit)
        far = np.minimum(pit, 1 - pit) < LEAST_TAIL
        result.score[which[far]] = _scores(noise, residuals[far], without[far])
        fitted = lines @ weights
        result.held_out_error[which] = y - np.vecdot(lines, without)
        result.residual[which] = y - fitted
        result.fitted_sd[which] = np.sqrt((lines - fitted[:, None]) ** 2 @ weights)

    components.map_rows(fill, len(rows))
    result.components = len(weights)


def _enter_refit(
    result: LeaveOneOut, posterior: OverPoints, others: OverPoints, data: Observations, row: int
) -> tuple[float, float]:
    """Returns the row's own error, and that which it takes from the evidence of all the rows."""
    noise, weights = NoiseAtNodes.of(others), others.weights
    y, lines = _scaled(others.components, data.take(slice(row, row + 1)))
    residuals = y - lines
    log_densities = noise.log_density(residuals)[0] + np.log(data.weights[row]) / 2
    log_density = float(log_sum_exp(log_densities + np.log(weights)))
    error, shared_error = float(others.nodes.errors(np.exp(log_densities - log_density))), 0.0
    if error > others.tolerance:
        # A row far out draws its density from beyond the nodes. It is also a ratio of evidences.
        (whole, shared_error), (part, error) = posterior.log_normaliser, others.log_normaliser
        log_density = whole - part
    result.log_density[row] = log_density
    result.score[row] = _scores(noise, residuals, weights[None])[0]
    result.held_out_error[row] = y[0] - lines[0] @ weights
    result.pareto_k[row], result.refitted[row] = 0.0, True
    return error, shared_error
