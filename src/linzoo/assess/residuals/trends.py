"""Polynomial trends in the residuals and in their sizes, along each column and the fitted value."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from linzoo.analytic.numerics import Array, row_squares
from linzoo.assess.residuals.passes import total
from linzoo.assess.residuals.record import Residuals, roots

CURVE_POWERS, SPREAD_POWERS = np.array([2, 3]), np.array([0, 1, 2])
HIGHEST_MOMENT = 6
# A power adds nothing if the lower ones and the columns leave less than this of its square.
REDUNDANT = 1e-8


@dataclass(frozen=True, eq=False)
class Directions:
    """The columns, centred and of unit sd, and then the fitted value if it has `slopes`.

    `offset` is centred, and is part of the fitted value.
    """

    residuals: Residuals
    units: Array
    slopes: Array | None
    offset: Array | None

    @classmethod
    def of(cls, residuals: Residuals, slopes: Array) -> Self:
        summary = residuals.summary
        units = summary.spreads[:-1]
        offset = residuals.rows.offset
        # One column is its own fitted value. A wide model's fitted value echoes the residual.
        along_fit = (summary.columns > 1 or offset is not None) and residuals.least_squares
        if along_fit:
            variance = row_squares(summary.factor[:, :-1] @ slopes) / summary.weight
            if offset is not None:
                used = offset[residuals.at(slice(None))]
                offset, variance = offset - used.mean(), variance + used.var()
            units = np.append(units, np.sqrt(variance))
        units = np.where(units > 0, units, np.inf)
        return cls(residuals, units, slopes if along_fit else None, offset)

    def __len__(self) -> int:
        return len(self.units)

    def at(self, block: slice) -> Array:
        """One row per direction, and one column per row of the block."""
        X, mean = self.residuals.rows.X[self.residuals.at(block)], self.residuals.summary.mean
        z = np.empty((len(self), len(X)))
        centred = np.subtract(X.T, mean[:-1, None], out=z[: X.shape[1]])
        if self.slopes is not None:
            z[-1] = self.slopes @ centred
            if self.offset is not None:
                z[-1] += self.offset[self.residuals.at(block)]
        z *= 1 / self.units[:, None]
        return z


@dataclass(frozen=True, eq=False)
class Trends:
    """Each array's first axis is the direction, and its second the polynomial.

    Attributes:
        curves: a quadratic and a cubic, as weights on CURVE_POWERS. They are orthonormal once
            the part that the model's own columns absorb is gone. One that adds nothing is zero.
        spreads: an orthonormal line and quadratic, as weights on SPREAD_POWERS.
        skews: Σ t³ of each of those, which is near one if it rests on a single row.
        inflations: Σ t² / spare, which bounds how far correlated residuals raise its variance.
    """

    directions: Directions
    curves: Array
    spreads: Array
    skews: Array
    inflations: Array

    @classmethod
    def of(cls, directions: Directions) -> Self:
        residuals = directions.residuals

        def sums(block: slice) -> list[Array]:
            z, root = directions.at(block), roots(residuals.rows, residuals.at(block))
            masses = np.array([np.ones(len(root)), root**2, 1 / residuals.spare[block]])
            basis = residuals.basis(block) * root
            power, moments, absorbed = np.ones_like(z), [], []
            for degree in range(HIGHEST_MOMENT + 1):
                moments.append(power @ masses.T)
                if degree in CURVE_POWERS:
                    absorbed.append(power @ basis.T)
                power *= z
            return [np.array(moments), *absorbed]

        moments, *absorbed = total(sums, len(residuals), len(directions))
        plain, weighted, inflated = moments.T
        lost = np.array([[np.vecdot(a, b) for a in absorbed] for b in absorbed]).T
        curves = _orthonormal(weighted[:, np.add.outer(CURVE_POWERS, CURVE_POWERS)], lost)
        pairs = np.add.outer(SPREAD_POWERS, SPREAD_POWERS)
        triples = np.add.outer(pairs, SPREAD_POWERS)
        # The first polynomial is the constant, which is no trend.
        spreads = _orthonormal(plain[:, pairs], 0.0)[:, 1:]
        skews = np.einsum("dpi,dpj,dpk,dijk->dp", spreads, spreads, spreads, plain[:, triples])
        inflations = np.einsum("dpi,dpj,dij->dp", spreads, spreads, inflated[:, pairs])
        return cls(directions, curves, spreads, skews, inflations)

    def scores(self, residuals: Residuals) -> tuple[Array, Array]:
        """Each curve and each change of spread, in standard errors. Replicates come last."""
        n, replicates = len(residuals), len(np.atleast_2d(residuals.raw))

        def sums(block: slice) -> list[Array]:
            z, root = self.directions.at(block), roots(residuals.rows, residuals.at(block))
            weighted = np.atleast_2d(residuals.raw[..., block] * root).T
            size = np.atleast_2d(np.abs(residuals.held_out(block))).T
            square = z * z
            with_size = [np.tile(size.sum(axis=0), (len(z), 1)), z @ size, square @ size]
            with_residual = [square @ weighted, (square * z) @ weighted]
            sizes = np.array([size.sum(axis=0), row_squares(size.T)])
            return [np.stack(with_residual, axis=1), np.stack(with_size, axis=1), sizes]

        with_residual, with_size, sizes = total(sums, n, max(len(self.directions), replicates))
        mean, mean_square = sizes / n
        # Sizes that are all equal have no trend, whatever rounding leaves of one.
        size_variance = np.maximum(mean_square - mean**2, REDUNDANT * mean_square)
        return (
            self.curves @ with_residual / np.sqrt(residuals.variance[..., 0]),
            self.spreads @ with_size / np.sqrt(size_variance),
        )


def _orthonormal(whole: Array, lost: Array | float) -> Array:
    """Gram-Schmidt, for each direction, of powers whose inner products are `whole` − `lost`."""
    gram, result = whole - lost, np.zeros(whole.shape)
    for k in range(whole.shape[-1]):
        overlaps = np.vecdot(result, gram[:, None, k])
        polynomial = -np.einsum("dp,dpi->di", overlaps, result)
        polynomial[:, k] += 1
        left = gram[:, k, k] - row_squares(overlaps)
        useful = left > REDUNDANT * whole[:, k, k]
        result[useful, k] = polynomial[useful] / np.sqrt(left[useful, None])
    return result
