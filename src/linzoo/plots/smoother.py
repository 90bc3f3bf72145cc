"""A smooth curve through a scatter plot."""

import numpy as np

from linzoo.analytic.numerics import Array

PLACES = 40
# Each place on the curve rests on this share of the points, within the limits below.
SHARE, FEWEST, MOST = 0.6, 9, 20_000
# The furthest of those points keeps a little weight.
REACH = 1.1


def smooth(x: Array, y: Array) -> tuple[Array, Array]:
    """Local lines with tricube weights, as in loess, at evenly spaced ranks of x."""
    order = np.argsort(x)
    x, y = x[order], y[order]
    count = min(int(np.clip(SHARE * len(x), FEWEST, MOST)), len(x))
    places = np.unique(x[np.linspace(0, len(x) - 1, PLACES).round().astype(int)])
    return places, np.array([_height(x - place, y, count) for place in places])


def _height(offsets: Array, y: Array, count: int) -> float:
    distances = np.abs(offsets)
    radius = REACH * np.partition(distances, count - 1)[count - 1]
    near = distances <= radius
    if radius == 0:
        return float(y[near].mean())
    offsets = offsets[near] / radius
    roots = (1 - np.abs(offsets) ** 3) ** 1.5
    line = np.linalg.lstsq(np.column_stack([roots, roots * offsets]), roots * y[near])[0]
    # At an isolated point, the line through its neighbours could leave the plot.
    return float(np.clip(line[0], y[near].min(), y[near].max()))
