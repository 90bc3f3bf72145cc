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
from linzoo.analytic.numerics.solvers.gibbs.budget import Budget
from linzoo.analytic.numerics.solvers.gibbs.chains import Chains, Shortfall
from linzoo.analytic.numerics.solvers.gibbs.components import Scaled
from linzoo.analytic.numerics.solvers.gibbs.scale_mixture import ScaleMixture

# Two short runs are in different modes if some log scale differs by this many sds.
DISTINCT = 2.0
# Among thousands of scales, runs of m sweeps differ by chance by up to this over √m.
BY_CHANCE = 20.0
# A difference of fewer sds than this is mostly noise, and leaps are accepted more without it.
ALIKE = 0.5
LEAST_SPREAD = 1e-3
# How many sweeps to try leaps from, as far as the budget allows.
FEWEST_PROBES, MOST_PROBES = 4, 128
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
        kept, distinct = [0], max(DISTINCT, BY_CHANCE / np.sqrt(len(runs[0])))
        for run in range(1, len(runs)):
            if gaps[run, kept].max(axis=1).min() > distinct:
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

    def probes(self, sweeps: int, budget: Budget) -> Indices:
        """A few evenly spaced sweeps to try leaps from."""
        count = np.clip(budget.leaps // len(self), FEWEST_PROBES, MOST_PROBES)
        return np.linspace(0, sweeps - 1, min(count, sweeps)).astype(np.intp)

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
    def of(cls, probed: Scaled, noise: NoisePrior, prior: ScaleMixture, modes: Modes) -> Self:
        """From some sweeps of the posterior."""
        problem, points = probed.problem, np.column_stack([probed.log_shared, probed.log_local])
        axes = np.arange(problem.shrunk)

        def describe(given: Scaled) -> tuple[Array, Array, Array]:
            means, variances = given.axes(axes)
            log_prior = prior.log_density(noise, given.log_local.astype(float), given.log_shared)
            return given.log_likelihood() + log_prior, means, variances * given.noise_variance

        origin = modes.nearest(points)
        standard = (points - modes.centres[origin]) / modes.spreads[origin]
        volumes = np.log(modes.spreads).sum(axis=1)
        before, means, variances = describe(probed)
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
                scales = landed[:, 1:], landed[:, 0]
                there = Scaled.at(problem, noise, prior.unscaled_variance, *scales, probed.data)
                after, means, variances = describe(there)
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
        probed = sweeps.take(modes.probes(len(sweeps), Budget.of(problem, prior)))
        stakes, path = Stakes.of(probed, noise, prior, modes), modes.path(chains)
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
