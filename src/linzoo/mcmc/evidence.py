"""The evidence of any continuous PyMC model, by bridge sampling."""

from typing import Any

import numpy as np
import pymc as pm

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.errors import ConvergenceWarning, warn
from linzoo.analytic.numerics.maths.bridge import UNRELIABLE, bridge
from linzoo.analytic.numerics.streams import Stream
from linzoo.analytic.numerics.thresholds import MAX_R_HAT
from linzoo.mcmc.density import Density
from linzoo.mcmc.health import r_hat
from linzoo.mcmc.traces import Trace

MIN_DRAWS = 100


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


def points_of(density: Density, trace: Trace) -> Array:
    """The trace's draws of the free variables, unconstrained: (chain, draw, value)."""
    names = [variable.name for variable in density.model.free_RVs]
    expected = density.values(density.start[None], names)
    draws = {name: trace.take(name, expected[name].shape[1:]) for name in names}
    flat = {name: value.reshape(trace.size, *value.shape[2:]) for name, value in draws.items()}
    points = density.unconstrain(flat)
    if not np.isfinite(points).all():
        raise ValueError("Some draws lie outside the model's support. Are they from this model?")
    return points.reshape(*trace.shape, -1)


def evidence_at(density: Density, points: Array, seed: int) -> tuple[float, float]:
    count = points.shape[0] * points.shape[1]
    if count < MIN_DRAWS or points.shape[1] < 20:
        raise ValueError(f"Bridge sampling needs at least {MIN_DRAWS} draws, and 20 in each chain.")
    rng = Stream.BRIDGE.generator(seed)
    return bridge(points, density.log_density, rng, proposals=count)
