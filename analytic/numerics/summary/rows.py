"""Rows themselves, for what a summary cannot give."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.summary.membership import Membership


@dataclass(frozen=True, eq=False)
class Covariates:
    """All that a model may know of some rows, but their responses.

    Attributes:
        X: without a column of ones.
        weights: a row's noise has its variance divided by this.
        spread: the columns on which the noise's spread depends, if those are not X's.
        times: each row's place in the data, counted from 0. A row that was left out keeps its
            place, and rows to predict come after all that were read. The rows that a plot makes up
            have none.
    """

    X: Array
    weights: Array | None = None
    groups: tuple[Membership, ...] = ()
    spread: Array | None = None
    times: Array | None = None

    def __len__(self) -> int:
        return len(self.X)

    def variances(self, noise: bool) -> Array:
        """Each row's noise variance in units of σ², by its weight alone; zero without `noise`."""
        if noise and self.weights is not None:
            return 1 / self.weights
        return np.broadcast_to(float(noise), len(self))

    def take(self, which: Array | slice) -> Self:
        named = {each.name: getattr(self, each.name) for each in fields(self)}
        arrays = {name: x[which] for name, x in named.items() if isinstance(x, np.ndarray)}
        return replace(self, **arrays, groups=tuple(each.take(which) for each in self.groups))


@dataclass(frozen=True, eq=False, kw_only=True)
class HeldRows(Covariates):
    """The rows of a fit whose twin reads them one by one. Row i occurs counts[i] times.

    Attributes:
        spread_names: of the columns of `spread`.
        end: the first time after the data, counting any last rows that were left out.
    """

    y: Array
    counts: Array | None = None
    spread_names: tuple[str, ...] = ()
    end: int = 0

    def followed_by(self, others: Sequence["HeldRows"]) -> Self:
        """Weights or counts that only some of the rows have are one in the rest."""
        parts: list[HeldRows] = [self, *others]
        joined: dict[str, Any] = {}
        for name in ("X", "y", "weights", "counts", "spread", "times"):
            arrays = [getattr(part, name) for part in parts]
            if any(each is not None for each in arrays):
                pairs = zip(parts, arrays, strict=True)
                filled = [np.ones(len(part)) if each is None else each for part, each in pairs]
                joined[name] = np.concatenate(filled)
        return replace(self, **joined)
