"""Fit a proposal to the posterior, from weighted draws of the proposal before it."""

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.solvers.nodes.climbing import climb, points_per_climb
from linzoo.analytic.numerics.solvers.nodes.lattice import shifted
from linzoo.analytic.numerics.solvers.nodes.proposal import (
    DRAWS_PER_DIMENSION,
    KNOTS,
    Lump,
    Proposal,
    effective_size,
)
from linzoo.analytic.numerics.solvers.nodes.rule import Integrand

# The search for other peaks has at most so many starts, and may cost about this long.
BASE_STARTS, STARTS_PER_DIMENSION, SEARCH_SECONDS = 4, 1, 1.0
# A peak with less than this share of the integral and of every moment gets no lump.
LIGHTEST, MOST_LUMPS = 1e-6, 8
# A pilot has about this many draws for each number to be fitted.
DRAWS_PER_NUMBER = 8
# Effective shares: weights are flattened until they have the first, and the second is good enough.
FLATTENED, GOOD = 0.1, 0.55
# Adapting ends after so many rounds in a row that fail to raise the effective share by this factor.
PATIENCE, PROGRESS, MOST_ROUNDS = 3, 1.1, 25
EM_STEPS = 3


def first_proposal(integrand: Integrand, rng: np.random.Generator) -> Proposal:
    """A lump on each peak that can be climbed from the guess, or from points across the box."""
    size = len(integrand.start)
    affordable = integrand.affordable(SEARCH_SECONDS) // points_per_climb(size)
    count = min(BASE_STARTS + STARTS_PER_DIMENSION * size, affordable)
    # A Latin hypercube: along each axis, one start in each of equal stretches.
    spread = rng.permuted(np.tile(np.arange(count) + 0.5, (size, 1)), axis=1).T / max(count, 1)
    starts = integrand.low + (integrand.high - integrand.low) * spread
    peaks = climb(integrand, np.vstack([integrand.start, starts]))
    return Proposal.at([peak for peak in peaks if peak.share > LIGHTEST][:MOST_LUMPS])


def pilot_size(proposal: Proposal) -> int:
    size = len(proposal.lumps[0].centre)
    numbers = len(proposal.lumps) * size * (len(KNOTS) + size / 2)
    return 1 << int(np.ceil(np.log2(DRAWS_PER_NUMBER * numbers)))


def adapt(
    integrand: Integrand, proposal: Proposal, rng: np.random.Generator, most: int
) -> Proposal:
    """Refit until the weights are even, stop improving, or have cost about `most` points."""
    best, best_share, stalled = proposal, 0.0, 0
    for _ in range(MOST_ROUNDS):
        count = pilot_size(proposal)
        uniforms = shifted(np.arange(count), rng.random((1, len(integrand.start) + 1)))
        points = proposal.transform(uniforms)
        log_ratios = integrand.evaluate(points)[0] - proposal.log_density(points)
        if np.isfinite(log_ratios).mean() < 2 * FLATTENED:
            break
        share, most = effective_size(_weights(log_ratios)) / count, most - count
        if share > GOOD:
            return improved(proposal, points, log_ratios, add_lump=False)
        stalled = 0 if share > PROGRESS * best_share else stalled + 1
        if share > best_share:
            best, best_share = proposal, share
        if stalled >= PATIENCE and best_share > FLATTENED:
            break
        proposal = improved(proposal, points, log_ratios, add_lump=stalled > 0)
        if most < count:
            return proposal
    return best


def improved(proposal: Proposal, points: Array, log_ratios: Array, add_lump: bool) -> Proposal:
    """Refit the lumps to draws from the proposal; first add one where it falls short, if asked."""
    weights = _flattened(log_ratios, FLATTENED * min(len(points), pilot_size(proposal)))
    if add_lump and len(proposal.lumps) < MOST_LUMPS:
        excess = np.maximum(weights - 2 * weights.mean(), 0)
        if effective_size(excess) >= DRAWS_PER_DIMENSION * points.shape[1] / 2:
            proposal = proposal.plus(Lump.fitted(points, excess), excess.sum() / weights.sum())
    for _ in range(EM_STEPS if len(proposal.lumps) > 1 else 1):
        proposal = proposal.refitted(points, weights)
    return proposal


def _weights(log_ratios: Array) -> Array:
    return np.asarray(np.exp(log_ratios - log_ratios.max()))


def _flattened(log_ratios: Array, least: float) -> Array:
    """Weights, raised to a power small enough to give them that effective size.

    They then describe a density part of the way from the proposal to the posterior.
    """
    for power in 0.8 ** np.arange(100):
        weights = _weights(power * log_ratios)
        if effective_size(weights) >= least:
            break
    return weights
