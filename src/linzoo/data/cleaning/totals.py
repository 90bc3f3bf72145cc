"""Finding a file's row of totals, which would be fitted as a vast outlier.

Such a row is half of its column's sum, or a third if there are subtotals too. Small whole numbers
and centred columns often do that by chance, so each match is weighed by how surprising it is.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.errors import warn
from linzoo.data.cleaning.table import Places

# A row is refused at these odds against a coincidence.
MIN_ODDS = 1000.0
# Each column in which the row is not the sum divides the odds by this.
MISMATCH = 10.0
# A grid such as 0, h, 2h, 3h adds up to every digit, so digits alone give less than MIN_ODDS.
GRID_ODDS = 500.0
# A value beyond all the others together multiplies the odds by this power of the ratio.
SIZE_POWER = 6
# A total may have been rounded by this share of itself.
ROUNDING = 1e-3
# No more digits than these are compared.
DIGITS = 10
# The fewest rows that can hold three values and a total, or two groups, subtotals and a total.
FEWEST_FOR_SIZE = 4
FEWEST_WITH_SUBTOTALS = 7
# Of a longer table, only the first and last rows and each column's largest are suspected.
END_ROWS = 100


@dataclass(frozen=True, eq=False)
class Totals:
    """The sums of a file's numeric columns so far, and the rows that might equal them."""

    rows: int
    sums: Array
    squares: Array
    values: Array
    places: Places
    called_total: Mapping[int, str]

    @classmethod
    def of(
        cls, columns: list[Array], places: Places, kept: Array | None, called: Mapping[int, str]
    ) -> "Totals":
        """Every row counts in the sums, but only one that is `kept` for fitting is suspected."""
        columns = [np.asarray(column, dtype=float) for column in columns]
        if kept is not None:
            columns = [np.where(np.isfinite(column), column, 0.0) for column in columns]
        with np.errstate(over="ignore", invalid="ignore"):
            sums, squares = np.array([(c.sum(), c @ c) for c in columns]).T
        chosen = _suspects(columns)
        if kept is not None:
            chosen = chosen[kept[chosen]]
        values = np.column_stack([column[chosen] for column in columns])
        labels = {places.index[row]: word for row, word in called.items()}
        return cls(len(places.index), sums, squares, values, places.take(chosen), labels)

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
            sums, squares = self.sums + later.sums, self.squares + later.squares
        labels = {**self.called_total, **later.called_total}
        rows = self.rows + later.rows
        return Totals(rows, sums, squares, values[chosen], places.take(chosen), labels)

    def check(self) -> None:
        """Refuse a row that is the sum of the others. Warn of one that is only labelled so."""
        varied = np.isfinite(self.squares) & (self.squares > 0)
        if self.rows < 3 or not (varied.any() and len(self.values)):
            return
        labelled = self.places.index.isin(list(self.called_total))
        for copies in (2, 3) if self.rows >= FEWEST_WITH_SUBTOTALS else (2,):
            matches, log_odds = self._weigh(varied, copies)
            total = (log_odds >= np.log(MIN_ODDS)) | (labelled & matches.any(axis=1))
            if total.any():
                raise ValueError(
                    f"The numbers in {self.places.name(total.argmax())} are the totals of the "
                    "other rows. Remove that row, and any subtotals. If it is real data, load the "
                    "file with pandas and pass the table."
                )
        if labelled.any():
            word = self.called_total[self.places.index[int(labelled.argmax())]]
            warn(f"A row labelled {word!r} is read as data. Remove it if it holds totals.")

    def _weigh(self, columns: Array, copies: int) -> tuple[Array, Array]:
        """Where a value is its column's sum over `copies`, and each row's log odds of a total."""
        values, squares = self.values[:, columns], self.squares[columns]
        size, unit = np.abs(values), _last_digit(values)
        miss = np.abs(values - (self.sums[columns] - values) / (copies - 1))
        # Each of the rows may have been rounded after the total was taken.
        matches = miss <= np.maximum(unit * np.sqrt(self.rows), ROUNDING * size)
        digits = np.maximum(size / (2 * miss + unit), 1)
        others = np.sqrt(np.maximum(squares - values**2, unit**2))
        ratio = np.maximum(size / others, 1) if self.rows >= FEWEST_FOR_SIZE else 1
        # Beside two other values, a sum is at most √2 times their length.
        stands_out = ratio > np.sqrt(2)
        odds = np.where(stands_out, digits * ratio**SIZE_POWER, np.minimum(digits, GRID_ODDS))
        return matches, np.log(np.where(matches, odds, 1 / MISMATCH)).sum(axis=1)


def _suspects(columns: list[Array]) -> Array:
    rows = len(columns[0])
    if rows <= 2 * END_ROWS:
        return np.arange(rows)
    extremes = [np.abs(column).argmax() for column in columns]
    return np.unique([*range(END_ROWS), *extremes, *range(rows - END_ROWS, rows)])


def _last_digit(values: Array) -> Array:
    """For each column, the largest power of ten of which its values are all multiples."""
    first = np.floor(np.log10(np.abs(values).max(axis=0).clip(min=1e-100)))
    units = 10.0 ** (first - np.arange(DIGITS)[:, None])
    whole = [(np.abs(values / unit - np.rint(values / unit)) < 1e-5).all(axis=0) for unit in units]
    return np.asarray(np.where(whole, units, units[-1]).max(axis=0))
