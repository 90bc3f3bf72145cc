"""On wide data, turn effects on and off one at a time, with σ and all of γ integrated out.

The response z then has covariance σ²M, where M = I + R D Rᵀ as in `kernels`.

Where σ is near zero, no coefficient can move while the others stay. With them integrated out, a
new local scale changes M⁻¹ by rank one, at a cost of n². So that is spent only on switching an
effect on or off, and only where the residuals suggest that the switch may be taken.
"""

import numpy as np
from numpy.random import Generator

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.compiling import inner_loop, subroutine
from linzoo.analytic.numerics.solvers.gibbs.loops import fortran, kernels
from linzoo.analytic.numerics.solvers.gibbs.loops.passes import accept, log_fit
from linzoo.analytic.numerics.solvers.gibbs.loops.plan import Model

# A change of rank one that multiplies or divides det M by this loses up to 8 digits.
MOST_FACTOR = 1e4
# M⁻¹ is at most 1, so its rounding errors grow with a prior variance times a squared length.
MOST_SIZE = 1e8
# A guess at the chance that an effect is on: this × rows/columns × exp(SLOPE × its squared score).
BASE_CHANCE, SLOPE = 0.25, 0.4


@inner_loop
def _log_eagerness(pull: float, length: float, spread: float, log_base: float) -> float:
    """The log chance of trying to turn an effect on. `spread` is the mean square of M⁻¹z."""
    return min(0.0, log_base + SLOPE * pull**2 / (length * spread)) if pull else log_base


@inner_loop
def _log_favour(model: Model, on: float) -> float:
    """The prior of a scale that is on, over the Pareto density that proposes it.

    A scale that is off is proposed by its prior, so those two densities cancel.
    """
    proposal = np.log(model.knee.least_on / on) / 2 - np.log(2.0)
    return float(model.local_density(np.log(on), model.parameters) - proposal)


@subroutine
def switch_effects(
    model: Model,
    columns: Array,
    given: kernels.Conditional,
    local: Array,
    log_shared: float,
    visits: int,
    rng: Generator,
) -> None:
    """New local scales, in place."""
    size, rows = columns.shape
    shared, least_on = np.exp(log_shared), model.knee.least_on
    lengths, log_base = kernels.squared_lengths(columns), np.log(BASE_CHANCE * rows / size)
    inverse, dual, misfit = fortran.inverse_product(given.root), given.solution.copy(), given.misfit
    spread, moved = kernels.squared_length(dual) / rows, np.empty(rows)
    first = int(rng.random() * size)
    for visit in range(visits):
        j = (first + visit) % size
        pull, turning_on = kernels.dot(columns, j, dual, rows), local[j] < least_on
        if turning_on:
            if not accept(_log_eagerness(pull, lengths[j], spread, log_base), rng):
                continue
            on = drawn = least_on / rng.random() ** 2
        else:
            on, drawn = local[j], model.draw_local(model.parameters, rng)
            if drawn >= least_on:
                continue

        # Sherman and Morrison's formula.
        solved, change = fortran.symmetric_times(inverse, columns[j]), shared * (drawn - local[j])
        factor = 1 + change * kernels.dot(columns, j, solved, rows)
        if not (1 / MOST_FACTOR < factor < MOST_FACTOR and shared * on * lengths[j] < MOST_SIZE):
            continue
        weight = change / factor
        for i in range(rows):
            moved[i] = dual[i] - weight * pull * solved[i]
        new_misfit, new_spread = misfit - weight * pull**2, kernels.squared_length(moved) / rows

        gain = log_fit(model.noise, log_shared, new_misfit) - np.log(factor) / 2
        gain -= log_fit(model.noise, log_shared, misfit)
        if turning_on:
            gain += _log_favour(model, on) - _log_eagerness(pull, lengths[j], spread, log_base)
        else:
            gain -= _log_favour(model, on)
            gain += _log_eagerness(pull / factor, lengths[j], new_spread, log_base)
        if accept(gain, rng):
            local[j], misfit, spread, dual, moved = drawn, new_misfit, new_spread, moved, dual
            fortran.add_square(inverse, -weight, solved)
