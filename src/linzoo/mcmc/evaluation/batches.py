"""Symbolic expressions as NumPy functions of many inputs at once."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.configdefaults import config
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors
from pytensor.xtensor.basic import xtensor_from_tensor
from pytensor.xtensor.type import XTensorType

from linzoo.analytic.numerics import Array
from linzoo.mcmc.evaluation.program import NUMBERS_PER_CALL, Program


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

    NumPy runs it if it can. If not, PyTensor does, a point at a time: in Python, or through numba
    if there will be `many`.
    """

    def __init__(
        self,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        fixed: Sequence[Any] = (),
        many: bool = False,
    ) -> None:
        self._inputs, self._outputs, self._fixed = list(inputs), list(outputs), list(fixed)
        self._mode = "NUMBA" if many else "FAST_COMPILE"
        self._program: Program | None = None
        self._single: Callable[..., list[Array]] | None = None

    def __call__(self, *arguments: Array) -> list[Array]:
        count = len(self._inputs)
        batches = [np.asarray(x)[:, None] for x in arguments[:count]]
        fixed = [np.asarray(x)[None, None] for x in arguments[count:]]
        return [x[:, 0].copy() for x in self.crossed(*batches, *fixed)]

    def crossed(self, *arguments: Array, watch: Callable[[int], None] | None = None) -> list[Array]:
        """The same, for arguments that all begin with two batch axes, which broadcast."""
        batch = np.broadcast_shapes(*(x.shape[:2] for x in arguments))
        inputs = [*self._inputs, *self._fixed]
        if self._single is None:
            try:
                self._program = self._program or Program(inputs, self._outputs)
                results = self._program(*arguments, watch=watch)
                return [np.broadcast_to(x, (*batch, *x.shape[2:])) for x in results]
            except Exception:
                # Loops, random steps and shapes that vary each fail in their own way. A fault in
                # the model itself is raised again below.
                self._single = _compile(inputs, self._outputs, self._mode)
        if watch:
            watch(NUMBERS_PER_CALL * batch[1])
        full = [np.broadcast_to(x, (*batch, *x.shape[2:])) for x in arguments]
        with np.errstate(all="ignore"):
            rows = [
                self._single(
                    *(np.array(x[at], each.dtype) for x, each in zip(full, inputs, strict=True))
                )
                for at in np.ndindex(batch)
            ]
        return [np.reshape(each, (*batch, *each[0].shape)) for each in zip(*rows, strict=True)]


def function_of(variables: Sequence[Any], outputs: Iterable[Any]) -> Callable[..., list[Array]]:
    """The outputs for a batch of values of each of a model's variables."""
    inputs = {each: pt.tensor(shape=each.type.shape, dtype=each.dtype) for each in variables}
    return Batched(list(inputs.values()), substitute(outputs, inputs))


def _compile(
    inputs: Sequence[Any], outputs: Sequence[Any], mode: str
) -> Callable[..., list[Array]]:
    # Inside a user's model with `check_bounds=False`, PyMC would drop the checks of the support.
    # Given a C++ compiler, PyTensor would spend seconds on it to fold a few constants.
    with pm.Model(model=None), config.change_flags(cxx=""):
        function: Callable[..., list[Array]] = pm.compile(
            inputs, outputs, mode=mode, random_seed=0, on_unused_input="ignore"
        )
    return function
