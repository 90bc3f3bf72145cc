"""What a mesh knows between its nodes, by a polynomial through those around the nearest."""

from functools import cache

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices
from linzoo.analytic.numerics.parallel import blocks
from linzoo.analytic.numerics.solvers.nodes.mesh import STRIDES, Mesh
from linzoo.analytic.numerics.solvers.nodes.rule import Integrand, total_sds

# The polynomial passes through so many nodes each way along each axis, or fewer near the edge.
REACH = 3
OFFSETS = np.arange(-REACH, REACH + 1)
BLOCK_NUMBERS = 200_000
# The error is measured at so many points.
PROBES = 32


@cache
def _lagrange() -> Array:
    """For each reach, the matrix that takes the powers of an offset to the nodes' weights."""
    matrices = np.zeros((REACH + 1, len(OFFSETS), len(OFFSETS)))
    for reach, matrix in enumerate(matrices):
        used = slice(REACH - reach, REACH + reach + 1)
        matrix[: 2 * reach + 1, used] = np.linalg.inv(np.vander(OFFSETS[used], increasing=True))
    return matrices


def interpolate(mesh: Mesh, values: Array, nodes: Indices, offsets: Array) -> Array:
    """Values (a row for each node) at some offsets from some nodes: in steps, and at most half."""
    size = len(mesh.step)
    around = np.indices((len(OFFSETS),) * size).reshape(size, -1).T - REACH
    distinct, which = np.unique(nodes, return_inverse=True)
    positions = mesh.find(mesh.keys[distinct, None] + around @ STRIDES[:size])
    reaches = np.where(positions < 0, np.abs(around).max(axis=1) - 1, REACH).min(axis=1)

    found = np.empty((len(nodes), values.shape[1]))
    for block in blocks(len(nodes), BLOCK_NUMBERS // (len(around) * values.shape[1])):
        own = which[block]
        powers = np.vander(offsets[block].ravel(), len(OFFSETS), increasing=True)
        along = powers.reshape(len(own), size, -1) @ _lagrange()[reaches[own]]
        weights = along[:, 0] if size == 1 else along[:, 0, :, None] * along[:, 1, None]
        found[block] = (weights.reshape(len(own), 1, -1) @ values[positions[own]])[:, 0]
    return found


def interpolation_error(integrand: Integrand, mesh: Mesh, weights: Array) -> float:
    """The most, in sds, by which interpolating moves a watched mean or sd.

    It is measured where it is worst, at the corners of cells, which are chosen by their weights.
    """
    nodes = np.searchsorted(np.cumsum(weights), (np.arange(PROBES) + 0.5) / PROBES)
    offsets = (np.arange(PROBES)[:, None] >> np.arange(len(mesh.step))) % 2 - 0.5
    points = mesh.points[nodes] + mesh.step * offsets
    values, kept = integrand.evaluate(points)
    if not np.isfinite(values).all():
        return np.inf
    gaps = interpolate(mesh, mesh.values[:, None], nodes, offsets)[:, 0] - values
    means, variances = integrand.watched(points, kept)
    rough = integrand.watched(points, interpolate(mesh, mesh.kept, nodes, offsets))
    # A heavy tail can make the whole sd far more than the usual one, so each node's own is used.
    overall = total_sds(means, variances, np.full(PROBES, 1 / PROBES))
    sds = np.where(variances > 0, np.sqrt(variances), overall[:, None])
    moves = np.hypot(rough[0] - means, np.sqrt(rough[1]) - np.sqrt(variances))
    of_kept = np.sqrt(np.mean((moves[overall > 0] / sds[overall > 0]) ** 2, axis=1))
    # By Cauchy and Schwarz, errors in the log density move a mean by at most their own spread.
    return float(np.sqrt(np.mean(gaps**2)) + of_kept.max(initial=0))
