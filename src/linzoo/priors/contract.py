"""What every prior can do: find its template and its twin, and describe itself."""

import re
from dataclasses import dataclass, fields
from functools import cache
from importlib import import_module
from operator import attrgetter
from types import ModuleType
from typing import Any, ClassVar, Self

import numpy as np

from linzoo import validation
from linzoo.analytic.numerics.parallel import serial_blas_for
from linzoo.analytic.numerics.posterior.mixture import Posterior
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.summary import Summary


@cache
def _snake_case(name: str) -> str:
    return re.sub(r"(?<=.)(?=[A-Z][a-z])", "_", name).lower()


def _field_names(prior: "Prior") -> list[str]:
    """A prior's own fields first, then the keyword-only ones that many share."""
    return [each.name for each in sorted(fields(prior), key=attrgetter("kw_only"))]


@dataclass(frozen=True, eq=False, repr=False)
class Prior:
    """A prior's fields are the keyword arguments of both its template and its twin."""

    # Whether the twin is a Gibbs sampler.
    simulated: ClassVar[bool] = False

    def __post_init__(self) -> None:
        """Refuse an invalid hyperparameter."""

    @classmethod
    def pair(cls) -> str:
        """The file name of the template and of the twin."""
        return _snake_case(cls.__name__)

    @classmethod
    def suited_to(cls, summary: Summary, intercept: bool) -> Self:
        """A weak prior of this kind for the given data, for demonstrations."""
        return cls()

    @property
    def hyperparameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _field_names(self)}

    @property
    def scaling(self) -> str:
        """What the prior applies to, in words."""
        return "on the columns as given"

    @property
    def template(self) -> ModuleType:
        return import_module(f"linzoo.models.{self.pair()}")

    @property
    def twin(self) -> ModuleType:
        return import_module(f"linzoo.analytic.{self.pair()}")

    def posterior(self, summary: Summary, intercept: bool, simulation: Simulation) -> Posterior:
        settings = {"simulation": simulation} if self.simulated else {}
        with serial_blas_for(*summary.factor.shape):
            result: Posterior = self.twin.posterior(
                summary, intercept=intercept, **self.hyperparameters, **settings
            )
        return result

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.arguments() == other.arguments()

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        defaults = {each.name: each.default for each in fields(self)}
        shown = [
            f"{name}={validation.show(value)}"
            for name, value in self.hyperparameters.items()
            if np.ndim(value) or value != defaults[name]
        ]
        return f"{type(self).__name__}({', '.join(shown)})"

    def arguments(self) -> dict[str, Any]:
        """The hyperparameters as plain numbers, lists and dicts."""
        return {name: validation.plain(value) for name, value in self.hyperparameters.items()}

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _numbers(self, kind: validation.Kind, *names: str) -> None:
        for name in names:
            self._set(name, validation.number(name, getattr(self, name), kind))
