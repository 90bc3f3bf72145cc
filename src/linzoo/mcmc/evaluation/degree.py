"""The degree of a symbolic expression, as a polynomial in some of its variables.

It is read from the graph, so it holds everywhere: no kink or bound can hide far from a probe. It is
an upper bound, and any unfamiliar step makes it infinite.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from pytensor import sparse
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import DeepCopyOp, ViewOp
from pytensor.conditional.op import IfElse
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.scalar import basic as scalar
from pytensor.scan.op import Scan
from pytensor.tensor import basic, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp, Repeat
from pytensor.tensor.linalg.solvers.core import SolveBase
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.reshape import JoinDims, SplitDims
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

AFFINE, QUADRATIC = 1, 2

# These are linear in all their inputs together.
SUMS = (scalar.Add, scalar.Sub, scalar.Neg, basic.Join, basic.MakeVector)
PRODUCTS = (scalar.Mul, Dot, sparse.math.Dot, sparse.math.StructuredDot)
# These are linear in their first input. The others, such as indices and divisors, must not vary.
LINEAR_IN_FIRST = (
    *(scalar.TrueDiv, scalar.Identity, Sum, DimShuffle, Repeat, JoinDims, SplitDims),
    *(basic.Alloc, basic.Split, basic.ExtractDiag, Reshape, SpecifyShape),
    *(subtensor.Subtensor, subtensor.AdvancedSubtensor, CheckAndRaise, ViewOp, DeepCopyOp),
)


def degrees(outputs: Sequence[Any], variables: Iterable[Any]) -> list[float]:
    """Zero for an output that does not depend on the variables, and inf if it is no polynomial."""
    return _degrees(outputs, dict.fromkeys(variables, AFFINE))


def _degrees(outputs: Sequence[Any], given: Mapping[Any, float]) -> list[float]:
    known = dict(given)
    for node in toposort(outputs, blockers=list(given)):
        inputs = [known.get(each, 0) for each in node.inputs]
        op = node.op.core_op if isinstance(node.op, Blockwise) else node.op
        if not any(inputs):
            continue
        if isinstance(op, OpFromGraph):
            found = _degrees(op.inner_outputs, dict(zip(op.inner_inputs, inputs, strict=True)))
        elif isinstance(op, Scan):
            found = _of_loop(op, inputs)
        else:
            found = [_of_step(op, inputs, node)] * len(node.outputs)
        known.update(zip(node.outputs, found, strict=True))
    return [known.get(each, 0) for each in outputs]


def _of_step(op: Any, inputs: list[float], node: Any) -> float:
    if isinstance(op, Elemwise):
        op = op.scalar_op
    if isinstance(op, Shape | Shape_i):
        # A shape that depends on values, as that of x[x > 0] does, comes of no polynomial.
        return 0 if math.isfinite(inputs[0]) else math.inf
    if isinstance(op, SUMS):
        return max(inputs)
    if isinstance(op, PRODUCTS):
        return sum(inputs)
    if isinstance(op, scalar.Sqr):
        return 2 * inputs[0]
    if isinstance(op, scalar.Pow):
        return math.inf if inputs[1] else _whole_power(node.inputs[1]) * inputs[0]
    if isinstance(op, scalar.Second):
        # The first input gives only its shape.
        return inputs[1] if math.isfinite(inputs[0]) else math.inf
    linear = _linear_inputs(op, len(inputs))
    if any(degree for k, degree in enumerate(inputs) if k not in linear):
        return math.inf
    return max(inputs)


def _linear_inputs(op: Any, count: int) -> Sequence[int]:
    """The inputs in which a step is linear, while its others stay fixed."""
    if isinstance(op, LINEAR_IN_FIRST):
        return [0]
    if isinstance(op, scalar.Cast) and op.o_type.dtype.startswith("float"):
        return [0]
    if isinstance(op, CumOp) and op.mode == "add":
        return [0]
    if isinstance(op, subtensor.IncSubtensor | subtensor.AdvancedIncSubtensor):
        return [0, 1]
    if isinstance(op, SolveBase):
        return [1]
    if isinstance(op, scalar.Switch | IfElse):
        return range(1, count)
    return []


def _whole_power(exponent: Any) -> float:
    value = basic.get_underlying_scalar_constant_value(exponent, raise_not_constant=False)
    if isinstance(value, np.ndarray | np.number) and float(value) in (AFFINE, QUADRATIC):
        return float(value)
    return math.inf


def _of_loop(op: Any, inputs: list[float]) -> list[float]:
    """A step of the loop is fed its own results until their degrees settle, or pass two."""
    maps = op.get_oinp_iinp_iout_oout_mappings()
    if op.info.as_while or inputs[0]:
        return [math.inf] * op.info.n_outer_outputs
    fed = [inputs[maps["outer_inp_from_inner_inp"][k]] for k in range(len(op.inner_inputs))]
    while True:
        results = _degrees(op.inner_outputs, dict(zip(op.inner_inputs, fed, strict=True)))
        before = fed.copy()
        for k, degree in enumerate(results):
            for position in maps["inner_inp_from_inner_out"][k]:
                fed[position] = max(fed[position], degree if degree <= QUADRATIC else math.inf)
        if fed == before:
            break
    # An output holds the loop's first values as well as its results.
    return [
        max(
            [results[k] for k in maps["inner_out_from_outer_out"][output]]
            + [fed[k] for k in maps["inner_inp_from_outer_out"][output]]
        )
        for output in range(op.info.n_outer_outputs)
    ]
