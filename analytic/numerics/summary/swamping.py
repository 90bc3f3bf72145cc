"""Refusing rows whose ordinary values a summary would lose to rounding.

A missing-value code such as 1e20 swamps the rest of its column. That alone does no harm, since
the column's coefficient is then as small as the code is large. But if two columns hold it in the
same rows, all that tells them apart is lost, and the summary is that of two exact copies. No
later step could know the difference, so it is checked here.
"""

import numpy as np

from linzoo.analytic.numerics.arrays import EPSILON, Array, Indices, row_squares

# With a value this many times the width of the others, rounding moves a mean by 1% of its sd.
SWAMPING = 3e12
# A code is large. A bump of height one, in a column that is otherwise nearly zero, is not a code.
SMALLEST_CODE = 900
# Columns of unit length that differ by less than this are alike.
ALIKE = 1e-9


def suspects(sizes: Array) -> Indices:
    """The columns that are large enough to hold a code."""
    return np.flatnonzero(sizes > SMALLEST_CODE)


def usual_widths(values: Array) -> Array:
    """About how widely each column's values range, leaving out any that are far from the rest.

    It is the median gap between neighbouring values that differ, times the number of such gaps.
    """
    ordered = np.sort(values, axis=0)
    gaps = np.diff(ordered, axis=0, prepend=ordered[:1])
    differ = gaps > 100 * EPSILON * np.abs(ordered)
    counts = differ.sum(axis=0)
    gaps = np.sort(np.where(differ, gaps, np.inf), axis=0)
    middle = np.maximum(counts - 1, 0) // 2
    return np.asarray(gaps[middle, np.arange(len(middle))] * np.maximum(counts, 1))


def require_digits(factor: Array, sizes: Array, columns: Indices, widths: Array) -> None:
    """Refuse a factor in which some of `columns` are swamped, and others then repeat them.

    A column's size is the one value that would give it its length. `widths` are those of `columns`.
    """
    swamped = columns[sizes[columns] > SWAMPING * widths]
    if len(swamped) == 0:
        return
    unit = factor[:, sizes > 0] / np.sqrt(row_squares(factor.T))[sizes > 0]
    coded = factor[:, swamped] / np.sqrt(row_squares(factor[:, swamped].T))
    # The swamped columns, and any like one of them, such as a flag for its missing values.
    involved = unit[:, np.abs(coded.T @ unit).max(axis=0) > 1 - ALIKE]
    if np.linalg.matrix_rank(involved, tol=ALIKE) < min(involved.shape):
        raise ValueError(
            f"Values of up to about {sizes[swamped].max():.0e} are so far beyond the rest of their "
            "column that rounding loses the rest, and another column marks the same rows. If they "
            "are codes for missing values, replace them by NaN."
        )
