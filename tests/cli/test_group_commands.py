import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import linzoo as lz
from linzoo.cli import main
from linzoo.cli.effects_table import effects_table

FORMULA = "y ~ x + (1|g)"
RNG = np.random.default_rng(0)
LEVELS = np.repeat(np.arange(40), 4)
TABLE = pd.DataFrame({"g": [f"<b>{level}" for level in LEVELS], "x": np.tile(np.arange(4), 40)})
TABLE["y"] = TABLE["x"] + 2 * RNG.normal(size=40)[LEVELS] + RNG.normal(size=160)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("t.csv", index=False)
    return lambda *arguments: (main(arguments), *capsys.readouterr())


def test_the_printed_fit_counts_groups_and_nodes_and_shows_no_rounding():
    fit = lz.fit("y ~ x + (x|g)", TABLE)
    for shown in (repr(fit), fit._repr_html_()):
        assert "Groups: g 40" in shown and f"{len(fit.posterior.weights):,} nodes" in shown
        assert not re.search(r"e-1\d", shown)
    assert float(re.search(r"sigma .* (\S+)\n", repr(fit))[1]) > 0
    assert effects_table(fit, [], 0.95)[0]["mcse"].tolist() == [0]


def test_fit_gives_group_effects(run):
    options = ["--prior", "multilevel(scale=2)", "--prob", "0.8", "--group-effects"]
    found = json.loads(run("fit", "t.csv", FORMULA, *options, "--json")[1])["group_effects"]
    expected = lz.fit(FORMULA, TABLE, lz.Multilevel(scale=2)).group_effects(prob=0.8)
    assert len(found["g"]) == 40
    row = expected.loc["g", "<b>7", "Intercept"]
    assert found["g"]["<b>7"]["Intercept"] == pytest.approx(row.to_dict())
    status, out, _ = run("fit", "t.csv", FORMULA, "--group-effects")
    assert status == 0 and "Prior: Multilevel()" in out and out.count("<b>") == 40


def test_predict_for_seen_new_and_no_groups(run):
    run("fit", "t.csv", FORMULA, "--save", "fit")
    fit, new = lz.fit(FORMULA, TABLE), pd.DataFrame({"x": [1, 2], "g": ["<b>3", "007"]})
    new.to_csv("new.csv", index=False)
    new[["x"]].to_csv("bare.csv", index=False)
    status, _, err = run("predict", "fit", "new.csv")
    assert status == 2 and "'007'" in err and "--new-levels" in err
    out = run("predict", "fit", "new.csv", "--new-levels", "--keep", "g")[1]
    table = pd.read_csv(io.StringIO(out))
    assert table.pop("g").tolist() == ["<b>3", "007"]
    assert_allclose(table, fit.predict(new, new_levels=True))
    out = run("predict", "fit", "bare.csv", "--no-groups")[1]
    assert_allclose(pd.read_csv(io.StringIO(out)), fit.predict(new, groups=False))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["fit", FORMULA, "--prior", "ridge"], "Ridge has no group effects"),
        (["fit", "y ~ x", "--prior", "multilevel"], "needs a formula with a group term"),
        (["fit", "y ~ x", "--group-effects"], "--group-effects needs"),
        (["compare", FORMULA, "y ~ (1|g)", "--prior", "ridge"], "Ridge has no group effects"),
        (["compare", FORMULA, "y ~ x", "--prior", "ridge"], "--prior multilevel"),
        (["compare", FORMULA, "y ~ x", "--prior", "multilevel"], "--prior reference"),
        (["compare", FORMULA], "at least two"),
    ],
)
def test_a_mismatch_is_refused_before_the_file_is_read(run, arguments, words):
    status, _, err = run(arguments[0], "absent.csv", *arguments[1:])
    assert status == 2 and words in err


def test_compare_names_the_prior_of_each_formula(run):
    status, out, _ = run("compare", "t.csv", "y ~ x", FORMULA)
    assert status == 0 and "y ~ x, Reference()" in out and f"{FORMULA}, Multilevel()" in out
    assert f"{lz.fit(FORMULA, TABLE).loo().elpd:.3f}" in out and "probability" in out


def test_the_report_has_both_shares_and_the_extreme_levels(run, tmp_path):
    assert run("fit", "t.csv", FORMULA, "--report", "page.html")[0] == 0
    page, fit = (tmp_path / "page.html").read_text(encoding="utf-8"), lz.fit(FORMULA, TABLE)
    assert f"the groups: {fit.r2()['median']:.3f}" in page
    assert f"columns alone: {fit.r2(groups=False)['median']:.3f}" in page
    ranked = fit.group_effects()["median"].sort_values(ascending=False).index
    ranked = [level.removeprefix("<b>") for _, level, _ in ranked]
    assert re.findall(r"<th>&lt;b&gt;(\d+)</th>", page) == ranked[:10] + ranked[-10:]
    assert "<b>" not in page and "Left out." not in page
