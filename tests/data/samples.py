"""A table with every kind of column, and ways to compare what is read from it."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

STATELESS = "y ~ x * g + log(z) + C(k, Sum) + g:h + flag"
STATEFUL = "scale(y) ~ center(x):h + poly(z, 3) + bs(x, df=6) + I(k - k.median()) + g"


def sample(rows=120, seed=0):
    """The level "a", which becomes the baseline, occurs only in the last rows."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "y": rng.normal(size=rows),
            "x": rng.normal(1000, 5, rows),
            "z": rng.gamma(2, size=rows),
            "g": [*rng.choice(["b", "c", "é"], rows - 6), *"aaaaaa"],
            "h": rng.choice(["u", "v"], rows),
            "k": rng.choice([2, 4, 10], rows),
            "flag": rng.random(rows) < 0.5,
            "w": rng.uniform(0.5, 2, rows),
            "n": [*rng.integers(0, 4, rows - 6), *[1] * 6],
        }
    )
    table.loc[[3, 40], "x"] = np.nan
    table.loc[[3, 7], "g"] = None
    return table


def pieces(table, cuts):
    edges = [0, *sorted(cuts), len(table)]
    return [table.iloc[edges[i] : edges[i + 1]] for i in range(len(edges) - 1)]


def assert_same_summary(actual, expected):
    totals = [(each.count, each.weight, each.log_weight) for each in (actual, expected)]
    assert_allclose(*totals, rtol=1e-12, atol=1e-12)
    assert_allclose(actual.mean, expected.mean, rtol=1e-10, atol=1e-11)
    scale = np.linalg.norm(expected.factor, axis=0)
    scale[scale == 0] = 1
    a, b = actual.factor / scale, expected.factor / scale
    assert_allclose(a.T @ a, b.T @ b, atol=1e-10)


def assert_same(actual, expected):
    assert actual.summary.names == actual.design.names == expected.design.names
    assert actual.omitted == expected.omitted
    assert_same_summary(actual.summary, expected.summary)
