"""One sweep of the Gibbs sampler. Each move leaves the posterior as it is.

It first moves the scales with γ and σ integrated out, which needs a factorisation, and draws σ and
γ afresh. The cheaper moves of `passes` follow. Only the scales are recorded.
"""

import numpy as np
from numba import types
from numpy.random import Generator

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.compiling import compiled, subroutine
from linzoo.analytic.numerics.solvers.gibbs.loops import fortran, kernels, moves, passes, switches
from linzoo.analytic.numerics.solvers.gibbs.loops.plan import (
    CHAIN,
    MATRIX,
    NOISE,
    PLAN,
    Chain,
    Model,
    Noise,
    Plan,
)
from linzoo.analytic.numerics.solvers.gibbs.scale_mixture import (
    DENSITY,
    DRAW,
    GENERATOR,
    UPDATE,
    VECTOR,
    Density,
    Draw,
    Update,
)


@subroutine
def _normals(
    data: kernels.Data,
    plan: Plan,
    here: moves.Point,
    shrunk: Array,
    variance: float,
    rng: Generator,
) -> Array:
    """The standard normals for the next γ, which may lean away from the last γ's normals.

    The last γ's can be recovered only before the scales move. Being independent of σ and the
    scales, the new ones still serve afterwards.
    """
    _, target, gram, _ = data
    normals = np.empty(len(shrunk) + (0 if len(gram) else len(target)))
    fresh = np.sqrt(1 - plan.lean**2)
    for k in range(len(normals)):
        normals[k] = fresh * rng.standard_normal()
    if plan.lean:
        root, mean, weight = here.given.root, here.given.solution, plan.lean / np.sqrt(variance)
        for j in range(len(shrunk)):
            kernels.subtract(normals, weight * (shrunk[j] - mean[j]), root, j, j + 1)
    return normals


@subroutine
def _draw_variance(noise: Noise, here: moves.Point, rng: Generator) -> float:
    """σ² given the scales."""
    if noise.unscaled_variance:
        return float(noise.unscaled_variance / np.exp(here.log_shared))
    return (noise.floor + here.given.misfit / 2) / rng.standard_gamma(noise.shape)


@subroutine
def _coefficients(data: kernels.Data, here: moves.Point, variance: float, normals: Array) -> Array:
    """γ given the scales and σ²."""
    shared = np.exp(here.log_shared)
    mean = kernels.mean_of(data, here.local, shared, here.given)
    shrunk = kernels.deviation(data, here.local, shared, here.given.root, normals)
    for j in range(len(shrunk)):
        shrunk[j] = mean[j] + np.sqrt(variance) * shrunk[j]
    return shrunk


SIGNATURE = CHAIN(
    types.FunctionType(UPDATE),
    types.FunctionType(DRAW),
    types.FunctionType(DENSITY),
    types.FunctionType(DENSITY),
    VECTOR,
    types.Tuple([MATRIX, VECTOR, MATRIX, VECTOR]),
    NOISE,
    PLAN,
    CHAIN,
    types.boolean,
    GENERATOR,
    MATRIX,
)


@compiled(SIGNATURE, calls=[fortran, kernels, moves, passes, switches])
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
    model = Model(
        update_local, draw_local, local_density, shared_density, own, plan.learned, noise, plan.knee
    )
    log_shared, variance, step = chain.log_shared, chain.variance, chain.step
    columns, target, _, _ = data
    local, shrunk = chain.local.copy(), chain.shrunk.copy()
    lengths, rescale = kernels.squared_lengths(columns), plan.rates.rescale
    for row in range(len(visited)):
        age = chain.age + row
        if age % plan.period == 0:
            here = moves.point(model, data, local, log_shared)
            normals = _normals(data, plan, here, shrunk, variance, rng)
            if plan.visits:
                switches.switch_effects(
                    model, columns, here.given, local, log_shared, plan.visits, rng
                )
                here = moves.point(model, data, local, log_shared)
            here, step = moves.move_scales(model, data, plan, here, step, tune, age, rng)
            local, log_shared = here.local, here.log_shared
            variance = _draw_variance(noise, here, rng)
            shrunk = _coefficients(data, here, variance, normals)

        visited[row, 0] = np.exp(log_shared)
        for j in range(len(local)):
            visited[row, 1 + j] = local[j]

        passes.draw_all_local(model, local, shrunk, variance * np.exp(log_shared), rng)
        if log_shared > plan.knee.ceiling:
            continue
        residual = kernels.residual(columns, target, shrunk)
        fitted = passes.Fitted(columns, target, lengths, local, shrunk, residual)
        log_shared, variance = passes.draw_shared(model, fitted, log_shared, variance, rescale, rng)
        for _ in range(plan.passes):
            passes.draw_each_coefficient(model, fitted, log_shared, variance, rng)
            log_shared, variance = passes.draw_shared(
                model, fitted, log_shared, variance, rescale, rng
            )
    return Chain(local, log_shared, shrunk, variance, step, chain.age + len(visited))
