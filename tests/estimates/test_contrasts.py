import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import zoo
from numpy.testing import assert_allclose

import linzoo as lz
from linzoo.datasets import penguins
from linzoo.estimates.contrast_text import parse_contrast

BIRDS = penguins().dropna()
FORMULA = "body_mass_g ~ species + flipper_length_mm"
NAMES = ["a", "b", "a:b", "I(a - b)", "poly(x, 2)[1]", "g[T.x y]", "2020", "e"]


@pytest.mark.parametrize(
    ("text", "weights", "constant"),
    [
        ("a-b", {"a": 1, "b": -1}, 0),
        ("-(a + 3*b)/2 + 1e-1", {"a": -0.5, "b": -1.5}, 0.1),
        ("a:b - I(a - b)*2^2", {"a:b": 1, "I(a - b)": -4}, 0),
        ("poly(x, 2)[1] + g[T.x y]", {"poly(x, 2)[1]": 1, "g[T.x y]": 1}, 0),
        ("`2020` - 2020*e", {"2020": 1, "e": -2020}, 0),
        ("a > b + 1", {"a": 1, "b": -1}, -1),
        ("a < 2", {"a": -1}, 2),
        ("a = b", {"a": 1, "b": -1}, 0),
    ],
)
def test_text(text, weights, constant):
    expected = [*(weights.get(name, 0) for name in NAMES), constant]
    assert_allclose(parse_contrast(text, NAMES), expected)


def test_intervals_are_statsmodels():
    ours = lz.fit(FORMULA, BIRDS).contrast(
        [
            "species[T.Gentoo] - species[T.Chinstrap]",
            {"Intercept": 1, "flipper_length_mm": 200},
            "flipper_length_mm > 40",
        ],
        prob=0.9,
    )
    rows, null = [[0, -1, 1, 0], [1, 0, 0, 200], [0, 0, 0, 1]], np.array([0, 0, 40])
    theirs = smf.ols(FORMULA, BIRDS).fit().t_test((rows, null))
    assert_allclose(ours[["lower", "upper"]], theirs.conf_int(0.1) - null[:, None], rtol=1e-8)
    assert_allclose(2 * (1 - ours["p_positive"].iloc[2]), theirs.pvalue[2], rtol=1e-8)
    assert ours.index[1] == "Intercept + 200*flipper_length_mm"


@zoo.every_variant
def test_a_contrast_agrees_with_the_fits_own_draws(kind):
    fit, count = zoo.fit(kind), 20_000
    draws = fit.draws(count)["posterior"]
    beta = draws["beta"].to_numpy().reshape(count, -1)
    drawn, text = beta[:, 0] - 3 * beta[:, 2] - 1.5, "x0 - 3*x2 - 1.5"
    row, marginal = fit.contrast(text).iloc[0], fit.marginal(text)
    assert list(row.index) == [*fit.summary().columns, "p_positive"]
    assert abs(drawn.mean() - row["mean"]) < zoo.Z * row["sd"] / count**0.5
    chances = {row["lower"]: 0.025, row["median"]: 0.5, 0: 1 - row["p_positive"]}
    for value, chance in chances.items():
        error = np.sqrt(chance * (1 - chance) / count)
        assert abs(np.mean(drawn < value) - chance) < zoo.Z * error + 1 / count
        assert marginal.sf(value) == pytest.approx(1 - chance, abs=1e-7)


def test_one_coefficient_is_its_row_of_the_summary():
    fit = zoo.fit(lz.Horseshoe())
    assert_allclose(fit.contrast("x1").iloc[0, :-1], fit.summary().loc["x1"], rtol=1e-5)


def test_a_model_average_has_an_atom_at_zero():
    found = lz.select("body_mass_g ~ flipper_length_mm + bill_depth_mm + year", BIRDS)
    above, below = found.contrast(["bill_depth_mm", "-bill_depth_mm"])["p_positive"]
    assert above + below == pytest.approx(found.inclusion["bill_depth_mm"], abs=1e-9)
    assert found.inclusion["bill_depth_mm"] < 0.9


@pytest.mark.parametrize(
    ("what", "words"),
    [
        ("flipper_length - 1", "no coefficient 'flipper_length'.*'flipper_length_mm'"),
        ("species[T.Adelie] - species[T.Gentoo]", "baseline"),
        ("flipper_length_mm * Intercept", "not linear"),
        ("1 / flipper_length_mm", "not linear"),
        ("exp(flipper_length_mm)", "'exp.flipper_length_mm.'.*not linear"),
        ("__import__('os').getcwd()", "no coefficient"),
        ("Intercept / 0", "divides by zero"),
        ("1e200 * Intercept", "a weight outside"),
        ("Intercept - Intercept", "no weight"),
        ("Intercept +", "Write sums"),
        ("2 Intercept", "Write sums"),
        ("", "Write sums"),
        ("(" * 500 + "Intercept" + ")" * 500, "Cannot use"),
        ({"sigma": 1}, "no coefficient 'sigma'"),
        (pd.Series({"Intercept": np.nan}), "weight of 'Intercept'"),
        ([0, 1, -1, 0], "dict of weights"),
    ],
)
def test_bad_contrasts_are_named(what, words):
    with pytest.raises(ValueError, match=words):
        lz.fit(FORMULA, BIRDS).contrast(what)


@pytest.mark.parametrize(
    ("typed", "name"),
    [("I(a-b)", "I(a - b)"), ("poly(x,2)[1]", "poly(x, 2)[1]"), ("b:a", "a:b")],
)
def test_a_name_may_be_typed_as_in_a_formula(typed, name):
    assert_allclose(parse_contrast(f"2*{typed} - e", NAMES), parse_contrast(f"2*{name} - e", NAMES))


def test_a_power_may_be_typed_as_in_r():
    fit = lz.fit("body_mass_g ~ I(flipper_length_mm^2)", BIRDS)
    for what in ("I(flipper_length_mm^2)", {"I(flipper_length_mm^2)": 1}):
        assert fit.marginal(what).mean() == pytest.approx(fit.posterior.mean[1])


def test_spaces_do_not_silently_turn_a_step_into_a_hypothesis():
    names = ["x", "x > 3"]
    assert_allclose(parse_contrast("x > 3", names), [0, 1, 0])
    with pytest.raises(ValueError, match="may mean the coefficient 'x > 3'"):
        parse_contrast("x>3", names)


def test_a_level_keeps_its_spaces():
    with pytest.raises(ValueError, match="no coefficient"):
        parse_contrast("g[T.xy]", NAMES)
