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
from linzoo.analytic.numerics.solvers.gibbs import kernels, moves
from linzoo.analytic.numerics.solvers.gibbs.components import kernel_data
from linzoo.analytic.numerics.solvers.gibbs.modes import Modes, Stakes, probes
from linzoo.analytic.numerics.solvers.gibbs.resolution import strengths
from linzoo.analytic.numerics.solvers.gibbs.scale_mixture import ScaleMixture
from linzoo.analytic.numerics.streams import Stream

CHAINS = 4
WARMUP, SETTLING = 300, 80
# Wide data mix more slowly, so each stage is this much longer.
WIDE_FACTOR = 4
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
LEAST_LEAP_RATE = 1 / 64
# Multiplications between two looks at Ctrl-C and the bar: about a tenth of a second's worth.
BURST_WORK = 1e9


@dataclass(eq=False)
class _Walker:
    data: kernels.Data
    chain: moves.Chain
    rng: np.random.Generator


class Sampler:
    def __init__(
        self, problem: Problem, noise: NoisePrior, prior: ScaleMixture, seed: int, bar: Bar
    ) -> None:
        self.problem, self.noise, self.prior, self.bar = problem, noise, prior, bar
        spectrum, size = problem.spectrum, problem.shrunk
        self.data = kernel_data(problem)
        design, _, gram, _ = self.data
        self.tall = len(gram) > 0
        self.slowness = 1 if self.tall else WIDE_FACTOR
        # The multiplications in a sweep, with an allowance for what is not algebra.
        self.work = 10**5 + (2 * size**3 if self.tall else spectrum.rank**2 * size)
        floor = noise.b0 + spectrum.residual / 2
        self.noise_terms = moves.Noise(
            float(noise.shape(problem)), float(floor), float(prior.unscaled_variance)
        )
        # A light-tailed prior shares an effect between near-copies, so it has no modes to swap.
        pairs = _near_copies(design if prior.local_tail < np.inf else design[:, :0])
        self.modes = Modes(*np.zeros((2, 0, 1 + size)))
        self.plan = moves.Plan(
            swap_rate=SWAP_RATE if len(pairs) else 0.0,
            leap_rate=0.0,
            walk_rate=1.0 if prior.shared_varies else 0.0,
            learned=prior.learned,
            near_copies=pairs,
            centres=self.modes.centres,
            spreads=self.modes.spreads,
        )
        self.source = Stream.GIBBS_CHAINS.generator(seed)
        self.walkers = [self._start(spectrum, self.data, ratio) for ratio in self._ladder()]

    def find_modes(self, cap: int) -> None:
        """Tune the steps over at most `cap` sweeps a chain, and see where the chains settle."""
        sweeps = min(WARMUP * self.slowness, cap)
        # Only the Laplace prior can be fixed. Given σ its posterior then has one mode, so no
        # direction hides another, and there are several only if shared stands for σ.
        scouts = self._scouts() if self.prior.learned else []
        log_local, log_shared = self._run(self.walkers + scouts, sweeps, thin=1, tune=True)
        _require_finite(log_local[:, :CHAINS], log_shared[:, :CHAINS])
        if self.prior.shared_varies and self.problem.shrunk:
            runs = np.dstack([log_shared, log_local])[sweeps // 2 :].transpose(1, 0, 2)
            self.modes = Modes.among([run for run in runs if np.isfinite(run).all()])

    def warm_up(self, cap: int) -> None:
        self.find_modes(cap)
        if self.tall and self.prior.shared_varies:
            self.plan = self.plan._replace(walk_rate=TALL_WALK_RATE)
        if len(self.modes) > 1:
            self._settle(cap)

    def _settle(self, cap: int) -> None:
        """Leap to where the mass is, and from there learn how often leaps are worth trying."""
        centres, spreads = self.modes.centres, self.modes.spreads
        self.plan = self.plan._replace(centres=centres, spreads=spreads, leap_rate=1.0)
        log_local, log_shared = self.advance(min(SETTLING, cap), thin=1)
        late = slice(len(log_shared) // 2, None)
        points = probes(log_local[late].reshape(-1, self.problem.shrunk), log_shared[late].ravel())
        stakes = Stakes.of(self.problem, self.noise, self.prior, self.modes, points)
        share = np.max(stakes.variances / stakes.seen)
        self.plan = self.plan._replace(leap_rate=float(np.clip(share, LEAST_LEAP_RATE, 1.0)))

    def advance(self, keep: int, thin: int) -> tuple[Array, Array]:
        """The log scales of every `thin`-th sweep, as (draw, chain, coefficient), (draw, chain)."""
        log_local, log_shared = self._run(self.walkers, keep, thin, tune=False)
        _require_finite(log_local, log_shared)
        return log_local, log_shared

    def _run(
        self, walkers: Sequence[_Walker], keep: int, thin: int, tune: bool
    ) -> tuple[Array, Array]:
        prior, size = self.prior, self.problem.shrunk
        log_local = np.empty((keep, len(walkers), size), np.float32)
        log_shared = np.empty((keep, len(walkers)))

        def burst(job: tuple[int, slice]) -> None:
            which, sweeps = job
            walker, visited = walkers[which], np.empty((sweeps.stop - sweeps.start, 1 + size))
            walker.chain = moves.advance(
                prior.update_local,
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
            for sweeps in blocks(keep * thin, int(BURST_WORK / self.work)):
                thread_map(burst, [(which, sweeps) for which in range(len(walkers))])
        return log_local, log_shared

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
            design = np.ascontiguousarray(values[:, None] * spectrum.vectors)
            gram = design.T @ design if self.tall else self.data[2]
            magnified = replace(spectrum, values=values, target=target)
            scouts.append(self._start(magnified, (design, target, gram, target @ design), ratio))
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
        steps = np.array([1.0, 1 / np.sqrt(len(local) + 1)])
        return _Walker(data, moves.Chain(local, float(np.log(shared)), steps, 0), rng)


def _near_copies(design: Array) -> Array:
    """The pairs of columns that are almost parallel."""
    unit = design / np.sqrt(row_squares(design.T) + 1e-300)
    pairs = [np.zeros((0, 2), dtype=np.int64)]
    for block in blocks(unit.shape[1], 500):
        first, second = np.nonzero(np.abs(unit[:, block].T @ unit) > NEAR_COPY)
        pairs.append(np.column_stack([first + block.start, second])[first + block.start < second])
    return np.ascontiguousarray(np.vstack(pairs))


def _require_finite(log_local: Array, log_shared: Array) -> None:
    if not (np.isfinite(log_shared).all() and np.isfinite(log_local).all()):
        raise ValueError(
            "The Gibbs sampler's scales overflowed: a few columns fit the response almost "
            f"exactly. {CURE}"
        )
