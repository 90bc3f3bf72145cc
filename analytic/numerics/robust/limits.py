"""How the density behaves far out: as σ collapses, and as θ runs away along a direction.

If s of the n rows lie exactly on a plane, and X has rank r, then each of those rows gives a factor
of 1/σ, each other row gives σ^ν, and the θ that fit them fill a volume of σ^r. So towards zero the
density of log σ falls at the rate ν(n − s) − (s − r), plus its prior's own. That must be positive.

If a direction of the flat coefficients moves only m rows, then the density along it falls as the
power m(ν + 1), and moments exist below m(ν + 1) − 1.
"""

import numpy as np
from scipy.linalg import pinv

from linzoo.analytic.numerics.arrays import EPSILON, Array, Indices, row_squares
from linzoo.analytic.numerics.errors import NoPosteriorError
from linzoo.analytic.numerics.posterior.blurring import BLURRED, rounding_rivals
from linzoo.analytic.numerics.problem.noise_prior import CURE
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.robust.density import Density
from linzoo.analytic.numerics.summary.observations import Observations

# Below this rate, σ often comes near enough to zero for the exact fit to shape the posterior.
SLOW = 6.0
# So many of the highest runs are each refitted to their nearest rows, at most so many times.
CANDIDATES, MOST_REFITS = 3, 10
# Refitting goes on while it brings those rows' residuals below this share of what they were.
CLOSING_IN = 0.95
# A residual within this many roundings of its terms is zero.
ROUNDINGS = 200
# A direction in which the columns cancel to below this share of their size is not refitted.
CANCELLED = 100 * ROUNDINGS * EPSILON
# No caller asks for a moment of a higher order.
HIGHEST_MOMENT = 8
# A leverage this near to one is one, and so many of the highest are followed for each coefficient.
ALL_BUT, SUSPECTS_PER_COEFFICIENT = 1e-9, 4


def exact_fit(density: Density, problem: Problem, data: Observations, lines: Array) -> Array | None:
    """The u, near one of the `lines`, that fits so many rows exactly that σ nearly collapses.

    Raises NoPosteriorError if it does collapse.
    """
    scales, count = density.scales, density.count
    nu, rank = scales.least_nu, problem.size - problem.shrunk + problem.spectrum.rank
    fatal = (nu * count + rank + scales.rates[0]) / (nu + 1) - 1e-9
    harmful = max(fatal - SLOW / (nu + 1), rank + 1)
    for needed in (fatal, harmful):
        for line in lines[:CANDIDATES] if needed <= count else ():
            u, exact = _fit_nearest(density, problem, data, line, needed)
            if exact >= fatal:
                _require_noise_above_rounding(problem)
                raise _collapse(exact, count, nu, scales.nu is None)
            if exact >= needed:
                return u
    return None


def _fit_nearest(
    density: Density, problem: Problem, data: Observations, u: Array, needed: float
) -> tuple[Array, float]:
    """Least squares on the rows that are nearest to a line, and how many rows that fits exactly."""
    residuals = density.residuals(u)
    for _ in range(MOST_REFITS):
        order = np.argsort(np.abs(residuals))
        nearest = order[: np.searchsorted(np.cumsum(density.counts[order]), needed) + 1]
        # A few of the rows would fit exactly too, and are quicker to fit.
        nearest = nearest[:: max(len(nearest) // (ROUNDINGS * len(u)), 1)]
        u = u + _step(density, problem, data, nearest, residuals)
        before, residuals = residuals, density.residuals(u)
        if not np.abs(residuals[nearest]).sum() < CLOSING_IN * np.abs(before[nearest]).sum():
            break
    sizes, first = (
        np.abs(density.origin) + np.abs(density.basis) @ np.abs(u),
        int(problem.intercept),
    )
    terms = np.abs(data.y) + sizes[:first].sum() + np.abs(data.X) @ sizes[first:]
    exact = np.abs(residuals) <= ROUNDINGS * EPSILON * terms * np.sqrt(data.weights)
    return u, float(density.counts @ exact)


def _step(
    density: Density, problem: Problem, data: Observations, rows: Indices, residuals: Array
) -> Array:
    """Least squares on some rows, in the directions that they see.

    Along a redundant column it would go so far that every residual passed for rounding.
    """
    terms = np.abs(problem.rows(data.X[rows])) @ np.abs(density.basis)
    uncancelled = np.sqrt(data.weights[rows] @ np.square(terms))
    uncancelled[uncancelled == 0] = 1.0
    inverse = pinv(density.design[rows] / uncancelled, atol=CANCELLED, rtol=0.0)
    return np.asarray(inverse @ residuals[rows] / uncancelled)


def _require_noise_above_rounding(problem: Problem) -> None:
    """If rounding rivals the noise, any row can pass for an exact one."""
    variance = problem.spectrum.residual / max(problem.dof, 1)
    if variance > 0 and rounding_rivals(problem, variance):
        raise ValueError(BLURRED)


def _collapse(exact: float, count: float, nu: float, learned: bool) -> NoPosteriorError:
    tails = f"nu can come down to {nu:g}" if learned else f"nu is {nu:g}"
    if exact < count:
        cause = (
            f"{exact:,.0f} of the {count:,.0f} rows fit exactly, by ties or by lying on one plane. "
            f"As {tails}, the others pass for outliers and"
        )
        cure = f"{CURE} Or fix a larger nu."
    else:
        cause, cure = "the columns fit the response exactly, so", CURE
    return NoPosteriorError(f"There is no posterior: {cause} σ collapses to zero. {cure}")


def loose_directions(density: Density, flat: int, nu: float) -> tuple[Array, Array]:
    """Directions of θ (rows) that move few rows, such as a rare level's, and their tail indices."""
    most = int((HIGHEST_MOMENT + 1) / (nu + 1))
    design = density.design[:, :flat]
    leverages = density.counts * row_squares(design)
    # Of m rows that alone fix a direction, one has a leverage of 1/m or more.
    suspects = np.flatnonzero(leverages * most > 1 - ALL_BUT)
    suspects = suspects[np.argsort(-leverages[suspects])[: SUSPECTS_PER_COEFFICIENT * flat]]
    directions, indices = [], []
    for row in suspects.tolist():
        inverse, removed = np.eye(flat), list[int]()
        # Remove the row, and then whichever most takes its place, until the columns lose a rank.
        while density.counts[[*removed, row]].sum() <= most:
            removed.append(row)
            direction = inverse @ design[row]
            spare = 1 - density.counts[row] * design[row] @ direction
            if spare < ALL_BUT:
                directions.append(_cleaned(density.basis[:, :flat], direction))
                indices.append(density.counts[removed].sum() * (nu + 1) - 1)
                break
            inverse += np.outer(direction, direction) * density.counts[row] / spare
            moved = np.abs(design @ direction)
            moved[removed] = -1
            row = int(moved.argmax())
    return np.reshape(directions, (-1, len(density.basis))), np.array(indices)


def _cleaned(basis: Array, u: Array) -> Array:
    """basis @ u, with zeros where only rounding is left."""
    direction = basis @ u
    sizes = np.sqrt(row_squares(basis) * (u @ u))
    return np.where(np.abs(direction) > ALL_BUT * sizes, direction, 0.0)
