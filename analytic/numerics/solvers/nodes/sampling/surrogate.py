"""A cheap stand-in for a costly integrand with one peak, fitted to a few hundred of its values.

Costly integrands come from plentiful data, which make the log density nearly quadratic in most
directions. So a polynomial with few terms fits it, and the kept rows too.
"""

import numpy as np
from scipy import special

from linzoo.analytic.numerics.arrays import Array, row_squares
from linzoo.analytic.numerics.solvers.nodes.climbing import Peak
from linzoo.analytic.numerics.solvers.nodes.rule import Integrand, Nodes, total_sds
from linzoo.analytic.numerics.solvers.nodes.sampling.polynomial import Polynomial
from linzoo.analytic.numerics.solvers.nodes.sampling.sobol import Sobol

# The polynomial's box reaches to where the density, and each moment's, has fallen by so many nats.
DEPTH = 10.0
# Each face is found by walking from the peak. These are the distances, in sds.
WALK = np.cumsum(1.4 * 1.12 ** np.arange(20))
# The points that it is fitted to spread this much more widely than the posterior.
SPREAD = 1.6
# Further from the peak than this share of the integrand's own box, a coordinate is drawn in.
NEAR = 1 / 6
# Past the box, the density's further fall is known to this share of itself.
BEYOND_THE_BOX = 0.3
# A point is evaluated exactly if its error may be so many times what is allowed on average.
DOUBTFUL = 3.0


