"""Long columns can so nearly depend on each other that rounding decides the fit.

Raw powers of a year are such columns. A penalty hides their rounding only if it is not too small
beside their lengths, which standardising ensures.
"""

import numpy as np
from scipy import linalg

from linzoo.analytic.numerics.arrays import row_squares
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.summary.swamping import SWAMPING


def is_blurred(problem: Problem, penalty: float) -> bool:
    """Whether, in some direction, rounding rivals both the rows and γ ~ N(0, σ²/penalty)."""
    if problem.spectrum.values.max(initial=0.0) <= SWAMPING * penalty**0.5:
        return False
    # Pivoting takes the directions from strongest to weakest, as many as the rows can measure.
    triangle, order = linalg.qr(problem.design, mode="r", pivoting=True)
    size, lengths = min(triangle.shape), np.sqrt(row_squares(problem.design.T))[order]
    triangle, strengths = triangle[:size, :size], np.hypot(triangle.diagonal(), penalty**0.5)
    np.fill_diagonal(triangle, strengths)
    # How much of the columns' lengths cancels in each direction, for each unit that is left.
    directions = linalg.solve_triangular(triangle, np.eye(size))
    cancelled = np.linalg.norm(lengths[:size, None] * directions, axis=0)
    # A column that is passed over may be all rounding by then, and that may rival the pivot.
    passed_over = np.maximum.accumulate(lengths[::-1])[::-1][:size] / strengths
    return not np.all(np.maximum(cancelled, passed_over) <= SWAMPING)
