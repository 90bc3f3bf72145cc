"""Sums over the standardised residuals of some posterior draws, taken in one pass over the rows."""

from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics.arrays import Array, row_squares
from linzoo.analytic.numerics.parallel import blocks, thread_map
from linzoo.analytic.numerics.posterior.mixture import Posterior
from linzoo.analytic.numerics.posterior.parameters import Draws
from linzoo.data import Rows

BLOCK_NUMBERS = 100_000
# Curvature is sought up to cubes, and changing spread up to squares.
DEGREE = 3


@dataclass(frozen=True, eq=False)
class Scores:
    """Each array has one entry per draw along its last axis.

    `curvature` and `spread` are standard normal under the model. Their first axis is the
    direction (the fitted value, then each column) and their second the polynomial's degree.
    """

    rows: int
    skewness: Array
    kurtosis: Array
    largest: Array
    largest_row: int
    autocorrelation: Array
    curvature: Array
    spread: Array


def residual_scores(posterior: Posterior, rows: Rows, draws: Draws) -> Scores:
    problem, summary, n = posterior.problem, posterior.problem.summary, len(rows.y)
    slopes = posterior.centre[int(problem.intercept) :]
    factor, means = summary.factor[:, :-1], summary.mean[:-1]
    centres = np.append(means @ slopes, means)
    units = np.append(np.sqrt(row_squares(factor @ slopes) / summary.weight), summary.spreads[:-1])
    units[units == 0] = 1.0

    def sums(block: slice) -> list[Array]:
        # One row of overlap gives the pair of neighbours that straddles two blocks.
        reach = slice(block.start, min(block.stop + 1, n))
        roots = (
            np.ones(reach.stop - reach.start)
            if rows.weights is None
            else np.sqrt(rows.weights[reach])
        )
        r = rows.y[reach] - posterior.coefficients(draws) @ problem.rows(rows.X[reach]).T
        r *= roots
        r /= draws["sigma"][:, None]
        neighbours, count = np.vecdot(r[:, 1:], r[:, :-1]), block.stop - block.start
        r, roots = r[:, :count], roots[:count]
        size, square = np.abs(r), r * r
        powers = [r.sum(axis=1), square.sum(axis=1), np.vecdot(square, r), row_squares(square)]

        z = np.empty((len(centres), count))
        z[0], z[1:] = rows.X[block] @ slopes, rows.X[block].T
        z -= centres[:, None]
        z /= units[:, None]
        term, weighted = np.ones_like(z), r * roots
        moments, with_residual, with_size = [], [], []
        for degree in range(2 * DEGREE + 1):
            moments.append([term @ roots**2, term.sum(axis=1)])
            if degree <= DEGREE:
                with_residual.append(term @ weighted.T)
                with_size.append(term @ size.T)
            term *= z
        typical = size.mean(axis=0)
        worst = np.array([typical.max(), block.start + typical.argmax()])
        totals = (powers, neighbours, moments, with_residual, with_size)
        return [size.max(axis=1), worst, *map(np.array, totals)]

    width = max(len(draws["sigma"]), len(centres))
    # A few long shares, so that the partial sums take little room.
    size = max(BLOCK_NUMBERS // width, 64)

    def share(part: slice) -> list[Array]:
        results = [
            sums(slice(part.start + b.start, part.start + b.stop))
            for b in blocks(part.stop - part.start, size)
        ]
        return _combine(results)

    largest, worst, powers, neighbours, moments, with_residual, with_size = _combine(
        thread_map(share, blocks(n, 32 * size))
    )
    mean, second, third, fourth = powers / n
    variance = second - mean**2
    size_sd = np.sqrt(np.maximum(second - (with_size[0, 0] / n) ** 2, 1e-300))
    return Scores(
        rows=n,
        skewness=(third - 3 * mean * second + 2 * mean**3) / variance**1.5,
        kurtosis=(fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2,
        largest=largest,
        largest_row=int(worst[1]),
        autocorrelation=(neighbours - (n - 1) * mean**2) / (n * variance),
        curvature=_orthonormal(moments[:, 0], with_residual)[:, 2:] / np.sqrt(second),
        spread=_orthonormal(moments[:, 1], with_size)[:, 1:3] / size_sd,
    )


def _combine(parts: list[list[Array]]) -> list[Array]:
    largest, worst, *totals = zip(*parts, strict=True)
    return [
        np.max(largest, axis=0),
        max(worst, key=lambda w: w[0]),
        *(np.sum(t, axis=0) for t in totals),
    ]


def _orthonormal(moments: Array, products: Array) -> Array:
    """Products with the powers of z, as products with its orthonormal polynomials.

    This is Gram-Schmidt on the moment matrix. A power that adds nothing, such as the square of
    an indicator, gives zero.
    """
    degrees = np.arange(DEGREE + 1)
    gram, result = moments[degrees[:, None] + degrees], products.copy()
    for k in degrees:
        useful = gram[k, k] > 1e-8 * moments[2 * k]
        scale = useful / np.sqrt(np.where(useful, gram[k, k], 1.0))
        column = gram[k + 1 :, k] * scale
        result[k] *= scale[:, None]
        result[k + 1 :] -= column[..., None] * result[k]
        gram[k + 1 :, k + 1 :] -= column[:, None] * column
    return result.transpose(1, 0, 2)
