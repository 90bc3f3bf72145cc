"""What the zoo's priors have in common: where their two sides live, and their shared keywords."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from importlib import import_module
from types import ModuleType
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from linzoo import validation
from linzoo.analytic.numerics import Array, Improper, Membership, Posterior, Simulation, Summary
from linzoo.priors.by_name import ByName, Coefficients, numbers_or_named
from linzoo.priors.contract import Prior
from linzoo.priors.rough_sizes import weak_normal_prior


@dataclass(frozen=True, eq=False, repr=False)
class InZoo(Prior):
    """A pair whose sides are `models/NAME.py` and `analytic/NAME.py`, and take its fields.

    Each is imported on first use, so that exact fitting never waits for PyMC.
    """

    name: ClassVar[str]
    # Whether the twin may draw random numbers, and so takes the `simulation` settings.
    simulates: ClassVar[bool] = False

    @property
    def template(self) -> ModuleType:
        return import_module(f"linzoo.models.{self.name}")

    @property
    def twin(self) -> ModuleType:
        return import_module(f"linzoo.analytic.{self.name}")

    @property
    def keywords(self) -> dict[str, Any]:
        """What both sides take. Fields that a user's subclass adds are not theirs."""
        listed = next(kind for kind in type(self).__mro__ if _is_listed(kind))
        return {each.name: getattr(self, each.name) for each in fields(listed)}

    @classmethod
    def saved_name(cls) -> str:
        return cls.name if _is_listed(cls) else super().saved_name()

    def build(
        self,
        X: Array,
        y: Array,
        *,
        intercept: bool,
        weights: Array | None,
        counts: Array | None,
        coords: Mapping[str, Sequence[str]],
        groups: Sequence[Membership] = (),
        **beside: Array,
    ) -> Any:
        """The rows' `spread` columns take the place of a field of that name, which is text."""
        rows: dict[str, Any] = {"intercept": intercept, "weights": weights, "counts": counts}
        if groups:
            rows["groups"] = [as_plain_data(each) for each in groups]
        return self.template.build(X, y, coords=coords, **(self.keywords | rows | beside))

    def solve(self, summary: Summary, *, intercept: bool, simulation: Simulation) -> Posterior:
        keywords = self.keywords
        if self.simulates:
            keywords["simulation"] = simulation
        posterior: Posterior = self.twin.posterior(summary, intercept=intercept, **keywords)
        return posterior

    def _cure(self, improper: Improper, for_coefficients: str) -> str:
        steps = []
        if improper.intercept or improper.slopes:
            steps.append(for_coefficients)
        if improper.noise:
            steps.append("set a0 and b0 above zero")
        return f"To make it proper, {', and '.join(steps)}."


def as_plain_data(members: Membership) -> dict[str, Any]:
    """A template can import nothing of the twins', so it takes each factor as a dict."""
    rows = {"levels": members.levels.tolist(), "codes": members.codes, "Z": members.values}
    return asdict(members.grouping) | rows


def _is_listed(kind: type) -> bool:
    return kind.__module__ == "linzoo.priors.zoo"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class WithNoisePrior(InZoo):
    """σ² ~ InvGamma(a0, b0)."""

    a0: float = 0.0
    b0: float = 0.0

    def __post_init__(self) -> None:
        self._numbers("finite", "a0")
        self._numbers("zero or more", "b0")

    def shared_with_ridge(self) -> dict[str, Any]:
        return {"a0": self.a0, "b0": self.b0}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NormalCoefficients(WithNoisePrior):
    """Coefficients ~ N(mean, sd²) whatever σ is, as `IndependentNormal` describes."""

    mean: ArrayLike | ByName = 0.0
    sd: ArrayLike | ByName | None = np.inf
    sigma: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("mean", numbers_or_named("mean", self.mean, "finite"))
        if not self.scaled_to_data:
            self._set("sd", numbers_or_named("sd", self.sd, "positive or inf"))
        self._set("sigma", validation.sigma(self.sigma))
        if self.sigma is not None and (self.a0 or self.b0):
            raise ValueError("Give either sigma, or a0 and b0: each sets the prior on the noise.")

    @property
    def scaled_to_data(self) -> bool:
        return isinstance(self.sd, str) and self.sd == "auto"

    def for_data(self, coefficients: Coefficients, summary: Summary) -> Self:
        coefficients.require_width(self.mean, "sd", self.sd)
        mean = coefficients.spread("mean", self.mean, 0.0)
        if not self.scaled_to_data:
            return replace(self, mean=mean, sd=coefficients.spread("sd", self.sd, np.inf))
        weak = weak_normal_prior(summary, len(coefficients.names) > summary.columns)
        noise_is_given = self.sigma is not None or self.a0 or self.b0
        return replace(
            self, mean=mean, sd=weak["sd"], sigma=self.sigma if noise_is_given else weak["sigma"]
        )

    def chosen(self, fixed: Self, names: Sequence[str]) -> dict[str, Any]:
        if not self.scaled_to_data:
            return {}
        sds = zip(names, np.asarray(fixed.sd).tolist(), strict=True)
        noise = {"sigma": fixed.sigma} if self.sigma is None and fixed.sigma is not None else {}
        return noise | {f"sd of {name}": sd for name, sd in sds}

    def how_to_make_proper(self, improper: Improper) -> str:
        return self._cure(improper, "give every coefficient a finite sd")


@dataclass(frozen=True, eq=False, repr=False)
class WithNodes(NormalCoefficients):
    """The errors have parameters of their own, over which the twin places nodes."""

    simulates = True


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OnSlopes(WithNoisePrior):
    """The mean response at the column means is N(intercept_mean, σ²/intercept_precision)."""

    centres_columns = True
    intercept_mean: float = 0.0
    intercept_precision: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._numbers("finite", "intercept_mean")
        self._numbers("zero or more", "intercept_precision")

    def how_to_make_proper(self, improper: Improper) -> str:
        return self._cure(improper, "set intercept_mean and an intercept_precision above zero")

    def shared_with_ridge(self) -> dict[str, Any]:
        return super().shared_with_ridge() | {
            "intercept_mean": self.intercept_mean,
            "intercept_precision": self.intercept_precision,
        }


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Shrinkage(OnSlopes):
    """With `standardize`, the prior applies to the slopes of centred columns of unit sd."""

    standardize: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("standardize", validation.flag("standardize", self.standardize))

    @property
    def scaling(self) -> str:
        return "on standardised columns" if self.standardize else super().scaling

    def shared_with_ridge(self) -> dict[str, Any]:
        return super().shared_with_ridge() | {"standardize": self.standardize}


@dataclass(frozen=True, eq=False, repr=False)
class WithLocalScales(Shrinkage):
    """Each slope has a scale of its own, so the twin simulates."""

    simulates = True

    def sampling_free(self, summary: Summary, *, intercept: bool) -> Any:
        return self.twin.posterior(
            summary, intercept=intercept, sampling_free=True, **self.keywords
        )
