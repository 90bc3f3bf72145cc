"""Leaving out a row by solving the same prior on the other rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices, row_squares
from linzoo.analytic.numerics.errors import NoPosteriorError
from linzoo.analytic.numerics.loo.observations import Observations
from linzoo.analytic.numerics.maths import student
from linzoo.analytic.numerics.posterior.components import Components
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.summary import merge


@dataclass(frozen=True, eq=False)
class Prediction:
    """One row's t distribution in each component, after multiplying the row by √w."""

    error: Array
    scale: Array
    log_density: Array


def predict(components: Components, data: Observations, row: int) -> Prediction:
    """Predict a row that the components have not seen."""
    problem, root = components.problem, data.weights[row] ** 0.5
    x = root * problem.rows(data.X[row : row + 1])
    (mean,), (variance,) = components.project(problem.lift.pull(x))
    error = root * data.y[row] - x @ problem.base - mean
    scale = np.sqrt(components.scale_squared * (1 + variance + row_squares(x @ problem.flat_root)))
    log_density = student.log_density((error / scale) ** 2, components.df) - np.log(scale)
    return Prediction(error, scale, log_density)


def refits[T](
    problem: Problem, data: Observations, rows: Indices, solve: Callable[[Problem], T]
) -> Iterator[tuple[int, T]]:
    """Each of some rows, and the solution without one copy of it.

    A summary cannot be trusted to give up a row, so the others' is built by adding: that of the
    rows outside `rows`, which are read once, and that of the rest of `rows`.
    """
    if len(rows) == 0:
        return
    counts = data.counts.astype(float)
    counts[rows] = 0
    ordinary = [data.summary(counts)] if counts.any() else []
    chosen = data.take(rows)
    for position, row in enumerate(rows.tolist()):
        counts = chosen.counts.astype(float)
        counts[position] -= 1
        parts = [*ordinary, chosen.summary(counts)] if counts.any() else ordinary
        try:
            without = problem.on(merge(*parts))
        except NoPosteriorError:
            raise NoPosteriorError(
                f"Row {row} (counting from 0) alone determines a coefficient with a flat prior, "
                "so the other rows cannot predict it. Merge a rare level into another, or use a "
                "shrinkage prior."
            ) from None
        try:
            solution = solve(without)
        except NoPosteriorError:
            raise NoPosteriorError(
                f"Without row {row} (counting from 0) the others fit exactly and have no "
                "posterior, so they cannot predict it. Use a prior with a0 and b0 above zero."
            ) from None
        yield row, solution
