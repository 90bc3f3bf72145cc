"""Where the posterior of the scales has mass, and whether the chains have seen enough of it.

A far mode with a thousandth of the mass can hold most of a variance, and chains that never reach
it agree with each other. But a leap's chance of acceptance is known even when it is refused, and
those chances tell what the mode holds.

A point is log shared, followed by each log local.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices, row_squares
from linzoo.analytic.numerics.parallel import blocks
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.solvers.gibbs.chains import Chains, Shortfall
from linzoo.analytic.numerics.solvers.gibbs.components import Scaled
from linzoo.analytic.numerics.solvers.gibbs.scale_mixture import ScaleMixture

# Two short runs are in different modes if some log scale differs by this many sds.
DISTINCT = 2.0
# A difference of fewer sds than this is mostly noise, and leaps are accepted more without it.
ALIKE = 0.5
LEAST_SPREAD = 1e-3
# How many sweeps to try leaps from.
PROBES = 128
# An sd that rests on a few visits is held to this multiple of the tolerance on a mean.
SD_ALLOWANCE = 10


@dataclass(frozen=True, eq=False)
class Modes:
    """The mean and sd of a point's coordinates, in one row for each mode."""

    centres: Array
    spreads: Array

    @classmethod
    def among(cls, runs: Sequence[Array]) -> Self:
        """The different places where some short runs, each of (sweep, coordinate), have been."""
        centres = np.array([run.mean(axis=0) for run in runs])
        spreads = np.maximum([run.std(axis=0) for run in runs], LEAST_SPREAD)
        gaps = np.abs(centres[:, None] - centres) / np.minimum(spreads[:, None], spreads)
        kept = [0]
        for run in range(1, len(runs)):
            if gaps[run, kept].max(axis=1).min() > DISTINCT:
                kept.append(run)
        alike = gaps[0, kept] < ALIKE
        return cls(
            np.where(alike, centres[0], centres[kept]), np.where(alike, spreads[0], spreads[kept])
        )

    def __len__(self) -> int:
        return len(self.centres)

    def nearest(self, points: Array) -> Indices:
        """The mode whose Gaussian is highest at each point."""
        distances = [
            row_squares((points - centre) / spread) / 2 + np.log(spread).sum()
            for centre, spread in zip(self.centres, self.spreads, strict=True)
        ]
        return np.asarray(np.argmin(distances, axis=0))

    def path(self, chains: Chains) -> Indices:
        """The mode of each kept sweep, as (draw, chain)."""
        draws, count, size = chains.log_local.shape
        return np.vstack(
            [
                self.nearest(np.dstack([chains.log_shared[block], chains.log_local[block]]))
                for block in blocks(draws, 10**6 // (count * size))
            ]
        )


@dataclass(frozen=True, eq=False)
class Stakes:
    """What leaps into each mode would bring, with a row for each mode.

    Attributes:
        masses: the chance that such a leap is accepted, which is about a light mode's mass.
        shifts, variances: what they add to the mean and variance of γ.
        seen: the variance of γ over the points that they start from.
    """

    masses: Array
    shifts: Array
    variances: Array
    seen: Array

    @classmethod
    def of(
        cls, problem: Problem, noise: NoisePrior, prior: ScaleMixture, modes: Modes, points: Array
    ) -> Self:
        """From points of the posterior."""
        axes = np.arange(problem.shrunk)

        def at(points: Array) -> tuple[Array, Array, Array]:
            log_local, log_shared = points[:, 1:], points[:, 0].copy()
            given = Scaled.at(problem, noise, prior.unscaled_variance, log_local, log_shared)
            means, variances = given.axes(axes)
            log_density = given.log_likelihood() + prior.log_density(noise, log_local, log_shared)
            return log_density, means, variances * given.noise_variance

        origin = modes.nearest(points)
        standard = (points - modes.centres[origin]) / modes.spreads[origin]
        volumes = np.log(modes.spreads).sum(axis=1)
        before, means, variances = at(points)
        mean = means.mean(axis=1, keepdims=True)
        seen = means.var(axis=1) + variances.mean(axis=1)
        shifts, added = np.zeros((2, len(modes), problem.shrunk))
        masses = np.zeros(len(modes))
        for goal in range(len(modes)):
            leaving = origin != goal
            if not leaving.any():
                continue
            landed = modes.centres[goal] + modes.spreads[goal] * standard[leaving]
            with np.errstate(all="ignore"):
                after, means, variances = at(landed)
                gain = after - before[leaving] + volumes[goal] - volumes[origin[leaving]]
            allowed = np.isfinite(gain) & (modes.nearest(landed) == goal)
            chances = np.exp(np.minimum(gain[allowed], 0.0)) / len(points)
            masses[goal], gaps = chances.sum(), means[:, allowed] - mean
            shifts[goal], added[goal] = gaps @ chances, (gaps**2 + variances[:, allowed]) @ chances
        return cls(masses, shifts, added, seen)


@dataclass(frozen=True, eq=False)
class Coverage:
    """The errors that come of having visited each mode only so many times.

    Attributes:
        mean_errors: for each coefficient, the most that any one mode leaves in its mean.
        shares: for each mode, the largest share of a variance that leaps into it should carry, or
            that its sweeps do carry. A lucky visit can make the second far larger.
        visits: how often the kept sweeps enter each mode from another.
    """

    mean_errors: Array
    shares: Array
    masses: Array
    visits: Array

    @classmethod
    def of(
        cls, sweeps: Scaled, noise: NoisePrior, prior: ScaleMixture, modes: Modes, chains: Chains
    ) -> Self:
        problem = sweeps.problem
        if len(modes) <= 1:
            return cls(np.zeros(problem.size), np.zeros(1), np.ones(1), np.ones(1))
        points = probes(sweeps.log_local, sweeps.log_shared)
        stakes, path = Stakes.of(problem, noise, prior, modes, points), modes.path(chains)
        visits = np.bincount(path[1:][path[1:] != path[:-1]], minlength=len(modes))
        # A count of n is uncertain by one part in √n. With no visit, the whole shift is missing.
        errors = np.abs(problem.lift.push(stakes.shifts)) / np.sqrt(np.maximum(visits, 1))[:, None]
        variances = sweeps.axis_variances(np.full(len(sweeps), 1 / len(sweeps)))
        carried = [_carried(sweeps, path.ravel() == mode) for mode in range(len(modes))]
        shares = np.minimum(np.maximum(stakes.variances, carried) / variances, 1.0).max(axis=1)
        return cls(errors.max(axis=0), shares, stakes.masses, visits)

    def shortfall(self, tolerance: float) -> Shortfall:
        # An sd's relative error is half that of its variance.
        needed = (self.shares / (2 * SD_ALLOWANCE * tolerance)) ** 2
        factors = needed / np.maximum(self.visits, 1)
        mode = np.argmax(factors)
        reason = (
            f"a far mode with about {self.masses[mode]:.1g} of the mass holds "
            f"{self.shares[mode]:.0%} of a variance, and had only {self.visits[mode]:.0f} visits, "
            "so that sd may be much too small, or too large"
        )
        if factors[mode] <= 1:
            return Shortfall(factors[mode], reason)
        # Twice as many, since neighbouring sweeps share a visit.
        return Shortfall(factors[mode], reason, 2 * needed[mode] / self.masses[mode])


def _carried(sweeps: Scaled, inside: Array) -> Array:
    """What the sweeps inside a light mode add to the variance of γ. The rest are its baseline."""
    if inside.mean() >= 0.5:
        return np.zeros(sweeps.problem.shrunk)
    some = sweeps.take(np.flatnonzero(inside))
    means, variances = some.axes(np.arange(sweeps.problem.shrunk))
    gaps = means - sweeps.means().mean(axis=0)[:, None]
    return np.asarray((gaps**2 + variances * some.noise_variance).sum(axis=1) / len(sweeps))


def probes(log_local: Array, log_shared: Array) -> Array:
    """A few evenly spaced points, from scales with one row for each sweep."""
    chosen = np.linspace(0, len(log_shared) - 1, min(PROBES, len(log_shared))).astype(np.intp)
    return np.column_stack([log_shared[chosen], log_local[chosen]])
