"""The highest point of a function of one log-scale, which may have several peaks.

SciPy's minimisers compare values alone, which places a peak only to the square root of their
rounding, about 1e-8. Here a parabola finishes the search.
"""

from collections.abc import Callable

import numpy as np

from linzoo.analytic.numerics.arrays import Array

NODES_PER_UNIT, MIN_NODES = 4, 9
# Each zoom splits the step into this many, on both sides of a peak.
ZOOMS, SPLITS = 4, 8


def highest(function: Callable[[Array], Array], low: float, high: float) -> float:
    """The argmax on [low, high]. Every peak on a coarse grid is climbed, then compared."""
    nodes = np.linspace(low, high, int(NODES_PER_UNIT * (high - low)) + MIN_NODES)
    values = np.concatenate([[-np.inf], function(nodes), [-np.inf]])
    is_peak = (values[1:-1] > values[:-2]) & (values[1:-1] >= values[2:])
    peaks, step = nodes[is_peak], nodes[1] - nodes[0]

    offsets = np.linspace(-1, 1, 2 * SPLITS + 1)
    for _ in range(ZOOMS):
        trial = peaks[:, None] + step * offsets
        heights = function(trial.ravel()).reshape(trial.shape)
        peaks = trial[np.arange(len(peaks)), heights.argmax(axis=1)]
        step /= SPLITS
    top = peaks[heights.max(axis=1).argmax()]

    before, middle, after = function(top + step * np.array([-1.0, 0.0, 1.0]))
    bend = 2 * middle - before - after
    shift = np.clip((after - before) / (2 * bend), -1, 1) if bend > 0 else 0.0
    return float(top + step * shift)
