"""A model that reads its rows gets the same ones, with their spread and times, by every route."""

import itertools
import pickle
from dataclasses import dataclass, replace

import dask.array
import dask.dataframe
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import linzoo as lz
from linzoo.analytic import reference
from linzoo.data import scan
from linzoo.sklearn import BayesianRegressor

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"x": RNG.normal(size=30), "z": RNG.uniform(1, 2, 30), "g": list("abc") * 10, "one": 1.0}
)
TABLE["y"] = TABLE["x"] + RNG.normal(size=30)
GAPS = TABLE.copy()
GAPS.loc[[3, 20, 29]] = np.nan
GAPS.loc[7, "y"] = GAPS.loc[11, "z"] = np.nan
TIMES = np.delete(np.arange(30), [3, 7, 11, 20, 29])


@dataclass(frozen=True, eq=False, repr=False)
class Watcher(lz.Prior):
    """The reference twin, which remembers what it is told."""

    needs_rows = True
    spread: str | None = None

    @property
    def spread_terms(self):
        return self.spread

    def build(self, X, y, **given):
        return given

    def solve(self, summary, *, intercept, simulation):
        posterior = reference.posterior(summary, intercept=intercept)
        posterior.rows, posterior.restored = summary.rows, simulation.saved is not None
        predictive = posterior.predictive

        def watched(rows, noise, levels=()):
            posterior.asked = rows
            return predictive(rows, noise, levels)

        posterior.predictive = watched
        return posterior


@dataclass(frozen=True, eq=False, repr=False)
class Series(Watcher):
    in_time_order = True


def asked(fit, new, **options):
    fit.predict(new, **options)
    return fit.posterior.asked


def reloaded(fit, folder):
    fit.save(folder / "fit")
    return lz.load(folder / "fit")


def assert_same_rows(fit, expected):
    ours, theirs = fit.posterior.rows, expected.posterior.rows
    for name in ("X", "y", "spread", "times", "end"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-12)


@pytest.fixture(scope="module")
def fit():
    return lz.fit("y ~ x", GAPS, Series("log(z) + g"))


def test_spread_columns_and_times(fit):
    rows, used = fit.posterior.rows, GAPS.loc[TIMES]
    assert rows.spread_names == ("log(z)", "g[T.b]", "g[T.c]")
    assert_allclose(rows.spread.T, [np.log(used["z"]), used["g"] == "b", used["g"] == "c"])
    assert_array_equal(rows.times, TIMES)
    assert (rows.end, fit.omitted.rows, fit.names) == (30, 5, ["Intercept", "x"])
    given = fit.to_pymc()
    assert_array_equal(given["spread"], rows.spread)
    assert_array_equal(given["times"], TIMES)
    assert given["coords"]["spread_column"] == list(rows.spread_names)


def test_only_what_is_asked_for_is_given():
    rows = lz.fit("y ~ x", TABLE, Watcher(), counts=np.arange(30)).posterior.rows
    assert rows.spread is rows.times is None
    assert_array_equal(rows.counts, np.arange(1, 30))
    assert lz.fit("y ~ x", TABLE).solved.summary.rows is None


def test_new_rows_follow_on_with_the_transforms_that_were_learned():
    fit = lz.fit("y ~ 0 + x", TABLE, Series("0 + center(z) + g"))
    new = pd.DataFrame({"x": [0.0, 1, 2], "z": [5, np.nan, 6], "g": list("cca")})
    rows, mean = asked(fit, new), TABLE["z"].mean()
    assert_allclose(rows.spread, [[5 - mean, 0, 1], [np.nan] * 3, [6 - mean, 0, 0]])
    assert_array_equal(rows.times, [30, 31, 32])
    assert fit.predict(new)["mean"].isna().tolist() == [False, True, False]
    assert asked(fit, new[["x"]], noise=False).spread is None
    assert asked(fit, iter([])).spread.shape == (0, 3)
    with pytest.raises(ValueError, match=r"no column 'z'.*noise=False"):
        fit.predict(new[["x", "g"]])
    with pytest.raises(ValueError, match="'g' has the level 'd'"):
        fit.predict(new.assign(g="d"))


