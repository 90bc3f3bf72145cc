"""Reading a terrain in batches of bounded size, and in coordinates that suit the node solvers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linzoo.analytic.numerics.arrays import Array, row_squares
from linzoo.analytic.numerics.automatic.exploring.terrain import Terrain
from linzoo.analytic.numerics.parallel import blocks
from linzoo.analytic.numerics.progress import Bar
from linzoo.analytic.numerics.solvers.nodes.climbing import Peak
from linzoo.analytic.numerics.solvers.nodes.placing import BATCH_SECONDS
from linzoo.analytic.numerics.solvers.nodes.rule import Integrand, affordable

# The kept rows of one batch, and of all the nodes, may hold so many numbers.
BATCH_NUMBERS, KEPT_NUMBERS = 4 * 10**6, 3 * 10**7
PRIOR_DRAWS = 128
# A frame widens each ridge until the correlation matrix has no eigenvalue much below this.
THIN = 0.1
# The solvers' box reaches so many widths each way.
BOX = 30.0


class Ground:
    """A terrain that moves the bar.

    Attributes:
        prior: some of its `scatter`, which is slow to draw.
        room: the number of nodes whose kept rows fit in memory.
    """

    def __init__(self, terrain: Terrain, bar: Bar, rng: np.random.Generator) -> None:
        self.terrain, self.size, self._bar = terrain, len(terrain.start), bar
        self.prior = terrain.scatter(PRIOR_DRAWS, rng) if self.size else np.empty((0, 0))
        width = max(terrain.evaluate(terrain.start[None])[1].shape[1], 1)
        self.room = KEPT_NUMBERS // width
        self._batch = min(affordable(terrain.work, BATCH_SECONDS), BATCH_NUMBERS // width)

    def budget(self, seconds: float, least: int, most: int) -> int:
        """The points that so long affords, within bounds."""
        return min(max(affordable(self.terrain.work, seconds), least), most)

    def read(self, points: Array, keep: bool) -> tuple[Array, Array]:
        """The log densities, NaN where they cannot be computed; and kept rows, if wanted."""
        values, rows = np.empty(len(points)), []
        real = np.isfinite(points).all(axis=1)
        points = np.where(real[:, None], points, self.terrain.start)
        for block in blocks(len(points), self._batch):
            values[block], kept = self.terrain.evaluate(points[block])
            if keep:
                rows.append(kept)
            self._bar.update(block.stop - block.start)
        values[~real | (values == np.inf)] = np.nan
        return values, np.concatenate(rows) if rows else np.empty((len(points), 0))

    def raw_heights(self, points: Array) -> Array:
        """The log density at points, which lie along the last axis."""
        return self.read(points.reshape(-1, self.size), keep=False)[0].reshape(points.shape[:-1])

    def heights(self, points: Array) -> Array:
        """The same, but −inf for NaN."""
        return np.asarray(np.fmax(self.raw_heights(points), -np.inf))

    def name(self, sizes: Array) -> str:
        """The label of the coordinate with the largest of some sizes."""
        return self.terrain.labels[int(np.argmax(np.nan_to_num(np.abs(sizes))))]


@dataclass(frozen=True, eq=False)
class Frame:
    """A point is centre + axes @ place. Places have unit scale, and lie on no thin ridge."""

    ground: Ground
    centre: Array
    axes: Array

    @staticmethod
    def at(ground: Ground, peak: Peak) -> "Frame":
        """Axes turn no more than they must, since skew and bounds mostly follow the model's own."""
        sds = np.sqrt(row_squares(peak.root))
        turns, widths, _ = np.linalg.svd(peak.root / sds[:, None])
        squeeze = np.minimum(widths / np.sqrt(THIN), 1)
        return Frame(ground, peak.centre, sds[:, None] * (turns * squeeze @ turns.T))

    @cached_property
    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.axes)[1])

    def points(self, places: Array) -> Array:
        return np.asarray(self.centre + places @ self.axes.T)

    def places(self, points: Array) -> Array:
        return np.linalg.solve(self.axes, (points - self.centre).T).T

    def placed(self, peak: Peak) -> Peak:
        return Peak(self.places(peak.centre), np.linalg.solve(self.axes, peak.root), peak.share)

    def integrand(self, keep: bool = True) -> Integrand:
        """The density of the places, which has the same integral."""
        terrain, zeros = self.ground.terrain, np.zeros(len(self.centre))

        def evaluate(places: Array) -> tuple[Array, Array]:
            values, kept = self.ground.read(self.points(places), keep)
            return np.fmax(values, -np.inf) + self.log_volume, kept

        def watched(places: Array, kept: Array) -> tuple[Array, Array]:
            return terrain.watched(self.points(places), kept)

        box = zeros - BOX, zeros + BOX
        return Integrand(evaluate, watched, zeros, *box, zeros, work=terrain.work)
