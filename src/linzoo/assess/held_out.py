"""Each row's prediction from the others. It does not need ArviZ, as `loo`'s result does."""

import numpy as np

from linzoo.analytic.numerics import (
    MAX_PARETO_K,
    ConvergenceWarning,
    LeaveOneOut,
    leave_one_out,
    warn,
)
from linzoo.data import Rows
from linzoo.estimates.solved import Solved


def held_out(solved: Solved, rows: Rows) -> LeaveOneOut:
    result = leave_one_out(
        solved.posterior, rows.X, rows.y, rows.weights, rows.counts, solved.simulation
    )
    if poor := np.count_nonzero(result.pareto_k > MAX_PARETO_K):
        refitted = np.count_nonzero(result.refitted)
        warn(
            f"{poor + refitted:,} rows matter too much for importance sampling, and the bound on "
            f"refits allowed {refitted:,}. The other {poor:,} have a Pareto k above "
            f"{MAX_PARETO_K}, so the leave-one-out score and its error are unreliable.",
            ConvergenceWarning,
        )
    return result
