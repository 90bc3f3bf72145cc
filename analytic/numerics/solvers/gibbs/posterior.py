"""A posterior with one scale per coefficient: one component per Gibbs sweep.

Summaries average each component's exact conditional (Rao-Blackwellisation), not draws from it.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Self

import numpy as np

from linzoo.analytic.numerics.arrays import Array, read_only, row_squares
from linzoo.analytic.numerics.maths import diagnostics, student
from linzoo.analytic.numerics.parallel import blocks, thread_map, watched
from linzoo.analytic.numerics.posterior.components import Components
from linzoo.analytic.numerics.posterior.marginals import Distribution, NoiseMixture, Sampled
from linzoo.analytic.numerics.posterior.mixture import Mode, Posterior
from linzoo.analytic.numerics.posterior.parameters import Parameter, Role
from linzoo.analytic.numerics.posterior.shared_penalty import Spectral
from linzoo.analytic.numerics.posterior.simulation import Simulation, State
from linzoo.analytic.numerics.posterior.tails import Tails
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.progress import progress_bar
from linzoo.analytic.numerics.solvers.gibbs.budget import is_tall
from linzoo.analytic.numerics.solvers.gibbs.chains import Chains, Shortfall
from linzoo.analytic.numerics.solvers.gibbs.components import Scaled, kernel_data
from linzoo.analytic.numerics.solvers.gibbs.evidence import bridge_scales
from linzoo.analytic.numerics.solvers.gibbs.far_tail import (
    MOST_COLUMNS,
    FarTail,
    relative_sd_errors,
)
from linzoo.analytic.numerics.solvers.gibbs.modes import Coverage, Modes
from linzoo.analytic.numerics.solvers.gibbs.resolution import require_digits_kept, require_resolved
from linzoo.analytic.numerics.solvers.gibbs.runner import sample
from linzoo.analytic.numerics.solvers.gibbs.sampler import CHAINS, Sampler
from linzoo.analytic.numerics.solvers.gibbs.scale_mixture import ScaleMixture
from linzoo.analytic.numerics.solvers.gibbs.stopping import (
    TAIL_ALLOWANCE,
    mixing_shortfall,
    tail_shortfall,
)
from linzoo.analytic.numerics.streams import Stream

# Beyond this many coefficients, bridge sampling takes seconds.
QUICK_EVIDENCE = 100


class Gibbs(Posterior):
    """`kept` has a component for each sweep of `chains`. Usually they are the whole mixture."""

    kept: Scaled
    chains: Chains
    _has_spurs = False

    def __init__(
        self,
        problem: Problem,
        noise: NoisePrior,
        prior: ScaleMixture,
        chains: Chains,
        simulation: Simulation,
        modes: Modes | None = None,
        kept: Scaled | None = None,
    ) -> None:
        """`modes` and `kept` follow from the rest, and save time if they are to hand."""
        self._modes, self._progress = modes, simulation.progress
        self.noise_prior, self.prior, self.chains = noise, prior, chains
        self.seed, self.tolerance = simulation.seed, simulation.tolerance
        self.evidence_is_quick = problem.size <= QUICK_EVIDENCE
        if kept is None:
            data = kernel_data(problem.spectrum, is_tall(problem))
            scales = chains.log_local, chains.log_shared
            kept = Scaled.at(problem, noise, prior.unscaled_variance, *scales, data)
        self.kept = self.components = kept
        self.weights = self._equal_weights = np.full(len(kept), 1 / len(kept))
        self.method = f"Gibbs, {chains.sweeps:,} sweeps in {chains.log_shared.shape[1]} chains"
        self.improper_noise = noise.improper
        spectrum, shape = problem.spectrum, noise.shape(problem)
        # When the columns can fit every row, σ² falls as the shared variance grows.
        bounded = spectrum.residual + noise.b0 == 0
        self._shared_rate = prior.shared_tail + spectrum.rank / 2
        if bounded:
            self._shared_rate -= shape
        self.tails = Tails(
            2 * shape, np.inf if bounded else 2 * self._shared_rate, prior.local_tail
        )
        if prior.shared_varies and 0 < problem.shrunk <= MOST_COLUMNS:
            self._follow_far_tail()

    def _follow_far_tail(self) -> None:
        """Let weighted points stand for the farthest sweeps, if the sds exist and gain by it."""
        if self.tail_indices.min() <= 2:
            return
        rng = Stream.GIBBS_TAIL.generator(self.seed)
        tail = FarTail(self.kept, self.noise_prior, self.prior, rng)
        self._has_spurs = len(tail.routes) > 1
        if tail.unseen <= self.tolerance and self._sd_error <= TAIL_ALLOWANCE * self.tolerance:
            return
        followed = tail.follow(self.chains.log_shared.shape[1])
        self._sd_error += tail.unseen
        if followed.error < self._sd_error:
            self.components, self.weights, self._sd_error = followed

    @classmethod
    def run(
        cls, problem: Problem, noise: NoisePrior, prior: ScaleMixture, simulation: Simulation | None
    ) -> Self:
        settings = simulation or Simulation()
        prior.require_posterior(problem, noise)
        if settings.saved is not None:
            chains = Chains.restore(settings.saved, problem.shrunk)
            with progress_bar("Solving the saved sweeps", settings.progress) as bar:

                def report(done: int, total: int) -> None:
                    bar.total = total
                    bar.update(done - bar.n)

                with watched(report):
                    return cls(problem, noise, prior, chains, settings)
        require_resolved(problem, noise, prior, settings.tolerance)
        with progress_bar("Gibbs sweeps", settings.progress) as bar:
            sampler = Sampler(problem, noise, prior, settings.seed, bar)

            def assess(chains: Chains, kept: Scaled) -> tuple[Self, Shortfall]:
                require_digits_kept(kept)
                posterior = cls(problem, noise, prior, chains, settings, sampler.modes, kept)
                return posterior, posterior.shortfall(settings.tolerance)

            return sample(sampler, settings, assess)

    def solve_again(self, problem: Problem, simulation: Simulation | None = None) -> Self:
        return self.run(problem, self.noise_prior, self.prior, simulation)

    def state(self) -> State:
        return {**super().state(), **self.chains.state()}

    @property
    def parameters(self) -> list[Parameter]:
        labels = tuple(f"scale[{name}]" for name in self.problem.summary.column_names)
        scales = Parameter(
            "slope_scale", Role.LATENT, labels, self.slope_scale, ("predictor",), "positive"
        )
        return [*super().parameters, scales]

    def _latents(self, components: Components) -> dict[str, Array]:
        variances = components.prior_variances()
        if not self.prior.scale_by_noise:
            variances = variances * components.scale_squared[:, None]
        return {"slope_scale": np.sqrt(variances)}

    def by_chain(self, values: Array) -> Array:
        """(series, component) as (series, chain, draw)."""
        return values.reshape(len(values), *self.chains.log_shared.shape).transpose(0, 2, 1)

    def chain_errors(self, rows: Array) -> Array:
        pulled, means = self.problem.lift.pull(rows), self.kept.means()

        def of_block(block: slice) -> Array:
            loc = pulled[block] @ means.T
            return diagnostics.standard_error(self.by_chain(loc - loc[:, :1]))

        return np.concatenate(thread_map(of_block, blocks(len(rows), 500_000 // len(means))))

    def _each_coefficient(self, judge: Callable[[Array, Array], Array]) -> Array:
        """judge(location, scale) of the series of a few coefficients at a time, side by side."""

        def of_block(block: slice) -> Array:
            which = np.arange(block.start, block.stop)
            loc, scale = self.location_and_scale(self.kept, which)
            return judge(
                np.ascontiguousarray(self.by_chain(loc - loc[:, :1])), self.by_chain(scale)
            )

        parts = blocks(self.problem.size, 500_000 // len(self.kept))
        return np.hstack(thread_map(of_block, parts))

    @cached_property
    def _mixing(self) -> Array:
        """The Monte Carlo error and R-hat of each coefficient's mean."""
        return self._each_coefficient(
            lambda loc, _: np.array([diagnostics.standard_error(loc), diagnostics.r_hat(loc)])
        )

    @cached_property
    def _sd_error(self) -> float:
        """The largest relative Monte Carlo error of an sd that exists."""

        def judge(loc: Array, scale: Array) -> Array:
            return relative_sd_errors((loc - loc.mean(axis=(1, 2), keepdims=True)) ** 2 + scale**2)

        return float(self._each_coefficient(judge).max(where=self.tail_indices > 2, initial=0.0))

    @cached_property
    def _coverage(self) -> Coverage:
        problem, noise, prior, modes = self.problem, self.noise_prior, self.prior, self._modes
        if modes is None:
            # A saved fit holds no modes, but its seed finds the same ones again.
            with progress_bar("Gibbs sweeps", self._progress) as bar:
                sampler = Sampler(problem, noise, prior, self.seed, bar)
                sampler.find_modes(self.chains.sweeps // CHAINS)
            modes = sampler.modes
        return Coverage.of(self.kept, noise, prior, modes, self.chains)

    @property
    def mcse(self) -> Array:
        """The Monte Carlo error of each coefficient's mean."""
        return read_only(np.maximum(self._mixing[0], self._coverage.mean_errors))

    @property
    def summary_mcse(self) -> Array:
        values = [np.sqrt(self._noise_scales_squared)]
        if self.prior.learned:
            values.append(np.exp(self.prior.power * self.kept.log_shared))
        errors = np.append(self.mcse, diagnostics.standard_error(self.by_chain(np.array(values))))
        scales = [self.sigma, *self.hyperparameters.values()]
        tails = np.append(self.tail_indices, [each.tail_index for each in scales])
        return np.where(tails > 2, errors, np.nan)

    def shortfall(self, tolerance: float) -> Shortfall:
        """Of the means, the modes and the tails. Each question waits until the last is settled."""
        kept, (errors, r_hats) = self.kept, self._mixing
        scales = self.by_chain(np.array([kept.log_shared, np.log(kept.scale_squared)]))
        error = (errors / np.sqrt(self.mixture_variances)).max()
        shortfall = mixing_shortfall(scales, error, r_hats.max(), tolerance)
        if shortfall.factor <= 1:
            shortfall = self._coverage.shortfall(tolerance)
        if shortfall.factor <= 1:
            by_visits = len(self._coverage.visits) > 1 and not self._has_spurs
            shortfall = tail_shortfall(self._sd_error, len(kept), by_visits, tolerance)
        return shortfall

    def _mixed_variances(self) -> Array:
        loc, unit = self.components.mixed_axes(np.arange(len(self.problem.lift.mixed)))
        gaps = loc - (loc @ self.weights)[:, None]
        return np.asarray((gaps**2 + unit * self.components.noise_variance) @ self.weights)

    @cached_property
    def _noise_scales_squared(self) -> Array:
        """For each sweep, the scale of σ²'s inverse gamma, over its shape."""
        if self.prior.scale_by_noise:
            return self.kept.scale_squared
        # σ is a point in each component, but inverse-gamma given a draw of γ.
        kept, spectrum = self.kept, self.problem.spectrum
        rng = Stream.GIBBS_SIGMA.generator(self.seed)
        shrunk = kept.draw(kept.draw_sigma(rng), rng)
        left = spectrum.residual + row_squares(spectrum.target - shrunk @ kept.data[0])
        return np.asarray((self.noise_prior.b0 + left / 2) / self.noise_prior.shape(self.problem))

    @cached_property
    def sigma(self) -> Distribution:
        if self.prior.scale_by_noise:
            return super().sigma
        shape = self.noise_prior.shape(self.problem)
        return NoiseMixture(
            shape, shape * self._noise_scales_squared, self._equal_weights, 2 * shape
        )

    @cached_property
    def hyperparameters(self) -> Mapping[str, Distribution]:
        prior = self.prior
        if not prior.learned:
            return {}
        tail_index = self._shared_rate / prior.power if prior.power > 0 else np.inf
        return {prior.name: Sampled(prior.power * self.kept.log_shared, tail_index)}

    def slope_scale(self, column: int) -> Distribution:
        """A slope's own prior sd, on the scale where the prior applies.

        It is in units of σ, unless the prior is not scaled by the noise.
        """
        kept, prior = self.kept, self.prior
        if prior.scale_by_noise:
            log_shared, shared_index = kept.log_shared, 2 * self._shared_rate
        else:
            log_shared, shared_index = np.log(prior.unscaled_variance), np.inf
        # The rows cut one more power from the tail of any scale that they see.
        seen = self.problem.design[:, column].any()
        tail_index = min(prior.local_tail + 1 if seen else prior.local_tail, shared_index)
        return Sampled((kept.log_local[:, column] + log_shared) / 2, tail_index)

    @property
    def mode(self) -> Mode:
        raise ValueError("The mode needs a fixed penalty, and this prior learns its scales.")

    @cached_property
    def log_normaliser(self) -> tuple[float, float]:
        model = self.problem, self.noise_prior, self.prior
        return bridge_scales(*model, self.chains, self.kept, self.seed, self._progress)

    def _pick(
        self, n: int, rng: np.random.Generator
    ) -> Iterator[tuple[Components, dict[str, Array]]]:
        # Evenly spaced through the chains, which varies less than choosing at random.
        chosen = ((np.arange(n) + rng.random(n)) * (len(self.kept) / n)).astype(np.intp)
        for block in blocks(n, 10**6 // self.problem.size):
            some = self.kept.take(chosen[block])
            yield (
                some,
                dict.fromkeys(self.hyperparameters, np.exp(self.prior.power * some.log_shared)),
            )

    def _condition(
        self, coefficients: Array, sigma: Array, given: Mapping[str, Array]
    ) -> tuple[Components, Array]:
        problem, prior = self.problem, self.prior
        if prior.fixed is None:
            value = np.broadcast_to(given[prior.name], sigma.shape)
            log_shared, log_jacobian = (
                np.log(value) / prior.power,
                -np.log(abs(prior.power) * value),
            )
        elif not prior.scale_by_noise:
            log_shared, log_jacobian = np.log(prior.unscaled_variance / sigma**2), np.log(2 / sigma)
        else:
            log_shared, log_jacobian = np.full(len(sigma), np.log(prior.fixed)), np.zeros(1)
        if "slope_scale" in given:
            log_local = 2 * np.log(given["slope_scale"]) - log_shared[:, None]
            log_jacobian = log_jacobian + np.log(2 / given["slope_scale"]).sum(axis=1)
            components = Scaled.at(
                problem,
                self.noise_prior,
                prior.unscaled_variance,
                log_local,
                log_shared,
                self.kept.data,
            )
            return components, prior.log_density(
                self.noise_prior, log_local, log_shared
            ) + log_jacobian

        # With the local scales integrated out: set them all to one, then swap that Gaussian
        # prior on γ for the true one.
        shrunk, _, _ = problem.coordinates(coefficients - problem.base)
        standard = shrunk / (sigma * np.exp(log_shared / 2))[:, None]
        swap = prior.coefficient_density(standard) - student.log_density(standard**2, np.inf)
        log_prior = prior.log_density(self.noise_prior, standard[:, :0], log_shared) + log_jacobian
        noise = self.noise_prior if prior.scale_by_noise else sigma**2
        return Spectral.at(problem, noise, np.exp(-log_shared)), log_prior + swap.sum(axis=1)
