"""Designs as JSON, and what a tampered one cannot do."""

import json
import subprocess
import sys

import pytest
from data.samples import STATEFUL, STATELESS, sample
from numpy.testing import assert_allclose, assert_array_equal

from linzoo.data import design_from_json, design_to_json, read_arrays, read_formula

TABLE = sample()
FORMAT_1 = {
    "formula": "y ~ scale(x) + poly(x, 1) + bs(x, df=2, degree=1) + g",
    "names": [
        "scale(x)",
        "poly(x, 1)[1]",
        "bs(x, df=2, degree=1)[1]",
        "bs(x, df=2, degree=1)[2]",
        "g[T.a]",
    ],
    "weights": None,
    "counts": None,
    "dot": [],
    "kinds": {"y": "number", "x": "number", "g": "text"},
    "states": [[2.0, 4.0], [2.0, 0.5, 0.0, 4.0, 0.0, 16.0], [0.0, 6.0, 2.0]],
    "levels": {"g": ["b", "a"]},
}


def reloaded(design):
    return design_from_json(json.loads(json.dumps(design_to_json(design), allow_nan=False)))


@pytest.mark.parametrize("formula", [STATELESS, STATEFUL, "y ~ . - k", "y ~ 1"])
def test_a_formula_design_comes_back_exactly(formula):
    design = read_formula(formula, TABLE, weights="w", counts="n").design
    loaded = reloaded(design)
    assert_array_equal(loaded.new_rows(TABLE).X, design.new_rows(TABLE).X)
    assert (loaded.formula, loaded.terms, loaded.weights) == (formula, design.terms, "w")
    assert design_to_json(loaded) == design_to_json(design)


def test_an_array_design_comes_back_exactly():
    design = read_arrays(TABLE[["z", "w"]], TABLE.y, intercept=False, weights="w").design
    assert reloaded(design) == design


def test_format_1_keeps_its_meaning():
    X = design_from_json(FORMAT_1).new_rows({"x": 3, "g": "a"}).X
    assert_allclose(X, [[0.25, 0.5, 0.75, 0.25, 1]])


@pytest.mark.parametrize("first", [0, 1])
def test_raw_powers_keep_the_names_that_were_saved(first):
    names = [f"poly(x, 2, raw=True)[{first + i}]" for i in range(2)]
    stored = FORMAT_1 | {"formula": "y ~ poly(x, 2, raw=True)", "names": names, "states": [[]]}
    design = reloaded(design_from_json(stored))
    assert (list(design.names), design.new_rows({"x": 3}).X.tolist()) == (names, [[3, 9]])


@pytest.mark.parametrize("side", ["y ~ {}", "{} ~ x"])
@pytest.mark.parametrize(
    "code",
    [
        "I(open('ran', 'w').write('') + x)",
        "center(open('ran', 'w'))",
        "np.save('ran', x)",
        "np.load(x)",
        "np.log(x, out=x)",
        "I(x.__class__)",
        "I(np.log.__call__(x))",
        "I([x for x in x])",
        "I((lambda: x)())",
        "C(x, open('ran', 'w'))",
        "C(x, levels=range(10**12))",
        "I(x + np.zeros(10**12))",
        "I(x + 'a' * 10**12)",
        "poly(x, 1000000000)",
        "bs(x, df=1000000000)",
        "center(9**9**9**9)",
        "(a + b + c)**1000000",
        pytest.param("*".join("abcdefghijklmnopqrstuvwxyz"), id="product"),
        pytest.param("I(" + "-" * 5000 + "x)", id="nesting"),
    ],
)
def test_a_tampered_formula_is_refused_unrun(side, code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=r"Cannot use the formula|nested too|holds text"):
        design_from_json(FORMAT_1 | {"formula": side.format(code), "states": []})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("key", FORMAT_1)
@pytest.mark.parametrize("value", [7, [[1]], {"g": 1}])
def test_damage_is_a_clear_error(key, value):
    with pytest.raises(ValueError, match="cannot be loaded"):
        design_from_json(FORMAT_1 | {key: value})


def test_levels_must_give_the_columns_that_were_fitted():
    with pytest.raises(ValueError, match="does not give the columns"):
        design_from_json(FORMAT_1 | {"levels": {"g": ["a", "b"]}})


def test_arrays_need_no_heavy_imports():
    script = (
        "import sys, linzoo.data; linzoo.data.read_arrays([1, 2, 4], [1, 2, 3]); "
        "print(*{'formulaic', 'dask', 'tqdm', 'narwhals', 'openpyxl', 'scipy.stats', "
        "'pymc', 'pyarrow.parquet'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
