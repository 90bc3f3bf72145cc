"""A row given the known rows on either side: for a forecast, or for a row that is left out."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices
from linzoo.analytic.numerics.generalised.components import Triangles
from linzoo.analytic.numerics.parallel import blocks
from linzoo.analytic.numerics.series.decay import between

# Tables of rows by nodes with so many numbers stay in the cache.
CACHED_NUMBERS = 50_000


@dataclass(frozen=True, eq=False)
class Neighbours:
    """The first axis of `places` and `gaps` is the side: before, then after.

    Attributes:
        known: rows of the series, with a column for each coefficient and then y.
        places: of each row's neighbour among those.
        gaps: the times from the row to it; infinite if there is none.
    """

    known: Array
    places: Indices
    gaps: Array

    @classmethod
    def among(cls, known: Array, known_times: Array, times: Array) -> Self:
        """A known row is not its own neighbour."""
        before = np.searchsorted(known_times, times, "left") - 1
        places = np.array([before, np.searchsorted(known_times, times, "right")])
        gaps = np.abs(np.append(known_times, np.inf)[places] - times)
        return cls(known, places.clip(0, len(known) - 1), gaps)

    @classmethod
    def none(cls, known: Array, count: int) -> Self:
        return cls(known, np.zeros((2, count), np.intp), np.full((2, count), np.inf))

    def take(self, which: Indices | slice) -> Self:
        return type(self)(self.known, self.places[:, which], self.gaps[:, which])

    def centres(
        self, matrix: Array, components: Triangles, atanh_rho: Array
    ) -> tuple[Array, Array, Array]:
        """Rows by nodes: each centre's posterior mean and variance, and the noise around it.

        A row's centre is its line, plus a share of each neighbour's residual. The variances are in
        units of σ².
        """
        mean, variance, noise = np.zeros((3, len(matrix), len(components)))
        for block in blocks(len(matrix), CACHED_NUMBERS // max(len(components), 1)):
            before, after = self.gaps[:, block]
            *shares, noise[block] = (each.T for each in between(before, after, atanh_rho))
            sides = [
                (share, self.known[places])
                for share, places in zip(shares, self.places[:, block], strict=True)
                if share.any()
            ]
            mean[block] = _less_shares(matrix[block], sides, components.means())
            for share, rows in sides:
                mean[block] += share * rows[:, -1:]
            for column in range(matrix.shape[1]):
                roots = components.roots[:, :, column]
                variance[block] += _less_shares(matrix[block], sides, roots) ** 2
        return mean, variance, noise


def _less_shares(matrix: Array, sides: list[tuple[Array, Array]], vectors: Array) -> Array:
    """Each row, less its shares of its neighbours, times each node's vector."""
    products = matrix @ vectors.T
    for share, rows in sides:
        products -= share * (rows[:, :-1] @ vectors.T)
    return products
