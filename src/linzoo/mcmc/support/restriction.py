"""The share of a prior that its transforms let through.

An ordered transform, or a log transform on a Normal, confines a variable to part of its prior's
support. PyMC does not scale the density back up, so the evidence must be divided by that share.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pymc.distributions.multivariate import _LKJCholeskyCovRV
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors

from linzoo.analytic.numerics import EvidenceRefusedError
from linzoo.mcmc.density import Density
from linzoo.mcmc.evaluation.batches import function_of
from linzoo.mcmc.support.transforms import Free, default_transform, kind

# The prior is drawn in rounds until this many draws get through, for an error of at most 0.01.
WANTED_DRAWS, MAX_ROUNDS = 10_000, 20
# With fewer, that error would pass 0.1.
MIN_DRAWS = 100


def log_share(
    density: Density, variables: Sequence[Free], rng: np.random.Generator
) -> tuple[float, float]:
    """The log of the share, and its standard error."""
    exact = 0.0
    simulated: list[Free] = []
    # Children come first, since their share depends on what their parents are confined to.
    for free in reversed(variables):
        if not _is_restricted(free):
            continue
        if _is_sorted_sample(free) and free.variable not in _ancestry(simulated):
            *batch, length = density.shapes[variables.index(free)]
            exact -= math.prod(batch) * math.lgamma(length + 1)
        else:
            simulated.append(free)
    if not simulated:
        return exact, 0.0
    estimate, error = _simulate(density.model, simulated, rng)
    return exact + estimate, error


def _is_restricted(free: Free) -> bool:
    op = free.prior.op
    if isinstance(op, FlatRV | HalfFlatRV):
        # A flat prior is a density of one, over whatever region.
        return False
    if isinstance(op, _LKJCholeskyCovRV):
        # Its sds are confined to be positive, whatever their own distribution.
        sds = free.prior.inputs[-1].owner
        if kind(default_transform(sds)) != "log":
            return True
    return not free.only_rescaled


def _is_sorted_sample(free: Free) -> bool:
    """Whether k values with one distribution are only put in order, which one in k! is."""
    op, added = free.prior.op, free.added
    if [kind(link) for link in added] != ["ordered"]:
        return False
    already_positive = kind(free.default) == "log" and added == free.links
    if added[0].positive and not already_positive:
        return False
    # A CustomDist may do anything with its parameters, and a Mixture's have an axis more.
    if isinstance(op, CustomDistRV | CustomSymbolicDistRV) or getattr(op, "ndim_supp", None) != 0:
        return False
    if getattr(op, "ndims_params", None) is None or any(op.ndims_params):
        return False
    return all(map(_is_shared_by_last_axis, op.dist_params(free.prior)))


def _is_shared_by_last_axis(parameter: Any) -> bool:
    if parameter.ndim == 0 or parameter.type.shape[-1] == 1:
        return True
    if isinstance(parameter, Constant):
        return bool(np.all(parameter.data == parameter.data[..., :1]))
    return False


def _ancestry(variables: Sequence[Free]) -> set[Any]:
    return set(ancestors([free.variable for free in variables]))


def _simulate(
    model: pm.Model, restricted: Sequence[Free], rng: np.random.Generator
) -> tuple[float, float]:
    """A draw of the prior gets through if the transforms take it there and back."""
    names = ", ".join(repr(free.variable.name) for free in reversed(restricted))
    ancestry = _ancestry(restricted)
    drawn = [variable for variable in model.basic_RVs if variable in ancestry]
    returned = []
    for free in restricted:
        value, transform = free.variable, model.rvs_to_transforms[free.variable]
        inputs = value.owner.inputs
        returned.append(transform.backward(transform.forward(value, *inputs), *inputs))
    there_and_back = function_of(drawn, returned)

    through = total = 0
    while through < WANTED_DRAWS and total < MAX_ROUNDS * WANTED_DRAWS:
        try:
            draws = pm.draw(drawn, WANTED_DRAWS, random_seed=rng, mode="FAST_COMPILE")
        except NotImplementedError as error:
            raise EvidenceRefusedError(
                f"The transform of {names} may cut the prior short, and the share that is left "
                "cannot be found, since the prior cannot be drawn from. Use pm.Truncated, or "
                "write the normalised density as a pm.Potential on a pm.Flat variable."
            ) from error
        kept = np.ones(WANTED_DRAWS, dtype=bool)
        for free, back in zip(restricted, there_and_back(*draws), strict=True):
            same = np.isclose(back, draws[drawn.index(free.variable)], rtol=1e-4, atol=1e-6)
            kept &= same.reshape(WANTED_DRAWS, -1).all(axis=1)
        through, total = through + int(kept.sum()), total + WANTED_DRAWS
        if through * MAX_ROUNDS * WANTED_DRAWS < MIN_DRAWS * total:
            raise EvidenceRefusedError(
                f"The transform of {names} keeps {through} of {total:,} draws of the prior, too "
                "few to normalise it. Use pm.Truncated for bounds, and give ordered values one "
                "plain distribution, with scalar parameters."
            )
    return math.log(through / total), math.sqrt(1 / through - 1 / total)
