"""The compiled linear algebra of γ given its prior variances, D = shared · local in units of σ².

With a Gram matrix to hand (tall data) the kernels factorise A = RᵀR + D⁻¹. Without (wide data)
they factorise M = I + R D Rᵀ, at a cost of n²d.
"""

from typing import NamedTuple

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.compiling import compiled, subroutine

# R, z, RᵀR (empty for wide data) and Rᵀz.
type Data = tuple[Array, Array, Array, Array]


class Conditional(NamedTuple):
    """The Cholesky factor of A or M, γ's mean, and the two terms of the likelihood.

    If the factorisation fails, those are NaN.
    """

    root: Array
    mean: Array
    log_det: float
    misfit: float


@subroutine
def _dot(matrix: Array, row: int, vector: Array, length: int) -> float:
    total = 0.0
    for k in range(length):
        total += matrix[row, k] * vector[k]
    return total


@subroutine
def _substitute(root: Array, j: int, rows: Array, first: int | np.intp, last: int) -> None:
    """Step j of forward substitution on some rows.

    Four rows at a time share each load and hide each other's latency, which at these sizes
    matches LAPACK's Cholesky and beats its triangular inverse.
    """
    inverse, i = 1 / root[j, j], first
    while i + 3 < last:
        a = b = c = d = 0.0
        for k in range(j):
            a += root[j, k] * rows[i, k]
            b += root[j, k] * rows[i + 1, k]
            c += root[j, k] * rows[i + 2, k]
            d += root[j, k] * rows[i + 3, k]
        rows[i, j] = (rows[i, j] - a) * inverse
        rows[i + 1, j] = (rows[i + 1, j] - b) * inverse
        rows[i + 2, j] = (rows[i + 2, j] - c) * inverse
        rows[i + 3, j] = (rows[i + 3, j] - d) * inverse
        i += 4
    for row in range(i, last):
        total = 0.0
        for k in range(j):
            total += root[j, k] * rows[row, k]
        rows[row, j] = (rows[row, j] - total) * inverse


@subroutine
def _forward(root: Array, vector: Array) -> None:
    for i in range(len(vector)):
        vector[i] = (vector[i] - _dot(root, i, vector, i)) / root[i, i]


@subroutine
def _backward(root: Array, vector: Array) -> None:
    for i in range(len(vector) - 1, -1, -1):
        value = vector[i] = vector[i] / root[i, i]
        for k in range(i):
            vector[k] -= value * root[i, k]


@subroutine
def cross_product(data: Data, local: Array) -> Array:
    """The part of A or M that the shared scale does not touch."""
    design, _, gram, _ = data
    if len(gram):
        return gram
    scaled = np.empty_like(design)
    for i in range(len(design)):
        for j in range(len(local)):
            scaled[i, j] = design[i, j] * local[j]
    product: Array = np.dot(scaled, design.T)
    return product


@subroutine
def _add_row_space(design: Array, dual: Array, local: Array, shared: float, out: Array) -> None:
    """out += D Rᵀ dual."""
    for i in range(len(design)):
        for j in range(len(out)):
            out[j] += shared * dual[i] * local[j] * design[i, j]


@subroutine
def squares_left(data: Data, shrunk: Array) -> float:
    """‖z − Rγ‖²."""
    design, target, _, _ = data
    total = 0.0
    for i in range(len(design)):
        total += (target[i] - _dot(design, i, shrunk, len(shrunk))) ** 2
    return total


@subroutine
def condition(data: Data, cross: Array, local: Array, shared: float) -> Conditional:
    design, target, gram, pull = data
    tall, log_det, misfit = len(gram) > 0, 0.0, 0.0
    root, mean = np.empty_like(cross), np.empty_like(local)
    factor = 1.0 if tall else shared
    for i in range(len(root)):
        for j in range(i + 1):
            root[i, j] = factor * cross[i, j]
    for j in range(len(root)):
        ridge = 1 / (shared * local[j]) if tall else 1.0
        pivot = root[j, j] + ridge - _dot(root, j, root[j], j)
        root[j, j] = np.sqrt(pivot)
        log_det += np.log(pivot / ridge)
        _substitute(root, j, root, j + 1, len(root))
    if tall:
        for j in range(len(mean)):
            mean[j] = pull[j]
        _forward(root, mean)
        _backward(root, mean)
        for j in range(len(mean)):
            misfit += mean[j] ** 2 / (shared * local[j])
        return Conditional(root, mean, log_det, misfit + squares_left(data, mean))
    dual = target.copy()
    _forward(root, dual)
    for i in range(len(dual)):
        misfit += dual[i] ** 2
    _backward(root, dual)
    mean.fill(0.0)
    _add_row_space(design, dual, local, shared, mean)
    return Conditional(root, mean, log_det, misfit)


@subroutine
def deviation(data: Data, local: Array, shared: float, root: Array, normals: Array) -> Array:
    """N(0, A⁻¹) from standard normals: one per coefficient, and on wide data one per row too.

    The wide case is Bhattacharya, Chakraborty and Mallick's (2016).
    """
    design, _, gram, _ = data
    out = normals[: len(local)].copy()
    if len(gram):
        _backward(root, out)
        return out
    for j in range(len(out)):
        out[j] *= np.sqrt(shared * local[j])
    dual = np.empty(len(design))
    for i in range(len(design)):
        dual[i] = normals[len(out) + i] - _dot(design, i, out, len(out))
    _forward(root, dual)
    _backward(root, dual)
    _add_row_space(design, dual, local, shared, out)
    return out


@compiled()
def solve(data: Data, local: Array, shared: Array, means: Array, inverses: Array) -> Array:
    """log_det and misfit of each component. Fills its mean and, if given room, L⁻ᵀ."""
    result = np.empty((2, len(shared)))
    for c in range(len(shared)):
        given = condition(data, cross_product(data, local[c]), local[c], shared[c])
        result[0, c], result[1, c] = given.log_det, given.misfit
        for j in range(len(given.mean)):
            means[c, j] = given.mean[j]
        if len(inverses):
            inverse = inverses[c]
            inverse.fill(0.0)
            for j in range(len(inverse)):
                inverse[j, j] = 1.0
                # For a bare 0, numba would compile a second version of the subroutine.
                _substitute(given.root, j, inverse, np.intp(0), j + 1)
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
