"""How the spread columns are standardised, and which coordinates a node has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from linzoo.analytic.numerics.arrays import EPSILON, Array
from linzoo.analytic.numerics.posterior.simulation import State
from linzoo.analytic.numerics.summary.rows import Covariates

MAX_SPREAD_COLUMNS = 30


@dataclass(frozen=True, eq=False)
class Scaling:
    """z = (spread − centre)/sd, and γ = basis @ node.

    With plenty of rows γ's precision is 2 ZᵀZ + I/scale². The basis, which is triangular, makes
    that the identity, so a grid need not follow a ridge.

    Attributes:
        of_mean: whether the spread columns are those of X.
    """

    names: tuple[str, ...]
    of_mean: bool
    centre: Array
    sd: Array
    basis: Array

    @classmethod
    def of(
        cls, spread: Array, counts: Array, names: Sequence[str], of_mean: bool, scale: float
    ) -> Self:
        """Row i of the spread columns occurs counts[i] times."""
        shares = counts / counts.sum()
        centre = spread[0] + shares @ (spread - spread[0])
        with np.errstate(over="ignore", invalid="ignore"):
            sd = np.sqrt(shares @ (spread - centre) ** 2)
        if len(wild := np.flatnonzero(~np.isfinite(sd))):
            raise ValueError(
                f"The spread column {names[wild[0]]!r} holds a NaN, an infinity or a number too "
                "large to square."
            )
        if len(constant := np.flatnonzero(sd <= EPSILON * np.abs(centre))):
            raise ValueError(
                f"The spread column {names[constant[0]]!r} is constant, so the noise cannot change "
                "with it. Give spread= terms without it."
            )
        rows = (spread - centre) * np.sqrt(2 * counts)[:, None] / sd
        root = np.linalg.qr(np.vstack([rows, np.eye(len(sd)) / scale]), "r")
        root *= np.sign(root.diagonal())[:, None]
        return cls(tuple(names), of_mean, centre, sd, np.linalg.inv(root))

    @classmethod
    def restored(cls, state: State) -> Self:
        names = tuple(map(str, state["spread_names"]))
        centre, sd, basis = (state[f"spread_{name}"] for name in ("centre", "sd", "basis"))
        size = len(names)
        if not (
            centre.shape == sd.shape == (size,)
            and basis.shape == (size, size)
            and np.all((sd > 0) & (basis.diagonal() > 0))
        ):
            raise ValueError("The saved spread columns are damaged.")
        return cls(names, bool(state["spread_of_mean"]), centre, sd, basis)

    def state(self) -> State:
        arrays = {f"spread_{name}": getattr(self, name) for name in ("centre", "sd", "basis")}
        return {"spread_names": list(self.names), "spread_of_mean": self.of_mean, **arrays}

    def columns(self, rows: Covariates) -> Array:
        spread = rows.X if self.of_mean else rows.spread
        if spread is None:
            raise ValueError(f"The noise of these rows needs their {', '.join(self.names)}.")
        return np.asarray(spread, dtype=float)

    def standardised(self, spread: Array) -> Array:
        return np.asarray((spread - self.centre) / self.sd)

    def gammas(self, points: Array) -> Array:
        return points @ self.basis.T

    def points(self, gammas: Array) -> Array:
        return np.linalg.solve(self.basis, gammas.T).T


def require_columns(count: int) -> None:
    if count == 0:
        raise ValueError('The noise has no column to change with. Name some, as in spread="x + g".')
    if count > MAX_SPREAD_COLUMNS:
        raise ValueError(
            f"There are {count:,} spread columns, past the limit of {MAX_SPREAD_COLUMNS}. Name "
            'the few terms that the noise changes with, as in spread="x + g".'
        )
