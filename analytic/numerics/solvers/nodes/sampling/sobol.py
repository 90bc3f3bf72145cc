"""Scrambled Sobol points, which fill the unit cube more evenly than random ones do.

Along each axis, point i is the exclusive or of the direction numbers that the bits of i pick out.
Scrambling (Matoušek 1998) keeps the evenness and makes each point uniform, so independent scrambles
give independent, unbiased estimates. SciPy's own take longer to import than most fits take to run.

Now and then two axes share their leading digit over the first few hundred points, which correlates
them at 0.6. Scrambling cannot undo that. So each scramble has direction numbers of its own, and
such a flaw is in one of them, not in all.
"""

from functools import cache
from itertools import count

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices

# A coordinate has so many binary digits, which also limits the length of the sequence.
DIGITS = 30


class Sobol:
    """Several scrambled sequences, whose length is always a power of two."""

    def __init__(self, size: int, scrambles: int, rng: np.random.Generator) -> None:
        self._directions = np.dstack([_directions(axis, scrambles, rng) for axis in range(size)])
        # Each digit that is set flips a random choice of the digits after it.
        self._digits = 1 << np.arange(DIGITS)
        self._flips = self._digits | rng.integers(self._digits, size=(scrambles, size, DIGITS))
        self._points = rng.integers(2**DIGITS, size=(1, scrambles, size))

    def first(self, length: int) -> Array:
        """So many points (rows), taken from each scramble in turn."""
        while self._points[..., 0].size < length:
            direction = self._directions[len(self._points).bit_length() - 1, :, :, None]
            flips = np.where(direction & self._digits, self._flips, 0)
            scrambled = np.bitwise_xor.reduce(flips, axis=-1)
            self._points = np.concatenate([self._points, self._points ^ scrambled])
        points = self._points.reshape(-1, self._points.shape[-1])[:length]
        return np.asarray((points + 0.5) / 2**DIGITS)


def _directions(axis: int, scrambles: int, rng: np.random.Generator) -> Indices:
    """Sobol's recurrence, with a column for each scramble.

    Any odd starting numbers give the same guarantee, so they are random.
    """
    if axis == 0:
        return np.array([np.full(scrambles, 1 << (DIGITS - 1 - k)) for k in range(DIGITS)])
    polynomial = _irreducible(axis)
    degree = polynomial.bit_length() - 1
    odd = [2 * rng.integers(1 << k, size=scrambles) + 1 for k in range(degree)]
    numbers = [each << (DIGITS - 1 - k) for k, each in enumerate(odd)]
    lags = [lag for lag in range(1, degree + 1) if polynomial >> (degree - lag) & 1]
    while len(numbers) < DIGITS:
        number = numbers[-degree] >> degree
        for lag in lags:
            number ^= numbers[-lag]
        numbers.append(number)
    return np.array(numbers)


@cache
def _irreducible(n: int) -> int:
    """The nth polynomial modulo two that has no factor, counting x as 0. Bits are coefficients."""
    earlier = [_irreducible(k) for k in range(n)]
    return next(p for p in count(2) if all(_remainder(p, factor) for factor in earlier))


def _remainder(polynomial: int, divisor: int) -> int:
    while polynomial.bit_length() >= divisor.bit_length():
        polynomial ^= divisor << (polynomial.bit_length() - divisor.bit_length())
    return polynomial
