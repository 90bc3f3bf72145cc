import numpy as np
import pandas as pd
import pytest

import linzoo as lz
from linzoo.analytic.numerics.generalised import prediction
from linzoo.analytic.numerics.loo.nodes import stages
from linzoo.analytic.numerics.solvers.nodes import sketch
from linzoo.analytic.numerics.solvers.nodes.sketch import Sketch


def grouped(n, levels):
    rng = np.random.default_rng(n + levels)
    g, h = np.arange(n) % levels, rng.integers(max(levels // 5, 3), size=n)
    x, z = rng.normal(size=(2, n))
    y = x + rng.normal(size=levels)[g] + np.sin(h) + x * np.cos(g) + rng.normal(size=n)
    return pd.DataFrame({"g": g, "h": h, "x": x, "z": z, "y": y})


@pytest.mark.parametrize(
    ("formula", "prior", "n", "levels", "suffices"),
    [
        # With few levels the nodes span too wide a range, and the rows go on to the whole grid.
        ("y ~ x + (1|g)", None, 30, 3, False),
        ("y ~ x + (1|g)", None, 2000, 150, True),
        ("y ~ x + (1|g) + (1|h)", None, 2000, 150, True),
        ("y ~ x + (x||g)", None, 2000, 150, True),
        ("y ~ x + z", lz.Heteroskedastic("x + z"), 2000, 150, True),
        ("y ~ x", lz.Autoregressive(), 300, 20, True),
    ],
)
def test_a_sketch_predicts_as_the_whole_grid_does(formula, prior, n, levels, suffices, monkeypatch):
    """The rows lie ever further from the data, and a third are in a new level."""
    rows = grouped(n, levels)
    fit, new, kept = lz.fit(formula, rows, prior, progress=False), rows[:24].copy(), []
    new["x"] *= np.geomspace(1, 12, 24)
    new.loc[::3, "g"] = levels
    describe = prediction._describe

    def counted(at, nodes, *others):
        described, rough = describe(at, nodes, *others)
        if isinstance(nodes, Sketch):
            kept.extend(~rough)
        return described, rough

    monkeypatch.setattr(prediction, "_describe", counted)
    for prob, noise in [(0.95, True), (0.9999, False)]:
        monkeypatch.setattr(prediction, "SKETCH_WORK", np.inf)
        whole = fit.predict(new, prob, noise, new_levels=True)
        monkeypatch.setattr(prediction, "SKETCH_WORK", 0)
        sketched = fit.predict(new, prob, noise, new_levels=True)
        assert (sketched - whole).div(whole["sd"], axis=0).abs().max(axis=None) < 1e-6
    assert kept and any(kept) == suffices


def weakly_crossed(seed, n, levels, sds):
    rng = np.random.default_rng(seed)
    g, h, x = np.arange(n) % (n // 5), rng.integers(levels, size=n), rng.normal(size=n)
    y = x + rng.normal(0, sds[0], n // 5)[g] + rng.normal(0, sds[1], levels)[h]
    rows = pd.DataFrame({"g": g, "h": h, "x": x, "y": y + rng.standard_t(5, n)})
    return lz.fit("y ~ x + (1|g) + (1|h)", rows, progress=False), rows


def test_a_second_sketch_spares_costly_nodes_when_a_variance_may_be_zero(monkeypatch):
    fit, rows = weakly_crossed(0, 1200, 40, (0.7, 0.15))
    whole, asked, describe = fit.predict(rows[:30]), [], prediction._describe

    def counted(at, nodes, *others):
        asked.append(len(nodes.weights))
        return describe(at, nodes, *others)

    monkeypatch.setattr(prediction, "_describe", counted)
    monkeypatch.setattr(prediction, "SKETCH_WORK", 0)
    monkeypatch.setattr(sketch, "PAIR_WORK", 0)
    sketched = fit.predict(rows[:30])
    assert len(asked) == 2 and asked[-1] < len(fit.posterior.weights) / 10
    assert (sketched - whole).div(whole["sd"], axis=0).abs().max(axis=None) < 1e-6


def test_crude_rules_do_not_agree_by_chance(monkeypatch):
    """On so wide a grid a sketch is rough, but among many rows one rule's error is often tiny."""
    fit, _ = weakly_crossed(0, 400, 12, (0.3, 0.15))
    monkeypatch.setattr(stages, "FIRST_SECONDS", np.inf)
    whole = fit.loo().pointwise["elpd"]
    monkeypatch.setattr(stages, "FIRST_SECONDS", 0.0)
    assert (fit.loo().pointwise["elpd"] - whole).abs().max() < 1e-5


@pytest.mark.parametrize("scale", [1e-5, 1e-6])
def test_a_sketch_does_not_overlook_a_far_tail(scale, monkeypatch):
    """The sds lie near zero, but a new level's limits depend on their rare large values."""
    rng = np.random.default_rng(0)
    g, h, x = rng.integers(40, size=300), rng.integers(10, size=300), rng.normal(size=300)
    rows = pd.DataFrame({"g": g, "h": h, "x": x, "y": x + rng.normal(size=300)})
    fit = lz.fit("y ~ x + (1|g) + (1|h)", rows, lz.Multilevel(scale=scale), progress=False)
    new = rows[:10].assign(h=999)
    monkeypatch.setattr(prediction, "SKETCH_WORK", np.inf)
    whole = fit.predict(new, 0.999, noise=False, new_levels=True)
    monkeypatch.setattr(prediction, "SKETCH_WORK", 0)
    monkeypatch.setattr(sketch, "PAIR_WORK", 0)
    sketched = fit.predict(new, 0.999, noise=False, new_levels=True)
    assert (sketched - whole).div(whole["sd"], axis=0).abs().max(axis=None) < 1e-6
