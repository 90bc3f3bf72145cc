"""The change of variables behind the identity, against differences of the whole map."""

import numpy as np
import pandas as pd
import pymc as pm
import pymc.dims as pmd
import pytest

import linzoo as lz
from linzoo.checking.density.chart import Chart
from linzoo.checking.density.stages import stages_of
from linzoo.checking.variables import Layout, find_sources
from linzoo.mcmc.density import Density

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": RNG.normal(size=40), "y": RNG.normal(size=40), "g": np.arange(40) % 4})
STEP = 1e-6


def sigma_reads_the_intercept():
    """Each moves the other, so no block of the Jacobian is zero."""
    with pm.Model() as model:
        a, b = pm.Normal("a"), pm.Normal("b")
        pm.Deterministic("intercept", a + b / 2)
        pm.Deterministic("sigma", pm.math.exp(b - a))
        pm.Normal("beta", shape=1)
    return model


def with_named_axes():
    with pm.Model(coords={"column": ["x"]}) as model:
        sigma = pmd.HalfNormal("sigma")
        pmd.Deterministic("beta", sigma * pmd.Normal("z", dims="column"))
        pmd.Normal("intercept")
    return model


@pytest.mark.parametrize(
    ("formula", "prior", "build", "sizes"),
    [
        ("y ~ x + (x|g)", lz.Multilevel(), None, [4, 10]),
        ("y ~ x", lz.Heteroskedastic(), None, [2, 2]),
        ("y ~ x", lz.Reference(), with_named_axes, [1, 2]),
        ("y ~ x", lz.Reference(), sigma_reads_the_intercept, [3]),
    ],
    ids=["group slopes", "heteroskedastic", "named axes", "entangled"],
)
def test_the_stages_make_up_the_whole_jacobian(formula, prior, build, sizes):
    fit = lz.fit(formula, TABLE, prior, tolerance=0.05)
    density = Density((build or fit.to_pymc)())
    sources = find_sources(fit.solved.parameters, density.names, {}, "It has")
    layout = Layout(fit.solved.parameters, sources)
    assert [len(each.rows) for each in stages_of(density, layout, sources)] == sizes

    def coordinates(points):
        return layout.coordinates(density.values(points, list(sources)))

    targets = layout.coordinates(layout.draw_from(fit.posterior, 3, np.random.default_rng(1)))
    places = Chart(density, layout, sources, targets.std(axis=0)).reach(targets)
    assert coordinates(places.points) == pytest.approx(targets, abs=1e-9)
    steps = STEP * np.eye(sum(sizes))
    for point, found in zip(places.points, places.log_jacobian, strict=True):
        slopes = (coordinates(point + steps) - coordinates(point - steps)) / (2 * STEP)
        assert found == pytest.approx(np.linalg.slogdet(slopes)[1], abs=1e-6)
