"""Lay an even mesh over the places where a density in one or two dimensions has mass.

The trapezoid rule weighs each node by its density. Its error is the density's Fourier transform at
one cycle a step, and the rule on every other node errs by the transform at half of that. So a mesh
that agrees with its halves has seen the whole spectrum, and knows the density between its nodes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices
from linzoo.analytic.numerics.maths.quadrature import AGREEMENT
from linzoo.analytic.numerics.solvers.nodes.climbing import Peak, climb
from linzoo.analytic.numerics.solvers.nodes.rule import Integrand, against_a_wall

# A node matters if it has this share of the integral or of a moment. The rest add up to about 1e-7.
MATTERS = 1e-10
# The nodes along each side of the first scan of the box, by dimension, and what the scan may cost.
SCAN_SIDE, LEAST_SCAN_SIDE, SCAN_SECONDS = {1: 36, 2: 14}, 5, 0.3
# The scan's summits are climbed, unless there is just one and it bends by less than this in a step.
SHARP, MOST_CLIMBS = 4.0, 12
# Around a peak, the first mesh has steps of so many sds, and so many steps each way.
PEAK_STEP, PEAK_REACH = 1.2, 5
# A mesh grows at most so many times, each by so many steps, or by more if they add only half
# to its size, or cost only this long.
MOST_RUNS, LONG_RUN, RUN_SECONDS = 400, 32, 0.002
# Moments need no resolution between nodes, and are good to the square of this.
AGREEMENT_OF_MOMENTS = 1e-3
# The step is aimed a little finer than seems needed. A step that fails shrinks within these bounds.
MARGIN, LEAST_SHRINKING, MOST_SHRINKING = 0.83, 0.8, 0.1
# Past a wall, there may be this share of the integral or of a moment.
MOST_PAST_A_WALL = 1e-4
# A cell's two whole-number coordinates are packed in one key, which sorts and searches quickly.
STRIDES = np.array([1, 2**31])


class UnresolvedError(ValueError):
    """No mesh of the size allowed resolves the density."""


@dataclass(frozen=True, eq=False)
class Mesh:
    """The log density at origin + step · cell, for some cells, in the order of their keys."""

    origin: Array
    step: Array
    cells: Indices
    values: Array
    kept: Array

    @cached_property
    def points(self) -> Array:
        return np.asarray(self.origin + self.step * self.cells)

    @cached_property
    def keys(self) -> Indices:
        return _keys(self.cells)

    def find(self, keys: Indices) -> Indices:
        """The position of each key, or −1."""
        positions = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[positions] == keys, positions, -1)

    @cached_property
    def neighbours(self) -> Indices:
        """The position of the node before and after (first axis) each node, along each axis."""
        strides = STRIDES[: len(self.step), None]
        return self.find(self.keys + np.array([-strides, strides]))

    def changes(self, values: Array) -> Array:
        """How much higher some values are at each of the `neighbours`; nan if there is none."""
        with np.errstate(invalid="ignore"):
            return np.asarray(np.append(values, np.nan)[self.neighbours] - values)

    @cached_property
    def bends(self) -> Array:
        """Minus the second difference along each axis (rows); zero where it is not known."""
        bends = -self.changes(self.values).sum(axis=0)
        return np.where(np.isfinite(bends), bends, 0.0)

    def disagreement(self, weights: Array) -> Array:
        """How far each row of weights is from its half mesh, along each axis and the diagonal."""
        parities = np.column_stack([self.cells, self.cells.sum(axis=1)]) % 2
        return np.asarray(np.abs(weights @ (1.0 - 2 * parities)))

    def take(self, which: Array) -> "Mesh":
        return Mesh(self.origin, self.step, self.cells[which], self.values[which], self.kept[which])


def lay_mesh(
    integrand: Integrand, most: int, peaks: list[Peak] | None = None
) -> tuple[Mesh, float]:
    """The nodes that matter, and the share of the integral that seems to lie past a wall."""
    mesh = _around(integrand, peaks) if peaks else _first_mesh(integrand)
    while True:
        mesh, shares = _grow(integrand, mesh, most)
        largest = shares.max(axis=0)
        past_a_wall = _past_a_wall(mesh, shares)
        shrinking = _shrinking(mesh, shares, past_a_wall)
        if (shrinking == 1).all():
            return mesh.take(largest > MATTERS), float(past_a_wall[0])
        mesh = _finer(integrand, mesh.take(largest > MATTERS), shrinking, most)


def refined(integrand: Integrand, mesh: Mesh, shrinking: float, most: int) -> Mesh:
    """The nodes that matter, with every step multiplied by so much."""
    finer = _finer(integrand, mesh, np.full(len(mesh.step), shrinking), most)
    finer, shares = _grow(integrand, finer, most)
    return finer.take(shares.max(axis=0) > MATTERS)


def _keys(cells: Indices) -> Indices:
    return np.asarray(cells @ STRIDES[: cells.shape[1]])


def _distinct(cells: Indices) -> Indices:
    cells = cells.reshape(-1, cells.shape[-1])
    return np.asarray(cells[np.unique(_keys(cells), return_index=True)[1]])


def _block(lengths: Indices) -> Indices:
    """All cells from zero up to, and not including, the lengths."""
    return np.indices(tuple(lengths)).reshape(len(lengths), -1).T


def _evaluated(integrand: Integrand, origin: Array, step: Array, cells: Indices) -> Mesh:
    cells = _distinct(cells)
    return Mesh(origin, step, cells, *integrand.evaluate(origin + step * cells))


def _first_mesh(integrand: Integrand) -> Mesh:
    """A scan of the box; or, if that does not resolve one peak, a mesh on each that it leads to."""
    mesh = _scan(integrand)
    summits = _summits(mesh)
    bends = mesh.bends[:, summits]
    if len(summits) == 1 and 0 < bends.min() <= bends.max() < SHARP:
        return mesh
    starts = mesh.points[summits[:MOST_CLIMBS]] if len(summits) else integrand.start[None]
    return _around(integrand, climb(integrand, starts))


def _scan(integrand: Integrand) -> Mesh:
    size = len(integrand.start)
    side = int(integrand.affordable(SCAN_SECONDS) ** (1 / size))
    side = min(max(side, LEAST_SCAN_SIDE), SCAN_SIDE[size])
    step = (integrand.high - integrand.low) / (side - 1)
    # The guess at a mode is one of the nodes.
    first = np.round((integrand.low - integrand.start) / step).astype(np.intp)
    cells = np.vstack([first + _block(np.full(size, side)), np.zeros_like(first)])
    return _evaluated(integrand, integrand.start, step, cells)


def _summits(mesh: Mesh) -> Indices:
    """The nodes that are no lower than any neighbour, the highest first."""
    lower = (mesh.changes(mesh.values) > 0).any(axis=(0, 1))
    summits = np.flatnonzero(~lower & np.isfinite(mesh.values))
    return summits[np.argsort(-mesh.values[summits])]


def _around(integrand: Integrand, peaks: list[Peak]) -> Mesh:
    """A coarse mesh on each peak. Its step along an axis suits the narrowest cut along it."""
    cuts = [np.linalg.norm(np.linalg.inv(peak.root), axis=0) for peak in peaks]
    origin, step = peaks[0].centre, PEAK_STEP / np.max(cuts, axis=0)
    centres = np.round([(peak.centre - origin) / step for peak in peaks])
    if np.abs(centres).max() > STRIDES[1] * MOST_SHRINKING**3:
        raise UnresolvedError("The posterior has peaks too narrow and far apart for a grid.")
    block = _block(np.full(len(step), 2 * PEAK_REACH + 1)) - PEAK_REACH
    ball = block[np.linalg.norm(block, axis=1) <= PEAK_REACH]
    return _evaluated(integrand, origin, step, centres.astype(np.intp)[:, None] + ball)


def _grow(integrand: Integrand, mesh: Mesh, most: int) -> tuple[Mesh, Array]:
    """Add nodes until each one that matters has all its neighbours. Also gives their shares."""
    for _ in range(MOST_RUNS):
        shares = integrand.shares(mesh.points, mesh.values, mesh.kept)
        depth = np.log(np.maximum(shares.max(axis=0), MATTERS**2) / MATTERS)
        side, axis, node = np.nonzero((mesh.neighbours < 0) & (depth > 0))
        if not len(node):
            return mesh, shares
        # Run on as far as it would take to stop mattering, at the present rate of fall.
        fall = mesh.changes(depth)[1 - side, axis, node]
        spare = max(integrand.affordable(RUN_SECONDS), len(mesh.cells) // 2)
        longest = max(LONG_RUN, spare // len(node))
        # A slanting ridge is soon crossed, however much the density still rises along an axis.
        lengths = np.clip(_line_lengths(mesh, depth > 0)[axis, node], LONG_RUN, longest)
        runs = np.ceil(depth[node] / np.fmax(fall, depth[node] / lengths))
        runs[np.isnan(fall)] = 1
        run, distance = np.nonzero(np.arange(longest) < runs[:, None])
        cells = mesh.cells[node[run]]
        cells[np.arange(len(run)), axis[run]] += (2 * side[run] - 1) * (distance + 1)
        cells = _distinct(cells[mesh.find(_keys(cells)) < 0])
        if len(mesh.cells) + len(cells) > most:
            break
        values, kept = integrand.evaluate(mesh.origin + mesh.step * cells)
        old_and_new = zip((mesh.cells, mesh.values, mesh.kept), (cells, values, kept), strict=True)
        mesh = Mesh(mesh.origin, mesh.step, *(np.concatenate(pair) for pair in old_and_new))
        mesh = mesh.take(np.argsort(mesh.keys, kind="stable"))
    raise UnresolvedError(
        "The posterior spreads too far for a grid. It may be improper, or have very heavy tails."
    )


def _line_lengths(mesh: Mesh, matters: Array) -> Array:
    """How many nodes matter on the line through each node (columns), along each axis."""
    lengths = []
    for axis in range(len(mesh.step)):
        _, line = np.unique(mesh.cells.sum(axis=1) - mesh.cells[:, axis], return_inverse=True)
        lengths.append(np.bincount(line, matters)[line])
    return np.array(lengths)


def _past_a_wall(mesh: Mesh, shares: Array) -> Array:
    """The part of each row of shares that lies past a wall, if it goes on falling as it does."""
    side, axis, node = np.nonzero(mesh.changes(mesh.values) == -np.inf)
    last, before = shares[:, node], shares[:, mesh.neighbours[1 - side, axis, node]]
    # The sum of a geometric series, which is cut off if it falls slowly or not at all.
    lost = last**2 / np.maximum(before - last, last / LONG_RUN + MATTERS**2)
    if lost.sum(axis=1).max() > MOST_PAST_A_WALL:
        raise against_a_wall(mesh.points[node[lost.max(axis=0).argmax()]])
    return np.asarray(lost.sum(axis=1))


def _shrinking(mesh: Mesh, shares: Array, past_a_wall: Array) -> Array:
    """By how much to multiply the step along each axis. One means that it is fine enough.

    A stretch that is d nats below the top, and bends by b, adds about exp(−d − ω²/2b) to the
    spectrum at ω radians a step. That must be small at ω = π.
    """
    allowed = np.full((len(shares), 1), AGREEMENT_OF_MOMENTS)
    allowed[0] = AGREEMENT + past_a_wall[0]
    heights = (2 * shares / shares.max(axis=1, keepdims=True) / allowed).max(axis=0)
    squares = (2 * mesh.bends * np.log(np.maximum(heights, 1))).max(axis=1)
    needed = np.pi / np.sqrt(np.maximum(squares, 1e-12))
    disagreement = mesh.disagreement(shares)
    disagrees = (disagreement > allowed).any(axis=0)
    fails = disagrees[:-1] | (needed < MARGIN)
    if disagrees[-1] and not fails.any():
        fails = np.ones_like(fails)
    # Where the bends explain nothing, the spectrum is taken to fall exponentially.
    measured = (np.log(np.maximum(disagreement[:, :-1], 1e-300) / 2) / np.log(allowed / 2)).min(0)
    needed = np.where(needed < 1, needed, measured)
    return np.where(fails, np.clip(MARGIN * needed, MOST_SHRINKING, LEAST_SHRINKING), 1.0)


def _finer(integrand: Integrand, mesh: Mesh, shrinking: Array, most: int) -> Mesh:
    """A mesh of smaller steps, over the cells of this one and a little beyond."""
    if len(mesh.cells) / shrinking.prod() > most:
        raise UnresolvedError("The posterior density is too rough for a grid to resolve.")
    first = np.floor((mesh.cells - 0.5) / shrinking).astype(np.intp)
    block = _block(np.ceil(1 / shrinking).astype(np.intp) + 2)
    return _evaluated(integrand, mesh.origin, mesh.step * shrinking, first[:, None] + block)
