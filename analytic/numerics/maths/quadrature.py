"""Integrals over one log-scale t, by the trapezoid rule.

On a smooth integrand that decays at both ends, the rule's error squares each time the step is
halved. So a rule that agrees to 1e-5 with its own even nodes is good to about 1e-10.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.errors import NoPosteriorError

type LogDensity = Callable[[Array], Array]

# Nodes this many nats below the peak carry under 1e-11 of the mass.
DEPTH = 26.0
AGREEMENT = 1e-5
# A slower tail would need nodes beyond the range of floating point.
SLOWEST_RATE = 0.05
MAX_NODES = 200_000


@dataclass(frozen=True, eq=False)
class Grid:
    """Evenly spaced nodes that cover a density, with the rates at which its tails decay."""

    log_density: LogDensity
    nodes: Array
    weights: Array
    log_integral: float
    left_rate: float
    right_rate: float

    def has_moment(self, power: float) -> bool:
        """Whether E[exp(power · t)] is finite."""
        return -self.left_rate + SLOWEST_RATE < power < self.right_rate - SLOWEST_RATE


def integrate(
    log_density: LogDensity,
    knees: tuple[float, float],
    max_step: float = 0.5,
    powers: Sequence[float] = (),
    factors: Sequence[LogDensity] = (),
    deepest: float = DEPTH,
) -> Grid:
    """Integrate exp(log_density) over the real line.

    `knees` bounds where the log density bends; far outside them it is linear, or steeper. The
    whole range is scanned, since there may be several modes. The nodes also cover the integrand
    of E[exp(power · t)] for each of `powers` for which that exists, and of E[exp(f(t))] for each f
    of `factors`, which must be bounded above. They stop `deepest` nats below each peak.
    """
    reach = 64.0
    nodes, values = _scan(log_density, knees, reach)
    left, right = round(float(values[1] - values[0]), 6), round(float(values[-2] - values[-1]), 6)
    if not min(left, right) > SLOWEST_RATE:
        raise NoPosteriorError(
            "There is no posterior, or its tails are too heavy to integrate. Raise a0 and b0."
        )
    tilts = [0.0, *(p for p in powers if p and -left + SLOWEST_RATE < p < right - SLOWEST_RATE)]
    needed = (deepest + 4) / min(left + min(tilts), right - max(tilts))
    if needed > reach:
        nodes, values = _scan(log_density, knees, needed)

    slopes, step = np.array(tilts)[:, None], 1.0
    while len(nodes) <= MAX_NODES:
        tilted = values + np.vstack([slopes * nodes, *(factor(nodes) for factor in factors)])
        depth = tilted.max(axis=1, keepdims=True) - tilted[:, 1:-1]
        rises = tilted[:, 1:] - tilted[:, :-1]
        # A peak may hide between nodes, by less than the bend at the nearest one.
        bend = (rises[:, :-1] - rises[:, 1:]) * ((rises[:, :-1] >= 0) & (rises[:, 1:] <= 0))
        matters = depth < deepest + bend
        kept = matters.any(axis=0).nonzero()[0]
        window = slice(kept[0], kept[-1] + 3)
        nodes, values = nodes[window], values[window]
        finer = min(max_step, 0.5 * step / max(float((bend * matters).max()), 1e-12) ** 0.5)
        if step <= min(1.3 * finer, max_step):
            peak = values.max()
            weights = np.exp(values - peak)
            total = weights.sum()
            if abs(2 * weights[::2].sum() / total - 1) < AGREEMENT:
                log_integral = float(peak + np.log(total * step))
                return Grid(log_density, nodes, weights / total, log_integral, left, right)
            finer = step / 2
        step = max(finer, step / 32)
        nodes = nodes[0] + step * np.arange(int((nodes[-1] - nodes[0]) / step) + 2)
        values = log_density(nodes)
    raise ValueError("Quadrature did not converge: rounding error swamps the log density.")


def _scan(log_density: LogDensity, knees: tuple[float, float], reach: float) -> tuple[Array, Array]:
    nodes = np.arange(max(knees[0] - reach, -650), min(knees[1] + reach, 650))
    with np.errstate(over="ignore"):
        values = log_density(nodes)
    if not values.min() > -1e300:
        # An overflow is a very steep tail, and must still slope outwards.
        values = np.maximum(values, -1e300 * (1 + np.abs(nodes) / 1e3))
    return nodes, values
