"""Which of a user's variables are the intercept, the slopes, σ and the hyperparameters."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from linzoo.analytic.numerics.posterior.marginals import Point
from linzoo.analytic.numerics.posterior.mixture import Draws
from linzoo.mcmc.traces import Trace

if TYPE_CHECKING:
    from linzoo.result import Fit

type Names = Mapping[str, str | Sequence[str]]
type Roles = dict[str, list[str]]


def find_roles(fit: Fit, available: Container[str], names: Names, holder: str) -> Roles:
    """The user's variables for each role. Hyperparameters may be absent; the rest may not."""
    columns, known_sigma = list(fit.design.names), isinstance(fit.posterior.sigma, Point)
    required = {
        **({"intercept": [["intercept"], ["Intercept"]]} if fit.design.intercept else {}),
        **({"beta": [["beta"], columns]} if columns else {}),
        **({} if known_sigma else {"sigma": [["sigma"]]}),
    }
    optional = [*fit.posterior.hyperparameters, *["slope_scale"] * fit.posterior.simulated]
    for role in names.keys() - {*required, *optional, "sigma"}:
        roles = ", ".join([*required, *optional])
        raise ValueError(f"names maps {role!r}, but its keys are linzoo's names: {roles}.")

    found = {}
    for role in [*required, *optional]:
        guesses = required.get(role, [[role]])
        if role in names:
            given = names[role]
            guesses = [[given] if isinstance(given, str) else list(given)]
        for guess in guesses:
            if role not in found and all(name in available for name in guess):
                found[role] = guess
        if role not in found and (role in required or role in names):
            absent = next(name for name in guesses[0] if name not in available)
            raise ValueError(
                f"{holder} no variable {absent!r}. Say which is {role} with "
                f"names={{{role!r}: 'your_name'}}."
            )
    return found


def gather(fit: Fit, trace: Trace, roles: Roles) -> Draws:
    """The trace's draws in the twin's layout, chain after chain."""

    def flat(role: str, labels: Sequence[str]) -> np.ndarray:
        return trace.join(roles.get(role, []), labels).reshape(trace.size, len(labels))

    def positive(role: str) -> np.ndarray:
        values = flat(role, [role])[:, 0]
        if not np.all(values > 0):
            raise ValueError(f"{roles[role][0]!r} must be positive. Is it {role} on a log scale?")
        return values

    blocks = flat("intercept", ["Intercept"] * fit.design.intercept), flat("beta", fit.design.names)
    sigma = (
        positive("sigma") if "sigma" in roles else np.full(trace.size, fit.posterior.sigma.mean())
    )
    learned = {name: positive(name) for name in fit.posterior.hyperparameters if name in roles}
    return Draws(np.hstack(blocks), sigma, learned)
