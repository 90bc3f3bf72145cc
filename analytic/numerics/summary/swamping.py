"""Refusing rows whose ordinary values a summary would lose to rounding.

A missing-value code such as 1e20 swamps the rest of its column. That alone does no harm, since
the column's coefficient is then as small as the code is large. But if two columns hold it in the
same rows, all that tells them apart is lost, and the summary is that of two exact copies. No
later step could know the difference, so the summary notes it.

Only the prior tells whether the loss matters, so the refusal waits for it.
"""

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices, row_squares

# With a value this many times the width of the others, rounding moves a mean by 1% of its sd.
SWAMPING = 3e12
# A code is large. A bump of height one, in a column that is otherwise nearly zero, is not a code.
SMALLEST_CODE = 900
# Columns of unit length that differ by less than this are alike.
ALIKE = 1e-9
# Values that differ by less than this share are one value, written twice.
SAME_VALUE = 1e-11
# A column has few codes. If more of its values are so many widths apart, as along a decay, they
# are measurements, unless they are huge: a product with a coded column has many values too.
MOST_CODES, FAR, LARGEST_MEASUREMENT = 3, 1e3, 1e13


def suspects(sizes: Array) -> Indices:
    """The columns that are large enough to hold a code."""
    return np.flatnonzero(sizes > SMALLEST_CODE)


def usual_widths(values: Array, sizes: Array) -> Array:
    """About how widely each column's values range, leaving out any that could be codes.

    It is the median gap between neighbouring values that differ, times the number of such gaps.
    """
    ordered = np.sort(values, axis=0)
    gaps = np.diff(ordered, axis=0, prepend=ordered[:1])
    differ = gaps > SAME_VALUE * np.abs(ordered)
    counts = differ.sum(axis=0)
    middle = np.maximum(counts - 1, 0) // 2
    medians = np.sort(np.where(differ, gaps, np.inf), axis=0)[middle, np.arange(len(middle))]
    widths = medians * np.maximum(counts, 1)

    far_values = (differ & (gaps > FAR * widths)).sum(axis=0)
    measured = (far_values > MOST_CODES) & (sizes < LARGEST_MEASUREMENT)
    return np.where(measured, sizes, widths)


def repeated_code(factor: Array, sizes: Array, columns: Indices, widths: Array) -> float:
    """The size of a value that swamps one of `columns`, if other columns then repeat it; or zero.

    A column's size is the one value that would give it its length. `widths` are those of `columns`.
    """
    swamped = columns[sizes[columns] > SWAMPING * widths]
    if len(swamped) == 0:
        return 0.0
    unit, coded = _unit_columns(factor), _unit_columns(factor[:, swamped])
    # The swamped columns, and any like one of them, such as a flag for its missing values.
    involved = unit[:, np.abs(coded.T @ unit).max(axis=0) > 1 - ALIKE]
    repeated = np.linalg.matrix_rank(involved, tol=ALIKE) < min(involved.shape)
    return float(sizes[swamped].max()) if repeated else 0.0


def require_digits(
    factor: Array, code: float, scale: Array | float = 1.0, penalty: float = 0.0
) -> None:
    """Refuse a factor with a `repeated_code`, unless the fit can do without what was lost.

    The slopes' prior is N(0, σ² scale²/penalty). The defaults suit a prior that may be any width.
    """
    if code == 0:
        return
    unit = _unit_columns(factor)
    if np.linalg.matrix_rank(unit, tol=ALIKE) == unit.shape[1]:
        # Later rows have told the columns apart.
        return
    # Rounding adds a direction of its own to the design. That is harmless if the penalty shrinks
    # it away, or if the columns are so many that they already reach every direction more strongly.
    design = factor[:, :-1] * scale
    weakest = np.linalg.svdvals(design)[-1] if len(design) <= design.shape[1] else 0.0
    if row_squares(design.T).max() > SWAMPING**2 * (weakest**2 + penalty):
        raise ValueError(
            f"Values of up to about {code:.0e} are so far beyond the rest of their "
            "column that rounding loses the rest, and another column marks the same rows. If they "
            "are codes for missing values, replace them by NaN."
        )


def _unit_columns(factor: Array) -> Array:
    """Without any that are constant."""
    lengths = np.sqrt(row_squares(factor.T))
    return np.asarray(factor[:, lengths > 0] / lengths[lengths > 0])
