"""One step of a PyTensor graph, done by NumPy for a whole batch of points.

PyTensor's own vectorising leaves products, indexing and solves to loops in Python, which are up to
a hundred times slower.
"""

import math
from collections.abc import Callable
from functools import cache, partial, reduce, singledispatch
from typing import Any

import numpy as np
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.ops import DeepCopyOp, ViewOp
from pytensor.conditional.op import IfElse
from pytensor.scalar import basic as scalar
from pytensor.scalar.math import Log1mexp, Softplus
from pytensor.tensor import basic, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp, Repeat
from pytensor.tensor.linalg.decomposition.cholesky import Cholesky
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.math import Dot
from pytensor.tensor.reshape import JoinDims, SplitDims
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.utils import import_func_from_string

from linzoo.analytic.numerics import Array
from linzoo.mcmc.evaluation import axes, matrices
from linzoo.mcmc.evaluation.axes import BATCH_AXES

type Outputs = list[Array] | None


def _smallest_first(function: np.ufunc, *terms: Array) -> Array:
    return reduce(function, sorted(terms, key=np.size))


def _power(x: Array, power: Array) -> Array:
    """NumPy is quick with a square only if the 2 is a plain number."""
    if power.size > 1:
        return x**power
    return x if power.item() == 1 else np.asarray(x ** power.item())


def _shaped_like(like: Array, x: Array) -> Array:
    return np.broadcast_to(x, x.shape[:2] + np.broadcast_shapes(like.shape[2:], x.shape[2:]))


