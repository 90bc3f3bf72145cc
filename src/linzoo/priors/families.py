"""What the zoo's priors have in common: where their two sides live, and their shared keywords."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from importlib import import_module
from types import ModuleType
from typing import Any, ClassVar

from linzoo import validation
from linzoo.analytic.numerics import Array, Improper, Posterior, Simulation, Summary
from linzoo.priors.contract import Prior


@dataclass(frozen=True, eq=False, repr=False)
class InZoo(Prior):
    """A pair whose sides are `models/NAME.py` and `analytic/NAME.py`, and take its fields.

    Each is imported on first use, so that exact fitting never waits for PyMC.
    """

    name: ClassVar[str]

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
    ) -> Any:
        rows = {"intercept": intercept, "weights": weights, "counts": counts, "coords": coords}
        return self.template.build(X, y, **rows, **self.keywords)

    def solve(self, summary: Summary, *, intercept: bool, simulation: Simulation) -> Posterior:
        posterior: Posterior = self.twin.posterior(summary, intercept=intercept, **self.keywords)
        return posterior

    def _cure(self, improper: Improper, for_coefficients: str) -> str:
        steps = []
        if improper.intercept or improper.slopes:
            steps.append(for_coefficients)
        if improper.noise:
            steps.append("set a0 and b0 above zero")
        return f"To make it proper, {', and '.join(steps)}."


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

    def solve(self, summary: Summary, *, intercept: bool, simulation: Simulation) -> Posterior:
        posterior: Posterior = self.twin.posterior(
            summary, intercept=intercept, simulation=simulation, **self.keywords
        )
        return posterior

    def sampling_free(self, summary: Summary, *, intercept: bool) -> Any:
        return self.twin.posterior(
            summary, intercept=intercept, sampling_free=True, **self.keywords
        )
