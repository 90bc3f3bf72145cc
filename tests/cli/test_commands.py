import io
import json
import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import linzoo as lz
from linzoo.cli import main
from linzoo.cli.prior_text import parse_prior
from linzoo.datasets import PENGUINS, penguins

FILE, FORMULA = str(PENGUINS), "body_mass_g ~ flipper_length_mm + bill_length_mm + species"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        return main(arguments), *capsys.readouterr()

    return call


def test_fit_prints_strict_json(run):
    status, out, err = run("fit", FILE, FORMULA, "--prior", "ridge", "--json")
    result, fit = (
        json.loads(out, parse_constant=pytest.fail),
        lz.fit(FORMULA, penguins(), lz.Ridge()),
    )
    assert (status, result["rows"], result["log_evidence"]) == (
        0,
        342,
        pytest.approx(fit.log_evidence),
    )
    assert result["summary"]["sigma"] == pytest.approx(fit.summary().loc["sigma"].to_dict())
    assert result["summary"]["penalty"]["mean"] is None and "leaving out 2" in err
    assert json.loads(run("fit", FILE, FORMULA, "--json")[1])["log_evidence"] is None


def test_save_then_predict(run, tmp_path):
    assert run("fit", FILE, FORMULA, "--save", "fit")[0] == 0
    new = penguins()[:5].assign(label=["=1+1", "007", "a,b", "@x", "plain"])
    new.to_csv("new.csv", index=False)
    status, out, _ = run("predict", "fit", "new.csv", "--keep", "label", "--prob", "0.5")
    table = pd.read_csv(io.StringIO(out), dtype={"label": str})
    assert status == 0 and table.pop("label").tolist() == ["'=1+1", "007", "a,b", "'@x", "plain"]
    assert_allclose(table, lz.fit(FORMULA, penguins()).predict(new, 0.5))


def test_predict_uses_the_weights_column_of_the_saved_fit(run):
    birds = penguins().dropna().assign(w=lambda table: table.bill_depth_mm**-2)
    birds.to_csv("birds.csv")
    birds.drop(columns="w").to_csv("bare.csv")
    run("fit", "birds.csv", FORMULA, "--weights", "w", "--save", "fit")
    expected = lz.fit(FORMULA, birds, weights=birds.w).predict(birds, weights=birds.w)
    assert_allclose(pd.read_csv(io.StringIO(run("predict", "fit", "birds.csv")[1])), expected)
    status, _, err = run("predict", "fit", "bare.csv")
    assert status == 2 and "no column 'w'" in err and "--weights" in err
    assert run("predict", "fit", "bare.csv", "--no-noise")[0] == 0


@pytest.mark.parametrize(("delimiter", "typed"), [(":", ":"), ("\t", "tab")])
def test_file_options_reach_every_command(run, tmp_path, delimiter, typed):
    text = "x:y\n950:2\n1.200:3\n1.450:5\n800:1\n2.100:7\n990:2\n"
    (tmp_path / "t.txt").write_text(text.replace(":", delimiter))
    assert "--decimal" in run("fit", "t.txt", "y ~ x", "--delimiter", typed)[2]
    given = "--delimiter", typed, "--decimal", ","
    assert run("fit", "t.txt", "y ~ x", "--save", "fit", *given)[0] == 0
    assert run("compare", "t.txt", "y ~ x", "y ~ 1", *given)[0] == 0
    table = pd.read_csv(io.StringIO(run("predict", "fit", "t.txt", "--keep", "y", *given)[1]))
    x = [950, 1200, 1450, 800, 2100, 990]
    assert_allclose(table["mean"], np.polyval(np.polyfit(x, table.y, 1), x))


def test_kept_columns_come_from_the_sheet_that_is_predicted(run):
    with pd.ExcelWriter("t.xlsx") as book:
        penguins()[5:8][["year"]].assign(year=1).to_excel(book, sheet_name="other")
        penguins()[:3].to_excel(book, sheet_name="birds")
    run("fit", FILE, FORMULA, "--save", "fit")
    out = run("predict", "fit", "t.xlsx", "--keep", "year")[1]
    assert pd.read_csv(io.StringIO(out)).year.tolist() == [2007] * 3
    assert "no column" in run("predict", "fit", "t.xlsx", "--sheet", "other")[2]


