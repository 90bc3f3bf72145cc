"""On wide data, the shared scale past which small effects can fit every row between them.

Below it σ is the noise. Above it σ is near zero and the likelihood is flat, so the prior of the
shared scale makes a second mode there. These landmarks choose moves, and never change the answer.
"""

from typing import NamedTuple

import numpy as np

from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.solvers.gibbs.scale_mixture import ScaleMixture

# An effect is on once its prior variance is this many times its sampling variance.
ON = 3.0
# In log shared: how far above the knee passes still get anywhere, and the reach of either mode.
ABOVE, REACH = 1.2, 3.0


class Knee(NamedTuple):
    """What follows from the knee.

    Attributes:
        least_on: past the knee, the local variance at which an effect counts as on.
        ceiling: the log shared above which a pass is not worth making.
        lowest, highest: a range of log shared that covers both modes.
    """

    least_on: float
    ceiling: float
    lowest: float
    highest: float


# Tall data have none.
NO_KNEE = Knee(np.inf, np.inf, 0.0, 0.0)


def find_knee(problem: Problem, prior: ScaleMixture) -> Knee:
    spectrum = problem.spectrum
    rows_per_column = spectrum.rank / problem.shrunk
    # A coefficient uses up local/(local + half) of a row, where `half` is the local variance that
    # is shrunk by half. At the knee, the coefficients use up every row between them.
    logs = np.linspace(-30, 30, 601)
    chances = np.exp(prior.log_local(logs))
    used = (chances / chances.sum()) @ (1 / (1 + np.exp(logs - logs[:, None])))
    log_half = float(np.interp(rows_per_column, used[::-1], logs[::-1]))
    typical_length = np.median(spectrum.values) ** 2 * rows_per_column
    knee = float(-log_half - np.log(typical_length))
    highest = max(knee, prior.typical_log_shared) + REACH
    return Knee(ON * float(np.exp(max(log_half, 0.0))), knee + ABOVE, knee - REACH, highest)
