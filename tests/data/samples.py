"""A table with every kind of column, and ways to compare what is read from it."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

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


def effects_matrix(members):
    """Z in full: a column for each level and effect."""
    indicators = np.eye(len(members.levels))[members.codes]
    return (indicators[:, :, None] * members.values[:, None]).reshape(len(members), -1)


def assert_summarises(summary, rows):
    """The levels' summaries hold every cross-product of [Z 1 X y] over these rows."""
    given = (each for each in (rows.weights, rows.counts) if each is not None)
    mass = np.prod([np.ones(len(rows.y)), *given], axis=0)[:, None]
    D, Z = np.c_[np.ones(len(rows.y)), rows.X, rows.y], list(map(effects_matrix, rows.groups))
    R = [block_diag(*own.triangles) for own in summary.groups.factors]
    for own, members, z, r in zip(summary.groups.factors, rows.groups, Z, R, strict=True):
        assert own.grouping == members.grouping and list(own.levels) == list(members.levels)
        between = own.between.reshape(len(r), -1)
        assert_allclose(r.T @ r, z.T @ (mass * z), atol=1e-7)
        assert_allclose(r.T @ between, z.T @ (mass * D), atol=1e-7)
        total = between.T @ between + own.within.T @ own.within
        assert_allclose(total, D.T @ (mass * D), atol=1e-7)
    for (f, g), overlap in summary.groups.overlaps.items():
        assert_allclose(R[f].T @ overlap @ R[g], Z[f].T @ (mass * Z[g]), atol=1e-7)
