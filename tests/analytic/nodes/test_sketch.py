import numpy as np
import pandas as pd
import pytest

import linzoo as lz
from linzoo.analytic.numerics.generalised import prediction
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
