import itertools

import numpy as np
import pandas as pd
import pytest
import zoo
from numpy.testing import assert_allclose
from scipy import special

import linzoo as lz
from linzoo.analytic.numerics import Covariates
from linzoo.analytic.numerics.subsets import averaging, enumeration, space
from linzoo.estimates.explained import FEWEST_DRAWS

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
    chunked = lz.select("y ~ .", data, lz.GPrior(g))
    assert_allclose(chunked.inclusion, found.inclusion, atol=1e-6)
    assert_allclose(chunked.best()["probability"], found.best()["probability"], rtol=1e-5)


def sample_from(monkeypatch, first, most=space.MOST_SUBSETS):
    """Make a problem that is small enough to average exactly use a sample."""
    monkeypatch.setattr(space, "FEW_SUBSETS", first)
    monkeypatch.setattr(space, "MOST_SUBSETS", most)
    monkeypatch.setattr(enumeration, "CHUNK_BITS", 6)


def eleven_terms(case):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000 if case == "rare copies" else 40, 11))
    if case == "rare copies":
        # Only the improbable subsets that hold all three are ill-conditioned.
        X[:, 10] = X[:, 8] + X[:, 9] + 1e-4 * X[:, 10]
    y = X[:, :2] @ [1, 0.4] + rng.normal(size=len(X))
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


@pytest.mark.parametrize("case", ["diffuse", "rare copies"])
@pytest.mark.parametrize("g", ["jzs", "n"])
def test_a_sample_of_subsets_grows_to_the_tolerance(case, g, monkeypatch):
    data = eleven_terms(case)
    new = 3 * data[:20].assign(x10=1.0)

    def results():
        found = lz.select("y ~ .", data, lz.GPrior(g))
        return found.summary(), found.predict(new), found.predict(new, noise=False)

    exact = results()
    sample_from(monkeypatch, 32)
    for whole, sampled in zip(exact, results(), strict=True):
        gaps = (sampled - whole).abs().div(whole["sd"], axis=0).to_numpy()
        assert gaps.max() < zoo.Z * averaging.TOLERANCE
        assert np.sqrt(np.mean(gaps**2)) < averaging.TOLERANCE


def test_a_sample_that_cannot_grow_says_how_rough_it_is(monkeypatch):
    sample_from(monkeypatch, 32, most=64)
    found = lz.select("y ~ .", eleven_terms("diffuse"))
    with pytest.warns(lz.ConvergenceWarning, match=r"64 of the 2,048 subsets.*% of an sd"):
        found.summary()


def test_a_sample_of_subsets_has_the_r2_of_them_all(monkeypatch):
    formula, data = "y ~ a + b + c0 + c1 + c2 + c3 + c4 + c5", table(d=8)
    whole = lz.select(formula, data, lz.GPrior("n")).r2()
    sample_from(monkeypatch, 64)
    sampled = lz.select(formula, data, lz.GPrior("n")).r2()
    error = whole["sd"] * np.sqrt(averaging.TOLERANCE**2 + 2 / FEWEST_DRAWS)
    assert abs(sampled["mean"] - whole["mean"]) < zoo.Z * error


def test_priority_samples_are_unbiased():
    rng, probability = np.random.default_rng(0), 0.7 ** np.arange(20)
    importance, totals = probability * rng.uniform(1, 5, 20), np.zeros((4000, 20))
    for total, priority in zip(totals, importance / rng.random(totals.shape), strict=True):
        order = np.argsort(-priority)
        ranking = enumeration.Ranking(order, probability[order], importance[order], priority[order])
        sample = ranking.first(10)
        total[sample.masks] = sample.weights
    errors = totals.std(axis=0) / np.sqrt(len(totals))
    assert np.all(np.abs(totals.mean(axis=0) - probability) < zoo.Z * errors + 1e-12)


def test_combinations_of_an_average_agree_with_its_draws():
    found, count = lz.select("y ~ a + b + group", table())._space, 100_000
    matrix = np.array([[1, 2, 0, 0, 1], [0, 0, 0, 1, -1], [0, 1, 1, 0, 0], [0, 0, 0, 0, 0]])
    wanted, draws = found.combinations(matrix), found.draw(count, np.random.default_rng(0))
    values = np.column_stack([draws["intercept"], draws["beta"]]) @ matrix.T
    gaps = values - wanted.mean
    products = (gaps[:, :, None] * gaps[:, None] - wanted.cov).reshape(count, -1)
    for series in (gaps, products, draws["sigma"] - wanted.mixture.sigma.mean()):
        assert np.all(np.abs(series.mean(axis=0)) <= zoo.Z * series.std(axis=0) / np.sqrt(count))

    levels, slack = np.array([0.002, 0.3, 0.5, 0.998]), zoo.Z * 0.5 / np.sqrt(count)
    for k, quantiles in enumerate(wanted.quantiles(levels)):
        marginal, points = wanted.marginal(k), np.append(quantiles, 0.0)
        assert_allclose(marginal.ppf(levels), quantiles, rtol=1e-7)
        assert_allclose([marginal.mean(), marginal.std()], [wanted.mean[k], wanted.sd[k]])
        assert_allclose(marginal.cdf(points), (values[:, [k]] <= points).mean(axis=0), atol=slack)
        assert_allclose(marginal.sf(points), (values[:, [k]] > points).mean(axis=0), atol=slack)
    # The second row compares two levels of the factor, so it is zero without that term.
    contrast = wanted.marginal(1)
    assert contrast.cdf(0) - contrast.cdf(-1e-300) == pytest.approx(1 - found.inclusion[3])


def test_an_averages_predictive_density_is_a_ratio_of_evidences():
    """At the column means, a new row leaves the g-prior as it was."""
    data = table()[["a", "b", "y"]]
    new = data.mean().to_frame().T.assign(y=9.0)
    part, whole = (
        lz.select("y ~ a + b", d, lz.GPrior(5.0)) for d in (data, pd.concat([data, new]))
    )
    predictive = part._space.predictive(Covariates(new[["a", "b"]].to_numpy()), noise=True)
    assert predictive.logpdf([9.0]) == pytest.approx(whole.log_evidence - part.log_evidence)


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
