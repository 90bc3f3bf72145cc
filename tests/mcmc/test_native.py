"""Compiled densities on disk. Whatever is found there, NUTS gets the model's own density."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor.compile.builders import OpFromGraph

from linzoo.mcmc import graph
from linzoo.mcmc.density import Density
from linzoo.mcmc.native import compiled as loading
from linzoo.mcmc.native import store
from linzoo.mcmc.native.callbacks import _with_gradient, call_log_density
from linzoo.mcmc.native.digest import digest
from linzoo.mcmc.native.folding import fold

pytestmark = pytest.mark.xdist_group("native")
POINT = np.array([0.3, -1.2])


def density_of(term):
    with pm.Model() as model:
        pm.Potential("term", term(pm.Flat("x", shape=2)))
    return Density(model)


def bowl(precision=(1.5, 4.0)):
    return density_of(lambda x: -pt.exp(pt.log(np.array(precision))) * x**2)


def name_of(density):
    folded = fold(density)
    return digest(graph.structure([folded.point, folded.data], [folded.log_density]))


@pytest.fixture(scope="module")
def code():
    """The right code for `bowl`, and some that takes the same arguments and is wrong."""
    wrong = density_of(lambda x: -np.array([1.5, 4.0]) * x)
    # Code that came from the disk cannot be saved again, so this is always compiled.
    return [loading.compile_log_density(fold(each)) for each in (bowl(), wrong)]


@pytest.fixture
def compiles(code, monkeypatch, tmp_path):
    """An empty cache, and a list of whether each compilation might have used PyTensor's."""
    calls = []

    def compile_log_density(folded):
        calls.append(pytensor.config.numba__cache)
        return code[0]

    monkeypatch.setattr(store, "folder", lambda: tmp_path / "cache")
    monkeypatch.setattr(loading, "compile_log_density", compile_log_density)
    return calls


def check_as_a_new_process(precision=(1.5, 4.0)):
    density = bowl(precision)
    density.graph._compiled.clear()
    callback, numbers = loading.compiled(density)
    value, gradient = call_log_density(callback, POINT, numbers)
    assert value == pytest.approx(-np.dot(precision, POINT**2), rel=1e-12)
    assert_allclose(gradient, -2 * POINT * precision, rtol=1e-12)


def test_saved_code_serves_other_numbers(compiles):
    check_as_a_new_process()
    check_as_a_new_process(precision=(7.0, 0.1))
    assert len(compiles) == 1


def test_compiling_is_announced_and_loading_is_not(compiles, capsys):
    check_as_a_new_process()
    assert "compiling this model for NUTS" in capsys.readouterr().err
    check_as_a_new_process()
    assert capsys.readouterr() == ("", "")


def test_compiling_leaves_the_models_graph_as_it_was():
    density = density_of(lambda x: -pt.exp(2 * pt.log(x[0] * x[1])))
    inputs, outputs = [density.graph.point, *density.graph.numbers], density.graph.values.values()
    before = graph.structure(inputs, list(outputs))
    _with_gradient(fold(density))
    assert graph.structure(inputs, list(outputs)) == before


def test_another_process_finds_the_code_and_runs_it():
    check_as_a_new_process()
    script = """
import test_native
test_native.loading.compile_log_density = None
test_native.check_as_a_new_process(precision=(2.0, 3.0))
"""
    environment = os.environ | {"PYTHONPATH": os.path.dirname(__file__)}
    assert subprocess.run([sys.executable, "-c", script], env=environment).returncode == 0


def test_stale_code_under_the_right_name_is_replaced(compiles, code):
    store.save(name_of(bowl()), code[1])
    assert store.load(name_of(bowl()))
    check_as_a_new_process()
    check_as_a_new_process()
    assert len(compiles) == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: b"",
        lambda whole: whole[: len(whole) // 2],
        lambda whole: whole[:999] + bytes([whole[999] ^ 1]) + whole[1000:],
    ],
    ids=["empty", "cut short", "one bit"],
)
def test_a_damaged_file_is_never_run(compiles, damage):
    check_as_a_new_process()
    (file,) = store.folder().iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert store.load(name_of(bowl())) is None
    check_as_a_new_process()
    check_as_a_new_process()
    assert len(compiles) == 2


