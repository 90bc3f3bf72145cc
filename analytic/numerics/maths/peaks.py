"""The highest point of a function of one log-scale, which may have several peaks."""

from collections.abc import Callable

import numpy as np

from linzoo.analytic.numerics.arrays import Array


def highest(function: Callable[[Array], Array], low: float, high: float) -> float:
    """The argmax on [low, high]. Every peak on a coarse grid is climbed, then compared."""
    nodes = np.linspace(low, high, int(4 * (high - low)) + 9)
    values = np.concatenate([[-np.inf], function(nodes), [-np.inf]])
    peaks = np.flatnonzero((values[1:-1] > values[:-2]) & (values[1:-1] >= values[2:]))
    best, step = nodes[peaks], nodes[1] - nodes[0]
    offsets = np.linspace(-1, 1, 17)
    # Values alone place a peak to the square root of their rounding, so a parabola finishes.
    for _ in range(4):
        trial = best[:, None] + step * offsets
        heights = function(trial.ravel()).reshape(trial.shape)
        best, step = trial[np.arange(len(best)), heights.argmax(axis=1)], step / 8
    top = best[heights.max(axis=1).argmax()]
    before, middle, after = function(top + step * np.array([-1.0, 0.0, 1.0]))
    bend = 2 * middle - before - after
    shift = np.clip((after - before) / (2 * bend), -1, 1) if bend > 0 else 0.0
    return float(top + step * shift)
