"""The joint density of all the rows in each level of a factor, given the other levels' rows.

It is the ratio of the evidences with and without the level, so a refit gives it for any prior. A
multilevel posterior may have many levels, and reweights its nodes where it can.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices, log_sum_exp
from linzoo.analytic.numerics.groups.posterior import WithGroups
from linzoo.analytic.numerics.loo.nodes.blocks import Blocks
from linzoo.analytic.numerics.loo.nodes.stages import Stages, fresh_seeds
from linzoo.analytic.numerics.loo.refits import MAX_REFITS, solved_without
from linzoo.analytic.numerics.loo.reweighting import LeaveOneOut
from linzoo.analytic.numerics.posterior.mixture import Posterior
from linzoo.analytic.numerics.posterior.parameters import Draws
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.progress import progress_bar
from linzoo.analytic.numerics.streams import Stream
from linzoo.analytic.numerics.summary import Summary, merge
from linzoo.analytic.numerics.summary.observations import Observations

# A larger block takes longer to decompose at every node than its level takes to refit.
LARGEST_BLOCK = 1000
# Only the effective number of parameters rests on these draws.
FITTED_DRAWS = 4000


def leave_levels_out(
    posterior: Posterior, data: Observations, codes: Indices, levels: Array, simulation: Simulation
) -> LeaveOneOut:
    """Row i is in levels[codes[i]], and each level has a row. The result has an entry for each.

    Only its densities, `pareto_k`, `refitted` and `error` are filled in.
    """
    posterior.require_noise("density")
    data = data.like(posterior.problem.summary)
    result, seeds = LeaveOneOut.blank(len(levels)), fresh_seeds(simulation)
    reweighted, also_refitted = np.zeros(len(levels), dtype=bool), np.zeros(0, dtype=np.intp)
    stages, errors = None, np.zeros(len(levels))
    with progress_bar("Levels left out", simulation.progress) as bar:
        bar.total = len(levels)
        if isinstance(posterior, WithGroups):
            blocks = Blocks(posterior, data, codes)
            stages = Stages(posterior, result, np.ones(len(levels)), len(data))
            reweighted, errors = blocks.sizes <= LARGEST_BLOCK, stages.errors
            stages.run(np.flatnonzero(reweighted), partial(blocks.fill, result), bar)
            also_refitted = stages.to_refit()
            bar.total += len(also_refitted)
        elif posterior.tolerance and len(levels) > MAX_REFITS:
            raise ValueError(
                f"This prior is sampled afresh for each level that is left out, and there are "
                f"{len(levels):,}, past the limit of {MAX_REFITS}. Merge them into folds."
            )

        chosen, problem = np.union1d(np.flatnonzero(~reweighted), also_refitted), posterior.problem
        draws: Draws = {}
        if data.times is not None:
            draws = posterior.draw(FITTED_DRAWS, Stream.DRAWS.generator(simulation.seed))
        for level, own, others in _each_without(data, codes, chosen):
            solve = partial(posterior.solve_again, simulation=next(seeds))
            refit = solved_without(f"the level {levels[level]!r}", problem, others, solve)
            (whole, _), (part, errors[level]) = posterior.log_normaliser, refit.log_normaliser
            result.log_density[level] = whole - part
            if draws:
                # A series cannot hold a time twice, so the level's density is averaged over draws.
                terms = posterior.log_joint(draws) - refit.log_joint(draws)
                result.fitted_log_density[level] = log_sum_exp(terms) - np.log(FITTED_DRAWS)
            elif not reweighted[level]:
                twice = solve(problem.on(merge(problem.summary, own.summary(own.counts))))
                result.fitted_log_density[level] = twice.log_normaliser[0] - whole
            result.pareto_k[level], result.refitted[level] = 0.0, True
            bar.update()
    separate = stages.total_error() if stages else np.linalg.norm(errors)
    result.error = float(np.hypot(separate, len(chosen) * posterior.log_normaliser[1]))
    return result


def _each_without(
    data: Observations, codes: Indices, chosen: Indices, outside: tuple[Summary, ...] = ()
) -> Iterator[tuple[int, Observations, Summary]]:
    """Each chosen level, its rows, and the summary of all the others and of those `outside`.

    Halving the levels again and again reads each row about log₂ of their number times.
    """
    if not len(chosen):
        return
    inside = np.isin(codes, chosen)
    if not inside.all():
        outside = (merge(*outside, data.summary(np.where(inside, 0.0, data.counts))),)
        data, codes = data.take(np.flatnonzero(inside)), codes[inside]
    if len(chosen) == 1:
        yield int(chosen[0]), data, outside[0]
        return
    for half in np.array_split(chosen, 2):
        yield from _each_without(data, codes, half, outside)
