"""The lasso, solved exactly."""

import numpy as np
from scipy.optimize import nnls

from linzoo.analytic.numerics.arrays import Array, row_squares
from linzoo.analytic.numerics.problem.spectrum import Spectrum


def lasso(spectrum: Spectrum, penalty: float) -> Array:
    """The γ that minimises ‖z − Rγ‖² + penalty · ‖γ‖₁, with exact zeros.

    The residual is the projection of z onto {u : |Rᵀu| ≤ penalty/2}. Lawson and Hanson (Solving
    Least Squares Problems, chapter 23) reduce such a projection to non-negative least squares,
    and its multipliers are the positive and negative parts of γ.
    """
    design = spectrum.values[:, None] * spectrum.vectors
    pull, size = spectrum.target @ design, float(np.linalg.norm(spectrum.target))
    if np.all(np.abs(pull) <= penalty / 2):
        return np.zeros(len(pull))
    slack = (np.append(pull, -pull) - penalty / 2) / size
    system = np.vstack([np.hstack([-design, design]), slack])
    lengths = np.sqrt(row_squares(system.T))
    last = np.append(np.zeros(len(design)), 1.0)
    weights = nnls(system / lengths, last, maxiter=50 * len(slack))[0] / lengths
    positive, negative = np.split(weights * size / (1 - slack @ weights), 2)
    difference: Array = positive - negative
    return difference
