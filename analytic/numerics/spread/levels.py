"""Levels that have an sd of their own, and whose rows the columns can fit exactly.

With tied rows, the likelihood grows without limit as that sd shrinks, and only the prior stops it,
often beyond the last digit of the data. With no row to spare, the data do not bound the sd.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics.arrays import Array, Indices
from linzoo.analytic.numerics.errors import NoPosteriorError
from linzoo.analytic.numerics.spread.cells import Cells

# So many cells are enough to tell most numeric columns from a factor's.
GLANCE = 200


@dataclass(frozen=True)
class ExactLevel:
    """`spare` is its observations, less the coefficients that it takes to fit them."""

    where: str
    count: float
    spare: float

    def error(self) -> NoPosteriorError:
        rows = "the one row" if self.count == 1 else f"the {self.count:,.0f} rows"
        return NoPosteriorError(
            f"The columns can fit {rows} where {self.where} exactly, so the data put no floor "
            "under that level's sd. Merge it into another level, or give spread= terms without it."
        )


def exact_levels(cells: Cells, names: Sequence[str]) -> list[ExactLevel]:
    """Those with the most rows to spare first."""
    found = []
    for columns, codes in _factors(cells.spread):
        of_rows = cells.for_each_row(codes)
        for level in range(codes.max() + 1):
            independent, _ = cells.independent(cells.rows[of_rows == level])
            if cells.rows.shape[1] - 1 not in independent:
                own = codes == level
                where = _described(names[columns], cells.spread[own.argmax(), columns])
                count = float(cells.counts[own].sum())
                found.append(ExactLevel(where, count, count - len(independent)))
    return sorted(found, key=lambda each: (-each.spare, each.count))


def _factors(spread: Array) -> Iterator[tuple[slice, Indices]]:
    """Runs of columns that can give each of their distinct rows any sd, and the codes of those."""
    start, width = 0, spread.shape[1]
    while start < width:
        codes, longest, most = np.zeros(len(spread), dtype=np.intp), None, width - start + 1
        for column in range(start, width):
            if codes.max() >= most or len(np.unique(spread[:GLANCE, column])) > most:
                break
            values, own = np.unique(spread[:, column], return_inverse=True)
            codes = np.unique(codes * len(values) + own, return_inverse=True)[1]
            if codes.max() <= column + 1 - start:
                longest = slice(start, column + 1), codes
        if longest:
            yield longest
        start = longest[0].stop if longest else start + 1


def _described(names: Sequence[str], values: Array) -> str:
    # A level is known by the columns that mark it, unless none does.
    shown = np.flatnonzero(values).tolist() if values.any() else range(len(values))
    return " and ".join(f"{names[column]!r} is {values[column]:g}" for column in shown)
