"""The moves that need no factorisation, so that many fit between two.

Each leaves the posterior as it is: of the scales, σ and γ.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.compiling import inner_loop, subroutine
from linzoo.analytic.numerics.solvers.gibbs.loops import kernels
from linzoo.analytic.numerics.solvers.gibbs.loops.plan import Model, Noise

# An effect stands out from the noise once its square is this many times its sampling variance.
STANDS_OUT = 4.0
# The steps of log shared that `_rescale` tries, when no effect is large.
RESCALING_STEPS = (6.0, 3.0, 1.5)


class Fitted(NamedTuple):
    """Rᵀ and z, the squared length of each column, and what the moves change in place."""

    columns: Array
    target: Array
    lengths: Array
    local: Array
    shrunk: Array
    residual: Array


@inner_loop
def accept(log_ratio: float, rng: Generator) -> bool:
    """The Metropolis rule. NaN, as from a failed factorisation, is a rejection."""
    return log_ratio > -rng.standard_exponential()


@inner_loop
def log_fit(noise: Noise, log_shared: float, misfit: float) -> float:
    """The misfit's part in the log density of the scales, once σ and γ are integrated out."""
    scale = noise.floor + misfit / 2
    if noise.unscaled_variance:
        return float(
            noise.shape * log_shared - scale * np.exp(log_shared) / noise.unscaled_variance
        )
    return float(-noise.shape * np.log(scale))


@inner_loop
def _gain(signal: float, after: float, before: float) -> float:
    """The log likelihood's change with a coefficient's prior variance, given its squared z score.

    The two variances are multiples of its sampling variance.
    """
    after, before = 1 / (1 + after), 1 / (1 + before)
    return float(np.log(after / before) + signal * (before - after)) / 2


@inner_loop
def _renew(model: Model, local: float, signal: float, unit: float, rng: Generator) -> float:
    """A local scale, after a proposal from its prior. Where the data say little, that is taken."""
    drawn = model.draw_local(model.parameters, rng)
    return drawn if accept(_gain(signal, unit * drawn, unit * local), rng) else local


@inner_loop
def _switch(model: Model, local: float, signal: float, unit: float, rng: Generator) -> float:
    """A local scale, after a proposal to turn its effect on if it is off, or off if it is on.

    The prior seldom offers a scale large enough to turn it on. So that one is `needed` over an
    exponential draw, which is about its posterior under a Cauchy tail.
    """
    needed, is_off = signal / (2 * unit), unit * local < 1
    off = local if is_off else model.draw_local(model.parameters, rng)
    on = needed / rng.standard_exponential() if is_off else local
    if not unit * off < 1 <= unit * on:
        return local
    # `off` is proposed by its prior, so those two densities cancel.
    log_on = np.log(on)
    proposal = np.log(needed) - log_on - needed / on
    odds = _gain(signal, unit * on, unit * off) + model.local_density(log_on, model.parameters)
    if is_off:
        return on if accept(odds - proposal, rng) else off
    return off if accept(proposal - odds, rng) else on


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
            local[j] = _switch(model, local[j], signal, shared * lengths[j], rng)
        unit = 1 / (lengths[j] + 1 / (shared * local[j]))
        drawn = unit * pull + np.sqrt(variance * unit) * rng.standard_normal()
        kernels.subtract(residual, drawn - shrunk[j], columns, j, rows)
        shrunk[j] = drawn


@subroutine
def draw_all_local(
    model: Model, local: Array, shrunk: Array, variance: float, rng: Generator
) -> None:
    """The local scales, given γ and the variance σ² · shared."""
    squares = np.empty_like(shrunk)
    for j in range(len(squares)):
        squares[j] = shrunk[j] ** 2 / variance
    model.update_local(squares, local, model.parameters, rng)


@inner_loop
def _shared_prior(model: Model, log_shared: float) -> float:
    """The log prior, cut off at the ceiling, since no pass would bring a chain back from there."""
    if log_shared > model.knee.ceiling:
        return -np.inf
    return model.shared_density(log_shared, model.parameters) if model.learned else 0.0


@inner_loop
def _shifted_prior(model: Model, log_shared: float, logs: Array, shift: float) -> float:
    """The log prior once log shared has risen by `shift`, and these log locals fallen by it."""
    total = _shared_prior(model, log_shared + shift)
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


@inner_loop
def draw_shared(
    model: Model,
    fitted: Fitted,
    log_shared: float,
    variance: float,
    rescale_rate: float,
    rng: Generator,
) -> tuple[float, float]:
    """log shared and σ²."""
    noise, size, spread = model.noise, len(fitted.local), 0.0
    for j in range(size):
        spread += fitted.shrunk[j] ** 2 / fitted.local[j]
    scale = noise.floor + kernels.squared_length(fitted.residual) / 2
    if not (model.learned or noise.unscaled_variance):
        scale += spread / (2 * np.exp(log_shared))
        return log_shared, scale / rng.standard_gamma(noise.shape + size / 2)

    # With σ² · shared held still, γ's prior has no say in σ. The prior of shared has a veto.
    drawn = scale / rng.standard_gamma(noise.shape)
    moved = float(log_shared + np.log(variance / drawn))
    if accept(_shared_prior(model, moved) - _shared_prior(model, log_shared), rng):
        log_shared, variance = moved, drawn
    if not model.learned:
        return log_shared, variance
    # Given γ and σ, the likelihood of 1/shared is a gamma density.
    moved = float(np.log(spread / (2 * variance * rng.standard_gamma(size / 2))))
    if accept(_shared_prior(model, moved) - _shared_prior(model, log_shared), rng):
        log_shared = moved
    if rng.random() < rescale_rate:
        log_shared = _rescale(model, fitted, log_shared, variance, rng)
    return log_shared, variance
