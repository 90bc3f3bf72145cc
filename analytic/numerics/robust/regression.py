"""The regression y ~ t(ν, Xθ, σ/√w), with θ_j ~ N(mean_j, sd_j²), as a model of points."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from linzoo.analytic.numerics.arrays import Array, row_squares
from linzoo.analytic.numerics.points.components import PointTails
from linzoo.analytic.numerics.points.model import Chart, PointModel
from linzoo.analytic.numerics.posterior.parameters import Draws
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.robust.density import Density
from linzoo.analytic.numerics.robust.frame import Frame
from linzoo.analytic.numerics.robust.limits import exact_fit, loose_directions
from linzoo.analytic.numerics.robust.modes import modes, screened, shoulder
from linzoo.analytic.numerics.robust.noise import Scales, StudentNoise
from linzoo.analytic.numerics.solvers.nodes.rule import Integrand
from linzoo.analytic.numerics.summary.observations import Observations

# The chart is centred on the narrowest mode within so many nats of the highest.
RIVAL = 7.0
# It stretches with σ, unless that would bend another of them by more than so many sds.
MOST_BEND = 1.0
# The box around it reaches so many rough sds each way.
REACH = 25.0
# A row's logarithm costs about as much as so many multiplications.
WORK_PER_ROW = 40
# A learned ν comes near to its bound so rarely that moments of the bound's own order exist.
ABOVE_THE_BOUND = 1e-9


class RobustRegression(PointModel):
    def __init__(self, normal: Problem, mean: Array, precision: Array, scales: Scales) -> None:
        self.normal, self.mean, self.precision, self.scales = normal, mean, precision, scales
        self.problem, self.noise = normal.with_all_coefficients(), StudentNoise(scales.nu)
        self.flat_columns = normal.flat_columns
        self.work = (normal.size + WORK_PER_ROW) * len(normal.summary.rows or ())
        self.shapes, self.improper_noise = ("nu",) if scales.nu is None else (), None
        if isinstance(scales.sigma, NoisePrior):
            scales.sigma.require_rows(normal)
            self.improper_noise = scales.sigma.improper

    def on(self, problem: Problem) -> Self:
        return type(self)(self.normal.on(problem.summary), self.mean, self.precision, self.scales)

    @cached_property
    def _data(self) -> Observations:
        rows = self.normal.summary.rows
        if rows is None:
            raise ValueError(
                "Under Student-t noise this needs the rows, and only a summary is held."
            )
        data = Observations.of(rows.X, rows.y, rows.weights, rows.counts)
        return data if data.counts.all() else data.take(np.flatnonzero(data.counts))

    def _density(self) -> Density:
        return Density.of(self.normal, self._data, self.mean, self.precision, self.scales)

    @np.errstate(all="ignore")
    def chart(self, rng: np.random.Generator) -> Chart:
        density, normal, data = self._density(), self.normal, self._data
        runs = screened(density, rng)
        exact = exact_fit(density, normal, data, runs.u)
        found = modes(density, runs)
        if exact is None:
            exact = exact_fit(density, normal, data, found.u[:1])
        tau = self.scales.at(found.scales)[2]
        rivals = found.heights > found.heights[0] - RIVAL
        narrowest = np.where(rivals, tau, np.inf).argmin()
        centre = found.take(np.array([narrowest]))
        origin = centre.u[0] if exact is None else exact
        frame = Frame.at(density.about(origin, normal, data), replace(centre, u=centre.u - origin))
        if frame.bend(found.take(np.flatnonzero(rivals)), origin) > MOST_BEND:
            frame = frame.rigid()
        starts = frame.coordinates(found.u - origin, found.scales)

        start, size = starts[narrowest], normal.size
        reach, powers = np.full(len(start), REACH), np.zeros(len(start))
        if self.scales.learns_sigma:
            reach[size] /= np.sqrt(max(normal.dof, 1))
            powers[size] = next((power for power in (2, 1) if power < self._sigma_index), 0)
        box, watched = (start - reach, start + reach), partial(self._watched, frame)
        integrand = Integrand(frame.evaluate, watched, start, *box, powers, self.work)
        wide = shoulder(density, found)
        shoulders = tuple(
            (each, reach / REACH) for each in frame.coordinates(wide.u - origin, wide.scales)
        )
        return Chart(replace(integrand, modes=starts, shoulders=shoulders), frame.points)

    def _watched(self, frame: Frame, coordinates: Array, _: Array) -> tuple[Array, Array]:
        """The summary's rows that have a variance."""
        shapes = np.full(len(self.shapes), np.inf)
        indices = np.concatenate([self._tails.of_axes(), [self._sigma_index], shapes])
        means = frame.points(coordinates).T[indices > 2]
        return means, np.zeros(means.shape)

    def leverages(self, data: Observations) -> Array:
        rows = self.normal.rows(data.X) @ self._density().basis
        return np.asarray(data.weights * row_squares(rows))

    @property
    def _sigma_index(self) -> float:
        return self.normal.dof + self.scales.rates[1]

    def tails(self) -> PointTails:
        return self._tails

    @cached_property
    def _tails(self) -> PointTails:
        flat = np.eye(self.normal.size)[self.precision == 0]
        nu = self.scales.nu or self.scales.least_nu + ABOVE_THE_BOUND
        directions, indices = loose_directions(self._density(), len(flat), nu)
        # A flat coefficient spreads as σ does.
        return PointTails(
            self._sigma_index,
            response=min(nu, self._sigma_index),
            directions=np.vstack([flat, directions]),
            indices=np.append(np.full(len(flat), self._sigma_index), indices),
        )

    @np.errstate(all="ignore")
    def log_joint(self, coefficients: Array, draws: Draws) -> Array:
        density, count = self._density(), len(coefficients)
        u = np.linalg.solve(density.basis, (coefficients - density.origin).T).T
        sigma = np.broadcast_to(draws["sigma"], count)
        nu = np.broadcast_to(draws["nu"] if self.scales.nu is None else self.scales.nu, count)
        values = density.log_density(u, sigma, nu) - self.scales.log_stretch(sigma, nu)
        return np.where(np.isnan(values), -np.inf, values)