def refilled(wrap):
    numbers = GAPS.assign(g=GAPS["g"].fillna("a"))
    buffers = {name: np.empty(10) for name in "xyz"}
    for start in (0, 10, 20):
        for name, buffer in buffers.items():
            buffer[:] = numbers[name][start : start + 10]
        yield wrap({**buffers, "g": list(numbers["g"][start : start + 10])})


def written(folder, *names):
    for name, part in zip(names, np.array_split(np.arange(30), len(names)), strict=True):
        kind = {"csv": "csv", "parquet": "parquet", "xlsx": "excel"}[name.split(".")[1]]
        getattr(GAPS.iloc[part], f"to_{kind}")(folder / name, index=False)
    return folder / "*"


@pytest.mark.parametrize(
    "source",
    [
        lambda folder: written(folder, "a.csv"),
        lambda folder: written(folder, "a.csv", "b.parquet", "c.csv"),
        lambda folder: written(folder, "a.xlsx", "b.csv"),
        lambda _: refilled(dict),
        lambda _: refilled(pa.table),
        lambda _: dask.dataframe.from_pandas(GAPS, npartitions=4),
    ],
)
def test_every_source_gives_the_tables_rows(fit, source, tmp_path):
    assert_same_rows(lz.fit("y ~ x", source(tmp_path), fit.prior), fit)


def test_formatted_rows_below_a_sheets_data_are_no_gap(tmp_path):
    pd.concat([TABLE, GAPS.loc[[3, 3]]]).to_excel(tmp_path / "a.xlsx", index=False)
    assert lz.fit("y ~ x", tmp_path / "a.xlsx", Series()).posterior.rows.end == 30


def test_a_stream_that_cannot_be_held_is_refused(monkeypatch):
    monkeypatch.setattr(scan, "HELD_VALUES", 1000)
    with pytest.raises(ValueError, match=r"Watcher needs its rows in memory.*limit of 1,000"):
        lz.fit("y ~ x", itertools.repeat(TABLE), Watcher())
    X = dask.array.ones((10**10, 2), chunks=(10**9, 2))
    with pytest.raises(ValueError, match=r"Watcher needs its rows in memory.*limit of 4 GB"):
        lz.fit_arrays(X, X[:, 0], Watcher())


@pytest.mark.parametrize("wrap", [np.array, dask.array.from_array])
def test_arrays_name_their_spread_columns(wrap, tmp_path):
    X, y = GAPS[["x", "z"]].to_numpy(), GAPS["y"].to_numpy()
    fit = lz.fit_arrays(wrap(X), wrap(y), Series("x1"))
    assert_same_rows(fit, lz.fit("y ~ x + z", GAPS, Series("z")))
    rows = asked(reloaded(fit, tmp_path), [[1.0, 2.0]])
    assert (rows.spread.tolist(), rows.times.tolist()) == ([[2.0]], [30])
    assert_same_rows(lz.fit_arrays(X[:10], y[:10], Series("x1")).update(X[10:], y[10:]), fit)


def test_the_estimator_hands_on_spread_columns():
    estimator = BayesianRegressor(Watcher("z")).fit(TABLE[["x", "z"]], TABLE["y"])
    estimator.predict(TABLE[["x", "z"]], return_std=True)
    assert_array_equal(estimator.fit_.posterior.asked.spread, TABLE[["z"]])


def test_the_fit_does_not_change_with_the_users_arrays():
    X, y, weights = (TABLE[name].to_numpy(copy=True) for name in "xyz")
    fits = [
        lz.fit_arrays(X, y, Watcher("x0"), weights=weights),
        lz.fit("y ~ x", {"x": X, "y": y}, Watcher("x"), weights=weights),
    ]
    X[:] = y[:] = weights[:] = 1.0
    for fit in fits:
        for rows in (fit.posterior.rows, fit.rows()):
            found = np.column_stack([rows.X, rows.spread, rows.y, rows.weights])
            assert_array_equal(found, TABLE[["x", "x", "y", "z"]])


