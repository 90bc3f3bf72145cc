"""Quasi-random points in the unit cube: a lattice sequence (Hickernell and others 2000).

Point i is φ(i) · (1, a, a², …) modulo one, where φ mirrors the binary digits of i about the point.
The first 2ᵏ points are a lattice, for every k. Shifting them all by one uniform vector makes each
uniform, so independent shifts give independent, unbiased estimates. A lattice is at its best on
an integrand that fades at the faces of the cube, as the weights of a heavy-tailed proposal do.
"""

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices

DIGITS = 20
MULTIPLIER = 17797


def lattice(positions: Indices, size: int) -> Array:
    """The points (rows) at some positions in the sequence, in so many dimensions."""
    digits = np.arange(DIGITS)
    mirrored = ((positions[:, None] >> digits) & 1) @ (1 << digits[::-1])
    generator = np.array([pow(MULTIPLIER, j, 2**DIGITS) for j in range(size)])
    return np.asarray(np.outer(mirrored, generator) % 2**DIGITS / 2**DIGITS)


def shifted(positions: Indices, shifts: Array) -> Array:
    """Each of those points under every one of the shifts (rows) in turn."""
    size = shifts.shape[1]
    points = (lattice(positions, size)[:, None] + shifts).reshape(-1, size)
    return np.asarray(points - np.floor(points))
