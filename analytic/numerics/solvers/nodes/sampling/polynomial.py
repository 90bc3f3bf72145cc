"""A polynomial in several variables, fitted by least squares, with the terms that the data need."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy import linalg

from linzoo.analytic.numerics.arrays import Array, Indices, row_squares

# Terms are added until there are so many for each point or in all, or so many in a row are no help.
TERMS_PER_POINT, MOST_TERMS, PATIENCE = 0.6, 250, 20
# A column with less than this share of its length outside the others' span adds nothing.
NEW = 1e-6


@dataclass(frozen=True, eq=False)
class Polynomial:
    """On the cube from −1 to 1. A term is a product of Chebyshev polynomials, one in each variable.

    Attributes:
        degrees: terms by variables.
        coefficients: terms by outputs.
        triangle: R, of the QR factors of the weighted design.
        error: the root mean square of the targets' weighted leave-one-out residuals, at the worst.
    """

    degrees: Indices
    coefficients: Array
    triangle: Array
    error: float

    @staticmethod
    def fitted(points: Array, outputs: Array, targets: Array, weights: Array) -> "Polynomial":
        """The terms are chosen to fit the targets (columns). Weights multiply residuals."""
        degrees, error = _choose_terms(points, targets * weights[:, None], weights)
        basis, triangle = np.linalg.qr(_columns(points, degrees) * weights[:, None])
        coefficients = linalg.solve_triangular(triangle, basis.T @ (outputs * weights[:, None]))
        return Polynomial(degrees, coefficients, triangle, error)

    def at(self, points: Array) -> tuple[Array, Array]:
        """The outputs, and a target's standard error, which grows with the leverage."""
        columns = _columns(points, self.degrees)
        leverages = row_squares(linalg.solve_triangular(self.triangle, columns.T, trans="T").T)
        return columns @ self.coefficients, self.error * np.sqrt(leverages)


def _columns(points: Array, degrees: Indices) -> Array:
    columns = np.ones((len(points), len(degrees)))
    for values, own in zip(points.T, degrees.T, strict=True):
        columns *= chebvander(values, own.max())[:, own]
    return columns


def _choose_terms(points: Array, targets: Array, weights: Array) -> tuple[Indices, float]:
    """Forward selection, from the terms a degree or two above one that is in already.

    The terms are kept up to where the leave-one-out error was least.
    """
    count, size = points.shape
    steps = np.vstack([np.eye(size, dtype=np.intp), 2 * np.eye(size, dtype=np.intp)])
    candidates: list[tuple[int, ...]] = []
    # What is left of each candidate's column outside the span of those chosen, and its products
    # with the residuals.
    left, products = np.empty((count, 0)), np.empty((0, targets.shape[1]))
    basis, residuals, further = np.empty((count, 0)), targets, [(0,) * size]
    chosen, errors = list[tuple[int, ...]](), [np.inf]
    while len(chosen) < min(TERMS_PER_POINT * count, MOST_TERMS, np.argmin(errors) + PATIENCE):
        if further:
            columns = _columns(points, np.array(further)) * weights[:, None]
            columns /= np.linalg.norm(columns, axis=0)
            left = np.hstack([left, columns - basis @ (basis.T @ columns)])
            products = np.vstack([products, columns.T @ residuals])
            candidates += further
        lengths = np.sqrt(row_squares(left.T))
        gains = row_squares(products) / np.maximum(lengths, NEW) ** 2
        best = int(np.where(lengths > NEW, gains, -1).argmax())
        if lengths[best] <= NEW:
            break
        chosen.append(candidates[best])
        unit = left[:, best] / lengths[best]
        in_left, in_residuals = unit @ left, unit @ residuals
        left -= np.outer(unit, in_left)
        products -= np.outer(in_left, in_residuals)
        basis, residuals = np.column_stack([basis, unit]), residuals - np.outer(unit, in_residuals)
        held_out = residuals / np.maximum(1 - row_squares(basis), NEW)[:, None]
        errors.append(float(np.sqrt(np.mean(held_out**2, axis=0).max())))
        further = sorted(set(map(tuple, (steps + chosen[-1]).tolist())).difference(candidates))
    return np.array(chosen[: np.argmin(errors)]), min(errors)
