"""Monte Carlo errors from the means of long stretches of each chain.

Unlike autocorrelations, these means can be added across rows that used different sweeps.
"""

import numpy as np

from linzoo.analytic.numerics.arrays import Array

BATCHES_PER_CHAIN = 8


def batch_means(values: Array, chains: int) -> Array:
    """Means over stretches of each chain. The last axis runs over draws, and within them chains."""
    by_chain = values.reshape(len(values), -1, chains)
    edges = np.linspace(0, by_chain.shape[1], BATCHES_PER_CHAIN + 1).astype(np.intp)
    means = np.add.reduceat(by_chain, edges[:-1], axis=1) / np.diff(edges)[:, None]
    return np.asarray(means.reshape(len(values), -1))


def batch_error(means: Array) -> Array:
    """The standard error of the overall mean."""
    return np.asarray(means.std(axis=-1, ddof=1) / means.shape[-1] ** 0.5)
