"""Every move of the Gibbs sampler leaves the posterior as it is.

Scales drawn from the prior are a draw from the posterior of the data that they generate. Sweeps
from there must therefore change no statistic's mean, however slowly they mix (Geweke 2004).
"""

import numpy as np
import pytest
import zoo
from numba import njit, types
from numpy.testing import assert_allclose

import linzoo as lz
from linzoo.analytic.numerics.solvers.gibbs import components
from linzoo.analytic.numerics.solvers.gibbs.knee import NO_KNEE, ON, Knee, find_knee
from linzoo.analytic.numerics.solvers.gibbs.loops import sweep
from linzoo.analytic.numerics.solvers.gibbs.loops.plan import Chain, Noise, Plan, Rates

TRIALS, A0, B0 = 8000, 3.0, 2.0
# Each prior as defined: draws of its local variances, and of its shared variance given σ².
DEFINITIONS = {
    lz.Horseshoe(0.5): (
        lambda rng, shape: rng.standard_cauchy(shape) ** 2,
        lambda rng, noise: (0.5 * rng.standard_cauchy(len(noise))) ** 2,
    ),
    lz.HierarchicalScale(4, 0.5): (
        lambda rng, shape: 4 / rng.chisquare(4, shape),
        lambda rng, noise: (0.5 * rng.standard_cauchy(len(noise))) ** 2,
    ),
    lz.Laplace(shape=2, rate=0.5): (
        lambda rng, shape: rng.exponential(2, shape),
        lambda rng, noise: 0.5 / rng.gamma(2, size=len(noise)),
    ),
    lz.Laplace(2.0): (
        lambda rng, shape: rng.exponential(2, shape),
        lambda rng, noise: np.full(len(noise), 1 / 4),
    ),
    lz.Laplace(2.0, scale_by_noise=False): (
        lambda rng, shape: rng.exponential(2, shape),
        lambda rng, noise: 1 / (4 * noise),
    ),
}


# The arguments of a sweep, but with a row of targets and of scales for each trial.
*FUNCTIONS, VECTOR, _, NOISE, PLAN, _, _, GENERATOR, MATRIX = sweep.SIGNATURE.args
STATE = types.Tuple([MATRIX, VECTOR, MATRIX, VECTOR])


@njit((*FUNCTIONS, VECTOR, types.UniTuple(MATRIX, 3), NOISE, PLAN, STATE, GENERATOR))
def advance_each(update, draw, density, prior, parameters, data, noise, plan, state, rng):
    """Three sweeps from each row of scales, in place. A call from Python would cost more."""
    columns, targets, gram = data
    local, shared, slopes, variances = state
    visited = np.empty((3, 1 + len(columns)))
    for k in range(len(targets)):
        own = columns, targets[k], gram, columns @ targets[k]
        start = Chain(local[k], np.log(shared[k]), slopes[k], variances[k], 1.0, 0)
        end = sweep.advance(
            update, draw, density, prior, parameters, own, noise, plan, start, False, rng, visited
        )
        shared[k] = np.exp(end.log_shared)
        for j in range(len(columns)):
            local[k, j] = end.local[j]


def statistics(design, targets, local, shared):
    """Bounded functions of the scales, and of how they fit the data, as (statistic, trial)."""
    variances = shared[:, None] * local
    covariances = np.eye(len(design)) + (design * variances[:, None]) @ design.T
    dual = np.linalg.solve(covariances, targets[..., None])[..., 0]
    sizes = np.column_stack([shared, local, variances, (dual * targets).sum(axis=1)])
    bounded = np.tanh(np.log(sizes) / 4)
    each = np.column_stack([bounded, bounded[:, 1:-1].mean(axis=1), np.tanh(dual @ design) ** 2])
    return np.vstack([each.T, each.T**2])


