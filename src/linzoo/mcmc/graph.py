"""A PyMC model's log density as a function of one flat vector, with its numbers taken out.

Compiling takes seconds, and sampling a fraction of one. Two models that differ only in their
data and constants have the same `Graph`, so they share whatever has been compiled for it.
"""

import math
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.sparse.type import SparseTensorType

from linzoo.analytic.numerics import Array
from linzoo.mcmc.evaluation.batches import has_dims, substitute

CACHED_GRAPHS = 32
_graphs: OrderedDict[Hashable, "Graph"] = OrderedDict()


@dataclass(frozen=True, eq=False)
class Graph:
    """Symbolic values, by name, as functions of `point` and `numbers`.

    They read the point only through its `pieces`, one for each of the model's free variables.
    """

    point: Any
    pieces: list[Any]
    numbers: list[Any]
    values: dict[str, Any]
    _compiled: dict[Hashable, Any] = field(default_factory=dict)

    def once[T](self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._compiled:
            self._compiled[key] = make()
        result: T = self._compiled[key]
        return result


def unpack(vector: Any, like: Sequence[Any]) -> list[Any]:
    """Consecutive pieces of a symbolic vector, with the shapes and dtypes of `like`."""
    pieces, start = [], 0
    for each in like:
        shape = each.type.shape
        piece = vector[start : start + math.prod(shape)] if shape else vector[start]
        pieces.append((piece.reshape(shape) if len(shape) > 1 else piece).astype(each.dtype))
        start += math.prod(shape)
    return pieces


def flatten(
    model: pm.Model, values: dict[str, Any], shapes: Sequence[tuple[int, ...]]
) -> tuple[Graph, list[Array]]:
    """The graph of `values`, which depend on the model's value variables, and its numbers."""
    point = pt.tensor("point", shape=(sum(map(math.prod, shapes)),), dtype="float64")
    like = [
        pt.tensor(shape=shape, dtype=v.dtype)
        for v, shape in zip(model.value_vars, shapes, strict=True)
    ]
    swaps = dict(zip(model.value_vars, unpack(point, like), strict=True))

    written = set(graph_inputs([*model.basic_RVs, *model.deterministics, *model.potentials]))
    symbols, numbers = [], []
    leaves: list[Any] = [leaf for leaf in graph_inputs(values.values()) if leaf not in swaps]
    for leaf in leaves:
        if not isinstance(leaf.type, pt.TensorType) and not has_dims(leaf):
            continue
        number = leaf.get_value(borrow=True) if isinstance(leaf, SharedVariable) else leaf.data
        # What stays in the graph is copied, since the cache outlives changes to a user's array.
        if _is_sparse(leaf):
            swaps[leaf] = leaf.type.constant_type(leaf.type, number.copy())
        elif _is_replaceable(np.asarray(number), leaf in written):
            numbers.append(np.asarray(number))
            symbols.append(pt.tensor(shape=number.shape, dtype=leaf.dtype))
            swaps[leaf] = symbols[-1]
        elif isinstance(leaf, SharedVariable) or leaf.ndim:
            swaps[leaf] = pt.constant(np.array(number), dtype=leaf.dtype)

    # Substituting may copy the graph, so the pieces go through it too.
    outputs = substitute([*values.values(), *model.value_vars], swaps)
    key = (tuple(values), structure([point, *symbols], outputs))
    named, pieces = dict(zip(values, outputs, strict=False)), outputs[len(values) :]
    graph = _graphs.setdefault(key, Graph(point, pieces, symbols, named))
    _graphs.move_to_end(key)
    if len(_graphs) > CACHED_GRAPHS:
        _graphs.popitem(last=False)
    return graph, numbers


def _is_sparse(variable: Any) -> bool:
    return isinstance(variable.type, SparseTensorType)


def _is_replaceable(number: Array, written_by_user: bool) -> bool:
    """Integers stay, and so do PyMC's own whole numbers and halves, so powers compile well."""
    if number.dtype.kind != "f":
        return False
    return written_by_user or number.ndim > 0 or 2 * float(number) % 1 > 0


def structure(inputs: Sequence[Any], outputs: Sequence[Any]) -> Hashable:
    """Equal for two graphs only if they compute the same function of their inputs."""
    labels: dict[Any, Hashable] = {each: (k, each.type) for k, each in enumerate(inputs)}

    def label(variable: Any) -> Any:
        if variable in labels:
            return labels[variable]
        return _contents(variable) if isinstance(variable, Constant) else variable

    steps = []
    for k, node in enumerate(toposort(outputs)):
        types = tuple(output.type for output in node.outputs)
        steps.append((node.op, tuple(map(label, node.inputs)), types))
        labels.update({output: (k, j) for j, output in enumerate(node.outputs)})
    return tuple(steps), tuple(map(label, outputs)), tuple(each.type for each in inputs)


def _contents(constant: Any) -> Any:
    """PyTensor's own signature calls two sparse matrices equal when they are merely close."""
    data = constant.data
    if _is_sparse(constant):
        parts = (data.data, data.indices, data.indptr)
        return constant.type, data.shape, *(part.tobytes() for part in parts)
    return constant.signature()
