"""An automatic twin as a judge: of draws, in a comparison, and of an edited template."""

from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import twin_checks as study
import xarray as xr
from scipy import special, stats

import linzoo as lz
from linzoo.cli import main
from linzoo.mcmc import nuts
from linzoo.testing import assert_matches


@cache
def twin_of(build, *arguments):
    return lz.twin(build(*arguments))


def drawn(oracle, *arguments):
    return study.in_chains(oracle(np.random.default_rng(1), *arguments))


@pytest.mark.parametrize("name", study.ORACLES)
def test_an_oracles_draws_pass(name):
    build, oracle = study.ORACLES[name]
    verdict = assert_matches(twin_of(build), drawn(oracle))
    assert [layer.status for layer in verdict.layers.values()] == ["skipped", "pass", "pass"]
    assert verdict.tested == "sampler" and verdict.lines()[-1] == "Verdict: pass"
    assert "Tested: the sampler alone" in str(verdict)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("A mean off by 0.12 sd", "level is too high: a mode or tail that the chains missed"),
        ("One draw 10 sds out", "one draw lies.*level is"),
        ("τ shuffled apart from the effects", "practically no mass|dependence is wrong"),
        ("A mode's share 25%, not 30%", "too low"),
    ],
)
def test_a_fault_is_named_and_no_funnel_is_blamed(fault, words):
    build, draw = study.FAULTS[fault]
    verdict = twin_of(build).crosscheck(drawn(draw))
    assert verdict.status == "fail" and not study.names_funnel(verdict)
    assert pd.Series(verdict.findings).str.contains(words).any()


def test_a_missing_neck_is_a_funnel_only_in_the_centred_form():
    draws = drawn(study.schools_oracle, 0.5)
    with pytest.raises(AssertionError, match=r"funnel.*theta narrows as tau falls"):
        assert_matches(twin_of(study.schools), draws)
    draws["z"] = (draws["theta"] - draws["mu"][..., None]) / draws["tau"][..., None]
    verdict = twin_of(study.schools, False).crosscheck(draws)
    assert verdict.status == "fail" and not study.names_funnel(verdict)


def test_a_precisions_neck_is_at_its_top():
    with pm.Model() as model:
        pm.Normal("x", tau=pm.LogNormal("precision", 0, 2), shape=3)
    rng = np.random.default_rng(0)
    precision = np.exp(2 * special.ndtri(0.9 * rng.random(4000)))
    draws = {"precision": precision, "x": rng.normal(size=(4000, 3)) / np.sqrt(precision[:, None])}
    assert "x narrows as precision rises" in lz.twin(model).crosscheck(draws).findings[0]


def test_only_divergences_that_gather_in_the_neck_withhold_a_pass():
    twin = twin_of(study.schools)
    idata = twin.draws(seed=1)
    tau = idata["posterior"]["tau"]
    idata["sample_stats"] = xr.Dataset({"diverging": tau < tau.quantile(0.003).item()})
    verdict = twin.crosscheck(idata)
    assert verdict.status == "inconclusive" and "non-centred" in verdict.findings[0]
    idata["sample_stats"] = xr.Dataset({"diverging": (tau > 0) & (tau["draw"] % 400 == 0)})
    assert assert_matches(twin, idata).divergences == 12


def test_draws_in_a_mode_that_the_twin_missed_blame_the_twin(monkeypatch):
    with pm.Model() as model:
        pm.NormalMixture("x", w=[0.5, 0.5], mu=[0, 3e7], sigma=[1, 1])
    with pm.Model() as one_mode:
        pm.Normal("x")
    twin, blind = lz.twin(model), lz.twin(one_mode)
    # The search finds this mode, so the twin is made to forget it.
    monkeypatch.setattr(twin.solution, "draw", blind.solution.draw)
    monkeypatch.setattr(twin.solution, "unseen", lambda points: points[:, 0] > 100)
    rng = np.random.default_rng(0)
    verdict = twin.crosscheck({"x": rng.normal(3e7 * rng.integers(2, size=4000))})
    assert verdict.status == "inconclusive" and not verdict.table["failed"].any()
    assert len(verdict.findings) == 1 and "twin is at fault" in verdict.findings[0]


def matrices():
    with pm.Model(coords={"row": ["a", "b"], "column": [30, 10, 20]}) as model:
        pm.Normal("grid", np.arange(6).reshape(2, 3), dims=("row", "column"))
        pm.LKJCorr("correlation", n=2, eta=2)
    return model


def test_draws_are_matched_by_coords_and_constants_are_left_out():
    twin = twin_of(matrices)
    draws = twin.draws(seed=1)["posterior"].to_dataset()
    moved = draws.sortby("column").isel(row=[1, 0]).transpose("column", "draw", "row", ...)
    verdict = assert_matches(twin, moved)
    assert "grid[b, 30]" in verdict.overview().index
    assert "correlation[0, 0]" not in set(verdict.table["quantity"])
    assert len(verdict.plot(["grid[a, 10]"]).axes) == 1
    assert twin.crosscheck(draws.assign_coords(row=["b", "a"])).status == "fail"
    with pytest.raises(ValueError, match="'grid' have no 'b' along 'row'"):
        twin.crosscheck(draws.assign_coords(row=["a", "c"]))


def test_draws_may_be_a_table_with_few_digits():
    twin, draws = twin_of(study.zero_sum), study.zero_sum_oracle(np.random.default_rng(1))
    table = pd.DataFrame(draws["gaps"]).rename(columns="gaps[{}]".format)
    assert_matches(twin, table.assign(level=draws["level"]).round(5))


