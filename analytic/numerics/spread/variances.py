"""Each row's variance, as a function of the node."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from linzoo.analytic.numerics.arrays import LOG_2PI, Array, log_sum_exp, row_squares
from linzoo.analytic.numerics.generalised.covariance import Coordinate, Covariance, Learned
from linzoo.analytic.numerics.parallel import blocks, thread_map
from linzoo.analytic.numerics.posterior.components import BLOCK_NUMBERS
from linzoo.analytic.numerics.posterior.parameters import Draws, Role
from linzoo.analytic.numerics.posterior.simulation import State
from linzoo.analytic.numerics.spread.cells import Cells
from linzoo.analytic.numerics.spread.levels import exact_levels
from linzoo.analytic.numerics.spread.products import Products
from linzoo.analytic.numerics.spread.scaling import Scaling, require_columns
from linzoo.analytic.numerics.summary import Summary
from linzoo.analytic.numerics.summary.rows import HeldRows

# Other modes are looked for as far as moves the rows' log sds by this, in root mean square, or as
# the prior allows by so many of its sds.
SEARCH_LOG_SD, SEARCH_SDS = 2.0, 4.0
# Log variances of rows to predict are cut off here, so that a variance can still be squared.
MAX_LOG_VARIANCE = 300.0
COMPASS = np.array([[1, 0], [1, 1], [0, 1], [-1, 1], [-1, 0], [-1, -1], [0, -1], [1, -1]])


@dataclass(eq=False)
class RowVariances(Covariance):
    """V = diag(exp(2 zᵀγ)/w), with γ_j ~ N(0, scale²). A saved fit has no `cells`."""

    scaling: Scaling
    scale: float
    intercept: bool
    cells: Cells | None
    reads_rows = True

    def __post_init__(self) -> None:
        labels = tuple(f"log_sd({name})" for name in self.scaling.names)
        self.learned = [Learned("log_sd", Role.NOISE, labels, ("spread_column",), "real")]
        self.coordinates, self.work = [Coordinate(0.0, -1.0, 1.0)] * len(labels), 0.0
        if self.cells is None:
            return
        self.exact_levels = exact_levels(self.cells, self.scaling.names)
        self._products = Products(self.cells, self._z, self.scale)
        self.work = self._products.work
        count, start = self.cells.counts.sum(), self.scaling.points(self._products.guess[None])[0]
        of_prior = SEARCH_SDS * self.scale / np.linalg.norm(self.scaling.basis, axis=0)
        reach = np.minimum(SEARCH_LOG_SD * np.sqrt(2 * count / len(labels)), of_prior)
        # A line that follows the other end of the data has about the opposite γ.
        reach = np.maximum(reach, 1.2 * np.abs(start))
        self.coordinates = [Coordinate(t, -r, r) for t, r in zip(start, reach, strict=True)]
        if len(labels) <= 2:
            # A grid is to reach the variances of the rows that are furthest out in each direction.
            tilts = 2 * self._z @ self.scaling.basis
            self.tilts = tilts[np.unique((COMPASS[:, : len(labels)] @ tilts.T).argmax(axis=1))]

    @classmethod
    def of(cls, summary: Summary, intercept: bool, scale: float) -> Self:
        rows, names = _held_rows(summary), summary.column_names
        if rows.spread is not None:
            names = rows.spread_names or tuple(f"z{k}" for k in range(rows.spread.shape[1]))
        require_columns(len(names))
        cells = _cells(rows, intercept)
        scaling = Scaling.of(cells.spread, cells.counts, names, rows.spread is None, scale)
        return cls(scaling, scale, intercept, cells)

    @classmethod
    def restored(cls, state: State, summary: Summary, intercept: bool, scale: float) -> Self:
        cells = None if summary.rows is None else _cells(summary.rows, intercept)
        return cls(Scaling.restored(state), scale, intercept, cells)

    def on(self, summary: Summary) -> Self:
        cells = _cells(_held_rows(summary), self.intercept)
        others = type(self)(self.scaling, self.scale, self.intercept, cells)
        others.require_no_ties()
        return others

    def require_no_ties(self) -> None:
        if self.exact_levels and self.exact_levels[0].spare > 0:
            raise self.exact_levels[0].error()

    def state(self) -> State:
        return self.scaling.state()

    @property
    def _held(self) -> Cells:
        if self.cells is None:
            raise ValueError("This needs the rows, which a saved fit lacks. Use fit.with_data().")
        return self.cells

    @cached_property
    def _z(self) -> Array:
        return self.scaling.standardised(self._held.spread)

    @cached_property
    def _total_z(self) -> Array:
        """Zero, until some rows are left out."""
        return np.asarray(self._held.counts @ self._z)

    def whiten(self, points: Array) -> tuple[Array, Array]:
        gammas = self.scaling.gammas(points)
        log_det = 2 * gammas @ self._total_z
        triangles, lost = self._products.triangles(gammas)
        if not self.intercept:
            # The regression drops the column of ones unread.
            triangles = np.pad(triangles, [(0, 0), (0, 0), (1, 0)])
        return triangles, np.where(lost, np.inf, log_det)

    def _log_prior_of(self, gammas: Array) -> Array:
        constant = gammas.shape[1] * (LOG_2PI / 2 + np.log(self.scale))
        return np.asarray(-row_squares(gammas / self.scale) / 2 - constant)

    def log_prior(self, points: Array) -> Array:
        log_jacobian = np.log(self.scaling.basis.diagonal()).sum()
        return np.asarray(self._log_prior_of(self.scaling.gammas(points)) + log_jacobian)

    def values(self, points: Array) -> dict[str, Array]:
        return {"log_sd": self.scaling.gammas(points) / self.scaling.sd}

    def locate(self, draws: Draws) -> tuple[Array, Array]:
        sd = self.scaling.sd
        gammas = np.reshape(draws["log_sd"], (-1, len(sd))) * sd
        return self.scaling.points(gammas), self._log_prior_of(gammas) + np.log(sd).sum()

    def of_rows(self, spread: Array, points: Array) -> Array:
        """exp(2 zᵀγ): rows by nodes."""
        logs = 2 * self.scaling.standardised(spread) @ self.scaling.gammas(points).T
        return np.asarray(np.exp(np.clip(logs, -MAX_LOG_VARIANCE, MAX_LOG_VARIANCE, out=logs)))

    def log_average(self, points: Array) -> Array:
        """The log of the fitted rows' mean of exp(2 zᵀγ), at each node."""
        log_shares = np.log(self._held.counts / self._held.counts.sum())
        gammas, z = self.scaling.gammas(points), self._z
        parts = blocks(len(points), BLOCK_NUMBERS // len(z))
        sums = thread_map(lambda part: log_sum_exp(2 * gammas[part] @ z.T + log_shares), parts)
        return np.concatenate(sums)


def _held_rows(summary: Summary) -> HeldRows:
    if summary.rows is None:
        raise ValueError("A model of changing spread needs the rows themselves, in summary.rows.")
    return summary.rows


def _cells(rows: HeldRows, intercept: bool) -> Cells:
    spread = np.asarray(rows.X if rows.spread is None else rows.spread, dtype=float)
    weights, counts = (np.ones(len(rows)) if x is None else x for x in (rows.weights, rows.counts))
    return Cells.of(rows.X, rows.y, weights, counts, spread, intercept)
