"""`linzoo check`: its `--names`, and which pairs it checks."""

import planted
import pytest

import linzoo as lz
from linzoo.cli import check, main
from linzoo.cli.check import parse_names
from linzoo.datasets import PENGUINS

MODEL = """
import pymc as pm

def build(X, y):
    with pm.Model() as model:
        noise = pm.Deterministic("noise", pm.math.exp(pm.Flat("log_noise")))
        mean = pm.Flat("a") + X @ pm.Flat("b", shape=1)
        pm.Normal("y", mean, noise, observed=y)
    return model
"""


def test_names_are_repeated_or_joined_by_commas():
    names = parse_names(["beta=p,q, sigma = s", "intercept=a"])
    assert names == {"beta": ["p", "q"], "sigma": ["s"], "intercept": ["a"]}


@pytest.mark.parametrize("text", ["beta", "beta=", "=b", "beta=b,"])
def test_a_malformed_name_is_refused(text):
    with pytest.raises(ValueError, match="ROLE=NAME"):
        parse_names([text])


def test_the_command_checks_a_model_under_its_own_names(tmp_path, capsys):
    (tmp_path / "reference.py").write_text(MODEL)
    rows = [f"{k % 7 - 3},{k % 7 + k % 5}" for k in range(30)]
    (tmp_path / "data.csv").write_text("\n".join(["x,y", *rows]))
    command = ["check", str(tmp_path / "data.csv"), "y ~ x"]
    command += ["--model", str(tmp_path / "reference.py")]
    assert main([*command, "--names", "beta=b,sigma=noise", "--names", "intercept=a"]) == 0
    assert "Identity: pass" in capsys.readouterr().out


def test_a_build_that_returns_nothing_is_refused(tmp_path, capsys):
    (tmp_path / "reference.py").write_text("def build(X, y):\n    pass\n")
    assert main(["check", "--model", str(tmp_path / "reference.py")]) != 0
    assert "must return its pm.Model" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("formula", "checked", "why"),
    [
        ("body_mass_g ~ sex + (1|island)", ["multilevel"], "it has no group effects"),
        ("body_mass_g ~ sex", [each.name for each in planted.ON_ARRAYS], "it needs a group term"),
    ],
)
def test_the_formula_chooses_the_pairs(formula, checked, why, monkeypatch, capsys):
    seen = []

    def record(fit, *_):
        seen.append(fit.prior.name)
        return "pass", ""

    monkeypatch.setattr(check, "_check_pair", record)
    assert main(["check", str(PENGUINS), formula]) == 0
    assert seen == checked
    assert capsys.readouterr().out.count(why) == len(lz.ZOO) - len(checked)
