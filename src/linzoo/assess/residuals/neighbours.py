"""Dependence among a group's successive rows, where other groups' rows lie between them."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from linzoo.analytic.numerics import Array, Indices, row_squares
from linzoo.assess.residuals.passes import total
from linzoo.assess.residuals.record import Residuals


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Pairs of residuals, their correlation, and what it is if the model is right."""

    earlier: Indices
    later: Indices
    correlation: float
    usual: float
    p_value: float


def within_groups(residuals: Residuals) -> dict[str, Neighbours]:
    """For each grouping factor, unless the rows' own order already has all its pairs."""
    found = {}
    for members in residuals.rows.groups:
        codes = members.codes[residuals.at(slice(None))]
        order = np.argsort(codes, kind="stable")
        same = np.diff(codes[order]) == 0
        earlier, later = order[:-1][same], order[1:][same]
        if np.any(later - earlier > 1):
            found[members.grouping.name] = _tested(residuals, earlier, later)
    return found


def _tested(residuals: Residuals, earlier: Indices, later: Indices) -> Neighbours:
    def shared(block: slice) -> list[Array]:
        return [np.vecdot(residuals.basis(earlier[block]), residuals.basis(later[block]))]

    raw, pairs = residuals.raw, len(earlier)
    correlation = float(raw[earlier] @ raw[later] / pairs / (row_squares(raw) / len(raw)))
    (overlap,) = total(shared, pairs, residuals.summary.columns)
    usual = float(-overlap.sum() / pairs / (residuals.freedom / len(raw)))
    # Each pair's product has a variance of at most about σ⁴.
    score = (correlation - usual) * np.sqrt(pairs * residuals.freedom / len(raw))
    return Neighbours(earlier, later, correlation, usual, float(2 * special.ndtr(-abs(score))))
