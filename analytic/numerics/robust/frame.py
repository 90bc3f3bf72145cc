"""The coordinates in which the posterior is sampled."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from linzoo.analytic.numerics.arrays import Array, row_squares
from linzoo.analytic.numerics.robust.density import Density
from linzoo.analytic.numerics.robust.modes import Runs, damped, row_weights


@dataclass(frozen=True, eq=False)
class Frame:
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
