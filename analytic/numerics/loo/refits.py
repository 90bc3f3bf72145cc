"""Leaving out a row by solving the same prior on the other rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices, row_squares
from linzoo.analytic.numerics.errors import NoPosteriorError
from linzoo.analytic.numerics.loo.reweighting import LeaveOneOut
from linzoo.analytic.numerics.maths import student
from linzoo.analytic.numerics.posterior.components import Components
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.summary import Summary, merge
from linzoo.analytic.numerics.summary.observations import Observations

# The bound on refits: their number, and their multiplications, which take about ten seconds.
MAX_REFITS, REFIT_WORK = 20, 1e11
# A row whose error is this many times the tolerance is refitted, if the bound allows.
ROUGH = 3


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


def worth_refitting(result: LeaveOneOut, rows: Indices, work: float, most: int) -> Indices:
    """The worst of some unreliable rows, as far as the bound allows if each takes this work."""
    affordable, doubtful = int(REFIT_WORK // work), int(result.doubtful[rows].sum())
    if 2 * affordable < min(len(rows), MAX_REFITS):
        # The score would stay about as unreliable, so only the rows that have none are worth it.
        affordable = min(affordable, doubtful)
    # By Pareto k, and among equals by how badly the row seems to be predicted.
    order = np.lexsort([result.log_density[rows], -result.pareto_k[rows]])
    return rows[order][: min(max(affordable, 1) if doubtful else affordable, most)]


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
        if not parts:
            raise NoPosteriorError("Leaving out the only row leaves none to predict it from.")
        yield row, solved_without(f"row {row} (counting from 0)", problem, merge(*parts), solve)


def solved_without[T](
    what: str, problem: Problem, others: Summary, solve: Callable[[Problem], T]
) -> T:
    """The solution on the other rows, or an error that names what was left out."""
    try:
        without = problem.on(others)
    except NoPosteriorError:
        raise NoPosteriorError(
            f"{what[0].upper()}{what[1:]} alone determines a coefficient with a flat prior, so the "
            "other rows cannot predict it. Merge a rare level into another, or use a shrinkage "
            "prior."
        ) from None
    try:
        return solve(without)
    except NoPosteriorError as reason:
        raise NoPosteriorError(f"Without {what} the others cannot predict it. {reason}") from None