def test_compare_uses_the_rows_that_all_can(run):
    status, out, _ = run("compare", FILE, "body_mass_g ~ species", "body_mass_g ~ species + sex")
    assert status == 0 and "Rows: 333" in out and "GPrior()" in out
    assert re.search(r"species \+ sex .* 1\.000", out)
    assert (
        "Horseshoe()"
        in run("compare", FILE, FORMULA, "--prior", "ridge", "--prior", "horseshoe")[1]
    )


@pytest.mark.xdist_group("first")
def test_the_report_is_self_contained_and_keeps_text_as_text(run, tmp_path):
    data = (
        penguins()
        .replace({"Gentoo": "Z<script>alert(1)</script>"})
        .rename(columns={"bill_length_mm": '"><img>'})
    )
    data.to_csv("birds.csv", index=False)
    formula = FORMULA.replace("bill_length_mm", '`"><img>`')
    status, out, _ = run("fit", "birds.csv", formula, "--check", "--report", "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert status == 0 and "Verdict: pass" in out and "Verdict: pass" in page
    assert "<script" not in page and "<img>" not in page and "&lt;script&gt;" in page
    assert page.count("<img") == page.count('src="data:image/png') == 6 and "href=" not in page


def test_the_report_does_not_wait_for_arviz(tmp_path):
    script = f"""
import sys
from linzoo.cli import main
assert main(["fit", {FILE!r}, "body_mass_g ~ 1", "--report", "page.html"]) == 0
assert not {{"arviz_stats", "pymc"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_fit_gives_effects_at_any_probability(run, tmp_path):
    formula = "log(body_mass_g) ~ flipper_length_mm * sex + (bill_depth_mm > 17)"
    fit, options = lz.fit(formula, penguins()), ["--prob", "0.8", "--effects"]
    _, out, err = run("fit", FILE, formula, "--json", "--report", "page.html", *options)
    result = json.loads(out)
    assert list(result["effects"]) == ["flipper_length_mm", "sex: male - female"]
    assert "bill_depth_mm is left out" in err
    expected = fit.effects("sex", prob=0.8).iloc[0]
    assert result["effects"]["sex: male - female"] == pytest.approx(expected.to_dict())
    assert result["summary"]["sigma"] == pytest.approx(fit.summary(0.8).loc["sigma"].to_dict())
    _, out, _ = run("fit", FILE, formula, *options, "sex")
    assert "Intervals are 80%" in out and "sex: male - female" in out

    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert f"R²: {fit.r2(0.8)['median']:.3f}" in page and "sex: male - female" in page
    assert f"density: {fit.loo().elpd:,.1f}" in page and "Left out." not in page
    assert f"<th>{fit.loo().influential(1).index[0]}</th>" in page


def test_predict_and_compare_return_to_the_responses_units(run):
    logged = FORMULA.replace("body_mass_g", "log(body_mass_g)")
    run("fit", FILE, logged, "--save", "fit")
    _, out, _ = run("predict", "fit", FILE, "--scale", "response")
    fit = lz.fit(logged, penguins(), lz.GPrior())
    expected = lz.fit(logged, penguins()).predict(penguins(), scale="response")
    assert_allclose(pd.read_csv(io.StringIO(out), skip_blank_lines=False), expected)
    status, out, _ = run("compare", FILE, FORMULA, logged)
    assert status == 0 and f"{fit.loo().elpd - fit.rows().y.sum():.3f}" in out


def test_a_copied_template_is_checked(run, tmp_path):
    source = subprocess.run(
        [sys.executable, "-m", "linzoo", "template", "NIG"], capture_output=True
    ).stdout
    (tmp_path / "nig.py").write_bytes(
        source.replace(b"sigma / np.sqrt(precision)", b"1 / np.sqrt(precision)")
    )
    status, out, _ = run("check", "--model", "nig.py")
    assert status == 1 and "Identity: fail" in out and "prior on the slopes differs" in out
    assert "nig.py is now a different model from NIG" in out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["fit", "absent.csv", "y ~ x"], "absent.csv"),
        (["fit", FILE, "body_mass ~ sex"], "body_mass_g"),
        (["fit", FILE, "body_mass_g ~"], "nothing follows the ~"),
        (["fit", FILE, FORMULA, "--prior", "lasso"], "laplace"),
        (["fit", FILE, FORMULA, "--prior", "ridge(alpha=2)"], "alpha"),
        (["fit", FILE, FORMULA, "--prior", "ridge(penalty=-2)"], "positive"),
        (["fit", FILE, FORMULA, "--prior", "ridge(open('x', 'w'))"], "Cannot read the prior"),
        (["fit", FILE, FORMULA, "--missing", "raise"], "missing"),
        (["fit", FILE, FORMULA, "--save", "no/folder/fit"], "no folder"),
        (["fit", "data.csv", FORMULA, "--report", "./data.csv"], "would replace"),
        (["predict", FILE, FILE], "not a saved linzoo fit"),
        (["compare", FILE, FORMULA], "at least two"),
        (["compare", FILE, "year ~ sex", "body_mass_g ~ sex"], "cannot be compared"),
        (["fit", FILE, FORMULA, "--prob", "95"], "between 0 and 1"),
        (
            ["fit", FILE, FORMULA, "--effects", "sex"],
            "--effects must be a column",
        ),
        (["check", FILE], "Give a formula"),
        (["check", "--model", "absent.py"], "no file"),
        (["template", "lasso"], "horseshoe"),
    ],
)
def test_bad_input_gets_one_message(run, arguments, words):
    status, out, err = run(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("linzoo: ") and words in err


def test_warnings_go_to_standard_error(run):
    pd.DataFrame({"x": [1, 2, 3, 4], "y": [2, 4, 6, 8]}).to_csv("line.csv", index=False)
    status, out, err = run("fit", "line.csv", "y ~ x")
    assert (
        status == 0 and "Reference()" in out and err.startswith("linzoo: warning: The columns fit")
    )


@pytest.mark.parametrize(
    "prior",
    [
        lz.Reference(),
        lz.GPrior("hyper-g"),
        lz.Ridge("evidence", standardize=False),
        lz.NIG(-1, [[2, 1], [1, 2]], 1, 2),
        lz.IndependentNormal(0, [np.inf, 2], stats.gamma(2, scale=3)),
    ],
    ids=repr,
)
def test_a_printed_prior_parses_back(prior):
    assert parse_prior(repr(prior)) == prior


def test_output_does_not_depend_on_the_locale(tmp_path):
    penguins().replace({"Gentoo": "Żółty"}).to_csv(tmp_path / "birds.csv", index=False)
    command = [sys.executable, "-m", "linzoo", "fit", tmp_path / "birds.csv", FORMULA]
    done = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert done.returncode == 0 and "Żółty".encode() in done.stdout


def test_an_effect_is_shown_once_and_no_p_value_reads_zero(run, tmp_path):
    penguins().replace({"body_mass_g": {3750: 99999}}).to_csv(tmp_path / "wild.csv", index=False)
    twice = ["--effects", "sex", "--effects", "sex"]
    _, out, _ = run("fit", "wild.csv", "body_mass_g ~ sex", *twice, "--report", "page.html")
    assert out.count("sex: male - female") == 1
    assert "<td>&lt; 0.001</td>" in (tmp_path / "page.html").read_text()


def test_compare_ranks_y_against_log_y_in_a_file_that_would_be_streamed(run, monkeypatch):
    command = ["compare", FILE, "body_mass_g ~ sex", "log(body_mass_g) ~ sex"]
    _, held, _ = run(*command)
    monkeypatch.setattr("linzoo.data.scan.SMALL_FILE_VALUES", 100)
    assert run(*command)[:2] == (0, held)
