import numpy as np
import pymc as pm
import pytest
import zoo
from numpy.testing import assert_allclose

import linzoo as lz
from linzoo.datasets import penguins

BIRDS = penguins().dropna()


def fit(terms, prior=None, response="body_mass_g", data=BIRDS):
    return lz.fit(f"{response} ~ {terms}", data, prior or lz.GPrior())


def test_the_better_model_comes_first():
    small, large = fit("flipper_length_mm"), fit("flipper_length_mm + year", lz.Ridge())
    table = lz.compare({"small": small, "large": large})
    assert table.index.tolist() == ["large", "small"]
    assert table["probability"].sum() == pytest.approx(1)
    assert np.log(table["probability"]).diff().iloc[1] == pytest.approx(
        small.log_evidence - large.log_evidence
    )
    assert_allclose(table["elpd_loo"], [large.loo().elpd, small.loo().elpd])
    gaps = (small.loo().elpd_i - large.loo().elpd_i).to_numpy()
    assert_allclose(
        table.loc["small", ["elpd_loo_diff", "elpd_loo_diff_se"]],
        [gaps.sum(), gaps.std() * len(gaps) ** 0.5],
    )


@pytest.mark.parametrize(
    ("prior", "why"),
    [
        (lz.GPrior(a0=1, b0=1), "improper prior on σ"),
        (lz.Ridge(intercept_precision=1), "flat intercept"),
    ],
)
def test_bayes_factors_that_do_not_exist_are_left_empty(prior, why):
    with pytest.warns(lz.LinzooWarning, match=why):
        table = lz.compare({"a": fit("sex"), "b": fit("species", prior)})
    assert table[["log_evidence", "probability"]].isna().all(axis=None)
    assert table.index[0] == "b" and why in table.attrs["notes"][0]


@pytest.mark.parametrize(
    ("other", "why"),
    [
        (lambda: fit("species", data=penguins()), "333 rows and 'b' to 342"),
        (lambda: fit("sex", response="log(year)"), r"models log\(year\)"),
        (lambda: fit("sex", response="abs(body_mass_g - 4000)"), r"abs\(.*has no inverse"),
        (lambda: fit("sex", response="I(body_mass_g % 1000)"), "has no inverse"),
        (lambda: fit("sex", data=BIRDS[::-1]), "another order"),
        (
            lambda: fit("sex", data=BIRDS.assign(body_mass_g=np.log(BIRDS["body_mass_g"]))),
            "transformed",
        ),
    ],
)
def test_different_data_cannot_be_compared(other, why):
    with pytest.raises(ValueError, match=why):
        lz.compare({"a": fit("sex"), "b": other()})


def test_streamed_fits_need_their_rows_for_loo():
    fits = {
        terms: fit(terms, data=iter([BIRDS[:100], BIRDS[100:]]))
        for terms in ("year", "bill_depth_mm")
    }
    with pytest.warns(lz.LinzooWarning, match="Pass data="):
        assert lz.compare(fits)["elpd_loo"].isna().all()
    assert lz.compare(fits, data=BIRDS).notna().all(axis=None)
    with pytest.raises(ValueError, match="different response values"):
        lz.compare(
            {**fits, "other": fit("year", data=BIRDS.assign(body_mass_g=BIRDS["body_mass_g"] + 1))}
        )


def test_fits_without_rows_may_differ_in_their_weights(tmp_path):
    birds = penguins().dropna().assign(w=lambda t: 200 / t["flipper_length_mm"])
    formula, parts = "body_mass_g ~ sex", [birds[:100], birds[100:]]
    held = {w: lz.fit(formula, birds, lz.GPrior(), weights=w) for w in (None, "w")}
    streamed = {w: lz.fit(formula, iter(parts), lz.GPrior(), weights=w) for w in held}
    streamed["w"].save(tmp_path / "fit")
    for weighted in (streamed["w"], lz.load(tmp_path / "fit")):
        with pytest.warns(lz.LinzooWarning, match="no leave-one-out"):
            table = lz.compare({"plain": streamed[None], "weighted": weighted})
        assert table.loc["weighted", "log_evidence"] == pytest.approx(held["w"].log_evidence)
    other = birds.assign(body_mass_g=birds["body_mass_g"] + 1)
    shifted = lz.fit(formula, iter([other]), lz.GPrior(), weights="w")
    with pytest.raises(ValueError, match="different response values"):
        lz.compare({"plain": streamed[None], "shifted": shifted})


