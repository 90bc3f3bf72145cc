"""Leave-one-out for closed-form and quadrature posteriors, where it is exact."""

import numpy as np
from scipy import special

from linzoo.analytic.numerics.arrays import Array, Indices
from linzoo.analytic.numerics.loo.refits import predict, refits
from linzoo.analytic.numerics.loo.reweighting import LeaveOneOut, fill_rows, reweighted
from linzoo.analytic.numerics.loo.scores import log_upper_tail
from linzoo.analytic.numerics.loo.shortcut import block_rows
from linzoo.analytic.numerics.maths import student
from linzoo.analytic.numerics.posterior.components import Components
from linzoo.analytic.numerics.posterior.mixture import Posterior
from linzoo.analytic.numerics.summary.observations import Observations


def exact(posterior: Posterior, data: Observations) -> LeaveOneOut:
    result, weights = LeaveOneOut.blank(len(data)), posterior.weights

    def reweigh(rows: Indices, log_density: Array) -> tuple[Array, Array]:
        new_weights, mixed = reweighted(weights, log_density)
        result.doubtful[rows[posterior.uncovered(new_weights)]] = True
        return new_weights, mixed

    size = block_rows(posterior.components)
    fill_rows(result, data, np.arange(len(data)), posterior.components, weights, reweigh, size)
    doubtful = np.flatnonzero(result.doubtful)
    for row, others in refits(posterior.problem, data, doubtful, posterior.solve_again):
        _enter_refit(result, others, data, row)
    return result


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
