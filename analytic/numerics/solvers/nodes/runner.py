"""Draw nodes until their errors are within the tolerance, and their weights can be trusted."""

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.errors import ConvergenceWarning, warn
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.solvers.nodes.adaptation import (
    adapt,
    first_proposal,
    improved,
    pilot_size,
)
from linzoo.analytic.numerics.solvers.nodes.importance import FEWEST, SHIFTS, SampledNodes
from linzoo.analytic.numerics.solvers.nodes.lattice import shifted
from linzoo.analytic.numerics.solvers.nodes.proposal import Proposal, effective_size
from linzoo.analytic.numerics.solvers.nodes.rule import Integrand, against_a_wall
from linzoo.analytic.numerics.solvers.nodes.tabulated import sample_cdf
from linzoo.analytic.numerics.streams import Stream

# The default cap on nodes is what this long affords, within these bounds.
DEFAULT_SECONDS, LOWEST_CAP, HIGHEST_CAP = 60.0, 2**11, 2**19
# No error is believed from fewer nodes than this over the tolerance: a region that holds as much
# as the tolerance should have been visited several times.
VISITS = 10
# Bad weights lead to a new proposal and a fresh start, at most so many times.
RESTARTS = 3
# The ends of a 95% interval. The worst of their many errors may be this much over the target, by
# the chance of its own estimate.
TAIL, CHANCE = 0.025, 1.4
# A node with less than this share of the integral and of every moment is left out.
NEGLIGIBLE = 1e-14
# Weights are hopeless below this effective size, unless they have this share of their number.
FEWEST_EFFECTIVE, HOPEFUL_SHARE = 100, 0.1
# This share of the tolerance may lie past a wall, which so many halvings find from so many nodes.
PAST_A_WALL, HALVINGS, PROBES = 0.1, 8, 16


def sample(integrand: Integrand, simulation: Simulation) -> SampledNodes:
    rng = Stream.NODES.generator(simulation.seed)
    default_cap = np.clip(integrand.affordable(DEFAULT_SECONDS), LOWEST_CAP, HIGHEST_CAP)
    cap = int(simulation.max_sweeps or default_cap)
    proposal = adapt(integrand, first_proposal(integrand, rng), rng, int(default_cap) // 2)
    for restarts_left in range(RESTARTS, -1, -1):
        run = _Run(integrand, proposal, simulation.tolerance, rng)
        while True:
            nodes = run.extend(cap)
            trusted = not len(nodes.uncovered(nodes.weights[None]))
            error = _error(integrand, nodes)
            if trusted and error <= simulation.tolerance:
                run.require_no_wall(nodes)
                return nodes
            if 2 * nodes.drawn > cap:
                run.require_no_wall(nodes)
                return _fall_short(nodes, error, trusted)
            if not trusted and restarts_left and nodes.drawn >= 4 * pilot_size(proposal):
                break
        proposal = improved(proposal, nodes.points, nodes.log_ratios, add_lump=True)
    raise AssertionError("The last run ends only by returning.")


class _Run:
    """Draws from one proposal, along each shift of the lattice."""

    def __init__(
        self, integrand: Integrand, proposal: Proposal, tolerance: float, rng: np.random.Generator
    ) -> None:
        self.integrand, self.proposal, self.tolerance = integrand, proposal, tolerance
        self.shifts = rng.random((SHIFTS, len(integrand.start) + 1))
        self.batches: list[tuple[Array, Array, Array]] = []
        self.drawn = 0

    def _weigh(self, points: Array) -> tuple[Array, Array]:
        values, kept = self.integrand.evaluate(points)
        return kept, values - self.proposal.log_density(points)

    def _all(self) -> list[Array]:
        return [np.concatenate(arrays) for arrays in zip(*self.batches, strict=True)]

    def extend(self, cap: int) -> SampledNodes:
        """Double the nodes, and give them all."""
        wanted = max(2 * self.drawn, FEWEST)
        while wanted < VISITS / self.tolerance and 2 * wanted <= cap:
            wanted *= 2
        along = np.arange(self.drawn // SHIFTS, wanted // SHIFTS)
        points = self.proposal.transform(shifted(along, self.shifts))
        self.batches.append((points, *self._weigh(points)))
        self.drawn = wanted
        points, kept, log_ratios = self._all()
        if not np.isfinite(log_ratios).any():
            raise against_a_wall(points[0])
        at = np.flatnonzero(self.integrand.shares(points, log_ratios).max(axis=0) > NEGLIGIBLE)
        return SampledNodes(points[at], kept[at], log_ratios[at], at, wanted, self.tolerance)

    def require_no_wall(self, nodes: SampledNodes) -> None:
        """Give the nodes past a wall the weights found just before it, and see if they matter."""
        points, _, log_ratios = self._all()
        past, allowed = np.isinf(log_ratios), PAST_A_WALL * self.tolerance
        if past.mean() <= allowed:
            return
        outside = points[past][:PROBES]
        inside = np.tile(nodes.points[nodes.weights.argmax()], (len(outside), 1))
        for _ in range(HALVINGS):
            middle = (inside + outside) / 2
            clear = np.isfinite(self.integrand.evaluate(middle)[0])[:, None]
            inside, outside = np.where(clear, middle, inside), np.where(clear, outside, middle)
        ratios = np.exp(self._weigh(inside)[1] - nodes.log_integral)
        if past.mean() * ratios.mean() > allowed:
            raise against_a_wall(inside[ratios.argmax()])


def _error(integrand: Integrand, nodes: SampledNodes) -> float:
    """The worst error of a watched mean in sds, or of the coordinates' tail probabilities."""
    weights = nodes.weights
    means, variances = integrand.watched(nodes.points, nodes.kept)
    sds = np.sqrt((variances + (means - (means @ weights)[:, None]) ** 2) @ weights)
    # A mean that is the same at every node still has an error of rounding.
    varies = sds > 1e-10 * np.abs(means @ weights)
    of_means = nodes.errors(means[varies]) / sds[varies]
    tails = []
    for column in nodes.points.T:
        values, cdf = sample_cdf(column, weights)
        tails += [column < end for end in np.interp([TAIL, 1 - TAIL], cdf, values)]
    of_tails = nodes.errors(np.array(tails, float)) / np.sqrt(TAIL * (1 - TAIL))
    typical = np.sqrt(np.mean(of_tails**2))
    return float(max(of_means.max(initial=0), typical, of_tails.max() / CHANCE))


def _fall_short(nodes: SampledNodes, error: float, trusted: bool) -> SampledNodes:
    effective = effective_size(nodes.weights)
    if effective < min(FEWEST_EFFECTIVE, HOPEFUL_SHARE * nodes.drawn):
        raise ValueError(
            f"Importance sampling failed: {nodes.drawn:,} nodes are worth {effective:.0f} draws. "
            "The posterior has a shape that it cannot follow, or is improper. Simplify the model, "
            "give it more informative priors, or sample it with NUTS."
        )
    reason = (
        f"its Monte Carlo error is {error:.2g} of an sd, for a tolerance of {nodes.tolerance:g}"
    )
    if not trusted:
        reason += ", and may be larger, since a few nodes carry much of the weight"
    warn(
        f"Importance sampling stopped at its cap, with {nodes.drawn:,} nodes: {reason}. "
        "Raise max_sweeps, or accept a larger tolerance.",
        ConvergenceWarning,
    )
    return nodes
