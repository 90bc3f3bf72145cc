"""Leaving out a row within one component, from the fit to all the rows.

With residual e and leverage h, the other rows miss the row by e/(1 − h), and their misfit is
smaller by e²/(1 − h). The row's predictive is t with one degree of freedom fewer. This is exact,
but each subtraction can cancel, and then it leaves only rounding error.
"""

from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics.arrays import EPSILON, Array, row_squares
from linzoo.analytic.numerics.loo.placing import Placed
from linzoo.analytic.numerics.maths import student
from linzoo.analytic.numerics.posterior.components import Components

# Subtractions that leave less than this share, between them, keep under nine digits of sixteen.
CANCELLED = 1e-7
# Targets that differ by less than this share of their length are the same.
SAME_TARGET = 1e-12
# Blocks of about this many numbers stay in the cache.
BLOCK_NUMBERS, MIN_BLOCK_ROWS = 100_000, 256


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Rows by components, after multiplying each row by √w. The last two are one per row.

    Attributes:
        error: the response minus the centre of its held-out t distribution.
        scale, log_density: that distribution's scale, and its log density at the response.
        residual, leverage: e and h, in the fit to all the rows.
        noise: the variance of a row given θ and the other rows, over σ²/w. It may be one column.
        least_squares_leverage: h if nothing were shrunk.
        cancelled: whether rounding spoils the row's error, scale and density.
    """

    error: Array
    scale: Array
    log_density: Array
    residual: Array
    leverage: Array
    noise: Array
    least_squares_leverage: Array
    cancelled: Array


def block_rows(components: Components) -> int:
    """How many rows to give `hold_out` at a time."""
    return max(BLOCK_NUMBERS // max(len(components), components.problem.size), MIN_BLOCK_ROWS)


def hold_out(components: Components, rows: Placed) -> HeldOut:
    """Each row's predictive distribution given all the others, in each component."""
    problem = components.problem
    least_squares_leverage = row_squares(rows.flat) + row_squares(rows.rotated)

    # e and 1 − h are each what shrinkage leaves, plus what least squares would leave.
    residual, one_minus_h = _left_by_shrinkage(components, rows)
    if problem.dof > problem.spectrum.rank:
        residual += (rows.gaps - rows.rotated @ rows.target)[:, None]
        one_minus_h += 1 - least_squares_leverage[:, None]
        full_size = 1.0
    else:
        # Least squares fits every row. Under light shrinkage every 1 − h is then small, and
        # loses digits only if it is far smaller than the others.
        full_size = one_minus_h.min(axis=1).max()
    noise = np.ones((len(residual), 1))
    return without_each(components, residual, one_minus_h, noise, least_squares_leverage, full_size)


def _left_by_shrinkage(components: Components, rows: Placed) -> tuple[Array, Array]:
    """`Components.residuals`, for the rows' own target.

    Rounding turns the weakest directions among themselves, so that target may differ from the
    spectrum's, by d. The residual then gains uᵀM⁻¹d, the cross term of (u + d)ᵀM⁻¹(u + d).
    """
    residual, squares = components.residuals(rows.rotated)
    difference = rows.target - components.problem.spectrum.target
    length = np.linalg.norm(difference)
    if length > SAME_TARGET * np.linalg.norm(rows.target):
        unit = difference / length
        _, shifted = components.residuals(np.vstack([rows.rotated + unit, unit]))
        residual += (shifted[:-1] - squares - shifted[-1]) * (length / 2)
    return residual, squares


def without_each(
    components: Components,
    residual: Array,
    one_minus_h: Array,
    noise: Array,
    least_squares_leverage: Array,
    full_size: float = 1.0,
) -> HeldOut:
    """The shortcut itself. 1 − h is rounded in proportion to `full_size`, and is overwritten."""
    np.maximum(one_minus_h, EPSILON * full_size, out=one_minus_h)
    share_left = one_minus_h.min(axis=1) / full_size
    error = residual / one_minus_h

    df, variance = components.df, components.scale_squared
    if np.isfinite(df):
        misfit_left = np.maximum(1 - error * residual / (df * noise * variance), EPSILON)
        share_left *= misfit_left.min(axis=1)
        variance = misfit_left * (variance * df / (df - 1))
    scale = np.sqrt(variance * noise / one_minus_h)
    log_density = student.log_density((error / scale) ** 2, df - 1) - np.log(scale)
    leverage = np.maximum(1 - one_minus_h, 0.0)
    cancelled = share_left < CANCELLED
    return HeldOut(
        error, scale, log_density, residual, leverage, noise, least_squares_leverage, cancelled
    )
