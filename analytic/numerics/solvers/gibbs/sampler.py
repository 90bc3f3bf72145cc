"""Start Gibbs chains far apart, find the modes that they must leap between, and advance them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from linzoo.analytic.numerics.arrays import Array, row_squares
from linzoo.analytic.numerics.parallel import blocks, thread_map, watched
from linzoo.analytic.numerics.problem.noise_prior import CURE, NoisePrior
from linzoo.analytic.numerics.problem.spectrum import Spectrum
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.progress import Bar
from linzoo.analytic.numerics.solvers.gibbs.budget import Budget, is_tall
from linzoo.analytic.numerics.solvers.gibbs.components import Scaled, kernel_data
from linzoo.analytic.numerics.solvers.gibbs.knee import NO_KNEE, find_knee
from linzoo.analytic.numerics.solvers.gibbs.loops import kernels, sweep
from linzoo.analytic.numerics.solvers.gibbs.loops.plan import Chain, Noise, Plan, Rates
from linzoo.analytic.numerics.solvers.gibbs.modes import Modes, Stakes
from linzoo.analytic.numerics.solvers.gibbs.resolution import strengths
from linzoo.analytic.numerics.solvers.gibbs.scale_mixture import ScaleMixture
from linzoo.analytic.numerics.streams import Stream

CHAINS = 4
WARMUP, SETTLING = 300, 80
NEAR_COPY = 0.95
# A direction is weak if its singular value is below this share of the largest.
WEAK = 0.1
# Below this strength, rounding hides it in the Gram matrix.
RESOLVED = 5e-8
MAX_SCOUTS = 4
# A scout's data measure one weak direction this many times more precisely than the real data do.
MAGNIFICATION = 100.0
SWAP_RATE = 0.2
# On tall data the shared scale mixes well without a step in every sweep, which doubles its cost.
TALL_WALK_RATE = 0.25
# Under light tails, rescaling is a quarter of a small sweep and adds little.
LIGHT_RESCALE_RATE = 0.125
# Under light tails, a γ that leans away from the last one cancels part of its error.
LIGHT_LEAN = 0.6
LEAST_LEAP_RATE = 1 / 64
# With a heavier tail than this, the prior itself can draw a variance past the largest number.
OVERFLOWING_TAIL = 0.05
SMALLER_EFFECTS = "Subtract most of their effect from the response, as offset() does in a formula."


@dataclass(eq=False)
class _Walker:
    data: kernels.Data
    chain: Chain
    rng: np.random.Generator


class Sampler:
    def __init__(
        self, problem: Problem, noise: NoisePrior, prior: ScaleMixture, seed: int, bar: Bar
    ) -> None:
        self.problem, self.noise, self.prior, self.bar = problem, noise, prior, bar
        spectrum, size = problem.spectrum, problem.shrunk
        self.tall, self.budget = is_tall(problem), Budget.of(problem, prior)
        self.data = kernel_data(spectrum, self.tall)
        floor = noise.b0 + spectrum.residual / 2
        self.noise_terms = Noise(
            float(noise.shape(problem)), float(floor), float(prior.unscaled_variance)
        )
        heavy, varies = prior.local_tail < np.inf, float(prior.shared_varies)
        # A light-tailed prior shares an effect between near-copies, so it has no modes to swap.
        columns = self.data[0]
        pairs = _near_copies(columns if heavy else columns[:0])
        self.modes = Modes(*np.zeros((2, 0, 1 + size)))
        self.plan = Plan(
            rates=Rates(
                swap=SWAP_RATE if len(pairs) else 0.0,
                leap=0.0,
                walk=varies,
                long_step=varies * self.budget.long_steps,
                crossing=varies * self.budget.crossings,
                rescale=1.0 if heavy else LIGHT_RESCALE_RATE,
            ),
            knee=NO_KNEE if self.tall else find_knee(problem, prior),
            learned=prior.learned,
            lean=LIGHT_LEAN if self.tall and not heavy else 0.0,
            period=self.budget.period,
            passes=self.budget.passes,
            visits=self.budget.visits,
            near_copies=pairs,
            centres=self.modes.centres,
            spreads=self.modes.spreads,
        )
        self.source = Stream.GIBBS_CHAINS.generator(seed)
        self.walkers = [self._start(spectrum, self.data, ratio) for ratio in self._ladder()]

    def find_modes(self, cap: int) -> None:
        """Tune the steps over at most `cap` sweeps a chain, and see where the chains settle."""
        # Only the Laplace prior can be fixed. Given σ its posterior then has one mode, so no
        # direction hides another, and there are several only if shared stands for σ.
        scouts = self._scouts() if self.prior.learned else []
        walkers = self.walkers + scouts
        sweeps = min(WARMUP * self.budget.slowness, self.budget.warm_up // len(walkers), cap)
        log_local, log_shared = self._run(walkers, sweeps, thin=1, tune=True)
        self._require_finite(log_local[:, :CHAINS], log_shared[:, :CHAINS])
        if self.prior.shared_varies and self.problem.shrunk:
            runs = np.dstack([log_shared, log_local])[sweeps // 2 :].transpose(1, 0, 2)
            self.modes = Modes.among([run for run in runs if np.isfinite(run).all()])

    def warm_up(self, cap: int) -> None:
        self.find_modes(cap)
        if self.tall and self.prior.shared_varies:
            self._set_rates(walk=TALL_WALK_RATE)
        if len(self.modes) > 1:
            self._settle(cap)

    def _settle(self, cap: int) -> None:
        """Leap to where the mass is, and from there learn how often leaps are worth trying."""
        centres, spreads = self.modes.centres, self.modes.spreads
        self.plan = self.plan._replace(centres=centres, spreads=spreads)
        self._set_rates(leap=1.0)
        sweeps = min(SETTLING, self.budget.warm_up // CHAINS // 2, cap)
        log_local, log_shared = (each[sweeps // 2 :] for each in self.advance(sweeps, thin=1))
        chosen = np.divmod(self.modes.probes(log_shared.size, self.budget), CHAINS)
        probed = self.components(log_local[chosen], log_shared[chosen])
        stakes = Stakes.of(probed, self.noise, self.prior, self.modes)
        share = np.max(stakes.variances / stakes.seen)
        self._set_rates(leap=float(np.clip(share, LEAST_LEAP_RATE, 1.0)))

    def _set_rates(self, **rates: float) -> None:
        self.plan = self.plan._replace(rates=self.plan.rates._replace(**rates))

    def advance(self, keep: int, thin: int) -> tuple[Array, Array]:
        """The log scales of every `thin`-th sweep, as (draw, chain, coefficient), (draw, chain)."""
        log_local, log_shared = self._run(self.walkers, keep, thin, tune=False)
        self._require_finite(log_local, log_shared)
        return log_local, log_shared

    def components(self, log_local: Array, log_shared: Array) -> Scaled:
        unscaled = self.prior.unscaled_variance
        return Scaled.at(self.problem, self.noise, unscaled, log_local, log_shared, self.data)

    def _run(
        self, walkers: Sequence[_Walker], keep: int, thin: int, tune: bool
    ) -> tuple[Array, Array]:
        prior, size = self.prior, self.problem.shrunk
        log_local = np.empty((keep, len(walkers), size), np.float32)
        log_shared = np.empty((keep, len(walkers)))

        def burst(job: tuple[int, slice]) -> None:
            which, sweeps = job
            walker, visited = walkers[which], np.empty((sweeps.stop - sweeps.start, 1 + size))
            walker.chain = sweep.advance(
                prior.update_local,
                prior.draw_local,
                prior.local_density,
                prior.shared_density,
                prior.parameters,
                walker.data,
                self.noise_terms,
                self.plan,
                walker.chain,
                tune,
                walker.rng,
                visited,
            )
            # The last sweep of every `thin` is kept, wherever the bursts begin.
            with np.errstate(divide="ignore"):
                logs = np.log(visited[(-sweeps.start - 1) % thin :: thin])
            kept = slice(sweeps.start // thin, sweeps.stop // thin)
            log_shared[kept, which], log_local[kept, which] = logs[:, 0], logs[:, 1:]

        self.bar.total = self.bar.n + len(walkers) * keep * thin
        self.bar.set_postfix_str("warming up" if tune else "", refresh=False)

        def report(done: int, total: int) -> None:
            self.bar.update(sweeps.stop - sweeps.start)

        with watched(report):
            for sweeps in blocks(keep * thin, self.budget.burst):
                thread_map(burst, [(which, sweeps) for which in range(len(walkers))])
        return log_local, log_shared

    def _require_finite(self, log_local: Array, log_shared: Array) -> None:
        if np.isfinite(log_shared).all() and np.isfinite(log_local).all():
            return
        if self.prior.local_tail < OVERFLOWING_TAIL:
            cause = "the prior's tails are too heavy. Raise df."
        else:
            cause = f"a few columns fit the response almost exactly. {SMALLER_EFFECTS}"
            if not self.noise.b0:
                cause += f" Do they fit it to the last digit? {CURE}"
        raise ValueError(f"The Gibbs sampler's scales overflowed: {cause}")

    def _rough_variance(self) -> float:
        """σ² at the least-squares fit, or a small share of the total if that fit is exact."""
        shape, floor, _ = self.noise_terms
        return (floor or 1e-4 * self.problem.total_squares / 2) / shape

    def _ladder(self) -> Array:
        """Prior variances in units of σ², from "all is noise" to "nothing is shrunk"."""
        spectrum = self.problem.spectrum
        if spectrum.rank == 0:
            return np.full(CHAINS, np.exp(self.prior.typical_log_shared))
        strongest = spectrum.values.max() ** 2
        unshrunk = (1 + spectrum.target**2 / self._rough_variance()) / spectrum.values**2
        # Much above this, the factorisation fails on copies of a column.
        highest = min(10 * unshrunk.max(), 1e12 / strongest)
        return np.geomspace(0.1 / strongest, highest, CHAINS)

    def _scouts(self) -> list[_Walker]:
        """Chains that are made to stay where a weak direction is not shrunk.

        A real chain soon leaves such a place if it holds little mass, and may never come back.
        """
        spectrum, sigma = self.problem.spectrum, np.sqrt(self._rough_variance())
        shares = spectrum.values / spectrum.values.max(initial=0.0)
        weak = np.flatnonzero((shares < WEAK) & (strengths(self.problem) > RESOLVED))
        scouts = []
        for k in weak[np.argsort(-np.abs(spectrum.target[weak]))][:MAX_SCOUTS]:
            values, target = spectrum.values.copy(), spectrum.target.copy()
            # An estimate near zero would not hold the scout, so it is at least its own error.
            signal = np.copysign(max(abs(target[k]), sigma), target[k])
            ratio = (signal / (sigma * values[k])) ** 2
            values[k], target[k] = MAGNIFICATION * values[k], MAGNIFICATION * signal
            magnified = replace(spectrum, values=values, target=target)
            scouts.append(self._start(magnified, kernel_data(magnified, self.tall), ratio))
        return scouts

    def _start(self, spectrum: Spectrum, data: kernels.Data, ratio: float) -> _Walker:
        """A chain whose scales suit the ridge fit with this prior variance."""
        prior, (shape, floor, unscaled_variance) = self.prior, self.noise_terms
        inflation = 1 + ratio * spectrum.values**2
        shrunk = (ratio * spectrum.values * spectrum.target / inflation) @ spectrum.vectors
        variance = (floor + np.sum(spectrum.target**2 / inflation) / 2) / shape
        shared = unscaled_variance / variance if unscaled_variance else prior.fixed or ratio
        rng, local = self.source.spawn(1)[0], np.ones(len(shrunk))
        prior.update_local(shrunk**2 / (variance * shared), local, prior.parameters, rng)
        chain = Chain(local, float(np.log(shared)), shrunk, float(variance), step=1.0, age=0)
        return _Walker(data, chain, rng)


def _near_copies(columns: Array) -> Array:
    """The pairs of columns that are almost parallel."""
    unit = columns / np.sqrt(row_squares(columns) + 1e-300)[:, None]
    pairs = [np.zeros((0, 2), dtype=np.int64)]
    for block in blocks(len(unit), 500):
        first, second = np.nonzero(np.abs(unit[block] @ unit.T) > NEAR_COPY)
        pairs.append(np.column_stack([first + block.start, second])[first + block.start < second])
    return np.ascontiguousarray(np.vstack(pairs))
