"""One step of a PyTensor graph, done by NumPy for a whole batch of points.

Every tensor has two batch axes before its own, and they broadcast. PyTensor's own vectorising
leaves products, indexing and solves to loops in Python, which are up to a hundred times slower.
"""

import math
from collections.abc import Callable
from functools import partial, reduce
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

from linzoo.analytic.numerics import Array, stacks

BATCH_AXES = 2

# These only move the values of their first input about.
REARRANGING = (
    *(subtensor.Subtensor, subtensor.AdvancedSubtensor, basic.Split, basic.ExtractDiag),
    *(Reshape, Repeat, JoinDims, SplitDims),
)
# What PyTensor does not name a NumPy function for.
ELEMENTWISE: dict[type, Callable[..., Any]] = {
    scalar.Cast: lambda x: x,
    scalar.Identity: lambda x: x,
    scalar.Clip: np.clip,
    scalar.Second: lambda like, x: np.broadcast_to(x, (*x.shape[:2], *_core(like, x))),
    scalar.Pow: lambda x, power: x ** (power.item() if power.size == 1 else power),
    Softplus: lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    Log1mexp: lambda x: np.where(x < -math.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
}


def is_tensor(variable: Any) -> bool:
    """Anything else, such as a sparse matrix, has no batch axes."""
    kind = type(variable.type)
    return kind is basic.TensorType or kind is scalar.ScalarType


def by_numpy(node: Any, inputs: list[Any]) -> list[Any] | None:
    """The step's outputs, or None if it has to be done a point at a time."""
    op = node.op.core_op if isinstance(node.op, Blockwise) else node.op
    if isinstance(op, Dot):
        return [_product(*inputs)]
    if isinstance(op, Cholesky):
        return [_cholesky(inputs[0], op.lower)]
    if isinstance(op, SolveTriangular) and not op.unit_diagonal:
        return [_solve(inputs[0], inputs[1], op.lower, op.b_ndim)]
    if isinstance(node.op, Blockwise):
        return None
    if isinstance(op, Elemwise):
        function = _elementwise(op.scalar_op)
        return [_apply(function, inputs, node)] if function else None
    if isinstance(op, REARRANGING) and _fixed(inputs[1:]):
        return _rearranged(node, inputs)
    if isinstance(op, subtensor.IncSubtensor | subtensor.AdvancedIncSubtensor):
        plain = _fixed(inputs[2:]) and not getattr(op, "ignore_duplicates", False)
        return [_scattered(node, inputs)] if plain else None
    result = _on_axes(op, inputs, node) if len(node.outputs) == 1 and inputs else None
    return None if result is None else [result]


def _on_axes(op: Any, inputs: list[Any], node: Any) -> Any:
    """Steps that need only to have their axes counted from further on."""
    x = inputs[0]
    if not all(map(is_tensor, node.inputs)):
        return None
    if isinstance(op, DimShuffle):
        order = [axis + BATCH_AXES for axis in (*op.shuffle, *op.drop)]
        lengths = [1 if axis == "x" else x.shape[axis + BATCH_AXES] for axis in op.new_order]
        return x.transpose(0, 1, *order).reshape(*x.shape[:2], *lengths)
    if isinstance(op, CAReduce) and (function := _named_function(op.scalar_op)):
        axes = range(x.ndim - BATCH_AXES) if op.axis is None else op.axis
        return function.reduce(x, tuple(k + BATCH_AXES for k in axes), node.outputs[0].dtype)
    if isinstance(op, CumOp):
        return (np.cumsum if op.mode == "add" else np.cumprod)(x, op.axis + BATCH_AXES)
    if isinstance(op, Shape):
        return np.array([[x.shape[2:]]], dtype=np.int64)
    if isinstance(op, Shape_i):
        return np.array([[x.shape[op.i + BATCH_AXES]]], dtype=np.int64)
    if isinstance(op, basic.Alloc) and _fixed(inputs[1:]):
        lengths = [each.item() for each in inputs[1:]]
        return np.broadcast_to(_padded(x, len(lengths)), (*x.shape[:2], *lengths))
    if isinstance(op, basic.Join):
        return np.concatenate(_in_full_batches(inputs), op.axis + BATCH_AXES)
    if isinstance(op, basic.MakeVector):
        return np.stack(_in_full_batches(inputs), BATCH_AXES)
    if isinstance(op, IfElse):
        return np.where(_padded(x, node.outputs[0].ndim), inputs[1], inputs[2])
    if isinstance(op, CheckParameterValue) and op.can_be_replaced_by_ninf:
        valid = reduce(np.logical_and, inputs[1:])
        return np.where(_padded(valid, x.ndim - BATCH_AXES), x, -np.inf)
    return x if isinstance(op, SpecifyShape | ViewOp | DeepCopyOp) else None


def one_by_one(node: Any, inputs: list[Any]) -> list[Any]:
    """The step's outputs, by PyTensor's own code for a single point."""
    tensors = [x for x, each in zip(inputs, node.inputs, strict=True) if is_tensor(each)]
    batch = np.broadcast_shapes((1, 1), *(x.shape[:2] for x in tensors))
    results = [_perform(node, _at(node.inputs, inputs, index)) for index in np.ndindex(batch)]
    outputs = []
    for column, variable in zip(zip(*results, strict=True), node.outputs, strict=True):
        if is_tensor(variable):
            outputs.append(np.stack(column).reshape(*batch, *np.shape(column[0])))
        else:
            (only,) = column
            outputs.append(only)
    return outputs


def _at(variables: list[Any], inputs: list[Any], index: tuple[int, ...] = (0, 0)) -> list[Any]:
    """The inputs' values at one place in the batch."""
    return [
        x[index[0] % x.shape[0], index[1] % x.shape[1], ...] if is_tensor(variable) else x
        for variable, x in zip(variables, inputs, strict=True)
    ]


def _perform(node: Any, inputs: list[Any]) -> list[Any]:
    cells: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, inputs, cells)
    return [cell[0] for cell in cells]


