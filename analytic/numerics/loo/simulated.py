"""Leave-one-out for Gibbs posteriors, by importance sampling over the sweeps.

Every row starts with a few evenly spaced sweeps, and takes more until the Monte Carlo error of
its log density is within the fit's tolerance.
"""

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices, log_sum_exp
from linzoo.analytic.numerics.loo.batches import BATCHES_PER_CHAIN, batch_error, batch_means
from linzoo.analytic.numerics.loo.refits import ROUGH
from linzoo.analytic.numerics.loo.reruns import refit_rows
from linzoo.analytic.numerics.loo.reweighting import LeaveOneOut, fill_rows
from linzoo.analytic.numerics.loo.shortcut import block_rows
from linzoo.analytic.numerics.maths import psis
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.progress import Bar, progress_bar
from linzoo.analytic.numerics.solvers.gibbs.posterior import Gibbs
from linzoo.analytic.numerics.summary.observations import Observations
from linzoo.analytic.numerics.thresholds import MAX_PARETO_K

# With many rows each matters little, so its weights barely vary and few components do.
FIRST_NUMBERS, FEWEST_COMPONENTS, MOST_FIRST_COMPONENTS = 1_000_000, 64, 1024
GROWTH = 4
MAX_BLOCK_NUMBERS = 2_000_000


def simulated(posterior: Gibbs, data: Observations, simulation: Simulation) -> LeaveOneOut:
    result, errors = LeaveOneOut.blank(len(data)), np.zeros(len(data))
    with progress_bar("Rows left out", simulation.progress) as bar:
        bar.total = len(data)
        totals, unreliable, ratios = _sample_all(result, errors, posterior, data, bar)
        # A log of an average is too low by half its variance, and over many rows that adds up.
        result.log_density -= np.minimum(errors, posterior.tolerance) ** 2 / 2
        # A doubtful row's weights may look even, but they are of no use.
        result.pareto_k[result.doubtful] = np.inf
        evidence_error = refit_rows(result, errors, posterior, data, unreliable, simulation, bar)
    totals += np.where(result.refitted, 0, data.counts)[unreliable] @ ratios
    own = (data.counts * errors)[result.refitted]
    result.error = float(np.linalg.norm([batch_error(totals), evidence_error, *own]))
    return result


def _sample_all(
    result: LeaveOneOut, errors: Array, posterior: Gibbs, data: Observations, bar: Bar
) -> tuple[Array, Indices, Array]:
    """Enter every row, in rounds of ever more draws.

    Returns the batch means of the settled rows' summed ratios. To first order, those vary as their
    total log density does. With them come the rows that all the draws do not settle, and theirs.
    """
    draws, chains = posterior.chains.log_shared.shape
    first = np.clip(FIRST_NUMBERS // len(data), FEWEST_COMPONENTS, MOST_FIRST_COMPONENTS)
    kept, rows, totals = int(first) // chains, np.arange(len(data)), np.zeros(1)
    while True:
        # Most of the draws cost nearly as much as all of them, which would come next.
        if 2 * kept > draws:
            kept = draws
        ratios = _sample_rows(result, errors, posterior, data, rows, kept)
        settled = ~result.doubtful[rows] & (result.pareto_k[rows] <= MAX_PARETO_K)
        settled &= errors[rows] <= posterior.tolerance * (ROUGH if kept == draws else 1)
        totals = totals + np.where(settled, data.counts[rows], 0).astype(np.float32) @ ratios
        rows, ratios = rows[~settled], ratios[~settled]
        if kept == draws or len(rows) == 0:
            bar.update(len(data) - bar.n)
            return totals, rows, ratios
        bar.update(len(data) - len(rows) - bar.n)
        kept *= GROWTH


def _sample_rows(
    result: LeaveOneOut,
    errors: Array,
    posterior: Gibbs,
    data: Observations,
    rows: Indices,
    kept: int,
) -> Array:
    """Enter some rows from `kept` draws of each chain. Returns their ratios' batch means."""
    draws, chains = posterior.chains.log_shared.shape
    spaced = np.linspace(0, draws - 1, kept).astype(np.intp)
    components = posterior.kept.take((chains * spaced[:, None] + np.arange(chains)).ravel())
    count = len(components)
    ratios = np.empty((len(rows), chains * BATCHES_PER_CHAIN), np.float32)

    def reweigh(which: Indices, log_density: Array) -> tuple[Array, Array]:
        weights, result.pareto_k[which] = psis.smooth(-log_density)
        means = batch_means(count * weights - 1, chains)
        ratios[np.searchsorted(rows, which)], errors[which] = means, batch_error(means)
        with np.errstate(divide="ignore"):
            return weights, log_sum_exp(np.log(weights) + log_density)

    # Each block factorises every component's matrix, so it should have rows enough to repay that.
    size = max(block_rows(components), min(4 * posterior.size, MAX_BLOCK_NUMBERS // count))
    fill_rows(result, data, rows, components, np.full(count, 1 / count), reweigh, size)
    return ratios
