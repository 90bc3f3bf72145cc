"""Long columns that nearly depend on each other: the fit is right, or it is refused."""

from fractions import Fraction

import numpy as np
import pytest

import linzoo as lz

BLURRED = "rounding can decide the fit"


def powers(low, high, degree, rows=30):
    rng = np.random.default_rng(0)
    x = rng.uniform(low, high, rows)
    y = np.sin(6 * (x - low) / (high - low)) + 0.2 * rng.normal(size=rows)
    return x[:, None] ** np.arange(1, degree + 1), y


def exact(X, y, precision):
    """Under NIG with a mean of zero: θ's mean, and the scale matrix over σ², in fractions."""
    fractions = np.vectorize(Fraction)
    rows = fractions(np.column_stack([np.ones(len(y)), X]))
    size = rows.shape[1]
    gram = rows.T @ rows + fractions(precision)
    system = np.column_stack([gram, fractions(np.eye(size)), rows.T @ fractions(y)])
    for k in range(size):
        pivot = system[k] / system[k, k]
        system -= np.outer(system[:, k], pivot)
        system[k] = pivot
    inverse = system[:, size:-1]
    leverages = (rows @ inverse * rows).sum(axis=1)
    return system[:, -1].astype(float), inverse.diagonal().astype(float), leverages.astype(float)


def assert_exact(fit, X, y, precision):
    mean, variances, leverages = exact(X, y, precision)
    found = fit.posterior
    noise = found.noise_variance
    assert np.all(np.abs(found.mean - mean) < 0.01 * np.sqrt(noise * variances))
    assert found.sd**2 / noise == pytest.approx(variances, rel=0.01, abs=0)
    lines = fit.predict(X, noise=False)["sd"].to_numpy()
    assert lines**2 / noise == pytest.approx(leverages, rel=0.01)


def timestamps(per_second, rows=40):
    rng = np.random.default_rng(0)
    share = rng.uniform(size=rows)
    return np.round((1.7e9 + 3e7 * share) * per_second), share + rng.normal(size=rows)


@pytest.mark.parametrize(
    "prior",
    [lz.Ridge(1, standardize=False), lz.NIG(precision=1), lz.IndependentNormal(sd=1, a0=2, b0=1)],
    ids=repr,
)
@pytest.mark.parametrize("case", [(1990, 2025, 10), (0, 100, 20)], ids=str)
def test_raw_powers_that_rounding_would_decide_are_refused(prior, case):
    with pytest.raises(ValueError, match=BLURRED):
        lz.fit_arrays(*powers(*case), prior)


@pytest.mark.parametrize("case", [(1990, 2025, 7), (0, 100, 12), (0, 10, 15, 12)], ids=str)
def test_raw_powers_short_of_that_are_right(case):
    X, y = powers(*case)
    fit = lz.fit_arrays(X, y, lz.Ridge(1, standardize=False))
    assert_exact(fit, X, y, np.diag([0.0] + [1.0] * X.shape[1]))


def test_the_priors_spread_in_a_dummy_trap_does_not_leak_into_a_timestamp():
    stamps, y = timestamps(1e9)
    X = np.column_stack([stamps, np.eye(4)[np.arange(40) % 4]])
    fit = lz.fit_arrays(X, y, lz.NIG(precision=1e-6))
    assert_exact(fit, X, y, 1e-6 * np.eye(6))
    draws = fit.posterior.draw(4000, np.random.default_rng(0))
    # Five standard errors of an sd.
    assert draws["beta"][:, 0].std() == pytest.approx(fit.posterior.sd[1], rel=0.06, abs=0)


@pytest.mark.parametrize("per_second", [1e3, 1e9])
def test_a_full_precision_matrix_keeps_a_timestamp_apart(per_second):
    stamps, y = timestamps(per_second)
    X, precision = np.column_stack([stamps, np.cos(np.arange(40))]), np.eye(3) / 2 + 0.5
    assert_exact(lz.fit_arrays(X, y, lz.NIG(precision=precision)), X, y, precision)


def test_an_exact_total_is_fitted_under_a_vague_prior():
    start, y = timestamps(1)
    duration = np.random.default_rng(1).integers(3600, size=40)
    X = np.column_stack([start, start + duration, duration])
    assert_exact(lz.fit_arrays(X, y, lz.NIG(precision=1e-6)), X, y, 1e-6 * np.eye(4))


