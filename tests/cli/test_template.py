import ast
import sys

import numpy as np
import pytest
import zoo
from numpy.testing import assert_array_equal

import linzoo as lz
from linzoo.cli import main
from linzoo.mcmc.density import Density

# These reach the templates' own helper functions, and a proper level.
OTHER_BRANCHES = [
    lz.NIG(0.3, [0, 2, 0.5, 1]),
    lz.IndependentNormal(0.2, [np.inf, 1, 2, np.inf]),
    lz.Ridge(2.0, intercept_precision=0.3, a0=2, b0=3),
]


@pytest.fixture
def printed(capsys):
    def run(*name):
        assert main(["template", *name]) == 0
        return capsys.readouterr().out

    return run


def test_with_no_name_the_templates_are_listed(printed):
    lines = dict(line.split(maxsplit=1) for line in printed().splitlines())
    assert list(lines) == [kind.name for kind in lz.ZOO]
    assert lines["laplace"] == "The Bayesian lasso: a Laplace prior on every slope."


@pytest.mark.parametrize("kind", [*lz.ZOO, *OTHER_BRANCHES], ids=str)
def test_a_printed_template_is_the_packaged_one_without_linzoo(kind, printed, monkeypatch):
    rng, (X, y) = np.random.default_rng(0), zoo.data()
    prior = zoo.prior_for(kind, X, y)
    keywords = {"weights": rng.uniform(0.2, 3, 20), "counts": rng.integers(0, 4, 20)}
    keywords = zoo.unless_series(prior, **keywords) | prior.hyperparameters
    if prior.takes_groups:
        keywords["groups"] = [{"codes": np.arange(20) % 4}]
    source, namespace = printed(prior.name), {}
    with monkeypatch.context() as patch:
        for name in [name for name in sys.modules if name.startswith("linzoo")]:
            patch.setitem(sys.modules, name, None)
        exec(source, namespace)
        model = namespace["build"](X, y, **keywords)
    copy, packaged = Density(model), Density(prior.template.build(X, y, **keywords))
    points = packaged.start + rng.normal(size=(3, len(packaged.start)))
    assert copy.names == packaged.names and np.isfinite(copy.log_density(points)).all()
    assert_array_equal(copy.log_density(points), packaged.log_density(points))


@zoo.whole_zoo
def test_the_model_comes_first_and_nothing_is_unused(kind, printed):
    tree = ast.parse(printed(kind.name))
    defined = [node.name for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    imported = [node.asname or node.name for node in ast.walk(tree) if isinstance(node, ast.alias)]
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    assert defined[0] == "build" and "Model:" in ast.get_docstring(tree)
    assert {*defined[1:], *imported} <= used and len(set(imported)) == len(imported)
