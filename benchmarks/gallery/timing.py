"""Wall time to a Monte Carlo error of 1% of a posterior sd, compiling included."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import numpy as np
import nutpie
import pymc as pm
from tabulation import table

import linzoo as lz
from gallery.references import least_effective_size

EFFECTIVE_DRAWS = 10_000
HEADER = ["Model", "Twin, s", "`pm.sample`, s", "Least ESS", "To an ESS of 10,000, s", "Ratio"]


def report(models):
    load_libraries()
    ratios = []

    def row(name, build):
        ours, answered = in_own_process(twin_seconds, build)
        if not answered:
            ratios.append(np.inf)
            return [name, f"refused in {ours:.2f}", "", "", "", "loss"]
        whole, effective, scaled = in_own_process(nuts_seconds, build)
        ratios.append(ours / scaled)
        times = [f"{ours:.2f}", f"{whole:.2f}", f"{effective:,.0f}", f"{scaled:.2f}"]
        return [name, *times, f"{ours / scaled:.2f}"]

    table(HEADER, (row(name, build) for name, build in models.items()))
    groups = {"Answered": [r for r in ratios if r < np.inf], "All, a refusal as a loss": ratios}
    table(
        ["Models", "Count", "Median ratio of our time to theirs"],
        ([label, len(some), f"{np.median(some):.2f}"] for label, some in groups.items() if some),
    )


def load_libraries():
    """Both sides import much on first use, so each runs once on a model outside the gallery."""

    def toy():
        with pm.Model() as model:
            pm.Normal("y", pm.Normal("mu"), pm.HalfNormal("sigma"), observed=[0.3, -1.2, 0.8])
        return model

    twin_seconds(toy)
    nuts_seconds(toy)


def in_own_process(measure, build):
    """A fork keeps the imports, and what it compiles in memory helps no later measurement."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(measure, build).result()


def twin_seconds(build):
    model = build()
    began = time.perf_counter()
    try:
        lz.twin(model, progress=False).summary()
    except lz.NoTwinError:
        return time.perf_counter() - began, False
    return time.perf_counter() - began, True


def nuts_seconds(build):
    """A default run's time and least effective size, and its time had it drawn enough."""
    model = build()
    with mock.patch.object(nutpie, "sample", wraps=nutpie.sample) as sample:
        began = time.perf_counter()
        idata = pm.sample(model=model, nuts_sampler="nutpie", random_seed=0, progressbar=False)
        whole = time.perf_counter() - began

    # The same run cut short at one draw leaves the cost of tuning, which is paid only once.
    began = time.perf_counter()
    nutpie.sample(*sample.call_args.args, **sample.call_args.kwargs | {"draws": 1})
    drawing = max(idata.posterior.attrs["sampling_time"] - (time.perf_counter() - began), 0)

    effective = least_effective_size(idata, [free.name for free in model.free_RVs])
    return whole, effective, whole + drawing * max(EFFECTIVE_DRAWS / effective - 1, 0)
