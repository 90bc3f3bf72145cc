"""NUTS on a `Density`, through nutpie."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import nutpie
import xarray as xr

from linzoo.analytic.numerics import Array, Stream, require_room, serial_blas
from linzoo.mcmc.density import Density
from linzoo.mcmc.native.callbacks import copy_draw
from linzoo.mcmc.native.compiled import compiled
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


def sample(density: Density, settings: Settings, low_rank: bool = True) -> Run:
    """With `low_rank`, tuning learns the strongest correlations as well as the scales."""
    total = settings.chains * settings.draws
    require_room(f"{total:,} draws", 4 * total * (len(density.start) + 5), "Ask for fewer.")
    began = time.perf_counter()
    model = _nutpie_model(density)

    ready = time.perf_counter()
    # nutpie's default cutoff of 100 leaves in correlations that cost most of the efficiency.
    correlations = {"adaptation": "low_rank", "mass_matrix_eigval_cutoff": 2.0} if low_rank else {}
    with serial_blas():
        trace = nutpie.sample(
            model,
            draws=settings.draws,
            tune=settings.tune,
            chains=settings.chains,
            seed=int(Stream.NUTS.generator(settings.seed).integers(1, 2**62)),
            target_accept=settings.target_accept,
            save_warmup=False,
            progress_bar=settings.progress,
            **correlations,
        )
    points = trace.posterior["point"].to_numpy()
    statistics = trace.sample_stats.to_dataset()
    return Run(points, statistics, time.perf_counter() - ready, ready - began)


def _nutpie_model(density: Density) -> Any:
    """What `nutpie.compile_pymc_model` gives for a model whose one variable is a flat vector."""
    (log_density, numbers), size = compiled(density), len(density.start)

    def jittered_start(seed: int) -> Array:
        return density.start + np.random.default_rng(seed).uniform(-1, 1, size)

    return nutpie.compile_pymc.CompiledPyMCModel(
        compiled_logp_func=log_density,
        compiled_expand_func=copy_draw(),
        user_data=numbers,
        initial_point_func=jittered_start,
        _n_dim=size,
        n_expanded=size,
        _shapes={"point": (size,)},
        shape_info=(["point"], [slice(size)], [(size,)]),
        dims={},
        _coords={},
        shared_data={},
        shared_var_keys={},
        logp_func=None,
        expand_func=None,
    )
