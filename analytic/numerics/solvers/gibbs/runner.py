"""Run Gibbs chains until they are accurate enough."""

from collections.abc import Callable

import numpy as np

from linzoo.analytic.numerics.errors import ConvergenceWarning, warn
from linzoo.analytic.numerics.parallel import serial_blas
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.solvers.gibbs.chains import Chains, Shortfall
from linzoo.analytic.numerics.solvers.gibbs.components import Scaled
from linzoo.analytic.numerics.solvers.gibbs.sampler import CHAINS, Sampler

# Each kept number also costs a mean and a variance, so this is about 300 MB.
MAX_KEPT_NUMBERS = 14_000_000
FEWEST_KEPT = 4000
# Every result costs time in proportion to the kept sweeps, so a light mode gets at most this many.
MOST_KEPT_FOR_A_MODE = 500_000
# Each round aims a little past what seems needed, within these multiples of the last.
MARGIN, LEAST_GROWTH, MOST_GROWTH = 1.2, 1.3, 6.0


def sample[T](
    sampler: Sampler,
    simulation: Simulation,
    assess: Callable[[Chains, Scaled], tuple[T, Shortfall]],
) -> T:
    """Lengthen the chains until `assess` is content with what it builds, or the cap is reached."""
    size, budget = sampler.problem.shrunk, sampler.budget
    # From here on, sweeps are counted for each chain.
    cap = int(simulation.max_sweeps or budget.default_cap) // CHAINS
    wanted = min(simulation.min_sweeps // CHAINS * budget.slowness, cap)
    thin = budget.thinning(CHAINS * wanted)
    # Keep about as many sweeps as an error at the tolerance needs, thinning to fit.
    room = _room(2 / simulation.tolerance**2, size)
    kept = sampler.components(np.empty((0, CHAINS, size), np.float32), np.empty((0, CHAINS)))
    # Idle BLAS threads spin, and would take a core from the chains.
    with serial_blas():
        sampler.warm_up(cap)
        while True:
            while wanted > room * thin:
                every_other = np.arange(len(kept)).reshape(-1, CHAINS)[1::2]
                kept, thin = kept.take(every_other.ravel()), 2 * thin
            more = wanted // thin - len(kept) // CHAINS
            kept = kept.followed_by(sampler.components(*sampler.advance(more, thin)))
            shape = len(kept) // CHAINS, CHAINS
            log_local = kept.log_local.reshape(*shape, size)
            log_shared = kept.log_shared.reshape(shape)
            result, shortfall = assess(Chains(log_local, log_shared, CHAINS * wanted), kept)
            if shortfall.factor <= 1:
                return result
            if wanted >= cap:
                break
            del result, log_local
            room = max(room, _room(min(shortfall.kept, MOST_KEPT_FOR_A_MODE), size))
            wanted = min(_longer(wanted, shortfall.factor, room * thin), cap)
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
