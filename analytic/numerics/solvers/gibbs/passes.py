"""The moves that need no factorisation of their own, so that many fit between two.

Each leaves the posterior as it is: of the scales and σ, and of γ where that is not integrated out.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.compiling import inner_loop, subroutine
from linzoo.analytic.numerics.solvers.gibbs import kernels
from linzoo.analytic.numerics.solvers.gibbs.scale_mixture import Density, Draw, Update

# An effect stands out from the noise once its square is this many times its sampling variance.
STANDS_OUT = 4.0
# Such an effect gets so many tries at a new log local, with steps that reach from none to large.
LOCAL_TRIES, LOCAL_STEP = 6, 6.0
# The steps of log shared that `_rescale` tries, when no effect is large.
RESCALING_STEPS = (6.0, 3.0, 1.5)
# A change of rank one to a prior variance this many times the sampling variance loses 8 digits.
MOST_RATIO = 1e4


class Noise(NamedTuple):
    """Given the scales, σ² ~ InvGamma(shape, floor + misfit/2).

    Under a prior that does not scale with σ, it is unscaled_variance/shared instead.
    """

    shape: float
    floor: float
    unscaled_variance: float


class Model(NamedTuple):
    """The compiled part of a `ScaleMixture`, and the noise."""

    update_local: Update
    draw_local: Draw
    local_density: Density
    shared_density: Density
    parameters: Array
    learned: bool
    noise: Noise


class Fitted(NamedTuple):
    """Rᵀ and z, the squared length of each column, and what the moves change in place."""

    columns: Array
    target: Array
    lengths: Array
    local: Array
    shrunk: Array
    residual: Array


@subroutine
def squared_lengths(columns: Array) -> Array:
    lengths = np.empty(len(columns))
    for j in range(len(columns)):
        lengths[j] = kernels.squared_length(columns[j])
    return lengths


@inner_loop
def accept(log_ratio: float, rng: Generator) -> bool:
    """The Metropolis rule. NaN, as from a failed factorisation, is a rejection."""
    return log_ratio > -rng.standard_exponential()


@inner_loop
def _log_likelihood(signal: float, ratio: float) -> float:
    """Of a prior variance that is `ratio` times the sampling variance, given a squared z score."""
    return float(-(np.log1p(ratio) + signal / (1 + ratio)) / 2)


@inner_loop
def _renew(model: Model, local: float, signal: float, unit: float, rng: Generator) -> float:
    """A local scale, after a proposal from its prior. Where the data say little, that is taken."""
    drawn = model.draw_local(model.parameters, rng)
    before, after = 1 / (1 + unit * local), 1 / (1 + unit * drawn)
    # The difference of two values of `_log_likelihood`, with one logarithm in place of two.
    gain = (np.log(after / before) + signal * (before - after)) / 2
    return drawn if accept(gain, rng) else local


@inner_loop
def _jump(model: Model, local: float, signal: float, unit: float, rng: Generator) -> float:
    """A local scale, after random steps, which reach a large value sooner than its prior does."""
    here = np.log(local)
    height = model.local_density(here, model.parameters) + _log_likelihood(signal, unit * local)
    for _ in range(LOCAL_TRIES):
        there = here + LOCAL_STEP * rng.standard_normal()
        other = model.local_density(there, model.parameters)
        other += _log_likelihood(signal, unit * np.exp(there))
        if accept(other - height, rng):
            here, height = there, other
    return float(np.exp(here))


@inner_loop
def draw_each_coefficient(
    model: Model, fitted: Fitted, log_shared: float, variance: float, rng: Generator
) -> None:
    """One pass: each local scale with its coefficient integrated out, and then that coefficient.

    Given the coefficient, a scale would take hundreds of draws to get between none and large.
    """
    columns, _, lengths, local, shrunk, residual = fitted
    shared, rows = np.exp(log_shared), len(residual)
    for j in range(len(shrunk)):
        pull = kernels.dot(columns, j, residual, rows) + lengths[j] * shrunk[j]
        signal = pull**2 / (variance * lengths[j]) if lengths[j] else 0.0
        local[j] = _renew(model, local[j], signal, shared * lengths[j], rng)
        # The signal depends on neither this coefficient nor its scale, so it may choose the move.
        if signal > STANDS_OUT:
            local[j] = _jump(model, local[j], signal, shared * lengths[j], rng)
        unit = 1 / (lengths[j] + 1 / (shared * local[j]))
        drawn = unit * pull + np.sqrt(variance * unit) * rng.standard_normal()
        kernels.subtract(residual, drawn - shrunk[j], columns, j, rows)
        shrunk[j] = drawn


@inner_loop
def _seems_to_stand_out(
    pull: float, length: float, prior: float, dual: Array, variance: float
) -> bool:
    """A guess at a coefficient's signal that needs no M⁻¹, whose size shows in dual = M⁻¹z."""
    precision = length * kernels.squared_length(dual) / (len(dual) * variance)
    return (pull * (1 + prior * precision)) ** 2 > STANDS_OUT * variance * precision


