"""The two C functions that nutpie calls: the log density with its gradient, and a copy of a draw.

`nutpie.compile_pymc_model` would make both anew for each model, in every process.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.np.numpy_support import carray
from pytensor.compile.io import In
from pytensor.compile.maker import FunctionMaker
from pytensor.compile.mode import get_mode
from pytensor.gradient import grad
from pytensor.graph.rewriting.utils import rewrite_graph

from linzoo.analytic.numerics import Array
from linzoo.mcmc.native import store
from linzoo.mcmc.native.folding import Folded

DOUBLES = types.CPointer(types.float64)
# nutpie takes a positive status for a divergence, and goes on.
DONE, DIVERGED = 0, 1


def compile_log_density(folded: Folded) -> store.Callback:
    function, length = _with_gradient(folded), len(folded.numbers)

    def log_density(size: int, point: Any, gradient: Any, value: Any, data: Any) -> int:
        try:
            height, slopes = function(carray(point, size), carray(data, length))
        except Exception:
            return DIVERGED
        value[0] = height.item()
        finite = np.isfinite(value[0])
        for k in range(len(slopes)):
            gradient[k] = slopes[k]
            finite &= np.isfinite(slopes[k])
        return DONE if finite else DIVERGED

    signature = types.int64(types.uint64, DOUBLES, DOUBLES, DOUBLES, DOUBLES)
    return store.compile_callback(log_density, signature)


def call_log_density(callback: store.Callback, point: Array, numbers: Array) -> tuple[float, Array]:
    """The value and the gradient, as nutpie gets them. The value is NaN if the code raised."""
    doubles = np.ctypeslib.ndpointer(np.float64, flags="C_CONTIGUOUS")
    prototype = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[doubles] * 4)
    gradient, value = np.full(len(point), np.nan), np.full(1, np.nan)
    prototype(callback.address)(len(point), point, gradient, value, numbers)
    return float(value[0]), gradient


@cache
def copy_draw() -> store.Callback:
    def copy(size: int, _: int, point: Any, draw: Any, __: Any) -> int:
        for k in range(size):
            draw[k] = point[k]
        return DONE

    callback = store.load("copy")
    if callback is None:
        signature = types.int64(types.uint64, types.uint64, DOUBLES, DOUBLES, DOUBLES)
        callback = store.compile_callback(copy, signature)
        store.save("copy", callback)
    return callback


def _with_gradient(folded: Folded) -> Any:
    """A numba function of the point and the data, which is compiled along with its caller."""
    # Only a process that has to compile needs this import.
    from pytensor.link.numba.dispatch.basic import numba_funcify

    # As PyMC does, make the expressions stable before differentiating them. Rewrites work in
    # place, so they get a clone of a graph that others share.
    value: Any = rewrite_graph(folded.log_density, ["canonicalize", "stabilize"], clone=True)
    gradient = grad(value, folded.point, disconnected_inputs="ignore")
    inputs, outputs = [In(folded.point), In(folded.data)], [value, gradient]
    mode = get_mode("NUMBA").including("local_check_parameter_to_ninf_switch")
    # `pm.compile` would add an entry from Python, for which LLVM optimises the whole again.
    return numba_funcify(FunctionMaker(inputs, outputs, mode, on_unused_input="ignore").fgraph)
