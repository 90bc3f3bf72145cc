"""Metropolis moves of the scales, with γ and σ integrated out. Each factorises a matrix."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.compiling import inner_loop, subroutine
from linzoo.analytic.numerics.solvers.gibbs.loops import kernels, passes
from linzoo.analytic.numerics.solvers.gibbs.loops.passes import accept
from linzoo.analytic.numerics.solvers.gibbs.loops.plan import Model, Plan

# The share of proposals that a one-dimensional random walk does best to accept.
TARGET_ACCEPTANCE = 0.44
# A step of log shared that gets out of a flat tail, or across to another mode.
LONG_STEP = 8.0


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
    height = passes.log_fit(model.noise, log_shared, given.misfit)
    if model.learned:
        height += model.shared_density(log_shared, model.parameters)
    return Point(local, log_shared, cross, given, height - given.log_det / 2)


@subroutine
def point(model: Model, data: kernels.Data, local: Array, log_shared: float) -> Point:
    return _point(model, data, local, log_shared, kernels.cross_product(data, local))


@subroutine
def _try_shared(
    model: Model, data: kernels.Data, here: Point, log_shared: float, rng: Generator
) -> Point:
    there = _point(model, data, here.local, log_shared, here.cross)
    return there if accept(there.log_density - here.log_density, rng) else here


@inner_loop
def _count(rate: float, rng: Generator) -> int:
    """A whole number whose mean is `rate`."""
    return int(rate + rng.random())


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
def move_scales(
    model: Model,
    data: kernels.Data,
    plan: Plan,
    here: Point,
    step: float,
    tune: bool,
    age: int,
    rng: Generator,
) -> tuple[Point, float]:
    """Gives where the moves end, and the next step."""
    rates, knee = plan.rates, plan.knee
    if rng.random() < rates.swap:
        there = point(model, data, _swap(plan.near_copies, here.local, rng), here.log_shared)
        if accept(there.log_density - here.log_density, rng):
            here = there
    if rng.random() < rates.leap:
        local, log_shared, gain = _leap(model, plan, here.local, here.log_shared, rng)
        there = point(model, data, local, log_shared)
        if accept(gain + there.log_density - here.log_density, rng):
            here = there
    for _ in range(_count(rates.walk, rng)):
        log_shared = here.log_shared + step * rng.standard_normal()
        here = _try_shared(model, data, here, log_shared, rng)
        if tune:
            step = _tuned(step, here.log_shared == log_shared, age // plan.period)
    for _ in range(_count(rates.long_step, rng)):
        log_shared = here.log_shared + LONG_STEP * rng.standard_normal()
        here = _try_shared(model, data, here, log_shared, rng)
    # A crossing is uniform on this range, and so symmetric only from inside it.
    if knee.lowest < here.log_shared < knee.highest:
        for _ in range(_count(rates.crossing, rng)):
            log_shared = knee.lowest + (knee.highest - knee.lowest) * rng.random()
            here = _try_shared(model, data, here, log_shared, rng)
    return here, step