@pytest.mark.parametrize(
    ("prior", "why"), [(lz.Reference(), "flat on a slope"), (lz.Ridge("evidence"), "maximise")]
)
def test_one_fit_without_an_evidence_leaves_the_others(prior, why):
    fits = {"a": fit("sex"), "b": fit("species + sex", prior), "c": fit("species")}
    with pytest.warns(lz.LinzooWarning, match=why):
        table, pair = lz.compare(fits), lz.compare({name: fits[name] for name in "ab"})
    assert table.index.tolist() == ["b", "c", "a"] and np.isnan(table.loc["b", "log_evidence"])
    expected = lz.compare({name: fits[name] for name in "ac"}).iloc[:, :4]
    assert_allclose(table.loc[["c", "a"]].iloc[:, :4], expected)
    assert pair.loc["a", "log_evidence"] == fits["a"].log_evidence
    assert pair["probability"].isna().all()


def test_a_transformed_response_is_scored_in_the_columns_units():
    plain, logged = fit("sex"), fit("sex", response="log(body_mass_g)")
    with pytest.warns(lz.LinzooWarning, match="units of the response"):
        table = lz.compare(
            {"log": logged, "y": plain, "kg": fit("sex", response="I(body_mass_g/1000)")}
        )
    assert table["log_evidence"].isna().all()
    assert_allclose(table.loc[["y", "kg"], "elpd_loo"], plain.loo().elpd)
    jacobian = -np.log(BIRDS["body_mass_g"]).sum()
    assert table.loc["log", "elpd_loo"] == pytest.approx(logged.loo().elpd + jacobian)


def test_proper_priors_have_bayes_factors_across_transforms():
    grams, kilograms = lz.NIG(4000, 0.1, 3, 1e6), lz.NIG(4, 0.1, 3, 1)
    fits = {"g": fit("sex", grams), "kg": fit("sex", kilograms, "I(body_mass_g / 1000)")}
    assert_allclose(lz.compare(fits)["log_evidence"], fits["g"].log_evidence)


def test_an_offset_is_part_of_the_model():
    moved = fit("flipper_length_mm + offset(0.1 * flipper_length_mm)", lz.Reference())
    table = lz.compare({"a": moved, "b": fit("flipper_length_mm", lz.Reference())})
    assert_allclose(table[["elpd_loo_diff", "log_evidence_diff"]], 0, atol=1e-8)


def test_fits_can_be_restricted_to_their_common_rows():
    fits = {terms: fit(terms, data=penguins()) for terms in ("sex", "bill_depth_mm")}
    with pytest.raises(ValueError, match="common_rows=True"):
        lz.compare(fits)
    expected = lz.compare({terms: fit(terms) for terms in fits})
    assert_allclose(lz.compare(fits, common_rows=True), expected)
    repeated = {"a": fit("sex", data=BIRDS.set_index("year")), "b": fit("species")}
    with pytest.raises(ValueError, match="repeat a label"):
        lz.compare(repeated, common_rows=True)


def test_a_pymc_model_joins_with_its_draws():
    (X, y), count = zoo.data(60, 2), 4000
    table = {"x0": X[:, 0], "x1": X[:, 1], "y": np.exp(y / 4)}
    prior = lz.NIG(0, 0.1, 3, 2)
    plain, logged = (lz.fit(f"{each} ~ x0 + x1", table, prior) for each in ("y", "log(y)"))
    with pm.Model() as model:
        variance = pm.InverseGamma("variance", 3, 2)
        theta = pm.Normal("theta", 0, (variance / 0.1) ** 0.5, shape=3)
        pm.Normal("z", theta[0] + X @ theta[1:], variance**0.5, observed=y / 4)
    draws = logged.posterior.draw(count, np.random.default_rng(0))
    idata = {"variance": draws["sigma"] ** 2, "theta": logged.posterior.coefficients(draws)}
    found = lz.compare({"y": plain, "log": logged, "sampled": (model, idata)})
    exact, sampled = found.loc["log"], found.loc["sampled"]
    assert (
        abs(sampled["log_evidence"] - exact["log_evidence"]) < zoo.Z * sampled["log_evidence_error"]
    )
    # The total's Monte Carlo variance is about that of the log likelihood over the draws.
    assert abs(sampled["elpd_loo"] - exact["elpd_loo"]) < zoo.Z * np.sqrt(
        2 * logged.loo().p / count
    )
    with pytest.raises(ValueError, match="different response values"):
        lz.compare({"y": plain, "sampled": (model, idata)})
    with pytest.raises(ValueError, match="before its draws"):
        lz.compare({"y": plain, "sampled": (idata, model)})


