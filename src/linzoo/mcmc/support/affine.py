"""Whether a symbolic expression is a linear function of a variable, plus a constant."""

from typing import Any

from pytensor.graph.traversal import toposort
from pytensor.scalar.basic import Add, Cast, Mul, Neg, Sub, TrueDiv
from pytensor.tensor.basic import Join
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import SpecifyShape
from pytensor.tensor.subtensor import Subtensor


def is_affine(expression: Any, variable: Any) -> bool:
    """It is read from the graph, so it holds everywhere. An unfamiliar step counts against it."""
    varying = {variable}
    for node in toposort([expression]):
        positions = [k for k, each in enumerate(node.inputs) if each in varying]
        if positions:
            if not _is_linear(node.op, positions):
                return False
            varying.update(node.outputs)
    return expression in varying


def _is_linear(op: Any, positions: list[int]) -> bool:
    """Whether the step is linear in its inputs at these positions, taken together."""
    if isinstance(op, Elemwise):
        op = op.scalar_op
    elif isinstance(op, Blockwise):
        op = op.core_op
    if isinstance(op, Cast):
        return bool(op.o_type.dtype.startswith("float"))
    if isinstance(op, Mul | Dot):
        return len(positions) == 1
    if isinstance(op, TrueDiv | SpecifyShape | Subtensor):
        return positions == [0]
    if isinstance(op, SolveTriangular):
        return positions == [1]
    return isinstance(op, Add | Sub | Neg | DimShuffle | Join)
