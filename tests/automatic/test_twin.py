"""`lz.twin` on models whose posterior is known, and on those that it must refuse."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import linzoo as lz
from linzoo.mcmc.density import Density
from linzoo.mcmc.twin.split import Split
from linzoo.mcmc.twin.starts import Starts

RNG = np.random.default_rng(0)
GROUP = RNG.permutation(np.arange(60) % 12)
X = RNG.normal(size=(60, 2))
Y = X @ [1.0, -0.5] + RNG.normal(size=12)[GROUP] + RNG.normal(size=60)
COORDS = {"column": ["a", "b"], "group": range(12), "row": range(60)}
# Stated errors are standard errors, and some tests compare dozens of values.
ERRORS = 5


def by_hand():
    """The evidence, and the moments of beta and tau, of the model that `FORMS` write."""
    log_tau, step = np.linspace(-30, 4, 600, retstep=True)
    same = GROUP[:, None] == GROUP
    log_mass, means, variances = [], [], []
    for tau in np.exp(log_tau):
        covariance = X @ X.T + tau**2 * same + np.eye(60)
        prior = stats.halfnorm.logpdf(tau) + np.log(tau)
        log_mass.append(stats.multivariate_normal(cov=covariance).logpdf(Y) + prior)
        gain = np.linalg.solve(covariance, X).T
        means.append([*gain @ Y, tau])
        variances.append([*(1 - np.diag(gain @ X)), 0])
    weights = special.softmax(log_mass)
    mean = weights @ means
    sd = np.sqrt(weights @ (variances + (means - mean) ** 2))
    return special.logsumexp(log_mass) + np.log(step), mean, sd


@pytest.fixture(scope="module")
def exact():
    return by_hand()


def centred(beta, tau):
    pm.Normal("y", X @ beta + pm.Normal("u", 0, tau, dims="group")[GROUP], 1, observed=Y)


def noncentred(beta, tau):
    u = pm.Deterministic("u", tau * pm.Normal("z", dims="group"), dims="group")
    mean = pm.Data("X", X) @ beta + u[pm.Data("index", GROUP)]
    pm.Normal("y", mean, 1, observed=pm.Data("response", Y))


def multivariate(beta, tau):
    u = pm.MvNormal("u", np.zeros(12), tau**2 * np.eye(12))
    pm.MvNormal("y", X @ beta + u[GROUP], np.eye(60), observed=Y)


def summed_out(beta, tau):
    pm.MvNormal("y", X @ beta, tau**2 * (GROUP[:, None] == GROUP) + np.eye(60), observed=Y)


def zero_sum(beta, tau):
    u = pm.ZeroSumNormal("u", tau, dims="group") + pm.Normal("shift", 0, tau / np.sqrt(12))
    pm.Normal("y", X @ beta + u[GROUP], 1, observed=Y)


def potentials(beta, tau):
    u = pm.Flat("u", dims="group")
    pm.Potential("prior", -0.5 * (u / tau) ** 2 - pt.log(tau * np.sqrt(2 * np.pi)))
    pm.Potential("likelihood", pm.logp(pm.Normal.dist(X @ beta + u[GROUP], 1), Y))


FORMS = [centred, noncentred, multivariate, summed_out, zero_sum, potentials]


def hierarchy(form):
    with pm.Model(coords=COORDS) as model:
        form(pm.Normal("beta", dims="column"), pm.HalfNormal("tau"))
    return model


def with_dims():
    with pm.Model(coords=COORDS) as model:
        beta, tau = pmd.Normal("beta", dims="column"), pmd.HalfNormal("tau")
        u = pmd.Normal("u", 0, tau, dims="group")
        mean = (pmd.as_xtensor(X, dims=("row", "column")) * beta).sum("column")
        mean += u.isel(group=pmd.as_xtensor(GROUP, dims=("row",)))
        pmd.Normal("y", mean, 1, observed=pmd.as_xtensor(Y, dims=("row",)))
    return model


def assert_exact(twin, exact, within=2e-6):
    evidence, mean, sd = exact
    table = twin.summary().loc[["beta[a]", "beta[b]", "tau"]]
    assert twin.method == "quadrature"
    assert twin.log_evidence == pytest.approx(evidence, abs=within)
    np.testing.assert_allclose(table["mean"], mean, atol=within)
    np.testing.assert_allclose(table["sd"], sd, atol=within)


@pytest.mark.parametrize("form", FORMS)
def test_each_way_to_write_a_hierarchy_has_the_same_exact_answer(form, exact):
    model = hierarchy(form)
    twin = lz.twin(model)
    assert twin.gaussian == [each.name for each in model.free_RVs if each.name != "tau"]
    assert_exact(twin, exact)


def test_named_axes_are_read(exact):
    assert_exact(lz.twin(with_dims()), exact)


def test_a_model_in_single_precision_is_solved_in_double(exact):
    with pytensor.config.change_flags(floatX="float32"):
        twin = lz.twin(hierarchy(noncentred))
        assert_exact(twin, exact, within=1e-4)


def test_the_twin_stays_that_of_the_data_that_it_was_given(exact):
    model = hierarchy(noncentred)
    twin = lz.twin(model)
    pm.set_data({"response": -Y}, model)
    assert_exact(twin, exact)
    beta = twin.draws(1000).posterior["beta"].mean(("chain", "draw"))
    assert (np.abs(beta - exact[1][:2]) < ERRORS * exact[2][:2] / np.sqrt(1000)).all()
    assert lz.twin(model).summary().loc["beta[a]", "mean"] == pytest.approx(-exact[1][0])


def test_the_model_may_grow_afterwards(exact):
    model = hierarchy(centred)
    twin = lz.twin(model, tolerance=1e-9)
    with model:
        pm.Normal("new", model["tau"])
    assert_exact(twin, exact)
    assert "new" not in twin.draws(10).posterior


def test_draws_have_the_models_names_dims_and_deterministics(exact):
    twin = lz.twin(hierarchy(noncentred))
    draws = twin.draws(2000).posterior
    assert set(draws.data_vars) == {"beta", "tau", "z", "u"}
    assert draws["beta"].dims == ("chain", "draw", "column")
    assert list(draws["column"]) == ["a", "b"]
    np.testing.assert_allclose(draws["u"], draws["tau"] * draws["z"])
    assert abs(draws["tau"].mean() - exact[1][2]) < ERRORS * exact[2][2] / np.sqrt(2000)
    assert draws.equals(twin.draws(2000).posterior)
    assert not draws.equals(twin.draws(2000, seed=1).posterior)


@pytest.fixture(scope="module")
def functions():
    """With no data, so that every function's distribution is known."""
    with pm.Model() as model:
        x, rate = pm.Normal("x", 1, 0.5, shape=3), pm.Gamma("rate", 3, 2)
        pm.Deterministic("total", x.sum())
        pm.Deterministic("growth", pt.exp(x[0]))
        pm.Deterministic("falling", -pt.log(rate))
        pm.Deterministic("fast", (rate > 2).astype(float))
        pm.Deterministic("rare", (x[0] > 3.5).astype(float))
        pm.Deterministic("ratio", x[0] / (x[1] - 1))
        pm.Deterministic("rows", x[0] * np.arange(100))
    return lz.twin(model)


