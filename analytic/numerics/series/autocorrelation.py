"""V_ij = ρ^|t_i − t_j| / (1 − ρ²), as a function of the node."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.generalised.covariance import Coordinate, Covariance, Learned
from linzoo.analytic.numerics.parallel import blocks
from linzoo.analytic.numerics.posterior.components import BLOCK_NUMBERS
from linzoo.analytic.numerics.posterior.parameters import Draws, Role
from linzoo.analytic.numerics.posterior.simulation import State
from linzoo.analytic.numerics.series.decay import FURTHEST, Decay
from linzoo.analytic.numerics.series.steps import Steps
from linzoo.analytic.numerics.summary import Summary

# The values of atanh ρ, as shares of the furthest, among which the mode is first looked for.
GUESSES = np.sinh(np.linspace(-4, 4, 40)) / np.sinh(4)
# The rough line ignores what the columns, each of unit length, span by less than this.
COLLINEAR = 1e-7


@dataclass(eq=False)
class Autocorrelation(Covariance):
    """The coordinate is atanh ρ, with (1 + ρ)/2 ~ Beta(2, 2). There is none if `rho` is given."""

    steps: Steps
    summary: Summary
    intercept: bool
    rho: float | None

    def __post_init__(self) -> None:
        steps, first = self.steps, int(not self.intercept)
        # The first row is a step from nothing, after an infinite gap.
        self._gaps, self._counts = np.append(np.inf, steps.gaps), np.append(1, steps.counts)
        self._gap_of_row = np.repeat(np.arange(len(self._gaps)), np.append(1, steps.sizes))
        earlier, change = np.hsplit(steps.pairs, 2)
        earlier = np.vstack([np.zeros(earlier.shape[1]), earlier])[:, first:]
        change = np.vstack([steps.ends[0], change])[:, first:]
        self._restore, (self._earlier, self._change) = _without_line(
            np.array([earlier, change]), self.summary, self.intercept
        )
        self.work = 4.0 * change.size * change.shape[1]
        self.learned, self.coordinates = [], []
        if self.rho is None:
            self.learned = [Learned("rho", Role.NOISE, ("rho",), (), "correlation")]
            self.coordinates = [self._coordinate()]
            # The stationary variance grows towards −1 as it does towards 1.
            self.tilts = np.array([[-2.0]])

    @classmethod
    def of(cls, summary: Summary, intercept: bool, rho: float | None) -> Self:
        if summary.rows is None:
            raise ValueError("A model of a series needs the rows themselves, in summary.rows.")
        return cls(Steps.of(summary.rows), summary, intercept, rho)

    def on(self, summary: Summary) -> Self:
        return self.of(summary, self.intercept, self.rho)

    def state(self) -> State:
        return self.steps.state()

    def _coordinate(self) -> Coordinate:
        count, steps = self.summary.count, self.steps
        # A series cannot tell ρ from 1 once it is far nearer than one over the series' length.
        reach = np.log(1 + steps.counts @ steps.gaps) / 2 + 2
        points = reach * GUESSES[:, None]
        triangles, log_det = self.whiten(points)
        misfit = np.maximum(triangles[:, -1, -1] ** 2, np.finfo(float).tiny)
        profile = self.log_prior(points) - (count * np.log(misfit) + log_det) / 2
        start = float(points[profile.argmax(), 0])
        if steps.counts[steps.gaps % 2 == 0].sum() > count / 2:
            # Even gaps hide the sign of ρ. The search must be fine enough to part the two modes.
            reach = min(reach, 2 * abs(start) + 4 / np.sqrt(count))
        return Coordinate(start, -reach, reach, growth=2.0, heavy=True)

    def atanh_rho(self, points: Array) -> Array:
        """At each node. A last coordinate, for σ, is ignored."""
        return points[:, 0] if self.rho is None else np.full(len(points), np.arctanh(self.rho))

    def whiten(self, points: Array) -> tuple[Array, Array]:
        t, width = self.atanh_rho(points), len(self._restore)
        decay = Decay.over(self._gaps, t)
        # Without an intercept, the regression drops a first column unread.
        triangles = np.zeros((len(points), width, self.summary.columns + 2))
        for block in blocks(len(points), BLOCK_NUMBERS // self._change.size):
            lost, variance = (
                x[block, self._gap_of_row, None] for x in (decay.lost, decay.variance)
            )
            found = np.linalg.qr((self._change + lost * self._earlier) / np.sqrt(variance), "r")
            triangles[block, : found.shape[1], -width:] = found @ self._restore
        log_det = np.log(decay.variance) @ self._counts
        return triangles, np.where((np.abs(t) > FURTHEST) & (self.rho is None), np.inf, log_det)

    def log_prior(self, points: Array) -> Array:
        """The density of ρ is ¾(1 − ρ²), and dρ/dt = 1 − ρ²."""
        return np.sum(np.log(0.75) + 2 * _log_one_minus_square(points), axis=1)

    def values(self, points: Array) -> dict[str, Array]:
        return {each.name: points for each in self.learned}

    def locate(self, draws: Draws) -> tuple[Array, Array]:
        points = np.zeros((np.size(draws["sigma"]), 0))
        if self.rho is None:
            points = np.arctanh(np.reshape(draws["rho"], (-1, 1)))
        return points, self.log_prior(points) - _log_one_minus_square(points).sum(axis=1)


def _log_one_minus_square(t: Array) -> Array:
    """log(1 − tanh² t)."""
    return np.asarray(2 * (np.log(2) - np.logaddexp(t, -t)))


def _without_line(rows: Array, summary: Summary, intercept: bool) -> tuple[Array, Array]:
    """A unit triangle T, and rows @ T⁻¹: centred, and with the least-squares line taken from y.

    Large terms that cancelled afresh at each node would make the density too rough for a grid.
    """
    factor = summary.factor if intercept else summary.uncentred_factor()
    lengths = np.linalg.norm(factor[:, :-1], axis=0)
    lengths[lengths == 0] = np.inf
    slopes = np.linalg.lstsq(factor[:, :-1] / lengths, factor[:, -1], COLLINEAR)[0] / lengths
    restore, first = np.eye(rows.shape[-1]), int(intercept)
    restore[first:-1, -1] = slopes
    if intercept:
        restore[0, 1:] = summary.mean
        rows[..., 1:] -= rows[..., :1] * summary.mean
    rows[..., -1] -= rows[..., first:-1] @ slopes
    return restore, rows
