"""What is left of an error some times later.

Given the error k times before, an error has the mean ρᵏ times that, and the variance
σ² (1 − ρ²ᵏ)/(1 − ρ²). An error with none before it follows an infinite gap.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import lapack

from linzoo.analytic.numerics.arrays import Array

# Beyond this atanh ρ, floating point cannot tell ρ from ±1.
FURTHEST = 18.0


@dataclass(frozen=True, eq=False)
class Decay:
    """Each array has the leading axes of ρ, then an entry for each gap.

    Attributes:
        kept, lost: ρᵏ and 1 − ρᵏ, each with all its digits.
        variance: of what is new, in units of σ².
    """

    kept: Array
    lost: Array
    variance: Array

    @classmethod
    def over(cls, gaps: Array, atanh_rho: Array) -> Self:
        distinct, places = np.unique(gaps, return_inverse=True)
        t = np.clip(atanh_rho, -FURTHEST, FURTHEST)[..., None]
        with np.errstate(divide="ignore", invalid="ignore"):
            log_size = -2 * np.arctanh(np.exp(-2 * np.abs(t)))
            negative = (t < 0) & (distinct % 2 == 1)
        logs = distinct * log_size
        kept = np.where(negative, -np.exp(logs), np.exp(logs))
        lost = np.where(negative, 1 - kept, -np.expm1(logs))
        variance = np.expm1(2 * logs) / np.expm1(2 * log_size)
        return cls(*(each.take(places, axis=-1) for each in (kept, lost, variance)))

    def series(self, innovations: Array) -> Array:
        """e_i = kept_i e_(i−1) + innovations_i along the last axis, with nothing before e_0."""
        # All the series, end to end, are one bidiagonal system.
        band = np.ones((*innovations.shape, 2))
        band[..., :-1, 1], band[..., -1:, 1] = -self.kept[..., 1:], 0.0
        solved, _ = lapack.dtbtrs(band.reshape(-1, 2).T, innovations.reshape(-1, 1), uplo="L")
        return np.asarray(solved.reshape(innovations.shape))


def between(before: Array, after: Array, atanh_rho: Array) -> tuple[Array, Array, Array]:
    """Given its neighbours at these gaps: the share of each in an error's mean, and its variance.

    The other errors say no more. Laid out as a `Decay` is.
    """
    left, right = Decay.over(before, atanh_rho), Decay.over(after, atanh_rho)
    variance = 1 / (1 / left.variance + right.kept**2 / right.variance)
    return variance * left.kept / left.variance, variance * right.kept / right.variance, variance


def gaps_before(times: Array | None, count: int, last: float = -np.inf) -> Array:
    """How long after the row before each row comes. Rows without times are infinitely far apart."""
    return np.full(count, np.inf) if times is None else np.diff(times, prepend=last)
