"""Whether two fits are flat on the same columns, so that the arbitrary heights cancel.

A flat prior has a height of one per unit of its coefficient. The same column in other units, or a
factor in another coding, has another height, so the columns must hold the same numbers.
"""

from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics import Array, Summary
from linzoo.estimates.sameness import same_rows

# Of a value, and of its column's spread. The first is tight, for columns that lie far from zero.
OF_VALUE, OF_SPREAD = 1e-14, 1e-10


@dataclass(frozen=True, eq=False)
class FlatColumn:
    """`summary` is of the column and the response. It stands in if there are no `values`."""

    name: str
    summary: Summary
    values: Array | None

    def same_as(self, other: "FlatColumn") -> bool:
        if self.values is None or other.values is None:
            return same_rows(self.summary, other.summary)
        return np.allclose(self.values, other.values, OF_VALUE, OF_SPREAD * self.summary.spreads[0])


def unshared(first: list[FlatColumn], second: list[FlatColumn]) -> str | None:
    """The name of a column on which only one of them is flat. Names and order do not matter."""
    for ours, theirs in (first, second), (second, first):
        for column in ours:
            likeliest_first = sorted(theirs, key=lambda other: other.name != column.name)
            if not any(map(column.same_as, likeliest_first)):
                return column.name
    return None
