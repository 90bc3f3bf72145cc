"""Modes that few starts lead to, against grids over cell means."""

import numpy as np
import pytest
import zoo
from scipy import special, stats

import linzoo as lz

NU, TOLERANCE = 3, 0.01


def cell(y, prior_sd=np.inf):
    """The posterior mean and sd of one level's mean, with σ = 1."""
    grid = np.linspace(min(y.min(), 0) - 10, y.max() + 10, 4000)
    log_density = stats.t.logpdf(y, NU, grid[:, None]).sum(axis=1) - (grid / prior_sd) ** 2 / 2
    masses = special.softmax(log_density)
    mean = masses @ grid
    return mean, np.sqrt(masses @ (grid - mean) ** 2)


def assert_cells_agree(cells, prior_sd=np.inf):
    X = np.repeat(np.eye(len(cells)), [len(y) for y in cells], axis=0)
    prior = lz.StudentT(NU, sigma=1.0, sd=prior_sd)
    table = lz.fit_arrays(X, np.concatenate(cells), prior, intercept=False).summary()
    for y, (_, row) in zip(cells, table.iterrows(), strict=False):
        mean, sd = cell(y, prior_sd)
        assert abs(row["mean"] - mean) < zoo.Z * TOLERANCE * sd
        assert row["sd"] == pytest.approx(sd, rel=zoo.Z * TOLERANCE)


def split_levels(count, rows):
    """One large level, then some whose rows come in two batches that mirror each other."""
    rng = np.random.default_rng(0)
    halves = rng.normal(size=(count, rows // 2))
    return [rng.normal(size=600), *np.hstack([halves, 30 - halves])]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("count", "rows"), [(2, 12), (4, 8)])
def test_each_split_level_has_both_its_modes(count, rows):
    assert_cells_agree(split_levels(count, rows))


@pytest.mark.filterwarnings("error")
def test_more_modes_than_can_be_followed_are_warned_of():
    cells = split_levels(7, 8)[1:]
    X, prior = np.repeat(np.eye(7), 8, axis=0), lz.StudentT(NU, sigma=1.0)
    with pytest.raises(lz.ConvergenceWarning, match="more than 32 modes"):
        lz.fit_arrays(X, np.concatenate(cells), prior, intercept=False)


@pytest.mark.parametrize("other_rows", [0, 400])
def test_a_prior_can_turn_all_of_a_level_into_outliers(other_rows):
    noise = np.random.default_rng(0).normal(size=400 + other_rows)
    cells = [125 + noise[:400], noise[400:]]
    assert_cells_agree([y for y in cells if len(y)], prior_sd=1.0)


@pytest.mark.parametrize("code", [1e20, -9.97e36])
@pytest.mark.parametrize("sd", [np.inf, [np.inf, 1]])
def test_a_code_for_a_missing_value_is_one_more_outlier(code, sd):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(25, 1))
    y = 1 + X[:, 0] + rng.normal(size=25)
    mild, wild = (
        lz.fit_arrays(X, np.append(y[:-1], last), lz.StudentT(NU, sd=sd)).summary()
        for last in (1e5, code)
    )
    errors = np.hypot(mild["mcse"], wild["mcse"])
    assert np.all(np.abs(wild["mean"] - mild["mean"]) < zoo.Z * errors)


@pytest.mark.filterwarnings("error")
def test_such_a_code_is_flagged_and_has_no_influence():
    X, y = zoo.data(25, 1)
    fit = lz.fit_arrays(X, np.append(y[:-1], 9.97e36), lz.StudentT(NU))
    assert fit.ppc().loc["outliers", "meaning"].startswith("Row 24 ")
    assert fit.loo().pointwise["influence"].iloc[-1] < zoo.Z * TOLERANCE
