"""NumPy's run of a graph beside PyTensor's, and the degree that is read from a graph."""

import math

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.builders import OpFromGraph
from pytensor.conditional.op import ifelse
from scipy import sparse

from linzoo.mcmc.evaluation.batches import Batched
from linzoo.mcmc.evaluation.degree import degrees
from linzoo.mcmc.evaluation.program import Program

MATRIX = np.random.default_rng(0).normal(size=(5, 4))
INDEX = np.array([3, 0, 0, 2, 3, 3])
CURVED = math.inf


def positive_definite(s):
    return MATRIX.T @ MATRIX + pt.exp(s) * np.eye(4)


def walk(step, x):
    return pytensor.scan(step, sequences=[x], outputs_info=[x[0]], return_updates=False)


def inner_graph(x, s):
    u = pt.vector(shape=(2,))
    each = OpFromGraph([u], [u[::-1] * 3])
    return pt.vectorize(each, "(k)->(k)")(x.reshape((2, 2))) + s


# Each expression of a vector x and a number s, with its degree in x.
STEPS = {
    "sums": (lambda x, s: 2 * x - s + x.sum() / pt.exp(s), 1),
    "matrix on the left": (lambda x, s: pt.dot(MATRIX, x) * s, 1),
    "matrix on the right": (lambda x, s: pt.dot(x, MATRIX.T), 1),
    "varying matrix": (lambda x, s: pt.dot(positive_definite(s), x), 1),
    "sparse matrix": (
        lambda x, s: pytensor.sparse.structured_dot(sparse.csr_matrix(MATRIX), x[:, None]),
        1,
    ),
    "indexing": (lambda x, s: x[INDEX] + x[1] + x[::-2][0], 1),
    "reshaping": (lambda x, s: pt.diagonal(x.reshape((2, 2)).T).repeat(2), 1),
    "joining": (lambda x, s: pt.concatenate([x, pt.stack([s, x[0]])]), 1),
    "adding at repeats": (lambda x, s: pt.zeros(4)[INDEX].inc(x[INDEX] * s), 1),
    "setting": (lambda x, s: pt.full((3, 4), s)[1].set(x), 1),
    "running total": (lambda x, s: x.cumsum(), 1),
    "lower solve": (
        lambda x, s: pt.linalg.solve_triangular(
            pt.linalg.cholesky(positive_definite(s)), x, lower=True
        ),
        1,
    ),
    "upper solve": (
        lambda x, s: pt.linalg.solve_triangular(
            pt.linalg.cholesky(positive_definite(s), lower=False), x
        ),
        1,
    ),
    "general solve": (lambda x, s: pt.linalg.solve(positive_definite(s), x), 1),
    "switch on another": (lambda x, s: pt.switch(s > 0, x, -2 * x), 1),
    "ifelse on another": (lambda x, s: ifelse(s > 0, x, x * x), 2),
    "inner graph": (inner_graph, 1),
    "shape": (lambda x, s: x.shape[0] * s + pt.ones_like(x), 0),
    "square": (lambda x, s: (x - s) ** 2 + x**1, 2),
    "outer product": (lambda x, s: pt.outer(x, x), 2),
    "cube": (lambda x, s: x * x**2, 3),
    "kink": (lambda x, s: pt.maximum(x, -1e9), CURVED),
    "far bound": (lambda x, s: pt.switch(x < 1e9, x**2, -np.inf), CURVED),
    "absolute value": (lambda x, s: abs(x), CURVED),
    "clip": (lambda x, s: pt.clip(x, -1, s**2), CURVED),
    "reciprocal": (lambda x, s: s / x, CURVED),
    "varying power": (lambda x, s: pt.exp(s) ** x, CURVED),
    "rounding": (lambda x, s: x.astype("int64") + 0.5, CURVED),
    "running product": (lambda x, s: x.cumprod(), CURVED),
    "largest": (lambda x, s: x.max(), CURVED),
    "sorting": (lambda x, s: pt.sort(x), CURVED),
    "varying index": (lambda x, s: pt.as_tensor(MATRIX[0])[x.argmax()], CURVED),
    "solve by it": (lambda x, s: pt.linalg.solve(pt.diag(x), MATRIX[0]), CURVED),
    "softplus": (lambda x, s: pt.softplus(300 * x) + pt.log1mexp(-abs(x)), CURVED),
    "log of small integers": (lambda x, s: pt.log((x > 0).astype("int8") + 2.0), CURVED),
}
LOOPS = {
    "linear loop": (lambda x, s: walk(lambda new, last: s * last + new, x), 1),
    "growing loop": (lambda x, s: walk(lambda new, last: last * new, x), CURVED),
    "masked length": (lambda x, s: x[x > 0].shape[0] * s, CURVED),
}


@pytest.fixture
def inputs():
    """PyTensor is told to compile nothing, not even an inner graph."""
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield pt.vector("x", shape=(4,)), pt.scalar("s")


@pytest.mark.parametrize("name", STEPS | LOOPS)
def test_the_degree_is_read_from_the_graph(name, inputs):
    build, degree = (STEPS | LOOPS)[name]
    assert degrees([build(*inputs)], inputs[:1]) == [degree]


@pytest.mark.parametrize("name", STEPS | LOOPS)
def test_a_crossed_batch_gives_what_pytensor_gives_for_each_point(name, inputs):
    output, rng = (STEPS | LOOPS)[name][0](*inputs), np.random.default_rng(1)
    x, s = rng.normal(size=(1, 3, 4)), np.array([[-0.7], [1.2]])
    single = pytensor.function(
        inputs, output, mode=pytensor.compile.Mode("py", None), on_unused_input="ignore"
    )
    expected = [[single(each_x, each_s) for each_x in x[0]] for each_s in s[:, 0]]

    # A program has no slower way to fall back on.
    function = Program(inputs, [output]) if name in STEPS else Batched(inputs, [output]).crossed
    (found,) = function(x, s)
    np.testing.assert_allclose(np.broadcast_to(found, np.shape(expected)), expected, rtol=1e-6)


def test_single_precision_is_computed_in_double():
    x = pt.vector("x", shape=(2,), dtype="float32")
    (found,) = Batched([x], [(x + np.float32(1e6)).sum() - np.float32(2e6)])(np.full((1, 2), 1e-3))
    assert found == pytest.approx(2e-3, rel=1e-6)
