"""One sweep of the Gibbs sampler, and its moves with γ and σ integrated out.

Those moves factorise a matrix, and end by drawing σ and all of γ afresh. The cheaper moves of
`passes` follow. Each move leaves the posterior as it is, and only the scales are recorded.
"""

from typing import NamedTuple

import numpy as np
from numba import types
from numpy.random import Generator

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.compiling import compiled, subroutine
from linzoo.analytic.numerics.solvers.gibbs import kernels, passes
from linzoo.analytic.numerics.solvers.gibbs.passes import Model, Noise, accept
from linzoo.analytic.numerics.solvers.gibbs.scale_mixture import (
    DENSITY,
    DRAW,
    GENERATOR,
    REAL,
    UPDATE,
    VECTOR,
    Density,
    Draw,
    Update,
)

# The share of proposals that a one-dimensional random walk does best to accept.
TARGET_ACCEPTANCE = 0.44
# A step of log shared that gets out of a flat tail, or across to another mode.
LONG_STEP = 8.0


class Plan(NamedTuple):
    """How often each move is tried, and the pairs and `modes.Modes` that they use.

    The rates are for each sweep that factorises. `budget.Budget` explains the three counts.
    """

    swap_rate: float
    leap_rate: float
    walk_rate: float
    long_step_rate: float
    learned: bool
    period: int
    passes: int
    visits: int
    near_copies: Array
    centres: Array
    spreads: Array


class Chain(NamedTuple):
    """A chain's scales, γ and σ², the step of its shared scale, and its age in sweeps."""

    local: Array
    log_shared: float
    shrunk: Array
    variance: float
    step: float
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
    model: Model, data: kernels.Data, local: Array, log_shared: float, cross: Array
) -> Point:
    given = kernels.condition(data, cross, local, np.exp(log_shared))
    noise = model.noise
    scale = noise.floor + given.misfit / 2
    if noise.unscaled_variance:
        height = noise.shape * log_shared - scale * np.exp(log_shared) / noise.unscaled_variance
    else:
        height = model.shared_density(log_shared, model.parameters) - noise.shape * np.log(scale)
    return Point(local, log_shared, cross, given, height - given.log_det / 2)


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
    model: Model, plan: Plan, local: Array, log_shared: float, rng: Generator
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
            gain += model.local_density(moved, model.parameters)
            gain -= model.local_density(logs[k], model.parameters)
            landed[k - 1] = np.exp(moved)
        logs[k] = moved
    # From anywhere else no leap leads back, and the move would not be reversible.
    if _nearest_mode(plan, logs) != goal:
        gain = -np.inf
    return landed, logs[0], gain


@subroutine
def _draw_variance(noise: Noise, log_shared: float, misfit: float, rng: Generator) -> float:
    """σ² given the scales."""
    if noise.unscaled_variance:
        return float(noise.unscaled_variance / np.exp(log_shared))
    return (noise.floor + misfit / 2) / rng.standard_gamma(noise.shape)


@subroutine
def _draw_coefficients(data: kernels.Data, here: Point, variance: float, rng: Generator) -> Array:
    """γ given the scales and σ²."""
    _, target, gram, _ = data
    normals = np.empty(len(here.local) + (0 if len(gram) else len(target)))
    for k in range(len(normals)):
        normals[k] = rng.standard_normal()
    shared = np.exp(here.log_shared)
    mean = kernels.mean_of(data, here.local, shared, here.given)
    shrunk = kernels.deviation(data, here.local, shared, here.given.root, normals)
    for j in range(len(shrunk)):
        shrunk[j] = mean[j] + np.sqrt(variance) * shrunk[j]
    return shrunk


