"""One seed gives each random job a stream of its own, so that no two jobs share numbers."""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    """Renumbering one would change the results that a seed gives."""

    DRAWS = 0
    GIBBS_CHAINS = 1
    GIBBS_SIGMA = 2
    GIBBS_EVIDENCE = 3
    NUTS = 4
    BRIDGE = 5
    REFERENCE_DRAWS = 6
    IDENTITY = 7
    PREDICTIVE_CHECKS = 8
    LEAVE_ONE_OUT = 9
    R_SQUARED = 10
    NODES = 11
    STRUCTURE = 12
    EXPLORING = 13
    SUMMARY = 14
    MODES = 15
    GIBBS_TAIL = 16
    SUBSETS = 20
    SUBSET_NODES = 21
    SUBSET_PROBES = 22
    FUNNELS = 30
    MISSED_MASS = 31

    def generator(self, seed: int) -> np.random.Generator:
        return np.random.default_rng([seed, self.value])
