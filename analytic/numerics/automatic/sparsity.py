"""Order the values of a Gaussian block so that its precision is cheap to find and to factorise.

Set aside a few values that touch many others, such as a regression's coefficients. The rest often
fall apart into small cells that do not touch each other, such as the effects of each group.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from linzoo.analytic.numerics.arrays import Array, Indices

# Cells of up to each of these sizes are tried.
CELL_SIZES = (1, 2, 3, 4, 6, 12, 24)


@dataclass(frozen=True, eq=False)
class Sparsity:
    """Each row of `cells` lists the values in one cell, and is padded with `size`."""

    size: int
    cells: Indices
    border: Indices

    @staticmethod
    def of(touching: NDArray[np.bool_], gradient_work: float) -> "Sparsity":
        """The cheapest order, given which pairs of values have an entry in the precision."""
        orders = [_cut(touching, most) for most in CELL_SIZES]
        return min(orders, key=lambda order: order.work(gradient_work))

    @property
    def width(self) -> int:
        return int(self.cells.shape[1])

    @cached_property
    def probes(self) -> Array:
        """Vectors (rows) whose products with the precision show all its entries.

        Cells do not touch, so one vector can probe the first value of every cell at once.
        """
        probes = np.zeros((self.width + len(self.border), self.size + 1))
        probes[np.arange(self.width), self.cells] = 1
        probes[self.width + np.arange(len(self.border)), self.border] = 1
        return probes[:, :-1]

    def work(self, gradient_work: float) -> float:
        """Roughly the multiplications that finding and factorising the precision take."""
        probes = self.width + len(self.border)
        return probes * gradient_work + (self.cells.size + len(self.border)) * probes**2


def _cut(touching: NDArray[np.bool_], most: int) -> Sparsity:
    """Least connected first, each value joins the cells that it touches, if there is room."""
    size, outside = len(touching), -1
    cell_of = np.full(size, outside)
    members: dict[int, list[int]] = {}
    for value in np.argsort(touching.sum(axis=1), kind="stable").tolist():
        near = set(cell_of[touching[value]].tolist()) - {outside}
        if len(near) < most and sum(len(members[cell]) for cell in near) < most:
            members[value] = [value, *(each for cell in near for each in members.pop(cell))]
            cell_of[members[value]] = value
    cells = np.full((len(members), max(map(len, members.values()))), size)
    for row, values in zip(cells, members.values(), strict=True):
        row[: len(values)] = values
    return Sparsity(size, cells, np.flatnonzero(cell_of == outside))
