"""Models share what is compiled only when they compute the same function."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.sparse as ps
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import wrap_py
from scipy import sparse, stats

from linzoo.mcmc.density import Density

POINT = np.array([0.3, 1.7])


def density_with(term):
    with pm.Model() as model:
        pm.Potential("term", term(pm.Normal("x", shape=2)).sum())
    return Density(model)


def term_of(density):
    return density.log_density(POINT[None])[0] - stats.norm.logpdf(POINT).sum()


def inner(x, body):
    value = x.type()
    return OpFromGraph([value], [body(value)])(x)


def looped(x, body):
    return pytensor.scan(body, [x], return_updates=False)


def black_box(x, power):
    return wrap_py([pt.dvector], [pt.dvector])(lambda value: value**power)(x)


def times_sparse(x, entry):
    return ps.structured_dot(sparse.csr_matrix(np.diag([entry, 0])), x[:, None])


# Each is a term, its two settings, and the term's value by NumPy.
PAIRS = {
    "op": (lambda x, f: f(x), np.sin, np.cos, lambda f: f(POINT)),
    "op's setting": (
        lambda x, axis: pt.outer(x, x + 1).max(axis),
        0,
        1,
        lambda axis: np.outer(POINT, POINT + 1).max(axis),
    ),
    "order of inputs": (
        lambda x, k: [x, x * x][k] - [x, x * x][1 - k],
        0,
        1,
        lambda k: (-1) ** k * (POINT - POINT**2),
    ),
    "integer constant": (lambda x, k: x**k, 2, 3, lambda k: POINT**k),
    "slice": (lambda x, k: x[k:], 0, 1, lambda k: POINT[k:]),
    "integer array": (
        lambda x, k: x * np.array(k),
        [1, 2],
        [2, 1],
        lambda k: POINT * k,
    ),
    "integer data": (
        lambda x, k: x[pm.Data("index", np.array(k))],
        [0, 0, 1],
        [0, 1, 1],
        lambda k: POINT[k],
    ),
    "shape": (lambda x, n: x * np.ones((n, 1)), 1, 3, lambda n: n * POINT),
    "inner op": (inner, np.sin, np.cos, lambda f: f(POINT)),
    "inner constant": (
        lambda x, c: inner(x, lambda value: c * value),
        0.25,
        0.75,
        lambda c: c * POINT,
    ),
    "scan's op": (looped, lambda v: np.sin(v), lambda v: np.cos(v), lambda f: f(POINT)),
    "scan's constant": (
        lambda x, c: looped(x, lambda value: c * value),
        0.25,
        0.75,
        lambda c: c * POINT,
    ),
    "python function": (black_box, 2, 3, lambda k: POINT**k),
    "small sparse entry": (
        lambda x, c: 1e8 * times_sparse(x, c),
        1e-8,
        2e-8,
        lambda c: 1e8 * c * POINT[0],
    ),
}


@pytest.mark.parametrize("name", PAIRS)
def test_models_that_differ_keep_their_own_densities(name):
    term, first, second, expected = PAIRS[name]
    for setting in (first, second, first):
        density = density_with(lambda x, setting=setting: term(x, setting))
        assert_allclose(term_of(density), np.sum(expected(setting)))


def test_a_constant_that_pymc_brings_is_part_of_the_graph():
    """The two log densities have the same ops, and differ in a half and a whole."""
    densities = []
    for factor in (-0.5, -1.0):
        with pm.Model() as model:
            pm.CustomDist("x", logp=lambda value, factor=factor: factor * value**2)
        densities.append(Density(model))
    assert densities[0].graph is not densities[1].graph
    assert_allclose([each.log_density(np.array([[2.0]]))[0] for each in densities], [-2, -4])


def test_models_that_differ_in_their_numbers_share_a_graph():
    first, second = (density_with(lambda x, c=c: c * np.tanh(x)) for c in (0.25, 0.75))
    assert first.graph is second.graph
    assert_allclose(
        [term_of(first), term_of(second)], np.tanh(POINT).sum() * np.array([0.25, 0.75])
    )


def test_changing_one_models_array_does_not_reach_another_that_shares_its_graph():
    counts = np.array([4, 9])
    first = density_with(lambda x: np.exp(x) * counts)
    second = density_with(lambda x: np.exp(x) * np.array([4, 9]))
    counts[:] = [9, 4]
    assert first.graph is second.graph
    assert_allclose(term_of(second), np.exp(POINT) @ [4, 9])
