"""Importance sampling that gives nodes only when it can vouch for them."""

from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.automatic.exploring.ground import Frame
from linzoo.analytic.numerics.automatic.exploring.scouts import SD_ALLOWANCE, Finding, Scouts
from linzoo.analytic.numerics.automatic.exploring.swaying import SwayingLump
from linzoo.analytic.numerics.errors import NoTwinError
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.solvers.nodes.climbing import Peak
from linzoo.analytic.numerics.solvers.nodes.rule import Integrand
from linzoo.analytic.numerics.solvers.nodes.sampling.adaptation import GOOD, Adaptation
from linzoo.analytic.numerics.solvers.nodes.sampling.importance import SampledNodes
from linzoo.analytic.numerics.solvers.nodes.sampling.proposal import Lump, Proposal, effective_size
from linzoo.analytic.numerics.solvers.nodes.sampling.runner import (
    DEFAULT_SECONDS,
    FAR_OFF,
    HIGHEST_CAP,
    LOWEST_CAP,
    RESTARTS,
    Run,
    by_surrogate,
    hopeless,
    worst_error,
)
from linzoo.analytic.numerics.solvers.nodes.tabulated import sample_cdf
from linzoo.analytic.numerics.streams import Stream

# Unseen mass may do harm up to this share of the tolerance. Scouts find only part of it, so the
# errors count it so many times over.
BEARABLE, CAUTION = 0.4, 1.5
# The lumps that scouts have found get this share of a new proposal.
SCOUTED_SHARE = 0.1
# What scouts find may cause so many restarts more than uneven weights may.
SCOUTED_RESTARTS = 2
# Errors so many times those of independent draws come from a few heavy nodes in a tail.
NOISY = 1.5
# After so many restarts, weights whose effective share is below this are given up.
PATIENCE, FUTILE = 2, 0.005
# The density is high where it is above that of this share of the mass.
LOW_DENSITY = 1e-3
# The nodes have no mass where one of them would outweigh all the others by so many nats.
UNSEEN = 10.0


@dataclass(frozen=True, eq=False)
class Sample:
    """Nodes, in a frame's places, and what they were drawn from."""

    frame: Frame
    nodes: SampledNodes
    proposal: Proposal

    def unseen(self, points: Array) -> Array:
        frame, nodes, log_density = self.frame, self.nodes, self.proposal.log_density
        places, values = frame.places(points), frame.ground.heights(points) + frame.log_volume
        heights, cdf = sample_cdf(nodes.log_ratios + log_density(nodes.points), nodes.weights)
        log_weights = values - log_density(places) - nodes.log_integral - np.log(nodes.drawn)
        return np.asarray((values > np.interp(LOW_DENSITY, cdf, heights)) & (log_weights > UNSEEN))


def weigh(frame: Frame, peaks: list[Peak], simulation: Simulation) -> Sample:
    rng, integrand = Stream.NODES.generator(simulation.seed), frame.integrand()
    if sample := _by_surrogate(frame, peaks, simulation, rng):
        return sample
    adaptation = _adaptation(frame.integrand(keep=False), peaks, rng)
    sampler, bias = _Sampler(frame, integrand, adaptation, simulation), 0.0
    while True:
        nodes = sampler.converge(bias)
        found = Scouts(integrand, nodes, adaptation.proposal).search(frame, rng)
        if found.harm < BEARABLE * simulation.tolerance:
            bias = CAUTION * found.harm
            nodes = nodes.first(nodes.drawn, bias)
            if sampler.full or _error(integrand, nodes) <= simulation.tolerance:
                return Sample(frame, nodes, adaptation.proposal)
            continue
        if sampler.restarts == RESTARTS + SCOUTED_RESTARTS or not found.lumps:
            raise _out_of_reach(frame, found)
        for lump in found.lumps:
            adaptation.proposal = adaptation.proposal.plus(lump, SCOUTED_SHARE)
        sampler.restart()
        bias = 0.0


def _adaptation(integrand: Integrand, peaks: list[Peak], rng: np.random.Generator) -> Adaptation:
    adaptation = Adaptation(integrand, peaks, rng)
    plain = adaptation.proposal
    lumps: list[Lump] = [SwayingLump(lump.curves, lump.centre, lump.root) for lump in plain.lumps]
    adaptation.proposal = Proposal(lumps, plain.masses)
    return adaptation


def _by_surrogate(
    frame: Frame, peaks: list[Peak], simulation: Simulation, rng: np.random.Generator
) -> Sample | None:
    integrand, adaptations = frame.integrand(), []

    def run(cheap: Integrand, bias: float) -> SampledNodes:
        adaptations.append(_adaptation(cheap, peaks, rng))
        return _Sampler(frame, cheap, adaptations[-1], simulation).converge(bias)

    try:
        nodes = by_surrogate(integrand, peaks, simulation.tolerance, rng, run)
    except NoTwinError:
        return None
    if nodes is None:
        return None
    # A surrogate only guesses at the tails, so the scouts read the density itself.
    proposal = adaptations[-1].proposal
    harm = Scouts(integrand, nodes, proposal).search(frame, rng).harm
    if harm >= BEARABLE * simulation.tolerance:
        return None
    bias = float(np.hypot(nodes.bias, CAUTION * harm))
    return Sample(frame, nodes.first(nodes.drawn, bias), proposal)


