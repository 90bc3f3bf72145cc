"""The inverse-gamma prior on σ², and when it leaves a posterior."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.errors import NoPosteriorError
from linzoo.analytic.numerics.problem.standard_form import Problem

CURE = "Give σ² a proper prior, by setting a0 and b0 above zero."


@dataclass(frozen=True)
class NoisePrior:
    """p(σ²) = (σ²)^(−a0−1) exp(−b0/σ²), normalised only when a0 and b0 are both positive."""

    a0: float = 0.0
    b0: float = 0.0

    @property
    def proper(self) -> bool:
        return self.a0 > 0 and self.b0 > 0

    @property
    def improper(self) -> tuple[float, float] | None:
        return None if self.proper else (self.a0, self.b0)

    @property
    def log_constant(self) -> float:
        return self.a0 * math.log(self.b0) - math.lgamma(self.a0) if self.proper else 0.0

    def log_density(self, log_variance: Array) -> Array:
        """Per unit of log σ²."""
        return self.log_constant - self.a0 * log_variance - self.b0 * np.exp(-log_variance)

    def shape(self, problem: Problem) -> float:
        """aₙ."""
        return self.a0 + problem.dof / 2

    def require_rows(self, problem: Problem) -> None:
        if self.shape(problem) <= 0:
            cure = "Add rows, or use a shrinkage prior." if problem.flat_slopes else CURE
            raise NoPosteriorError(
                f"There is no posterior: the rows ({problem.summary.count:g}) are too few to learn "
                f"σ beside the flat coefficients. {cure}"
            )

    def require_posterior(self, problem: Problem, tail: float = math.inf) -> None:
        """Refuse an integral that diverges.

        `tail` is the rate at which the prior on log(prior variance of γ / σ²) decays upwards:
        infinite when that ratio is fixed.
        """
        self.require_rows(problem)
        spectrum = problem.spectrum
        if self.b0 > 0 or spectrum.residual > 0:
            return
        if problem.total_squares == 0:
            raise NoPosteriorError(
                "There is no posterior: the response is constant, or fitted exactly at the "
                f"prior's mean, so σ collapses to zero. {CURE}"
            )
        if tail + spectrum.rank / 2 <= self.shape(problem):
            raise exact_fit(problem)

    def require_unscaled_posterior(self, problem: Problem) -> None:
        """The same for a prior on γ that ignores σ, and so cannot stop σ collapsing."""
        self.require_rows(problem)
        spectrum = problem.spectrum
        if self.b0 == spectrum.residual == 0 and spectrum.rank / 2 <= self.shape(problem):
            raise exact_fit(problem)


def log_variance_density(log_variance: Array, sigma: Any) -> Array:
    """The density of log σ², for a SciPy distribution of σ."""
    density: Array = sigma.logpdf(np.exp(log_variance / 2)) + log_variance / 2 - np.log(2)
    return density


def exact_fit(problem: Problem) -> NoPosteriorError:
    spare = problem.dof > problem.spectrum.rank
    cause = "fit the response exactly" if spare else "are enough to fit any response exactly"
    return NoPosteriorError(
        f"There is no posterior: the columns {cause}, so σ collapses to zero. {CURE}"
    )
