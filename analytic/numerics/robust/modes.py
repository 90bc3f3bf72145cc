"""Find the modes: one that follows a cluster of outliers, one that ignores it, and any others.

A t variate is a normal one of random precision. So EM fits θ by weighted least squares, giving each
row the weight (ν + 1)/(ν + residual²/σ²). Many starts are run together, and merge as they meet.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from linzoo.analytic.numerics.arrays import EPSILON, Array, Indices, row_squares
from linzoo.analytic.numerics.errors import ConvergenceWarning, warn
from linzoo.analytic.numerics.robust.density import Density

# Starts are first run on at most this many rows and so many for each coefficient, in so many steps.
SCREENED_ROWS, ROWS_PER_COEFFICIENT, SCREENING_STEPS = 500, 10, 6
# If those are not all the rows, their steps are the cheaper, and go on until runs have merged.
STEPS_TO_MERGE = 20
# Lines through as few rows as fix one: as many as have this many numbers, within these bounds.
ELEMENTAL_NUMBERS, FEWEST_ELEMENTAL, MOST_ELEMENTAL = 80_000, 12, 100
# Other starts keep these shares of the rows, those of the least leverage.
KEPT_SHARES = np.array([0.5, 0.75, 0.9, 0.97])
# A row that a start leaves out keeps this weight, so that a rare level still has a coefficient.
LEFT_OUT = 1e-9
# A learned ν starts at the first of these, and from least squares also at the second.
HEAVY_NU, LIGHT_NU = 2.2, 20.0
# A shoulder is fitted at this ν in so many steps. It counts if so much wider, and no deeper.
SHOULDER_NU, SHOULDER_STEPS, WIDER, SHOULDER_DEPTH = 8.0, 3, 1.5, 14.0
# A row with this leverage can make a mode by itself. So many are each taken in, and left out.
HIGH_LEVERAGE, MOST_TURNED = 0.2, 12
# A row of less weight than the first is wild, as is a prior that is missed by so many sds.
WILD, MISSED = 0.25, 3.0
# A line leaps to wild rows that would have this share of the others' say. So many rows are tried.
RIVAL_SAY, MOST_TRIED = 0.4, 500
# So many runs go on, and none that is so many nats below the best at the end.
MOST_RUNS, DEPTH = 12, 20.0
# Beyond those, modes within so many nats of the best are kept, up to this many in all.
SHALLOW, MOST_MODES = 7.0, 32
# A run ends when it gains fewer nats in a step. Runs merge within this squared distance, in sds.
SETTLED, MOST_STEPS, SAME = 0.01, 200, 0.5
# Newton's method for the scales: the span of its differences, and its longest step.
SPAN, LONGEST_STEP = 0.02, 1.0


@dataclass(frozen=True, eq=False)
class Runs:
    """One row for each run: u, the scales' coordinates, and roughly the log of the mass there."""

    u: Array
    scales: Array
    heights: Array

    def take(self, which: Indices | slice) -> Self:
        return type(self)(self.u[which], self.scales[which], self.heights[which])

    def plus(self, other: Self) -> Self:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*(np.concatenate(pair) for pair in pairs))


