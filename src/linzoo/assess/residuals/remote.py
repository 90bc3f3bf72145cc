"""Rows that lie far from all the rest in some column, as those with a missing-value code do.

Leverage does not find them, since k rows that share a code have about 1/k each. Seen from such
rows the others are a single point, and a trend among them is lost to rounding.
"""

import numpy as np

from linzoo.analytic.numerics import Array, blocks
from linzoo.assess.residuals.passes import BLOCK_NUMBERS
from linzoo.assess.residuals.span import CONSTANT

# A remote row is this many times further from the column's median than any other. A cubic among
# the others is lost at little more than that.
REMOTE = 100
# Any value from the bulk of a column serves as its median, so a sample is enough.
SAMPLED_ROWS = 200


def remote_rows(X: Array) -> Array:
    """Whether each row is remote."""
    middle = np.median(X[:: max(len(X) // SAMPLED_ROWS, 1)], axis=0)
    halfway = np.maximum(X.max(axis=0) - middle, middle - X.min(axis=0)) / 2
    inner = np.zeros(X.shape[1])
    for block in blocks(len(X), max(BLOCK_NUMBERS // max(X.shape[1], 1), 1)):
        distances = np.abs(X[block] - middle)
        distances[distances > halfway] = 0.0
        inner = np.maximum(inner, distances.max(axis=0))
    # If the inner rows are all equal, as in a factor's column, there is no trend to lose.
    gapped = (inner > CONSTANT * np.abs(middle)) & (REMOTE * inner < 2 * halfway)
    remote = np.zeros(len(X), dtype=bool)
    for column in np.flatnonzero(gapped):
        remote |= np.abs(X[:, column] - middle[column]) > halfway[column]
    return remote
