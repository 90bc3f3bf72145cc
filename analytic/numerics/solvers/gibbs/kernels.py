"""The compiled linear algebra and sweep of the Gibbs sampler.

The prior variances of γ are D = shared · local, in units of σ². With a Gram matrix to hand
(tall data) the kernels factorise A = RᵀR + D⁻¹. Without (wide data) they factorise
M = I + R D Rᵀ, at a cost of n²d. They share a file because numba's cache watches only one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit, types

from linzoo.analytic.numerics.arrays import Array

# Reassociation lets sums use vector instructions; infinities and NaN keep their meaning.
OPTIONS: dict[str, Any] = {
    "cache": True,
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc"},
}
REAL, VECTOR, MATRIX = types.float64, types.float64[::1], types.float64[:, ::1]
GENERATOR = types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")
UPDATE = types.void(VECTOR, VECTOR, VECTOR, GENERATOR)
DENSITY = REAL(REAL, VECTOR)
# The share of proposals that a one-dimensional random walk does best to accept.
TARGET_ACCEPTANCE = 0.44
SWAP_RATE = 0.2


def compiled[F: Callable[..., Any]](signature: Any = None) -> Callable[[F], F]:
    """numba's `njit`, cached on disk."""
    decorator: Callable[[F], F] = njit(signature, **OPTIONS)
    return decorator


@compiled()
def _dot(matrix: Array, row: int, vector: Array, length: int) -> float:
    total = 0.0
    for k in range(length):
        total += matrix[row, k] * vector[k]
    return total


@compiled()
def _substitute(root: Array, j: int, rows: Array, first: int, last: int) -> None:
    """Step j of forward substitution on some rows.

    Four rows at a time share each load and hide each other's latency, which at these sizes
    matches LAPACK's Cholesky and beats its triangular inverse.
    """
    inverse, i = 1 / root[j, j], max(first, 0)
    while i + 3 < last:
        a = b = c = d = 0.0
        for k in range(j):
            a += root[j, k] * rows[i, k]
            b += root[j, k] * rows[i + 1, k]
            c += root[j, k] * rows[i + 2, k]
            d += root[j, k] * rows[i + 3, k]
        for step, total in enumerate((a, b, c, d)):
            rows[i + step, j] = (rows[i + step, j] - total) * inverse
        i += 4
    for row in range(i, last):
        total = 0.0
        for k in range(j):
            total += root[j, k] * rows[row, k]
        rows[row, j] = (rows[row, j] - total) * inverse


@compiled()
def _forward(root: Array, vector: Array) -> None:
    for i in range(len(vector)):
        vector[i] = (vector[i] - _dot(root, i, vector, i)) / root[i, i]


@compiled()
def _backward(root: Array, vector: Array) -> None:
    for i in range(len(vector) - 1, -1, -1):
        value = vector[i] = vector[i] / root[i, i]
        for k in range(i):
            vector[k] -= value * root[i, k]


@compiled()
def _cross(design: Array, gram: Array, local: Array) -> Array:
    """The part of A or M that the shared scale does not touch."""
    if len(gram):
        return gram
    scaled = np.empty_like(design)
    for i in range(len(design)):
        for j in range(len(local)):
            scaled[i, j] = design[i, j] * local[j]
    product: Array = np.dot(scaled, design.T)
    return product


@compiled()
def _add_row_space(design: Array, dual: Array, local: Array, shared: float, out: Array) -> None:
    """out += D Rᵀ dual."""
    for i in range(len(design)):
        for j in range(len(out)):
            out[j] += shared * dual[i] * local[j] * design[i, j]


@compiled()
def _squares_left(design: Array, target: Array, shrunk: Array) -> float:
    total = 0.0
    for i in range(len(design)):
        total += (target[i] - _dot(design, i, shrunk, len(shrunk))) ** 2
    return total