@pytest.mark.parametrize("prior", [lz.Ridge(), lz.NIG(precision=[0, 0, 0, 1])], ids=repr)
def test_a_cubic_trend_that_storage_nearly_hides_is_not_dropped(prior):
    with pytest.raises(ValueError, match=BLURRED):
        lz.fit_arrays(*powers(1.7e9, 1.7e9 + 86400, 3, rows=100), prior)


def test_a_gibbs_twin_does_not_drop_it_either():
    X, _ = powers(1.7e9, 1.7e9 + 86400, 3, rows=100)
    hours = (X[:, 0] - X[:, 0].mean()) / 3600
    cubic = hours**3 - np.polyval(np.polyfit(hours, hours**3, 2), hours)
    y = cubic + np.random.default_rng(1).normal(size=100)
    with pytest.raises(ValueError, match="lose it to rounding"):
        lz.fit_arrays(X, y, lz.Horseshoe())


def test_a_copy_in_other_units_is_fitted_as_a_copy():
    X, y = powers(0, 1, 1, rows=200)
    found, expected = (
        lz.fit_arrays(np.hstack([X, X + zero]), y, lz.Ridge()) for zero in (273.15, 0)
    )
    assert found.log_evidence == pytest.approx(expected.log_evidence, abs=1e-8)


@pytest.mark.parametrize(
    ("degree", "prior"),
    [
        (8, lz.NIG(precision=[0] * 3 + [1] * 6)),
        (5, lz.NIG(mean=1, precision=1)),
        (12, lz.Autoregressive(0.5, sd=1)),
        (12, lz.StudentT(4, sd=1, a0=2, b0=1)),
    ],
    ids=["flat columns", "prior mean", "over nodes", "over points"],
)
def test_other_priors_are_refused_too(degree, prior):
    with pytest.raises(ValueError, match=BLURRED):
        lz.fit_arrays(*powers(1990, 2025, degree), prior)


@pytest.mark.parametrize("case", [(1990, 2025, 6), (1990, 2025, 7), (0, 100, 16, 12)], ids=str)
def test_sweeps_that_lose_their_digits_are_refused(case):
    with pytest.raises(ValueError, match="lose the fit to rounding"):
        lz.fit_arrays(*powers(*case), lz.Laplace(1, standardize=False))


@pytest.mark.parametrize("penalty", [1.0, None])
def test_standardised_powers_are_fitted(penalty):
    X, y = powers(0, 100, 20)
    found, expected = (lz.fit_arrays(Z, y, lz.Ridge(penalty)) for Z in (X, X / X.std(axis=0)))
    assert found.log_evidence == pytest.approx(expected.log_evidence, abs=1e-8)


def test_huge_copies_are_refused_under_a_prior_that_is_far_wider():
    X, y = powers(0, 1, 2)
    with pytest.raises(ValueError, match=BLURRED):
        lz.fit_arrays(X[:, [0, 0, 1]] * [1e18, 1e18, 1], y, lz.NIG(precision=1))


@pytest.mark.parametrize("nu", [1, 4, None])
def test_rounding_is_not_called_an_exact_fit(nu):
    X, y = powers(1.7e9, 1.703e9, 1)
    with pytest.raises(ValueError, match=BLURRED):
        lz.fit_arrays(X[:, [0, 0]], y, lz.StudentT(nu, sd=1e7))


def test_a_saved_fit_opens_with_a_warning(tmp_path, monkeypatch):
    with monkeypatch.context() as unchecked:
        unchecked.setattr(
            "linzoo.analytic.numerics.posterior.blurring.rounding_rivals", lambda *_: False
        )
        unchecked.setattr("linzoo.analytic.numerics.posterior.blurring.JITTERS", 0)
        fit = lz.fit_arrays(*powers(1990, 2025, 10), lz.NIG(precision=1))
    fit.save(tmp_path / "fit.npz")
    with pytest.warns(lz.LinzooWarning, match=BLURRED):
        loaded = lz.load(tmp_path / "fit.npz")
    assert np.array_equal(loaded.posterior.mean, fit.posterior.mean)
