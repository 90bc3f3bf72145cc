"""Whether Markov chains have mixed, by the rank-based diagnostics of Vehtari and others (2021).

Arrays are (chain, draw, value), and each function gives one number per value. Ranks make them
work under heavy tails, and folding about the median shows chains that differ only in width.
"""

from typing import Any

import numpy as np

from linzoo.analytic.numerics import Array

# ArviZ needs this many draws in each chain.
MIN_CHAIN_LENGTH = 4


def r_hat(chains: Array) -> Array:
    """1 when the chains agree in place and width, or the value never moves. NaN if too short."""
    count, length, size = chains.shape
    if count == 1:
        # ArviZ asks for two chains, so a lone one is compared with its own second half.
        half = length // 2
        chains = chains[0, : 2 * half].reshape(2, half, size)
    if chains.shape[1] < MIN_CHAIN_LENGTH:
        return np.full(size, np.nan)
    result, moves = np.ones(size), np.ptp(chains, axis=(0, 1)) != 0
    with np.errstate(divide="ignore", invalid="ignore"):
        result[moves] = _arviz().rhat(chains[..., moves], chain_axis=0, draw_axis=1)
    return result


def bulk_size(chains: Array) -> Array:
    """How many independent draws would place the centre as well."""
    return np.asarray(_arviz().ess(chains, chain_axis=0, draw_axis=1, method="bulk"))


def _arviz() -> Any:
    """Imported on first use, because it takes about a second."""
    from arviz_stats.base.array import array_stats

    return array_stats
