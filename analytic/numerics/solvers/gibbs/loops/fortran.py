"""BLAS and LAPACK, for compiled code. Only lower triangles are read and written."""

from typing import Any

import numpy as np
from llvmlite import binding  # type: ignore[import-untyped]
from numba import extending, types

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.compiling import inner_loop, subroutine


def _from_scipy(library: str, name: str, arguments: int) -> Any:
    """A Fortran routine. Code that calls it by name, and not by address, can be cached."""
    address = extending.get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    binding.add_symbol(f"linzoo_{name}", address)
    return types.ExternalFunction(f"linzoo_{name}", types.void(*[types.voidptr] * arguments))


_potrf, _trtri = _from_scipy("lapack", "dpotrf", 5), _from_scipy("lapack", "dtrtri", 6)
_trmm, _trsm = _from_scipy("blas", "dtrmm", 11), _from_scipy("blas", "dtrsm", 11)
_syrk = _from_scipy("blas", "dsyrk", 10)
_symv, _syr = _from_scipy("blas", "dsymv", 10), _from_scipy("blas", "dsyr", 7)
# Fortran sees a matrix transposed, so its upper triangle is our lower one.
UPPER, PLAIN, LEFT, RIGHT = (np.array([ord(letter)], np.uint8) for letter in "UNLR")
ZERO, ONE, MINUS_ONE = np.zeros(1), np.ones(1), -np.ones(1)
# The rows in each band of an inversion.
BAND = 32
# Up to this side a plain loop beats LAPACK, whose every call takes a lock that threads queue for.
SMALL = 16


@subroutine
def _sizes(side: int, other: int) -> Any:
    """Integers for Fortran: a side, its stride, another, its stride, and room for a status."""
    sizes = np.empty(5, np.intc)
    sizes[0], sizes[1], sizes[2], sizes[3] = side, max(side, 1), other, max(other, 1)
    return sizes


@inner_loop
def _factorise_small(matrix: Array) -> None:
    for j in range(len(matrix)):
        for i in range(j, len(matrix)):
            left = matrix[i, j]
            for k in range(j):
                left -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = np.sqrt(left) if i == j else left / matrix[j, j]


@inner_loop
def _invert_small(root: Array) -> None:
    for i in range(len(root)):
        root[i, i] = 1 / root[i, i]
        for j in range(i):
            total = 0.0
            for k in range(j, i):
                total -= root[i, k] * root[k, j]
            root[i, j] = total * root[i, i]


@subroutine
def factorise(matrix: Array) -> None:
    """Cholesky's L in place. If that fails, it holds NaN."""
    if len(matrix) <= SMALL:
        _factorise_small(matrix)
        return
    sizes = _sizes(len(matrix), 0)
    _potrf(UPPER.ctypes, sizes.ctypes, matrix.ctypes, sizes[1:].ctypes, sizes[4:].ctypes)
    if sizes[4]:
        matrix.fill(np.nan)


@subroutine
def invert(root: Array) -> None:
    """L⁻¹ in place, a band of rows at a time. On hundreds of rows, one call of dtrtri is slower.

    With the corner C above it already inverted, a band [B  T] becomes [−T⁻¹ B C⁻¹   T⁻¹].
    """
    side = len(root)
    if side <= SMALL:
        _invert_small(root)
        return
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
def gram(matrix: Array) -> Array:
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


@subroutine
def inverse_product(root: Array) -> Array:
    """(LLᵀ)⁻¹."""
    halves = root.copy()
    invert(halves)
    return gram(halves)


@subroutine
def symmetric_times(matrix: Array, vector: Array) -> Array:
    sizes, product = _sizes(len(matrix), 1), np.empty(len(matrix))
    side, step, upper = sizes.ctypes, sizes[2:].ctypes, UPPER.ctypes
    entries, out = matrix.ctypes, product.ctypes
    _symv(upper, side, ONE.ctypes, entries, side, vector.ctypes, step, ZERO.ctypes, out, step)
    return product


@subroutine
def add_square(matrix: Array, weight: float, vector: Array) -> None:
    """matrix += weight · vector vectorᵀ."""
    sizes, weights = _sizes(len(matrix), 1), np.empty(1)
    side, step, weights[0] = sizes.ctypes, sizes[2:].ctypes, weight
    _syr(UPPER.ctypes, side, weights.ctypes, vector.ctypes, step, matrix.ctypes, side)
