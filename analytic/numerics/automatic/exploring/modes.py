"""Find every peak that holds mass, or say why that cannot be done."""

import numpy as np

from linzoo.analytic.numerics.arrays import Array, row_squares
from linzoo.analytic.numerics.automatic.exploring import looking
from linzoo.analytic.numerics.automatic.exploring.ascent import (
    Climb,
    End,
    ascend,
    first_axes,
    points_per_step,
    swarm,
)
from linzoo.analytic.numerics.automatic.exploring.ground import Ground
from linzoo.analytic.numerics.errors import NoTwinError
from linzoo.analytic.numerics.solvers.nodes.climbing import Peak

# A round of climbs may take this long, and about so many points, at so many steps a climb.
ROUND_SECONDS, ROUND_POINTS, USUAL_STEPS = 0.3, 8000, 12
LEAST_CLIMBS, MOST_CLIMBS = 2, 10
# A climb starts with this share of the heaviest peak's widths, lest it step over a narrower one.
FIRST_SHARE = 0.2
# Starts are chosen from so many times their number of draws from the prior.
SCREENED = 20
# Of the points seen from a peak, so many for each climb are tested for a valley between.
MOST_CANDIDATES = 5
# With several peaks, a round has so many times the climbs. The search must end in so many rounds.
HARDER, MOST_ROUNDS = 4, 8
# A peak with this share of the mass is heavy. With less than the second, of mass and of variance,
# it is left out.
HEAVY, NEGLIGIBLE = 1e-3, 1e-8
MOST_PEAKS, MOST_SWARMS = 16, 3
# One round looks out from so many peaks.
LOOKS = 3
# A search is far from complete if this share of its climbs still come to new peaks, within so
# many nats of the heaviest.
UNEXPLORED, RIVAL = 0.25, 50.0
# A climb that meets a bound within so many widths of a top belongs to that top.
WIDE = 3.0
# A valley between two points is looked for at these shares of the way.
BETWEEN = np.array([0.02, 0.1, 0.3, 0.5, 0.7, 0.9])


def find_peaks(ground: Ground, rng: np.random.Generator) -> list[Peak]:
    """The heaviest comes first."""
    search = _Search(ground, rng)
    search.begin()
    looked: list[Climb] = []
    for _ in range(MOST_ROUNDS):
        fresh = [top for top in search.holding(HEAVY) if top not in looked][:LOOKS]
        for top in fresh:
            search.look_from(top, first=top is search.tops[0])
        looked += fresh
        if not fresh or len(search.tops) == 1 or search.crowded(looked):
            break
        search.scatter_widely()
    search.require_complete(looked)
    shares = dict(zip(search.tops, search.shares(), strict=True))
    return [Peak(top.point, top.root, shares[top]) for top in search.holding(NEGLIGIBLE)]


