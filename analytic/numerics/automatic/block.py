"""Integrate out the values x in which a log density is quadratic, given the other parameters.

If f(x) = f(m) − (x − m)ᵀH(x − m)/2, then x is normal with mean m and precision H, and the integral
of exp f is exp f(m) · (2π)^(k/2) · det(H)^(−1/2). The gradient of f is linear, so it gives H and m.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from linzoo.analytic.numerics.arrays import LOG_2PI, Array
from linzoo.analytic.numerics.automatic.root import Root
from linzoo.analytic.numerics.automatic.sparsity import Sparsity
from linzoo.analytic.numerics.parallel import blocks

# So far out, the gradient's constant part is lost in rounding, and −Hx is all that is left.
FAR = 2.0**200
# An entry of H that is below this share of its diagonal's is that constant part, and no entry.
NO_ENTRY = 1e-30
# H is looked at from these distances off the start, where a correlation may be exactly zero.
JITTERS = (1e-3, 1.0)
# Beyond this inflation of a variance, rounding leaves it fewer than four digits.
MAX_INFLATION = 1e12
# A node cannot be computed if the normal that was found misses the density by more nats than this.
MAX_ERROR = 1e-2
# Nodes are taken in batches whose largest arrays have about this many numbers, and fit in a cache.
BATCH_NUMBERS = 200_000
# The multiplications in a matrix product that take as long as one number of an elementwise step.
WORK_PER_NUMBER = 15
# For each value and probe, a factorisation makes about this many numbers.
NUMBERS_PER_ENTRY = 15


@dataclass(frozen=True, eq=False)
class Function:
    """Takes (node, other parameter) and (node, vector, value), where x may have one node for all.

    A vector has `size` values. It takes `numbers` numbers in all, and `widest` in its largest step.
    """

    at: Callable[[Array, Array], Array]
    size: int
    numbers: int
    widest: int


@dataclass(frozen=True, eq=False)
class Conditional:
    """The block at some nodes. `error` is the nats by which this normal missed the density."""

    log_integral: Array
    mean: Array
    root: Root
    error: Array


class Block:
    """`work` is roughly the multiplications that a node takes."""

    def __init__(
        self,
        log_density: Function,
        gradient: Function,
        start: Array,
        others: Array,
        rng: np.random.Generator,
    ) -> None:
        self._log_density, self._gradient, self.size = log_density, gradient, len(start)
        jittered = others + np.array(JITTERS)[:, None] * rng.standard_normal(len(others))
        gradient_work = WORK_PER_NUMBER * (gradient.numbers + NUMBERS_PER_ENTRY * self.size)
        self.sparsity = Sparsity.of(self._touching(jittered), gradient_work)
        self.work = self.sparsity.work(gradient_work) + gradient_work
        self.work += 3 * WORK_PER_NUMBER * log_density.numbers
        self._signs = rng.choice([-1.0, 1.0], self.size)
        # The mean is found in one step from here, with an error in proportion to the distance.
        self._anchor = start
        for _ in range(2):
            found = self._at(others[None]).mean[0]
            self._anchor = found if np.isfinite(found).all() else self._anchor

    @np.errstate(all="ignore")
    def _touching(self, others: Array) -> NDArray[np.bool_]:
        """Which entries of H are not zero. One that is missed shows as an error at the nodes."""
        touching = np.zeros((self.size, self.size), bool)
        for some in blocks(self.size, BATCH_NUMBERS // self._gradient.widest):
            units = np.eye(some.stop - some.start, self.size, some.start)
            rows = np.abs(self._gradient.at(others, FAR * units[None]))
            diagonal = np.diagonal(rows[..., some], axis1=1, axis2=2)
            touching[some] = (rows > NO_ENTRY * diagonal[..., None]).any(axis=0)
        return touching | touching.T

    def given(self, others: Array, vectors: int = 0) -> Iterator[tuple[slice, Conditional]]:
        """A batch of nodes at a time, with room for the caller to work on so many vectors each."""
        widest = max(self._gradient.widest, self._log_density.widest, self.size)
        each = max(widest * (len(self.sparsity.probes) + 3), self.size * vectors)
        for some in blocks(len(others), BATCH_NUMBERS // each):
            yield some, self._at(others[some])

    @np.errstate(all="ignore")
    def _at(self, others: Array) -> Conditional:
        probes = np.vstack([self._anchor, FAR * self.sparsity.probes])
        parts = blocks(len(probes), 10 * BATCH_NUMBERS // self._gradient.widest)
        gradients = np.hstack([self._gradient.at(others, probes[None, some]) for some in parts])
        root = Root.of(self.sparsity, gradients[:, 1:] / -FAR)
        mean = self._anchor + root.times(root.transposed_times(gradients[:, :1]))

        # One sd along every axis of the normal, either way, the density must be k/2 nats lower.
        step = root.times(np.broadcast_to(self._signs, mean.shape))
        points = np.hstack([mean, mean + step, mean - step])
        found = np.isfinite(points).all(axis=(1, 2))
        points[~found] = self._anchor
        values = self._log_density.at(others, points)
        error = np.abs(values[:, 1:] - values[:, :1] + self.size / 2).max(axis=1)

        log_integral = values[:, 0] + self.size * LOG_2PI / 2 + root.log_determinant
        sound = found & (root.inflation < MAX_INFLATION) & (error < MAX_ERROR)
        forbidden = np.isneginf(values).all(axis=1)
        log_integral = np.where(forbidden, -np.inf, np.where(sound, log_integral, np.nan))
        return Conditional(log_integral, mean[:, 0], root, error)

    def draw(self, others: Array, rng: np.random.Generator) -> Array:
        """One draw at each node. A node that is repeated is factorised once."""
        nodes, which, counts = np.unique(others, axis=0, return_inverse=True, return_counts=True)
        order, firsts = np.argsort(which, kind="stable"), np.cumsum(counts) - counts
        draws = np.empty((len(others), self.size))
        for count in np.unique(counts):
            alike = np.flatnonzero(counts == count)
            for some, normal in self.given(nodes[alike], count):
                rows = order[firsts[alike[some], None] + np.arange(count)]
                variates = rng.standard_normal((*rows.shape, self.size))
                draws[rows] = normal.mean[:, None] + normal.root.times(variates)
        return draws
