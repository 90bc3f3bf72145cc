"""What the prior and the search for modes take from a factor's columns."""

from collections.abc import Sequence

import numpy as np

from linzoo.analytic.numerics.arrays import EPSILON, Array, row_squares
from linzoo.analytic.numerics.generalised.covariance import Coordinate
from linzoo.analytic.numerics.summary import Summary
from linzoo.analytic.numerics.summary.levels import LevelSummary

# With this many more levels than coefficients, an sd has every moment that anyone asks for.
FEW_LEVELS = 10
# Modes are looked for this many nats beyond the places where the density bends.
MARGIN = 2.0


def standardising(factor: LevelSummary, summary: Summary) -> Array:
    """S, such that the prior is on the effects of the columns Z·S.

    A column is centred only if its effect is correlated with the intercept's, since otherwise
    moving its origin would change the model.
    """
    grouping = factor.grouping
    rows = factor.triangles.reshape(-1, len(grouping.columns))
    basis = np.eye(len(grouping.columns))
    for block in grouping.blocks:
        centred = grouping.intercept and 0 in block
        for column in block[int(centred) :]:
            mean = rows[:, 0] @ rows[:, column] / summary.weight if centred else 0.0
            length = np.sqrt(row_squares(rows[:, column] - mean * rows[:, 0]))
            varies = length > 10 * EPSILON * abs(mean) * np.sqrt(summary.weight)
            basis[0, column] -= mean
            if varies:
                basis[:, column] *= np.sqrt(summary.count) / length
    return basis


def guess_scales(
    summary: Summary, factors: Sequence[LevelSummary], bases: Sequence[Array], scale: float
) -> list[Coordinate]:
    """Where each log τ may lie, by the method of moments on the least-squares residuals."""
    slopes, residual_squares = _least_squares(summary.factor)
    to_residual = np.concatenate([[summary.mean[:-1] @ slopes - summary.mean[-1]], -slopes, [1.0]])
    # Each factor leaves some of the others' variance, so the least is the best guess at σ².
    variances = [residual_squares / summary.count]
    for each in factors:
        spare = summary.count - np.count_nonzero(each.triangles.diagonal(axis1=1, axis2=2))
        variances.append(_least_squares(each.within)[1] / max(spare, 1))
    noise = min((each for each in variances if each > EPSILON**2 * variances[0]), default=1.0)

    coordinates = []
    for factor, basis in zip(factors, bases, strict=True):
        residuals = factor.between @ to_residual
        for column in np.moveaxis(factor.triangles @ basis, 2, 0):
            information = row_squares(column)
            seen = information > EPSILON * information.max()
            count, bends = int(seen.sum()), [np.log(scale)]
            if count:
                explained = np.vecdot(column, residuals)[seen] ** 2 @ (1 / information[seen])
                excess = max(explained / noise - count, np.sqrt(2 * count))
                bends = [np.log(excess / information.sum()) / 2, *bends]
                bends.append(-np.log(information.max()) / 2)
            heavy = count <= summary.columns + FEW_LEVELS
            low, high = min(bends) - MARGIN, max(bends) + MARGIN
            coordinates.append(Coordinate(bends[0], low, high, growth=2.0, heavy=heavy))
    return coordinates


def _least_squares(rows: Array) -> tuple[Array, float]:
    """The slopes of the last column on the others, and the residual sum of squares."""
    lengths = np.sqrt(row_squares(rows[:, :-1].T))
    lengths[lengths == 0] = 1.0
    slopes = np.linalg.lstsq(rows[:, :-1] / lengths, rows[:, -1])[0] / lengths
    return slopes, float(row_squares(rows[:, -1] - rows[:, :-1] @ slopes))
