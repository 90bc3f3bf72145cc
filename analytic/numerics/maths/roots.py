"""Quantiles of many distributions at once."""

from collections.abc import Callable

import numpy as np

from linzoo.analytic.numerics.arrays import EPSILON, Array, Indices

# The last Newton step squares this relative error in the tail probability.
CLOSE = 1e-5


def invert_cdf(
    cdf_and_pdf: Callable[[Array, Indices], tuple[Array, Array]],
    probability: Array,
    start: Array,
    scale: Array,
) -> Array:
    """Solve cdf(x) = probability by Newton's method, falling back on bisection.

    `cdf_and_pdf(x, which)` evaluates the distributions still being solved. `scale` is a rough
    width of each, which limits the first steps.
    """
    result, which = start.copy(), np.arange(len(start))
    x, reach = start, scale
    lower, upper = np.full(len(x), -np.inf), np.full(len(x), np.inf)
    for _ in range(2000):
        cdf, pdf = cdf_and_pdf(x, which)
        gap = probability - cdf
        with np.errstate(all="ignore"):
            step = np.where(gap == 0, 0.0, np.clip(gap / pdf, -reach, reach))
        done = ~(np.abs(gap) > CLOSE * np.minimum(probability, 1 - probability))
        done |= upper - lower <= 4 * EPSILON * np.abs(x)
        result[which] = np.clip(x + step, lower, upper)
        if done.all():
            return result
        which, x, step, gap, probability, reach, lower, upper = (
            array[~done] for array in (which, x, step, gap, probability, reach, lower, upper)
        )
        lower, upper = np.where(gap > 0, x, lower), np.where(gap > 0, upper, x)
        # A step across most of the bracket may be the start of a cycle.
        wild = np.abs(step) > 0.75 * (upper - lower)
        x = np.where(wild, (lower + upper) / 2, x + step)
        reach = 2 * reach
        stuck = (x == lower) | (x == upper)
        lower, upper = np.where(stuck, x, lower), np.where(stuck, x, upper)
    raise ValueError("A quantile is beyond the range of floating point.")
