"""Symbolic expressions as NumPy functions of many inputs at once."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.configdefaults import config
from pytensor.graph.replace import graph_replace, vectorize_graph
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors
from pytensor.xtensor.basic import xtensor_from_tensor
from pytensor.xtensor.type import XTensorType

from linzoo.analytic.numerics import Array


def has_dims(variable: Any) -> bool:
    """Whether it comes from `pymc.dims`, whose axes have names."""
    return isinstance(variable.type, XTensorType)


def tensor(variable: Any) -> Any:
    return variable.values if has_dims(variable) else variable


def substitute(outputs: Iterable[Any], swaps: Mapping[Any, Any]) -> list[Any]:
    """The outputs in terms of the new tensors, with no named axis left in their graph."""
    typed = {
        old: xtensor_from_tensor(new, old.type.dims) if has_dims(old) else new
        for old, new in swaps.items()
    }
    results: Any = graph_replace([tensor(output) for output in outputs], typed, strict=False)
    if any(map(has_dims, ancestors(results))):
        results = rewrite_graph(results, include=["lower_xtensor"], clone=True)
    return list(results)


class Batched:
    """The outputs for a batch of each input, followed by one value of each of `fixed`.

    NumPy runs it, so there is no compiler to wait for.
    """

    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Any], fixed: Sequence[Any] = ()):
        self._inputs, self._outputs, self._fixed = list(inputs), list(outputs), list(fixed)
        self._together: Callable[..., list[Array]] | None = None
        self._single: Callable[..., list[Array]] | None = None

    @np.errstate(all="ignore")
    def __call__(self, *arguments: Array) -> list[Array]:
        if self._single is None:
            try:
                return self._all_at_once(arguments)
            except Exception:
                # Ops such as `ifelse` and sparse products take no batch axis, and each fails in
                # its own way. A fault in the model itself is raised again below.
                self._single = _compile([*self._inputs, *self._fixed], self._outputs)
        batches, fixed = arguments[: len(self._inputs)], arguments[len(self._inputs) :]
        rows = [self._single(*map(np.asarray, row), *fixed) for row in zip(*batches, strict=True)]
        return [np.stack(column) for column in zip(*rows, strict=True)]

    def _all_at_once(self, arguments: Sequence[Array]) -> list[Array]:
        if self._together is None:
            batches = {
                x: pt.tensor(shape=(None, *x.type.shape), dtype=x.dtype) for x in self._inputs
            }
            results = vectorize_graph(self._outputs, batches)
            self._together = _compile([*batches.values(), *self._fixed], results)
        # An output that does not depend on the inputs comes back without the batch axis.
        return [
            value if value.ndim > output.ndim else np.repeat(value[None], len(arguments[0]), axis=0)
            for value, output in zip(self._together(*arguments), self._outputs, strict=True)
        ]


def function_of(variables: Sequence[Any], outputs: Iterable[Any]) -> Callable[..., list[Array]]:
    """The outputs for a batch of values of each of a model's variables."""
    inputs = {each: pt.tensor(shape=each.type.shape, dtype=each.dtype) for each in variables}
    function = Batched(list(inputs.values()), substitute(outputs, inputs))

    def call(*batches: Array) -> list[Array]:
        return function(*(x.astype(v.dtype) for x, v in zip(batches, variables, strict=True)))

    return call


def _compile(inputs: Sequence[Any], outputs: Sequence[Any]) -> Callable[..., list[Array]]:
    # Inside a user's model with `check_bounds=False`, PyMC would drop the checks of the support.
    # Given a C++ compiler, PyTensor would spend seconds on it to fold a few constants.
    with pm.Model(model=None), config.change_flags(cxx=""):
        function: Callable[..., list[Array]] = pm.compile(
            inputs, outputs, mode="FAST_COMPILE", on_unused_input="ignore"
        )
    return function
