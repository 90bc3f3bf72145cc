"""What the prior and the search for modes take from a factor's columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from linzoo.analytic.numerics.arrays import EPSILON, Array, row_squares
from linzoo.analytic.numerics.generalised.covariance import Coordinate
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.summary import Summary
from linzoo.analytic.numerics.summary.levels import ROUNDING, LevelSummary

# With this many more levels than coefficients, an sd has every moment that anyone asks for.
FEW_LEVELS = 10
# Modes are looked for this many nats beyond the places where the density bends.
MARGIN = 2.0
# With no more than so many levels beyond the slopes, an sd may owe its variance to their prior.
# That bends the density far out. A prior that is so many nats out is taken to be flat.
BARELY_ENOUGH, FLAT = 2, 20.0


@dataclass(frozen=True, eq=False)
class Beliefs:
    """The priors on σ and the coefficients, which can move τ far from where the data put it.

    The intercept is first, and a model without one holds it at zero. `sigma` is a `NoisePrior`,
    a known number, or a frozen SciPy distribution.
    """

    mean: Array
    sd: Array
    sigma: Any

    def noise(self, seen: float, count: float) -> float:
        """A guess at σ², from the data's own."""
        if isinstance(self.sigma, NoisePrior):
            return (2 * self.sigma.b0 + count * seen) / (2 * self.sigma.a0 + count)
        return float(self.sigma.median() if hasattr(self.sigma, "median") else self.sigma) ** 2

    def distances(self, summary: Summary, estimates: Array) -> tuple[float, float]:
        """How far the prior is from these coefficients, and how wide: as lengths of Xθ."""
        means = np.append(1.0, summary.mean[:-1]) * np.sqrt(summary.weight)
        lengths = np.hypot(np.append(0.0, summary.lengths[:-1]), means)
        gaps, proper = np.abs(estimates - self.mean), np.isfinite(self.sd)
        far = gaps > self.sd
        return float(gaps[far] @ lengths[far]), float(self.sd[proper] @ lengths[proper])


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
    summary: Summary,
    factors: Sequence[LevelSummary],
    bases: Sequence[Array],
    scale: float,
    beliefs: Beliefs,
) -> list[Coordinate]:
    """Where each log τ may lie, by the method of moments on the least-squares residuals."""
    slopes, residual_squares = _least_squares(summary.factor)
    estimates = np.append(summary.mean[-1] - summary.mean[:-1] @ slopes, slopes)
    to_residual = np.append(-estimates, 1.0)
    seen_noise = _guess_noise(summary, factors, residual_squares)
    noise = beliefs.noise(seen_noise, summary.count)
    conflict, vagueness = beliefs.distances(summary, estimates)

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
                # The prior on σ may give way to the data.
                bends.append(bends[0] + np.log(max(noise / seen_noise, 1)) / 2)
                # The effects may take up what the coefficients' prior denies them.
                unit = np.sqrt(min(noise, seen_noise) * information.sum())
                bends.append(np.log(max(conflict / unit, np.exp(bends[0]))))
                if count <= summary.columns + BARELY_ENOUGH and vagueness > 0:
                    bends.append(np.clip(np.log(vagueness / unit), bends[0], bends[0] + FLAT))
            heavy = count <= summary.columns + FEW_LEVELS
            low, high = min(bends) - MARGIN, max(bends) + MARGIN
            coordinates.append(Coordinate(bends[0], low, high, growth=2.0, heavy=heavy))
    return coordinates


def _guess_noise(summary: Summary, factors: Sequence[LevelSummary], squares: float) -> float:
    """Each factor leaves some of the others' variance, so the least is the best guess at σ²."""
    variances = [squares / summary.count]
    for each in factors:
        spare = summary.count - np.count_nonzero(each.triangles.diagonal(axis1=1, axis2=2))
        variances.append(_least_squares(each.within)[1] / max(spare, 1))
    whole = float(summary.lengths[-1] ** 2 / summary.count)
    return min((each for each in variances if each > ROUNDING**2 * whole), default=whole or 1.0)


def _least_squares(rows: Array) -> tuple[Array, float]:
    """The slopes of the last column on the others, and the residual sum of squares."""
    lengths = np.sqrt(row_squares(rows[:, :-1].T))
    lengths[lengths == 0] = 1.0
    slopes = np.linalg.lstsq(rows[:, :-1] / lengths, rows[:, -1])[0] / lengths
    return slopes, float(row_squares(rows[:, -1] - rows[:, :-1] @ slopes))