# What PyTensor names no NumPy function for, or a slow one.
ELEMENTWISE: dict[type, Callable[..., Any]] = {
    scalar.Add: partial(_smallest_first, np.add),
    scalar.Mul: partial(_smallest_first, np.multiply),
    scalar.Cast: lambda x: x,
    scalar.Identity: lambda x: x,
    scalar.Clip: np.clip,
    scalar.Second: _shaped_like,
    scalar.Pow: _power,
    Softplus: lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    Log1mexp: lambda x: np.where(x < -math.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
}


_imported = cache(import_func_from_string)


def _named_function(scalar_op: Any) -> Any:
    spec = getattr(scalar_op, "nfunc_spec", None)
    return _imported(spec[0]) if spec else None


@singledispatch
def by_numpy(op: Any, node: Any, inputs: list[Any]) -> Outputs:
    """The step's outputs, or None if it has to be done a point at a time."""
    return None


@by_numpy.register
def _elementwise(op: Elemwise, node: Any, inputs: list[Any]) -> Outputs:
    kind, dtype = type(op.scalar_op), axes.dtype_of(node.outputs[0])
    function = ELEMENTWISE.get(kind) or _named_function(op.scalar_op)
    if function is None:
        return None
    if dtype.kind != "b" and kind is not scalar.Switch:
        # NumPy would take the log of a small integer in half precision, and add booleans by `or`.
        inputs = [x if x.dtype == float else x.astype(dtype) for x in inputs]
    return [np.asarray(function(*inputs), dtype)]


@by_numpy.register
def _reduced(op: CAReduce, node: Any, inputs: list[Any]) -> Outputs:
    function, (x,) = _named_function(op.scalar_op), inputs
    if function is None:
        return None
    own = range(x.ndim - BATCH_AXES) if op.axis is None else op.axis
    return [function.reduce(x, tuple(k + BATCH_AXES for k in own), axes.dtype_of(node.outputs[0]))]


@by_numpy.register
def _accumulated(op: CumOp, node: Any, inputs: list[Any]) -> Outputs:
    function = np.cumsum if op.mode == "add" else np.cumprod
    return [function(inputs[0], op.axis + BATCH_AXES)]


@by_numpy.register
def _blockwise(op: Blockwise, node: Any, inputs: list[Any]) -> Outputs:
    """Only these three take any number of batch axes."""
    core: Any = op.core_op
    return by_numpy(core, node, inputs) if type(core) in (Dot, Cholesky, SolveTriangular) else None


@by_numpy.register
def _product(op: Dot, node: Any, inputs: list[Any]) -> Outputs:
    return [matrices.product(*inputs)]


@by_numpy.register
def _cholesky(op: Cholesky, node: Any, inputs: list[Any]) -> Outputs:
    return [matrices.cholesky(inputs[0], op.lower)]


@by_numpy.register
def _solved(op: SolveTriangular, node: Any, inputs: list[Any]) -> Outputs:
    return None if op.unit_diagonal else [matrices.solve(inputs[0], inputs[1], op.lower, op.b_ndim)]


@by_numpy.register
def _transposed(op: DimShuffle, node: Any, inputs: list[Any]) -> Outputs:
    (x,) = inputs
    order = [axis + BATCH_AXES for axis in (*op.shuffle, *op.drop)]
    lengths = [1 if axis == "x" else x.shape[axis + BATCH_AXES] for axis in op.new_order]
    return [x.transpose(0, 1, *order).reshape(*x.shape[:2], *lengths)]


@by_numpy.register(subtensor.Subtensor | subtensor.AdvancedSubtensor | basic.Split | Repeat)
@by_numpy.register(basic.ExtractDiag | Reshape | JoinDims | SplitDims)
def _rearranged(op: Any, node: Any, inputs: list[Any]) -> Outputs:
    """The step is done to the positions of the values, which shows where each one goes."""
    x, *others = inputs
    if not axes.fixed(others):
        return None
    moves = _perform(node, [_positions(x), *axes.at(node.inputs[1:], others)])
    return [np.take(x.reshape(*x.shape[:2], -1), moved, axis=2) for moved in moves]


@by_numpy.register(subtensor.IncSubtensor | subtensor.AdvancedIncSubtensor)
def _scattered(op: Any, node: Any, inputs: list[Any]) -> Outputs:
    """x, with y put at or added to some of its positions."""
    if not axes.fixed(inputs[2:]) or getattr(op, "ignore_duplicates", False):
        return None
    x, y = axes.in_full_batches(inputs[:2])
    index = subtensor.unflatten_index_variables(axes.at(node.inputs[2:], inputs[2:]), op.idx_list)
    targets, count = np.asarray(_positions(x)[index]), math.prod(x.shape[:2])
    values = np.broadcast_to(axes.padded(y, targets.ndim), (*y.shape[:2], *targets.shape))
    flat = np.array(x, axes.dtype_of(node.outputs[0]), order="C").reshape(count, -1)
    if op.set_instead_of_inc:
        flat[:, targets.ravel()] = values.reshape(count, -1)
    else:
        cells = np.arange(count)[:, None] * flat.shape[1] + targets.ravel()
        sums = np.bincount(cells.ravel(), values.ravel(), flat.size).reshape(flat.shape)
        np.add(flat, sums, out=flat, casting="unsafe")
    return [flat.reshape(x.shape)]


@by_numpy.register
def _filled(op: basic.Alloc, node: Any, inputs: list[Any]) -> Outputs:
    x, *lengths = inputs
    if not axes.fixed(lengths):
        return None
    shape = (*x.shape[:2], *(each.item() for each in lengths))
    return [np.broadcast_to(axes.padded(x, len(lengths)), shape)]


@by_numpy.register
def _joined(op: basic.Join, node: Any, inputs: list[Any]) -> Outputs:
    return [np.concatenate(axes.in_full_batches(inputs), op.axis + BATCH_AXES)]


@by_numpy.register
def _listed(op: basic.MakeVector, node: Any, inputs: list[Any]) -> Outputs:
    return [np.stack(axes.in_full_batches(inputs), BATCH_AXES)] if inputs else None


@by_numpy.register(Shape | Shape_i)
def _measured(op: Any, node: Any, inputs: list[Any]) -> Outputs:
    if not axes.is_tensor(node.inputs[0]):
        return None
    shape = inputs[0].shape[BATCH_AXES:]
    return [np.array([[shape[op.i] if type(op) is Shape_i else shape]], dtype=np.int64)]


@by_numpy.register
def _chosen(op: IfElse, node: Any, inputs: list[Any]) -> Outputs:
    if len(node.outputs) > 1 or not axes.is_tensor(node.outputs[0]):
        return None
    condition, if_true, if_false = inputs
    return [np.where(axes.padded(condition, node.outputs[0].ndim), if_true, if_false)]


@by_numpy.register
def _checked(op: CheckParameterValue, node: Any, inputs: list[Any]) -> Outputs:
    if not op.can_be_replaced_by_ninf:
        return None
    x, valid = inputs[0], reduce(np.logical_and, inputs[1:])
    return [np.where(axes.padded(valid, x.ndim - BATCH_AXES), x, -np.inf)]


@by_numpy.register(SpecifyShape | ViewOp | DeepCopyOp)
def _unchanged(op: Any, node: Any, inputs: list[Any]) -> Outputs:
    return inputs[:1]


def one_by_one(node: Any, inputs: list[Any]) -> list[Any]:
    """The step's outputs, by PyTensor's own code for a single point."""
    tensors = [x for x, each in zip(inputs, node.inputs, strict=True) if axes.is_tensor(each)]
    batch = np.broadcast_shapes((1, 1), *(x.shape[:2] for x in tensors))
    results = [_perform(node, axes.at(node.inputs, inputs, index)) for index in np.ndindex(batch)]
    outputs = []
    for column, variable in zip(zip(*results, strict=True), node.outputs, strict=True):
        if axes.is_tensor(variable):
            outputs.append(np.stack(column).reshape(*batch, *np.shape(column[0])))
        else:
            (only,) = column
            outputs.append(only)
    return outputs


def _perform(node: Any, inputs: list[Any]) -> list[Any]:
    cells: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, inputs, cells)
    return [cell[0] for cell in cells]


def _positions(x: Array) -> Any:
    return np.arange(math.prod(x.shape[2:])).reshape(x.shape[2:])
