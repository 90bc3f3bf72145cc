"""A lump in which one coordinate sways the centre and the spread of the others.

A group sd does that to its effects, whether they are centred or not. Plain lumps can follow such a
shape only by being many, and their weights are then uneven in the tails.
"""

from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics.arrays import Array, row_squares
from linzoo.analytic.numerics.solvers.nodes.sampling.proposal import Lump, effective_size

MOST_SWAYS = 3
# Few draws lie past so many sds of the driver, so its sway is taken to end there.
REACH = 3.0
# The centre and the log of the spread are polynomials with so many terms, fitted in so many steps.
TERMS, STEPS = 3, 6
# A sway is kept if it gains so many times what fitting noise would, and at least so many nats.
ABOVE_NOISE, LEAST_GAIN = 2.0, 0.01


@dataclass(frozen=True, eq=False)
class Sway:
    """Along each of `axes` (columns), a shift and a stretch that depend on `driver` @ vector.

    The driver and the axes are at right angles, so a sway leaves the driver's value as it is.
    """

    driver: Array
    axes: Array
    shifts: Array
    log_stretches: Array

    def apply(self, vectors: Array) -> Array:
        powers, along = _powers(vectors @ self.driver), vectors @ self.axes
        swayed = powers @ self.shifts + np.exp(powers @ self.log_stretches) * along
        return np.asarray(vectors + (swayed - along) @ self.axes.T)

    def undo(self, vectors: Array) -> tuple[Array, Array]:
        """Also gives the log of the volume by which `apply` stretches."""
        powers, along = _powers(vectors @ self.driver), vectors @ self.axes
        logs = powers @ self.log_stretches
        plain = (along - powers @ self.shifts) * np.exp(-logs)
        return vectors + (plain - along) @ self.axes.T, logs.sum(axis=1)

    @staticmethod
    def fitted(vectors: Array, weights: Array, drivers: Array) -> "Sway":
        """To vectors of unit covariance. The driver is the row on which it depends the most."""
        changes = [(vectors.T * (weights * (vectors @ each))) @ vectors for each in drivers]
        best = int(np.argmax([np.linalg.norm(change) for change in changes]))
        across = np.linalg.qr(drivers[best, :, None], mode="complete")[0][:, 1:]
        axes = across @ np.linalg.eigh(across.T @ changes[best] @ across)[1]

        powers, along = _powers(vectors @ drivers[best]), vectors @ axes
        regress = np.linalg.solve(powers.T * weights @ powers, powers.T * weights)
        shifts, log_stretches = regress @ along, np.zeros((TERMS, len(axes.T)))
        squares = (along - powers @ shifts) ** 2
        # Fisher scoring for the log of a normal's sd, in steps short enough to be safe.
        for _ in range(STEPS):
            excess = squares * np.exp(-2 * powers @ log_stretches) - 1
            log_stretches += np.clip(regress @ excess / 2, -0.2, 0.2)
        return Sway(drivers[best], axes, shifts, log_stretches)


def _powers(values: Array) -> Array:
    return np.vander(np.clip(values, -REACH, REACH), TERMS)


@dataclass(frozen=True, eq=False)
class SwayingLump(Lump):
    """`sways` are in the order in which they are undone."""

    sways: tuple[Sway, ...] = ()

    @staticmethod
    def fitted(points: Array, weights: Array) -> "SwayingLump":
        plain, weights = Lump.fitted(points, weights), weights / weights.sum()
        vectors = plain.whitened(points)[0]
        sways: list[Sway] = []
        drivers = plain.root / np.sqrt(row_squares(plain.root))[:, None]
        size = len(drivers)
        noise = size * (size / 2 + 2 * TERMS) / (2 * effective_size(weights))
        for _ in range(min(MOST_SWAYS, size - 1)):
            sway = Sway.fitted(vectors, weights, drivers)
            undone, log_stretch = sway.undo(vectors)
            gain = weights @ ((row_squares(vectors) - row_squares(undone)) / 2 - log_stretch)
            if not gain > ABOVE_NOISE * noise + LEAST_GAIN:
                break
            vectors, sways = undone, [*sways, sway]
        return SwayingLump(plain.curves, plain.centre, plain.root, tuple(sways))

    def coloured(self, vectors: Array) -> Array:
        for sway in reversed(self.sways):
            vectors = sway.apply(vectors)
        return super().coloured(vectors)

    def whitened(self, points: Array) -> tuple[Array, Array]:
        vectors, log_stretch = super().whitened(points)
        for sway in self.sways:
            vectors, more = sway.undo(vectors)
            log_stretch += more
        return vectors, log_stretch
