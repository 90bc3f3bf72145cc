"""Fit a proposal to the posterior, from weighted draws of the proposal before it."""

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.solvers.nodes.climbing import Peak
from linzoo.analytic.numerics.solvers.nodes.rule import Integrand
from linzoo.analytic.numerics.solvers.nodes.sampling.proposal import (
    DRAWS_PER_DIMENSION,
    KNOTS,
    Lump,
    Proposal,
    effective_size,
)
from linzoo.analytic.numerics.solvers.nodes.sampling.sobol import Sobol

# Every peak has a lump. Others are added up to this many in all.
MOST_LUMPS = 8
# A pilot has about this many draws for each number to be fitted.
DRAWS_PER_NUMBER = 8
LEAST_PILOT = 512
# Effective shares: weights are flattened until they have the first, and the second is good enough.
FLATTENED, GOOD = 0.1, 0.6
# Adapting ends after so many rounds in a row that fail to raise the effective share by this factor.
PATIENCE, PROGRESS, MOST_ROUNDS = 2, 1.1, 25
# A new lump is fitted to what the posterior has beyond this multiple of the proposal.
EXCESS, EM_STEPS, LOG_HUGE = 1.5, 3, 20.0
# Of a longer batch, about so many pilots' worth is kept.
KEPT_PILOTS = 3


class Adaptation:
    """The present proposal, and the batches of draws that it is fitted to.

    Each batch counts in proportion to its effective size, so poor early ones fade.
    """

    def __init__(self, integrand: Integrand, peaks: list[Peak], rng: np.random.Generator) -> None:
        self.integrand, self.rng = integrand, rng
        self.proposal = Proposal.at(peaks)
        self._batches: list[tuple[Array, Array, Array]] = []

    @property
    def pilot_size(self) -> int:
        size = len(self.integrand.start)
        numbers = len(self.proposal.lumps) * size * (len(KNOTS) + size / 2)
        return max(1 << int(np.log2(DRAWS_PER_NUMBER * numbers)), LEAST_PILOT)

    def run_pilots(self, most: int) -> None:
        """Refit until the weights are even, stop improving, or have cost about `most` points."""
        best, stalled = 0.0, 0
        for _ in range(MOST_ROUNDS):
            count = self.pilot_size
            sobol = Sobol(len(self.integrand.start), 1, self.rng)
            points = self.proposal.transform(sobol.first(count))
            log_ratios = self.integrand.evaluate(points)[0] - self.proposal.log_density(points)
            if np.isfinite(log_ratios).mean() < 2 * FLATTENED:
                return
            share, most = effective_size(_weights(log_ratios)) / count, most - count
            stalled = 0 if share > PROGRESS * best or share < FLATTENED else stalled + 1
            self.learn(points, log_ratios, add_lump=share < GOOD and stalled > 0)
            if min(share, 2 * best) > GOOD or stalled >= PATIENCE or most < count:
                return
            best = max(best, share)

    def learn(self, points: Array, log_ratios: Array, add_lump: bool) -> None:
        """Refit, given draws from the present proposal. A new lump goes where it falls short."""
        least = FLATTENED * min(np.isfinite(log_ratios).sum(), self.pilot_size)
        batches = [*self._batches, self._batch(points, flattened(log_ratios, least))]
        # Flattened weights lead the way to the posterior, but are no record of it.
        if effective_size(_weights(log_ratios)) >= least:
            self._batches = batches
        points, weights, values = (np.concatenate(arrays) for arrays in zip(*batches, strict=True))
        proposal = self.proposal
        if add_lump and len(proposal.lumps) < MOST_LUMPS:
            ratios = np.exp(np.minimum(values - proposal.log_density(points), LOG_HUGE))
            short, needed = ratios > EXCESS, DRAWS_PER_DIMENSION * points.shape[1]
            if short.sum() > 2 * needed:
                excess = np.log(weights[short] * (ratios[short] - EXCESS))
                lump = Lump.fitted(points[short], flattened(excess, needed))
                proposal = proposal.plus(lump, 1 / (len(proposal.lumps) + 3))
        for _ in range(EM_STEPS if len(proposal.lumps) > 1 else 1):
            proposal = proposal.refitted(points, weights)
        self.proposal = proposal

    def _batch(self, points: Array, weights: Array) -> tuple[Array, Array, Array]:
        """Points, their weights, and their normalised log density.

        Of a long run, the heavy points are kept, and a random few of the light ones stand for all.
        """
        ratios = weights / weights.mean()
        chances = np.minimum(KEPT_PILOTS * self.pilot_size * ratios / len(points), 1)
        some = self.rng.random(len(points)) < chances
        values = np.log(ratios[some]) + self.proposal.log_density(points[some])
        weights = ratios[some] / chances[some]
        return points[some], weights * effective_size(weights) / weights.sum(), values


def _weights(log_ratios: Array) -> Array:
    return np.asarray(np.exp(log_ratios - log_ratios.max()))


def flattened(log_ratios: Array, least: float) -> Array:
    """Weights, raised to a power small enough to give them that effective size.

    They then describe a density part of the way from the proposal to the posterior.
    """
    for power in 0.8 ** np.arange(100):
        weights = _weights(power * log_ratios)
        if effective_size(weights) >= least:
            break
    return weights
