"""How often the automatic twin's survey finds both of two modes: python benchmarks/twin_modes.py

The modes are normal, hold equal mass, and lie at two draws of a N(0, 10²) prior that says nothing
else of them. The wider has an sd of 0.3. A missed mode shows as half of the integral.
"""

import numpy as np
from scipy import stats

from linzoo.analytic.numerics import NoTwinError, Simulation, Terrain, survey

TRIALS, SIZES, RATIOS = 50, (2, 5), (1.0, 0.5, 0.1)
PRIOR_SD, WIDER_SD = 10.0, 0.3


def two_modes(size, ratio, rng):
    centres, sds = rng.normal(0, PRIOR_SD, (2, 1, size)), WIDER_SD * np.array([[[1]], [[ratio]]])

    def evaluate(points):
        each = stats.norm.logpdf(points, centres, sds).sum(axis=2)
        return np.logaddexp(*each) - np.log(2), np.empty((len(points), 0))

    return Terrain(
        evaluate,
        watched=lambda points, _: (points.T, np.zeros(points.T.shape)),
        work=100.0,
        labels=["x"] * size,
        variables=[slice(0, size)],
        start=np.zeros(size),
        scatter=lambda count, rng: rng.normal(0, PRIOR_SD, (count, size)),
        images=lambda _: np.empty((0, size)),
    )


def outcome(size, ratio, seed):
    terrain = two_modes(size, ratio, np.random.default_rng(seed))
    try:
        nodes = survey(terrain, Simulation(seed, progress=False)).nodes
    except NoTwinError:
        return "refused"
    return "found" if abs(nodes.log_integral) < 0.1 else "missed"


if __name__ == "__main__":
    for size in SIZES:
        for ratio in RATIOS:
            outcomes = [outcome(size, ratio, seed) for seed in range(TRIALS)]
            counts = ", ".join(f"{outcomes.count(each)} {each}" for each in sorted(set(outcomes)))
            print(f"{size} dimensions, widths 1 to {ratio}: {counts}")
