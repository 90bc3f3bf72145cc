"""Run Gibbs chains until they are accurate enough."""

from collections.abc import Callable

import numpy as np

from linzoo.analytic.numerics.errors import ConvergenceWarning, warn
from linzoo.analytic.numerics.parallel import serial_blas
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.solvers.gibbs.chains import Chains, Shortfall
from linzoo.analytic.numerics.solvers.gibbs.sampler import CHAINS, Sampler

# Each kept number also costs a mean and a variance, so this is about 300 MB.
MAX_KEPT_NUMBERS = 14_000_000
FEWEST_KEPT = 4000
# Every result costs time in proportion to the kept sweeps, so a light mode gets at most this many.
MOST_KEPT_FOR_A_MODE = 500_000
# Multiplications in a default run that never converges: about a minute's worth.
DEFAULT_WORK = 3e12
LOWEST_CAP, HIGHEST_CAP = 8000, 4_000_000
# Each round aims a little past what seems needed, within these multiples of the last.
MARGIN, LEAST_GROWTH, MOST_GROWTH = 1.2, 1.3, 6.0


def sample[T](
    sampler: Sampler, simulation: Simulation, assess: Callable[[Chains], tuple[T, Shortfall]]
) -> T:
    """Lengthen the chains until `assess` is content with what it builds, or the cap is reached."""
    size = sampler.problem.shrunk
    default_cap = np.clip(DEFAULT_WORK / sampler.work, LOWEST_CAP, HIGHEST_CAP)
    # From here on, sweeps are counted for each chain.
    cap = int(simulation.max_sweeps or default_cap) // CHAINS
    wanted, thin = min(simulation.min_sweeps // CHAINS * sampler.slowness, cap), 1
    # Keep about as many sweeps as an error at the tolerance needs, thinning to fit.
    room = _room(2 / simulation.tolerance**2, size)
    log_local, log_shared = np.empty((0, CHAINS, size), np.float32), np.empty((0, CHAINS))
    # Idle BLAS threads spin, and would take a core from the chains.
    with serial_blas():
        sampler.warm_up(cap)
        while True:
            while wanted > room * thin:
                log_local, log_shared, thin = log_local[1::2], log_shared[1::2], 2 * thin
            local, shared = sampler.advance(wanted // thin - len(log_shared), thin)
            log_local, log_shared = np.vstack([log_local, local]), np.vstack([log_shared, shared])
            del local
            result, shortfall = assess(Chains(log_local, log_shared, CHAINS * wanted))
            if shortfall.factor <= 1:
                return result
            if wanted >= cap:
                break
            del result
            room = max(room, _room(min(shortfall.kept, MOST_KEPT_FOR_A_MODE), size))
            wanted = min(_longer(wanted, shortfall.factor, room), cap)
    warn(
        f"The Gibbs sampler stopped at its cap of {CHAINS * cap:,} sweeps: {shortfall.reason}. "
        "Raise max_sweeps, or accept a larger tolerance. Columns that are nearly copies, or "
        "that have very different scales and are not standardised, can be the cause.",
        ConvergenceWarning,
    )
    return result


def _room(kept: float, size: int) -> int:
    """Each chain's share of so many kept sweeps, as far as memory allows."""
    return int(max(min(kept, MAX_KEPT_NUMBERS / max(size, 1)), FEWEST_KEPT)) // CHAINS


def _longer(sweeps: int, factor: float, room: int) -> int:
    sweeps = int(sweeps * np.clip(MARGIN * factor, LEAST_GROWTH, MOST_GROWTH))
    if sweeps <= room:
        return sweeps
    # Thinning halves the draws, so go on until they fill the room again.
    return int(room * 2 ** np.ceil(np.log2(sweeps / room)))
