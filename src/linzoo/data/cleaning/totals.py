"""Finding a file's rows of totals, which would be fitted as vast outliers.

Small whole numbers and centred columns often add up by chance. So a row is a total only if it is
the sum to several digits in every column, or in one column where it dwarfs the other values.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from linzoo.analytic.numerics import Array, warn
from linzoo.data.cleaning.table import Places, Table

# A row is refused at these odds against a coincidence.
MIN_ODDS = 1000.0
# A total may have been rounded by this share of itself.
ROUNDING = 1e-3
# A sum that is r times as large as any other value is r to this power times as surprising.
SIZE_POWER = 3
# Each of 1, 2, 4, 8 and so on is all but the sum of those before it, so twice does not dwarf.
DWARFS = 2.1
# No more digits than these are compared.
DIGITS = 10
# Of a longer table, only the first and last rows and each column's two largest are suspected.
END_ROWS = 100
# Two groups of two rows, their subtotals and a total.
FEWEST_WITH_SUBTOTALS = 7
# The first two subtotals are looked for among this many rows.
SUBTOTAL_ROWS = 1_000


@dataclass(frozen=True, eq=False)
class Totals:
    """The sums of a file's numeric columns so far, and the rows that might equal them.

    `sums` has a line for all rows and one for those shown, as a workbook's total may be of either.
    """

    rows: int
    sums: Array
    values: Array
    places: Places
    called_total: Mapping[int, str]

    @classmethod
    def of(cls, columns: list[Array], sums: Array, table: Table, kept: Array | None) -> "Totals":
        """Every row counts in the `sums`, but only one that is `kept` for fitting is suspected."""
        # The columns are not stacked, since a copy of the table would take as long as the fit.
        places, columns, every = table.places, list(columns), sums.copy()
        with np.errstate(over="ignore", invalid="ignore"):
            for j in np.flatnonzero(~np.isfinite(every)):
                columns[j] = np.where(np.isfinite(columns[j]), columns[j], 0.0)
                every[j] = columns[j].sum()
            shown = every
            if table.hidden is not None:
                shown = _take(columns, ~table.hidden).sum(axis=0)
            if table.start == places.file_start:
                for row in _subtotals(_take(columns, slice(SUBTOTAL_ROWS))):
                    if kept is None or kept[row]:
                        _refuse(places.name(row))
        chosen = _suspects(columns)
        if kept is not None:
            chosen = chosen[kept[chosen]]
        labels = {places.index[row]: word for row, word in table.called_total.items()}
        both = np.array([every, shown])
        return cls(len(table), both, _take(columns, chosen), places.take(chosen), labels)

    def followed_by(self, later: "Totals") -> "Totals":
        """The totals of both parts. If a new file begins, this one is complete and is checked."""
        if later.places.file_start != self.places.file_start:
            self.check()
            return later
        values = np.vstack([self.values, later.values])
        index = self.places.index.append(later.places.index)
        places = Places(index, self.places.origin, self.places.file_start)
        chosen = _suspects(list(values.T))
        with np.errstate(over="ignore", invalid="ignore"):
            sums = self.sums + later.sums
        labels = {**self.called_total, **later.called_total}
        return Totals(self.rows + later.rows, sums, values[chosen], places.take(chosen), labels)

    def check(self) -> None:
        """Refuse a row that is the sum of the others. Warn of one that is only labelled so."""
        if len(self.values) < 3:
            return
        labelled = self.places.index.isin(list(self.called_total))
        unit, second = _last_digit(self.values), np.sort(np.abs(self.values), axis=0)[-2]
        # A total is half of its column's sum, or a third if there are subtotals too.
        shares = (2, 3) if self.rows >= FEWEST_WITH_SUBTOTALS else (2,)
        for sums, copies in itertools.product(self.sums, shares):
            with np.errstate(over="ignore", invalid="ignore"):
                odds = _odds(self.values, (sums - self.values) / (copies - 1), self.rows, unit)
                total = _is_total(self.values, odds, second) | (labelled & (odds > 1).any(axis=1))
            if total.any():
                _refuse(self.places.name(total.argmax()))
        if labelled.any():
            word = self.called_total[self.places.index[int(labelled.argmax())]]
            warn(f"A row labelled {word!r} is read as data. Remove it if it holds totals.")


@np.errstate(over="ignore", invalid="ignore")
def column_sums(columns: list[Array]) -> Array:
    return np.array([np.einsum("i->", each) for each in columns])


def _odds(values: Array, sums: Array, rows: int | Array, unit: Array) -> Array:
    """The odds against each value being this near its sum by chance, or 0 if it is not near."""
    size, miss = np.abs(values), np.abs(values - sums)
    # Each of the rows may have been rounded after the total was taken.
    near = miss <= np.maximum(unit * np.sqrt(rows), ROUNDING * size)
    return np.where(near, np.maximum(size / (2 * miss + unit), 1), 0.0)


def _is_total(values: Array, odds: Array, largest_other: Array) -> Array:
    ratio = np.abs(values) / np.where(largest_other > 0, largest_other, np.inf)
    # Size is no evidence where not even one digit agrees.
    odds = np.where(odds > 1, odds * np.maximum(ratio, 1) ** SIZE_POWER, odds)
    in_one_column = ((ratio > DWARFS) & (odds >= MIN_ODDS)).any(axis=1)
    return np.asarray(in_one_column | (odds.prod(axis=1) >= MIN_ODDS))


def _subtotals(values: Array) -> list[int]:
    """The subtotals of the first two groups of rows, if both have one below, or both above."""
    unit = _last_digit(values)
    for above in (False, True):
        first = _group_length(values, unit, above)
        if first and (second := _group_length(values[first:], unit, above)):
            rows = [0, first] if above else [first - 1, first + second - 1]
            # A design that repeats, such as doses of 25, 50, 100 and 175, has the same sum twice.
            if (values[rows[0]] != values[rows[1]]).any():
                return rows
    return []


def _group_length(values: Array, unit: Array, above: bool) -> int | None:
    """How many of the first rows make up a group and its subtotal, if any do."""
    totals, parts = (values[:1], values[1:]) if above else (values[1:], values[:-1])
    counts = np.arange(1, len(parts) + 1)
    odds = _odds(totals, parts.cumsum(axis=0), counts[:, None], unit)
    found = _is_total(totals, odds, np.maximum.accumulate(np.abs(parts))) & (counts > 1)
    if not found.any():
        return None
    return int(counts[np.where(found, odds.max(axis=1), 0).argmax()]) + 1


def _refuse(place: str) -> NoReturn:
    raise ValueError(
        f"The numbers in {place} are the totals of other rows. Remove every row of totals or "
        "subtotals. If it is real data, load the file with pandas and pass the table."
    )


def _take(columns: list[Array], rows: Array | slice) -> Array:
    return np.array([each[rows] for each in columns]).T


def _suspects(columns: list[Array]) -> Array:
    rows = len(columns[0])
    if rows <= 2 * END_ROWS:
        return np.arange(rows)
    chosen = {*range(END_ROWS), *range(rows - END_ROWS, rows)}
    for column in columns:
        sizes = np.abs(column)
        largest = int(sizes.argmax())
        sizes[largest] = 0
        chosen |= {largest, int(sizes.argmax())}
    return np.array(sorted(chosen))


def _last_digit(values: Array) -> Array:
    """For each column, the largest power of ten of which its values are all multiples."""
    first = np.floor(np.log10(np.abs(values).max(axis=0).clip(min=1e-100)))
    units = 10.0 ** (first - np.arange(DIGITS)[:, None])
    whole = [(np.abs(values / unit - np.rint(values / unit)) < 1e-5).all(axis=0) for unit in units]
    return np.asarray(np.where(whole, units, units[-1]).max(axis=0))
