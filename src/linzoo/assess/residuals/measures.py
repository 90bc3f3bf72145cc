"""What the built-in checks measure, in the residuals or in replicates of them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from linzoo.analytic.numerics.arrays import Array, row_squares
from linzoo.analytic.numerics.parallel import blocks
from linzoo.assess.residuals.passes import BLOCK_NUMBERS, total
from linzoo.assess.residuals.record import Residuals
from linzoo.assess.residuals.trends import Trends


@dataclass(frozen=True, eq=False)
class Measures:
    """Each array has one entry per replicate along its last axis; the data's have just one.

    `curvature` and `spread` are in standard errors, by direction and then by polynomial.
    """

    skewness: Array
    kurtosis: Array
    autocorrelation: Array
    curvature: Array
    spread: Array

    @classmethod
    def of(cls, residuals: Residuals, trends: Trends) -> Self:
        raw = np.atleast_2d(residuals.raw)

        def sums(block: slice) -> list[Array]:
            r = np.atleast_2d(residuals.held_out(block))
            square = r * r
            powers = [r.sum(axis=1), square.sum(axis=1), np.vecdot(square, r), row_squares(square)]
            return [np.array(powers)]

        mean, second, third, fourth = total(sums, len(residuals), len(raw))[0] / len(residuals)
        variance = second - mean**2
        return cls(
            (third - 3 * mean * second + 2 * mean**3) / variance**1.5,
            (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2,
            np.vecdot(raw[:, 1:], raw[:, :-1]) / row_squares(raw),
            *trends.scores(residuals),
        )


def strongest(scores: Array) -> Array:
    """The largest size of any trend, in each replicate."""
    return np.asarray(np.abs(scores).max(axis=(0, 1), initial=0.0))


def furthest(residuals: Residuals) -> tuple[int, float]:
    """The position among the rows of the largest studentised residual, and its size."""
    candidates = dict(residuals.far)
    for block in blocks(len(residuals), BLOCK_NUMBERS):
        values = residuals.studentised(block)
        place = block.start + int(np.abs(values).argmax())
        position = place if residuals.used is None else int(residuals.used[place])
        candidates[position] = float(values[place - block.start])
    position = max(candidates, key=lambda each: abs(candidates[each]))
    return position, abs(candidates[position])
