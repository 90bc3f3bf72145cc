"""The residual sum of squares of every subset of terms, a chunk at a time.

A subset is a bit mask. Counting upwards adds one term to a subset met before, so each costs one
step of modified Gram-Schmidt on the few columns still undecided.
"""

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.compiling import compiled


@compiled()
def residual_squares(columns: Array, edges: Array, first: int, count: int) -> Array:
    """For `count` masks from `first` on. `count` is a power of two that divides `first`.

    Row 0 of `columns` is the target, and rows edges[t] to edges[t + 1] are the columns of term t.
    """
    terms, length = len(edges) - 1, columns.shape[1]
    # states[t] holds the target and the terms below t, with the latest subset that ends at t
    # projected out. The last holds the columns themselves.
    states = np.empty((terms + 1, len(columns), length))
    states[terms] = columns
    squares, unit = np.empty(count), np.empty(length)
    for mask in range(first, first + count):
        lowest = 0
        while lowest < terms and not mask >> lowest & 1:
            lowest += 1
        parent = terms if mask == first else lowest + 1
        while parent < terms and not mask >> parent & 1:
            parent += 1
        for term in range(parent - 1, lowest - 1, -1):
            if not mask >> term & 1:
                continue
            source, state = states[parent], states[term]
            for pivot in range(edges[term + 1] - 1, edges[term] - 1, -1):
                size = 0.0
                for k in range(length):
                    unit[k] = source[pivot, k]
                    size += unit[k] * unit[k]
                for column in range(pivot):
                    overlap = 0.0
                    for k in range(length):
                        overlap += unit[k] * source[column, k]
                    overlap /= size
                    for k in range(length):
                        state[column, k] = source[column, k] - overlap * unit[k]
                source = state
            parent = term
        total = 0.0
        for k in range(length):
            total += states[lowest, 0, k] ** 2
        squares[mask - first] = total
    return squares
