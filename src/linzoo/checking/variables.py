"""Which of a user's variables are the twin's parameters, and their draws side by side."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from linzoo.analytic.numerics import Array, Draws, Parameter, Role
from linzoo.mcmc.traces import Trace

type Names = Mapping[str, str | Sequence[str]]

# The twin can integrate these out, so a model or its draws need not show them.
OPTIONAL = (Role.HYPERPARAMETER, Role.LATENT)


@dataclass(frozen=True)
class Source:
    """The user's variables that, side by side and raised to `power`, are one parameter."""

    variables: tuple[str, ...]
    power: float = 1.0


type Sources = Mapping[str, Source]


@dataclass(frozen=True, eq=False)
class Layout:
    """The values of the `shown` parameters as the columns of one array, with a row per draw.

    `parameters` is the twin's whole list. Coordinates are values, with logs for the positive ones.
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
    def positive(self) -> NDArray[np.bool_]:
        return np.array([each.support == "positive" for each in self.owners], dtype=bool)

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

    def without(self, role: Role) -> "Layout":
        return Layout(self.parameters, [each.name for each in self.listed if each.role is not role])

    def values(self, draws: Draws) -> Array:
        return np.column_stack([draws[each.name] for each in self.listed])

    def coordinates(self, draws: Draws) -> Array:
        values = self.values(draws)
        values[:, self.positive] = np.log(values[:, self.positive])
        return values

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
        values = coordinates.copy()
        values[:, self.positive] = np.exp(values[:, self.positive])
        return self.draws(values)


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
            raise ValueError(
                f"{holder} no variable {absent!r}. Say which is {name} with "
                f"names={{{name!r}: 'your_name'}}, or --names {name}=your_name in `linzoo check`."
            )
    return sources


def gather(layout: Layout, trace: Trace, sources: Sources) -> Draws:
    """The trace's draws under the twin's names, chain after chain."""
    blocks = []
    for each in layout.listed:
        source = sources[each.name]
        values = trace.join(source.variables, each.labels).reshape(trace.size, -1)
        if each.support == "positive" and not np.all(values > 0):
            raise ValueError(
                f"{source.variables[0]!r} must be positive. Is it {each.name} on a log scale?"
            )
        blocks.append(values**source.power)
    return layout.draws(np.hstack(blocks))
