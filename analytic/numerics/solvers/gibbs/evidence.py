"""The evidence, by bridge sampling on the log scales with the coefficients integrated out."""

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.errors import ConvergenceWarning, warn
from linzoo.analytic.numerics.maths.bridge import bridge
from linzoo.analytic.numerics.parallel import blocks, thread_map
from linzoo.analytic.numerics.posterior.components import collapsed_log_likelihood
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.progress import progress_bar
from linzoo.analytic.numerics.solvers.gibbs.chains import Chains
from linzoo.analytic.numerics.solvers.gibbs.components import Scaled, batches, solve
from linzoo.analytic.numerics.solvers.gibbs.scale_mixture import ScaleMixture
from linzoo.analytic.numerics.streams import Stream

EVIDENCE_ERROR = 0.05


def bridge_scales(
    problem: Problem,
    noise_prior: NoisePrior,
    prior: ScaleMixture,
    chains: Chains,
    stored: Scaled,
    seed: int,
    progress: bool | None,
) -> tuple[float, float]:
    """The log normaliser and its error. `stored` holds a component for each sweep of `chains`."""
    free = int(prior.shared_varies)
    if problem.shrunk + free == 0:
        return float(stored.log_likelihood()[0]), 0.0

    def of_batch(points: Array) -> Array:
        local = points[:, free:]
        shared = points[:, 0].copy() if free else np.full(len(points), stored.log_shared[0])
        (log_det, misfit), _, _ = solve(stored.data, local, shared, with_roots=False)
        noise = noise_prior if prior.scale_by_noise else prior.unscaled_variance * np.exp(-shared)
        misfit += problem.spectrum.residual
        with np.errstate(all="ignore"):
            likelihood = collapsed_log_likelihood(problem, noise, log_det, misfit)
        return likelihood + prior.log_density(noise_prior, local, shared)

    def log_density(points: Array) -> Array:
        parts = [points[block] for block in batches(stored.data, len(points))]
        values = np.concatenate(thread_map(of_batch, parts))
        bar.update(len(points))
        return values

    known = stored.log_likelihood()
    for block in blocks(len(known), 10**6 // (problem.shrunk + 1)):
        known[block] += prior.log_density(
            noise_prior, stored.log_local[block], stored.log_shared[block]
        )
    points = chains.log_local
    if free:
        points = np.dstack([chains.log_shared.astype(np.float32), points])
    rng, chained = Stream.GIBBS_EVIDENCE.generator(seed), known.reshape(chains.log_shared.shape).T
    with progress_bar("Evidence", progress) as bar:
        estimate, error = bridge(points.transpose(1, 0, 2), log_density, rng, chained)
    if error > 2 * EVIDENCE_ERROR:
        warn(
            f"The log evidence is rough: its standard error is at least {error:.2f}. "
            "A smaller tolerance runs longer chains.",
            ConvergenceWarning,
        )
    return estimate, error
