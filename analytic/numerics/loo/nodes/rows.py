"""Leave out each row: by the shortcut within each node, and a refit where the nodes fall short."""

from functools import partial

import numpy as np
from scipy import special

from linzoo.analytic.numerics.arrays import Array, Indices, log_sum_exp
from linzoo.analytic.numerics.generalised.components import Triangles
from linzoo.analytic.numerics.generalised.posterior import OverNodes
from linzoo.analytic.numerics.loo.nodes.stages import leave_out_rows
from linzoo.analytic.numerics.loo.refits import Prediction
from linzoo.analytic.numerics.loo.reweighting import TINY, LeaveOneOut, Reweigh, fill_rows
from linzoo.analytic.numerics.loo.scores import scores_in_logs
from linzoo.analytic.numerics.loo.shortcut import HeldOut, block_rows, without_each
from linzoo.analytic.numerics.maths import student
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.summary.observations import Observations


def over_nodes(posterior: OverNodes, data: Observations, simulation: Simulation) -> LeaveOneOut:
    result = LeaveOneOut.blank(len(data))
    fill, enter = partial(_fill, result, posterior, data), partial(_enter_refit, result, posterior)
    return leave_out_rows(result, posterior, data, simulation, fill, enter)


def _fill(
    result: LeaveOneOut,
    posterior: OverNodes,
    data: Observations,
    rows: Indices,
    components: Triangles,
    weights: Array,
    reweigh: Reweigh,
) -> None:
    residual, leverage, noise = posterior.leverages(components, data.take(rows))

    def hold(block: slice) -> HeldOut:
        h = leverage[block]
        return without_each(components, residual[block], 1 - h, noise[block], h.max(axis=1))

    fill_rows(result, data, rows, components, weights, reweigh, block_rows(components), hold)


def _enter_refit(
    result: LeaveOneOut, posterior: OverNodes, others: OverNodes, data: Observations, row: int
) -> tuple[float, float]:
    """Returns the row's own error, and that which it takes from the evidence of all the rows."""
    log_root = np.log(data.weights[row]) / 2
    new = _predict(others, others.components, data, row)
    terms = np.log(np.maximum(others.weights, TINY)) + new.log_density
    log_density = float(log_sum_exp(terms))
    shares = np.exp(terms - log_density)
    error, shared_error = float(others.nodes.errors(shares / np.maximum(others.weights, TINY))), 0.0
    if not others.tolerance or error > others.tolerance:
        # A row far out draws its density from beyond the nodes. It is also a ratio of evidences.
        (whole, shared_error), (part, error) = posterior.log_normaliser, others.log_normaliser
        log_density = whole - part - log_root

    # So does its tail. The nodes of both fits are pooled, each where it has the more weight.
    at_old_nodes = others.regression.at(posterior.nodes.points)
    usable = np.flatnonzero(np.isfinite(at_old_nodes.log_det))
    old = _predict(others, at_old_nodes.take(usable), data, row)
    log_weights = np.log(np.maximum(np.append(others.weights, posterior.weights[usable]), TINY))
    log_weights += special.log_expit(log_density - np.append(new.log_density, old.log_density))
    z = np.append(new.error / new.scale, old.error / old.scale)
    result.score[row] = scores_in_logs(z, special.log_softmax(log_weights), others.components.df)
    result.log_density[row] = log_density + log_root
    result.held_out_error[row] = new.error @ others.weights
    result.pareto_k[row], result.refitted[row] = 0.0, True
    return error, shared_error


def _predict(others: OverNodes, components: Triangles, data: Observations, row: int) -> Prediction:
    one, root = data.take(slice(row, row + 1)), np.sqrt(data.weights[row])
    predictive = others.predictive(one, noise=True)
    (loc,), (scale,) = predictive.location_and_scale(components, slice(None))
    error, scale = root * (one.y - loc), root * scale
    log_density = student.log_density((error / scale) ** 2, components.df) - np.log(scale)
    return Prediction(error, scale, log_density)
