"""Which of a user's variables are the twin's parameters, and their draws side by side."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linzoo.analytic.numerics import Array, Draws, Parameter, Posterior, Role
from linzoo.mcmc.traces import Trace

type Names = Mapping[str, str | Sequence[str]]

# The twin can integrate these out, so a model or its draws need not show them.
OPTIONAL = (Role.HYPERPARAMETER, Role.GROUP_EFFECT, Role.LATENT)


class OtherVariablesError(ValueError):
    """A model, or its draws, lacks some of the twin's parameters."""


class Scale(NamedTuple):
    """A map from a support onto the real line, its inverse, and the log of the inverse's slope."""

    coordinate: Callable[[Array], Array]
    value: Callable[[Array], Array]
    log_slope: Callable[[Array], Array]


SCALES: dict[str, Scale] = {
    "real": Scale(lambda value: value, lambda x: x, np.zeros_like),
    "positive": Scale(np.log, np.exp, lambda x: x),
    "correlation": Scale(np.arctanh, np.tanh, lambda x: np.log(4) - 2 * np.logaddexp(x, -x)),
}


@dataclass(frozen=True)
class Source:
    """The user's variables that, side by side and raised to `power`, are one parameter."""

    variables: tuple[str, ...]
    power: float = 1.0


type Sources = Mapping[str, Source]


@dataclass(frozen=True, eq=False)
class Layout:
    """The values of the `shown` parameters as the columns of one array, with a row per draw.

    `parameters` is the twin's whole list. Coordinates are values on the scale of their support.
    """

    parameters: Sequence[Parameter]
    shown: Container[str]

    @cached_property
    def listed(self) -> list[Parameter]:
        return [each for each in self.parameters if each.name in self.shown]

    @cached_property
    def labels(self) -> list[str]:
        return [label for each in self.listed for label in each.labels]

    @cached_property
    def owners(self) -> list[Parameter]:
        """The parameter of each column."""
        return [each for each in self.listed for _ in each.labels]

    @cached_property
    def bounded(self) -> NDArray[np.bool_]:
        """The columns whose coordinates are not their values."""
        return np.array([each.support != "real" for each in self.owners], dtype=bool)

    @cached_property
    def logged(self) -> NDArray[np.bool_]:
        """The columns whose draws are compared and shown as logs."""
        return np.array([on_log_scale(each) for each in self.owners], dtype=bool)

    @cached_property
    def quantities(self) -> list[str]:
        """What is compared of each column."""
        pairs = zip(self.labels, self.logged, strict=True)
        return [f"log {label}" if logged else label for label, logged in pairs]

    def columns(self, parameter: Parameter) -> slice:
        first = self.owners.index(parameter)
        return slice(first, first + len(parameter.labels))

    def shows(self, role: Role) -> bool:
        return any(each.role is role for each in self.listed)

    def hidden(self, role: Role) -> list[Parameter]:
        return [
            p for p in self.parameters if p.role is role and _varies(p) and p not in self.listed
        ]

    def without(self, *roles: Role) -> "Layout":
        return Layout(self.parameters, [p.name for p in self.listed if p.role not in roles])

    def draw_from(self, posterior: Posterior, n: int, rng: np.random.Generator) -> Draws:
        """The twin's draws of at least what is shown."""
        return posterior.draw(n, rng, self.shows(Role.LATENT), self.shows(Role.GROUP_EFFECT))

    def values(self, draws: Draws) -> Array:
        return np.column_stack([draws[each.name] for each in self.listed])

    def coordinates(self, draws: Draws) -> Array:
        return np.column_stack([SCALES[p.support].coordinate(draws[p.name]) for p in self.listed])

    def log_jacobian(self, coordinates: Array) -> Array:
        """What takes a log density per unit of the values to one per unit of the coordinates."""
        slopes = [SCALES[p.support].log_slope(coordinates[:, self.columns(p)]) for p in self.listed]
        return np.asarray(np.hstack(slopes).sum(axis=1))

    def draws(self, values: Array) -> dict[str, Array]:
        """The inverse of `values`, with the parameters that never vary filled in."""
        draws = {}
        for each in self.parameters:
            if each in self.listed:
                block = values[:, self.columns(each)]
            elif not _varies(each):
                fixed = [each.marginal(k).mean() for k in range(len(each.labels))]
                block = np.tile(fixed, (len(values), 1))
            else:
                continue
            draws[each.name] = block if each.dims else block[:, 0]
        return draws

    def draws_at(self, coordinates: Array) -> dict[str, Array]:
        values = [SCALES[p.support].value(coordinates[:, self.columns(p)]) for p in self.listed]
        return self.draws(np.hstack(values))


def on_log_scale(parameter: Parameter) -> bool:
    """A positive hyperparameter may span many powers of ten, and have no mean."""
    return parameter.role is Role.HYPERPARAMETER and parameter.support == "positive"


def _varies(parameter: Parameter) -> bool:
    return bool(parameter.labels) and not parameter.known


def find_sources(
    parameters: Sequence[Parameter], available: Container[str], names: Names, holder: str
) -> dict[str, Source]:
    """A parameter is found under the name given for it, its own name, or its labels."""
    unknown = sorted(names.keys() - {each.name for each in parameters})
    if unknown:
        keys = ", ".join(each.name for each in parameters if _varies(each))
        raise ValueError(f"names maps {unknown[0]!r}, but its keys are linzoo's names: {keys}.")

    sources = {}
    for parameter in filter(_varies, parameters):
        name, given = parameter.name, names.get(parameter.name)
        guesses = [(name,), tuple(parameter.labels)]
        if given is not None:
            guesses = [(given,) if isinstance(given, str) else tuple(given)]
        found = [guess for guess in guesses if all(each in available for each in guess)]
        if found:
            sources[name] = Source(found[0])
        elif given is not None or parameter.role not in OPTIONAL:
            absent = next(each for each in guesses[0] if each not in available)
            # A name that the user gave, and that is not there, is only a slip in the call.
            error = OtherVariablesError if given is None else ValueError
            raise error(
                f"{holder} no variable {absent!r}. Say which is {name} with "
                f"names={{{name!r}: 'your_name'}}, or --names {name}=your_name in `linzoo check`."
            )
    return sources


def gather(layout: Layout, trace: Trace, sources: Sources) -> Array:
    """The trace's draws as the layout's values, chain after chain."""
    blocks = []
    for each in layout.listed:
        source = sources[each.name]
        values = trace.join(source.variables, each.labels).reshape(trace.size, -1)
        if each.support == "positive" and not np.all(values > 0):
            raise ValueError(
                f"{source.variables[0]!r} must be positive. Is it {each.name} on a log scale?"
            )
        if each.support == "correlation" and not np.all(np.abs(values) <= 1):
            raise ValueError(
                f"{source.variables[0]!r} must lie between −1 and 1, as {each.name} does."
            )
        blocks.append(values**source.power)
    return np.hstack(blocks)
