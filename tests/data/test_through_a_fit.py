"""Weights, file options and rows that were not kept, through the public functions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from data.samples import pieces, sample
from numpy.testing import assert_allclose

import linzoo as lz
from linzoo.data.formula import reduction

TABLE = sample().dropna()
WEIGHTED = {
    "formula": lambda: lz.fit("y ~ z + g", TABLE, weights="w"),
    "arrays": lambda: lz.fit_arrays(TABLE[["z", "w"]], TABLE.y, weights="w"),
    "selection": lambda: lz.select("y ~ z + g", TABLE, weights="w"),
}


@pytest.mark.parametrize("kind", WEIGHTED)
def test_predict_uses_the_weights_column_that_was_named(kind):
    fit, bare = WEIGHTED[kind](), TABLE.drop(columns="w")
    assert_allclose(fit.predict(TABLE), fit.predict(bare, weights=TABLE.w))
    assert_allclose(fit.predict(bare, noise=False), fit.predict(TABLE, noise=False))
    with pytest.raises(ValueError, match=r"no column 'w'.*weights="):
        fit.predict(bare)


def test_a_loaded_fit_reads_the_weights_in_the_same_pass(tmp_path):
    fit = WEIGHTED["formula"]()
    fit.save(tmp_path / "fit")
    predictive = lz.load(tmp_path / "fit").predictive(iter(pieces(TABLE, [50])))
    noise = np.diag(predictive.cov) - fit.predict(TABLE, noise=False).sd ** 2
    sigma = fit.summary().loc["sigma"]
    assert_allclose(noise, (sigma["mean"] ** 2 + sigma["sd"] ** 2) / TABLE.w)


def test_a_bare_array_cannot_supply_a_named_weight():
    with pytest.raises(ValueError, match="weights="):
        WEIGHTED["arrays"]().predict([[1.0]])


def test_every_method_takes_the_file_options(tmp_path):
    path, options = tmp_path / "t.txt", {"delimiter": ":", "decimal": ",", "encoding": "cp1252"}
    TABLE.to_csv(path, sep=":", decimal=",", encoding="cp1252")
    fit, expected = lz.fit("y ~ z + g", path, **options), lz.fit("y ~ z + g", TABLE)
    assert_allclose(fit.predict(path, **options), expected.predict(TABLE))
    assert_allclose(fit.predictive(path, **options).cov, expected.predictive(TABLE).cov)
    assert_allclose(fit.with_data(path, **options).rows().y, TABLE.y)
    assert fit.update(path, **options).n_rows == 2 * len(TABLE)
    selection = lz.select("y ~ z + g", path, **options)
    pd.testing.assert_series_equal(selection.inclusion, lz.select("y ~ z + g", TABLE).inclusion)
    assert_allclose(selection.predict(path, **options), selection.predict(TABLE))


def test_a_fit_says_why_it_holds_no_rows(tmp_path, monkeypatch):
    kept = lz.fit("y ~ z", TABLE)
    kept.save(tmp_path / "fit")
    monkeypatch.setattr(reduction, "MAX_RESULT_BYTES", 100)
    large = lz.fit("y ~ z", TABLE)
    reasons = {
        "streamed": [lz.fit("y ~ g", iter([TABLE])), kept.update([TABLE])],
        "loaded": [lz.load(tmp_path / "fit"), lz.load(tmp_path / "fit").update([TABLE])],
        "too large": [large, kept.update(TABLE), pickle.loads(pickle.dumps(large))],
    }
    for reason, fits in reasons.items():
        for fit in fits:
            with pytest.raises(ValueError, match=f"holds no rows, since [^,]*{reason}"):
                fit.rows()
