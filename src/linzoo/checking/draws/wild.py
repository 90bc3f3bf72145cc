"""Draws that lie where the twin has practically no mass.

Let p be the twin's density and q any other. Under p the ratio q/p has mean at most one, so by
Markov's inequality the chance that any of N draws has a ratio above N/α is at most α. That holds
whatever the autocorrelation, the tails or the modes, and p is exact even for a simulated twin.
Here q is p's bulk with far heavier tails, so the ratio is huge at a wild draw.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from linzoo.analytic.numerics import Array, Indices, blocks, row_squares, student
from linzoo.checking import thresholds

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
# Draws are taken so many numbers at a time, since a density makes several arrays of their size.
BLOCK_NUMBERS = 1_000_000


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

    def points(self, whitened: Array) -> Array:
        z = whitened if self.whiten is None else np.linalg.solve(self.whiten.T, whitened.T).T
        return np.asarray(self.centre + self.sd * z)

    @property
    def log_volume(self) -> float:
        """That of a unit cube of whitened coordinates."""
        undone = 0.0 if self.whiten is None else np.log(np.abs(self.whiten.diagonal())).sum()
        return float(np.log(self.sd).sum() - undone)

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
        return np.asarray(mixture - self.log_volume)


class Furthest(NamedTuple):
    """The value of a draw that is furthest from the twin's median, and that gap in its sds."""

    label: str
    median: float
    value: float
    gap: float


class View(ABC):
    """The draws, and the twin's `typical` ones, in coordinates in which it knows its density."""

    points: Array
    typical: Array

    @abstractmethod
    def rough_log_density(self, points: Array) -> Array:
        """Something quick, up to a constant, that only chooses the suspects."""

    @abstractmethod
    def log_density(self, which: Indices) -> tuple[Array, float]:
        """The most that the twin's can be at these draws, and its normaliser's standard error."""

    @abstractmethod
    def furthest(self, which: int, z: Array) -> Furthest:
        """`z` is that draw's coordinates, in the twin's sds from its medians."""


@dataclass(frozen=True, eq=False)
class Wild:
    """The positions of some wild draws, the wildest first, and that one's furthest value.

    `p_value` bounds the chance that correct draws hold one as wild.
    """

    positions: Indices
    p_value: float
    furthest: Furthest


def find_wild(views: list[View]) -> Wild | None:
    for view in views:
        ellipsoid = Ellipsoid.around(view.typical)
        suspects = _suspects(view, ellipsoid)
        if not len(suspects):
            continue
        log_ratios = _log_ratios(view, ellipsoid, suspects)
        p_values = len(views) * len(view.points) * np.exp(-log_ratios)
        order = np.argsort(-log_ratios)
        wild = order[p_values[order] < thresholds.WILD_ALARM_RATE]
        if len(wild):
            worst = suspects[wild[0]]
            furthest = view.furthest(worst, ellipsoid.standard(view.points[worst]))
            return Wild(suspects[wild], p_values[wild[0]], furthest)
    return None


def _suspects(view: View, ellipsoid: Ellipsoid) -> Indices:
    """The draws with the highest ratios, by a rough one that needs no integral or normaliser."""
    sampled = _rough_log_ratios(view, ellipsoid, view.points)
    step = max(len(view.typical) // ORDINARY_DRAWS, 1)
    ordinary = _rough_log_ratios(view, ellipsoid, view.typical[::step])
    highest = np.argsort(-sampled)[:MAX_SUSPECTS]
    return np.asarray(highest[sampled[highest] > ordinary.max() + SUSPICION])


def _rough_log_ratios(view: View, ellipsoid: Ellipsoid, points: Array) -> Array:
    ratios = [
        ellipsoid.log_heavy_density(points[some]) - view.rough_log_density(points[some])
        for some in blocks(len(points), BLOCK_NUMBERS // points.shape[1])
    ]
    return np.asarray(np.nan_to_num(np.concatenate(ratios), nan=np.inf))


def _log_ratios(view: View, ellipsoid: Ellipsoid, which: Indices) -> Array:
    """log q/p, less whatever error p may have. A draw that overflows both is infinitely wild."""
    twin, standard_error = view.log_density(which)
    twin = twin - special.ndtri(thresholds.WILD_ALARM_RATE) * standard_error
    ratios = ellipsoid.log_heavy_density(view.points[which]) - twin
    return np.asarray(np.nan_to_num(ratios, nan=np.inf))
