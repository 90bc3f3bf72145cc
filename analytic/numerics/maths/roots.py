"""Quantiles of many distributions at once.

SciPy's elementwise root finder cannot use the pdf, and takes three to four times as long here.
"""

from collections.abc import Callable

import numpy as np

from linzoo.analytic.numerics.arrays import EPSILON, Array, Indices

# The last Newton step squares this relative error in the tail probability.
CLOSE = 1e-5
# The reach doubles with each step, so this many cross the range of floating point.
MAX_STEPS = 2000
# A step across more than this share of the bracket may be the start of a cycle.
WILD_STEP = 0.75


def invert_cdf(
    cdf_and_pdf: Callable[[Array, Indices], tuple[Array, Array]],
    probability: Array,
    start: Array,
    scale: Array,
    close: float = CLOSE,
) -> Array:
    """Solve cdf(x) = probability by Newton's method, falling back on bisection.

    `cdf_and_pdf(x, which)` evaluates the distributions still being solved. `scale` is a rough
    width of each, which limits the first steps.
    """
    result, which = start.copy(), np.arange(len(start))
    x, reach = start, scale
    lower, upper = np.full(len(x), -np.inf), np.full(len(x), np.inf)
    for _ in range(MAX_STEPS):
        cdf, pdf = cdf_and_pdf(x, which)
        gap = probability - cdf
        with np.errstate(all="ignore"):
            step = np.where(gap == 0, 0.0, np.clip(gap / pdf, -reach, reach))
        done = np.isnan(gap) | (np.abs(gap) <= close * np.minimum(probability, 1 - probability))
        done |= upper - lower <= 4 * EPSILON * np.abs(x)
        result[which] = np.clip(x + step, lower, upper)
        if done.all():
            return result
        which, x, step, gap, probability, reach, lower, upper = (
            array[~done] for array in (which, x, step, gap, probability, reach, lower, upper)
        )
        lower, upper = np.where(gap > 0, x, lower), np.where(gap > 0, upper, x)
        wild = np.abs(step) > WILD_STEP * (upper - lower)
        x = np.where(wild, (lower + upper) / 2, x + step)
        reach = 2 * reach
        # A step too small to change x closes the bracket, which ends the search.
        stuck = (x == lower) | (x == upper)
        lower, upper = np.where(stuck, x, lower), np.where(stuck, x, upper)
    raise ValueError("A quantile is beyond the range of floating point.")
