"""Quantiles of x·θ + noise, for millions of rows x, each within the tolerance of all the nodes'.

Let q be the quantile of the noise alone, and f the noise's density there at each node. A row whose
x·θ varies little beside the noise has the quantile, to second order,

    q + x·a − E[f′ · (x·(θ − a))²] / 2E[f],    where a = E[f θ]/E[f].

Any other row is solved on ever more nodes, until their error is small enough.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from linzoo.analytic.numerics.arrays import Array, Indices, row_squares
from linzoo.analytic.numerics.maths.roots import invert_cdf
from linzoo.analytic.numerics.parallel import blocks, thread_map
from linzoo.analytic.numerics.points.combinations import Cloud
from linzoo.analytic.numerics.points.noise_table import NoiseAtNodes
from linzoo.analytic.numerics.posterior.distribution import Distribution, invert_tail
from linzoo.analytic.numerics.posterior.marginals import log_mixture
from linzoo.analytic.numerics.solvers.nodes.rule import Nodes

# Derivatives of the noise's density are differences over this share of its scale.
STEP = 1e-3
# The third moment is taken along each axis, and towards so many of the furthest nodes.
FURTHEST = 8
# The errors of fewer nodes are too uncertain to stop on.
FEWEST_NODES = 128
BLOCK_NUMBERS = 100_000


@dataclass(frozen=True, eq=False)
class NoisyRow(Distribution):
    """centre + offsets[node] + spread · noise. The noise is symmetric."""

    cloud: Cloud
    centre: float
    offsets: Array
    spread: float
    sd: float
    tail_index: float

    def mean(self) -> float:
        return float(self.centre) if self.tail_index > 1 else np.nan

    def std(self) -> float:
        return float(self.sd)

    def _residuals(self, x: Array) -> Array:
        return np.asarray((x[:, None] - self.centre - self.offsets) / self.spread)

    def _tail(self, x: Array, upper: bool) -> Array:
        residuals = -self._residuals(x) if upper else self._residuals(x)
        return NoiseAtNodes.of(self.cloud).cdf(residuals) @ self.cloud.weights

    def _logpdf(self, x: Array) -> Array:
        terms = NoiseAtNodes.of(self.cloud).log_density(self._residuals(x))
        return np.asarray(log_mixture(terms, self.cloud.weights) - np.log(self.spread))

    def _quantile(self, tail: Array, upper: bool) -> Array:
        width = self.spread * typical_scale(self.cloud)
        start = self.centre + (-width if upper else width) * special.ndtri(tail)
        return invert_tail(self._tail, self._logpdf, tail, upper, start, width)


def typical_scale(cloud: Cloud) -> float:
    return float(np.exp(np.log(cloud.scales["sigma"]) @ cloud.weights))


def noisy_quantiles(cloud: Cloud, rows: Array, level: float) -> Array:
    """Of rows @ (θ − its centre), plus the noise of a row of weight one."""
    if level > 0.5:
        # A probability next to one has lost its digits, so the upper tail is solved in the mirror.
        return -noisy_quantiles(cloud, -rows, 1 - level)
    scale = typical_scale(cloud)
    alone = float(NoisyRow(cloud, 0.0, np.zeros(1), 1.0, np.nan, np.nan).ppf(level))
    # The sd may not exist. This stands in for it: the sd of a normal with the same quantile.
    width = max(scale, alone / min(special.ndtri(level), -1.0))
    quantiles, errors = _expansion(cloud, rows, alone)
    waiting = np.flatnonzero(~(errors < cloud.tolerance * width))
    widths = np.sqrt(width**2 + cloud.variances(rows[waiting]))
    # Far out, the expansion is a worse start than the noise's own quantile, widened.
    far = ~(errors[waiting] < width)
    quantiles[waiting[far]] = alone * np.minimum(widths[far] / width, 1 / level)
    allowed = np.zeros(len(rows))
    allowed[waiting] = cloud.tolerance * widths
    for nodes in cloud.nodes.growing():
        last, count = nodes is cloud.nodes, len(nodes.weights)
        if len(waiting) and (last or count >= FEWEST_NODES):
            evaluate = NoiseAtNodes.of(cloud, count).quick(len(waiting), level, alone / scale)
            solve = partial(_solve, evaluate, nodes, cloud.offsets[:count], level)
            parts = [waiting[block] for block in blocks(len(waiting), BLOCK_NUMBERS // count)]
            jobs = [
                (rows[each], quantiles[each], allowed[each] / cloud.tolerance) for each in parts
            ]
            quantiles[waiting], errors = np.hstack(thread_map(solve, jobs))
            waiting = waiting[errors > allowed[waiting]]
    return quantiles


def _expansion(cloud: Cloud, rows: Array, alone: float) -> tuple[Array, Array]:
    """The second-order quantiles, and the size of the third-order terms if none of them cancel."""
    step = STEP * cloud.scales["sigma"]
    below, here, above = NoiseAtNodes.of(cloud).log_density(alone + np.outer([-1, 0, 1], step))
    slope, bend = (above - below) / (2 * step), (above + below - 2 * here) / step**2
    shares = special.softmax(here + np.log(cloud.weights))
    first = shares @ cloud.offsets
    gaps = cloud.offsets - first

    # f″/f is at most this, which does not vanish where the density happens to be straight.
    third = shares * (slope**2 + np.abs(bend)) / 6
    # A narrow mode has no density here, yet could move here. So no node counts below its weight.
    third = np.maximum(third, third.sum() * cloud.weights)
    root = np.linalg.qr(gaps * np.sqrt(third / third.sum())[:, None], "r")
    # Products of the raw gaps would lose every digit where long columns cancel.
    whitened, stretched = gaps @ np.linalg.inv(root), rows @ root.T
    second = whitened.T * (shares * slope) @ whitened / 2
    quantiles = alone + rows @ first - np.vecdot(stretched @ second, stretched)

    furthest = np.argsort(third * row_squares(whitened) ** 1.5)[-FURTHEST:]
    directions = whitened[furthest] / np.sqrt(row_squares(whitened[furthest]))[:, None]
    worst = (third @ np.abs(np.hstack([whitened, whitened @ directions.T])) ** 3).max()
    return quantiles, worst * row_squares(stretched) ** 1.5


def _solve(
    evaluate: Callable[[Array], tuple[Array, Array]],
    nodes: Nodes,
    offsets: Array,
    level: float,
    job: tuple[Array, Array, Array],
) -> Array:
    """For some rows, their starts and their widths: the quantiles, and then their errors."""
    rows, starts, widths = job
    lines, errors = rows @ offsets.T, np.empty(len(rows))

    def cdf_and_pdf(x: Array, which: Indices) -> tuple[Array, Array]:
        below, density = evaluate(x[:, None] - lines[which])
        pdf = density @ nodes.weights
        with np.errstate(divide="ignore", invalid="ignore"):
            errors[which] = np.nan_to_num(nodes.errors(below) / pdf, nan=np.inf)
        return below @ nodes.weights, pdf

    # Newton's last step squares the error, which leaves a small part of the tolerance.
    close = np.sqrt(nodes.tolerance) / 2
    found = invert_cdf(cdf_and_pdf, np.full(len(rows), level), starts, widths, close)
    return np.array([found, errors])