@compiled()
def _factorise(
    data: tuple[Array, Array, Array, Array],
    cross: Array,
    local: Array,
    shared: float,
    root: Array,
    mean: Array,
) -> tuple[float, float]:
    """Fill in the Cholesky factor and the mean; give log_det and misfit, or NaN on failure."""
    design, target, gram, pull = data
    tall, log_det, misfit = len(gram) > 0, 0.0, 0.0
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
        return log_det, misfit + _squares_left(design, target, mean)
    dual = target.copy()
    _forward(root, dual)
    misfit = np.sum(dual * dual)
    _backward(root, dual)
    mean.fill(0.0)
    _add_row_space(design, dual, local, shared, mean)
    return log_det, misfit


@compiled()
def _draw(
    data: tuple[Array, Array, Array, Array],
    local: Array,
    shared: float,
    root: Array,
    normals: Array,
    out: Array,
) -> None:
    """N(0, A⁻¹) from standard normals: one per coefficient, and on wide data one per row too.

    The wide case is Bhattacharya, Chakraborty and Mallick's (2016).
    """
    design, _, gram, _ = data
    for j in range(len(out)):
        out[j] = normals[j]
    if len(gram):
        _backward(root, out)
        return
    for j in range(len(out)):
        out[j] *= np.sqrt(shared * local[j])
    dual = np.empty(len(design))
    for i in range(len(design)):
        dual[i] = normals[len(out) + i] - _dot(design, i, out, len(out))
    _forward(root, dual)
    _backward(root, dual)
    _add_row_space(design, dual, local, shared, out)


@compiled()
def solve(
    data: tuple[Array, Array, Array, Array],
    local: Array,
    shared: Array,
    means: Array,
    inverses: Array,
) -> Array:
    """log_det and misfit of each component. Fills its mean and, if given room, L⁻ᵀ."""
    size = inverses.shape[1]
    root, result = np.empty((size, size)), np.empty((2, len(shared)))
    for c in range(len(shared)):
        cross = _cross(data[0], data[2], local[c])
        result[0, c], result[1, c] = _factorise(data, cross, local[c], shared[c], root, means[c])
        if len(inverses):
            inverse = inverses[c]
            inverse.fill(0.0)
            for j in range(size):
                inverse[j, j] = 1.0
                _substitute(root, j, inverse, 0, j + 1)
    return result


@compiled()
def draw(
    data: tuple[Array, Array, Array, Array], local: Array, shared: Array, normals: Array
) -> Array:
    """One draw from N(0, A⁻¹) for each component."""
    size = len(data[2]) or len(data[0])
    root, out = np.empty((size, size)), np.empty_like(local)
    for c in range(len(shared)):
        _factorise(data, _cross(data[0], data[2], local[c]), local[c], shared[c], root, out[c])
        _draw(data, local[c], shared[c], root, normals[c], out[c])
    return out


@compiled(VECTOR(types.FunctionType(DENSITY), VECTOR, VECTOR))
def evaluate(density: Callable[[float, Array], float], points: Array, parameters: Array) -> Array:
    values = np.empty(len(points))
    for k in range(len(points)):
        values[k] = density(points[k], parameters)
    return values


@compiled()
def _try_swap(
    data: tuple[Array, Array, Array, Array],
    noise: Array,
    local: Array,
    shared: float,
    pair: Array,
    scratch: tuple[Array, Array],
    rng: np.random.Generator,
) -> None:
    """A Metropolis exchange of two local scales, which the prior treats alike.

    When either of two near-copies of a column could carry an effect, the modes are far apart.
    """
    gain, (root, mean), i, j = 0.0, scratch, pair[0], pair[1]
    for sign in (-1.0, 1.0):
        cross = _cross(data[0], data[2], local)
        log_det, misfit = _factorise(data, cross, local, shared, root, mean)
        gain -= sign * (noise[0] * np.log(noise[1] + misfit / 2) + log_det / 2)
        local[i], local[j] = local[j], local[i]
    if gain > -rng.standard_exponential():
        local[i], local[j] = local[j], local[i]


