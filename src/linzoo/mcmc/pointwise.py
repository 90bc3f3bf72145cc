"""A PyMC model's observations, and their leave-one-out densities by importance sampling."""

from typing import Any

import numpy as np
import pymc as pm
from pymc.pytensorf import extract_obs_data
from scipy.special import logsumexp

from linzoo.analytic.numerics import (
    MAX_PARETO_K,
    Array,
    ConvergenceWarning,
    NoPosteriorError,
    blocks,
    psis,
    warn,
)
from linzoo.mcmc.density import Density
from linzoo.mcmc.evaluation.batches import tensor
from linzoo.mcmc.evidence import points_of
from linzoo.mcmc.health import bulk_size
from linzoo.mcmc.traces import Trace

EFFICIENCY_ROWS = 50
# The tail is a fifth of the draws at most, and a Pareto is fitted to no fewer than five.
MIN_DRAWS = 25
# Rows are smoothed in blocks of about this many numbers, which fit in a cache.
BLOCK_NUMBERS = 200_000


def observations(model: pm.Model) -> tuple[Array, int]:
    """The values of the observed variables, end to end, and how many of them are discrete."""
    values, discrete = [np.zeros(0)], 0
    for observed in model.observed_RVs:
        values.append(np.ravel(extract_obs_data(model.rvs_to_values[observed])))
        if not observed.dtype.startswith("float"):
            discrete += len(values[-1])
    return np.concatenate(values, dtype=float), discrete


def held_out(model: pm.Model, idata: Any, who: str) -> Array:
    """Each observation's log density given the others, by Pareto smoothing."""
    terms = _log_likelihood(model, idata)
    by_row = terms.reshape(-1, terms.shape[2]).T
    rows, count = by_row.shape
    if count < MIN_DRAWS:
        raise ValueError(f"{who} has {count} draws, and leave-one-out needs at least {MIN_DRAWS}.")
    # The smoothing allows for autocorrelation through the likelihood's own effective size.
    efficiency = np.median(bulk_size(terms[..., :EFFICIENCY_ROWS])) / count
    scores, pareto_k = np.empty((2, rows))
    for block in blocks(rows, BLOCK_NUMBERS // count):
        own = np.ascontiguousarray(by_row[block], dtype=float)
        weights, pareto_k[block] = psis.smooth(-own, float(efficiency))
        scores[block] = logsumexp(own, b=weights, axis=1)
    if poor := np.count_nonzero(pareto_k > MAX_PARETO_K):
        warn(
            f"{who} has {poor:,} rows with a Pareto k above {MAX_PARETO_K}, so its leave-one-out "
            "score is unreliable.",
            ConvergenceWarning,
        )
    return np.asarray(scores)


def _log_likelihood(model: pm.Model, idata: Any) -> Array:
    """(chain, draw, observation): as the draws hold it, or else computed from them."""
    (observed,) = model.observed_RVs
    if "log_likelihood" in getattr(idata, "children", ()):
        terms = Trace(idata["log_likelihood"]).take(observed.name)
        return terms.reshape(*terms.shape[:2], -1)
    if model.discrete_value_vars:
        raise NoPosteriorError("Run pm.compute_log_likelihood on its draws first.")
    density = Density(model)
    points = points_of(density, Trace(idata))
    (pointwise,) = model.logp([observed], sum=False)
    flat = density.evaluate(points.reshape(-1, points.shape[2]), tensor(pointwise))
    return flat.reshape(*points.shape[:2], -1)
