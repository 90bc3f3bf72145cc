"""Which directions the sampler can see. It factorises RᵀR, which squares their weakness."""

import numpy as np

from linzoo.analytic.numerics.arrays import EPSILON, Array, row_squares
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.solvers.gibbs.scale_mixture import ScaleMixture


def strengths(problem: Problem) -> Array:
    """Each singular value, as a share of what it would be if its columns did not cancel.

    A column in small units has a small singular value, but loses no digits.
    """
    spectrum = problem.spectrum
    uncancelled = np.sqrt(spectrum.vectors**2 @ row_squares(problem.design.T))
    return np.asarray(spectrum.values / uncancelled)


def require_resolved(
    problem: Problem, noise: NoisePrior, prior: ScaleMixture, tolerance: float
) -> None:
    """Refuse data that call for a large effect in a direction that rounding blurs.

    The chains would never reach that effect, or would get it wrong, and would agree all the same.
    """
    spectrum = problem.spectrum
    floor = 2 * noise.b0 + spectrum.residual
    if not prior.learned or floor == 0:
        return
    strength, shape = strengths(problem), noise.shape(problem)
    signal = spectrum.target**2 / floor
    # Freeing a direction raises the likelihood, but lowers the evidence by at least its strength.
    wanted = shape * np.log1p(signal) > -np.log(strength)
    # The effect in its own sds, times the relative error of a squared singular value.
    error = np.sqrt(2 * shape * signal) * EPSILON / strength**2
    blurred = np.flatnonzero(wanted & (error > tolerance))
    if len(blurred) == 0:
        return
    parts = np.abs(spectrum.vectors[blurred[0]]) * np.sqrt(row_squares(problem.design.T))
    names = [repr(problem.summary.name(int(j))) for j in np.argsort(-parts)[:2]]
    raise ValueError(
        f"The response depends on a difference between columns, chiefly {' and '.join(names)}, "
        f"that is only {strength[blurred[0]]:.0e} of their size. The Gibbs sampler would lose it "
        "to rounding. Replace any codes for missing values by NaN, centre a column before taking "
        "its powers, or use Ridge()."
    )
