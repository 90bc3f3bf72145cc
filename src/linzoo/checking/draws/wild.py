"""Draws that lie where the twin has practically no mass.

Let p be the twin's density and q any other. Under p the ratio q/p has mean at most one, so by
Markov's inequality the chance that any of N draws has a ratio above N/α is at most α. That holds
whatever the autocorrelation, the tails or the modes, and p is exact even for a simulated twin.
Here q is p's bulk with far heavier tails, so the ratio is huge at a wild draw.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from linzoo.analytic.numerics import Array, Draws, Indices, Posterior, Role, row_squares, student
from linzoo.checking import thresholds
from linzoo.checking.integrals import can_integrate, twin_log_density, with_medians
from linzoo.checking.variables import Layout

# A normal's interquartile range, in sds.
QUARTILE_RANGE = 1.349
# In shaping the ellipsoid, no draw counts as further out than this many sds.
MAX_PULL = 4.0
# A covariance needs this many draws for each dimension.
DRAWS_PER_DIMENSION = 5
# The twin's own draws that show what an ordinary ratio is, and the most suspects examined.
ORDINARY_DRAWS, MAX_SUSPECTS = 500, 32
# A suspect's log ratio is this far above every ordinary one. A wild draw's is about twice as far.
SUSPICION = 5.0


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    """Where a cloud of draws lies.

    `whiten` is triangular, and undoes their correlations. It is None if the draws are too few.
    """

    centre: Array
    sd: Array
    whiten: Array | None

    @classmethod
    def around(cls, points: Array) -> Self:
        low, centre, high = np.quantile(points, [0.25, 0.5, 0.75], axis=0)
        sd = (high - low) / QUARTILE_RANGE
        if len(points) <= DRAWS_PER_DIMENSION * len(centre):
            return cls(centre, sd, None)
        z = (points - centre) / sd
        # Whole draws are pulled in, and not single values, so that they stay on any tight ridge.
        z /= np.maximum(np.abs(z).max(axis=1, keepdims=True) / MAX_PULL, 1)
        lengths = np.linalg.norm(z, axis=0)
        whiten = np.linalg.inv(np.linalg.qr(z / lengths, mode="r"))
        return cls(centre, sd * lengths / np.sqrt(len(z)), whiten)

    def standard(self, points: Array) -> Array:
        return np.asarray((points - self.centre) / self.sd)

    def squared_distance(self, points: Array) -> Array:
        z = self.standard(points)
        return row_squares(z if self.whiten is None else z @ self.whiten)

    def log_heavy_density(self, points: Array) -> Array:
        """Half a multivariate Cauchy, and half normals in which one coordinate is Cauchy."""
        size, distance = len(self.centre), self.squared_distance(points)
        squares = (self.standard(points) ** 2).max(axis=1)
        # Of the `size` normals, only the largest counts. Leaving the rest out errs towards a pass.
        swap = student.log_density(squares, 1.0) - student.log_density(squares, np.inf)
        one_far = student.log_density(distance, np.inf, size) + swap - np.log(size)
        mixture = np.logaddexp(student.log_density(distance, 1.0, size), one_far) - np.log(2)
        log_volume = np.log(self.sd).sum()
        if self.whiten is not None:
            log_volume -= np.log(np.abs(self.whiten.diagonal())).sum()
        return np.asarray(mixture - log_volume)


@dataclass(frozen=True, eq=False)
class Wild:
    """The positions of some wild draws, the wildest first, and that one's furthest value.

    `p_value` bounds the chance that correct draws hold one as wild. `gap` is in the twin's sds.
    """

    positions: Indices
    p_value: float
    label: str
    median: float
    value: float
    gap: float


def find_wild(posterior: Posterior, layout: Layout, draws: Draws, pilot: Draws) -> Wild | None:
    """`pilot` is the twin's own draws. Many values blunt the test, so it starts with the fewest."""
    if not can_integrate(layout):
        return None
    fewest = layout.without(Role.GROUP_EFFECT, Role.LATENT)
    layouts = [layout] if fewest.listed == layout.listed else [fewest, layout]
    for each in layouts:
        points, typical = each.coordinates(draws), each.coordinates(pilot)
        ellipsoid = Ellipsoid.around(typical)
        suspects = _suspects(posterior, each, ellipsoid, points, typical)
        if not len(suspects):
            continue
        log_ratios = _log_ratios(posterior, each, ellipsoid, points[suspects])
        p_values = len(layouts) * len(points) * np.exp(-log_ratios)
        order = np.argsort(-log_ratios)
        wild = order[p_values[order] < thresholds.WILD_ALARM_RATE]
        if len(wild):
            worst = suspects[wild[0]]
            z = ellipsoid.standard(points[worst])
            k = int(np.argmax(np.abs(z)))
            median, value = np.median(each.values(pilot)[:, k]), each.values(draws)[worst, k]
            return Wild(suspects[wild], p_values[wild[0]], each.labels[k], median, value, z[k])
    return None


def _suspects(
    posterior: Posterior, layout: Layout, ellipsoid: Ellipsoid, points: Array, typical: Array
) -> Indices:
    """The draws with the highest ratios, by a rough one that needs no integral or normaliser."""
    both = np.vstack([points, typical[:: max(len(typical) // ORDINARY_DRAWS, 1)]])
    twin = posterior.log_joint(with_medians(layout, both)) + layout.log_jacobian(both)
    ratios = ellipsoid.log_heavy_density(both) - twin
    sampled, ordinary = np.split(np.nan_to_num(ratios, nan=np.inf), [len(points)])
    highest = np.argsort(-sampled)[:MAX_SUSPECTS]
    return np.asarray(highest[sampled[highest] > ordinary.max() + SUSPICION])


def _log_ratios(posterior: Posterior, layout: Layout, ellipsoid: Ellipsoid, points: Array) -> Array:
    """log q/p, less whatever error p may have. A draw that overflows both is infinitely wild."""
    twin, error = twin_log_density(posterior, layout, points)
    normaliser, standard_error = posterior.log_normaliser
    # Far out the rounding grows with the density itself, and must not excuse it.
    rounding = posterior.log_joint_rounding(layout.draws_at(points))
    error = error + np.minimum(rounding, np.abs(twin) / 2)
    error -= special.ndtri(thresholds.WILD_ALARM_RATE) * standard_error
    ratios = ellipsoid.log_heavy_density(points) - (twin + error - normaliser)
    return np.asarray(np.nan_to_num(ratios, nan=np.inf))
