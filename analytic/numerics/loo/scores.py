"""Where a row falls in its held-out distribution, as a standard normal score.

A probability next to one has lost its digits, so the work is done on the smaller tail, in logs.
"""

import numpy as np
from scipy import special

from linzoo.analytic.numerics.arrays import Array, log_sum_exp
from linzoo.analytic.numerics.maths import student

# A smaller probability is about to underflow.
SMALLEST_TAIL = 1e-300


def log_upper_tail(z: Array, df: float) -> Array:
    """log P(T > z) for the standard t, however large z is."""
    if np.isinf(df):
        return np.asarray(special.log_ndtr(-z))
    tail = student.cdf(-z, df)
    result = np.log(np.maximum(tail, SMALLEST_TAIL))
    far = tail < SMALLEST_TAIL
    # The first two terms of the tail's ratio to the density. Here z > 37, so the next is < 2e-6.
    squares = z[far] ** 2
    ratio = (1 + squares / df) / z[far] * (1 - df / (df + 2) / squares)
    result[far] = student.log_density(squares, df) + np.log(ratio)
    return np.asarray(result)


def normal_scores(error: Array, scale: Array, weights: Array, df: float, tabulate: bool) -> Array:
    """Φ⁻¹(PIT) for rows that lie `error` above the centres of a mixture of t distributions.

    The arrays are rows by components. `tabulate` repays itself on many of them.
    """
    rows = np.arange(len(error))
    zero = np.zeros(len(error))
    pit, _ = student.mixture_cdf_and_pdf(zero, rows, -error, scale, weights, df, tabulate)
    scores: Array = special.ndtri(pit)
    far = np.flatnonzero(np.minimum(pit, 1 - pit) < student.TABLE_TAIL)
    with np.errstate(divide="ignore"):
        scores[far] = scores_in_logs(error[far] / scale[far], np.log(weights[far]), df)
    return scores


def scores_in_logs(z: Array, log_weights: Array, df: float) -> Array:
    """`normal_scores`, from error/scale: slower, but right when tails or weights underflow."""
    above, below = (log_sum_exp(log_weights + log_upper_tail(each, df)) for each in (z, -z))
    size = -special.ndtri_exp(np.minimum(above, below))
    return np.where(above < below, size, -size)
