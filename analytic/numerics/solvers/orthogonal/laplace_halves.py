"""A Laplace prior times a Gaussian likelihood is two truncated normals, joined at zero."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from linzoo.analytic.numerics.arrays import LOG_2PI, Array
from linzoo.analytic.numerics.posterior.distribution import Distribution, invert_tail
from linzoo.analytic.numerics.posterior.marginals import log_mixture
from linzoo.analytic.numerics.solvers.gibbs.scale_mixture import ScaleMixture


def _log_mills(x: Array) -> Array:
    """log Φ(x)/φ(x), without overflow on either side."""
    left = np.log(special.erfcx(-np.minimum(x, 0) / np.sqrt(2)) * np.sqrt(np.pi / 2))
    return np.asarray(np.where(x < 0, left, special.log_ndtr(x) + (x * x + LOG_2PI) / 2))


@dataclass(frozen=True, eq=False)
class HalvesMixture(Distribution):
    """A mixture of side · scale · w, where w is N(centre, 1) cut to the positive half-line."""

    side: Array
    centre: Array
    scale: Array
    weights: Array
    tail_index: float

    def _moments(self) -> tuple[Array, Array]:
        centre = self.centre
        first = centre + np.exp(-_log_mills(centre))
        # Far into the tail those terms cancel, and w is nearly exponential.
        far, x = centre < -100, np.maximum(-centre, 1.0)
        second = np.where(far, 2 / x**2 - 10 / x**4 + 74 / x**6, 1 + centre * first)
        return np.where(far, 1 / x - 2 / x**3 + 10 / x**5, first), second

    def _mean_and_sd(self) -> tuple[float, float]:
        first, second = self._moments()
        mean = float((self.side * self.scale * first) @ self.weights)
        return mean, float(np.sqrt((self.scale**2 * second) @ self.weights - mean**2))

    def mean(self) -> float:
        return self._mean_and_sd()[0] if self.tail_index > 1 else np.nan

    def std(self) -> float:
        return self._mean_and_sd()[1] if self.tail_index > 2 else np.inf

    def _halves(self, x: Array) -> tuple[Array, Array, Array]:
        """For each half: w, then w's log density and the mass beyond it, with w cut at zero."""
        w = self.side * x[:, None] / self.scale
        inside = np.clip(w, 0.0, 1e100)
        log_density = inside * (self.centre - inside / 2) - _log_mills(self.centre)
        return w, log_density, np.exp(log_density + _log_mills(self.centre - inside))

    def _tail(self, x: Array, upper: bool) -> Array:
        _, _, beyond = self._halves(x)
        return np.asarray(np.where((self.side > 0) == upper, beyond, 1 - beyond) @ self.weights)

    def _logpdf(self, x: Array) -> Array:
        w, log_density, _ = self._halves(x)
        return log_mixture(log_density, self.weights / self.scale * np.heaviside(w, 0.5))

    def _quantile(self, tail: Array, upper: bool) -> Array:
        mean, sd = self._mean_and_sd()
        start = mean + (-sd if upper else sd) * special.ndtri(tail)
        return invert_tail(self._tail, self._logpdf, tail, upper, start, sd)


class LaplaceSlopes:
    """The closed form given σ and λ; see `orthogonal.Slopes`."""

    def __init__(
        self,
        prior: ScaleMixture,
        lengths: Array,
        estimates: Array,
        log_noise: Array,
        log_shared: Array,
    ) -> None:
        self.lengths, self.estimates = lengths, estimates
        self.sigma = np.exp(log_noise / 2)[:, None]
        self.rate = np.exp(-log_shared / 2) / (self.sigma if prior.scale_by_noise else 1.0)

    def _halves(self, j: int) -> tuple[Array, Array, Array]:
        """The standard error, then the centre and log mass of the positive and negative halves."""
        error = self.sigma / self.lengths[j]
        signed = np.array([1.0, -1.0])[:, None, None] * self.estimates[j] / error
        pull = self.rate * error
        centre = signed - pull
        # Two forms of one quantity, each free of cancellation on its own side.
        inner = special.log_ndtr(centre) + LOG_2PI / 2 - pull * (signed + centre) / 2
        outer = _log_mills(centre) - signed**2 / 2
        return error, centre, np.log(pull / 2) + np.where(centre > 0, inner, outer)

    def log_likelihood(self, j: int) -> Array:
        total: Array = np.logaddexp(*self._halves(j)[2])
        return total

    def marginal(self, j: int, weights: Array, unit: float, tail_index: float) -> Distribution:
        error, centre, log_mass = self._halves(j)
        mass = weights * np.exp(log_mass - self.log_likelihood(j))
        side = np.broadcast_to(np.array([1.0, -1.0])[:, None, None], mass.shape)
        scale, kept = np.broadcast_to(unit * error, mass.shape), mass > 1e-16
        return HalvesMixture(side[kept], centre[kept], scale[kept], mass[kept], tail_index)
