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
from linzoo.cli.template import standalone
from linzoo.mcmc import nuts
from linzoo.mcmc.density import Density
from linzoo.mcmc.twin.split import Split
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


def with_hidden_mode(size, centre, sd, share=0.3):
    """A twin that knows only N(0, 1), though its density has a second mode, and correct draws."""
    with pm.Model() as model:
        x, shown = pm.Flat("x", shape=size), pm.Data("shown", -np.inf)
        main, other = (pm.logp(pm.Normal.dist(*each), x).sum() for each in [(0, 1), (centre, sd)])
        pm.Potential("modes", pm.math.logaddexp(main, other + shown))
    twin = lz.twin(model, progress=False)
    # Whatever the search could have found, the mode appears only after it.
    pm.set_data({"shown": special.logit(share)}, model)
    solution, whole = twin.solution, Split(Density(model))
    solution.density, solution.split = whole.density, whole
    solution.marginal.evaluate = lambda points: (whole.density.log_density(points), points[:, :0])
    rng = np.random.default_rng(0)
    z = rng.normal(size=(4000, size))
    return twin, np.where(rng.random((4000, 1)) < share, centre + sd * z, z)


def test_draws_in_a_needle_that_the_search_missed_blame_the_twin():
    with pm.Model() as model:
        x = pm.Flat("x")
        needle = pm.logp(pm.Normal.dist(13.7, 1e-7), x)
        pm.Potential("modes", pm.math.logaddexp(pm.logp(pm.Normal.dist(), x), needle))
    rng = np.random.default_rng(0)
    z = rng.normal(size=4000)
    verdict = lz.twin(model).crosscheck({"x": np.where(rng.random(4000) < 0.5, 13.7 + 1e-7 * z, z)})
    assert verdict.status == "inconclusive" and not verdict.table["failed"].any()
    assert len(verdict.findings) == 1 and "twin is at fault" in verdict.findings[0]


@pytest.mark.parametrize(("centre", "sd"), [(1.37, 0.03), (300, 50)], ids=["spike", "low and wide"])
def test_the_twin_is_blamed_only_if_the_mass_is_really_there(centre, sd):
    twin, draws = with_hidden_mode(4, centre, sd)
    assert "twin is at fault" in twin.crosscheck({"x": draws}).findings[0]
    twin, _ = with_hidden_mode(4, centre, sd, share=1e-5)
    assert twin.crosscheck({"x": draws}).status == "fail"


def test_an_angle_may_go_round_and_round(monkeypatch):
    with pm.Model() as model:
        pm.VonMises("angle", 3, 1)
    rng = np.random.default_rng(0)
    points = rng.vonmises(3, 1, (4, 1000, 1)) + 2 * np.pi * rng.integers(-5, 5, (4, 1000, 1))
    calm = xr.Dataset({"diverging": (("chain", "draw"), np.zeros((4, 1000), bool))})
    monkeypatch.setattr(nuts, "sample", lambda *_: nuts.Run(points, calm, 0.0, 0.0))
    assert_matches(lz.twin(model))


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
        (lambda d: {**d, "level": d["level"] + 1j}, "'level' must be real numbers"),
        (lambda d: {**d, "level": 1.0}, "'level' have shape"),
        (lambda d: d["gaps"], "DataTree"),
        (lambda d: study.zero_sum(), "already has its model"),
    ],
)
def test_bad_draws_get_a_clear_error(change, words):
    with pytest.raises(ValueError, match=words):
        twin_of(study.zero_sum).crosscheck(change(drawn(study.zero_sum_oracle)))


def test_a_setting_of_nuts_is_refused_beside_draws():
    with pytest.raises(ValueError, match="draws= is a setting of NUTS"):
        twin_of(study.zero_sum).crosscheck(drawn(study.zero_sum_oracle), draws=10)


