import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zoo
from numpy.testing import assert_allclose

import linzoo as lz
from linzoo.datasets import penguins

FORMULA = "body_mass_g ~ poly(flipper_length_mm, 2) + center(bill_length_mm) * species"
FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def saved(tmp_path):
    lz.fit(FORMULA, penguins()).save(tmp_path / "fit")
    return tmp_path / "fit"


def rewrite(path, change):
    with np.load(path) as archive:
        arrays = dict(archive)
    manifest = json.loads(arrays["manifest"].tobytes())
    change(manifest, arrays)
    arrays["manifest"] = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
    with path.open("wb") as stream:
        np.savez(stream, **arrays)


@zoo.every_variant
def test_save_then_load_changes_nothing(kind, tmp_path):
    X, y = zoo.data()
    fit = lz.fit_arrays(X, y, zoo.prior_for(kind, X, y), seed=3, tolerance=0.05)
    fit.save(tmp_path / "fit")
    loaded = lz.load(tmp_path / "fit")
    assert loaded.prior == fit.prior and str(loaded) == str(fit)
    assert loaded.summary().equals(fit.summary()) and loaded.predict(X).equals(fit.predict(X))
    assert loaded.draws(20).equals(fit.draws(20))
    assert loaded.loo(data=(X, y)).elpd == fit.loo().elpd
    if fit.prior.needs_rows:
        loaded = loaded.with_data(X, y)
    assert loaded.update(X, y).summary().equals(fit.update(X, y).summary())
    assert pickle.loads(pickle.dumps(fit)).loo().elpd == fit.loo().elpd


def test_a_loaded_fit_holds_no_rows(saved):
    with np.load(saved) as archive:
        assert archive["factor"].shape == (8, 8) and set(archive) == {"manifest", "mean", "factor"}
    loaded = lz.load(saved)
    with pytest.raises(ValueError, match="Pass data="):
        loaded.ppc()
    with pytest.raises(ValueError, match="not the 342 that were fitted"):
        loaded.ppc(data=penguins()[:200])
    assert len(loaded.ppc(data=penguins())) == 6


@pytest.mark.parametrize("name", ["ridge", "laplace"])
def test_format_1_opens_whole(name):
    fit = lz.load(FIXTURES / f"format_1_{name}.linzoo")
    expected = pd.read_csv(FIXTURES / f"format_1_{name}.csv", index_col=0)
    assert_allclose(fit.summary()[expected.columns], expected, rtol=1e-7)
    assert fit.summary().index.equals(expected.index) and (fit.n_rows, fit.omitted.rows) == (342, 2)
    fresh = lz.fit(FORMULA, penguins(), fit.fixed_prior).predict(penguins()[:3])
    assert_allclose(
        fit.predict(penguins()[:3]), fresh, rtol=0.01 if fit.posterior.tolerance else 1e-8
    )


@pytest.mark.parametrize("name", ["crossed", "slopes", "student_t", "spread", "series"])
def test_format_2_opens_whole(name):
    fit = lz.load(FIXTURES / f"format_2_{name}.linzoo")
    expected = pd.read_csv(FIXTURES / f"format_2_{name}.csv", index_col=0)
    found = pd.concat([fit.summary(), fit.predict(penguins()[:2]).rename(index=str)])
    assert found.index.equals(expected.index)
    assert_allclose(found[expected.columns], expected, rtol=1e-5)


def test_damaged_files_get_a_clear_error(saved):
    whole = saved.read_bytes()
    middle = len(whole) // 2
    for content in (
        b"",
        whole[:middle],
        whole[:-5],
        b"y,x\n1,2\n",
        whole[:middle] + b"\0" * 40 + whole[middle + 40 :],
    ):
        saved.write_bytes(content)
        with pytest.raises(ValueError, match="damaged or cut short"):
            lz.load(saved)
    with pytest.raises(ValueError, match="Cannot read"):
        lz.load(saved.with_name("absent"))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda manifest, _: manifest.update(linzoo_format=3), "format 3.*Upgrade"),
        (lambda manifest, _: manifest.pop("prior"), "damaged"),
        (lambda _, arrays: arrays.update(mean=arrays["mean"][1:]), "damaged"),
        (lambda _, arrays: arrays.update(mean=np.array([{}], dtype=object)), "damaged"),
        (lambda manifest, _: manifest["design"].update(formula="y ~ np.load('x')"), "np.load"),
    ],
)
def test_altered_files_are_refused(saved, change, words):
    rewrite(saved, change)
    with pytest.raises(ValueError, match=words):
        lz.load(saved)


def test_groups_are_saved_and_may_be_added_to(saved):
    table = penguins()
    formula = "body_mass_g ~ sex + (1 | species) + (1 | year)"
    fit = lz.fit(formula, table[table.year > 2007])
    fit.save(saved)
    loaded = lz.load(saved)
    assert loaded.summary().equals(fit.summary())
    updated = loaded.update(table[table.year == 2007].astype({"year": float}))
    assert sorted(updated.solved.summary.groups.factors[1].levels) == ["2007", "2008", "2009"]
    assert len(updated.rows(table).groups) == 2
    rewrite(saved, lambda _, arrays: arrays.update(factor_1_counts=np.ones(2)))
    with pytest.raises(ValueError, match="damaged"):
        lz.load(saved)


def test_killing_a_save_leaves_the_old_file(saved):
    before = saved.read_bytes()
    script = """
import os, signal, sys, numpy, linzoo
def die(stream, **arrays):
    stream.write(b"half"), stream.flush(), os.kill(os.getpid(), signal.SIGKILL)
numpy.savez = die
linzoo.load(sys.argv[1]).save(sys.argv[1])
"""
    assert subprocess.run([sys.executable, "-c", script, saved]).returncode == -9
    assert saved.read_bytes() == before


def test_a_failed_save_says_why_and_leaves_nothing(saved):
    with pytest.raises(ValueError, match="Cannot write"):
        lz.load(saved).save(saved.parent)
    saved.chmod(0o600)
    lz.load(saved).save(saved)
    assert list(saved.parent.iterdir()) == [saved] and saved.stat().st_mode & 0o777 == 0o600


def test_a_fit_that_respelt_its_labels_still_reads_their_file(saved, tmp_path):
    table = pd.DataFrame({"g": ["low", "high", "none yet", "3.1"] * 2, "y": np.arange(8.0) ** 2})
    fit = lz.fit("y ~ g", table)
    fit.save(saved)
    table.replace({"3.1": "3.10"}).to_csv(tmp_path / "table.csv", index=False)
    with pytest.raises(ValueError, match=r"level '3\.10'"):
        lz.load(saved).predict(tmp_path / "table.csv")
    rewrite(saved, lambda manifest, _: manifest["design"].pop("labels_as_written"))
    assert_allclose(lz.load(saved).predict(tmp_path / "table.csv"), fit.predict(table))
