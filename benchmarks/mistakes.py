"""Templates with one planted slip. The calibration study and the tests share them."""

from dataclasses import dataclass

import linzoo as lz
from linzoo.cli.template import standalone


@dataclass(frozen=True)
class Mistake:
    """One edit to a printed template, and words that the diagnosis should hold."""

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
    source = standalone(prior.name)
    if source.count(right) != 1:
        raise ValueError(f"{right!r} does not stand exactly once in the {prior.name} template.")
    namespace = {}
    exec(source.replace(right, wrong), namespace)
    return namespace["build"]


NIG = lz.NIG(mean=0.5, precision=4, a0=3, b0=2)
MISTAKES = [
    Mistake(
        "Variance for sd in the likelihood",
        NIG,
        "sigma / data.root_weights",
        "sigma**2 / data.root_weights",
        "sd is σ²",
    ),
    Mistake(
        "Precision for sd in the likelihood",
        NIG,
        "sigma / data.root_weights",
        "sigma**-2 / data.root_weights",
        "sd is 1/σ²",
    ),
    Mistake(
        "Variance for sd in the prior",
        NIG,
        "sigma / np.sqrt(precision)",
        "sigma**2 / precision",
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
        '"coefficients", mean, sd',
        '"coefficients", 0 * mean, sd',
        "slopes",
    ),
    Mistake(
        "Inverse-gamma on σ, not σ²", NIG, "pt.sqrt(variance))", "variance)", "prior on σ differs"
    ),
    Mistake(
        "Rate for scale in the inverse-gamma",
        NIG,
        "a0, b0 / guess",
        "a0, 1 / b0 / guess",
        "prior on σ differs",
    ),
    Mistake(
        "Missing Jacobian: flat on σ², not log σ²",
        lz.Reference(),
        "-(a0 + 1) * pt.log(variance)",
        "-a0 * pt.log(variance)",
        "multiple of log σ",
    ),
    Mistake(
        "Response broadcast against the mean",
        lz.Reference(),
        'pm.Normal("y", mu, sigma / data.root_weights, observed=data.y, '
        'shape=mu.shape, dims="row")',
        'pm.Potential("y", -pt.log(sigma) - ((y[:, None] - mu) / sigma) ** 2 / 2)',
        "broadcast",
    ),
    Mistake(
        "Intercept not carried back from centred columns",
        lz.Reference(),
        "level - pt.dot(data.center, beta)",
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
        'HalfCauchy("slope_scale"',
        'HalfNormal("slope_scale"',
        "own scales",
    ),
]
