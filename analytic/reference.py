"""The reference prior: Bayesian answers that equal least squares.

Model:
    y ~ N(intercept + Xβ, σ²),    p(intercept, β, σ²) = 1/σ²

Result:
    With d coefficients, they are multivariate t with n − d degrees of freedom, centred on least
    squares, with scale RSS/(n − d) · (XᵀX)⁻¹. Credible intervals equal confidence intervals.
    Flat slopes leave the evidence undefined.

Reference:
    Gelman and others, Bayesian Data Analysis, third edition, section 14.2.
"""

from linzoo.analytic.numerics.errors import warn
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.reduction import gaussian_problem
from linzoo.analytic.numerics.solvers.conjugate import Conjugate
from linzoo.analytic.numerics.summary import Summary


def posterior(summary: Summary, *, intercept: bool = True) -> Conjugate:
    problem = gaussian_problem(summary, intercept, mean=0.0, precision=0.0)
    noise = NoisePrior(a0=0.0, b0=0.0)
    noise.require_rows(problem)
    if problem.spectrum.residual == 0:
        warn(
            "The columns fit the response exactly, so there is no posterior. This is the "
            "least-squares point, with σ = 0 and intervals of zero width."
        )
    return Conjugate(problem, noise, classical_penalty=0.0)
