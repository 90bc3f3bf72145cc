"""One sweep of the Gibbs sampler, as a function for each move.

The state is the prior's scales. Each move leaves their posterior as it is.
"""

from typing import NamedTuple

import numpy as np
from numba import types
from numpy.random import Generator

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.compiling import compiled, subroutine
from linzoo.analytic.numerics.solvers.gibbs import kernels
from linzoo.analytic.numerics.solvers.gibbs.scale_mixture import (
    DENSITY,
    GENERATOR,
    REAL,
    UPDATE,
    VECTOR,
    Density,
    Update,
)

# The share of proposals that a one-dimensional random walk does best to accept.
TARGET_ACCEPTANCE = 0.44
# A few of the shared scale's steps are this much longer, to get out of a flat tail quickly.
LONG_STEP_RATE, LONG_STEP = 1 / 16, 8.0
# Where a chain keeps the step sizes of its two random walks.
WALK, TRADE = 0, 1


class Prior(NamedTuple):
    """The compiled part of a `ScaleMixture`."""

    update_local: Update
    local_density: Density
    shared_density: Density
    parameters: Array


class Noise(NamedTuple):
    """Given the scales, σ² ~ InvGamma(shape, floor + misfit/2).

    Under a prior that does not scale with σ, it is unscaled_variance/shared instead.
    """

    shape: float
    floor: float
    unscaled_variance: float


class Plan(NamedTuple):
    """The share of sweeps that try each move, and the pairs and `modes.Modes` that they use."""

    swap_rate: float
    leap_rate: float
    walk_rate: float
    learned: bool
    near_copies: Array
    centres: Array
    spreads: Array


class Chain(NamedTuple):
    """A chain's position, step sizes and age in sweeps."""

    local: Array
    log_shared: float
    steps: Array
    age: int


class Point(NamedTuple):
    """Some scales, and what follows from them once γ and σ are integrated out."""

    local: Array
    log_shared: float
    cross: Array
    given: kernels.Conditional
    # It leaves out the prior of the local scales, which most moves do not change.
    log_density: float


@subroutine
def _point(
    prior: Prior, data: kernels.Data, noise: Noise, local: Array, log_shared: float, cross: Array
) -> Point:
    given = kernels.condition(data, cross, local, np.exp(log_shared))
    scale = noise.floor + given.misfit / 2
    if noise.unscaled_variance:
        height = noise.shape * log_shared - scale * np.exp(log_shared) / noise.unscaled_variance
    else:
        height = prior.shared_density(log_shared, prior.parameters) - noise.shape * np.log(scale)
    return Point(local, log_shared, cross, given, height - given.log_det / 2)


@subroutine
def _accept(log_ratio: float, rng: Generator) -> bool:
    """The Metropolis rule. NaN, from a failed factorisation, is a rejection."""
    return log_ratio > -rng.standard_exponential()


@subroutine
def _tuned(step: float, accepted: bool, age: int) -> float:
    excess = 1 - TARGET_ACCEPTANCE if accepted else -TARGET_ACCEPTANCE
    return float(step * np.exp(excess / np.sqrt(age + 4)))


@subroutine
def _swap(near_copies: Array, local: Array, rng: Generator) -> Array:
    """Propose to exchange the scales of two near-copies, either of which could carry an effect."""
    pair = int(rng.random() * len(near_copies))
    i, j = near_copies[pair, 0], near_copies[pair, 1]
    swapped = local.copy()
    swapped[i], swapped[j] = local[j], local[i]
    return swapped


@subroutine
def _nearest_mode(plan: Plan, logs: Array) -> int:
    nearest, least = 0, np.inf
    for mode in range(len(plan.centres)):
        distance = 0.0
        for k in range(len(logs)):
            spread = plan.spreads[mode, k]
            distance += ((logs[k] - plan.centres[mode, k]) / spread) ** 2 / 2 + np.log(spread)
        if distance < least:
            nearest, least = mode, distance
    return nearest


