"""Outside ground truth: NIST's certified values, radiata pine and posteriordb."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
import zoo
from planted import digits, nist_problems
from scipy import stats

import linzoo as lz

DIGITS = {
    "Norris": 11.5,
    "Pontius": 11.5,
    "NoInt1": 14,
    "NoInt2": 14,
    "Filip": 7,
    "Longley": 12.5,
    "Wampler1": 8.5,
    "Wampler2": 12,
    "Wampler3": 9,
    "Wampler4": 7.5,
    "Wampler5": 5.5,
}


@pytest.mark.parametrize("name", DIGITS)
def test_nist(reference_data, name):
    X, y, certified = {key: rest for key, *rest in nist_problems(reference_data)}[name]
    exact = float(certified["residual_sd"]) == 0
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        posterior = lz.fit_arrays(X, y, intercept=certified["intercept"]).posterior
    assert len(caught) == exact
    assert digits(posterior.mean, certified["estimates"]) >= DIGITS[name]
    if exact:
        assert not posterior.scale.any()
    else:
        floor = min(DIGITS[name], 12)
        assert digits(posterior.scale, certified["std_errors"]) >= floor
        assert (
            digits(np.sqrt(posterior.noise_scale / posterior.noise_shape), certified["residual_sd"])
            >= floor
        )


@pytest.mark.parametrize(("column", "published"), [("x", -310.12828554), ("z", -301.70460213)])
def test_radiata_pine(reference_data, column, published):
    table = pd.read_csv(reference_data / "radiata.csv")
    table.iloc[8] = (3670, 32.3, 29)
    prior = lz.NIG(mean=[3000, 185], precision=[0.06, 6], a0=3, b0=180000)
    assert lz.fit(f"y ~ center({column})", table, prior).log_evidence == pytest.approx(
        published, abs=1e-8
    )


@pytest.mark.parametrize("name", zoo.POSTERIORDB)
def test_posteriordb(reference_data, name):
    record = json.loads((reference_data / "posteriordb/reference.json").read_text())[name]
    table, parameters = (
        pd.read_csv(reference_data / "posteriordb" / record["file"]),
        record["parameters"],
    )
    order = [*["intercept"] * record["intercept"], *record["predictors"]]
    priors, on_sigma = [parameters[each]["prior"] for each in order], parameters["sigma"]["prior"]
    noise = {
        "flat_on_sigma": lambda: {"a0": -0.5},
        "half_cauchy": lambda: {"sigma": stats.halfcauchy(scale=on_sigma["scale"])},
        "half_normal": lambda: {"sigma": stats.halfnorm(scale=on_sigma["sd"])},
    }[on_sigma["family"]]()
    prior = lz.IndependentNormal(
        [p.get("mean", 0) for p in priors], [p.get("sd", np.inf) for p in priors], **noise
    )
    fit = lz.fit_arrays(
        table[record["predictors"]], table["y"], prior, intercept=record["intercept"]
    )
    root = np.sqrt(record["min_ess_bulk"])
    for theirs, ours in zip([*order, "sigma"], fit.summary().index, strict=True):
        marginal, drawn = fit.marginal(ours), parameters[theirs]
        assert abs(drawn["mean"] - marginal.mean()) < zoo.Z * marginal.std() / root
        assert abs(drawn["sd"] / marginal.std() - 1) < zoo.Z / np.sqrt(2) / root
        for key, level in (("q05", 0.05), ("q50", 0.5), ("q95", 0.95)):
            assert (
                abs(marginal.cdf(drawn[key]) - level) < zoo.Z * np.sqrt(level * (1 - level)) / root
            )
