"""Which directions the sampler can see. It factorises RᵀR, which squares their weakness."""

import numpy as np

from linzoo.analytic.numerics.arrays import EPSILON, Array, row_squares
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.solvers.gibbs.components import Scaled
from linzoo.analytic.numerics.solvers.gibbs.scale_mixture import ScaleMixture

# A bound on the share of a variance that is lost. It is five to ten times the truth.
MOST_LOSS = 0.2
CHECKED_SWEEPS = 100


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
    problem = problem.as_stored() or problem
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


def lose_digits(components: Scaled) -> Array:
    """Which have prior variances so wide that factorising loses what the rows say.

    On tall data the loss is the columns' variance inflation. On wide data each variance is the
    prior's less what the rows explain, and the loss is in that difference.
    """
    problem = components.problem
    variances = components.unit[:, : problem.shrunk]
    if components.tall:
        loss = variances @ row_squares(problem.design.T)
    else:
        loss = (components.prior_variances() / variances).max(axis=1, initial=0.0)
    return np.asarray(EPSILON * loss > MOST_LOSS)


def require_digits_kept(kept: Scaled) -> None:
    """Refuse sweeps of which most lose their digits, or any could not be solved."""
    some = kept.take(np.arange(0, len(kept), max(len(kept) // CHECKED_SWEEPS, 1)))
    if np.isnan(kept.misfit).any() or lose_digits(some).mean() > 0.5:
        raise ValueError(
            "The prior is so wide, beside the noise and the size of the columns, that the Gibbs "
            "sampler would lose the fit to rounding. Standardise, drop a column that repeats "
            "others, or use Ridge()."
        )