@subroutine
def _leap(
    prior: Prior, plan: Plan, local: Array, log_shared: float, rng: Generator
) -> tuple[Array, float, float]:
    """Propose the matching place in another mode, by shifting and stretching every log scale.

    Also gives what the stretch and the local scales' prior add to the log Metropolis ratio.
    """
    logs = np.empty(1 + len(local))
    logs[0] = log_shared
    for j in range(len(local)):
        logs[1 + j] = np.log(local[j])
    origin, count = _nearest_mode(plan, logs), len(plan.centres)
    goal = (origin + 1 + int(rng.random() * (count - 1))) % count
    landed, gain = np.empty_like(local), 0.0
    for k in range(len(logs)):
        stretch = plan.spreads[goal, k] / plan.spreads[origin, k]
        moved = plan.centres[goal, k] + stretch * (logs[k] - plan.centres[origin, k])
        gain += np.log(stretch)
        if k > 0:
            gain += prior.local_density(moved, prior.parameters)
            gain -= prior.local_density(logs[k], prior.parameters)
            landed[k - 1] = np.exp(moved)
        logs[k] = moved
    # From anywhere else no leap leads back, and the move would not be reversible.
    if _nearest_mode(plan, logs) != goal:
        gain = -np.inf
    return landed, logs[0], gain


@subroutine
def _walk(log_shared: float, step: float, rng: Generator) -> float:
    """Propose a random step of the shared scale."""
    if rng.random() < LONG_STEP_RATE:
        step *= LONG_STEP
    return log_shared + step * rng.standard_normal()


@subroutine
def _draw_variance(noise: Noise, log_shared: float, misfit: float, rng: Generator) -> float:
    """σ² given the scales."""
    if noise.unscaled_variance:
        return float(noise.unscaled_variance / np.exp(log_shared))
    return (noise.floor + misfit / 2) / rng.standard_gamma(noise.shape)


@subroutine
def _draw_coefficients(data: kernels.Data, here: Point, variance: float, rng: Generator) -> Array:
    """γ given the scales and σ²."""
    design, _, gram, _ = data
    normals = np.empty(len(here.local) + (0 if len(gram) else len(design)))
    for k in range(len(normals)):
        normals[k] = rng.standard_normal()
    shrunk = kernels.deviation(data, here.local, np.exp(here.log_shared), here.given.root, normals)
    for j in range(len(shrunk)):
        shrunk[j] = here.given.mean[j] + np.sqrt(variance) * shrunk[j]
    return shrunk


@subroutine
def _draw_local(prior: Prior, local: Array, shrunk: Array, variance: float, rng: Generator) -> None:
    """The local scales, in place, given γ and the variance σ² · shared."""
    squares = np.empty_like(shrunk)
    for j in range(len(shrunk)):
        squares[j] = shrunk[j] ** 2 / variance
    prior.update_local(squares, local, prior.parameters, rng)


@subroutine
def _draw_shared(
    prior: Prior, local: Array, log_shared: float, shrunk: Array, variance: float, rng: Generator
) -> float:
    """log shared given γ and σ². Its likelihood is a gamma density, and its prior has a veto."""
    squares = 0.0
    for j in range(len(local)):
        squares += shrunk[j] ** 2 / (variance * local[j])
    drawn = float(np.log(squares / (2 * rng.standard_gamma(len(local) / 2))))
    gain = prior.shared_density(drawn, prior.parameters)
    gain -= prior.shared_density(log_shared, prior.parameters)
    return drawn if _accept(gain, rng) else log_shared


@subroutine
def _draw_unscaled(noise: Noise, squares_left: float, rng: Generator) -> float:
    """log shared given γ, when it stands for 1/σ²."""
    precision = rng.standard_gamma(noise.shape) / (noise.floor + squares_left / 2)
    return float(np.log(noise.unscaled_variance * precision))


