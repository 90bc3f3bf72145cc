"""Student-t noise: a regression that outliers cannot drag.

Model:
    y ~ t(ν, Xθ, σ),    θ_j ~ N(mean_j, sd_j²),    ν − 2 ~ Gamma(2, rate 0.1) unless `nu` is given

Parameterisation:
    σ is the noise's scale, and its sd is σ √(ν/(ν − 2)). An infinite sd is flat. `sigma` is a
    known number or a frozen SciPy distribution; with None, σ² ~ InvGamma(a0, b0).

Result:
    Nothing is conjugate, and no summary is sufficient. EM from many starts finds the modes, of
    which one may follow a cluster of outliers while another ignores it. Importance sampling around
    them then integrates over θ, σ and ν together.

Reference:
    Lange, Little and Taylor (1989), Robust statistical modeling using the t distribution.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from linzoo.analytic.numerics.points.posterior import OverPoints
from linzoo.analytic.numerics.posterior.mixture import Posterior
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.precision import per_coefficient
from linzoo.analytic.numerics.problem.reduction import gaussian_problem
from linzoo.analytic.numerics.robust.noise import Scales
from linzoo.analytic.numerics.robust.regression import RobustRegression
from linzoo.analytic.numerics.summary import Summary

# Importance sampling needs more nodes with each dimension, and past this it falls short.
MOST_COLUMNS = 60


def posterior(
    summary: Summary,
    *,
    intercept: bool = True,
    nu: float | None = None,
    mean: ArrayLike = 0.0,
    sd: ArrayLike = np.inf,
    sigma: Any = None,
    a0: float = 0.0,
    b0: float = 0.0,
    simulation: Simulation | None = None,
) -> Posterior:
    """`summary.rows` holds the rows, unless `simulation.saved` holds the nodes."""
    if summary.columns > MOST_COLUMNS:
        raise ValueError(
            f"Student-t noise takes up to {MOST_COLUMNS} columns, and there are "
            f"{summary.columns:,}. Use fewer, or sample linzoo.models.student_t with NUTS."
        )
    size = summary.columns + intercept
    mean, precision = per_coefficient("mean", mean, size), per_coefficient("sd", sd, size) ** -2
    normal = gaussian_problem(summary, intercept, mean, precision)
    scales = Scales(NoisePrior(a0, b0) if sigma is None else sigma, nu)
    return OverPoints(RobustRegression(normal, mean, precision, scales), simulation or Simulation())
