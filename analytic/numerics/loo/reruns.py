"""Leaving out a row of a Gibbs fit by running the sampler again without it.

The row's density often comes from scales that the new chains rarely visit and the fit's own
chains do. So the sweeps of both are pooled, as in bridge sampling (Meng and Wong 1996).
"""

from dataclasses import replace

import numpy as np
from scipy import optimize, special

from linzoo.analytic.numerics.arrays import Array, Indices, log_sum_exp
from linzoo.analytic.numerics.loo.batches import batch_error, batch_means
from linzoo.analytic.numerics.loo.refits import (
    MAX_REFITS,
    REFIT_WORK,
    predict,
    refits,
    worth_refitting,
)
from linzoo.analytic.numerics.loo.reweighting import LeaveOneOut
from linzoo.analytic.numerics.loo.scores import scores_in_logs
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.progress import Bar
from linzoo.analytic.numerics.solvers.gibbs.budget import Budget
from linzoo.analytic.numerics.solvers.gibbs.posterior import Gibbs
from linzoo.analytic.numerics.streams import Stream
from linzoo.analytic.numerics.summary.observations import Observations

# The multiplications that stand for a second of one core.
WORK_A_SECOND = 5e9
# With fewer sweeps than this where both runs go, the bridge between them cannot be trusted.
MIN_OVERLAP = 200


def refit_rows(
    result: LeaveOneOut,
    errors: Array,
    posterior: Gibbs,
    data: Observations,
    rows: Indices,
    simulation: Simulation,
    bar: Bar,
) -> float:
    """Refit the worst of some rows, up to the bound, and enter them in `result` and `errors`.

    Returns the further error that they share, through the evidence of the fit to all the rows.
    """
    rows = worth_refitting(result, rows, _work(posterior), MAX_REFITS)
    bar.total = bar.n + len(rows)
    seeds = Stream.LEAVE_ONE_OUT.generator(simulation.seed)

    def solve(problem: Problem) -> tuple[Gibbs, Gibbs]:
        """The components of the other rows: at new sweeps, and at the fit's own."""
        fresh = replace(simulation, seed=int(seeds.integers(2**63)), saved=None)
        reused = replace(simulation, saved=posterior.state())
        return posterior.solve_again(problem, fresh), posterior.solve_again(problem, reused)

    spent, shared_error = 0.0, 0.0
    for row, (others, at_old_sweeps) in refits(posterior.problem, data, rows, solve):
        new, old = (predict(each.kept, data, row) for each in (others, at_old_sweeps))
        log_root, chains = np.log(data.weights[row]) / 2, posterior.chains.log_shared.shape[1]
        log_density, errors[row] = _bridge(new.log_density, old.log_density, chains)
        if np.isinf(errors[row]):
            # The density is also the ratio of the two evidences, which needs no overlap.
            whole, whole_error = posterior.log_normaliser
            part, errors[row] = others.log_normaliser
            log_density = whole - part - log_root
            shared_error += data.counts[row] * whole_error

        odds = np.concatenate(_log_odds(new.log_density, old.log_density, log_density))
        log_weights = special.log_softmax(special.log_expit(-odds))
        error, scale = np.append(new.error, old.error), np.append(new.scale, old.scale)
        result.log_density[row] = log_density + log_root
        result.score[row] = scores_in_logs(error / scale, log_weights, others.components.df)
        result.held_out_error[row] = error @ np.exp(log_weights)
        result.pareto_k[row], result.refitted[row] = 0.0, True
        bar.update()
        spent += _work(others)
        if spent + _work(posterior) > REFIT_WORK:
            break
    return shared_error


def _work(posterior: Gibbs) -> float:
    """Of a refit like this one: its sweeps, and the components of new sweeps and of old."""
    budget, kept = Budget.of(posterior.problem, posterior.prior), len(posterior.kept)
    return WORK_A_SECOND * (posterior.chains.sweeps * budget.sweep + 2 * kept * budget.component)


def _log_odds(new: Array, old: Array, log_density: float) -> tuple[Array, Array]:
    """The log odds that each sweep is from the run with the row, given the row's density in it."""
    shift = np.log(len(old) / len(new)) - log_density
    return new + shift, old + shift


def _bridge(new: Array, old: Array, chains: int) -> tuple[float, float]:
    """The row's held-out log density, and its error, from its log density in each sweep.

    At the right value, as many new sweeps look like old ones as old sweeps look like new ones.
    """

    def lookalikes(log_density: float) -> tuple[Array, Array]:
        of_new, of_old = _log_odds(new, old, log_density)
        return special.log_expit(of_new), special.log_expit(-of_old)

    def imbalance(log_density: float) -> float:
        of_new, of_old = lookalikes(log_density)
        return float(log_sum_exp(of_new) - log_sum_exp(of_old))

    both = np.append(new, old)
    log_density = optimize.brentq(imbalance, both.min() - 1, both.max() + 1)
    shares = [np.exp(each) for each in lookalikes(log_density)]
    if shares[0].sum() < MIN_OVERLAP:
        return log_density, np.inf
    errors = [batch_error(batch_means(each[None], chains))[0] / each.mean() for each in shares]
    return log_density, float(np.hypot(*errors))