class _Search:
    """The distinct tops so far, heaviest first, and the climbs that came to none."""

    def __init__(self, ground: Ground, rng: np.random.Generator) -> None:
        self.ground, self.rng = ground, rng
        self.tops: list[Climb] = []
        self.lost: list[Climb] = []
        self.unexplored = False
        per_climb = USUAL_STEPS * points_per_step(ground.size)
        affordable = ground.budget(ROUND_SECONDS, 0, ROUND_POINTS) // per_climb
        self.climbs = min(max(affordable, LEAST_CLIMBS), MOST_CLIMBS)

    def begin(self) -> None:
        """One climb goes ahead, so that the others can stop as soon as they near its top."""
        start = self.ground.terrain.start[None]
        if np.isfinite(self.ground.heights(start)[0]):
            self.climb_from(start)
        self.scatter(self.climbs, self.ground.prior)
        if not self.tops:
            self.scatter_widely()
        self._require_no_lost_mass()

    def scatter_widely(self) -> None:
        count, before = HARDER * self.climbs, list(self.tops)
        self.scatter(count, self.ground.terrain.scatter(SCREENED * count, self.rng))
        rivals = [top for top in self.tops if top.log_mass > self.tops[0].log_mass - RIVAL]
        self.unexplored = sum(top not in before for top in rivals) > UNEXPLORED * count

    def scatter(self, count: int, draws: Array) -> None:
        """Climb from the highest of some draws, and from as many others."""
        top = self.tops[0] if self.tops else None
        points = looking.filled(self.ground, draws[: SCREENED * count], top, self.rng)
        heights = self.ground.heights(points)
        order = np.argsort(-heights)[: np.isfinite(heights).sum()]
        # The lowest draws of a vague prior are too wild to climb from.
        others = self.rng.permutation(order[count // 2 : len(order) * 2 // 3])
        self.climb_from(points[np.concatenate([order[: count // 2], others])[:count]])

    def look_from(self, top: Climb, first: bool) -> None:
        ground = self.ground
        rays = looking.Rays(ground, top)
        seen = [rays.summits(), looking.mirror_images(ground, top.point)]
        bulges = np.empty((0, ground.size))
        if first:
            seen.append(looking.along_axes(ground, top, self.rng))
        if first and ground.size > 1:
            lines = looking.Lines(ground, top, self.rng)
            seen.append(lines.summits())
            bulges = lines.bulges()[: self.climbs // 3]
        points = np.vstack(seen)
        heights = ground.heights(points)
        order = np.argsort(-heights)[: np.isfinite(heights).sum()]
        for known in self.tops:
            order = order[known.distances(points[order]) > 1]
        order = order[: MOST_CANDIDATES * self.climbs]
        order = order[self._cut_off(points[order], heights[order], top)]
        # Every one that is already high enough to matter is climbed from.
        matter = np.log1p(top.distances(points[order])) + heights[order] - top.height
        sure = min(int(np.sum(matter > np.log(NEGLIGIBLE))), 2 * MOST_PEAKS)
        self.climb_from(np.vstack([points[order[: max(self.climbs, sure)]], bulges]))
        # From a peak that has proved to be a minor one, any tail would look heavy.
        if top in self.holding(HEAVY):
            rays.require_fall()

    def _cut_off(self, points: Array, heights: Array, top: Climb) -> Array:
        """Whether each point is above the top, or a valley lies between them."""
        lines = points[:, None] + BETWEEN[:, None] * (top.point - points)[:, None]
        lowest = self.ground.heights(lines).min(axis=1)
        return np.asarray((lowest < heights - looking.DIP) | (heights > top.height + 1))

    def _is_new(self, climb: Climb) -> bool:
        if not self.tops:
            return True
        distances = [top.distances(climb.point) for top in self.tops]
        nearest = self.tops[int(np.argmin(distances))]
        return bool(self._cut_off(climb.point[None], np.array([climb.height]), nearest)[0])

    def climb_from(self, starts: Array) -> None:
        if not len(starts):
            return
        if self.tops:
            roots = np.tile(FIRST_SHARE * self.tops[0].root, (len(starts), 1, 1))
        else:
            roots = first_axes(self.ground, starts)
        climbs, swarms = ascend(self.ground, starts, roots, self.tops), 0
        for climb in sorted(climbs, key=lambda climb: -climb.height):
            if climb.end is End.KNOWN_TOP or not self._is_new(climb):
                continue
            if climb.end is End.WALL and self._within(climb, WIDE):
                continue
            if climb.end is End.WALL and swarms < MOST_SWARMS and self._at_a_bound(climb):
                climb, swarms = swarm(self.ground, climb, self.rng), swarms + 1
                if self._within(climb, 1):
                    continue
            (self.tops if climb.end is End.TOP else self.lost).append(climb)
            self.tops.sort(key=lambda top: -top.log_mass)

    def _within(self, climb: Climb, widths: float) -> bool:
        """Whether it is within about so many widths of a top, along every axis."""
        return any(top.distances(climb.point) < widths**2 * self.ground.size for top in self.tops)

    def _at_a_bound(self, climb: Climb) -> bool:
        """Whether the wall is worth a swarm: a far one is most often where numbers overflow."""
        if not self.tops:
            return True
        return bool(climb.height > self.tops[0].height + self.ground.size * np.log(NEGLIGIBLE))

    def shares(self) -> Array:
        masses = np.array([top.log_mass for top in self.tops])
        shares = np.exp(masses - masses.max(initial=-np.inf))
        return np.asarray(shares / shares.sum())

    def holding(self, least: float) -> list[Climb]:
        """The tops with so much of the mass, or, being far away, of the variance."""
        return [
            top
            for top, share in zip(self.tops, self.shares(), strict=True)
            if share * (1 + self.tops[0].distances(top.point)) > least
        ]

    def crowded(self, looked: list[Climb]) -> bool:
        """Whether too many peaks matter, though a look from the heaviest found none heavier."""
        return self.tops[0] in looked and len(self.holding(NEGLIGIBLE)) > MOST_PEAKS

    def require_complete(self, looked: list[Climb]) -> None:
        self._require_no_lost_mass()
        if self.crowded(looked) or any(top not in looked for top in self.holding(HEAVY)):
            raise self._too_many()
        # In one or two dimensions the scans have seen every ripple.
        if self.unexplored and self.ground.size > 2:
            raise self._too_many()

    def _too_many(self) -> NoTwinError:
        spread = np.std([top.point for top in self.tops], axis=0)
        name = self.ground.name(spread / np.sqrt(row_squares(self.tops[0].root)))
        return NoTwinError(
            f"The posterior has too many modes to be sure of finding all: {len(self.tops)} so far, "
            f"which differ most in {name}. Order any components that can swap labels, or "
            "narrow that prior. It may also be a curved ridge, which flat priors leave improper."
        )

    def _require_no_lost_mass(self) -> None:
        if not self.tops and not self.lost:
            raise NoTwinError(
                "The density is zero, or cannot be computed, at the initial point and at every "
                "draw from the prior. Give the model an initial point that it allows."
            )
        least = self.tops[0].log_mass + np.log(HEAVY) if self.tops else -np.inf
        heavy = [climb for climb in self.lost if not climb.log_mass < least]
        if not heavy:
            return
        climb = max(heavy, key=lambda climb: climb.height)
        way = climb.move
        if self.tops:
            way = (climb.point - self.tops[0].point) / np.sqrt(row_squares(self.tops[0].root))
        raise NoTwinError(
            f"The density stays level or rises without end along {self.ground.name(way)}. The "
            "posterior may be improper, which a firmer prior on that cures; or be a funnel, which "
            "a non-centred form cures; or be infinite at a bound, which a transform cures."
        )
