"""What a run can afford. Costs come from sizes, never from a clock, so that a seed repeats.

They are in seconds of one core of the machine in docs/performance.md.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.solvers.gibbs.scale_mixture import ScaleMixture

# A multiplication in a product of matrices, a visit to one entry, and a coefficient's own draws.
PRODUCT, ENTRY, COEFFICIENT = 4e-11, 3e-10, 1e-7
# Besides its multiplications, a factorisation costs about so many visits to each entry.
FACTORISING_VISITS = 10
# What any sweep costs besides.
OVERHEAD = 1e-5
# A default run that never converges: with what follows, about a minute on two cores.
DEFAULT_RUN = 80.0
LOWEST_CAP, HIGHEST_CAP = 100, 4_000_000
# Finding the modes may take so long, and weighing them so long.
FINDING, WEIGHING = 8.0, 4.0
# Between two looks at Ctrl-C and the bar.
BURST = 0.05

# Passes take this share of the time that a component does. Only heavy tails need many.
HEAVY_PASSES, LIGHT_PASSES = 0.5, 0.125
MOST_PASSES = 32
# Where passes mix well by themselves, one sweep in so many factorises.
LONG_PERIOD = 4
# Long steps get out of a flat tail, which wide data have. Crossings go over their `knee`.
TALL_LONG_STEPS, WIDE_LONG_STEPS = 1 / 32, 1.0
HEAVY_CROSSINGS, LIGHT_CROSSINGS = 6.0, 2.0
# Wide data mix more slowly. Each stage is so much longer, and a long run is thinned as much.
WIDE_FACTOR, LONG_RUN = 4, 4000


def is_tall(problem: Problem) -> bool:
    """Whether the matrix to factorise has a row for each coefficient, or one for each row."""
    return len(problem.design) >= problem.shrunk or problem.spectrum.rank == 0


@dataclass(frozen=True)
class Budget:
    """How many of each move a sweep makes, and what that costs.

    Attributes:
        period: one sweep in so many factorises.
        passes: how often a sweep draws each coefficient in turn.
        visits: how many coefficients it looks at for a switch on or off.
        long_steps, crossings: how many of these moves of the shared scale it tries, on average.
        slowness: how many times longer each stage of the run is.
        sweep, component: the cost of a sweep, and of making it a component of the posterior.
    """

    period: int
    passes: int
    visits: int
    long_steps: float
    crossings: float
    slowness: int
    sweep: float
    component: float

    @classmethod
    def of(cls, problem: Problem, prior: ScaleMixture) -> Self:
        size, rank, heavy = problem.shrunk, problem.spectrum.rank, prior.local_tail < np.inf
        one_pass = (size + 1) * COEFFICIENT + size * rank * ENTRY
        share = HEAVY_PASSES if heavy else LIGHT_PASSES
        if is_tall(problem):
            component = 3 * _factorising(size)
            passes = min(int(share * component / one_pass), MOST_PASSES)
            period = LONG_PERIOD if _inflation(problem) < passes else 1
            sweep = OVERHEAD + 1.5 * _factorising(size) / period + (1 + passes) * one_pass
            return cls(period, passes, 0, TALL_LONG_STEPS, 0.0, 1, sweep, component)

        forming = rank * size * (rank / 2 * PRODUCT + 3 * ENTRY)
        component = 4 * forming + 2 * _factorising(rank)
        passes = min(int(share * component / one_pass), MOST_PASSES)
        crossings = HEAVY_CROSSINGS if heavy else LIGHT_CROSSINGS
        sweep = OVERHEAD + forming + (2 + WIDE_LONG_STEPS + crossings) * _factorising(rank)
        sweep += (2 + passes) * one_pass
        visits = 0
        if heavy:
            # They take as long as a component. One round of them tries about a switch for each row.
            one_round = size * (COEFFICIENT / 4 + rank * ENTRY) + rank * _switching(rank)
            visits = int(size * component / one_round)
            sweep += component + forming + 3 * _factorising(rank)
        return cls(1, passes, visits, WIDE_LONG_STEPS, crossings, WIDE_FACTOR, sweep, component)

    @property
    def default_cap(self) -> int:
        """Sweeps, over all chains."""
        cap = DEFAULT_RUN / (self.sweep + self.component / self.slowness)
        if cap < LONG_RUN:
            cap = DEFAULT_RUN / (self.sweep + self.component)
        return int(np.clip(cap, LOWEST_CAP, HIGHEST_CAP))

    def thinning(self, sweeps: int) -> int:
        """One sweep in so many is kept, from a run of this length."""
        return self.slowness if sweeps >= LONG_RUN else 1

    @property
    def warm_up(self) -> int:
        """The most sweeps that may go on finding the modes, over all chains."""
        return max(int(FINDING / self.sweep), LOWEST_CAP)

    @property
    def leaps(self) -> int:
        """The most components that may go on weighing the modes."""
        return int(WEIGHING / (OVERHEAD + self.component))

    @property
    def burst(self) -> int:
        return int(BURST / self.sweep)


def _inflation(problem: Problem) -> float:
    """The largest variance inflation factor: about how many passes that coefficient needs."""
    spectrum = problem.spectrum
    if spectrum.rank < problem.shrunk:
        return np.inf
    squares, values = spectrum.vectors**2, spectrum.values
    return float(np.max((values**2 @ squares) * (values**-2.0 @ squares), initial=1.0))


def _switching(rank: int) -> float:
    return 3 * COEFFICIENT + rank**2 * ENTRY / 2


def _factorising(side: int) -> float:
    return side**3 / 6 * PRODUCT + FACTORISING_VISITS * side**2 * ENTRY
