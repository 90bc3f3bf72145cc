import numpy as np
import pandas as pd
import pytest
import zoo
from numpy.testing import assert_allclose
from scipy import special

import linzoo as lz

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": RNG.normal(size=40), "z": RNG.uniform(1, 3, 40)})
TABLE["y"] = special.expit(0.3 * TABLE["x"] + RNG.normal(0, 0.2, 40))


@pytest.mark.parametrize(
    ("response", "forward"),
    [
        ("y", lambda y: y),
        ("log(y)", np.log),
        ("np.log10(2 * y + 1)", lambda y: np.log10(2 * y + 1)),
        ("log1p(y)", np.log1p),
        ("sqrt(y)", np.sqrt),
        ("log(y, 10)", np.log10),
        ("I(2^y)", np.exp2),
        ("arccos(y)", np.arccos),
        ("arccosh(1 + y)", lambda y: np.arccosh(1 + y)),
        ("radians(y)", np.radians),
        ("I((y^0.3 - 1) / 0.3)", lambda y: (y**0.3 - 1) / 0.3),
        ("I(y**-0.5)", lambda y: y**-0.5),
        ("I(-log(1 - y))", lambda y: -np.log(1 - y)),
        ("log(y / (1 - y))", special.logit),
        ("arcsin(sqrt(y))", lambda y: np.arcsin(np.sqrt(y))),
        ("scale(y)", lambda y: (y - TABLE["y"].mean()) / TABLE["y"].std()),
        ("I((y - y.mean())**3)", lambda y: (y - TABLE["y"].mean()) ** 3),
    ],
)
def test_predictions_return_to_the_responses_units(response, forward, tmp_path):
    lz.fit(f"{response} ~ x", TABLE).save(tmp_path / "fit")
    fit, new = lz.load(tmp_path / "fit"), {"x": [-1, np.nan, 0.5]}
    ours, modelled = fit.predict(new, 0.8, scale="response"), fit.predict(new, 0.8)
    assert list(ours) == ["median", "lower", "upper"] and (ours["lower"] < ours["upper"]).sum() == 2
    assert_allclose(forward(ours["median"]), modelled["mean"])
    ends = np.sort(forward(ours[["lower", "upper"]].to_numpy()), axis=1)
    assert_allclose(ends, modelled[["lower", "upper"]])


def test_an_interval_stops_at_the_end_of_the_responses_range():
    row = lz.fit("sqrt(y) ~ x", TABLE).predict({"x": [-13]}, scale="response").iloc[0]
    assert row["lower"] == 0 < row["upper"]


@pytest.mark.parametrize("response", ["abs(y)", "I(y**2)", "round(y, 2)", "log(y / z)", "I(1 / y)"])
def test_a_transform_with_no_inverse_is_named(response):
    fit = lz.fit(f"{response} ~ x", TABLE)
    with pytest.raises(ValueError, match="has no inverse") as caught:
        fit.predict(TABLE, scale="response")
    assert fit.design.response in str(caught.value)


@zoo.every_unordered_pair
def test_the_predictive_without_noise_is_the_line(kind):
    fit, X = zoo.fit(kind), zoo.data(3)[0]
    line = fit.predictive(X, noise=False)
    assert_allclose(line.variance, fit.predictive(X).parameter_variance)
    assert_allclose(line.sd, fit.predict(X, noise=False)["sd"])


@pytest.mark.parametrize("prior", [lz.Reference(), lz.Ridge(), lz.Horseshoe()], ids=repr)
def test_an_offset_moves_every_prediction(prior, tmp_path):
    table = TABLE.assign(rest=TABLE["y"] - np.log(TABLE["z"]))
    fit, plain = lz.fit("y ~ x + offset(log(z))", table, prior), lz.fit("rest ~ x", table, prior)
    assert_allclose(fit.summary(), plain.summary())
    fit.save(tmp_path / "fit")
    new, offset = table[:4], np.log(table["z"][:4]).to_numpy()
    expected = plain.predict(new) + np.outer(offset, [1, 0, 1, 1])
    assert_allclose(lz.load(tmp_path / "fit").predict(new), expected)
    ours, theirs = fit.predictive(new), plain.predictive(new)
    assert_allclose(ours.logpdf(new["y"]), theirs.logpdf(new["rest"]))
    assert_allclose(ours.rvs(3, 0), theirs.rvs(3, 0) + offset)
    drawn, without = (each.draws(4, predictive=True) for each in (fit, plain))
    assert_allclose(drawn["observed_data"]["y"], table["y"])
    for group, name in (("posterior", "mu"), ("posterior_predictive", "y")):
        assert_allclose(drawn[group][name][..., :4], without[group][name][..., :4] + offset)
    assert fit.predict({"x": [0, 0], "z": [1, None]}).isna().sum(axis=1).tolist() == [0, 4]
