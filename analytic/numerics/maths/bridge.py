"""Bridge sampling: a normalising constant from posterior draws and draws from a proposal.

The estimator is Meng and Wong's (1996), and its error Frühwirth-Schnatter's (2004).
"""

from collections.abc import Callable

import numpy as np
import scipy
from scipy import special
from scipy.linalg import solve_triangular

from linzoo.analytic.numerics.arrays import LOG_2PI, Array, row_squares
from linzoo.analytic.numerics.maths.diagnostics import effective_size, standard_error
from linzoo.analytic.numerics.parallel import blocks

# Past this standard error the two sets of draws barely overlap, and the error is itself unsure.
UNRELIABLE = 0.3

# The normal scores at which the proposal's marginals meet the draws' quantiles.
KNOTS = np.array([-2.2, -1.5, -0.75, 0.0, 0.75, 1.5, 2.2])
# Those quantiles are spread by this share of their range, so that repeated draws leave no tie.
SPREAD = 1e-3
# The proposal is fitted to this share of each chain, thinned to about this many numbers.
FITTING_SHARE, FITTING_NUMBERS = 0.4, 2_000_000
# The first variables stand for the rest in judging how many of those draws are independent.
JUDGED_VARIABLES = 50
BATCH_NUMBERS = 500_000

# This far beyond every log ratio, each term of the bridge identity is zero or one.
MARGIN = 50.0
# Enough to halve any bracket that floating point can hold.
MAX_STEPS = 2200


class EvidenceRefusedError(ValueError):
    """Bridge sampling cannot vouch for the evidence of this model from these draws."""


class Proposal:
    """A Gaussian copula, whose marginals follow the draws' quantiles and so their skew."""

    def __init__(self, points: Array, effective: float) -> None:
        count, size = points.shape
        self.centre = points.mean(axis=0)
        gaps = points - self.centre
        if not gaps.any(axis=0).all():
            raise EvidenceRefusedError(
                "A variable never moves in these draws, so there is no evidence."
            )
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
        self.edges += SPREAD * np.outer(KNOTS, self.edges[-1] - self.edges[0])
        self.widths = np.diff(self.edges, axis=0) / np.diff(KNOTS)[:, None]

    def _whiten(self, points: Array) -> Array:
        gaps = points - self.centre
        if self.root is None:
            return gaps - gaps[:, :1] * self.slopes
        return solve_triangular(self.root, gaps.T, lower=True).T

    def log_density(self, points: Array) -> Array:
        white = self._whiten(points)
        cell = np.count_nonzero(white > self.edges[1:-1, None], axis=0)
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
    first = int(FITTING_SHARE * chains.shape[1])
    fitting, rest = chains[:, :first], chains[:, first:].reshape(-1, size)
    effective = float(np.median(effective_size(fitting.transpose(2, 0, 1)[:JUDGED_VARIABLES])))
    thinning = 1 + fitting.size // FITTING_NUMBERS
    proposal = Proposal(fitting.reshape(-1, size)[::thinning].astype(float), effective)

    batch = BATCH_NUMBERS // size
    at_draws = log_density(rest) if known is None else known[:, first:].ravel()
    at_draws = at_draws - np.concatenate(
        [proposal.log_density(rest[b]) for b in blocks(len(rest), batch)]
    )
    ratios = []
    for block in blocks(proposals or len(rest), batch):
        points = proposal.draw(block.stop - block.start, rng)
        ratios.append(log_density(points) - proposal.log_density(points))
    at_proposals = np.concatenate(ratios)
    # Outside the support, or where a transform has overflowed, there is no mass.
    at_proposals[~np.isfinite(at_proposals)] = -np.inf
    if not (np.isfinite(at_draws).all() and np.isfinite(at_proposals).any()):
        raise EvidenceRefusedError(
            "The log density is not finite at the draws. Are they from this model?"
        )
    return _solve(at_draws.reshape(count, -1), at_proposals)


def _solve(at_draws: Array, at_proposals: Array) -> tuple[float, float]:
    """The root of the bridge identity, given log(target/proposal) at both sets of draws."""
    odds = np.log(min(effective_size(at_draws[None])[0], at_draws.size) / len(at_proposals))

    def terms(estimate: float) -> tuple[Array, Array]:
        towards = special.expit(at_proposals - estimate + odds)
        return towards, special.expit(estimate - odds - at_draws)

    def imbalance(estimate: float) -> float:
        towards, back = terms(estimate)
        return float(towards.mean() - np.exp(odds) * back.mean())

    lower = min(at_draws.min(), np.median(at_proposals[np.isfinite(at_proposals)])) - MARGIN
    upper = max(at_draws.max(), at_proposals.max()) + MARGIN
    estimate = scipy.optimize.brentq(imbalance, lower, upper, maxiter=MAX_STEPS)
    towards, back = terms(estimate)
    if not (towards.any() and back.any()):
        return float(estimate), np.inf
    towards, back = towards / towards.mean(), back / back.mean()
    variance = towards.var() / len(towards) + standard_error(back[None])[0] ** 2
    return float(estimate), float(np.sqrt(variance))
