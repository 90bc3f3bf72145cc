"""Each row's prediction from the others. It does not need ArviZ, as `loo`'s result does."""

import numpy as np

from linzoo.analytic.numerics.errors import ConvergenceWarning, warn
from linzoo.analytic.numerics.loo.reweighting import LeaveOneOut, leave_one_out
from linzoo.analytic.numerics.thresholds import MAX_PARETO_K
from linzoo.data import Rows
from linzoo.estimates.solved import Solved


def held_out(solved: Solved, rows: Rows) -> LeaveOneOut:
    result = leave_one_out(solved.posterior, rows.X, rows.y, rows.weights, rows.counts)
    if poor := np.count_nonzero(result.pareto_k > MAX_PARETO_K):
        warn(
            f"{poor:,} rows have a Pareto k above {MAX_PARETO_K}: each matters too much for "
            "importance sampling, so the leave-one-out score and its error are unreliable.",
            ConvergenceWarning,
        )
    return result
