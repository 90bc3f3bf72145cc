"""Draw nodes until their errors are within the tolerance, and their weights can be trusted."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from linzoo.analytic.numerics.arrays import Array, log_sum_exp
from linzoo.analytic.numerics.errors import ConvergenceWarning, warn
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.solvers.nodes.climbing import Peak, search
from linzoo.analytic.numerics.solvers.nodes.rule import Integrand, against_a_wall, total_sds
from linzoo.analytic.numerics.solvers.nodes.sampling.adaptation import GOOD, Adaptation
from linzoo.analytic.numerics.solvers.nodes.sampling.importance import (
    FEWEST,
    SCRAMBLES,
    SampledNodes,
)
from linzoo.analytic.numerics.solvers.nodes.sampling.proposal import Proposal, effective_size
from linzoo.analytic.numerics.solvers.nodes.sampling.sobol import Sobol
from linzoo.analytic.numerics.solvers.nodes.sampling.surrogate import Surrogate
from linzoo.analytic.numerics.solvers.nodes.tabulated import sample_cdf
from linzoo.analytic.numerics.streams import Stream

# A peak with less than this share of the integral and of every moment is left out.
LIGHTEST = 1e-6
# A run usually takes this many points over the tolerance. A surrogate is tried if they would take
# longer than so many seconds, in up to so many dimensions.
USUAL_POINTS, SURROGATE_SECONDS, SURROGATE_DIMENSIONS = 40, 1.0, 12
# Its error may be this share of the tolerance, and it leaves about this share of the work.
SURROGATE_ERROR, SURROGATE_WORK = 0.3, 0.02
# It is first fitted to so many points for each dimension, at last to so many. Others test it.
POINTS_PER_DIMENSION, MOST_POINTS, FRESH_POINTS = 20, 1000, 20
# The default cap on nodes is what this long affords, within these bounds.
DEFAULT_SECONDS, LOWEST_CAP, HIGHEST_CAP = 60.0, 2**12, 2**19
# No error is believed from fewer nodes than this over the tolerance: a region that holds as much
# as the tolerance should have been visited many times.
VISITS = 20
# A new proposal and a fresh start follow weights that are not to be trusted, or uneven ones whose
# error is so many times the tolerance; at most so many times.
FAR_OFF, RESTARTS = 2.0, 6
# The ends of a 95% interval. The worst of their many errors may be this much over the target, by
# the chance of its own estimate.
TAIL, CHANCE = 0.025, 1.4
# A node with less than this share of the integral and of every moment is left out.
NEGLIGIBLE = 1e-14
# Weights are hopeless below this effective size, unless they have this share of their number.
HOPEFUL_SIZE, HOPEFUL_SHARE = 100, 0.1
# This share of the tolerance may lie past a wall. A wall is looked at if it is within so many times
# the posterior's range, from so many nodes beyond it, in so many steps from the top.
PAST_A_WALL, NEAR, PROBES, RUNGS = 0.1, 1.3, 16, 10


def sample(integrand: Integrand, simulation: Simulation) -> SampledNodes:
    rng = Stream.NODES.generator(simulation.seed)
    peaks = [peak for peak in search(integrand, rng) if peak.share > LIGHTEST]

    def run(integrand: Integrand, bias: float) -> SampledNodes:
        return _run(integrand, peaks, simulation, rng, bias)

    return by_surrogate(integrand, peaks, simulation.tolerance, rng, run) or run(integrand, 0.0)


def by_surrogate(
    integrand: Integrand,
    peaks: list[Peak],
    tolerance: float,
    rng: np.random.Generator,
    run: Callable[[Integrand, float], SampledNodes],
) -> SampledNodes | None:
    """None unless a surrogate proves good enough, at a small part of the cost of doing without.

    `run` samples an integrand, and counts the given bias in its errors.
    """
    costly = integrand.affordable(SURROGATE_SECONDS) < USUAL_POINTS / tolerance
    if not costly or len(peaks) > 1 or len(integrand.start) > SURROGATE_DIMENSIONS:
        return None
    peak, allowed = peaks[0], SURROGATE_ERROR * tolerance
    surrogate = Surrogate(integrand, peak, allowed, rng)
    cheap = replace(integrand, evaluate=surrogate.evaluate, work=SURROGATE_WORK * integrand.work)
    count = POINTS_PER_DIMENSION * len(peak.centre)
    most = min(USUAL_POINTS / tolerance / 4, MOST_POINTS)
    while surrogate.enclosed and surrogate.evaluations < most:
        if surrogate.learn(count):
            nodes = run(cheap, allowed)
            error = surrogate.measure_error(nodes, FRESH_POINTS, rng)
            if error < allowed:
                return nodes.first(nodes.drawn, error)
        count = surrogate.evaluations // 3
    return None


def _run(
    integrand: Integrand,
    peaks: list[Peak],
    simulation: Simulation,
    rng: np.random.Generator,
    bias: float,
) -> SampledNodes:
    default_cap = np.clip(integrand.affordable(DEFAULT_SECONDS), LOWEST_CAP, HIGHEST_CAP)
    cap, tolerance = int(simulation.max_sweeps or default_cap), simulation.tolerance
    adaptation = Adaptation(integrand, peaks, rng)
    adaptation.run_pilots(int(default_cap) // 2)
    run, restarts = Run(integrand, adaptation.proposal, tolerance, rng), 0
    while True:
        nodes = run.extend(cap, bias)
        trusted = not hopeless(nodes) and not len(nodes.uncovered(nodes.weights[None]))
        error = worst_error(integrand, nodes)
        done = trusted and error <= tolerance
        if done or 2 * nodes.drawn > cap:
            if (beyond := run.past_a_wall(nodes, run.outside)) is not None:
                raise against_a_wall(beyond)
            return nodes if done else _fall_short(nodes, error, trusted)
        uneven = effective_size(nodes.weights) < GOOD * nodes.drawn
        poor = not trusted or (uneven and error > FAR_OFF * tolerance)
        if poor and restarts < RESTARTS and nodes.drawn >= 2 * adaptation.pilot_size:
            adaptation.learn(nodes.points, nodes.log_ratios, add_lump=True)
            run, restarts = Run(integrand, adaptation.proposal, tolerance, rng), restarts + 1


class Run:
    """Draws from one proposal, along each scramble of the Sobol points."""

    def __init__(
        self, integrand: Integrand, proposal: Proposal, tolerance: float, rng: np.random.Generator
    ) -> None:
        self.integrand, self.proposal, self.tolerance = integrand, proposal, tolerance
        self.sobol = Sobol(len(integrand.start), SCRAMBLES, rng)
        self.batches: list[tuple[Array, Array, Array]] = []
        self.drawn = 0

    def _all(self) -> list[Array]:
        return [np.concatenate(arrays) for arrays in zip(*self.batches, strict=True)]

    def extend(self, cap: int, bias: float) -> SampledNodes:
        """Double the nodes, and give them all."""
        wanted = max(2 * self.drawn, FEWEST)
        while wanted < VISITS / self.tolerance and 2 * wanted <= cap:
            wanted *= 2
        points = self.proposal.transform(self.sobol.first(wanted)[self.drawn :])
        values, kept = self.integrand.evaluate(points)
        self.batches.append((points, kept, values - self.proposal.log_density(points)))
        self.drawn = wanted
        points, kept, log_ratios = self._all()
        if not np.isfinite(log_ratios).any():
            raise against_a_wall(points[0])
        shares = self.integrand.shares(points, log_ratios, kept)
        at = np.flatnonzero(shares.max(axis=0) > NEGLIGIBLE)
        return SampledNodes(points[at], kept[at], log_ratios[at], at, wanted, self.tolerance, bias)

    @property
    def outside(self) -> Array:
        """The points drawn that have no density."""
        return np.concatenate([points[np.isinf(ratios)] for points, _, ratios in self.batches])

    def past_a_wall(self, nodes: SampledNodes, outside: Array) -> Array | None:
        """The heaviest of the points outside, if together they would weigh too much.

        They are weighed as if the density went on falling as it does before the wall.
        """
        allowed = PAST_A_WALL * self.tolerance
        if len(outside) > allowed * self.drawn:
            # The proposal's tails reach far past all the mass, and what they meet there is no loss.
            low, high = _quantiles(nodes, allowed / 2).T
            outside = outside[(np.abs(2 * outside - low - high) < NEAR * (high - low)).all(axis=1)]
        if len(outside) <= allowed * self.drawn:
            return None
        centre = nodes.points[np.argmax(nodes.log_ratios + self.proposal.log_density(nodes.points))]
        probes = outside[:PROBES]
        ladders = centre + np.arange(-1, RUNGS)[:, None, None] / RUNGS * (probes - centre)
        values = self.integrand.evaluate(ladders.reshape(-1, len(centre)))[0].reshape(RUNGS + 1, -1)
        top, each = RUNGS - np.isfinite(values[::-1]).argmax(axis=0), np.arange(len(probes))
        fall = np.maximum(values[top - 1, each] - values[top, each], 0)
        ratios = values[top, each] - fall * (RUNGS + 1 - top) - self.proposal.log_density(probes)
        lost = log_sum_exp(ratios) - nodes.log_integral + np.log(len(outside) / len(probes))
        return probes[ratios.argmax()] if lost > np.log(allowed * self.drawn) else None


def _quantiles(nodes: SampledNodes, tail: float) -> Array:
    """For each coordinate (rows), the two points that leave so much weight beyond them."""
    tables = (sample_cdf(column, nodes.weights) for column in nodes.points.T)
    return np.array([np.interp([tail, 1 - tail], cdf, values) for values, cdf in tables])


def worst_error(integrand: Integrand, nodes: SampledNodes) -> float:
    """The worst error: of a watched mean in sds, the coordinates' tails, or the log integral."""
    means, variances = integrand.watched(nodes.points, nodes.kept)
    sds = total_sds(means, variances, nodes.weights)
    of_means = nodes.errors(means)[sds > 0] / sds[sds > 0]
    below = nodes.points.T[:, None] < _quantiles(nodes, TAIL)[:, :, None]
    of_tails = nodes.errors(below.astype(float)) / np.sqrt(TAIL * (1 - TAIL))
    tail_error = max(np.sqrt(np.mean(of_tails**2)), of_tails.max() / CHANCE)
    return float(max(*of_means, tail_error, nodes.log_integral_error))


def hopeless(nodes: SampledNodes) -> bool:
    return effective_size(nodes.weights) < min(HOPEFUL_SIZE, HOPEFUL_SHARE * nodes.drawn)


def _fall_short(nodes: SampledNodes, error: float, trusted: bool) -> SampledNodes:
    if hopeless(nodes):
        effective = effective_size(nodes.weights)
        raise ValueError(
            f"Importance sampling failed: {nodes.drawn:,} nodes are worth {effective:.0f} draws. "
            "The posterior has a shape that it cannot follow, or is improper. Simplify the model, "
            "give it more informative priors, or sample it with NUTS."
        )
    reason = f"its error is {error:.2g} of an sd, for a tolerance of {nodes.tolerance:g}"
    if not trusted:
        reason += ", and may be larger, since a few nodes carry much of the weight"
    warn(
        f"Importance sampling stopped at its cap, with {nodes.drawn:,} nodes: {reason}. "
        "Raise max_sweeps, or accept a larger tolerance.",
        ConvergenceWarning,
    )
    return nodes
