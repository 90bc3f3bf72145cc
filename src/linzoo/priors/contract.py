"""The contract that every pair keeps. The rest of linzoo knows a model through this alone.

A pair is a subclass of `Prior`: a frozen dataclass whose fields are its hyperparameters.

It must give:
    `build`, the template: a PyMC model of the rows.
    `solve`, the twin: a `Posterior`, from the rows' summary. The two share no code.

The posterior then describes the model to tables, draws, plots, storage and the cross-check:
    `parameters` lists each variable with its role, dims and support. The template exposes each
        under the same name, in the data's units, unless it integrates a latent one out.
    `draw` and `log_joint` give and take draws by those names.
    `noise` is the distribution of a response around its mean.
    `tolerance` is the share of an sd to which Monte Carlo error was held; zero if there is none.
    `state()` is what a saved fit holds beside the summary. `solve` is handed it back as
        `simulation.saved`, and then simulates nothing.
    `solve_again` applies the same prior to other rows, for leave-one-out.

A twin that must read the rows one by one sets `needs_rows`, and may ask for their `spread_terms`
or say that they are `in_time_order`. Its noise and predictions get new rows as `Covariates`.
If its state is enough to take in more rows, `state_after` lets a loaded fit be updated.

Every other method of `Prior` has a default, which a pair overrides if it knows better.
"""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache
from operator import attrgetter
from typing import Any, ClassVar, Self

import numpy as np

from linzoo import validation
from linzoo.analytic.numerics import Array, Improper, Posterior, Simulation, Summary
from linzoo.data import Needs
from linzoo.priors.by_name import Coefficients


@dataclass(frozen=True, eq=False, repr=False)
class Prior(ABC):
    """A model, as a pair of a template and a twin."""

    # Whether the prior is on the mean response at the column means, and not on the intercept.
    centres_columns: ClassVar[bool] = False
    # Whether it needs group terms. `build` then takes `groups`, and `solve` finds `summary.groups`.
    takes_groups: ClassVar[bool] = False
    # Whether `solve` reads `summary.rows`. A loaded fit has none, and `simulation.saved` instead.
    needs_rows: ClassVar[bool] = False
    # Whether the rows are a series. They then have `times`, and neither weights nor counts.
    in_time_order: ClassVar[bool] = False

    def __post_init__(self) -> None:  # noqa: B027
        """Refuse an invalid hyperparameter."""

    @abstractmethod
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
        """The template. Row i has precision weights[i] and occurs counts[i] times.

        It is also given `groups`, `spread` or `times`, if the rows have them.
        """

    @abstractmethod
    def solve(self, summary: Summary, *, intercept: bool, simulation: Simulation) -> Posterior:
        """The twin."""

    @property
    def spread_terms(self) -> str | None:
        """Terms such as "x + g", whose columns are to be the rows' `spread`."""
        return None

    @property
    def needs(self) -> Needs | None:
        """What the reader is to provide, beyond the summary."""
        if self.needs_rows or self.in_time_order or self.spread_terms is not None:
            return Needs(type(self).__name__, self.spread_terms, self.in_time_order)
        return None

    def for_data(self, coefficients: Coefficients, summary: Summary) -> Self:
        """The prior to build and solve, with whatever depends on the data written as numbers."""
        return self

    def require_groups(self, grouped: bool) -> None:
        """Refuse a formula with group terms that this prior ignores, or without those it needs."""
        if grouped and not self.takes_groups:
            raise ValueError(
                f"{type(self).__name__} has no group effects, and the formula has a term with |. "
                "Use Multilevel(), which takes mean=, sd= and sigma= for the other parameters."
            )
        if self.takes_groups and not grouped:
            raise ValueError(
                f"{type(self).__name__} needs a formula with a group term, such as y ~ x + (1|g)."
            )

    def chosen(self, fixed: Self, names: Sequence[str]) -> dict[str, Any]:
        """The numbers that `for_data` chose by itself in making `fixed`, to be printed."""
        return {}

    @classmethod
    def suited_to(cls, summary: Summary, intercept: bool) -> Self:
        """A weak prior of this kind for the given data, for demonstrations."""
        return cls()

    @classmethod
    def saved_name(cls) -> str:
        """How a saved fit refers to this class."""
        return f"{cls.__module__}.{cls.__qualname__}"

    @property
    def scaling(self) -> str:
        """What the prior applies to, in words."""
        return "on the columns as given"

    def how_to_make_proper(self, improper: Improper) -> str:
        return 'Use a proper prior, such as IndependentNormal(sd="auto").'

    def sampling_free(self, summary: Summary, *, intercept: bool) -> Any:
        """For a twin that simulates, the exact solution in a special case."""
        raise ValueError(f"{self!r} is solved without sampling already.")

    def along_penalty(self, posterior: Posterior, penalties: Array | None) -> Mapping[float, Self]:
        """This prior at each penalty, if it has a penalty curve other than ridge's."""
        return {}

    def shared_with_ridge(self) -> dict[str, Any]:
        """Keywords that give ridge's penalty curve this prior's scaling, intercept and noise."""
        return {}

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """The prior's own fields first, then the keyword-only ones that many share."""
        ordered = sorted(fields(self), key=attrgetter("kw_only"))
        return {each.name: getattr(self, each.name) for each in ordered}

    def arguments(self) -> dict[str, Any]:
        """The hyperparameters as plain numbers, lists and dicts, from which it is built again."""
        return {name: validation.plain(value) for name, value in self.hyperparameters.items()}

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.arguments() == other.arguments()

    def __hash__(self) -> int:
        # Equal hyperparameters can be written in many ways, and nobody keeps many priors in a set.
        return hash(type(self))

    def __repr__(self) -> str:
        defaults = {each.name: each.default for each in fields(self)}
        shown = [
            f"{name}={validation.show(value)}"
            for name, value in self.hyperparameters.items()
            if np.ndim(value) or value != defaults[name]
        ]
        return f"{type(self).__name__}({', '.join(shown)})"

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _numbers(self, kind: validation.Kind, *names: str) -> None:
        for name in names:
            self._set(name, validation.number(name, getattr(self, name), kind))


@cache
def require_plain_fields(prior: type[Prior]) -> None:
    """Refuse a subclass that sets hyperparameters in a way that would be ignored, or not saved."""
    for kind in prior.__mro__:
        if not issubclass(kind, Prior):
            continue
        # Only what @dataclass has seen, with its annotation, reaches the constructor.
        declared = []
        if "__dataclass_fields__" in vars(kind):
            declared = ["__init__", *inspect.get_annotations(kind)]
        for name in ["__init__", *(each.name for each in fields(prior))]:
            if name in vars(kind) and name not in declared:
                raise ValueError(
                    f"{kind.__name__} defines {name}, but a prior is built from its fields alone. "
                    "Put @dataclass(frozen=True) on the class, and write each default with its "
                    "type, as in penalty: float = 10."
                )


def saved_prior(name: str) -> type[Prior]:
    """The class that a saved fit names. Nothing is imported, so a file cannot run code."""
    waiting = Prior.__subclasses__()
    while waiting:
        # The latest first, since a notebook may have defined a class more than once.
        kind = waiting.pop()
        if kind.saved_name() == name:
            return kind
        waiting += kind.__subclasses__()
    raise ValueError(f"The fit's prior is {name!r}. Define or import that class, then load again.")
