"""The priors. Each names a pair: a template in `models` and its twin in `analytic`."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from linzoo import validation
from linzoo.analytic.numerics.problem.precision import split_precision
from linzoo.analytic.numerics.summary import Summary
from linzoo.priors.contract import Prior
from linzoo.priors.rough_sizes import one_digit, rough_sizes


@dataclass(frozen=True, eq=False, repr=False)
class Reference(Prior):
    """Flat on every coefficient, with p(σ²) = 1/σ². Its intervals are those of least squares."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _WithNoise(Prior):
    a0: float = 0.0
    b0: float = 0.0

    def __post_init__(self) -> None:
        self._numbers("finite", "a0")
        self._numbers("zero or more", "b0")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _OnSlopes(_WithNoise):
    intercept_mean: float = 0.0
    intercept_precision: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._numbers("finite", "intercept_mean")
        self._numbers("zero or more", "intercept_precision")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Shrinkage(_OnSlopes):
    standardize: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("standardize", validation.flag("standardize", self.standardize))

    @property
    def scaling(self) -> str:
        return "on standardised columns" if self.standardize else super().scaling


@dataclass(frozen=True, eq=False, repr=False)
class NIG(Prior):
    """Coefficients ~ N(mean, σ² precision⁻¹), intercept first, and σ² ~ InvGamma(a0, b0).

    `precision` is a number, a vector or a matrix, and zero is flat. It has no default, because
    any would depend on the units.
    """

    mean: ArrayLike = 0.0
    precision: ArrayLike | None = None
    a0: float = 0.0
    b0: float = 0.0

    def __post_init__(self) -> None:
        self._numbers("finite", "a0")
        self._numbers("zero or more", "b0")
        self._set("mean", validation.numbers("mean", self.mean, "finite"))
        precision = validation.numbers("precision", self.precision, "finite", matrix=True)
        if np.ndim(precision) == 2:
            split_precision(np.asarray(precision))
        elif np.any(precision < 0):
            raise ValueError("precision must be positive semi-definite, so none of it negative.")
        self._set("precision", precision)

    @classmethod
    def suited_to(cls, summary: Summary, intercept: bool) -> Self:
        sizes, noise = rough_sizes(summary, intercept)
        precision = [one_digit((noise / size) ** 2 / 100) for size in sizes]
        return cls(precision=precision, a0=2.0, b0=one_digit(noise**2 / 2))


@dataclass(frozen=True, eq=False, repr=False)
class Ridge(_Shrinkage):
    """Slopes ~ N(0, σ²/λ).

    `penalty` is λ, or "evidence" for the λ that maximises the evidence, or None to integrate
    over λ^(−1/2) ~ HalfCauchy(scale).
    """

    penalty: float | Literal["evidence"] | None = None
    scale: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._numbers("positive", "scale")
        self._set("penalty", validation.number_or("penalty", self.penalty, "evidence", None))


@dataclass(frozen=True, eq=False, repr=False)
class Laplace(_Shrinkage):
    """Slopes ~ Laplace(0, σ/λ): the Bayesian lasso.

    `penalty` is λ, or "evidence" for the λ that maximises the evidence, or None to learn it
    under λ² ~ Gamma(shape, rate). With `scale_by_noise=False`, slopes ~ Laplace(0, 1/λ).
    """

    simulated = True
    penalty: float | Literal["evidence"] | None = None
    shape: float = 1.0
    rate: float = 0.01
    scale_by_noise: bool = field(default=True, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._numbers("positive", "shape", "rate")
        self._set("penalty", validation.number_or("penalty", self.penalty, "evidence", None))
        self._set("scale_by_noise", validation.flag("scale_by_noise", self.scale_by_noise))
        if not (self.scale_by_noise or isinstance(self.penalty, float)):
            raise ValueError("scale_by_noise=False needs penalty to be a number.")


@dataclass(frozen=True, eq=False, repr=False)
class HierarchicalScale(_Shrinkage):
    """Slope j ~ N(0, σ² s_j²), with s_j² ~ InvGamma(df/2, df τ²/2) and τ ~ HalfCauchy(scale)."""

    simulated = True
    df: float = 3.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._numbers("positive", "df", "scale")


@dataclass(frozen=True, eq=False, repr=False)
class Horseshoe(_Shrinkage):
    """Slope j ~ N(0, σ² τ² l_j²), with l_j ~ HalfCauchy(1) and τ ~ HalfCauchy(scale)."""

    simulated = True
    scale: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._numbers("positive", "scale")


@dataclass(frozen=True, eq=False, repr=False)
class IndependentNormal(_WithNoise):
    """Coefficients ~ N(mean, sd²), intercept first, whatever σ is. An infinite sd is flat.

    `sigma` is a known number, or a frozen scipy.stats halfnorm, halfcauchy, expon, gamma,
    invgamma or lognorm. With None, σ² ~ InvGamma(a0, b0).
    """

    mean: ArrayLike = 0.0
    sd: ArrayLike | None = None
    sigma: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("mean", validation.numbers("mean", self.mean, "finite"))
        self._set("sd", validation.numbers("sd", self.sd, "positive or inf"))
        self._set("sigma", validation.sigma(self.sigma))
        if self.sigma is not None and (self.a0 or self.b0):
            raise ValueError("Give either sigma, or a0 and b0: each sets the prior on the noise.")

    @classmethod
    def suited_to(cls, summary: Summary, intercept: bool) -> Self:
        from scipy.stats import halfnorm

        sizes, noise = rough_sizes(summary, intercept)
        sd = [one_digit(2.5 * size) for size in sizes]
        return cls(sd=sd, sigma=halfnorm(scale=one_digit(noise)))


@dataclass(frozen=True, eq=False, repr=False)
class GPrior(_OnSlopes):
    """Slopes ~ N(0, g σ² (XᵀX)⁻¹), with X centred: the prior for comparing sets of columns.

    `g` is a number, "n" for the number of rows, "jzs" for g ~ InvGamma(1/2, n/2), or "hyper-g"
    for p(g) = ½(1 + g)^(−3/2).
    """

    g: float | Literal["n", "jzs", "hyper-g"] = "jzs"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("g", validation.number_or("g", self.g, "n", "jzs", "hyper-g"))

    @property
    def scaling(self) -> str:
        return "in the shape of the data"


ZOO: tuple[type[Prior], ...] = (
    Reference,
    NIG,
    Ridge,
    Laplace,
    HierarchicalScale,
    Horseshoe,
    IndependentNormal,
    GPrior,
)


def prior_named(name: str) -> type[Prior]:
    """The class for "g_prior", "GPrior" or any spelling between."""
    for prior in ZOO:
        if re.sub(r"[-_]", "", name.lower()) == prior.__name__.lower():
            return prior
    raise ValueError(f"No prior is named {name!r}. Choose from {', '.join(p.pair() for p in ZOO)}.")


def checked_prior(prior: Any) -> Prior:
    """The prior to use for a `prior=` argument."""
    if prior is None:
        return Reference()
    if not isinstance(prior, Prior):
        raise ValueError(
            f"prior must be a prior such as Ridge(), with its brackets; got {prior!r}."
        )
    return prior