@pytest.mark.parametrize(
    ("name", "truth", "within"),
    [
        ("x[0]", stats.norm(1, 0.5), 1e-6),
        ("rate", stats.gamma(3, scale=0.5), 1e-4),
        ("total", stats.norm(3, 0.75**0.5), 0.15),
        ("growth", stats.lognorm(0.5, scale=np.e), 0.3),
    ],
)
def test_a_function_has_its_own_moments_and_quantiles(functions, name, truth, within):
    mean, sd, *quantiles, error = functions.summary(0.9).loc[name]
    assert abs(mean - truth.mean()) < ERRORS * error
    assert error < 0.011 * sd
    expected = [truth.std(), *truth.ppf([0.5, 0.05, 0.95])]
    np.testing.assert_allclose([sd, *quantiles], expected, atol=within * truth.std())


def test_a_falling_function_and_a_step_are_described(functions):
    table, rate = functions.summary(0.9), stats.gamma(3, scale=0.5)
    expected = -np.log(rate.ppf([0.5, 0.95, 0.05]))
    np.testing.assert_allclose(table.loc["falling"].iloc[2:5], expected, atol=1e-4)
    assert abs(table.loc["fast", "mean"] - rate.sf(2)) < ERRORS * table.loc["fast", "mcse"]


def test_an_event_that_no_draw_shows_is_not_called_impossible(functions):
    rare = functions.summary().loc["rare"]
    assert abs(rare["mean"] - stats.norm.sf(5)) < rare["mcse"]


@pytest.mark.parametrize("shapes", [[2.4], [3.0], [4.0], [2.0, 1.0, 2.5, 3.0], [6.0, 9.0, 20.0]])
def test_a_power_tail_has_its_moments_right_or_not_at_all(shapes):
    with pm.Model() as model:
        pm.InverseGamma("variance", shapes, 1)
    table, truth = lz.twin(model).summary(), stats.invgamma(shapes)
    assert not (np.abs(table["mean"] - truth.mean()) > ERRORS * table["mcse"]).any()
    assert not (np.abs(table["sd"] / truth.std() - 1) > ERRORS * 0.01).any()
    assert table["sd"][np.array(shapes) >= 4].notna().all()
    if len(shapes) == 1:
        assert not (np.abs(table["sd"] - truth.std()) > ERRORS * table["mcse"]).any()


