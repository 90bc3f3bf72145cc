"""Work that does not depend on the point is done once, and not at every step of NUTS."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import DimShuffle

from linzoo.analytic.numerics import Array
from linzoo.mcmc.density import LOG_DENSITY, Density
from linzoo.mcmc.evaluation.batches import Batched
from linzoo.mcmc.graph import Graph, unpack

# A number is round if so many binary digits hold it exactly.
ROUND_BITS = 24


@dataclass(frozen=True, eq=False)
class Folded:
    """A symbolic log density in two vectors, `point` and `data`, and the `numbers` for `data`."""

    point: Any
    data: Any
    log_density: Any
    numbers: Array


def fold(density: Density) -> Folded:
    graph = density.graph
    fixed, evaluate = graph.once("/fixed", lambda: _fixed_parts(graph))
    results = evaluate(*(number[None] for number in density.numbers)) if fixed else []
    values = {
        variable: np.asarray(batch[0]) for variable, batch in zip(fixed, results, strict=True)
    }

    keys = {each: _key(each, value) for each, value in values.items() if value.dtype.kind == "f"}
    arrays = {key: values[each].squeeze() for each, key in keys.items()}
    numbers = np.concatenate([[], *(array.ravel() for array in arrays.values())], dtype=float)
    data = pt.tensor("data", shape=numbers.shape, dtype="float64")
    like = [pt.tensor(shape=array.shape, dtype="float64") for array in arrays.values()]
    pieces = dict(zip(arrays, unpack(data, like), strict=True))

    swaps = {}
    for variable, value in values.items():
        if variable in keys:
            squeezed = [axis for axis, length in enumerate(value.shape) if length == 1]
            swaps[variable] = pt.expand_dims(pieces[keys[variable]], squeezed).astype(
                variable.dtype
            )
        else:
            # Shapes, and checks that have passed. As constants, they simplify the graph.
            swaps[variable] = pt.constant(value, dtype=variable.dtype)
    log_density = graph_replace(graph.values[LOG_DENSITY], swaps, strict=False)
    return Folded(graph.point, data, log_density, numbers)


def _key(variable: Hashable, value: Array) -> Hashable:
    """The same for copies of one value, so that PyTensor does the work on them once.

    PyMC makes a copy for each term of the density. Round numbers are kept apart, since they are
    often equal by chance, and the code is to serve for any hyperparameters.
    """
    fractions, _ = np.frexp(value[np.isfinite(value)].astype(float))
    if np.all(fractions * 2**ROUND_BITS % 1 == 0):
        return variable
    return value.squeeze().shape, value.tobytes()


def _fixed_parts(graph: Graph) -> tuple[list[Any], Batched]:
    """The largest parts of the log density that follow from the numbers alone."""
    log_density = graph.values[LOG_DENSITY]
    nodes = list(toposort([log_density]))
    varying, from_numbers = {graph.point}, set(graph.numbers)
    for node in nodes:
        if not varying.isdisjoint(node.inputs):
            varying.update(node.outputs)
        elif not from_numbers.isdisjoint(node.inputs):
            from_numbers.update(node.outputs)

    fixed, needed = [], {log_density}
    for node in reversed(nodes):
        for output in filter(needed.__contains__, node.outputs):
            if output in from_numbers and _can_fold(output):
                fixed.append(output)
            else:
                needed.update(node.inputs)
    fixed += [number for number in graph.numbers if number in needed]
    return fixed, Batched(graph.numbers, fixed)


def _can_fold(variable: Any) -> bool:
    """A transpose costs nothing, and folding it would make a second copy of the matrix."""
    return type(variable.type) is pt.TensorType and not isinstance(variable.owner.op, DimShuffle)
