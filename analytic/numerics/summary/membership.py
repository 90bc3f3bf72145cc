"""Grouping factors, and the level of one that each row is in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices

# The labels of a factor's levels, as an array of Python strings.
type Levels = Array


@dataclass(frozen=True)
class Grouping:
    """One grouping factor, with all the terms that vary by it.

    Attributes:
        name: as in "Subject" or "school:class".
        columns: what has an effect in each level, such as ("Intercept", "Days").
        blocks: the positions in `columns` of each set of correlated effects, in order.
        intercept: whether the first column is the constant one.
    """

    name: str
    columns: tuple[str, ...]
    blocks: tuple[tuple[int, ...], ...]
    intercept: bool


@dataclass(frozen=True, eq=False)
class Membership:
    """Row i is in the level levels[codes[i]], and its effects there multiply values[i]."""

    grouping: Grouping
    levels: Levels
    codes: Indices
    values: Array

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, which: Array | slice) -> Self:
        return replace(self, codes=self.codes[which], values=self.values[which])

    def among(self, known: Levels) -> Self:
        """The same rows, with the known levels numbered first and their other levels after."""
        if self.levels is known:
            return self
        if np.array_equal(self.levels, known):
            return replace(self, levels=known)
        used = np.bincount(self.codes, minlength=len(self.levels)) > 0
        positions = np.zeros(len(used), dtype=np.intp)
        levels, positions[used] = united(known, self.levels[used])
        return replace(self, levels=levels, codes=positions[self.codes])


def join_members(parts: Sequence[Membership]) -> Membership:
    """The rows of the parts in order, with levels matched by their labels."""
    if len(parts) == 1:
        return parts[0]
    levels, positions = united(parts[0].levels, np.concatenate([part.levels for part in parts]))
    starts = np.cumsum([0, *(len(part.levels) for part in parts[:-1])])
    codes = [positions[start + part.codes] for start, part in zip(starts, parts, strict=True)]
    values = np.concatenate([part.values for part in parts])
    return Membership(parts[0].grouping, levels, np.concatenate(codes), values)


def united(first: Levels, second: Levels) -> tuple[Levels, Indices]:
    """The first levels and then the rest of the second, and where each of the second is."""
    places = dict(zip(first.tolist(), range(len(first)), strict=True))
    found = [places.setdefault(level, len(places)) for level in second.tolist()]
    levels = first if len(places) == len(first) else np.array(list(places), dtype=object)
    return levels, np.array(found, dtype=np.intp)