class Surrogate:
    """`allowed` is the error that can be borne: nats of the log density, or sds of what is watched.

    Attributes:
        enclosed: whether the mass seems to lie in a box that has no wall. If not, it is of no use.
    """

    def __init__(
        self, integrand: Integrand, peak: Peak, allowed: float, rng: np.random.Generator
    ) -> None:
        self._integrand, self._peak, self._allowed = integrand, peak, allowed
        self._sobol, self._spread_so_far = Sobol(len(peak.centre), 1, rng), 0
        self._known: list[tuple[Array, Array, Array]] = []
        self._top = float(self._exactly(peak.centre[None])[0][0])
        self._sds = np.sqrt(row_squares(peak.root))
        self._profiles, self.enclosed = self._walk()
        self._low, self._high = np.array([places[[0, -1]] for _, places in self._profiles]).T

    @property
    def evaluations(self) -> int:
        return sum(len(points) for points, _, _ in self._known)

    def _exactly(self, points: Array) -> tuple[Array, Array]:
        values, kept = self._integrand.evaluate(points)
        self._known.append((points, values, kept))
        return values, kept

    def _walk(self) -> tuple[list[tuple[Array, Array]], bool]:
        """Normal scores against each coordinate, along the line on which the others follow it."""
        centre, root, size = self._peak.centre, self._peak.root, len(self._sds)
        axes, sides = np.tile(np.arange(size), 2), np.repeat([-1, 1], size)
        directions = sides[:, None] * (root @ root.T / self._sds[:, None])[axes]
        tilts = np.maximum(sides * (self._integrand.powers * self._sds)[axes], 0)
        depths, going = np.full((2 * size, len(WALK)), np.nan), np.arange(2 * size)
        for step, distance in enumerate(WALK):
            values, _ = self._exactly(centre + distance * directions[going])
            depths[going, step] = self._top - values
            going = going[depths[going, step] - tilts[going] * distance < DEPTH]
            if not len(going):
                break
        scores = sides[:, None] * np.sqrt(2 * np.maximum.accumulate(np.maximum(depths, 0), axis=1))
        places = centre[axes, None] + np.outer(sides * self._sds[axes], WALK)
        profiles = []
        for axis in range(size):
            own = (axes == axis)[:, None] & ~np.isnan(depths)
            profiles.append((np.sort([0, *scores[own]]), np.sort([centre[axis], *places[own]])))
        return profiles, not len(going) and not np.isinf(depths).any()

    def _importance(self, values: Array) -> Array:
        """How much an error counts at some log densities: one, up to a typical draw's depth."""
        return np.asarray(np.exp(np.minimum(values - self._top + len(self._sds) / 2, 0) / 2))

    def _in_cube(self, points: Array) -> Array:
        """Long tails are drawn in, so that the polynomial spends its detail near the peak."""
        centre, near = self._peak.centre, NEAR * (self._integrand.high - self._integrand.low)
        low, high = np.arcsinh((np.array([self._low, self._high]) - centre) / near)
        return np.asarray((2 * np.arcsinh((points - centre) / near) - low - high) / (high - low))

    def learn(self, count: int) -> bool:
        """Evaluate more points, and refit. Says whether leave-one-out finds the fit good enough."""
        uniforms = self._sobol.first(self._spread_so_far + count)[self._spread_so_far :]
        self._spread_so_far += count
        scores = SPREAD * special.ndtri(uniforms) @ self._peak.root.T / self._sds
        pairs = zip(scores.T, self._profiles, strict=True)
        self._exactly(np.column_stack([np.interp(score, *profile) for score, profile in pairs]))
        points, values, kept = (np.concatenate(part) for part in zip(*self._known, strict=True))
        usable = (np.abs(self._in_cube(points)) < 1 + 1e-9).all(axis=1) & np.isfinite(values)
        points, values, kept = points[usable], values[usable], kept[usable]
        weights = self._importance(values)
        outputs = np.column_stack([values - self._top, kept])
        targets = np.column_stack([values - self._top, self._influence(points, kept, weights**2)])
        self._polynomial = Polynomial.fitted(self._in_cube(points), outputs, targets, weights)
        return self._polynomial.error < self._allowed

    def _influence(self, points: Array, kept: Array, weights: Array) -> Array:
        """The watched means and sds (columns) that each kept row would give at the peak, in sds."""
        watched = self._integrand.watched
        sds = total_sds(*watched(points, kept), weights / weights.sum())
        means, variances = watched(np.tile(self._peak.centre, (len(kept), 1)), kept)
        return np.hstack([each[sds > 0].T / sds[sds > 0] for each in (means, np.sqrt(variances))])

    def evaluate(self, points: Array) -> tuple[Array, Array]:
        """As the integrand's. Past the box, the log density falls on in a straight line."""
        centre = self._peak.centre
        offsets = points - centre
        reach = np.maximum(offsets / (self._low - centre), offsets / (self._high - centre))
        stretch = np.maximum(reach.max(axis=1), 1)
        outputs, doubts = self._polynomial.at(self._in_cube(centre + offsets / stretch[:, None]))
        values, kept = self._top + stretch * outputs[:, 0], outputs[:, 1:]
        doubts = stretch * doubts + BEYOND_THE_BOX * (stretch - 1) * np.abs(outputs[:, 0])
        doubtful = doubts * self._importance(values + 2 * doubts) > DOUBTFUL * self._allowed
        if doubtful.any():
            values[doubtful], kept[doubtful] = self._exactly(points[doubtful])
        return values, kept

    def measure_error(self, nodes: Nodes, count: int, rng: np.random.Generator) -> float:
        """At fresh draws: the most, in sds, by which standing in can move a watched mean or sd."""
        watched = self._integrand.watched
        points, _ = nodes.draw(count, rng)
        values, kept = self.evaluate(points)
        true_values, true_kept = self._exactly(points)
        if not np.isfinite(true_values).all():
            return np.inf
        sds = total_sds(*watched(nodes.points, nodes.kept), nodes.weights)
        (means, variances), truth = watched(points, kept), watched(points, true_kept)
        gaps = np.hypot(means - truth[0], np.sqrt(variances) - np.sqrt(truth[1]))
        of_kept = np.sqrt(np.mean(gaps**2, axis=1))[sds > 0] / sds[sds > 0]
        # By Cauchy and Schwarz, errors in the weights move a mean by at most their own spread.
        return float(np.sqrt(np.mean((values - true_values) ** 2)) + of_kept.max(initial=0))
