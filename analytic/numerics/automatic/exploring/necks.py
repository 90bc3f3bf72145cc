"""Points down the neck of a funnel, which is too thin for any lump to stumble on.

A funnel shows as a coordinate along which the others draw together. That coordinate is held at
stations ever further out, and at each the others are drawn from Laplace's approximation.
"""

import numpy as np

from linzoo.analytic.numerics.arrays import LOG_2PI, Array, row_squares
from linzoo.analytic.numerics.automatic.exploring.ascent import End, ascend, points_per_step
from linzoo.analytic.numerics.automatic.exploring.ground import Ground

# In sds of the coordinate. Each station stands for the stretch to halfway to its neighbours.
STATIONS = np.array([2, 3, 4.5, 6.5, 9, 12, 16, 22, 30])
# A coordinate is walked if the others' volume changes by so many nats for each of its sds.
NARROWING = 0.05
# A station's points spread over this share of its stretch. No lump could be fitted to a plane.
BLUR = 0.1
# Past the first, walks may take this long and about so many points, at so many steps a station.
WALK_SECONDS, WALK_POINTS, USUAL_STEPS, MOST_STEPS = 0.1, 2500, 4, 10


def down_necks(
    ground: Ground, points: Array, weights: Array, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Given weighted nodes: about so many points, and the log of the volume each stands for."""
    size, centre = ground.size, weights @ points
    root = np.linalg.qr(np.sqrt(weights)[:, None] * (points - centre), mode="r").T
    sds = np.sqrt(row_squares(root))
    scores = (points - centre) / sds
    others = row_squares(np.linalg.solve(root, (points - centre).T).T)[:, None] - scores**2
    widening = weights @ (others * scores) / 2

    cost = len(STATIONS) * USUAL_STEPS * points_per_step(size - 1)
    walks = ground.budget(WALK_SECONDS, cost, max(WALK_POINTS, cost)) // cost
    axes = [j for j in np.argsort(-np.abs(widening))[:walks] if abs(widening[j]) > NARROWING]
    if not axes:
        return np.empty((0, size)), np.empty(0)
    starts, roots = [], []
    for j in axes:
        # The first column moves coordinate j by one sd. The others leave it where it is.
        turned = root @ np.linalg.qr(root[j, :, None], mode="complete")[0]
        turned[j, 1:] = 0
        step = -np.sign(widening[j] * turned[j, 0]) * turned[:, 0]
        starts.append(centre + STATIONS[:, None] * step)
        roots += [turned[:, 1:]] * len(STATIONS)
    climbs = ascend(ground, np.vstack(starts), np.array(roots), [], MOST_STEPS)

    each, drawn, log_volumes = -(-count // len(STATIONS)), [np.empty((0, size))], [np.empty(0)]
    stretches = np.outer(sds[axes], np.gradient(STATIONS)).ravel()
    for climb, j, stretch in zip(climbs, np.repeat(axes, len(STATIONS)), stretches, strict=True):
        if climb.end is End.TOP:
            normals = rng.standard_normal((each, size - 1))
            log_cell = np.linalg.slogdet(np.delete(climb.root, j, 0))[1] + np.log(stretch / each)
            offsets = normals @ climb.root.T
            offsets[:, j] += BLUR * stretch * rng.uniform(-0.5, 0.5, each)
            drawn.append(climb.point + offsets)
            log_volumes.append(log_cell + (row_squares(normals) + (size - 1) * LOG_2PI) / 2)
    return np.vstack(drawn), np.concatenate(log_volumes)
