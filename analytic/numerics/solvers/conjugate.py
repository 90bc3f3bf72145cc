"""A posterior with one component: the closed form."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from linzoo.analytic.numerics.arrays import Array, read_only, require_room
from linzoo.analytic.numerics.parallel import blocks
from linzoo.analytic.numerics.posterior.blurring import rounding_decides
from linzoo.analytic.numerics.posterior.components import Components
from linzoo.analytic.numerics.posterior.marginals import Distribution
from linzoo.analytic.numerics.posterior.mixture import Mode, Posterior
from linzoo.analytic.numerics.posterior.shared_penalty import Spectral
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.posterior.tails import Tails
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.standard_form import Problem


class Conjugate(Posterior):
    """θ | σ² ~ N(βₙ, σ² Λₙ⁻¹) and σ² ~ InvGamma(aₙ, bₙ), for the prior γ ~ N(0, σ²/penalty).

    `noise` is the prior on σ², or σ² itself. `classical_penalty` is reported with the mode.
    """

    method = "closed form"

    def __init__(
        self,
        problem: Problem,
        noise: NoisePrior | float,
        penalty: float = 1.0,
        classical_penalty: Array | float | None = None,
    ) -> None:
        self.components = Spectral.at(
            problem,
            noise if isinstance(noise, NoisePrior) else np.array([noise]),
            np.array([penalty]),
        )
        self.weights = np.ones(1)
        self.tails = Tails(self.components.df if self.components.scale_squared[0] else np.inf)
        self.improper_noise = noise.improper if isinstance(noise, NoisePrior) else None
        self._noise, self._penalty, self._classical_penalty = noise, penalty, classical_penalty

    def solve_again(self, problem: Problem, simulation: Simulation | None = None) -> "Conjugate":
        if isinstance(self._noise, NoisePrior):
            self._noise.require_posterior(problem)
        return Conjugate(problem, self._noise, self._penalty, self._classical_penalty)

    @property
    def blurred(self) -> bool:
        return rounding_decides(self, self._penalty)

    @property
    def location(self) -> Array:
        """βₙ."""
        return self.centre

    @cached_property
    def precision(self) -> Array:
        """Λₙ."""
        problem, spectrum = self.problem, self.problem.spectrum
        require_room("The precision matrix", problem.size**2, "Use sd, or draws.")
        shrunk, flat, _ = problem.coordinates(np.eye(problem.size))
        seen = shrunk @ spectrum.vectors.T * spectrum.values
        prior: Array = shrunk @ shrunk.T / self.components.prior_variances()
        return read_only(flat @ flat.T + seen @ seen.T + prior)

    @property
    def noise_shape(self) -> float:
        """aₙ."""
        return self.df / 2

    @property
    def noise_scale(self) -> float:
        """bₙ."""
        return self.noise_shape * float(self.components.scale_squared[0])

    @property
    def df(self) -> float:
        """2aₙ, the degrees of freedom of every t in the posterior and the predictive."""
        return self.components.df

    @cached_property
    def scale(self) -> Array:
        """The t scale of each coefficient: under the reference prior, its standard error."""
        _, scale = self.location_and_scale(self.components, np.arange(self.size))
        return read_only(scale[:, 0])

    @property
    def scale_matrix(self) -> Array:
        """(bₙ/aₙ) Λₙ⁻¹, the scale matrix of the coefficients' multivariate t."""
        ratio = float(self.components.scale_squared[0]) / (self.noise_variance or 1.0)
        return ratio * self.covariance(np.eye(self.problem.size))

    @property
    def log_normaliser(self) -> tuple[float, float]:
        self.require_noise("evidence")
        return float(self.components.log_likelihood()[0]), 0.0

    @property
    def hyperparameters(self) -> Mapping[str, Distribution]:
        return {}

    @property
    def mode(self) -> Mode:
        return Mode(self.centre, self._classical_penalty)

    def _pick(
        self, n: int, rng: np.random.Generator
    ) -> Iterator[tuple[Components, dict[str, Array]]]:
        for block in blocks(n, 10**6 // self.problem.size):
            yield self.components.take(np.zeros(block.stop - block.start, dtype=np.intp)), {}

    def _condition(
        self, coefficients: Array, sigma: Array, given: Mapping[str, Array]
    ) -> tuple[Components, Array]:
        return self.components, np.zeros(1)