def test_one_file_cannot_pass_for_another(compiles, code):
    store.save("wrong", code[1])
    store._path("wrong").rename(store._path("right"))
    assert store.load("right") is None


def test_an_upgrade_compiles_again(compiles, monkeypatch):
    check_as_a_new_process()
    monkeypatch.setattr(store, "_toolchain", store._toolchain.__wrapped__)
    monkeypatch.setattr(pytensor, "__version__", "99")
    check_as_a_new_process()
    assert len(compiles) == 2


@pytest.mark.parametrize("fault", ["wrong", "unreadable"])
def test_a_fault_in_pytensors_own_cache_is_gone_round(compiles, code, monkeypatch, fault):
    def compile_log_density(folded):
        if pytensor.config.numba__cache and fault == "unreadable":
            raise EOFError
        return code[1] if pytensor.config.numba__cache else code[0]

    monkeypatch.setattr(loading, "compile_log_density", compile_log_density)
    check_as_a_new_process()


def test_a_folder_that_cannot_be_written_costs_only_time(compiles):
    store.folder().write_text("A file in the way stops even the superuser.")
    check_as_a_new_process()
    check_as_a_new_process()
    assert len(compiles) == 2


def test_a_reader_never_sees_half_a_file(compiles, code):
    store.save("shared", code[0])
    path = store._path("shared")
    with ThreadPoolExecutor(3) as pool:
        writes = [pool.submit(store.save, "shared", code[0]) for _ in range(30)]
        while not all(each.done() for each in writes):
            contents = path.read_bytes()
            assert contents[:32] == store._checksum(path, contents[32:])
    assert [each.result() for each in writes] == [None] * 30
    assert list(store.folder().iterdir()) == [path]


def test_the_least_recently_used_files_go(compiles, code, monkeypatch):
    monkeypatch.setattr(store, "MAX_FILES", 2)
    for age, name in enumerate(["used", "idle"]):
        store.save(name, code[0])
        os.utime(store._path(name), (age, age))
    store.load("used")
    store.save("new", code[0])
    assert set(store.folder().iterdir()) == {store._path("used"), store._path("new")}


def test_different_functions_have_different_names():
    def packaged(function):
        inner = pt.vector()
        return OpFromGraph([inner], [function(inner)])

    def looped(function):
        return lambda x: pytensor.scan(function, [x], return_updates=False)

    long = np.zeros(5000, dtype=int)
    other = np.where(np.arange(5000) == 2500, 1, long)
    terms = [
        *(pt.sin, pt.cos, packaged(pt.sin), packaged(pt.cos), looped(pt.sin), looped(pt.cos)),
        *(lambda x: x[0] - x[1], lambda x: x[1] - x[0]),
        *(lambda x: x[long], lambda x: x[other], lambda x: x[:1], lambda x: x[1:]),
        *(lambda x: x.astype("float32"), lambda x: x.astype("float16")),
        *(lambda x: pt.outer(x, x**2).max(0), lambda x: pt.outer(x, x**2).max(1)),
    ]
    names = [name_of(density_of(term)) for term in terms]
    assert None not in names and len(set(names)) == len(terms)


def test_a_users_own_operation_has_no_name():
    """Its code may be edited, and its class would look the same."""

    class Own(pt.basic.Op):
        __props__ = ()
        itypes = otypes = (pt.dvector,)

        def perform(self, node, inputs, outputs):
            outputs[0][0] = -(inputs[0] ** 2)

    assert name_of(density_of(lambda x: Own()(x))) is None


def test_what_follows_from_the_numbers_alone_is_computed_once():
    matrix = np.arange(6.0).reshape(3, 2) / 10

    def term(x):
        first, second = (pt.as_tensor(matrix.copy()) - matrix.mean(axis=0) for _ in range(2))
        return -pt.sum(pt.sqr(first @ x)) - pt.sum(second @ x)

    assert_allclose(fold(density_of(term)).numbers, [-0.2, -0.2, 0, 0, 0.2, 0.2], atol=1e-15)


def test_hyperparameters_that_happen_to_be_equal_need_no_other_code():
    def name(first, second):
        return name_of(density_of(lambda x: first * x[0] + second * x[1]))

    assert name(2.0, 2.0) == name(3.0, 0.1)
