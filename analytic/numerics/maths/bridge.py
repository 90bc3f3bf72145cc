"""Bridge sampling: a normalising constant from posterior draws and draws from a proposal.

The estimator is Meng and Wong's (1996), and its error Frühwirth-Schnatter's (2004).
"""

from collections.abc import Callable

import numpy as np
from scipy import special
from scipy.linalg import solve_triangular

from linzoo.analytic.numerics.arrays import LOG_2PI, Array, row_squares
from linzoo.analytic.numerics.maths.diagnostics import effective_size, standard_error
from linzoo.analytic.numerics.parallel import blocks

# Past this standard error the two sets of draws barely overlap, and the error is itself unsure.
UNRELIABLE = 0.3
KNOTS = np.array([-2.2, -1.5, -0.75, 0.0, 0.75, 1.5, 2.2])


class Proposal:
    """A Gaussian copula, whose marginals follow the draws' quantiles and so their skew."""

    def __init__(self, points: Array, effective: float) -> None:
        count, size = points.shape
        self.centre = points.mean(axis=0)
        gaps = points - self.centre
        if not gaps.any(axis=0).all():
            raise ValueError("A variable never moves in these draws, so there is no evidence.")
        # Each fitted correlation costs the proposal some fit. Unless all of them together gain
        # more, keep only those with the first variable, which callers make the global scale.
        self.slopes = gaps[:, 0] @ gaps / (gaps[:, 0] @ gaps[:, 0])
        self.slopes[0] = 0.0
        self.root: Array | None = None
        if count > 3 * size:
            root = np.linalg.qr(gaps / np.sqrt(count), mode="r").T
            gain = np.log(self._whiten(points).std(axis=0) / np.abs(root.diagonal())).sum()
            if gain > size**2 / (2 * min(effective, count)):
                self.root = root
        self.edges = np.quantile(self._whiten(points), special.ndtr(KNOTS), axis=0)
        self.edges += 1e-3 * np.outer(KNOTS, self.edges[-1] - self.edges[0])
        self.widths = np.diff(self.edges, axis=0) / np.diff(KNOTS)[:, None]

    def _whiten(self, points: Array) -> Array:
        gaps = points - self.centre
        if self.root is None:
            return gaps - gaps[:, :1] * self.slopes
        return solve_triangular(self.root, gaps.T, lower=True).T

    def log_density(self, points: Array) -> Array:
        white = self._whiten(points)
        cell = sum(white > edge for edge in self.edges[1:-1]) + np.zeros(white.shape, dtype=int)
        width = np.take_along_axis(self.widths, cell, axis=0)
        normal = KNOTS[cell] + (white - np.take_along_axis(self.edges, cell, axis=0)) / width
        log_det = 0.0 if self.root is None else np.log(np.abs(self.root.diagonal())).sum()
        density: Array = -(row_squares(normal) + white.shape[1] * LOG_2PI) / 2
        density -= np.log(width).sum(axis=1) + log_det
        return density

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        normal = rng.standard_normal((n, len(self.centre)))
        cell = np.searchsorted(KNOTS[1:-1], normal)
        width = np.take_along_axis(self.widths, cell, axis=0)
        white = np.take_along_axis(self.edges, cell, axis=0) + (normal - KNOTS[cell]) * width
        gaps = white + white[:, :1] * self.slopes if self.root is None else white @ self.root.T
        points: Array = self.centre + gaps
        return points


def bridge(
    chains: Array,
    log_density: Callable[[Array], Array],
    rng: np.random.Generator,
    known: Array | None = None,
    proposals: int | None = None,
) -> tuple[float, float]:
    """The log of the integral of exp(log_density), and its standard error.

    `chains` is (chain, draw, variable), on an unconstrained scale, and `known` is their log
    densities if the caller has them. The first part of each chain fits the proposal and the rest
    makes the estimate, since using the same draws for both would bias it.
    """
    count, size = chains.shape[0], chains.shape[2]
    first = chains.shape[1] * 2 // 5
    fitting, rest = chains[:, :first], chains[:, first:].reshape(-1, size)
    effective = float(np.median(effective_size(fitting.transpose(2, 0, 1)[:50])))
    proposal = Proposal(
        fitting.reshape(-1, size)[:: 1 + fitting.size // 2_000_000].astype(float), effective
    )

    batch = 500_000 // size
    at_draws = log_density(rest) if known is None else known[:, first:].ravel()
    at_draws = at_draws - np.concatenate(
        [proposal.log_density(rest[b]) for b in blocks(len(rest), batch)]
    )
    ratios = []
    for block in blocks(proposals or len(rest), batch):
        points = proposal.draw(block.stop - block.start, rng)
        ratios.append(log_density(points) - proposal.log_density(points))
    at_proposals = np.nan_to_num(np.concatenate(ratios), nan=-np.inf, neginf=-np.inf)
    if not (np.isfinite(at_draws).all() and np.isfinite(at_proposals).any()):
        raise ValueError("The log density is not finite at the draws. Are they from this model?")
    return _solve(at_draws.reshape(count, -1), at_proposals)


def _solve(at_draws: Array, at_proposals: Array) -> tuple[float, float]:
    """The root of the bridge identity, given log(target/proposal) at both sets of draws."""
    odds = np.log(min(effective_size(at_draws[None])[0], at_draws.size) / len(at_proposals))
    lower = min(at_draws.min(), np.median(at_proposals[np.isfinite(at_proposals)])) - 50
    upper = max(at_draws.max(), at_proposals.max()) + 50
    for _ in range(60):
        estimate = (lower + upper) / 2
        towards = special.expit(at_proposals - estimate + odds)
        back = special.expit(estimate - odds - at_draws)
        if towards.mean() > np.exp(odds) * back.mean():
            lower = estimate
        else:
            upper = estimate
    if not (towards.any() and back.any()):
        return float(estimate), np.inf
    towards, back = towards / towards.mean(), back / back.mean()
    variance = towards.var() / len(towards) + standard_error(back[None])[0] ** 2
    return float(estimate), float(np.sqrt(variance))