@compiled(
    types.void(
        types.FunctionType(UPDATE),
        types.FunctionType(DENSITY),
        types.FunctionType(DENSITY),
        VECTOR,
        types.Tuple((MATRIX, VECTOR, MATRIX, VECTOR)),
        VECTOR,
        types.int64[:, ::1],
        types.boolean,
        VECTOR,
        VECTOR,
        types.int64,
        types.boolean,
        GENERATOR,
        types.float32[:, :],
        types.float64[:],
    )
)
def sweep(
    update_local: Callable[[Array, Array, Array, np.random.Generator], None],
    local_density: Callable[[float, Array], float],
    shared_density: Callable[[float, Array], float],
    parameters: Array,
    data: tuple[Array, Array, Array, Array],
    noise: Array,
    near_copies: Array,
    learned: bool,
    local: Array,
    state: Array,
    thin: int,
    adapt: bool,
    rng: np.random.Generator,
    kept_local: Array,
    kept_shared: Array,
) -> None:
    """Advance one chain, keeping the log scales of every `thin`-th sweep.

    `noise` is (aₙ, b0 + residual/2, tie). A positive tie is the fixed product σ² · shared, for
    a prior that does not scale with σ. `state` is log shared and the two Metropolis step sizes.
    """
    design, target, gram, _ = data
    shape, floor, tie = noise[0], noise[1], noise[2]
    size, count = len(gram) or len(design), len(local)
    roots, means = np.empty((2, size, size)), np.empty((2, count))
    shrunk, heights, misfits = np.empty(count), np.empty(2), np.empty(2)
    for step in range(len(kept_shared) * thin):
        if len(near_copies) and rng.random() < SWAP_RATE:
            pair = near_copies[int(rng.random() * len(near_copies))]
            _try_swap(data, noise, local, np.exp(state[0]), pair, (roots[0], means[0]), rng)

        # The shared scale given the local ones, with γ integrated out. Tried second: a proposal,
        # now and then a long one to cross between modes.
        cross, chosen = _cross(design, gram, local), 0
        jump = state[1] * rng.standard_normal() * (8.0 if step % 16 == 15 else 1.0)
        for k in range(2 if learned or tie > 0 else 1):
            t = state[0] + k * jump
            log_det, misfits[k] = _factorise(data, cross, local, np.exp(t), roots[k], means[k])
            scale = floor + misfits[k] / 2
            if tie > 0:
                heights[k] = shape * t - scale * np.exp(t) / tie - log_det / 2
            else:
                heights[k] = shared_density(t, parameters) - shape * np.log(scale) - log_det / 2
        if learned or tie > 0:
            chosen = int(heights[1] - heights[0] > -rng.standard_exponential())
            state[0] += chosen * jump
            state[1] *= np.exp(adapt * (chosen - TARGET_ACCEPTANCE) / np.sqrt(step + 4))
        shared = np.exp(state[0])
        if step % thin == thin - 1:
            kept_shared[step // thin] = state[0]
            for j in range(count):
                kept_local[step // thin, j] = np.log(local[j])

        # σ² and γ in one block, then the local scales from (γ / its prior's scale)².
        variance = (
            tie / shared if tie > 0 else (floor + misfits[chosen] / 2) / rng.standard_gamma(shape)
        )
        normals = rng.standard_normal(count + (0 if len(gram) else size))
        _draw(data, local, shared, roots[chosen], normals, shrunk)
        for j in range(count):
            shrunk[j] = means[chosen, j] + np.sqrt(variance) * shrunk[j]
        if tie > 0:
            scale = floor + _squares_left(design, target, shrunk) / 2
            state[0] = np.log(tie * rng.standard_gamma(shape) / scale)
        for j in range(count):
            shrunk[j] = shrunk[j] ** 2 / (variance * shared)
        update_local(shrunk, local, parameters, rng)

        # The shared scale again, holding shared · local fixed. Large effects pin that product,
        # and would otherwise leave both factors to crawl.
        if learned:
            jump = state[2] * rng.standard_normal()
            gain = shared_density(state[0] + jump, parameters) - shared_density(
                state[0], parameters
            )
            for j in range(count):
                t = np.log(local[j])
                gain += local_density(t - jump, parameters) - local_density(t, parameters)
            chosen = int(gain > -rng.standard_exponential())
            state[0] += chosen * jump
            state[2] *= np.exp(adapt * (chosen - TARGET_ACCEPTANCE) / np.sqrt(step + 4))
            shift = np.exp(-chosen * jump)
            for j in range(count):
                local[j] *= shift
