"""The regression y ~ t(ν, Xθ, σ/√w), with θ_j ~ N(mean_j, sd_j²), as a model of points."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from linzoo.analytic.numerics.arrays import Array, row_squares
from linzoo.analytic.numerics.points.components import PointTails
from linzoo.analytic.numerics.points.model import Chart, PointModel
from linzoo.analytic.numerics.posterior.parameters import Draws
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.robust.density import Density
from linzoo.analytic.numerics.robust.limits import exact_fit, loose_directions
from linzoo.analytic.numerics.robust.modes import Runs, damped, modes, row_weights, screened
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
WORK_PER_ROW = 100
# A learned ν comes near to its bound so rarely that moments of the bound's own order exist.
ABOVE_THE_BOUND = 1e-9


class RobustRegression(PointModel):
    """`normal` is the standard form of the same rows and prior, were the noise normal."""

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
        frame = _Frame.at(density.about(origin, normal, data), replace(centre, u=centre.u - origin))
        if frame.bend(found.take(np.flatnonzero(rivals)), origin) > MOST_BEND:
            frame = frame.rigid()
        starts = frame.coordinates(found.u - origin, found.scales)

        start, size = starts[narrowest], normal.size
        reach, powers = np.full(len(start), REACH), np.zeros(len(start))
        if self.scales.learns_sigma:
            reach[size] /= np.sqrt(max(normal.dof, 1))
            powers[size] = next((power for power in (2, 1) if power < self._sigma_index), 0)
        box, watched = (start - reach, start + reach), partial(self._watched, frame)
        integrand = Integrand(frame.evaluate, watched, start, *box, powers, self.work, modes=starts)
        return Chart(integrand, frame.points)

    def _watched(self, frame: "_Frame", coordinates: Array, _: Array) -> tuple[Array, Array]:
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


@dataclass(frozen=True, eq=False)
class _Frame:
    """Coordinates z for θ that are about standard normal whatever the scales are.

    At a mode, the precision of u is RᵀR, and the prior has a share of it along each axis of Ru. The
    rest grows as 1/τ², and as it does, the prior's pull on θ weakens. Without this, few rows would
    make a funnel.
    """

    density: Density
    inverse: Array
    tau: float
    prior_shares: Array
    pull: Array

    @classmethod
    def at(cls, density: Density, mode: Runs) -> Self:
        tau, prior = density.scales.at(mode.scales)[2][0], density.prior[:, :-1]
        of_rows = density.information(row_weights(density, mode))[0, :-1, :-1] / tau**2
        root = np.linalg.cholesky(damped(of_rows + prior.T @ prior), upper=True)
        inverse = solve_triangular(root, np.eye(len(root)))
        prior = prior @ inverse
        shares = np.minimum(row_squares(prior.T), 1.0)
        return cls(density, inverse, tau, shares, density.prior[:, -1] @ prior * (1 - shares))

    def bend(self, runs: Runs, origin: Array) -> float:
        """A mode at a distance z curves, since z ∝ 1/τ, by about z times the variance of log τ."""
        z = self.coordinates(runs.u - origin, runs.scales)[:, : len(origin)]
        nu = self.density.scales.at(runs.scales)[1]
        return float(np.max(np.sqrt(row_squares(z)) * (nu + 3) / (2 * nu * self.density.count)))

    def rigid(self) -> Self:
        """Coordinates that ignore the scales."""
        return replace(self, prior_shares=np.ones(len(self.pull)), pull=np.zeros(len(self.pull)))

    def _moments(self, scales: Array) -> tuple[Array, Array]:
        """The rough mean and sd of Ru, given the scales."""
        growth = (self.tau / self.density.scales.at(scales)[2][:, None]) ** 2
        if not self.prior_shares.any():
            return np.zeros((len(scales), 1)), growth**-0.5
        variances = 1 / (self.prior_shares + (1 - self.prior_shares) * growth)
        return self.pull * (1 - growth) * variances, np.sqrt(variances)

    def coordinates(self, u: Array, scales: Array) -> Array:
        means, sds = self._moments(scales)
        return np.hstack([(solve_triangular(self.inverse, u.T).T - means) / sds, scales])

    def _parameters(self, coordinates: Array) -> tuple[Array, Array, Array, Array]:
        """u, σ, ν, and the log of the volume of θ to a unit of z."""
        z, scales = np.hsplit(coordinates, [len(self.inverse)])
        means, sds = self._moments(scales)
        sigma, nu, _ = self.density.scales.at(scales)
        log_volume = np.log(sds).mean(axis=1) * z.shape[1] + self._log_volume
        return (means + sds * z) @ self.inverse.T, sigma, nu, log_volume

    @cached_property
    def _log_volume(self) -> float:
        return float(
            np.linalg.slogdet(self.density.basis)[1] + np.log(self.inverse.diagonal()).sum()
        )

    @np.errstate(all="ignore")
    def evaluate(self, coordinates: Array) -> tuple[Array, Array]:
        u, sigma, nu, log_volume = self._parameters(coordinates)
        return self.density.log_density(u, sigma, nu) + log_volume, np.zeros((len(u), 0))

    def points(self, coordinates: Array) -> Array:
        u, sigma, nu, _ = self._parameters(coordinates)
        shapes = [nu] if self.density.scales.nu is None else []
        return np.column_stack([self.density.coefficients(u), sigma, *shapes])
