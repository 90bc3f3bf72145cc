import numpy as np
import pytest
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
        (lz.Reference(), "flat on a slope"),
        (lz.Ridge("evidence"), "maximise"),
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
        (lambda: fit("sex", response="log(body_mass_g)"), r"log\(body_mass_g\)"),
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
