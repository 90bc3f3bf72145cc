"""A density's machine code: from this process, from the disk, or else newly compiled."""

import sys
from contextlib import suppress

import numpy as np
from pytensor.configdefaults import config

from linzoo.analytic.numerics import Array
from linzoo.mcmc.density import Density
from linzoo.mcmc.graph import structure
from linzoo.mcmc.native import store
from linzoo.mcmc.native.callbacks import call_log_density, compile_log_density
from linzoo.mcmc.native.digest import digest
from linzoo.mcmc.native.folding import Folded, fold

# Code is compared with the model at this many points about the start, to this relative error.
PROBES, ROUNDING, SINGLE_ROUNDING = 8, 1e-7, 1e-4


def compiled(density: Density) -> tuple[store.Callback, Array]:
    """The callback, and the numbers to call it with."""
    folded = fold(density)
    key = structure([folded.point, folded.data], [folded.log_density])
    callback = density.graph.once(key, lambda: _load_or_compile(density, folded, digest(key)))
    return callback, folded.numbers


def _load_or_compile(density: Density, folded: Folded, name: str | None) -> store.Callback:
    saved = store.load(name) if name else None
    if saved and _agrees(saved, density, folded):
        return saved
    print("linzoo is compiling this model for NUTS, which can take a minute.", file=sys.stderr)
    callback = _compile(density, folded)
    if name:
        store.save(name, callback)
    return callback


def _compile(density: Density, folded: Folded) -> store.Callback:
    """PyTensor keeps each operation's code on disk, unchecked. At any doubt, do without it."""
    # A damaged file can raise anything. A fault in the model itself is raised again below.
    with suppress(Exception):
        callback = compile_log_density(folded)
        if _agrees(callback, density, folded):
            return callback
    with config.change_flags(numba__cache=False):
        return compile_log_density(folded)


def _agrees(callback: store.Callback, density: Density, folded: Folded) -> bool:
    """Only the value matters: a wrong gradient would slow NUTS, but not bias it."""
    size = len(density.start)
    # The steps shrink to nothing, so that some points lie inside even a narrow support.
    lengths = np.linspace(1, 0, PROBES)[:, None] ** 4
    points = density.start + lengths * np.random.default_rng(0).uniform(-1, 1, (PROBES, size))
    expected = density.log_density(points) - density.offset
    found = np.array([call_log_density(callback, each, folded.numbers)[0] for each in points])
    # Where NumPy overflows, PyTensor's stabler expressions may not.
    known = np.isfinite(expected)
    rounding = SINGLE_ROUNDING if _is_single(density) else ROUNDING
    return bool(np.allclose(found[known], expected[known], rtol=rounding, atol=rounding))


def _is_single(density: Density) -> bool:
    numbers = [*density.model.value_vars, *density.numbers]
    return any(each.dtype == "float32" for each in numbers)
