"""A distribution function from a table. For t: fifty times SciPy's speed, and good to 1e-10."""

from collections.abc import Callable

import numpy as np
from numba import types

from linzoo.analytic.numerics.arrays import Array, Indices
from linzoo.analytic.numerics.compiling import compiled

CELLS = 2048
# Read-only types also take writable arrays, so the loop is compiled once for all its callers.
VECTOR, MATRIX = (types.Array(types.float64, axes, "C", readonly=True) for axes in (1, 2))
POSITIONS = types.Array(types.intp, 1, "C", readonly=True)


def tabulate(cdf: Callable[[Array], Array], pdf: Callable[[Array], Array]) -> Array:
    """Hermite cubics for the cdf on equal cells of v = z / (1 + |z|), which maps z to (−1, 1)."""
    v = np.linspace(-1, 1, CELLS + 1)[1:-1]
    z = v / (1 - np.abs(v))
    value = np.concatenate([[0.0], cdf(z), [1.0, 1.0]])
    slope = np.concatenate([[0.0], pdf(z) * (1 + np.abs(z)) ** 2 * 2 / CELLS, [0.0, 0.0]])
    rise, before, after = np.diff(value), slope[:-1], slope[1:]
    return np.column_stack(
        [value[:-1], before, 3 * rise - 2 * before - after, before + after - 2 * rise]
    )


@compiled((VECTOR, POSITIONS, MATRIX, MATRIX, MATRIX, MATRIX))
def tabulated_mixture(
    x: Array, which: Indices, loc: Array, scale: Array, weights: Array, cubics: Array
) -> tuple[Array, Array]:
    """`weights` has one row for all the mixtures, or one for each."""
    cdf, pdf, count = np.empty(len(x)), np.empty(len(x)), loc.shape[1]
    cells, offsets, stretch = np.empty(count, np.uint32), np.empty(count), np.empty(count)
    for i in range(len(x)):
        row = which[i]
        weighted_as = min(row, len(weights) - 1)
        # The divisions have a loop of their own, without look-ups, so that it can be vectorised.
        for c in range(count):
            gap = x[i] - loc[row, c]
            inverse = 1 / (scale[row, c] + abs(gap))
            position = (gap * inverse + 1) * (CELLS / 2)
            # A NaN fails the comparison, and must not become an index.
            cell = np.int32(min(position, CELLS) if position > 0 else 0.0)
            cells[c], offsets[c], stretch[c] = cell, position - cell, scale[row, c] * inverse**2
        total, slope = 0.0, 0.0
        for c in range(count):
            k, s, weight = cells[c], offsets[c], weights[weighted_as, c]
            c0, c1, c2, c3 = cubics[k, 0], cubics[k, 1], cubics[k, 2], cubics[k, 3]
            total += weight * (c0 + s * (c1 + s * (c2 + s * c3)))
            slope += weight * stretch[c] * (c1 + s * (2 * c2 + 3 * s * c3))
        cdf[i], pdf[i] = total, slope * (CELLS / 2)
    return cdf, pdf
