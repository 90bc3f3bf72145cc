"""The normal-inverse-gamma prior: the general conjugate regression.

Model:
    y ~ N(Xθ, σ²),    θ | σ² ~ N(mean, σ² precision⁻¹),    σ² ~ InvGamma(a0, b0)

Parameterisation:
    θ is the coefficients of the columns as given, intercept first. Zero precision is flat.

Result:
    With β₀ = mean, Λ₀ = precision and k flat coefficients,

        Λₙ = XᵀX + Λ₀                βₙ = Λₙ⁻¹(Xᵀy + Λ₀β₀)
        aₙ = a0 + (n − k)/2          bₙ = b0 + ½[‖y − Xβₙ‖² + (βₙ − β₀)ᵀΛ₀(βₙ − β₀)]

    and θ is multivariate t with 2aₙ degrees of freedom, centre βₙ and scale (bₙ/aₙ)Λₙ⁻¹.
    Whitening θ − β₀ by Λ₀ turns this into ridge regression with a penalty of one.

Reference:
    O'Hagan and Forster, Bayesian Inference, second edition, chapter 11.
"""

from numpy.typing import ArrayLike

from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.reduction import gaussian_problem
from linzoo.analytic.numerics.solvers.conjugate import Conjugate
from linzoo.analytic.numerics.summary import Summary


def posterior(
    summary: Summary,
    *,
    intercept: bool = True,
    mean: ArrayLike = 0.0,
    precision: ArrayLike,
    a0: float = 0.0,
    b0: float = 0.0,
) -> Conjugate:
    problem = gaussian_problem(summary, intercept, mean, precision, penalty=1.0)
    noise = NoisePrior(a0, b0)
    noise.require_posterior(problem)
    return Conjugate(problem, noise)