@pytest.mark.parametrize(
    ("spread", "message"),
    [
        ("zz", "no column 'zz'.*Did you mean 'z'.*spread="),
        ("z + one", "spread column 'one' is constant"),
        ("C(one)", r"spread column 'C\(one\)' is constant"),
        ("abs(y)", "holds the response"),
        ("1", "names no column"),
        ("(1|g)", "terms such as"),
        ("y ~ z", "terms such as"),
        (".", "cannot hold a dot"),
        ("z +", "Cannot use the spread"),
    ],
)
def test_bad_spread_is_named(spread, message):
    with pytest.raises(ValueError, match=message):
        lz.fit("y ~ x", TABLE, Watcher(spread))


@pytest.mark.parametrize(
    ("spread", "message"),
    [("z", "no column 'z' in X"), ("log(x)", "use a formula"), ("one", "'one' is constant")],
)
def test_bad_spread_of_arrays_is_named(spread, message):
    with pytest.raises(ValueError, match=message):
        lz.fit_arrays(TABLE[["x", "one"]], TABLE["y"], Watcher(spread), intercept=False)


@pytest.mark.parametrize("role", ["weights", "counts"])
def test_a_series_takes_no_weights_or_counts(role, fit):
    given = {role: np.ones(30)}
    for call in (
        lambda: lz.fit("y ~ x", TABLE, Series(), **given),
        lambda: lz.fit_arrays(TABLE["x"], TABLE["y"], Series(), **given),
        lambda: fit.update(TABLE, **given),
    ):
        with pytest.raises(ValueError, match=f"Series .* cannot use {role}"):
            call()


def test_updates_carry_on_after_a_last_row_that_was_left_out(fit):
    first = lz.fit("y ~ x", GAPS[:12], fit.prior)
    assert_same_rows(first.update(GAPS[12:21]).update(GAPS[21:]), fit)
    assert first.posterior.rows.end == 12


def test_a_loaded_fit_gets_its_rows_back(fit, tmp_path):
    loaded = reloaded(fit, tmp_path)
    assert loaded.posterior.rows is None
    assert all(len(TIMES) not in each.shape for each in np.load(tmp_path / "fit").values())
    assert_array_equal(asked(loaded, TABLE).spread, asked(fit, TABLE).spread)
    assert asked(loaded, TABLE).times[0] == 30
    with pytest.raises(ValueError, match=r"with_data\(earlier\).update\(later\)"):
        loaded.update(TABLE)
    for again in (loaded.with_data(GAPS), pickle.loads(pickle.dumps(fit))):
        assert again.posterior.restored
        assert_same_rows(again, fit)
        assert_same_rows(again.update(TABLE), fit.update(TABLE))
    assert loaded.loo(data=GAPS).elpd == pytest.approx(fit.loo().elpd)


@pytest.mark.parametrize(
    ("prior", "other", "message"),
    [
        (Series(), GAPS[::-1], "order"),
        (Series(), GAPS.dropna(subset="y"), "gaps"),
        (Watcher("z"), GAPS.assign(z=GAPS["z"] ** 2), "spread"),
    ],
)
def test_rows_with_the_same_summary_are_told_apart(prior, other, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        reloaded(lz.fit("y ~ x", GAPS, prior), tmp_path).with_data(other)


def test_a_saved_prior_must_match_its_design(fit, tmp_path):
    changed = lz.Fit(replace(fit.solved, prior=Series("z")))
    with pytest.raises(ValueError, match="damaged"):
        reloaded(changed, tmp_path)


def test_common_rows_keep_their_times_and_lose_absent_levels():
    from linzoo.assess.common_rows import on_common_rows

    others = TABLE[TABLE["g"] != "a"]
    fits = {"plain": lz.fit("y ~ x", others[::-1]), "series": lz.fit("y ~ x", TABLE, Series("g"))}
    solved = on_common_rows({name: fit.solved for name, fit in fits.items()})
    rows = solved["series"].posterior.rows
    assert_array_equal(rows.times, others.index)
    assert_array_equal(rows.y, solved["plain"].rows().y)
    assert (rows.spread_names, rows.end) == (("g[T.c]",), 30)


def test_plots_hold_spread_columns_at_typical_values():
    fit = lz.fit("y ~ x", TABLE[:29], Watcher("z"))
    fit.plot_predictive()
    assert_array_equal(np.unique(fit.posterior.asked.spread), [TABLE["z"][:29].median()])
    with pytest.raises(ValueError, match="only the spread uses 'z'"):
        fit.effects("z")