@subroutine
def _move_scales(
    model: Model,
    data: kernels.Data,
    plan: Plan,
    local: Array,
    log_shared: float,
    step: float,
    tune: bool,
    age: int,
    rng: Generator,
) -> tuple[Point, float]:
    """The Metropolis moves with γ and σ integrated out. Gives where they end, and the next step."""
    here = _point(model, data, local, log_shared, kernels.cross_product(data, local))
    if plan.visits:
        variance = _draw_variance(model.noise, log_shared, here.given.misfit, rng)
        shared = np.exp(log_shared)
        passes.jump_collapsed(model, data[0], here.given, local, shared, variance, plan.visits, rng)
        here = _point(model, data, local, log_shared, kernels.cross_product(data, local))
    if rng.random() < plan.swap_rate:
        local = _swap(plan.near_copies, here.local, rng)
        cross = kernels.cross_product(data, local)
        there = _point(model, data, local, here.log_shared, cross)
        if accept(there.log_density - here.log_density, rng):
            here = there
    if rng.random() < plan.leap_rate:
        local, log_shared, gain = _leap(model, plan, here.local, here.log_shared, rng)
        cross = kernels.cross_product(data, local)
        there = _point(model, data, local, log_shared, cross)
        if accept(gain + there.log_density - here.log_density, rng):
            here = there
    short_steps = int(plan.walk_rate + rng.random())
    for k in range(short_steps + int(plan.long_step_rate + rng.random())):
        length = step if k < short_steps else LONG_STEP
        log_shared = here.log_shared + length * rng.standard_normal()
        there = _point(model, data, here.local, log_shared, here.cross)
        accepted = accept(there.log_density - here.log_density, rng)
        if accepted:
            here = there
        if tune and k < short_steps:
            step = _tuned(step, accepted, age // plan.period)
    return here, step


MATRIX = types.float64[:, ::1]
CHAIN = types.NamedTuple([VECTOR, REAL, VECTOR, REAL, REAL, types.int64], Chain)
SIGNATURE = CHAIN(
    types.FunctionType(UPDATE),
    types.FunctionType(DRAW),
    types.FunctionType(DENSITY),
    types.FunctionType(DENSITY),
    VECTOR,
    types.Tuple([MATRIX, VECTOR, MATRIX, VECTOR]),
    types.NamedUniTuple(REAL, 3, Noise),
    types.NamedTuple(
        [
            REAL,
            REAL,
            REAL,
            REAL,
            types.boolean,
            types.int64,
            types.int64,
            types.int64,
            types.int64[:, ::1],
            MATRIX,
            MATRIX,
        ],
        Plan,
    ),
    CHAIN,
    types.boolean,
    GENERATOR,
    MATRIX,
)


@compiled(SIGNATURE, calls=[kernels, passes])
def advance(
    update_local: Update,
    draw_local: Draw,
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
    # Threads that shared `parameters` would queue to count their references to it.
    own = parameters.copy()
    model = Model(update_local, draw_local, local_density, shared_density, own, plan.learned, noise)
    log_shared, variance, step = chain.log_shared, chain.variance, chain.step
    columns, target, _, _ = data
    local, shrunk = chain.local.copy(), chain.shrunk.copy()
    lengths = passes.squared_lengths(columns)
    for sweep in range(len(visited)):
        age = chain.age + sweep
        if age % plan.period == 0:
            here, step = _move_scales(model, data, plan, local, log_shared, step, tune, age, rng)
            local, log_shared = here.local, here.log_shared
            variance = _draw_variance(noise, log_shared, here.given.misfit, rng)
            shrunk = _draw_coefficients(data, here, variance, rng)

        visited[sweep, 0] = np.exp(log_shared)
        for j in range(len(local)):
            visited[sweep, 1 + j] = local[j]

        residual = kernels.residual(columns, target, shrunk)
        fitted = passes.Fitted(columns, target, lengths, local, shrunk, residual)
        passes.draw_all_local(model, fitted, variance * np.exp(log_shared), rng)
        log_shared, variance = passes.draw_shared(model, fitted, log_shared, variance, rng)
        for _ in range(plan.passes):
            passes.draw_each_coefficient(model, fitted, log_shared, variance, rng)
            log_shared, variance = passes.draw_shared(model, fitted, log_shared, variance, rng)
    return Chain(local, log_shared, shrunk, variance, step, chain.age + len(visited))