@pytest.mark.parametrize("lost", ["Adelie", "Gentoo"])
def test_a_level_with_no_common_row_is_dropped(lost):
    gaps = BIRDS.assign(bill_depth_mm=BIRDS["bill_depth_mm"].mask(BIRDS["species"] == lost))
    models = ["species * sex", "species + bill_depth_mm"]
    common = lz.compare({terms: fit(terms, data=gaps) for terms in models}, common_rows=True)
    assert_allclose(common, lz.compare({terms: fit(terms, data=gaps.dropna()) for terms in models}))


def test_a_fit_that_the_common_rows_cannot_support_is_named():
    few = BIRDS[BIRDS["sex"] == "male"]
    fits = {"all": fit("I(sex == 'male')"), "few": fit("species", data=few)}
    with pytest.raises(ValueError, match=f"'all' cannot be solved on the {len(few)} common rows"):
        lz.compare(fits, common_rows=True)


def test_one_stream_gives_its_rows_to_every_fit():
    responses = ["body_mass_g", "log(body_mass_g)"]
    held = {each: fit("sex", response=each) for each in responses}
    streamed = {each: fit("sex", response=each, data=iter([BIRDS])) for each in responses}
    with pytest.warns(lz.LinzooWarning, match="no Bayes factor"):
        assert_allclose(lz.compare(streamed, data=iter([BIRDS])), lz.compare(held))


def test_a_response_that_is_infinitely_steep_has_no_density():
    fits = {"y": fit("sex"), "root": fit("sex", response="sqrt(body_mass_g - 2700)")}
    with pytest.raises(ValueError, match="gives no density for body_mass_g"):
        lz.compare(fits)


def grouped(terms="bill_length_mm + sex + (1|species)", data=BIRDS, **hyperparameters):
    return fit(terms, lz.Multilevel(**hyperparameters), data=data)


def test_a_vanishing_group_term_has_a_bayes_factor_of_one():
    data = BIRDS.assign(bill=BIRDS["bill_length_mm"], batch=np.arange(len(BIRDS)) % 7)
    plain = fit("sex + bill", lz.Reference(), data=data)
    tiny = grouped("bill_length_mm + sex + (1|batch)", data, scale=1e-9)
    table = lz.compare({"plain": plain, "tiny": tiny, "species": grouped()})
    assert table.index[0] == "species" and table["probability"].iloc[0] > 0.99
    assert_allclose(table.loc["tiny"], table.loc["plain"], rtol=0, atol=1e-4)
    with pytest.raises(ValueError, match="flat on a slope"):
        _ = tiny.log_evidence


@pytest.mark.parametrize(
    "terms", ["I(bill_length_mm / 10) + sex", "bill_length_mm + C(sex, Sum)", "bill_length_mm"]
)
def test_flat_columns_must_hold_the_same_numbers(terms):
    with pytest.warns(lz.LinzooWarning, match="same units and coding"):
        table = lz.compare({"plain": fit(terms, lz.Reference()), "grouped": grouped()})
    assert table["log_evidence"].isna().all() and table["elpd_loo"].notna().all()


def test_flat_columns_are_matched_without_the_rows(tmp_path):
    fits = {"plain": fit("bill_length_mm + sex", lz.Reference()), "grouped": grouped()}
    for name, each in fits.items():
        each.save(tmp_path / name)
    with pytest.warns(lz.LinzooWarning, match="holds no rows"):
        table = lz.compare({name: lz.load(tmp_path / name) for name in fits})
    assert_allclose(table["log_evidence"], lz.compare(fits)["log_evidence"])


@pytest.mark.filterwarnings("ignore::linzoo.LinzooWarning")
def test_whole_groups_are_compared_on_common_rows_in_the_responses_units():
    data = BIRDS.assign(nest=np.arange(len(BIRDS)) // 9)
    fewer = data[data["nest"] > 1]
    logged = fit("sex", lz.Reference(), "log(body_mass_g)", fewer)
    fits = {"logged": logged, "grouped": grouped("sex + (1|nest)", data)}
    scores = lz.compare(fits, by="nest", common_rows=True)["elpd_loo"]
    assert scores["grouped"] == pytest.approx(grouped("sex + (1|nest)", fewer).loo(by="nest").elpd)
    jacobian = -np.log(fewer["body_mass_g"]).sum()
    assert scores["logged"] == pytest.approx(logged.loo(by=data["nest"]).elpd + jacobian)


def test_a_penalty_curve_refuses_group_terms():
    with pytest.raises(ValueError, match="without group terms"):
        grouped().penalty_curve()
