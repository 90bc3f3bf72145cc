"""Where each row lies in the basis of the design's left singular vectors.

A summary does not keep those vectors, so they are rebuilt from the rows, as U = X V / s. That
divides the rounding in X by s, and on nearly dependent rows leaves U far from orthonormal.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from linzoo.analytic.numerics.arrays import EPSILON, Array, Indices
from linzoo.analytic.numerics.parallel import serial_blas_for
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.summary.observations import Observations

# With more rows than this for each coefficient, few have so high a leverage that U's error matters.
FEW_ROWS = 2
# U is orthonormal enough if its error is below this.
SMALL_ERROR = 1e-12
# Rows are copied this many at a time.
BLOCK_ROWS = 256


@dataclass(frozen=True, eq=False)
class Placed:
    """Some rows, each multiplied by √w.

    Attributes:
        flat, rotated: their coordinates along the flat coefficients, and their rows of U.
        gaps: their responses, less what the flat coefficients and the prior's mean give.
        target: Uᵀ times the gaps of all the rows.
    """

    flat: Array
    rotated: Array
    gaps: Array
    target: Array

    def take(self, which: Indices) -> "Placed":
        return Placed(self.flat[which], self.rotated[which], self.gaps[which], self.target)


def placer(problem: Problem, data: Observations, rows: Indices) -> Callable[[slice], Placed]:
    """A function that places a block of `rows`. `data` holds every fitted row."""
    if len(data) <= FEW_ROWS * problem.size and _error_in_u(problem) > SMALL_ERROR:
        together = _placed_together(problem, data)
        return lambda block: together.take(rows[block])
    chosen = data if len(rows) == len(data) else data.take(rows)
    return lambda block: _placed(problem, chosen.take(block))


def _error_in_u(problem: Problem) -> float:
    """From the columns' rounding, and from a decomposition that may have squared them."""
    values = problem.spectrum.values
    weakest = values.min(initial=np.inf)
    of_columns = problem.column_errors.max(initial=0.0) / weakest
    return float(of_columns + EPSILON * (values.max(initial=0.0) / weakest) ** 2)


def _placed(problem: Problem, data: Observations) -> Placed:
    spectrum, rows, roots = problem.spectrum, problem.rows(data.X), data.weights[:, None] ** 0.5
    rotated = problem.lift.pull(rows) @ spectrum.vectors.T * (roots / spectrum.values)
    gaps = (data.y - rows @ problem.base) * roots[:, 0]
    return Placed(rows @ problem.flat_root * roots, rotated, gaps, spectrum.target)


def _placed_together(problem: Problem, data: Observations) -> Placed:
    """With U made orthonormal again, from the flat directions down to the weakest.

    Each column then loses only its error along stronger directions, and the result is the exact U
    of rows that differ from these by rounding.
    """
    order, first = np.argsort(-problem.spectrum.values), problem.flat_root.shape[1]
    flat, gaps = np.empty((len(data), first)), np.empty(len(data))
    # Stored by column, so that the decomposition can overwrite it.
    basis = np.empty((len(data), first + len(order)), order="F")
    for block in data.blocks(BLOCK_ROWS):
        part = _placed(problem, data.take(block))
        flat[block], gaps[block] = part.flat, part.gaps
        basis[block] = np.hstack([part.flat, part.rotated[:, order]])

    copies = data.counts[:, None] ** 0.5
    basis *= copies
    with serial_blas_for(*basis.shape):
        basis, triangle = linalg.qr(basis, overwrite_a=True, mode="economic")
    basis *= np.copysign(1.0, triangle.diagonal())
    basis /= copies
    rotated = basis[:, first + np.argsort(order)]
    return Placed(flat, rotated, gaps, (data.counts * gaps) @ rotated)
