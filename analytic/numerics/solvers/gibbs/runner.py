"""Run Gibbs chains until they are accurate enough."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from linzoo.analytic.numerics.arrays import Array, row_squares
from linzoo.analytic.numerics.errors import ConvergenceWarning, warn
from linzoo.analytic.numerics.parallel import blocks, serial_blas, thread_map
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.solvers.gibbs import kernels
from linzoo.analytic.numerics.solvers.gibbs.chains import Chains
from linzoo.analytic.numerics.solvers.gibbs.components import kernel_data
from linzoo.analytic.numerics.solvers.gibbs.scale_mixture import ScaleMixture
from linzoo.analytic.numerics.streams import Stream

CHAINS = 4
WARMUP = 300
NEAR_COPY = 0.95
# Each kept number also costs a mean and a variance, so this is about 300 MB.
MAX_KEPT_NUMBERS = 14_000_000
# Multiplications in a default run that never converges: about a minute's worth.
DEFAULT_WORK = 3e12


@dataclass(frozen=True)
class Shortfall:
    """How many times more draws a result needs, and what is wrong with it if that exceeds one."""

    factor: float
    reason: str


def sample[T](
    problem: Problem,
    noise: NoisePrior,
    prior: ScaleMixture,
    simulation: Simulation,
    assess: Callable[[Chains], tuple[T, Shortfall]],
) -> T:
    """Lengthen the chains until `assess` is content with what it builds, or the cap is reached."""
    runner = _Runner(problem, noise, prior, simulation)
    size = max(problem.shrunk, 1)
    room = max(int(min(MAX_KEPT_NUMBERS / size, 2 / simulation.tolerance**2)) // CHAINS, 1000)
    cap = (simulation.max_sweeps or int(np.clip(DEFAULT_WORK / runner.work, 8000, 4e6))) // CHAINS
    wanted, thin = min(simulation.min_sweeps // CHAINS * (1 if runner.tall else 4), cap), 1
    log_local, log_shared = np.empty((0, CHAINS, problem.shrunk), np.float32), np.empty((0, CHAINS))
    # Idle BLAS threads spin, and would take a core from the chains.
    with runner.bar, serial_blas():
        runner.advance(1, min(WARMUP * (1 if runner.tall else 4), cap), adapt=True)
        while True:
            # Keep about as many sweeps as an error at the tolerance needs, thinning to fit.
            while wanted > room * thin:
                log_local, log_shared, thin = log_local[1::2], log_shared[1::2], 2 * thin
            local, shared = runner.advance(wanted // thin - len(log_shared), thin)
            log_local, log_shared = np.vstack([log_local, local]), np.vstack([log_shared, shared])
            del local
            result, shortfall = assess(Chains(log_local, log_shared, CHAINS * wanted))
            if shortfall.factor <= 1:
                return result
            if wanted >= cap:
                break
            del result
            wanted = min(int(wanted * np.clip(1.2 * shortfall.factor, 1.3, 6)), cap)
            # Thinning by two must not leave fewer draws than before.
            wanted = (
                min(room * 2 ** int(np.ceil(np.log2(wanted / room))), cap)
                if wanted > room
                else wanted
            )
    warn(
        f"The Gibbs sampler stopped at its cap of {CHAINS * cap:,} sweeps: {shortfall.reason}. "
        "Raise max_sweeps, or accept a larger tolerance. If the columns are not standardised, "
        "very different scales can be the cause.",
        ConvergenceWarning,
    )
    return result


def _near_copies(design: Array) -> Array:
    """The pairs of columns that are almost parallel."""
    unit = design / np.sqrt(row_squares(design.T) + 1e-300)
    pairs = [np.zeros((0, 2), dtype=np.int64)]
    for block in blocks(unit.shape[1], 500):
        first, second = np.nonzero(np.abs(unit[:, block].T @ unit) > NEAR_COPY)
        pairs.append(np.column_stack([first + block.start, second])[first + block.start < second])
    return np.ascontiguousarray(np.vstack(pairs))


class _Runner:
    def __init__(
        self, problem: Problem, noise: NoisePrior, prior: ScaleMixture, simulation: Simulation
    ) -> None:
        self.prior, self.data = prior, kernel_data(problem)
        spectrum, size = problem.spectrum, problem.shrunk
        self.tall = len(self.data[2]) > 0
        self.work = (size if self.tall else spectrum.rank) ** 2 * size * (1 + self.tall) + 10**5
        shape, floor = noise.shape(problem), noise.b0 + spectrum.residual / 2
        self.noise = np.array([shape, floor, prior.tie])
        # A light-tailed prior shares an effect between near-copies, so it has no modes to swap.
        heavy = prior.local_tail < np.inf
        self.near_copies = _near_copies(self.data[0] if heavy else np.zeros((0, 0)))
        self.generators = Stream.GIBBS_CHAINS.generator(simulation.seed).spawn(CHAINS)
        self.local = [np.exp(rng.standard_normal(size)) for rng in self.generators]
        # The chains start spread from "all is noise" to "all is signal", so that they can disagree.
        total = noise.b0 + problem.total_squares / 2
        signal = np.linspace(0, np.log(total / max(floor, 1e-4 * total * (floor == 0))), CHAINS)
        if prior.fixed is None:
            typical = np.mean(spectrum.values**2) if spectrum.rank else np.exp(-prior.knee)
            starts = signal + np.linspace(-2, np.log1p(shape), CHAINS) - np.log(typical)
        else:
            starts = np.log(prior.fixed) + (signal + np.log(shape / total)) * (prior.tie > 0)
        self.states = [np.array([start, 1.0, 1 / np.sqrt(size + 1)]) for start in starts]
        self.bar = tqdm(
            desc="Gibbs sweeps",
            total=0,
            unit_scale=True,
            leave=False,
            disable=simulation.progress is False,
            delay=0 if simulation.progress else 2,
        )

    def advance(self, keep: int, thin: int, adapt: bool = False) -> tuple[Array, Array]:
        local = np.empty((keep, CHAINS, len(self.local[0])), np.float32)
        shared = np.empty((keep, CHAINS))
        self.bar.total = self.bar.n + CHAINS * keep * thin
        prior = self.prior
        for block in blocks(keep, int(2e10 / (self.work * thin))):

            def run(chain: int, block: slice = block) -> None:
                kernels.sweep(
                    prior.update_local,
                    prior.local_density,
                    prior.shared_density,
                    prior.parameters,
                    self.data,
                    self.noise,
                    self.near_copies,
                    prior.learned,
                    self.local[chain],
                    self.states[chain],
                    thin,
                    adapt,
                    self.generators[chain],
                    local[block, chain],
                    shared[block, chain],
                )

            thread_map(run, range(CHAINS))
            self.bar.update(CHAINS * (block.stop - block.start) * thin)
        if not (np.isfinite(shared).all() and np.isfinite(local).all()):
            raise ValueError(
                "The Gibbs sampler's scales overflowed: a few columns fit the response almost "
                "exactly. Give σ² a proper prior, by setting a0 and b0 above zero."
            )
        return local, shared
