"""Which of a user's variables are the intercept, the slopes, σ and the hyperparameters."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics.posterior.marginals import Distribution, Point
from linzoo.analytic.numerics.posterior.parameters import Role
from linzoo.estimates.solved import Solved
from linzoo.mcmc.traces import Trace

type Names = Mapping[str, str | Sequence[str]]
type Roles = dict[str, list[str]]


@dataclass(frozen=True, eq=False)
class Draws:
    coefficients: np.ndarray
    sigma: np.ndarray
    hyperparameters: Mapping[str, np.ndarray]


def twin_draws(solved: Solved, n: int, rng: np.random.Generator) -> Draws:
    posterior = solved.posterior
    draws = posterior.draw(n, rng)
    learned = {name: draws[name] for name in posterior.hyperparameters}
    return Draws(posterior.coefficients(draws), draws["sigma"], learned)


def scale_parameters(solved: Solved) -> dict[str, Distribution]:
    roles = (Role.NOISE, Role.HYPERPARAMETER)
    return {each.labels[0]: each.marginal(0) for each in solved.parameters if each.role in roles}


def find_roles(solved: Solved, available: Container[str], names: Names, holder: str) -> Roles:
    """The user's variables for each role. Hyperparameters may be absent; the rest may not."""
    columns, known_sigma = list(solved.design.names), isinstance(solved.posterior.sigma, Point)
    required = {
        **({"intercept": [["intercept"], ["Intercept"]]} if solved.design.intercept else {}),
        **({"beta": [["beta"], columns]} if columns else {}),
        **({} if known_sigma else {"sigma": [["sigma"]]}),
    }
    optional = [
        *solved.posterior.hyperparameters,
        *(p.name for p in solved.parameters if p.role is Role.LATENT),
    ]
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


def gather(solved: Solved, trace: Trace, roles: Roles) -> Draws:
    """The trace's draws in the twin's layout, chain after chain."""

    def flat(role: str, labels: Sequence[str]) -> np.ndarray:
        return trace.join(roles.get(role, []), labels).reshape(trace.size, len(labels))

    def positive(role: str) -> np.ndarray:
        values = flat(role, [role])[:, 0]
        if not np.all(values > 0):
            raise ValueError(f"{roles[role][0]!r} must be positive. Is it {role} on a log scale?")
        return values

    blocks = (
        flat("intercept", ["Intercept"] * solved.design.intercept),
        flat("beta", solved.design.names),
    )
    sigma = (
        positive("sigma")
        if "sigma" in roles
        else np.full(trace.size, solved.posterior.sigma.mean())
    )
    learned = {name: positive(name) for name in solved.posterior.hyperparameters if name in roles}
    return Draws(np.hstack(blocks), sigma, learned)
