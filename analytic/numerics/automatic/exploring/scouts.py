"""Look for mass that importance sampling has not visited, and so could not count in its errors.

If the largest ratio p/q among the nodes is r, they know nothing of the mass ∫(p − r·q)₊. Scouts are
draws from lumps fitted where the ratio is highest. Each round of them estimates that mass without
bias, and leads the next round further into it.
"""

from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.automatic.exploring.ground import Frame
from linzoo.analytic.numerics.automatic.exploring.necks import down_necks
from linzoo.analytic.numerics.solvers.nodes.climbing import Peak
from linzoo.analytic.numerics.solvers.nodes.rule import Integrand, total_sds
from linzoo.analytic.numerics.solvers.nodes.sampling.adaptation import flattened
from linzoo.analytic.numerics.solvers.nodes.sampling.importance import SampledNodes
from linzoo.analytic.numerics.solvers.nodes.sampling.proposal import (
    DRAWS_PER_DIMENSION,
    Lump,
    Proposal,
)

# A round has so many scouts for each that leads the next, and at least so many lead.
SCOUTS_PER_LEADER, LEAST_LEADERS = 5, 40
# After the first so many rounds, scouting goes on only while the harm found grows by this factor.
LEAST_ROUNDS, MOST_ROUNDS, GROWING = 2, 8, 1.5
# Harm below this share of the tolerance is not pursued.
HARMLESS = 1e-3
# Some scouts spread so many times as widely as the nodes.
WIDER = (4.0, 20.0, 100.0, 1000.0)
# An sd may be out by so many times the error allowed in a mean.
SD_ALLOWANCE = 3.0


@dataclass(frozen=True, eq=False)
class Finding:
    """How far the unseen mass would move the results, the coordinate most moved, and its lumps."""

    harm: float
    shifts: Array
    lumps: list[Lump]


class Scouts:
    def __init__(self, integrand: Integrand, nodes: SampledNodes, proposal: Proposal) -> None:
        self.integrand, self.nodes, self.proposal = integrand, nodes, proposal
        self.leaders = max(2 * DRAWS_PER_DIMENSION * nodes.points.shape[1], LEAST_LEADERS)
        means, variances = integrand.watched(nodes.points, nodes.kept)
        self._means, self._sds = means @ nodes.weights, total_sds(means, variances, nodes.weights)
        self.centre = nodes.weights @ nodes.points
        self.spread = np.sqrt(nodes.weights @ (nodes.points - self.centre) ** 2)

    def search(self, frame: Frame, rng: np.random.Generator) -> Finding:
        """The worst of what is found beside the nodes, far from them, and down any neck."""
        nodes, count = self.nodes, SCOUTS_PER_LEADER * self.leaders
        near = self._lumps(nodes.points, nodes.log_ratios, nodes.log_ratios)
        found = [self._roam(near, LEAST_ROUNDS, rng), self._roam(self._wide_lumps(), 1, rng)]
        points, log_volumes = down_necks(
            frame.ground, frame.points(nodes.points), nodes.weights, count, rng
        )
        if len(points):
            found.append(self._weigh(frame.places(points), log_volumes - frame.log_volume))
        return max(found, key=lambda each: each.harm)

    def _wide_lumps(self) -> list[Lump]:
        """For a low, wide shelf: the posterior blown up, as a whole and along each coordinate."""
        unit = np.eye(len(self.centre))
        stretches = [factor * unit for factor in WIDER]
        stretches += [unit + WIDER[1] * np.diag(row) for row in unit]
        return [Lump.at(Peak(self.centre, each * self.spread, 1.0)) for each in stretches]

    def _roam(self, lumps: list[Lump], least: int, rng: np.random.Generator) -> Finding:
        nodes, size = self.nodes, len(self.centre)
        worst = Finding(0.0, np.zeros(size), [])
        for done in range(1, MOST_ROUNDS + 1):
            if not lumps:
                break
            source = Proposal(lumps, np.ones(len(lumps)))
            points = source.transform(rng.random((SCOUTS_PER_LEADER * self.leaders, size)))
            found = self._weigh(points, -source.log_density(points) - np.log(len(points)))
            growing = found.harm > max(GROWING * worst.harm, HARMLESS * nodes.tolerance)
            worst, lumps = max(worst, found, key=lambda each: each.harm), found.lumps
            if done >= least and not growing:
                break
        return worst

    def _weigh(self, points: Array, log_volumes: Array) -> Finding:
        """What the nodes have missed, from points that each stand for a volume."""
        values, kept = self.integrand.evaluate(points)
        log_ratios = values - self.proposal.log_density(points)
        log_masses = values + log_volumes - self.nodes.log_integral
        beyond = log_ratios > self.nodes.log_ratios.max()
        unseen = -np.expm1(self.nodes.log_ratios.max() - log_ratios[beyond])
        masses = np.exp(np.minimum(log_masses[beyond], 0)) * unseen
        scores = (points[beyond] - self.centre) / self.spread
        shifts = np.maximum(masses @ np.abs(scores), masses @ scores**2 / (2 * SD_ALLOWANCE))
        harms = [masses.sum(), *shifts]
        if beyond.any():
            means, varies = self.integrand.watched(points[beyond], kept[beyond])[0], self._sds > 0
            harms += [*(np.abs((means - self._means[:, None]) @ masses) / self._sds)[varies]]
        return Finding(float(np.nanmax(harms)), shifts, self._lumps(points, log_ratios, log_masses))

    def _lumps(self, points: Array, log_ratios: Array, log_masses: Array) -> list[Lump]:
        """Two, since the highest ratios often lie at both ends of a funnel or a curve."""
        count = max(self.leaders, np.sum(log_ratios > self.nodes.log_ratios.max()))
        leaders = np.argsort(-log_ratios)[:count]
        if len(leaders) < count or not np.isfinite(log_ratios[leaders]).all():
            return []
        points, log_masses = points[leaders], log_masses[leaders]
        scores = (points - points.mean(axis=0)) / self.spread
        along = scores @ np.linalg.svd(scores, full_matrices=False)[2][0]
        halves = np.array_split(np.argsort(along), 2)
        return [
            Lump.fitted(points[half], flattened(log_masses[half], self.leaders / 3))
            for half in halves
        ]
