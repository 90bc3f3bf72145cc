"""Integrating out, one dimension at a time, what only one side of a comparison has."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import special

from linzoo.analytic.numerics import Array, Draws, Indices, Parameter, Posterior, Role
from linzoo.checking.variables import SCALES, Layout

# Logs, and a bound on the error of each.
type Logs = tuple[Array, Array]
# Gives the log of integrand number which[i] at x[i].
type Integrand = Callable[[Indices, Array], Logs]

# The search for the mass starts this far to each side, and moves or narrows this many times.
REACH, SEARCH_NODES, SEARCHES = 16.0, 17, 12
# Where the log integrand is this far below its peak, it holds less than TRUNCATION of the mass.
DEPTH, TRUNCATION = 20.0, 1e-7
# The rule is refined until leaving out every other node changes the log by less than SETTLED.
NODES, SETTLED = (49, 97, 193), 1e-3
# The error of an integral whose mass was never enclosed. Finite, so that a zero weight cancels it.
UNBOUNDED = 100.0
# Each hidden hyperparameter makes the twin's integral about a hundred times as slow.
MAX_HIDDEN = 2


@np.errstate(all="ignore")
def log_integrals(integrand: Integrand, centres: Array) -> Logs:
    """Integrals over the real line by the trapezoid rule, each with its mass near its centre."""
    low, high, enclosed = _enclose(integrand, centres)
    logs, errors = np.full(len(centres), -np.inf), np.where(enclosed, 0.0, UNBOUNDED)
    which = np.flatnonzero(enclosed)
    for count in NODES:
        if not len(which):
            break
        heights, inner = _on_grid(integrand, which, low[which], high[which], count)
        total = special.logsumexp(heights, axis=1)
        weights = np.nan_to_num(np.exp(heights - total[:, None]))
        change = np.abs(2 * weights[:, ::2].sum(axis=1) - weights.sum(axis=1))
        logs[which] = total + np.log((high - low)[which] / (count - 1))
        errors[which] = change + np.vecdot(weights, inner) + TRUNCATION
        which = which[change > SETTLED]
    return logs, errors


def _enclose(integrand: Integrand, centres: Array) -> tuple[Array, Array, Array]:
    """The ends of an interval that fits each integrand's mass, and whether one was found."""
    low, high, which = centres - REACH, centres + REACH, np.arange(len(centres))
    for _ in range(SEARCHES):
        heights, _ = _on_grid(integrand, which, low[which], high[which], SEARCH_NODES)
        held = heights > heights.max(axis=1, keepdims=True) - DEPTH
        empty, width = ~held.any(axis=1), (high - low)[which]
        before, after = held.argmax(axis=1), held[:, ::-1].argmax(axis=1)
        step = width / (SEARCH_NODES - 1)
        low[which] += np.where(held[:, 0], -width / 2, (before - 1) * step)
        high[which] -= np.where(held[:, -1], -width / 2, (after - 1) * step)
        fits = ~held[:, 0] & ~held[:, -1] & (held.sum(axis=1) >= SEARCH_NODES // 4)
        which = which[~(fits | empty)]
        if not len(which):
            break
    return low, high, np.isin(np.arange(len(centres)), which, invert=True)


def _on_grid(integrand: Integrand, which: Indices, low: Array, high: Array, count: int) -> Logs:
    nodes = np.linspace(low, high, count, axis=1)
    heights, errors = integrand(np.repeat(which, count), nodes.ravel())
    heights = np.where(np.isnan(heights), -np.inf, heights)
    return heights.reshape(nodes.shape), errors.reshape(nodes.shape)


def can_integrate(layout: Layout) -> bool:
    """Whether few enough hyperparameters are hidden for `twin_log_density`."""
    return sum(len(each.labels) for each in layout.hidden(Role.HYPERPARAMETER)) <= MAX_HIDDEN


def with_medians(layout: Layout, coordinates: Array) -> dict[str, Array]:
    """The draws at these coordinates, with each hidden hyperparameter at its median."""
    draws = layout.draws_at(coordinates)
    for each in layout.hidden(Role.HYPERPARAMETER):
        medians = [each.marginal(k).median() for k in range(len(each.labels))]
        values = np.tile(medians, (len(coordinates), 1))
        draws[each.name] = values if each.dims else values[:, 0]
    return draws


def twin_log_density(posterior: Posterior, layout: Layout, coordinates: Array) -> Logs:
    """The twin's log posterior plus its log normaliser, per unit of the layout's coordinates."""
    hidden = [(p, k) for p in layout.hidden(Role.HYPERPARAMETER) for k in range(len(p.labels))]
    logs, errors = _integrated(posterior, with_medians(layout, coordinates), hidden)
    return logs + layout.log_jacobian(coordinates), errors


def _integrated(
    posterior: Posterior, draws: Draws, hidden: Sequence[tuple[Parameter, int]]
) -> Logs:
    """Each hidden value is a parameter and a position in it. Its draws say where to look."""
    if not hidden:
        logs = posterior.log_joint(draws)
        return logs, np.zeros(len(logs))
    (parameter, position), *rest = hidden
    scale = SCALES[parameter.support]
    column: Any = (slice(None), position) if parameter.dims else slice(None)

    def integrand(which: Indices, x: Array) -> Logs:
        given = {name: values[which] for name, values in draws.items()}
        given[parameter.name][column] = scale.value(x)
        logs, errors = _integrated(posterior, given, rest)
        return logs + scale.log_slope(x), errors

    return log_integrals(integrand, scale.coordinate(draws[parameter.name][column]))