def _fixed(inputs: list[Any]) -> bool:
    return all(x.shape[:2] == (1, 1) for x in inputs)


def _core(*inputs: Array) -> tuple[int, ...]:
    return np.broadcast_shapes(*(x.shape[2:] for x in inputs))


def _padded(x: Array, ndim: int) -> Array:
    """With so many axes of its own, as broadcasting would add them."""
    return x.reshape(x.shape[:2] + (1,) * (ndim + BATCH_AXES - x.ndim) + x.shape[2:])


def _in_full_batches(inputs: list[Array]) -> list[Array]:
    batch = np.broadcast_shapes(*(x.shape[:2] for x in inputs))
    return [np.broadcast_to(x, (*batch, *x.shape[2:])) for x in inputs]


def _named_function(op: Any) -> Any:
    spec = getattr(op, "nfunc_spec", None)
    return import_func_from_string(spec[0]) if spec else None


def _elementwise(op: Any) -> Callable[..., Any] | None:
    function = ELEMENTWISE.get(type(op)) or _named_function(op)
    if isinstance(op, scalar.Add | scalar.Mul):
        return partial(_smallest_first, function)
    return function


def _smallest_first(function: np.ufunc, *terms: Array) -> Array:
    return reduce(function, sorted(terms, key=np.size))


def _apply(function: Callable[..., Any], inputs: list[Array], node: Any) -> Array:
    dtype = np.dtype(node.outputs[0].dtype)
    if dtype.kind != "b" and not isinstance(node.op.scalar_op, scalar.Switch):
        # NumPy would take the log of a small integer in half precision, and add booleans by `or`.
        inputs = [x if x.dtype.kind == "f" else x.astype(dtype) for x in inputs]
    return np.asarray(function(*inputs), dtype)


def _positions(x: Array) -> Any:
    return np.arange(math.prod(x.shape[2:])).reshape(x.shape[2:])


def _rearranged(node: Any, inputs: list[Any]) -> list[Array]:
    """The step is done to the positions of the values, which shows where each one goes."""
    x, others = inputs[0], _at(node.inputs[1:], inputs[1:])
    flat = x.reshape(*x.shape[:2], -1)
    return [np.take(flat, moved, axis=2) for moved in _perform(node, [_positions(x), *others])]


def _scattered(node: Any, inputs: list[Any]) -> Array:
    """x, with y put at or added to some of its positions."""
    x, y = _in_full_batches(inputs[:2])
    index = subtensor.unflatten_index_variables(_at(node.inputs[2:], inputs[2:]), node.op.idx_list)
    at, count = np.asarray(_positions(x)[index]), math.prod(x.shape[:2])
    values = np.broadcast_to(_padded(y, at.ndim), (*y.shape[:2], *at.shape)).reshape(count, -1)
    result = x.copy()
    flat = result.reshape(count, -1)
    if node.op.set_instead_of_inc:
        flat[:, at.ravel()] = values
    else:
        cells = np.arange(count)[:, None] * flat.shape[1] + at.ravel()
        sums = np.bincount(cells.ravel(), values.ravel(), flat.size).reshape(flat.shape)
        np.add(flat, sums, out=flat, casting="unsafe")
    return result


def _product(left: Array, right: Array) -> Array:
    """A matrix that is the same at every point multiplies the whole batch at once."""
    if math.prod(right.shape[:-2]) == 1 and right.size:
        rows = left.reshape(-1, left.shape[-1]) @ right.reshape(right.shape[-2:])
        return np.asarray(rows.reshape(*left.shape[:-1], right.shape[-1]))
    if math.prod(left.shape[:-2]) == 1 and left.size:
        return _product(right.mT, left.mT).mT
    return np.asarray(left @ right)


def _cholesky(matrices: Array, lower: bool) -> Array:
    if not lower:
        return _cholesky(matrices.mT, True).mT
    return stacks.unstacked(stacks.cholesky(stacks.stacked(matrices)))


def _solve(triangle: Array, right: Array, lower: bool, right_ndim: int) -> Array:
    """By substitution, a row at a time."""
    if right_ndim == 1:
        return _solve(triangle, right[..., None], lower, 2)[..., 0]
    if not lower:
        return _solve(triangle[..., ::-1, ::-1], right[..., ::-1, :], True, 2)[..., ::-1, :]
    found = np.empty(np.broadcast_shapes(triangle[..., :1].shape, right.shape))
    for k in range(found.shape[-2]):
        known = np.einsum("...j,...jm->...m", triangle[..., k, :k], found[..., :k, :])
        found[..., k, :] = (right[..., k, :] - known) / triangle[..., k, k, None]
    return found
