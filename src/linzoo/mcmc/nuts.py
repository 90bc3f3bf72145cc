"""NUTS on a `Density`, through nutpie."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import nutpie
import pymc as pm
import xarray as xr
from pytensor.compile.sharedvalue import shared
from pytensor.configdefaults import config
from pytensor.graph.replace import graph_replace

from linzoo.analytic.numerics import Array, Stream, require_room, serial_blas
from linzoo.mcmc.density import LOG_DENSITY, Density
from linzoo.mcmc.graph import unpack
from linzoo.mcmc.settings import Settings


@dataclass(frozen=True, eq=False)
class Run:
    """`points` is (chain, draw, unconstrained value). `seconds` leaves out compiling."""

    points: Array
    statistics: xr.Dataset
    seconds: float
    compile_seconds: float

    @property
    def flat(self) -> Array:
        return self.points.reshape(-1, self.points.shape[2])


def sample(density: Density, settings: Settings) -> Run:
    total = settings.chains * settings.draws
    require_room(f"{total:,} draws", 4 * total * (len(density.start) + 5), "Ask for fewer.")
    began = time.perf_counter()
    packed = np.concatenate(
        [each.ravel() for each in (density.start, *density.numbers)], dtype=float
    )
    compiled = density.graph.once("/nuts", lambda: _compile(density, packed)).with_data(
        numbers=packed
    )

    ready = time.perf_counter()
    # nutpie's default cutoff of 100 leaves in correlations that cost most of the efficiency.
    with serial_blas():
        trace = nutpie.sample(
            compiled,
            draws=settings.draws,
            tune=settings.tune,
            chains=settings.chains,
            seed=int(Stream.NUTS.generator(settings.seed).integers(1, 2**62)),
            target_accept=settings.target_accept,
            adaptation="low_rank",
            mass_matrix_eigval_cutoff=2.0,
            save_warmup=False,
            progress_bar=settings.progress,
        )
    points = density.start + trace.posterior["step"].to_numpy()
    statistics = trace.sample_stats.to_dataset()
    return Run(points, statistics, time.perf_counter() - ready, ready - began)


def _compile(density: Density, packed: Array) -> Any:
    """A model with one flat vector, whose numbers are replaceable data.

    They are packed into one array because nutpie's compile time grows with the count of arrays.
    """
    graph = density.graph
    data = shared(packed, name="numbers", shape=packed.shape)
    start, *numbers = unpack(data, [graph.point, *graph.numbers])
    with pm.Model(model=None) as wrapper:
        step = pm.Flat("step", shape=density.start.shape)
        swaps = {graph.point: start + step, **dict(zip(graph.numbers, numbers, strict=True))}
        pm.Potential("density", graph_replace(graph.values[LOG_DENSITY], swaps, strict=False))
    # nutpie names its own mode for the gradient. This one spares compiling the starting point.
    with config.change_flags(mode="FAST_COMPILE"):
        return nutpie.compile_pymc_model(wrapper, var_names=["step"])