def test_a_far_shift_is_not_reported_as_a_wrong_spread():
    draws = drawn(study.zero_sum_oracle)
    table = twin_of(study.zero_sum).crosscheck({**draws, "level": draws["level"] + 1000}).table
    failed = table[table["quantity"] == "level"].set_index("statistic")["failed"]
    assert failed["mean"] and not failed["sd"]


def test_a_comparison_says_which_priors_may_not_be_normalised():
    y, twins = np.array([4.0, 5, 6]), {}
    for name in ("plain", "bounded", "custom"):
        with pm.Model() as model:
            if name == "custom":
                mean = pm.CustomDist("mean", logp=lambda value: 0 * value)
            else:
                mean = pm.Normal("mean", 0, 10)
            if name == "bounded":
                pm.Potential("positive", pm.math.switch(mean > 0, 0, -np.inf))
            pm.Normal("y", mean, 1, observed=y)
        twins[name] = lz.twin(model, progress=False)
    with pytest.warns(lz.LinzooWarning):
        notes = [note for note in lz.compare(twins).attrs["notes"] if "as written" in note]
    assert len(notes) == 2 and "'bounded' counts positive" in notes[0] and "'custom'" in notes[1]


def test_the_twin_comes_before_its_draws():
    with pytest.raises(ValueError, match="first; got dict"):
        assert_matches(drawn(study.zero_sum_oracle), twin_of(study.zero_sum))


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


OWN = """
import pymc as pm

def build(X, y):
    with pm.Model() as model:
        sigma = pm.HalfNormal("noise", 3, shape=40)[:30]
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

    def run(source, *options, formula="y ~ x"):
        runs.clear()
        (tmp_path / "mine.py").write_text(source)
        files = [str(tmp_path / "data.csv"), formula, "--model", str(tmp_path / "mine.py")]
        status = main(["check", *files, *options])
        return status, " ".join("".join(capsys.readouterr()).split()), len(runs)

    return run


def test_a_template_is_known_under_any_name_and_keeps_its_own_defaults(check):
    status, out, runs = check(standalone("ridge").replace("scale: float = 1.0", "scale=2.0"))
    assert (status, runs) == (0, 1) and "is still Ridge(scale=2" in out
    assert "Identity: pass" in out and "the model and its sampler" in out


def test_an_edited_template_passes_only_if_no_pair_was_claimed(check):
    edited = standalone("ridge").replace('pm.HalfCauchy("tau"', 'pm.HalfNormal("tau"')
    status, out, runs = check(edited)
    assert (status, runs) == (0, 1) and "now a different model from Ridge; the prior on" in out
    status, out, runs = check(edited, "--prior", "ridge")
    pairs, own = out.split("against its own twin")
    assert (status, runs) == (1, 1) and "now a different model from Ridge" in pairs
    assert "Identity: fail" in pairs and "the sampler alone" in own and "Verdict: pass" in own


def test_a_refusal_is_reported_before_any_sampling_and_is_no_pass(check):
    spread = 'pm.HalfNormal("own", 3, shape=40)[:30] * sigma /'
    status, out, runs = check(standalone("reference").replace("mu, sigma /", f"mu, {spread}"))
    assert (status, runs) == (1, 0) and "different model from Reference" in out
    assert "no twin" in out and "not Gaussian" in out
    status, out, _ = check(OWN)
    assert status == 1 and "only its sampler" in out and "different model" not in out
    status, out, _ = check(OWN, "--prior", "reference")
    assert status == 1 and "different model" in out and "no variable 'sigma'" in out


def test_a_build_that_cannot_take_the_data_is_refused(check):
    assert check(OWN, "--prior", "reference", "--names", "sigma=slip")[0] == 2
    status, out, _ = check(OWN.replace("X, y)", "X, y, *, dose)"))
    assert status == 2 and "needs dose" in out
    status, out, _ = check(OWN, formula="y ~ 1 + (1|x)")
    assert status == 2 and "takes no `groups`" in out
