"""Data, draws and models with known faults. The calibration study and the tests share them."""

import inspect
import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import signal, stats

import linzoo as lz
from linzoo.analytic.numerics.summary import summarise

CHAINS, DRAWS = 4, 1000


def regression(n, d, rng, correlation=0.5):
    """Correlated columns in mixed units, with about half the slopes at zero."""
    X = np.sqrt(1 - correlation) * rng.normal(size=(n, d))
    X += np.sqrt(correlation) * rng.normal(size=(n, 1))
    y = 3 + X @ (np.arange(d) % 2 == 0) + rng.normal(size=n)
    return X * np.geomspace(0.5, 20, d) + np.arange(d), y


def weak(kind, X, y):
    """The prior of this kind that `linzoo check` would use."""
    return kind.suited_to(summarise(X, y), True)


def as_trace(coefficients, sigma, **others):
    named = {"intercept": coefficients[:, 0], "beta": coefficients[:, 1:], "sigma": sigma, **others}
    return {name: x.reshape(CHAINS, -1, *x.shape[1:]) for name, x in named.items()}


def independent(fit, rng):
    draws = fit.posterior.draw(CHAINS * DRAWS, rng)
    return as_trace(draws.coefficients, draws.sigma, **draws.hyperparameters)


def sticky(fit, rng, stay=0.6):
    """Correct draws from a chain that often stays where it is, as Metropolis does."""
    moves = rng.random((CHAINS, DRAWS)) > stay
    latest = np.maximum.accumulate(np.arange(DRAWS) * moves, axis=1)
    return {
        name: x[np.arange(CHAINS)[:, None], latest] for name, x in independent(fit, rng).items()
    }


def autoregressive(fit, rng, phi=0.7, shape=None):
    """Draws from a conjugate posterior, driven by Gaussian AR(1) chains."""
    posterior = fit.posterior
    noise = rng.normal(size=(CHAINS, DRAWS + 200, len(posterior.mean) + 1))
    z = signal.lfilter([np.sqrt(1 - phi**2)], [1, -phi], noise, axis=1)[:, 200:].reshape(
        CHAINS * DRAWS, -1
    )
    gamma = stats.gamma(shape or posterior.noise_shape).ppf(stats.norm.cdf(z[:, 0]))
    sigma = np.sqrt(posterior.noise_scale / gamma)
    root = np.linalg.cholesky(np.linalg.inv(posterior.precision))
    return as_trace(posterior.location + sigma[:, None] * z[:, 1:] @ root.T, sigma)


def stretched(fit, rng, factor=1.1):
    trace = independent(fit, rng)
    trace["beta"][..., 0] += (factor - 1) * (trace["beta"][..., 0] - fit.posterior.mean[1])
    return trace


def uncorrelated(fit, rng):
    return {name: rng.permuted(x, axis=1) for name, x in independent(fit, rng).items()}


def gaussian(fit, rng):
    draws = rng.multivariate_normal(fit.posterior.mean, fit.posterior.cov, CHAINS * DRAWS)
    return as_trace(draws, independent(fit, rng)["sigma"].ravel())


def one_more_degree(fit, rng):
    return autoregressive(fit, rng, phi=0.0, shape=fit.posterior.noise_shape + 0.5)


def shifted(fit, rng):
    """One slope moved, and the others with it, so that their correlations give nothing away."""
    trace, covariance = independent(fit, rng), fit.posterior.cov
    step = 0.12 * covariance[1] / fit.posterior.sd[1]
    return {**trace, "intercept": trace["intercept"] + step[0], "beta": trace["beta"] + step[1:]}


# Each fault, with the rows and columns of the reference fit that it is planted in.
FAULTY_DRAWS = {
    "A mean off by 0.12 sd": (shifted, 100, 10),
    "A spread 10% too wide": (stretched, 100, 10),
    "A spread 10% too narrow": (lambda fit, rng: stretched(fit, rng, 0.9), 100, 10),
    "Marginals right, correlation lost": (uncorrelated, 100, 10),
    "A Gaussian with the t's variance, 8 degrees of freedom": (gaussian, 12, 3),
    "One degree of freedom too many, n = 12": (one_more_degree, 12, 1),
}


@dataclass(frozen=True)
class Mistake:
    """One edit to a template's source, and words that the diagnosis should hold."""

    name: str
    prior: lz.Prior
    right: str
    wrong: str
    diagnosis: str

    def model(self, X, y, weights=None):
        return edited(self.prior, self.right, self.wrong)(
            X, y, weights=weights, **self.prior.hyperparameters
        )


def edited(prior, right, wrong):
    source = inspect.getsource(prior.template)
    if source.count(right) != 1:
        raise ValueError(f"{right!r} does not stand exactly once in the {prior.pair()} template.")
    namespace = {}
    exec(source.replace(right, wrong), namespace)
    return namespace["build"]


