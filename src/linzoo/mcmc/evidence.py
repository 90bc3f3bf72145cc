"""The evidence of any continuous PyMC model, by bridge sampling."""

from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import NDArray
from pymc.distributions.continuous import FlatRV, HalfFlatRV

from linzoo.analytic.numerics import (
    MAX_R_HAT,
    UNRELIABLE,
    Array,
    ConvergenceWarning,
    EvidenceRefusedError,
    Stream,
    bridge,
    warn,
)
from linzoo.mcmc.density import Density
from linzoo.mcmc.health import r_hat
from linzoo.mcmc.support.restriction import log_share
from linzoo.mcmc.support.transforms import (
    angles,
    free_variables,
    require_jacobian,
    require_one_to_one,
)
from linzoo.mcmc.traces import Trace

MIN_DRAWS, MIN_CHAIN_LENGTH = 100, 20


def bridge_evidence(model: pm.Model, idata: Any, seed: int = 0) -> tuple[float, float]:
    density = Density(model)
    points = points_of(density, Trace(idata))
    estimate, error = evidence_at(density, points, seed)
    disagreement = r_hat(points).max()
    if error > UNRELIABLE or disagreement > MAX_R_HAT:
        warn(
            f"The evidence is unreliable: its standard error is at least {error:.2f}, and R-hat "
            f"is {disagreement:.2f}. Draw more, or reparameterise the model.",
            ConvergenceWarning,
        )
    return estimate, error


def flat_variables(model: pm.Model) -> list[str]:
    """Those whose prior is improper, and so has no natural height."""
    return [each.name for each in model.free_RVs if isinstance(each.owner.op, FlatRV | HalfFlatRV)]


def points_of(density: Density, trace: Trace) -> Array:
    """The trace's draws of the free variables, unconstrained: (chain, draw, value)."""
    names = [variable.name for variable in density.model.free_RVs]
    expected = density.values(density.start[None], names)
    draws = {name: trace.take(name, expected[name].shape[1:]) for name in names}
    for name in draws.keys() & density.labels.keys():
        draws[name] = trace.join([name], density.labels[name])
    flat = {name: value.reshape(trace.size, *value.shape[2:]) for name, value in draws.items()}
    points = density.unconstrain(flat)
    if not np.isfinite(points).all():
        raise ValueError("Some draws lie outside the model's support. Are they from this model?")
    return points.reshape(*trace.shape, -1)


def evidence_at(
    density: Density, points: Array, seed: int, jacobians_checked: bool = False
) -> tuple[float, float]:
    """The log evidence and its standard error, or an `EvidenceRefusedError` with the reason."""
    chains, length, size = points.shape
    if chains * length < MIN_DRAWS or length < MIN_CHAIN_LENGTH:
        raise EvidenceRefusedError(
            f"Bridge sampling needs at least {MIN_DRAWS} draws, and {MIN_CHAIN_LENGTH} in each "
            "chain."
        )
    variables = free_variables(density)
    for free in variables:
        if np.any(np.ptp(points[..., free.columns], axis=(0, 1)) == 0):
            raise EvidenceRefusedError(
                f"A value of {free.variable.name!r} never moves in the draws."
            )
        if free.untested and not jacobians_checked:
            require_jacobian(density, free, points.reshape(-1, size))
    may_fold = [free for free in variables if free.may_fold]

    circular = angles(density)
    points, centres = _one_turn(points, circular)

    def log_density(at: Array) -> Array:
        values = density.log_density(at)
        supported = at[np.isfinite(values)]
        if len(supported):
            for free in may_fold:
                require_one_to_one(density, free, supported)
        within_turn = np.all(np.abs(at[:, circular] - centres) <= np.pi, axis=1)
        return np.where(within_turn, values, -np.inf)

    rng = Stream.BRIDGE.generator(seed)
    share, share_error = log_share(density, variables, rng)
    estimate, error = bridge(points, log_density, rng, proposals=chains * length)
    return estimate - share, float(np.hypot(error, share_error))


def _one_turn(points: Array, circular: NDArray[np.bool_]) -> tuple[Array, Array]:
    """The points with each angle in the turn about its circular mean, and those means.

    An angle's density repeats every turn, and only one may be counted. This one does not cut
    through the posterior's peak.
    """
    directions = np.exp(1j * points[..., circular])
    centres = np.angle(directions.mean(axis=(0, 1)))
    turned = points.copy()
    turned[..., circular] = centres + np.angle(directions * np.exp(-1j * centres))
    return turned, centres