@pytest.mark.parametrize("prior", DEFINITIONS, ids=repr)
@pytest.mark.parametrize(
    ("rows", "with_passes"), [(5, True), (3, True), (1, True), (5, False), (4, False)]
)
def test_sweeps_keep_the_posterior(prior, rows, with_passes):
    """Passes mix so well that they would hide an error in the moves before them."""
    rng, size = np.random.default_rng(0), 5
    # Two near-copies, two other columns, and one that the rows do not see.
    design = 2 * rng.normal(size=(rows, size))
    design[:, 1], design[:, 4] = design[:, 0] + 0.01 * design[:, 1], 0.0
    columns, tall = design.T.copy(), rows == size
    gram = columns @ design if tall else np.zeros((0, 0))

    draw_local, draw_shared = DEFINITIONS[prior]
    noise = B0 / rng.gamma(A0, size=TRIALS)
    local, shared = draw_local(rng, (TRIALS, size)), draw_shared(rng, noise)
    slopes = np.sqrt(shared[:, None] * local) * rng.normal(size=local.shape)
    targets = np.sqrt(noise[:, None]) * (slopes @ columns + rng.normal(size=(TRIALS, rows)))

    mixture = zoo.fit(prior).posterior.prior
    varies = float(mixture.shared_varies)
    plan = Plan(
        rates=Rates(0.2, *[0.2 * varies] * 3, crossing=0.5 * varies, rescale=0.8),
        lean=0.6 if tall else 0.0,
        learned=mixture.learned,
        period=2,
        passes=3,
        visits=0 if tall else 4 * size,
        knee=NO_KNEE if tall else Knee(least_on=1.5, ceiling=-0.5, lowest=-3.0, highest=1.0),
        near_copies=np.array([[0, 1]]),
        centres=np.outer([-1.0, 1.0], np.ones(1 + size)),
        spreads=np.outer([1.0, 1.2], np.ones(1 + size)),
    )
    if not with_passes:
        plan = plan._replace(period=1, passes=0, visits=4 * plan.visits, lean=1.5 * plan.lean)
    terms = Noise(A0 + rows / 2, B0, float(mixture.unscaled_variance))
    functions = (
        mixture.update_local,
        mixture.draw_local,
        mixture.local_density,
        mixture.shared_density,
    )
    data, ends = (columns, targets, gram), (local.copy(), shared.copy())
    state = *ends, np.sqrt(noise[:, None]) * slopes, noise
    advance_each(*functions, mixture.parameters, data, terms, plan, state, rng)
    assert np.mean(ends[0] != local) > 0.99
    gaps = statistics(design, targets, *ends) - statistics(design, targets, local, shared)
    errors = gaps.std(axis=1) / np.sqrt(TRIALS)
    assert np.all(np.abs(gaps.mean(axis=1)) <= zoo.Z * errors + 1e-12)


@pytest.mark.parametrize("size", [1, 16, 17, 32, 33, 70])
def test_a_factor_is_inverted_across_its_bands(size):
    rng = np.random.default_rng(0)
    columns, target = rng.normal(size=(size, size)), rng.normal(size=size)
    gram, log_local = columns @ columns.T, 3 * rng.normal(size=(1, size))
    data = columns, target, gram, columns @ target
    _, _, (root,) = components.solve(data, log_local, np.zeros(1), with_roots=True)
    assert_allclose(
        root @ root.T @ (gram + np.diag(np.exp(-log_local[0]))), np.eye(size), atol=1e-8
    )


def test_the_horseshoes_knee_is_where_its_effects_use_up_the_rows():
    """For a half-Cauchy l, the mean of l²/(l² + h) is 1/(1 + √h)."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(11, 100)), rng.normal(size=11)
    with pytest.warns(lz.ConvergenceWarning):
        posterior = lz.fit_arrays(X, y, lz.Horseshoe(), max_sweeps=100).posterior
    assert_allclose(find_knee(posterior.problem, posterior.prior).least_on, ON * 9**2, rtol=0.01)