@subroutine
def _trade(prior: Prior, local: Array, log_shared: float, step: float, rng: Generator) -> float:
    """A random step of log shared, which it gives, with `local` moved in place to make up for it.

    Large effects pin the product shared · local, and would otherwise leave both factors to crawl.
    """
    jump, parameters = step * rng.standard_normal(), prior.parameters
    gain = prior.shared_density(log_shared + jump, parameters)
    gain -= prior.shared_density(log_shared, parameters)
    for j in range(len(local)):
        log_local = np.log(local[j])
        gain += prior.local_density(log_local - jump, parameters)
        gain -= prior.local_density(log_local, parameters)
    if not _accept(gain, rng):
        return log_shared
    for j in range(len(local)):
        local[j] *= np.exp(-jump)
    return log_shared + jump


MATRIX = types.float64[:, ::1]
CHAIN = types.NamedTuple([VECTOR, REAL, VECTOR, types.int64], Chain)
SIGNATURE = CHAIN(
    types.FunctionType(UPDATE),
    types.FunctionType(DENSITY),
    types.FunctionType(DENSITY),
    VECTOR,
    types.Tuple([MATRIX, VECTOR, MATRIX, VECTOR]),
    types.NamedUniTuple(REAL, 3, Noise),
    types.NamedTuple([REAL, REAL, REAL, types.boolean, types.int64[:, ::1], MATRIX, MATRIX], Plan),
    CHAIN,
    types.boolean,
    GENERATOR,
    MATRIX,
)


@compiled(SIGNATURE, calls=[kernels])
def advance(
    update_local: Update,
    local_density: Density,
    shared_density: Density,
    parameters: Array,
    data: kernels.Data,
    noise: Noise,
    plan: Plan,
    chain: Chain,
    tune: bool,
    rng: Generator,
    visited: Array,
) -> Chain:
    """One sweep for each row of `visited`, which receives its shared and then its local scales."""
    # numba takes a function from Python only as an argument of its own, not inside a record.
    prior = Prior(update_local, local_density, shared_density, parameters)
    local, log_shared, steps = chain.local.copy(), chain.log_shared, chain.steps.copy()
    for sweep in range(len(visited)):
        # Metropolis moves of the scales, with γ and σ integrated out.
        here = _point(prior, data, noise, local, log_shared, kernels.cross_product(data, local))
        if rng.random() < plan.swap_rate:
            local = _swap(plan.near_copies, here.local, rng)
            cross = kernels.cross_product(data, local)
            there = _point(prior, data, noise, local, here.log_shared, cross)
            if _accept(there.log_density - here.log_density, rng):
                here = there
        if rng.random() < plan.leap_rate:
            local, log_shared, gain = _leap(prior, plan, here.local, here.log_shared, rng)
            cross = kernels.cross_product(data, local)
            there = _point(prior, data, noise, local, log_shared, cross)
            if _accept(gain + there.log_density - here.log_density, rng):
                here = there
        if rng.random() < plan.walk_rate:
            log_shared = _walk(here.log_shared, steps[WALK], rng)
            there = _point(prior, data, noise, here.local, log_shared, here.cross)
            accepted = _accept(there.log_density - here.log_density, rng)
            if accepted:
                here = there
            if tune:
                steps[WALK] = _tuned(steps[WALK], accepted, chain.age + sweep)

        local, log_shared = here.local, here.log_shared
        visited[sweep, 0] = np.exp(log_shared)
        for j in range(len(local)):
            visited[sweep, 1 + j] = local[j]

        # Gibbs steps, which draw σ and γ only to draw new scales from them.
        variance = _draw_variance(noise, log_shared, here.given.misfit, rng)
        shrunk = _draw_coefficients(data, here, variance, rng)
        _draw_local(prior, local, shrunk, variance * np.exp(log_shared), rng)
        if noise.unscaled_variance:
            log_shared = _draw_unscaled(noise, kernels.squares_left(data, shrunk), rng)
        if plan.learned:
            before = _draw_shared(prior, local, log_shared, shrunk, variance, rng)
            log_shared = _trade(prior, local, before, steps[TRADE], rng)
            if tune:
                steps[TRADE] = _tuned(steps[TRADE], log_shared != before, chain.age + sweep)
    return Chain(local, log_shared, steps, chain.age + len(visited))
