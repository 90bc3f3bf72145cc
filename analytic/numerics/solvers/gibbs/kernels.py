"""The compiled linear algebra of γ given its prior variances, D = shared · local in units of σ².

With a Gram matrix to hand (tall data) the kernels factorise A = RᵀR + D⁻¹. Without (wide data)
they factorise M = I + R D Rᵀ, at a cost of n²d. Only lower triangles are read.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding  # type: ignore[import-untyped]
from numba import extending, types

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.compiling import compiled, inner_loop, subroutine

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


def _from_scipy(library: str, name: str, arguments: int) -> Any:
    """A Fortran routine. Code that calls it by name, and not by address, can be cached."""
    address = extending.get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    binding.add_symbol(f"linzoo_{name}", address)
    return types.ExternalFunction(f"linzoo_{name}", types.void(*[types.voidptr] * arguments))


_potrf, _trtri = _from_scipy("lapack", "dpotrf", 5), _from_scipy("lapack", "dtrtri", 6)
_trmm, _trsm = _from_scipy("blas", "dtrmm", 11), _from_scipy("blas", "dtrsm", 11)
_syrk = _from_scipy("blas", "dsyrk", 10)
# Fortran sees a matrix transposed, so its upper triangle is our lower one.
UPPER, PLAIN, LEFT, RIGHT = (np.array([ord(letter)], np.uint8) for letter in "UNLR")
ZERO, ONE, MINUS_ONE = np.zeros(1), np.ones(1), -np.ones(1)
# The rows in each band of an inversion.
BAND = 32


@subroutine
def _sizes(side: int, other: int) -> Any:
    """Integers for Fortran: a side, its stride, another, its stride, and room for a status."""
    sizes = np.empty(5, np.intc)
    sizes[0], sizes[1], sizes[2], sizes[3] = side, max(side, 1), other, max(other, 1)
    return sizes


@subroutine
def _factorise(matrix: Array) -> None:
    """Cholesky's L in place, or NaN."""
    sizes = _sizes(len(matrix), 0)
    _potrf(UPPER.ctypes, sizes.ctypes, matrix.ctypes, sizes[1:].ctypes, sizes[4:].ctypes)
    if sizes[4]:
        matrix.fill(np.nan)


@subroutine
def _invert(root: Array) -> None:
    """L⁻¹ in place, a band of rows at a time. On hundreds of rows, one call of dtrtri is slower.

    With the corner C above it already inverted, a band [B  T] becomes [−T⁻¹ B C⁻¹   T⁻¹].
    """
    side = len(root)
    entries, sizes = root.reshape(side * side), np.empty(4, np.intc)
    done, rows, stride, status = sizes.ctypes, sizes[1:].ctypes, sizes[2:].ctypes, sizes[3:].ctypes
    upper, plain, corner = UPPER.ctypes, PLAIN.ctypes, entries.ctypes
    left, right, plus, minus = LEFT.ctypes, RIGHT.ctypes, ONE.ctypes, MINUS_ONE.ctypes
    for start in range(0, side, BAND):
        sizes[0], sizes[1], sizes[2] = start, min(BAND, side - start), side
        band, triangle = entries[start * side :].ctypes, entries[start * side + start :].ctypes
        if start:
            _trmm(left, upper, plain, plain, done, rows, plus, corner, stride, band, stride)
            _trsm(right, upper, plain, plain, done, rows, minus, triangle, stride, band, stride)
        _trtri(upper, plain, rows, triangle, stride, status)


@subroutine
def _gram(matrix: Array) -> Array:
    """The lower triangle of matrixᵀ matrix."""
    rows, side = matrix.shape
    sizes, product = _sizes(side, rows), np.empty((side, side))
    stride = sizes[1:]
    _syrk(
        UPPER.ctypes,
        PLAIN.ctypes,
        sizes.ctypes,
        sizes[2:].ctypes,
        ONE.ctypes,
        matrix.ctypes,
        stride.ctypes,
        ZERO.ctypes,
        product.ctypes,
        stride.ctypes,
    )
    return product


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
    return _gram(scaled)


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
    _factorise(root)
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


@subroutine
def inverse(root: Array) -> Array:
    """(LLᵀ)⁻¹, whole."""
    halves = root.copy()
    _invert(halves)
    product = _gram(halves)
    for i in range(len(product)):
        for j in range(i):
            product[j, i] = product[i, j]
    return product


@inner_loop
def _copy(matrix: Array, out: Array) -> None:
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            out[i, j] = matrix[i, j]


@compiled()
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
            _invert(root)
            _copy(root, inverses[c])
    return result


@compiled()
def draw(data: Data, local: Array, shared: Array, normals: Array) -> Array:
    """One draw from N(0, A⁻¹) for each component."""
    out = np.empty_like(local)
    for c in range(len(shared)):
        root = condition(data, cross_product(data, local[c]), local[c], shared[c]).root
        drawn = deviation(data, local[c], shared[c], root, normals[c])
        for j in range(len(drawn)):
            out[c, j] = drawn[j]
    return out
