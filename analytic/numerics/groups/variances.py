"""The covariance of the group effects, as a function of the node.

On standardised columns, a block of correlated effects has covariance σ² T R T, with T = diag(τ).
The coordinates are each log τ, and the inverse hyperbolic tangent of each partial correlation of
R. Under LKJ(eta) those are independent betas (Lewandowski, Kurowicka and Joe 2009).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
from scipy import special

from linzoo.analytic.numerics.arrays import Array, row_squares
from linzoo.analytic.numerics.generalised.covariance import Coordinate, Covariance, Learned
from linzoo.analytic.numerics.groups.algebra.elimination import Elimination
from linzoo.analytic.numerics.groups.scaling import Beliefs, guess_scales, standardising
from linzoo.analytic.numerics.posterior.parameters import Draws, Role
from linzoo.analytic.numerics.solvers.grid import half_cauchy_log_density
from linzoo.analytic.numerics.summary import Summary
from linzoo.analytic.numerics.summary.levels import LevelSummary

MAX_PARAMETERS = 30
# Modes are looked for within this of a correlation of zero, on the unbounded scale.
CORRELATION_RANGE = 2.0
# A τ or a 1 − ρ² this many nats below its usual range is as good as zero, and is computed as such.
SCALE_FLOOR, CORRELATION_FLOOR = 16.0, 9.0
# A τ this many nats above its usual range leaves the noise below the data's last digits.
SCALE_CEILING = 24.0


@dataclass(frozen=True, eq=False)
class Block:
    """Correlated effects: some columns of one factor.

    Attributes:
        scales, pairs: the places of its sds and correlations, among those of all the blocks.
        basis: standardised effects times its transpose are in the data's units.
    """

    factor: int
    columns: Array
    scales: Array
    pairs: Array
    basis: Array

    @property
    def below(self) -> tuple[Array, Array]:
        """The row and column of each pair, in the lower triangle."""
        columns, rows = np.triu_indices(len(self.columns), 1)
        return rows, columns


class GroupVariances(Covariance):
    """V = W⁻¹ + Σ Z ΛΛᵀ Zᵀ. A node has every log τ first, and then the correlations."""

    def __init__(
        self,
        summary: Summary,
        scale: float,
        eta: float,
        beliefs: Beliefs,
        bases: Sequence[Array] | None = None,
    ) -> None:
        if summary.groups is None:
            raise ValueError("A multilevel model needs a group term, as in y ~ x + (1|g).")
        self.factors, self.scale, self.eta = summary.groups.factors, scale, eta
        self.beliefs = beliefs
        self.bases = bases or [standardising(each, summary) for each in self.factors]
        self.blocks, self.learned = _lay_out(self.factors, self.bases)
        count = sum(len(each.labels) for each in self.learned)
        if count > MAX_PARAMETERS:
            raise ValueError(
                f"The group terms have {count} sds and correlations, past the limit of "
                f"{MAX_PARAMETERS}. Write || for | to leave out a term's correlations."
            )
        self.elimination = Elimination(summary, self.bases)
        self.work = self.elimination.work
        scales = guess_scales(summary, self.factors, self.bases, scale, beliefs)
        pair = Coordinate(0.0, -CORRELATION_RANGE, CORRELATION_RANGE)
        self.coordinates = scales + [pair] * (count - len(scales))
        self._floor = np.array([each.low for each in scales]) - SCALE_FLOOR
        self._ceiling = np.array([each.high for each in scales]) + SCALE_CEILING
        columns = (f.triangles @ basis for f, basis in zip(self.factors, self.bases, strict=True))
        squares = np.concatenate([row_squares(each.mT).max(axis=0) for each in columns])
        self._log_lengths = np.log(np.maximum(squares, np.finfo(float).tiny)) / 2
        # The places of each correlation's two sds.
        self._paired = np.hstack([each.scales[np.array(each.below)] for each in self.blocks])
        # The two shapes of each partial correlation's beta distribution, less eta.
        self._shapes = np.concatenate(
            [(len(each.columns) - 2 - each.below[1]) / 2 for each in self.blocks]
        )

    def on(self, summary: Summary) -> Self:
        return type(self)(summary, self.scale, self.eta, self.beliefs, self.bases)

    def _split(self, points: Array) -> tuple[Array, Array]:
        return points[:, : len(self._floor)], points[:, len(self._floor) :]

    def roots(self, points: Array) -> list[Array]:
        """Λ for each factor: nodes by columns by columns."""
        log_scales, angles = self._split(points)
        scales = np.exp(np.clip(log_scales, self._floor, self._ceiling))
        # The more precisely the effects are seen, the less of them may be taken for zero.
        precision = np.maximum(np.log(scales) + self._log_lengths, 0)
        bounds = CORRELATION_FLOOR + precision[:, self._paired].min(axis=1)
        angles = np.clip(angles, -bounds, bounds)
        roots = [np.zeros((len(points), *basis.shape)) for basis in self.bases]
        for each in self.blocks:
            root = scales[:, each.scales, None] * _correlation_root(each, angles)
            roots[each.factor][:, each.columns[:, None], each.columns] = root
        return roots

    def whiten(self, points: Array) -> tuple[Array, Array]:
        rows, log_det = self.elimination.whiten(self.roots(points))
        beyond = (self._split(points)[0] > self._ceiling).any(axis=1)
        return rows, np.where(beyond, np.inf, log_det)

    def log_prior(self, points: Array) -> Array:
        log_scales, angles = self._split(points)
        of_scales = half_cauchy_log_density(2 * log_scales, self.scale) + np.log(2)
        shapes = self.eta + self._shapes
        constants = (2 * shapes - 1) * np.log(2) + special.betaln(shapes, shapes)
        of_pairs = shapes * _log_unexplained(angles) - constants
        return np.asarray(of_scales.sum(axis=1) + of_pairs.sum(axis=1))

    def values(self, points: Array) -> dict[str, Array]:
        log_scales, angles = self._split(points)
        log_sds, correlations = np.empty(log_scales.shape), np.empty(angles.shape)
        for each in self.blocks:
            if len(each.columns) == 1:
                log_sds[:, each.scales] = log_scales[:, each.scales] + np.log(each.basis[0])
                continue
            scales = np.exp(np.clip(log_scales[:, each.scales, None], -300, 300))
            root = each.basis @ (scales * _correlation_root(each, angles))
            lengths = np.sqrt(row_squares(root))
            log_sds[:, each.scales] = np.log(lengths)
            first, second = (root[:, side] / lengths[:, side, None] for side in each.below)
            # ½ log((1 + ρ)/(1 − ρ)), in a form that keeps its digits near ±1.
            plus, minus = (row_squares(first + sign * second) + 1e-300 for sign in (1, -1))
            correlations[:, each.pairs] = (np.log(plus) - np.log(minus)) / 2
        return {"group_sd": log_sds, "group_cor": correlations}

    def locate(self, draws: Draws) -> tuple[Array, Array]:
        sigma = draws["sigma"]
        sds = np.reshape(draws["group_sd"], (len(sigma), -1))
        correlations = np.reshape(draws.get("group_cor", []), (len(sigma), len(self._shapes)))
        log_scales, angles = np.empty(sds.shape), np.empty(correlations.shape)
        log_jacobian = np.zeros(len(sigma))
        for each in self.blocks:
            size, own = len(each.columns), sds[:, each.scales]
            root, valid = _cholesky(each, correlations)
            root = np.linalg.solve(each.basis, (own / sigma[:, None])[:, :, None] * root)
            log_scales[:, each.scales], angles[:, each.pairs] = _coordinates(each, root)
            # The map runs through the two covariance matrices, one a linear map of the other.
            log_jacobian += size * np.log(own).sum(axis=1)
            log_jacobian -= (size + 1) * log_scales[:, each.scales].sum(axis=1)
            log_jacobian -= (size + 1) * np.log(np.outer(sigma, each.basis.diagonal())).sum(axis=1)
            log_jacobian[~valid] = -np.inf
        log_jacobian -= _log_unexplained(angles) @ (1 + self._shapes)
        points = np.hstack([log_scales, angles])
        return points, self.log_prior(points) + log_jacobian


def _lay_out(
    factors: Sequence[LevelSummary], bases: Sequence[Array]
) -> tuple[list[Block], list[Learned]]:
    blocks, sds, pairs = [], list[str](), list[str]()
    for factor, (summary, basis) in enumerate(zip(factors, bases, strict=True)):
        name, names = summary.grouping.name, summary.grouping.columns
        for columns in map(np.array, summary.grouping.blocks):
            own = [f"cor({names[i]},{names[j]}|{name})" for i, j in combinations(columns, 2)]
            places = len(sds) + columns, len(pairs) + np.arange(len(own))
            blocks.append(Block(factor, columns, *places, basis[columns[:, None], columns]))
            pairs += own
        sds += [f"sd({column}|{name})" for column in names]
    role = Role.HYPERPARAMETER
    learned = [Learned("group_sd", role, tuple(sds), ("sd_term",), "positive", times_sigma=True)]
    if pairs:
        learned.append(Learned("group_cor", role, tuple(pairs), ("cor_term",), "correlation"))
    return blocks, learned


def _log_unexplained(angles: Array) -> Array:
    """log(1 − ρ²), for ρ = tanh(angle)."""
    return np.asarray(2 * (np.log(2) - np.logaddexp(angles, -angles)))


def _correlation_root(block: Block, angles: Array) -> Array:
    """The Cholesky factor of R. Each entry takes its share of what those before it have left."""
    size = len(block.columns)
    root, left = np.zeros((len(angles), size, size)), np.ones((len(angles), size))
    for pair, row, column in zip(block.pairs, *block.below, strict=True):
        root[:, row, column] = left[:, row] * np.tanh(angles[:, pair])
        left[:, row] *= np.exp(_log_unexplained(angles[:, pair]) / 2)
    root[:, range(size), range(size)] = left
    return root


def _cholesky(block: Block, correlations: Array) -> tuple[Array, Array]:
    """The factor of each correlation matrix, and whether it is one: positive definite."""
    identity = np.eye(len(block.columns))
    matrices = np.tile(identity, (len(correlations), 1, 1))
    matrices[:, *block.below] = np.nan_to_num(correlations[:, block.pairs], nan=2.0)
    valid = np.linalg.eigvalsh(matrices)[:, 0] > 1e-15 * len(identity)
    return np.linalg.cholesky(np.where(valid[:, None, None], matrices, identity)), valid


def _coordinates(block: Block, root: Array) -> tuple[Array, Array]:
    """Each log τ and angle, from any root of the standardised covariance."""
    lower = np.linalg.qr(root.mT, "r").mT
    lower = lower * np.copysign(1.0, lower.diagonal(axis1=1, axis2=2))[:, None, :]
    # The length of each row from each column onwards.
    onwards = np.sqrt(np.cumsum(lower[:, :, ::-1] ** 2, axis=2))[:, :, ::-1]
    rows, columns = block.below
    angles = np.arcsinh(lower[:, rows, columns] / onwards[:, rows, columns + 1])
    return np.log(onwards[:, :, 0]), angles