NIG = lz.NIG(mean=0.5, precision=4, a0=3, b0=2)
MISTAKES = [
    Mistake(
        "Variance for sd in the likelihood",
        NIG,
        "noise = sigma\n",
        "noise = variance\n",
        "sd is σ²",
    ),
    Mistake(
        "Precision for sd in the likelihood",
        NIG,
        "noise = sigma\n",
        "noise = 1 / variance\n",
        "sd is 1/σ²",
    ),
    Mistake(
        "Variance for sd in the prior",
        NIG,
        "sigma / np.sqrt(precision)",
        "variance / precision",
        "slopes",
    ),
    Mistake(
        "Prior not scaled by σ",
        NIG,
        "sigma / np.sqrt(precision)",
        "1 / np.sqrt(precision)",
        "slopes",
    ),
    Mistake(
        "Prior mean left at zero",
        NIG,
        '"coefficients", mean,',
        '"coefficients", 0 * mean,',
        "slopes",
    ),
    Mistake(
        "Inverse-gamma on σ, not σ²", NIG, "pt.sqrt(variance))", "variance)", "prior on σ differs"
    ),
    Mistake(
        "Rate for scale in the inverse-gamma",
        NIG,
        '"variance", a0, b0',
        '"variance", a0, 1 / b0',
        "prior on σ differs",
    ),
    Mistake(
        "Missing Jacobian: flat on σ², not log σ²",
        lz.Reference(),
        "-pt.log(variance)",
        "0 * variance",
        "multiple of log σ",
    ),
    Mistake(
        "Response broadcast against the mean",
        lz.Reference(),
        'pm.Normal("y", mu, noise, observed=y_data, shape=mu.shape, dims="row")',
        'pm.Potential("y", -pt.log(noise) - ((y[:, None] - mu) / noise) ** 2 / 2)',
        "broadcast",
    ),
    Mistake(
        "Intercept not carried back from centred columns",
        lz.Reference(),
        "level - pt.dot(center, beta)",
        "level",
        "likelihood differs",
    ),
    Mistake(
        "Standardisation forgotten", lz.Ridge(2.0), "standardize & (squares > 0)", "False", "slopes"
    ),
    Mistake("Penalty taken for 1/sd", lz.Ridge(2.0), "penalty**-0.5", "1 / penalty", "slopes"),
    Mistake(
        "Rate for scale in the Laplace",
        lz.Laplace(2.0),
        "else 1.0) / penalty",
        "else 1.0) * penalty",
        "slopes",
    ),
    Mistake(
        "Gamma prior on λ, not λ²",
        lz.Laplace(),
        "pt.sqrt(squared)",
        "squared",
        "prior on penalty differs",
    ),
    Mistake(
        "Half-normal for half-Cauchy local scales",
        lz.Horseshoe(),
        'HalfCauchy("local"',
        'HalfNormal("local"',
        "own scales",
    ),
]


def misfit(kind, rng, n=200):
    """Three columns and a response with one kind of misfit, or none."""
    X, noise = rng.normal(size=(n, 3)), rng.normal(size=n)
    mean = 1 + X @ [1.0, -0.5, 0.0]
    match kind:
        case "skew":
            noise = (rng.gamma(4, size=n) - 4) / 2
        case "heavy tails":
            noise = rng.standard_t(3, size=n)
        case "outliers":
            noise[rng.integers(n)] = 6
        case "changing spread":
            noise *= np.exp(0.35 * X[:, 0])
        case "curvature":
            mean += 0.35 * X[:, 1] ** 2
        case "dependence":
            noise = signal.lfilter([1], [1, -0.35], noise)
    return X, mean + noise


def scatter_over_error(fits):
    """Over fits that differ in their seed: the scatter of each slope's mean, and of the evidence,
    divided by the error that the fits report."""
    values = np.array([[*fit.posterior.mean[1:], fit.log_evidence] for fit in fits])
    errors = np.array([[*fit.posterior.mcse[1:], fit.log_evidence_error] for fit in fits])
    ratios = values.std(axis=0, ddof=1) / np.sqrt(np.mean(errors**2, axis=0))
    return ratios[:-1], ratios[-1]


def smc_evidences(idata):
    """Each chain's estimate, which is the last finite entry of its record."""
    records = [
        np.hstack(list(np.ravel(chain))).astype(float)
        for chain in idata.sample_stats["log_marginal_likelihood"]
        .to_numpy()
        .reshape(idata.posterior.sizes["chain"], -1)
    ]
    return np.array([record[np.isfinite(record)][-1] for record in records])


def digits(values, certified):
    """Correct digits in the worst value, up to the 15 that NIST certifies."""
    certified = np.array(certified, dtype=float)
    return -np.log10(max(np.max(np.abs(values / certified - 1)), 1e-15))


def nist_problems(folder):
    for name, certified in json.loads((folder / "nist/certified.json").read_text()).items():
        table = pd.read_csv(folder / f"nist/{name}.csv")
        X = table.drop(columns="y").to_numpy(float)
        powers = np.arange(1, certified["degree"] + 1) if certified["degree"] else 1
        yield name, X**powers, table["y"], certified