def test_a_draw_that_rounds_onto_a_bound_is_judged():
    draws = drawn(study.bounded_oracle)
    draws["chance"][0, 0] = 1.0
    verdict = twin_of(study.bounded).crosscheck(draws)
    assert verdict.status == "fail" and "chain 0, draw 0" in verdict.findings[0]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda d: {"level": d["level"]}, "no variable 'gaps'.*level, gaps"),
        (lambda d: {**d, "gaps": d["gaps"][..., :3]}, r"'gaps' have shape \(4, 1000, 3\).*\(4,\)"),
        (lambda d: {**d, "gaps": d["gaps"] + 0.5}, "draws of 'gaps' lie outside its support"),
        (lambda d: {**d, "level": d["level"] * np.nan}, "NaN"),
        (lambda d: d["gaps"], "DataTree"),
        (lambda d: study.zero_sum(), "already has its model"),
    ],
)
def test_bad_draws_get_a_clear_error(change, words):
    with pytest.raises(ValueError, match=words):
        twin_of(study.zero_sum).crosscheck(change(drawn(study.zero_sum_oracle)))


def test_a_twin_is_compared_as_the_fit_of_the_same_model_is():
    y = np.random.default_rng(0).normal(1, 1, 30)
    fit = lz.fit_arrays(np.ones((30, 1)), y, lz.IndependentNormal(sd=2, sigma=1), intercept=False)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mean", 0, 2), 1, observed=pm.Data("data", y))
    twin = lz.twin(model)
    table = lz.compare({"fit": fit, "twin": twin})
    exact = stats.multivariate_normal(np.zeros(30), np.eye(30) + 4).logpdf(y)
    assert table["log_evidence"].to_numpy() == pytest.approx(exact)
    # With one parameter the score's Monte Carlo error is about √(2 / 4,000).
    assert np.ptp(table["elpd_loo"]) < 4 * np.sqrt(2 / 4000)
    with pytest.raises(ValueError, match="different response values"):
        lz.compare({"fit": lz.fit("y ~ 1", {"y": 2 * y}), "twin": twin})
    pm.set_data({"data": 2 * y}, model)
    with pytest.raises(ValueError, match="changed since its twin was made"):
        lz.compare({"fit": fit, "twin": twin})


def test_probabilities_are_compared_only_with_each_other():
    heads = np.array([1, 1, 0, 1, 1, 1, 0, 1])
    with pm.Model() as observed:
        pm.Bernoulli("y", pm.Beta("p", 2, 2), observed=heads)
    with pm.Model() as potential:
        pm.Potential("y", pm.logp(pm.Bernoulli.dist(pm.Beta("p", 1, 1)), heads))
    twins = {"observed": lz.twin(observed), "potential": lz.twin(potential)}
    with pytest.warns(lz.LinzooWarning):
        table = lz.compare(twins).loc[list(twins)]
    exact = special.betaln([8, 7], [4, 3]) - special.betaln([2, 1], [2, 1])
    assert table["log_evidence"].to_numpy() == pytest.approx(exact, abs=1e-5)
    assert table["elpd_loo"].isna().tolist() == [False, True]
    assert "'potential' has no observed variable" in table.attrs["notes"][0]
    with pytest.raises(ValueError, match="'coin' observes whole numbers"):
        lz.compare({"line": lz.fit("y ~ 1", {"y": heads}), "coin": twins["observed"]})


EDITED = """
import pymc as pm

def build(X, y):
    with pm.Model() as model:
        sigma = pm.HalfNormal("sigma", 3)
        mean = pm.Normal("intercept", 0, 5) + X @ pm.Normal("beta", 0, 5, shape=1)
        pm.Normal("y", mean, sigma, observed=y)
    return model
"""


@pytest.fixture
def check(tmp_path, capsys, monkeypatch):
    """Gives the status, the output as one line, and how often NUTS ran."""
    runs, sample = [], nuts.sample
    monkeypatch.setattr(nuts, "sample", lambda *given: runs.append(given) or sample(*given))
    rows = [f"{k % 7 - 3},{k % 7 + k % 5}" for k in range(30)]
    (tmp_path / "data.csv").write_text("\n".join(["x,y", *rows]))

    def run(source, *options):
        runs.clear()
        (tmp_path / "mine.py").write_text(source)
        files = [str(tmp_path / "data.csv"), "y ~ x", "--model", str(tmp_path / "mine.py")]
        status = main(["check", *files, *options])
        return status, " ".join("".join(capsys.readouterr()).split()), len(runs)

    return run


def test_an_edited_model_passes_only_if_no_pair_was_claimed(check):
    status, out, runs = check(EDITED)
    assert (status, runs) == (0, 1) and "now a different model" in out
    status, out, runs = check(EDITED, "--prior", "reference")
    pairs, own = out.split("against its own twin")
    assert (status, runs) == (1, 1) and "now a different model from Reference" in pairs
    assert "Identity: fail" in pairs and "the sampler alone" in own and "Verdict: pass" in own


def test_a_refusal_is_reported_and_is_no_pass(check):
    lacking = EDITED.replace('"sigma", 3', '"noise", 3, shape=40').replace("sigma,", "sigma[:30],")
    status, out, runs = check(lacking)
    assert (status, runs) == (1, 0) and "no twin" in out and "not Gaussian" in out
    status, out, _ = check(lacking, "--prior", "reference")
    assert status == 1 and "different model" in out and "no variable 'sigma'" in out
    assert check(lacking, "--prior", "reference", "--names", "sigma=slip")[0] == 2
    status, out, _ = check(EDITED.replace("X, y)", "X, y, *, dose)"))
    assert status == 2 and "needs dose" in out