class _Sampler:
    """Draws from an adaptation's proposal, and starts afresh whenever that changes."""

    def __init__(
        self, frame: Frame, integrand: Integrand, adaptation: Adaptation, simulation: Simulation
    ) -> None:
        self.frame, self.integrand, self.adaptation = frame, integrand, adaptation
        self.tolerance, self.restarts = simulation.tolerance, 0
        cap = min(integrand.affordable(DEFAULT_SECONDS), frame.ground.room, HIGHEST_CAP)
        self.cap = int(simulation.max_sweeps or max(cap, LOWEST_CAP))
        adaptation.run_pilots(self.cap // 2)
        self.run = Run(integrand, adaptation.proposal, self.tolerance, adaptation.rng)

    @property
    def full(self) -> bool:
        return 2 * self.run.drawn > self.cap

    def restart(self) -> None:
        self.restarts += 1
        proposal, rng = self.adaptation.proposal, self.adaptation.rng
        self.run = Run(self.integrand, proposal, self.tolerance, rng)

    def converge(self, bias: float) -> SampledNodes:
        """Draw more nodes, until their errors are within the tolerance."""
        while True:
            nodes = self.run.extend(self.cap, bias)
            share = effective_size(nodes.weights) / nodes.drawn
            trusted = not hopeless(nodes) and not len(nodes.uncovered(nodes.weights[None]))
            error = _error(self.integrand, nodes)
            if trusted and error <= self.tolerance:
                _require_no_wall(self.frame, self.run, nodes)
                return nodes
            last = self.restarts >= RESTARTS
            too_slow = nodes.drawn * (error / self.tolerance) ** 2 > FAR_OFF * self.cap
            if self.full or (last and too_slow) or (self.restarts >= PATIENCE and share < FUTILE):
                raise _too_uneven(self.frame, nodes, error)
            uneven = share < GOOD or error > NOISY / np.sqrt(nodes.drawn)
            poor = not trusted or (uneven and error > FAR_OFF * self.tolerance)
            if poor and not last and nodes.drawn >= 2 * self.adaptation.pilot_size:
                self.adaptation.learn(nodes.points, nodes.log_ratios, add_lump=True)
                self.restart()


def _error(integrand: Integrand, nodes: SampledNodes) -> float:
    """An sd may rest on a few far nodes, though the means and the tails' ends are all precise."""
    squares = (nodes.points - nodes.weights @ nodes.points).T ** 2
    of_sds = nodes.errors(squares) / (2 * squares @ nodes.weights)
    return max(worst_error(integrand, nodes), of_sds.max() / SD_ALLOWANCE)


def _require_no_wall(frame: Frame, run: Run, nodes: SampledNodes) -> None:
    """Past a bound that the model sets, there is no mass to lose."""
    outside = run.outside
    unknown = np.isnan(frame.ground.raw_heights(frame.points(outside)))
    beyond = run.past_a_wall(nodes, outside[unknown])
    if beyond is not None:
        raise NoTwinError(
            "The posterior has mass where its density cannot be computed, in the tail of "
            f"{_at_fault(frame, beyond)}. It may be improper, or need a bound or a firmer prior."
        )


def _at_fault(frame: Frame, place: Array) -> str:
    """The coordinate that puts a place past a wall. Another may lie further out by chance.

    Each in turn, nearest first, goes back to the peak if the density stays unknown.
    """
    point, widths = frame.points(place), np.linalg.norm(frame.axes, axis=1)
    for axis in np.argsort(np.abs(point - frame.centre) / widths):
        nearer = point.copy()
        nearer[axis] = frame.centre[axis]
        if np.isnan(frame.ground.raw_heights(nearer)):
            point = nearer
    return frame.ground.name((point - frame.centre) / widths)


def _out_of_reach(frame: Frame, found: Finding) -> NoTwinError:
    return NoTwinError(
        "The posterior has mass that importance sampling does not reach, far along "
        f"{frame.ground.name(found.shifts)}: a funnel, a curved ridge or a heavy tail. "
        "A non-centred form or a firmer prior may cure it."
    )


def _too_uneven(frame: Frame, nodes: SampledNodes, error: float) -> NoTwinError:
    centre = nodes.points.mean(axis=0)
    strays = nodes.weights**2 @ (nodes.points - centre) ** 2 / nodes.points.var(axis=0)
    return NoTwinError(
        f"Importance sampling cannot follow the posterior's shape, most of all in "
        f"{frame.ground.name(strays)}: {nodes.drawn:,} nodes are worth "
        f"{effective_size(nodes.weights):,.0f} draws, and leave an error of {error:.2g} sd for a "
        f"tolerance of {nodes.tolerance:g}. It may have a heavy tail, a funnel or a curved "
        "ridge, or be improper."
    )