def test_a_deterministic_with_noise_of_its_own_is_simulated():
    with pm.Model() as model:
        pm.Deterministic("noisy", pm.Normal("x", 1, 0.5) + pm.Normal.dist(0, 1.2))
    noisy = lz.twin(model).summary().loc["noisy"]
    assert abs(noisy["sd"] - 1.3) < ERRORS * noisy["mcse"]


def test_a_moment_that_does_not_exist_is_not_given(functions):
    ratio = functions.summary().loc["ratio"]
    assert ratio[["mean", "sd"]].isna().all()
    assert ratio.iloc[2:5].notna().all()
    assert "may not exist" in repr(functions)


def test_a_long_deterministic_is_described_only_by_name(functions):
    assert "rows[7]" not in functions.summary().index
    assert functions.summary(names="rows").loc["rows[7]", "sd"] == pytest.approx(3.5)
    with pytest.raises(ValueError, match=r"no free variable or deterministic 'growht'.*growth"):
        functions.summary(names="growht")


def test_a_kink_far_from_the_mass_is_still_no_gaussian():
    with pm.Model() as model:
        x = pm.Normal("x")
        pm.Normal("free", x)
        pm.Potential("kink", -pt.maximum(x - 1e6, 0))
    twin = lz.twin(model)
    assert twin.gaussian == ["free"]
    assert twin.summary().loc["free", "sd"] == pytest.approx(np.sqrt(2))


def test_of_a_product_the_larger_factor_is_integrated_exactly():
    with pm.Model() as model:
        scale, z = pm.Normal("scale", 3, 0.1), pm.Normal("z", shape=40)
        pm.Normal("y", scale * z, 1, observed=Y[:40])
    assert lz.twin(model).gaussian == ["z"]


def test_a_missing_response_is_imputed():
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):
        pm.Normal("y", pm.Normal("mu"), 1, observed=[3.0, np.nan])
    twin = lz.twin(model)
    assert twin.method == "closed form"
    np.testing.assert_allclose(twin.summary().loc["y[1]", ["mean", "sd"]], [1.5, 1.5**0.5])
    assert twin.log_evidence == pytest.approx(stats.norm(0, 2**0.5).logpdf(3))


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_change_nothing(unit):
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), pm.HalfFlat("sigma"), observed=unit * (Y + 1000))
    mu = lz.twin(model).summary().loc["mu"] / unit
    assert mu["mean"] == pytest.approx(Y.mean() + 1000, abs=1e-6)
    assert mu["sd"] == pytest.approx(Y.std() / np.sqrt(len(Y) - 4), rel=1e-5)


def discrete():
    pm.Normal("y", pm.Poisson("count", 3), observed=1.0)


def minibatch():
    pm.Normal("y", pm.Normal("mu"), observed=pm.Minibatch(Y, batch_size=5), total_size=len(Y))


def nothing_free():
    pm.Normal("y", observed=1.0)


def many_others():
    pm.Poisson("y", pt.exp(pm.Normal("log_rate", shape=500)), observed=np.ones(500))


def many_gaussian():
    pm.Normal("x", shape=100_000)


def missing_predictor():
    pm.Normal("y", pm.Normal("beta") * np.append(X[1:, 0], np.nan), observed=Y)


def forbidden_response():
    pm.Exponential("y", pm.HalfNormal("rate"), observed=[1.0, -1.0])


def collinear():
    pm.Normal("y", pm.Flat("a") + pm.Flat("b"), pm.HalfNormal("sigma"), observed=Y)


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (discrete, r"discrete variables \(count\)"),
        (minibatch, "log density is random"),
        (nothing_free, "no free variables"),
        (many_others, r"500 values that are not Gaussian .*log_rate has 500"),
        (many_gaussian, "100,000 values, and the limit is"),
        (missing_predictor, "log density of 'y' is nan"),
        (forbidden_response, "log density of 'y' is -inf"),
        (collinear, "quadratic in a, b, but has no peak"),
    ],
)
def test_a_refusal_gives_its_reason(build, reason):
    with pm.Model() as model:
        build()
    with pytest.raises(lz.NoTwinError, match=reason):
        lz.twin(model)


def test_only_a_model_is_taken():
    with pytest.raises(ValueError, match="must be a PyMC model; got dict"):
        lz.twin({})
    with pytest.raises(ValueError, match=r"give its backend\.model"):
        lz.twin(type("Model", (), {"__module__": "bambi.models"})())


def test_the_search_for_modes_starts_from_draws_of_the_prior():
    with pm.Model() as model:
        pm.Normal("1|group", 50, 10)
        pm.Flat("flat")
        pm.LogNormal("float", -3, 1)
        pm.CustomDist("custom", logp=lambda value: -(value**2))
    points = Starts(Split(Density(model))).scatter(400, np.random.default_rng(0))
    z = (points[:, [0, 2]] - [50, -3]) / [10, 1]
    assert stats.kstest(z.ravel(), "norm").pvalue > 1e-3
    assert np.isnan(points[:, [1, 3]]).all()
