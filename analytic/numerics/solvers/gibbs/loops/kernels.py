"""The compiled linear algebra of γ given its prior variances, D = shared · local in units of σ².

With a Gram matrix to hand (tall data) the kernels factorise A = RᵀR + D⁻¹. Without (wide data)
they factorise M = I + R D Rᵀ, at a cost of n²d. Only lower triangles are read.
"""

from typing import NamedTuple

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.compiling import compiled, inner_loop, subroutine
from linzoo.analytic.numerics.solvers.gibbs.loops import fortran

# Rᵀ, z, RᵀR (empty for wide data) and Rᵀz.
type Data = tuple[Array, Array, Array, Array]


class Conditional(NamedTuple):
    """The Cholesky factor of A or M, the solution A⁻¹Rᵀz or M⁻¹z, and the likelihood's two terms.

    If the factorisation fails, those are NaN.
    """

    root: Array
    solution: Array
    log_det: float
    misfit: float


@inner_loop
def dot(matrix: Array, row: int, vector: Array, length: int) -> float:
    total = 0.0
    for k in range(length):
        total += matrix[row, k] * vector[k]
    return total


@inner_loop
def subtract(vector: Array, factor: float, matrix: Array, row: int, length: int) -> None:
    """vector −= factor · matrix[row]."""
    for k in range(length):
        vector[k] -= factor * matrix[row, k]


@inner_loop
def squared_length(vector: Array) -> float:
    total = 0.0
    for k in range(len(vector)):
        total += vector[k] ** 2
    return total


@subroutine
def squared_lengths(columns: Array) -> Array:
    lengths = np.empty(len(columns))
    for j in range(len(columns)):
        lengths[j] = squared_length(columns[j])
    return lengths


@inner_loop
def _forward(root: Array, vector: Array) -> None:
    for i in range(len(vector)):
        vector[i] = (vector[i] - dot(root, i, vector, i)) / root[i, i]


@inner_loop
def _backward(root: Array, vector: Array) -> None:
    for i in range(len(vector) - 1, -1, -1):
        vector[i] /= root[i, i]
        subtract(vector, vector[i], root, i, i)


@subroutine
def cross_product(data: Data, local: Array) -> Array:
    """The part of A or M that the shared scale does not touch."""
    columns, target, gram, _ = data
    if len(gram):
        return gram
    scaled = np.empty_like(columns)
    for j in range(len(local)):
        sd = np.sqrt(local[j])
        for i in range(len(target)):
            scaled[j, i] = sd * columns[j, i]
    return fortran.gram(scaled)


@inner_loop
def _add_row_space(columns: Array, dual: Array, local: Array, shared: float, out: Array) -> None:
    """out += D Rᵀ dual."""
    for j in range(len(out)):
        out[j] += shared * local[j] * dot(columns, j, dual, len(dual))


@subroutine
def residual(columns: Array, target: Array, shrunk: Array) -> Array:
    """target − Rγ."""
    left = target.copy()
    for j in range(len(shrunk)):
        subtract(left, shrunk[j], columns, j, len(left))
    return left


@subroutine
def condition(data: Data, cross: Array, local: Array, shared: float) -> Conditional:
    columns, target, gram, pull = data
    tall, log_det = len(gram) > 0, 0.0
    root, factor = np.zeros_like(cross), 1.0 if tall else shared
    for i in range(len(root)):
        for j in range(i + 1):
            root[i, j] = factor * cross[i, j]
        root[i, i] += 1 / (shared * local[i]) if tall else 1.0
    fortran.factorise(root)
    for i in range(len(root)):
        log_det += np.log(root[i, i] ** 2 * (shared * local[i] if tall else 1.0))
    if tall:
        mean = pull.copy()
        _forward(root, mean)
        _backward(root, mean)
        misfit = squared_length(residual(columns, target, mean))
        for j in range(len(mean)):
            misfit += mean[j] ** 2 / (shared * local[j])
        return Conditional(root, mean, log_det, misfit)
    dual = target.copy()
    _forward(root, dual)
    misfit = squared_length(dual)
    _backward(root, dual)
    return Conditional(root, dual, log_det, misfit)


@subroutine
def mean_of(data: Data, local: Array, shared: float, given: Conditional) -> Array:
    """γ's mean."""
    columns, _, gram, _ = data
    if len(gram):
        return given.solution
    mean = np.zeros_like(local)
    _add_row_space(columns, given.solution, local, shared, mean)
    return mean


@subroutine
def deviation(data: Data, local: Array, shared: float, root: Array, normals: Array) -> Array:
    """N(0, A⁻¹) from standard normals: one per coefficient, and on wide data one per row too.

    The wide case is Bhattacharya, Chakraborty and Mallick's (2016).
    """
    columns, _, gram, _ = data
    out = normals[: len(local)].copy()
    if len(gram):
        _backward(root, out)
        return out
    for j in range(len(out)):
        out[j] *= np.sqrt(shared * local[j])
    dual = residual(columns, normals[len(out) :], out)
    _forward(root, dual)
    _backward(root, dual)
    _add_row_space(columns, dual, local, shared, out)
    return out


@inner_loop
def _copy(matrix: Array, out: Array) -> None:
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            out[i, j] = matrix[i, j]


@compiled(calls=[fortran])
def solve(data: Data, local: Array, shared: Array, means: Array, inverses: Array) -> Array:
    """log_det and misfit of each component. Fills its mean and, if given room, L⁻¹."""
    result = np.empty((2, len(shared)))
    for c in range(len(shared)):
        given = condition(data, cross_product(data, local[c]), local[c], shared[c])
        result[0, c], result[1, c] = given.log_det, given.misfit
        mean = mean_of(data, local[c], shared[c], given)
        for j in range(len(mean)):
            means[c, j] = mean[j]
        if len(inverses):
            root = given.root
            fortran.invert(root)
            _copy(root, inverses[c])
    return result


@compiled(calls=[fortran])
def draw(data: Data, local: Array, shared: Array, normals: Array) -> Array:
    """One draw from N(0, A⁻¹) for each component."""
    out = np.empty_like(local)
    for c in range(len(shared)):
        root = condition(data, cross_product(data, local[c]), local[c], shared[c]).root
        drawn = deviation(data, local[c], shared[c], root, normals[c])
        for j in range(len(drawn)):
            out[c, j] = drawn[j]
    return out