def screened(density: Density, rng: np.random.Generator) -> Runs:
    """A few steps from every start, with ν held low. The distinct runs, the highest first."""
    count, size = density.design.shape
    most = SCREENED_ROWS + ROWS_PER_COEFFICIENT * size
    some = density.take(rng.choice(count, most, replace=False)) if count > most else density
    count = len(some.rows)
    elemental = np.clip(ELEMENTAL_NUMBERS // some.rows.size, FEWEST_ELEMENTAL, MOST_ELEMENTAL)
    central = np.argsort(np.argsort(row_squares(some.design))) < count * KEPT_SHARES[:, None]
    chosen = rng.permuted(np.tile(np.arange(count) < size, (elemental, 1)), axis=1)
    runs = _started(some, np.where(np.vstack([np.ones(count), central, chosen]), 1.0, LEFT_OUT))
    for _ in range(SCREENING_STEPS if some is density else STEPS_TO_MERGE):
        runs = _step(some, runs, hold_nu=True)
    return _distinct(some, runs).take(slice(MOST_RUNS))


def modes(density: Density, runs: Runs) -> Runs:
    """Those that some runs or least squares lead to, or that a few rows set apart from those."""
    everything = np.ones((1, len(density.rows)))
    runs = _settled(density, runs.plus(_started(density, everything, LIGHT_NU)))
    suspects = np.flatnonzero(density.leverages > HIGH_LEVERAGE)
    suspects = suspects[np.argsort(-density.leverages[suspects])[:MOST_TURNED]]
    if len(suspects):
        weights = np.tile(row_weights(density, runs.take(slice(1))), (2 * len(suspects), 1))
        turned = np.repeat([LEFT_OUT, LEFT_OUT**-0.5], len(suspects))
        weights[np.arange(len(weights)), np.tile(suspects, 2)] = turned
        runs = _settled(density, runs.plus(_started(density, weights)))
    runs = _with_leaps(density, runs)
    if len(runs.u) > MOST_MODES:
        warn(
            f"The posterior has more than {MOST_MODES} modes, and only the highest are followed, "
            "so its intervals may be too narrow. Rows that disagree, as within small levels, each "
            "make their own. Add a column that tells them apart, merge levels, or fix a larger nu.",
            ConvergenceWarning,
        )
    return runs.take(slice(MOST_MODES))


def _with_leaps(density: Density, runs: Runs) -> Runs:
    """Leap from each high mode in turn. Levels that each have two modes multiply them."""
    visited = np.empty((0, runs.u.shape[1]))
    for _ in range(MOST_MODES):
        seen = (_distances(density, runs, visited) < SAME).any(axis=1)
        waiting = np.flatnonzero(~seen & (runs.heights > runs.heights[0] - SHALLOW))
        if not len(waiting):
            break
        run = runs.take(waiting[:1])
        visited, leaps = np.vstack([visited, run.u]), _leaps(density, run)
        if len(leaps):
            landed = _settled(density, _runs_at(density, leaps, HEAVY_NU))
            runs = _best(density, runs.plus(landed))
    return runs


def _leaps(density: Density, run: Runs) -> Array:
    """Lines that go over to a group of wild rows or to a missed prior, and move the others least.

    Random rows seldom give such a start: half of a small level, say, with all else as it is.
    """
    u, weights, residuals = run.u[0], row_weights(density, run), density.residuals(run.u[0])
    sigma, prior = density.scales.at(run.scales)[0][0], density.prior[:, :-1]
    misses = density.prior[:, -1] - prior @ u
    wild, missed = weights[0] < WILD, np.abs(misses) > MISSED
    if not (wild.any() or missed.any()):
        return np.empty((0, len(u)))
    held, of_wild = density.information(np.vstack([weights, wild]))[:, :-1, :-1]
    held = damped(held + sigma**2 * prior.T @ prior)

    leaps = []
    if missed.any():
        # To each missed prior alone, and to all at once.
        for which in np.unique(np.vstack([np.diag(missed)[missed], missed]), axis=0):
            ways = np.linalg.solve(held, prior[which].T)
            leaps.append(u + ways @ np.linalg.lstsq(prior[which] @ ways, misses[which])[0])

    tried = np.flatnonzero(wild & (density.leverages > 0))
    tried = tried[np.argsort(-density.leverages[tried])[:MOST_TRIED]]
    rows, gaps = density.design[tried], residuals[tried]
    ways = np.linalg.solve(held, rows.T).T
    ways /= np.vecdot(ways, rows)[:, None]
    says = np.vecdot(ways @ of_wild, ways) / np.vecdot(ways @ held, ways)
    for _ in range(MOST_TURNED):
        if not np.any(says > RIVAL_SAY):
            break
        row = np.nanargmax(says)
        leaps.append(u + gaps[row] * ways[row])
        # The rows that this leap brings much nearer would lead to the same mode.
        says[np.abs(gaps - gaps[row] * rows @ ways[row]) < np.abs(gaps) / 4] = 0
    return np.reshape(leaps, (-1, len(u)))


def shoulder(density: Density, found: Runs) -> Runs:
    """The fit with nearly normal noise, if it has some mass and is far wider than every mode.

    If it is no mode itself, few nodes would visit it. Yet it can hold much of a variance.
    """
    if density.scales.nu is not None:
        return found.take(slice(0))
    run = _started(density, np.ones((1, len(density.rows))), SHOULDER_NU)
    for _ in range(SHOULDER_STEPS):
        run = _step(density, run, hold_nu=True)
    wide = density.scales.at(run.scales)[2] > WIDER * density.scales.at(found.scales)[2].max()
    return run.take(np.flatnonzero(wide & (run.heights > found.heights[0] - SHOULDER_DEPTH)))


def row_weights(density: Density, runs: Runs) -> Array:
    sigma, nu, _ = density.scales.at(runs.scales)
    squares = (density.residuals(runs.u) / sigma[:, None]) ** 2
    return np.asarray((nu[:, None] + 1) / (nu[:, None] + squares))


def damped(information: Array) -> Array:
    """Raised by its rounding error, so that a direction which no row sees can be solved for."""
    size = information.shape[-1]
    floor = EPSILON * size * information.diagonal(axis1=-2, axis2=-1).max(axis=-1)
    return np.asarray(information + floor[..., None, None] * np.eye(size))


def _weighted_fit(density: Density, weights: Array, sigma: Array) -> Array:
    prior = sigma[:, None, None] ** 2 * (density.prior.T @ density.prior)
    products = density.information(weights) + prior
    return np.linalg.solve(damped(products[:, :-1, :-1]), products[:, :-1, -1:])[:, :, 0]


def _started(density: Density, weights: Array, nu: float = HEAVY_NU) -> Runs:
    # The prior is given no more say than a row that is left out.
    sigma = np.full(len(weights), density.typical * LEFT_OUT**0.5)
    return _runs_at(density, _weighted_fit(density, weights, sigma), nu)


def _runs_at(density: Density, u: Array, nu: float) -> Runs:
    count, size = density.design.shape
    # The middle residual, among those that the coefficients cannot remove.
    middle = min((count + size) // 2, count - 1)
    tau = 2 * np.partition(np.abs(density.residuals(u)), middle)[:, middle]
    tau = np.maximum(tau, density.typical * LEFT_OUT)
    return Runs(u, density.scales.coordinates(tau, nu), np.full(len(u), -np.inf))


def _heights(density: Density, u: Array, scales: Array) -> Array:
    """The density times the width of θ, without which every exact fit would look like a mode."""
    sigma, nu, tau = density.scales.at(scales)
    of_prior = row_squares(density.prior[:, :-1].T)
    widths = -np.log((density.column_squares + EPSILON) / tau[:, None] ** 2 + of_prior) / 2
    return np.asarray(density.log_density(u, sigma, nu) + widths.sum(axis=1))


def _step(density: Density, runs: Runs, hold_nu: bool = False) -> Runs:
    """EM's step for θ, then Newton's for each scale."""
    u = _weighted_fit(density, row_weights(density, runs), density.scales.at(runs.scales)[0])
    count, size = runs.scales.shape
    moved = int(density.scales.learns_sigma) if hold_nu else size
    stencil = SPAN * np.vstack([np.zeros(size), np.eye(moved, size), -np.eye(moved, size)])
    trials = (runs.scales + stencil[:, None]).reshape(len(stencil) * count, size)
    values = _heights(density, np.tile(u, (len(stencil), 1)), trials).reshape(-1, count)
    up, down = values[1 : 1 + moved] - values[0], values[1 + moved :] - values[0]
    steps = SPAN * (up - down) / 2 / np.maximum(-(up + down), EPSILON)
    scales = runs.scales.copy()
    scales[:, :moved] += np.clip(np.nan_to_num(steps.T), -LONGEST_STEP, LONGEST_STEP)
    return Runs(u, scales, values[0])


def _distances(density: Density, runs: Runs, u: Array) -> Array:
    """Squared, from each run (rows) to each u, in the run's sds."""
    if not len(u):
        return np.empty((len(runs.u), 0))
    information = density.information(row_weights(density, runs))[:, :-1, :-1]
    gaps, tau = u - runs.u[:, None], density.scales.at(runs.scales)[2]
    return np.asarray(np.vecdot(gaps @ information, gaps) / tau[:, None] ** 2)


def _distinct(density: Density, runs: Runs) -> Runs:
    runs = runs.take(np.argsort(-runs.heights))
    sigma, nu, _ = density.scales.at(runs.scales)
    distances = _distances(density, runs, runs.u)
    distances += np.log(sigma / sigma[:, None]) ** 2 + np.log(nu / nu[:, None]) ** 2
    repeats = np.triu(distances < SAME, 1).any(axis=0)
    return runs.take(np.flatnonzero(~repeats))


def _best(density: Density, runs: Runs) -> Runs:
    """The distinct runs that matter, the highest first. One more than the most shows an excess."""
    runs = _distinct(density, runs.take(np.flatnonzero(runs.heights > runs.heights.max() - DEPTH)))
    shallow = int(np.sum(runs.heights > runs.heights[0] - SHALLOW))
    return runs.take(slice(np.clip(shallow, MOST_RUNS, MOST_MODES + 1)))


def _settled(density: Density, runs: Runs) -> Runs:
    """Step until each run has stopped rising, or rises too slowly ever to matter."""
    done, going = runs.take(slice(0)), Runs(runs.u, runs.scales, np.full(len(runs.u), -np.inf))
    for _ in range(MOST_STEPS):
        after = _step(density, going)
        gains = np.abs(after.heights - going.heights)
        best = np.append(done.heights, after.heights).max()
        hopeful = after.heights + MOST_STEPS * gains > best - DEPTH
        done = done.plus(after.take(np.flatnonzero(gains <= SETTLED)))
        going = after.take(np.flatnonzero(hopeful & (gains > SETTLED)))
        if not len(going.u):
            break
    return _best(density, done.plus(going))
