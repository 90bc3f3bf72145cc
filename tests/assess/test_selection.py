import itertools

import numpy as np
import pandas as pd
import pytest
import zoo
from numpy.testing import assert_allclose
from scipy import special

import linzoo as lz
from linzoo import selection
from linzoo.analytic.numerics.subsets import enumeration

TERMS = ["a", "b", "group", "a:group"]


def table(n=40, d=2, seed=0):
    X, y = zoo.data(n, d, seed)
    return pd.DataFrame(X, columns=[*"ab", *(f"c{k}" for k in range(d - 2))]).assign(
        y=y, group=np.resize(list("uvw"), n), w=np.linspace(1, 2, n)
    )


@pytest.mark.parametrize(
    "prior",
    [
        lz.GPrior(),
        lz.GPrior("hyper-g"),
        lz.GPrior("n"),
        lz.GPrior(3.0, intercept_precision=0.1, a0=2, b0=1),
    ],
    ids=repr,
)
@pytest.mark.parametrize("model_prior", ["beta-binomial", "uniform"])
def test_select_equals_a_loop_over_fits(prior, model_prior):
    data, new = table(), table(3, seed=1)
    subsets = [
        s
        for k in range(5)
        for s in itertools.combinations(TERMS, k)
        if "a:group" not in s or {"a", "group"} <= set(s)
    ]
    fits = [lz.fit(f"y ~ {' + '.join(s) or 1}", data, prior, weights="w") for s in subsets]
    log_prior = np.array(
        [-np.log(special.comb(4, len(s))) * (model_prior != "uniform") for s in subsets]
    )
    scores = np.array([fit.log_evidence for fit in fits]) + log_prior - special.logsumexp(log_prior)
    weights = special.softmax(scores)

    found = lz.select("y ~ a + b + group + a:group", data, prior, model_prior, weights="w")
    assert found.n_models == len(subsets) == 10
    assert found.log_evidence == pytest.approx(special.logsumexp(scores), abs=1e-8)
    assert_allclose(
        found.inclusion[TERMS],
        [weights @ [term in s for s in subsets] for term in TERMS],
        atol=1e-8,
    )
    assert_allclose(found.best(10)["probability"], np.sort(weights)[::-1], rtol=1e-7)
    assert found.best(1)["terms"].item() == " + ".join(subsets[weights.argmax()])

    for name, row in found.summary(0.9).iterrows():
        marginals = [
            (w, f.marginal(name)) for w, f in zip(weights, fits, strict=True) if name in f.names
        ]
        mean = sum(w * m.mean() for w, m in marginals)
        sd = np.sqrt(sum(w * (m.mean() ** 2 + m.std() ** 2) for w, m in marginals) - mean**2)
        assert_allclose(row[["mean", "sd"]], [mean, sd], rtol=1e-6)
        for bound, level in ((row["lower"], 0.05), (row["median"], 0.5), (row["upper"], 0.95)):
            smooth, atom = sum(w * m.cdf(bound) for w, m in marginals), 1 - row["inclusion"]
            assert (
                smooth + atom * (bound > 0) - 1e-7 <= level <= smooth + atom * (bound >= 0) + 1e-7
            )

    predicted, each = found.predict(new), [fit.predict(new) for fit in fits]
    mean = weights @ [p["mean"] for p in each]
    assert_allclose(predicted["mean"], mean)
    assert_allclose(
        predicted["sd"] ** 2,
        weights @ [p["sd"] ** 2 + p["mean"] ** 2 for p in each] - mean**2,
        rtol=1e-6,
    )
    draws = np.concatenate(
        [
            f.predictive(new).rvs(round(20_000 * w) or 1, 0)
            for w, f in zip(weights, fits, strict=True)
        ]
    )
    assert np.all(
        np.abs((draws < predicted["lower"].to_numpy()).mean(axis=0) - 0.025)
        < zoo.Z * np.sqrt(0.025 / 20_000)
    )


@pytest.mark.parametrize("g", ["jzs", "hyper-g", "n"])
@pytest.mark.parametrize("n", [30, 20_000])
def test_many_chunks_and_huge_bayes_factors(g, n, monkeypatch):
    data = table(n, 12).drop(columns=["group", "w"])
    found = lz.select("y ~ .", data, lz.GPrior(g))
    for _, model in found.best(100)[::9].iterrows():
        assert model["log_evidence"] == pytest.approx(
            lz.fit(f"y ~ {model['terms']}", data, lz.GPrior(g)).log_evidence, abs=1e-6
        )
    assert n < 100 or found.log_evidence - lz.fit("y ~ 1", data).log_evidence > 10_000

    monkeypatch.setattr(enumeration, "CHUNK_BITS", 7)
    monkeypatch.setattr(selection, "AVERAGED_MODELS", 512)
    chunked = lz.select("y ~ .", data, lz.GPrior(g))
    assert_allclose(chunked.inclusion, found.inclusion, atol=1e-6)
    assert_allclose(chunked.best()["probability"], found.best()["probability"], rtol=1e-5)
    whole = found.summary()
    assert np.all(
        np.abs(chunked.summary()["mean"] - whole["mean"]) < zoo.Z * whole["sd"] / np.sqrt(512)
    )


def test_thinning_is_unbiased():
    weights = np.random.default_rng(0).dirichlet(np.full(200, 0.3))
    total = np.zeros(200)
    for offset in (np.arange(2000) + 0.5) / 2000:
        kept, new = enumeration.thin(weights, 20, offset)
        assert len(kept) == 20
        total[kept] += new / 2000
    assert_allclose(total, weights, atol=1e-4)


def test_too_many_terms_are_refused_before_the_rows_are_read():
    def rows():
        yield table(5, 26)
        raise AssertionError("read on")

    with pytest.raises(ValueError, match=r"up to 25 terms.*Horseshoe"):
        lz.select("y ~ .", rows())
    with pytest.raises(ValueError, match="needs a GPrior"):
        lz.select("y ~ a", table(), lz.Ridge())
    with pytest.raises(ValueError, match="collinear"):
        lz.select("y ~ a + I(2 * a)", table())


def test_a_coding_that_leans_on_an_optional_term_is_refused():
    data = table().assign(side=np.resize(list("pq"), 40))
    for formula in ("y ~ 0 + group + side", "y ~ a:group + a:side"):
        with pytest.raises(ValueError, match="depend on which other terms"):
            lz.select(formula, data)
    for formula, lead in (("y ~ 0 + a + group", "0 + "), ("y ~ group / side + a:group", "")):
        for _, model in lz.select(formula, data).best(100).iterrows():
            if model["terms"] != "0":
                alone = lz.fit(f"y ~ {lead}{model['terms']}", data, lz.GPrior())
                assert model["log_evidence"] == pytest.approx(alone.log_evidence)
