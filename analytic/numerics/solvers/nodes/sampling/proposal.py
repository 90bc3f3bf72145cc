"""What importance sampling draws from: a mixture of skewed, heavy-tailed lumps.

A lump bends each coordinate of a correlated normal by a rising curve. The curve is fitted so that
the coordinate's normal scores map to its quantiles, which follows a cliff on one side and a long
tail on the other. Both the normal and the curves are stretched in their tails, to be safe.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from linzoo.analytic.numerics.arrays import EPSILON, LOG_2PI, Array, log_sum_exp, row_squares
from linzoo.analytic.numerics.solvers.nodes.climbing import Peak
from linzoo.analytic.numerics.solvers.nodes.tabulated import sample_cdf

# Curves pass through the quantiles at the knots, and are straight between the finer scores.
KNOTS, SPLITS = np.linspace(-2.8, 2.8, 9), 4
SCORES = np.linspace(KNOTS[0], KNOTS[-1], SPLITS * (len(KNOTS) - 1) + 1)
# Past the knots, a curve's slope doubles at each of these further scores.
BEYOND = np.array([0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 1e6])
ALL_SCORES = np.concatenate([KNOTS[0] - BEYOND[::-1], SCORES, KNOTS[-1] + BEYOND])
# A normal vector's length r is stretched in proportion to sinh(a · r), where a is the first of
# these over the fourth root of the dimension. A typical length grows by the second over the
# dimension. Together they cost about a quarter of the effective size, and save more in the tails.
STRETCH, WIDENING = 0.55, 0.85
# However light its peak, a lump gets this part of an equal share, so that its mass is measured.
LEAST_SHARE = 0.2
# A lump is refitted only to this many effective draws for each dimension, or more.
DRAWS_PER_DIMENSION = 6


def effective_size(weights: Array) -> float:
    return float(weights.sum() ** 2 / max(weights @ weights, 1e-300))


@dataclass(frozen=True, eq=False)
class Lump:
    """Coordinate j is curves[j] at the score (centre + root @ z)[j], for a stretched normal z."""

    curves: Array
    centre: Array
    root: Array

    @staticmethod
    def at(peak: Peak) -> "Lump":
        sds = np.sqrt(row_squares(peak.root))
        curves = _curves(peak.centre[:, None] + sds[:, None] * KNOTS)
        return Lump(curves, np.zeros(len(sds)), peak.root / sds[:, None])

    @staticmethod
    def fitted(points: Array, weights: Array) -> "Lump":
        weights, levels = weights / weights.sum(), special.ndtr(KNOTS)
        tables = (sample_cdf(column, weights) for column in points.T)
        curves = _curves(np.array([np.interp(levels, cdf, values) for values, cdf in tables]))
        scores = _scores(curves, points)[0]
        centre = weights @ scores
        covariance = (scores - centre).T * weights @ (scores - centre)
        return Lump(curves, centre, np.linalg.cholesky(covariance))

    @property
    def _stretch(self) -> tuple[float, float]:
        """A length r becomes scale · sinh(rate · r). This is the scale, and the rate."""
        size = len(self.centre)
        typical, rate = size**0.5, STRETCH / size**0.25
        return (1 + WIDENING / size) * typical / np.sinh(rate * typical), rate

    def transform(self, uniforms: Array) -> Array:
        normals = special.ndtri(np.clip(uniforms, EPSILON, 1 - EPSILON))
        lengths, (scale, rate) = _lengths(normals)[:, None], self._stretch
        return self.coloured(scale * np.sinh(rate * lengths) / lengths * normals)

    def coloured(self, vectors: Array) -> Array:
        """The points for some stretched normal vectors."""
        scores = self.centre + vectors @ self.root.T
        pairs = zip(scores.T, self.curves, strict=True)
        return np.column_stack([np.interp(score, ALL_SCORES, curve) for score, curve in pairs])

    @cached_property
    def _whitener(self) -> Array:
        return np.linalg.inv(self.root).T

    def whitened(self, points: Array) -> tuple[Array, Array]:
        """The inverse of `coloured`, and the log of the volume by which that stretches."""
        scores, log_stretch = _scores(self.curves, points)
        vectors = (scores - self.centre) @ self._whitener
        return vectors, log_stretch + np.linalg.slogdet(self.root)[1]

    def log_density(self, points: Array) -> Array:
        (vectors, log_stretch), (scale, rate) = self.whitened(points), self._stretch
        size, stretched = len(self.centre), _lengths(vectors)
        lengths = np.arcsinh(stretched / scale) / rate
        # The stretch along the radius, then across it.
        log_stretch += np.log(rate * np.hypot(scale, stretched))
        log_stretch += (size - 1) * np.log(stretched / lengths)
        return np.asarray(-(lengths**2 + size * LOG_2PI) / 2 - log_stretch)


def _lengths(vectors: Array) -> Array:
    return np.asarray(np.maximum(np.sqrt(row_squares(vectors)), EPSILON))


def _curves(quantiles: Array) -> Array:
    """Curves through each row of quantiles, whose slopes change gradually."""
    gaps = np.diff(quantiles)
    gaps = np.maximum(gaps, 1e-4 * gaps.max(axis=1, keepdims=True))
    # The outermost gaps rest on few draws, and a tail that is too wide is the lesser evil.
    gaps[:, [0, -1]] = np.maximum(gaps[:, [0, -1]], gaps[:, [1, -2]])
    # Each gap is split in parts that grow at the rate at which the gaps do.
    growth = np.gradient(np.log(gaps), axis=1)
    parts = np.exp(growth[:, :, None] * np.arange(SPLITS) / SPLITS)
    rises = (gaps[:, :, None] * parts / parts.sum(axis=2, keepdims=True)).reshape(len(gaps), -1)
    slopes = gaps[:, [0, -1]] / (KNOTS[1] - KNOTS[0])
    outward = np.cumsum(np.diff(BEYOND, prepend=0) * 2.0 ** np.arange(len(BEYOND)))
    inner = np.cumsum(np.column_stack([quantiles[:, 1] - gaps[:, 0], rises]), axis=1)
    before, after = slopes[:, :1] * outward[::-1], slopes[:, 1:] * outward
    return np.hstack([inner[:, :1] - before, inner, inner[:, -1:] + after])


def _scores(curves: Array, points: Array) -> tuple[Array, Array]:
    """The scores of the points, and the log of the volume by which the curves stretch them."""
    slopes = np.diff(curves) / np.diff(ALL_SCORES)
    scores, log_stretch = np.empty(points.shape, order="F"), np.zeros(len(points))
    for j, (curve, slope) in enumerate(zip(curves, slopes, strict=True)):
        column = np.ascontiguousarray(points[:, j])
        # Counting the few knots below each point is several times as quick as searching them.
        piece = (curve[1:-1, None] < column).sum(axis=0, dtype=np.uint8).astype(np.intp)
        # Measured from the piece's inner end, since the outermost ones are far away.
        anchor = np.maximum(piece, 1)
        scores[:, j] = ALL_SCORES[anchor] + (column - curve[anchor]) / slope[piece]
        log_stretch += np.log(slope)[piece]
    return scores, log_stretch


@dataclass(frozen=True, eq=False)
class Proposal:
    """Lumps, and the share of the posterior that each is thought to hold."""

    lumps: list[Lump]
    masses: Array

    @staticmethod
    def at(peaks: list[Peak]) -> "Proposal":
        return Proposal([Lump.at(peak) for peak in peaks], np.array([peak.share for peak in peaks]))

    @cached_property
    def shares(self) -> Array:
        shares = np.maximum(self.masses / self.masses.sum(), LEAST_SHARE / len(self.lumps))
        return np.asarray(shares / shares.sum())

    def transform(self, uniforms: Array) -> Array:
        """The first column picks the lump, and is then stretched to be uniform again."""
        starts = np.cumsum(self.shares) - self.shares
        chosen = np.searchsorted(starts[1:], uniforms[:, 0], side="right")
        first = (uniforms[:, 0] - starts[chosen]) / self.shares[chosen]
        uniforms = np.column_stack([first, uniforms[:, 1:]])
        points = np.empty(uniforms.shape)
        for k, lump in enumerate(self.lumps):
            points[chosen == k] = lump.transform(uniforms[chosen == k])
        return points

    def _log_terms(self, points: Array, shares: Array) -> Array:
        return np.log(shares)[:, None] + [lump.log_density(points) for lump in self.lumps]

    def log_density(self, points: Array) -> Array:
        return log_sum_exp(self._log_terms(points, self.shares), axis=0)

    def refitted(self, points: Array, weights: Array) -> "Proposal":
        """One step of EM: each lump is fitted to the part of the weights that it accounts for."""
        parts = weights[None]
        if len(self.lumps) > 1:
            terms = self._log_terms(points, self.masses)
            parts = weights * np.exp(terms - log_sum_exp(terms, axis=0))
        enough = DRAWS_PER_DIMENSION * points.shape[1]
        lumps = [
            lump.fitted(points, part) if effective_size(part) >= enough else lump
            for lump, part in zip(self.lumps, parts, strict=True)
        ]
        return Proposal(lumps, np.maximum(parts.sum(axis=1) / weights.sum(), 1e-300))

    def plus(self, lump: Lump, mass: float) -> "Proposal":
        masses = (1 - mass) * self.masses / self.masses.sum()
        return Proposal([*self.lumps, lump], np.append(masses, mass))