@subroutine
def jump_collapsed(
    model: Model,
    columns: Array,
    given: kernels.Conditional,
    local: Array,
    shared: float,
    variance: float,
    visits: int,
    rng: Generator,
) -> None:
    """On wide data, new local scales in place, one at a time, with all of γ integrated out.

    Where σ is near zero, no coefficient can move while the others stay. Integrating them out costs
    n² a scale, for a change of rank one to M⁻¹, so only effects that stand out are tried. A jump
    to where it would not be tried is refused, which keeps the move reversible.
    """
    inverse, dual = kernels.inverse(given.root), given.solution.copy()
    rows, first = len(dual), int(rng.random() * len(local))
    solved, moved = np.empty(rows), np.empty(rows)
    for visit in range(visits):
        j = (first + visit) % len(local)
        column = columns[j]
        pull, length = kernels.dot(columns, j, dual, rows), kernels.squared_length(column)
        if not _seems_to_stand_out(pull, length, shared * local[j], dual, variance):
            continue
        for i in range(rows):
            solved[i] = kernels.dot(inverse, i, column, rows)
        precision = kernels.dot(columns, j, solved, rows)
        # Without this coefficient's own part in M, the pull and precision are so much larger.
        alone = 1 / (1 - shared * local[j] * precision)
        unit, signal = shared * precision * alone, pull**2 * alone / (variance * precision)
        drawn = _jump(model, local[j], signal, unit, rng)
        larger = max(drawn, local[j])
        if not (0 < larger * unit < MOST_RATIO and larger * shared * length < MOST_RATIO**2):
            continue
        change = shared * (drawn - local[j])
        weight = change / (1 + change * precision)
        for i in range(rows):
            moved[i] = dual[i] - weight * pull * solved[i]
        pull /= 1 + change * precision
        if change and _seems_to_stand_out(pull, length, shared * drawn, moved, variance):
            local[j], dual, moved = drawn, moved, dual
            for i in range(rows):
                for k in range(rows):
                    inverse[i, k] -= weight * solved[i] * solved[k]


@subroutine
def draw_all_local(model: Model, fitted: Fitted, variance: float, rng: Generator) -> None:
    """The local scales, given γ and the variance σ² · shared."""
    squares = np.empty_like(fitted.shrunk)
    for j in range(len(squares)):
        squares[j] = fitted.shrunk[j] ** 2 / variance
    model.update_local(squares, fitted.local, model.parameters, rng)


@inner_loop
def _shared_gain(model: Model, after: float, before: float) -> float:
    density, parameters = model.shared_density, model.parameters
    return density(after, parameters) - density(before, parameters)


@inner_loop
def _shifted_prior(model: Model, log_shared: float, logs: Array, shift: float) -> float:
    """The log prior once log shared has risen by `shift`, and these log locals fallen by it."""
    total = model.shared_density(log_shared + shift, model.parameters)
    for k in range(len(logs)):
        total += model.local_density(logs[k] - shift, model.parameters)
    return total


@subroutine
def _rescale(
    model: Model, fitted: Fitted, log_shared: float, variance: float, rng: Generator
) -> float:
    """Metropolis steps of log shared, which it gives, with no effect holding it back.

    A large effect pins shared · local, so its local scale makes up for the step. A small one is
    pinned by shared, so it grows with it. An effect counts as small with chance exp(−size), which
    then joins the density: a fixed threshold would not be reversible.
    """
    columns, target, lengths, local, shrunk, residual = fitted
    # What the large effects leave of z, and so what the small ones fit.
    small_fit, large = target.copy(), np.empty(len(local), np.bool_)
    logs, count, small_sizes = np.empty(len(local)), 0, 0.0
    unit = np.exp(log_shared) / STANDS_OUT
    for j in range(len(local)):
        size = unit * local[j] * lengths[j]
        large[j] = size > rng.standard_exponential()
        if large[j]:
            logs[count] = np.log(local[j])
            count += 1
            kernels.subtract(small_fit, shrunk[j], columns, j, len(target))
        else:
            small_sizes += size
    along = 0.0
    for i in range(len(target)):
        small_fit[i] -= residual[i]
        along += small_fit[i] * residual[i]
    squares = kernels.squared_length(small_fit)

    def log_density(shift: float) -> float:
        growth = np.expm1(shift / 2)
        height = _shifted_prior(model, log_shared, logs[:count], shift)
        height += growth * (along - growth * squares / 2) / variance - small_sizes * np.exp(shift)
        return float(height)

    shift, height = 0.0, log_density(0.0)
    for step in RESCALING_STEPS:
        proposed = shift + step / np.sqrt(1 + count) * rng.standard_normal()
        other = log_density(proposed)
        if accept(other - height, rng):
            shift, height = proposed, other
    stretch = np.exp(shift / 2)
    for j in range(len(local)):
        if large[j]:
            local[j] /= stretch**2
        else:
            shrunk[j] *= stretch
    for i in range(len(target)):
        residual[i] -= (stretch - 1) * small_fit[i]
    return log_shared + shift


@subroutine
def draw_shared(
    model: Model, fitted: Fitted, log_shared: float, variance: float, rng: Generator
) -> tuple[float, float]:
    """log shared and σ²."""
    _, _, _, local, shrunk, residual = fitted
    spread = 0.0
    for j in range(len(shrunk)):
        spread += shrunk[j] ** 2 / local[j]
    noise = model.noise
    scale = noise.floor + kernels.squared_length(residual) / 2
    if not (model.learned or noise.unscaled_variance):
        scale += spread / (2 * np.exp(log_shared))
        return log_shared, scale / rng.standard_gamma(noise.shape + len(shrunk) / 2)

    # With σ² · shared held still, γ's prior has no say in σ. The prior of shared has a veto.
    drawn = scale / rng.standard_gamma(noise.shape)
    moved = float(log_shared + np.log(variance / drawn))
    if not model.learned:
        return moved, drawn
    if accept(_shared_gain(model, moved, log_shared), rng):
        log_shared, variance = moved, drawn
    # Given γ and σ, the likelihood of 1/shared is a gamma density.
    moved = float(np.log(spread / (2 * variance * rng.standard_gamma(len(shrunk) / 2))))
    if accept(_shared_gain(model, moved, log_shared), rng):
        log_shared = moved
    return _rescale(model, fitted, log_shared, variance, rng), variance
