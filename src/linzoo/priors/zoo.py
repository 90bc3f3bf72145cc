"""The priors. Each names a pair: a template in `models` and its twin in `analytic`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from linzoo import validation
from linzoo.analytic.numerics import (
    Array,
    Improper,
    Posterior,
    Summary,
    split_precision,
)
from linzoo.priors.by_name import ByName, Coefficients, numbers_or_named
from linzoo.priors.contract import Prior, require_plain_fields
from linzoo.priors.families import (
    InZoo,
    NormalCoefficients,
    OnSlopes,
    Shrinkage,
    WithLocalScales,
    WithNodes,
)
from linzoo.priors.rough_sizes import one_digit, rough_sizes, weak_normal_prior


@dataclass(frozen=True, eq=False, repr=False)
class Reference(InZoo):
    """Flat on every coefficient, with p(σ²) = 1/σ². Its intervals are those of least squares."""

    name = "reference"


@dataclass(frozen=True, eq=False, repr=False)
class NIG(InZoo):
    """Coefficients ~ N(mean, σ² precision⁻¹), intercept first, and σ² ~ InvGamma(a0, b0).

    `precision` is a number, a vector or a matrix, and zero is flat. It has no default, because
    any would depend on the units. Either may be given by name, and what is not named is flat.
    """

    name = "nig"
    mean: ArrayLike | ByName = 0.0
    precision: ArrayLike | ByName | None = None
    a0: float = 0.0
    b0: float = 0.0

    def __post_init__(self) -> None:
        self._numbers("finite", "a0")
        self._numbers("zero or more", "b0")
        self._set("mean", numbers_or_named("mean", self.mean, "finite"))
        precision = numbers_or_named("precision", self.precision, "finite", matrix=True)
        in_order = precision
        if isinstance(precision, dict):
            in_order = Coefficients(list(precision)).spread("precision", precision, 0.0)
        if np.ndim(in_order) == 2:
            split_precision(in_order)
        elif np.any(in_order < 0):
            raise ValueError("precision must be positive semi-definite, so none of it negative.")
        self._set("precision", precision)

    def for_data(self, coefficients: Coefficients, summary: Summary) -> Self:
        coefficients.require_width(self.mean, "precision", self.precision)
        mean = coefficients.spread("mean", self.mean, 0.0)
        precision = coefficients.spread("precision", self.precision, 0.0)
        return replace(self, mean=mean, precision=precision)

    def how_to_make_proper(self, improper: Improper) -> str:
        return self._cure(improper, "give every coefficient a precision above zero")

    def shared_with_ridge(self) -> dict[str, Any]:
        return {"a0": self.a0, "b0": self.b0}

    @classmethod
    def suited_to(cls, summary: Summary, intercept: bool) -> Self:
        sizes, noise = rough_sizes(summary, intercept)
        precision = [one_digit((noise / size) ** 2 / 100) for size in sizes]
        return cls(precision=precision, a0=2.0, b0=one_digit(noise**2 / 2))


@dataclass(frozen=True, eq=False, repr=False)
class Ridge(Shrinkage):
    """Slopes ~ N(0, σ²/λ).

    `penalty` is λ, or "evidence" for the λ that maximises the evidence, or None to integrate
    over λ^(−1/2) ~ HalfCauchy(scale).
    """

    name = "ridge"
    penalty: float | Literal["evidence"] | None = None
    scale: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._numbers("positive", "scale")
        self._set("penalty", validation.number_or("penalty", self.penalty, "evidence", None))


@dataclass(frozen=True, eq=False, repr=False)
class Laplace(WithLocalScales):
    """Slopes ~ Laplace(0, σ/λ): the Bayesian lasso.

    `penalty` is λ, or "evidence" for the λ that maximises the evidence, or None to learn it
    under λ² ~ Gamma(shape, rate). With `scale_by_noise=False`, slopes ~ Laplace(0, 1/λ).
    """

    name = "laplace"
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

    def along_penalty(self, posterior: Posterior, penalties: Array | None) -> Mapping[float, Self]:
        if penalties is None:
            middle = self.penalty or posterior.hyperparameters["penalty"].median()
            penalties = float(middle) * np.geomspace(1 / 20, 20, 13)
        return {each: replace(self, penalty=each) for each in penalties.tolist()}


@dataclass(frozen=True, eq=False, repr=False)
class HierarchicalScale(WithLocalScales):
    """Slope j ~ N(0, σ² s_j²), with s_j² ~ InvGamma(df/2, df τ²/2) and τ ~ HalfCauchy(scale)."""

    name = "hierarchical_scale"
    df: float = 3.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._numbers("positive", "df", "scale")


@dataclass(frozen=True, eq=False, repr=False)
class Horseshoe(WithLocalScales):
    """Slope j ~ N(0, σ² τ² l_j²), with l_j ~ HalfCauchy(1) and τ ~ HalfCauchy(scale)."""

    name = "horseshoe"
    scale: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._numbers("positive", "scale")


@dataclass(frozen=True, eq=False, repr=False)
class IndependentNormal(NormalCoefficients):
    """Coefficients ~ N(mean, sd²), intercept first, whatever σ is. An infinite sd is flat.

    `mean` and `sd` may be given by name, and what is not named is flat. `sd="auto"` scales a weak
    prior to the data: for the coefficients, and for σ unless that has a prior already.
    `sigma` is a known number, or a frozen scipy.stats halfnorm, halfcauchy, expon, gamma,
    invgamma or lognorm. With None, σ² ~ InvGamma(a0, b0).
    """

    name = "independent_normal"
    mean: ArrayLike | ByName = 0.0
    sd: ArrayLike | ByName | None = None
    sigma: Any = None

    @classmethod
    def suited_to(cls, summary: Summary, intercept: bool) -> Self:
        return cls(**weak_normal_prior(summary, intercept))


@dataclass(frozen=True, eq=False, repr=False)
class GPrior(OnSlopes):
    """Slopes ~ N(0, g σ² (XᵀX)⁻¹), with X centred: the prior for comparing sets of columns.

    `g` is a number, "n" for the number of rows, "jzs" for g ~ InvGamma(1/2, n/2), or "hyper-g"
    for p(g) = ½(1 + g)^(−3/2).
    """

    name = "g_prior"
    g: float | Literal["n", "jzs", "hyper-g"] = "jzs"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("g", validation.number_or("g", self.g, "n", "jzs", "hyper-g"))

    @property
    def scaling(self) -> str:
        return "in the shape of the data"


@dataclass(frozen=True, eq=False, repr=False)
class Multilevel(WithNodes):
    """Each group term's effects are N(0, σ² T R T) in every level, on standardised columns.

    T = diag(τ), with τ_j ~ HalfCauchy(scale), and R ~ LKJ(eta). The other keywords are those of
    `IndependentNormal`, and by default the coefficients are flat.
    """

    name = "multilevel"
    takes_groups = True
    scale: float = 1.0
    eta: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._numbers("positive", "scale", "eta")

    @property
    def scaling(self) -> str:
        return "with its group terms on standardised columns"


@dataclass(frozen=True, eq=False, repr=False)
class Heteroskedastic(WithNodes):
    """Row i's noise has the sd σ exp(z_iᵀγ)/√w_i, with z standardised and γ_j ~ N(0, scale²).

    `spread` is the terms of z, such as "x + g". With None, they are the columns of the mean. The
    other keywords are those of `IndependentNormal`, and by default the coefficients are flat.
    """

    name = "heteroskedastic"
    needs_rows = True
    spread: str | None = None
    scale: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._numbers("positive", "scale")
        if not isinstance(self.spread, str | None):
            raise ValueError(f'spread must be terms such as "x + g", or None; got {self.spread!r}.')

    @property
    def spread_terms(self) -> str | None:
        return self.spread

    @property
    def scaling(self) -> str:
        return "with its spread on standardised columns"


@dataclass(frozen=True, eq=False, repr=False)
class StudentT(WithNodes):
    """The noise is σ times a t variate with `nu` degrees of freedom, so outliers count for little.

    With None, ν − 2 ~ Gamma(2, rate 0.1). The other keywords are those of `IndependentNormal`, and
    by default the coefficients are flat.
    """

    name = "student_t"
    needs_rows = True
    nu: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nu is not None:
            self._numbers("positive", "nu")


@dataclass(frozen=True, eq=False, repr=False)
class Autoregressive(WithNodes):
    """The errors are a stationary AR(1) in row order, and σ is the sd of its innovations.

    With `rho=None`, (1 + ρ)/2 ~ Beta(2, 2). The other keywords are those of `IndependentNormal`,
    and by default the coefficients are flat.
    """

    name = "autoregressive"
    needs_rows = True
    in_time_order = True
    rho: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rho is not None:
            self._numbers("finite", "rho")
            if abs(self.rho) >= 1:
                raise ValueError(
                    f"rho must lie between −1 and 1, or be None to learn it; got {self.rho!r}. "
                    "For a random walk, fit the differences of the rows."
                )


ZOO: tuple[type[InZoo], ...] = (
    Reference,
    NIG,
    Ridge,
    Laplace,
    HierarchicalScale,
    Horseshoe,
    IndependentNormal,
    GPrior,
    Multilevel,
    StudentT,
    Heteroskedastic,
    Autoregressive,
)


def prior_named(name: str) -> type[InZoo]:
    """The class for "g_prior", "GPrior" or any spelling between."""
    for prior in ZOO:
        if re.sub(r"[-_]", "", name.lower()) == prior.__name__.lower():
            return prior
    raise ValueError(f"No prior is named {name!r}. Choose from {', '.join(p.name for p in ZOO)}.")


def checked_prior(prior: Any, grouped: bool = False) -> Prior:
    """The prior to use for a `prior=` argument, on a formula that is `grouped` or is not."""
    if prior is None:
        return Multilevel() if grouped else Reference()
    if not isinstance(prior, Prior):
        raise ValueError(
            f"prior must be a prior such as Ridge(), with its brackets; got {prior!r}."
        )
    require_plain_fields(type(prior))
    prior.require_groups(grouped)
    return prior
