"""What the built-in checks measure, in the residuals or in replicates of them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from linzoo.analytic.numerics import Array, blocks, row_squares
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


def furthest(residuals: Residuals, limit: float) -> dict[int, float]:
    """By position among the rows, and largest first, the sizes of some studentised residuals.

    They are the largest, and every other that is beyond the limit.
    """
    sizes = {position: abs(value) for position, value in residuals.far.items()}
    for block in blocks(len(residuals), BLOCK_NUMBERS):
        values = np.abs(residuals.studentised(block))
        for place in (values.argmax(), *np.flatnonzero(values > limit)):
            at = block.start + int(place)
            sizes[at if residuals.used is None else int(residuals.used[at])] = float(values[place])
    first, *others = sorted(sizes, key=lambda position: -sizes[position])
    return {each: sizes[each] for each in (first, *others) if each == first or sizes[each] > limit}
