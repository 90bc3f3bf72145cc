"""Read a covariance's Cholesky factor as log sds and partial correlations.

A packed factor has each row's entries as they are, and then the log of its diagonal. That makes a
funnel, since all of a row shrinks with its sd. The log of the row's length, and the inverse
hyperbolic tangents of its partial correlations, make none: under an LKJ prior they are independent.
Importance sampling then needs about a fifth of the nodes.
"""

from dataclasses import replace

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.automatic.exploring.terrain import Terrain


def by_correlations(terrain: Terrain) -> Terrain:
    """The same distribution, and the same integral, over the new coordinates."""
    factors = terrain.factors

    def evaluate(unpacked: Array) -> tuple[Array, Array]:
        points, log_jacobian = pack(unpacked, factors)
        values, kept = terrain.evaluate(points)
        return values + log_jacobian, kept

    return replace(
        terrain,
        evaluate=evaluate,
        watched=lambda unpacked, kept: terrain.watched(pack(unpacked, factors)[0], kept),
        start=unpack(terrain.start[None], factors)[0],
        scatter=lambda count, rng: unpack(terrain.scatter(count, rng), factors),
        images=lambda point: unpack(terrain.images(pack(point[None], factors)[0][0]), factors),
        factors=(),
    )


def unpack(points: Array, factors: tuple[slice, ...]) -> Array:
    """Each entry is compared with the length of the part of its row that comes after it."""
    unpacked = points.copy()
    for *entries, diagonal in _rows(factors):
        length = np.exp(points[:, diagonal])
        for entry in reversed(entries):
            unpacked[:, entry] = np.arcsinh(points[:, entry] / length)
            length = np.hypot(length, points[:, entry])
            unpacked[:, diagonal] = np.log(length)
    return unpacked


def pack(unpacked: Array, factors: tuple[slice, ...]) -> tuple[Array, Array]:
    """The inverse of `unpack`, and the log of the volume by which it stretches."""
    points, log_jacobian = unpacked.copy(), np.zeros(len(unpacked))
    for *entries, diagonal in _rows(factors):
        log_length = unpacked[:, diagonal]
        for entry in entries:
            angle = unpacked[:, entry]
            points[:, entry] = np.exp(log_length) * np.tanh(angle)
            log_jacobian += log_length
            log_cosh = np.logaddexp(angle, -angle) - np.log(2)
            log_length = log_length - log_cosh
        points[:, diagonal] = log_length
    return points, log_jacobian


def _rows(factors: tuple[slice, ...]) -> list[range]:
    """The coordinates in each row of each factor. A row has one more than the row before."""
    rows = []
    for factor in factors:
        start, length = factor.start, 1
        while start < factor.stop:
            rows.append(range(start, start + length))
            start, length = start + length, length + 1
    return rows
