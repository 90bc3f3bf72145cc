"""Independent normal priors: the regression of every PyMC tutorial.

Model:
    y ~ N(Xθ, σ²),    θ_j ~ N(mean_j, sd_j²) whatever σ is

Parameterisation:
    θ is the coefficients of the columns as given, intercept first. An infinite sd is flat.
    `sigma` is a known number or a frozen SciPy distribution; with None, σ² ~ InvGamma(a0, b0).

Result:
    Not conjugate, but given σ the posterior of θ is Gaussian: ridge regression with the penalty
    σ²/sd². What remains is one integral over log σ², done by quadrature. `gibbs` samples the
    same posterior by alternating the two conditionals.

Reference:
    Hoff, A First Course in Bayesian Statistical Methods, section 9.2.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cho_solve, solve_triangular

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.maths.peaks import highest
from linzoo.analytic.numerics.posterior.mixture import Mode, Posterior
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior, exact_fit, log_variance_density
from linzoo.analytic.numerics.problem.precision import per_coefficient
from linzoo.analytic.numerics.problem.reduction import gaussian_problem
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.solvers.conjugate import Conjugate
from linzoo.analytic.numerics.solvers.grid import OneScale, ScalePrior
from linzoo.analytic.numerics.summary import Summary


def posterior(
    summary: Summary,
    *,
    intercept: bool = True,
    mean: ArrayLike = 0.0,
    sd: ArrayLike,
    sigma: Any = None,
    a0: float = 0.0,
    b0: float = 0.0,
) -> Posterior:
    precision = per_coefficient("sd", sd, summary.columns + intercept) ** -2.0
    problem = gaussian_problem(summary, intercept, mean, precision)
    if sigma is None:
        noise = NoisePrior(a0, b0)
        noise.require_unscaled_posterior(problem)
        result = _OverSigma(problem, noise.log_density, np.log(b0) if b0 else None, precision)
        result.improper_noise = noise.improper
        return result
    if not hasattr(sigma, "logpdf"):
        return Conjugate(problem, sigma**2, sigma**2, classical_penalty=sigma**2 * precision)

    log_density = partial(log_variance_density, sigma=sigma)
    knee = 2 * np.log(sigma.median())
    if problem.spectrum.residual == 0:
        rate_at_zero = np.diff(log_density(knee - np.array([61.0, 60.0])))[0]
        if 2 * rate_at_zero <= problem.dof - problem.spectrum.rank + 1e-6:
            raise exact_fit(problem)
    return _OverSigma(problem, log_density, knee, precision)


class _OverSigma(OneScale):
    def __init__(
        self, problem: Problem, log_density: Any, knee: float | None, precision: Array
    ) -> None:
        spectrum = problem.spectrum
        squares = [
            *spectrum.values**2,
            spectrum.residual / (problem.dof or 1),
            problem.total_squares,
        ]
        bends = [float(np.log(square)) for square in squares if square > 0] or [0.0]
        prior = ScalePrior("sigma", 0.5, log_density, bends[0] if knee is None else knee)
        super().__init__(problem, None, prior, bends)
        self._precision = precision

    @property
    def mode(self) -> Mode:
        flat = self.problem.flat_root.shape[1]

        def profile(t: Array) -> Array:
            """The joint density per unit of σ², at the best θ for each σ."""
            return np.asarray(self.log_density(t) + self.at(t).log_det / 2 - (flat / 2 + 1) * t)

        low, high = self.knees[0] - 30, self.knees[1] + 30
        best = highest(profile, low, high)
        if best < low + 1:
            raise ValueError("There is no mode: the density grows without bound as σ shrinks.")
        shrunk = self.at(np.array([best])).means()[0]
        coefficients = self.problem.base + self.problem.lift.push(shrunk)
        return Mode(coefficients, np.exp(best) * self._precision)


def gibbs(
    X: Array,
    y: Array,
    *,
    mean: ArrayLike = 0.0,
    sd: ArrayLike,
    a0: float = 0.0,
    b0: float = 0.0,
    draws: int = 4000,
    warmup: int = 200,
    seed: int = 0,
) -> tuple[Array, Array]:
    """Draws of θ and σ from the two-block Gibbs sampler: a second witness, written to be read.

    X includes the intercept's column. It shares nothing with the quadrature above.
    """
    rng, (rows, size) = np.random.default_rng(seed), X.shape
    prior_precision = np.diag(np.broadcast_to(np.asarray(sd, dtype=float) ** -2, size))
    prior_pull = prior_precision @ np.broadcast_to(mean, size)
    gram, pull = X.T @ X, X.T @ y
    coefficients, variances = np.empty((warmup + draws, size)), np.empty(warmup + draws)
    variance = y.var() + b0
    for sweep in range(warmup + draws):
        # θ | σ² is Gaussian: the data's precision and the prior's add.
        root = np.linalg.cholesky(gram / variance + prior_precision)
        centre = cho_solve((root, True), pull / variance + prior_pull)
        theta = centre + solve_triangular(root.T, rng.standard_normal(len(centre)))
        # σ² | θ is inverse-gamma: the residuals are now just observed noise.
        residuals = y - X @ theta
        variance = (b0 + residuals @ residuals / 2) / rng.gamma(a0 + rows / 2)
        coefficients[sweep], variances[sweep] = theta, variance
    return coefficients[warmup:], np.sqrt(variances[warmup:])
