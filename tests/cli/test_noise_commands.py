"""The commands, with priors that read the rows."""

import io
import json

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import linzoo as lz
from linzoo.cli import check, main
from linzoo.datasets import PENGUINS, penguins

FILE, FORMULA = str(PENGUINS), "body_mass_g ~ flipper_length_mm"
BY_SEX = "heteroskedastic(spread='sex')"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: (main(arguments), *capsys.readouterr())


def test_a_fit_with_a_spread_is_saved_and_predicts(run):
    fit = lz.fit(FORMULA, penguins(), lz.Heteroskedastic("sex"))
    _, out, _ = run("fit", FILE, FORMULA, "--prior", BY_SEX, "--json", "--save", "fit")
    assert_allclose(pd.DataFrame(json.loads(out)["summary"]).T["mean"], fit.summary()["mean"])
    _, out, _ = run("predict", "fit", FILE)
    assert_allclose(pd.read_csv(io.StringIO(out)), fit.predict(penguins()), rtol=1e-5)
    penguins().drop(columns="sex").to_csv("new.csv")
    status, _, err = run("predict", "fit", "new.csv")
    assert status == 2 and "--no-noise" in err
    assert run("predict", "fit", "new.csv", "--no-noise")[0] == 0


def test_compare_uses_the_rows_that_every_spread_has(run):
    status, out, _ = run("compare", FILE, FORMULA, "--prior", "reference", "--prior", BY_SEX)
    plain = lz.fit(FORMULA, penguins().dropna(subset="sex"))
    assert status == 0 and "Rows: 333" in out and f"{plain.loo().elpd:.3f}" in out


def test_check_skips_a_pair_that_cannot_take_the_data_unless_it_is_named(run, monkeypatch):
    monkeypatch.setattr(check, "ZOO", (lz.Reference, lz.Heteroskedastic))
    monkeypatch.setattr(check, "_check_pair", lambda *_: ("pass", ""))
    status, out, _ = run("check", FILE, "body_mass_g ~ 1")
    assert status == 0 and "Skipped: The noise has no column" in out
    named = "--prior", "reference", "--prior", "heteroskedastic"
    assert run("check", FILE, "body_mass_g ~ 1", *named)[0] == 2
