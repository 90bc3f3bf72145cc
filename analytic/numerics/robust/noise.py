"""Student-t noise, and the prior on its scale and degrees of freedom."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.posterior.noise import Noise
from linzoo.analytic.numerics.posterior.parameters import Draws
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior, log_variance_density
from linzoo.analytic.numerics.summary.rows import Covariates

# A learned ν is LEAST_NU plus a Gamma(2, RATE) variate.
LEAST_NU, RATE = 2.0, 0.1
# This many e-folds from its median, a prior on σ falls at its final rate.
FAR = 60.0


def log_peak(nu: Array) -> Array:
    """The log density of the standard t at zero, in a form that does not cancel at large ν."""
    return np.asarray(np.log(special.poch(nu / 2, 0.5)) - np.log(np.pi * nu) / 2)


@dataclass(frozen=True)
class StudentNoise(Noise):
    """Row i's noise is σ/√weights[i] times a t variate. With no `nu`, each draw has its own."""

    nu: float | None

    @property
    def has_variance(self) -> bool:
        return self.nu is None or self.nu > 2

    def _nu(self, draws: Draws) -> Array:
        return draws["nu"][..., None] if self.nu is None else np.array([self.nu])

    def variance(self, draws: Draws) -> Array:
        if not self.has_variance:
            return np.full(draws["sigma"].shape, np.inf)
        return np.asarray(draws["sigma"] ** 2 / (1 - 2 / self._nu(draws)[..., 0]))

    def draw(self, draws: Draws, rows: Covariates, rng: np.random.Generator) -> Array:
        scale = self.scale(draws, rows)
        return np.asarray(scale * rng.standard_t(self._nu(draws), scale.shape))

    def log_density(self, residuals: Array, draws: Draws, rows: Covariates) -> Array:
        scale, nu = self.scale(draws, rows), self._nu(draws)
        fall = (nu + 1) / 2 * np.log1p((residuals / scale) ** 2 / nu)
        return np.asarray(log_peak(nu) - fall - np.log(scale))

    def cdf(self, residuals: Array, draws: Draws, rows: Covariates) -> Array:
        return np.asarray(special.stdtr(self._nu(draws), residuals / self.scale(draws, rows)))


@dataclass(frozen=True, eq=False)
class Scales:
    """The prior on σ and ν. `sigma` is a `NoisePrior`, a number, or a frozen SciPy distribution.

    Those that are unknown have the coordinates log τ and log(ν − 2), in that order. One row says as
    much about the line as a normal one of sd τ = σ √((ν + 3)/(ν + 1)). Unlike σ, that changes
    little with ν.
    """

    sigma: Any
    nu: float | None

    @cached_property
    def learns_sigma(self) -> bool:
        return isinstance(self.sigma, NoisePrior) or hasattr(self.sigma, "logpdf")

    @property
    def least_nu(self) -> float:
        return LEAST_NU if self.nu is None else self.nu

    def coordinates(self, tau: Array, nu: float) -> Array:
        columns: list[Array] = [np.zeros((len(tau), 0))]
        if self.learns_sigma:
            columns.append(np.log(tau))
        if self.nu is None:
            columns.append(np.full(len(tau), np.log(nu - LEAST_NU)))
        return np.column_stack(columns)

    def at(self, coordinates: Array) -> tuple[Array, Array, Array]:
        """σ, ν and τ."""
        count = len(coordinates)
        nu = LEAST_NU + np.exp(coordinates[:, -1]) if self.nu is None else np.full(count, self.nu)
        ratio = np.sqrt(1 + 2 / (nu + 1))
        if not self.learns_sigma:
            return np.full(count, self.sigma), nu, self.sigma * ratio
        tau = np.exp(coordinates[:, 0])
        return tau / ratio, nu, tau

    def log_prior(self, sigma: Array, nu: Array) -> Array:
        """Per unit of the coordinates."""
        density = self._of_log_sigma(np.log(sigma)) if self.learns_sigma else np.zeros(len(nu))
        if self.nu is None:
            excess = RATE * (nu - LEAST_NU)
            density = density + 2 * np.log(excess) - excess
        return density

    def log_stretch(self, sigma: Array, nu: Array) -> Array:
        """The log determinant of the map from the coordinates to the unknowns."""
        stretch = np.log(sigma) if self.learns_sigma else np.zeros(len(nu))
        return np.asarray(stretch + np.log(nu - LEAST_NU) if self.nu is None else stretch)

    def _of_log_sigma(self, log_sigma: Array) -> Array:
        if isinstance(self.sigma, NoisePrior):
            return np.asarray(self.sigma.log_density(2 * log_sigma) + np.log(2))
        return np.asarray(log_variance_density(2 * log_sigma, self.sigma) + np.log(2))

    @cached_property
    def rates(self) -> tuple[float, float]:
        """How fast the log prior of log σ falls, towards zero and towards infinity."""
        if not self.learns_sigma:
            return np.inf, np.inf
        if isinstance(self.sigma, NoisePrior):
            return np.inf if self.sigma.b0 else -2 * self.sigma.a0, 2 * self.sigma.a0
        places = np.log(self.sigma.median()) + np.outer([-1, 1], [FAR + 1, FAR])
        down, up = np.diff(self._of_log_sigma(places))[:, 0].round(6)
        return float(down), float(up)
