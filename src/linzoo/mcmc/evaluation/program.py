"""A PyTensor graph as a list of steps for NumPy to run, with no compiler to wait for."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Constant
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.tensor.blockwise import Blockwise

from linzoo.mcmc.evaluation.axes import is_tensor
from linzoo.mcmc.evaluation.steps import by_numpy, one_by_one

# A step that is done a point at a time costs as much, each time, as computing this many numbers.
NUMBERS_PER_CALL = 10_000


class Program:
    """Its arguments and results begin with two batch axes, which broadcast.

    Raises:
        NotImplementedError: if the graph has a loop or a random step.
    """

    @np.errstate(all="ignore")
    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        self._inputs, self._outputs = list(inputs), list(outputs)
        self._known: dict[Any, Any] = {}
        for leaf in set(graph_inputs(outputs, self._inputs)) - set(inputs):
            if not isinstance(leaf, Constant):
                raise NotImplementedError(f"{leaf} is neither an input nor a constant.")
            self._known[leaf] = np.asarray(leaf.data)[None, None] if is_tensor(leaf) else leaf.data
        self._steps: list[Any] = []
        self._inner: dict[Any, Program] = {}
        for node in toposort(outputs, self._inputs):
            op = node.op.core_op if isinstance(node.op, Blockwise) else node.op
            if isinstance(op, OpFromGraph):
                self._inner[node] = Program(op.inner_inputs, op.inner_outputs)
            elif isinstance(op, HasInnerGraph):
                raise NotImplementedError(f"{op} is a loop.")
            if all(each in self._known for each in node.inputs):
                self._run(node, self._known)
            else:
                self._steps.append(node)
        last_use = {each: node for node in self._steps for each in node.inputs}
        self._spent: dict[Any, list[Any]] = {node: [] for node in self._steps}
        for each in last_use.keys() - set(outputs):
            self._spent[last_use[each]].append(each)

    @np.errstate(all="ignore")
    def __call__(self, *arguments: Any, watch: Callable[[int], None] | None = None) -> list[Any]:
        """`watch` is told how many numbers each step takes for each row of the first batch axis."""
        values = self._known | dict(zip(self._inputs, arguments, strict=True))
        for node in self._steps:
            self._run(node, values, watch)
            for each in self._spent[node]:
                del values[each]
        return [values[each] for each in self._outputs]

    def _run(
        self, node: Any, values: dict[Any, Any], watch: Callable[[int], None] | None = None
    ) -> None:
        inputs = [values[each] for each in node.inputs]
        if node in self._inner:
            results, overhead = self._run_inner(node, inputs, watch), 0
        elif (together := by_numpy(node.op, node, inputs)) is not None:
            results, overhead = together, 0
        else:
            results, overhead = one_by_one(node, inputs), NUMBERS_PER_CALL
        values.update(zip(node.outputs, results, strict=True))
        if watch and is_tensor(node.outputs[0]) and len(results[0]) > 1:
            watch(results[0][0].size + overhead * results[0].shape[1])

    def _run_inner(
        self, node: Any, inputs: list[Any], watch: Callable[[int], None] | None
    ) -> list[Any]:
        """A Blockwise step has batch axes of its own, which join the second."""
        if not isinstance(node.op, Blockwise):
            return self._inner[node](*inputs, watch=watch)
        end = 2 + node.op.batch_ndim(node)
        batch = np.broadcast_shapes(*(x.shape[1:end] for x in inputs))
        joined = []
        for x in inputs:
            own = batch if math.prod(x.shape[1:end]) > 1 else x.shape[1:end]
            full = np.broadcast_to(x, (len(x), *own, *x.shape[end:]))
            joined.append(full.reshape(len(x), math.prod(own), *x.shape[end:]))
        results = []
        for x in self._inner[node](*joined, watch=watch):
            full = np.broadcast_to(x, (len(x), math.prod(batch), *x.shape[2:]))
            results.append(full.reshape(len(x), *batch, *x.shape[2:]))
        return results
