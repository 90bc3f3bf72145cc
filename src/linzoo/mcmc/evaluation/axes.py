"""Arrays with two batch axes before their own. The batch axes broadcast."""

from typing import Any

import numpy as np
from pytensor.scalar.basic import ScalarType
from pytensor.tensor.type import TensorType

from linzoo.analytic.numerics import Array

BATCH_AXES = 2


def is_tensor(variable: Any) -> bool:
    """Anything else, such as a sparse matrix, has no batch axes."""
    return type(variable.type) in (TensorType, ScalarType)


def dtype_of(variable: Any) -> np.dtype[Any]:
    """Single precision would lose the small differences from which densities are compared."""
    dtype = np.dtype(variable.dtype)
    return np.dtype(float) if dtype.kind == "f" else dtype


def fixed(arrays: list[Array]) -> bool:
    """Whether they are the same throughout the batch."""
    return all(x.shape[:BATCH_AXES] == (1, 1) for x in arrays)


def padded(x: Array, ndim: int) -> Array:
    """With so many axes of its own, as broadcasting would add them."""
    return x.reshape(x.shape[:2] + (1,) * (ndim + BATCH_AXES - x.ndim) + x.shape[2:])


def in_full_batches(arrays: list[Array]) -> list[Array]:
    batch = np.broadcast_shapes(*(x.shape[:2] for x in arrays))
    return [np.broadcast_to(x, (*batch, *x.shape[2:])) for x in arrays]


def at(variables: list[Any], arrays: list[Any], index: tuple[int, ...] = (0, 0)) -> list[Any]:
    """The variables' values at one place in the batch."""
    return [
        x[index[0] % x.shape[0], index[1] % x.shape[1], ...] if is_tensor(variable) else x
        for variable, x in zip(variables, arrays, strict=True)
    ]
