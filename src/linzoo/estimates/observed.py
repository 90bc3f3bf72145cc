"""The data behind a result: their design and summary, and their rows if those were kept."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from linzoo.analytic.numerics import Summary
from linzoo.data import (
    Design,
    Inputs,
    Needs,
    Omitted,
    Reading,
    Rows,
    merge_more,
    read_more,
)
from linzoo.estimates.rows import joined
from linzoo.estimates.sameness import Comparison


@dataclass(frozen=True, eq=False)
class Observed:
    """`parts` is the rows of the first fit and of each update, or None if any were not kept.

    `why_no_rows` then says why. `end` and `imprint` are as a `Reading` has them.
    """

    design: Design
    summary: Summary
    omitted: Omitted
    parts: tuple[Rows, ...] | None
    why_no_rows: str
    end: int
    imprint: Summary | None

    @staticmethod
    def read(reading: Reading) -> "Observed":
        parts = None if reading.rows is None else (reading.rows,)
        return Observed(
            reading.design,
            reading.summary,
            reading.omitted,
            parts,
            reading.why_no_rows,
            reading.end,
            reading.imprint,
        )

    @property
    def reading(self) -> Reading:
        """All but the rows."""
        kept = self.why_no_rows, self.end, self.imprint
        return Reading(self.design, self.summary, None, self.omitted, *kept)

    @property
    def needs(self) -> Needs | None:
        return None

    @property
    def n_rows(self) -> int:
        return round(self.summary.count)

    @property
    def names(self) -> list[str]:
        """The coefficients, intercept first."""
        if self.design.intercept:
            return [self.unused("Intercept"), *self.design.names]
        return list(self.design.names)

    def unused(self, label: str) -> str:
        """A parameter's label, which gives way to a data column of that name."""
        while label in self.design.names:
            label += "_parameter"
        return label

    def followed_by(self, *data: Any, **options: Any) -> "Observed":
        """These data and some more, which may bring new groups."""
        return self._merged(self._read_next(*data, **options))

    def _read_next(self, *data: Any, **options: Any) -> Reading:
        more = read_more(self.design, *data, fitted=self.summary, needs=self.needs, **options)
        if more.rows is None or more.rows.times is None:
            return more
        return replace(more, rows=replace(more.rows, times=self.end + more.rows.times))

    def _merged(self, more: Reading) -> "Observed":
        rows = more.rows
        return Observed(
            self.design,
            merge_more(self.design, self.summary, more.summary),
            self.omitted + more.omitted,
            None if self.parts is None or rows is None else (*self.parts, rows),
            self.why_no_rows if self.parts is None else more.why_no_rows,
            self.end + more.end,
            None,
        )

    def with_data(self, *data: Any, **options: Any) -> Self:
        reading = read_more(
            self.design, *data, fitted=self.summary, keep_rows=True, needs=self.needs, **options
        )
        rows, given = reading.rows, reading.summary
        if rows is None:
            raise ValueError(f"This fit cannot hold these rows, since {reading.why_no_rows}.")
        comparison = Comparison(self.design, self.summary, rows)
        if why := comparison.difference(given):
            raise ValueError(
                f"These {given.count:,.0f} rows are not the {self.n_rows:,} that were fitted: "
                f"{why}.{self._hint(rows, given)}"
            )
        if self.imprint and not comparison.matches_imprint(self.imprint):
            spread = f"spread columns, or in the order of {self.design.response!r}"
            what = spread if rows.times is None else "order, or gaps"
            raise ValueError(f"These rows differ from those that were fitted in their {what}.")
        return replace(self, parts=(rows,))

    def _hint(self, rows: Rows, given: Summary) -> str:
        """What to do if the fit had weights or counts, and the rows were given without them."""
        fitted = self.summary
        if fitted.has_weights and rows.weights is None:
            return " The fit had weights. Pass them in with_data(..., weights=)."
        # Only its rows can show that a fit had no counts.
        maybe_counts = self.parts is None or any(part.counts is not None for part in self.parts)
        if maybe_counts and rows.counts is None and given.count < fitted.count:
            return " If the fit had counts, pass them in with_data(..., counts=)."
        return ""

    def holding(self, data: Any) -> Self:
        """With the rows read again from a method's `data=`, if that is given."""
        if data is None:
            return self
        arrays = self.design.formula is None and isinstance(data, tuple)
        return self.with_data(*(data if arrays else [data]))

    def rows(self, data: Any = None) -> Rows:
        """The rows that were fitted: those kept, or else read again from `data`.

        Their groups are numbered as the summary's are.
        """
        if data is not None:
            return joined(self.holding(data).parts or ()).among(self.summary)
        if self.parts is None:
            raise ValueError(f"This fit holds no rows, since {self.why_no_rows}. Pass data=.")
        rows = joined(self.parts) if self.summary.groups is None else self._grouped_rows
        if why := Comparison(self.design, self.summary, rows).change():
            raise ValueError(
                f"The arrays have changed since the fit: {why}. Pass the originals as data=."
            )
        return rows

    @cached_property
    def _grouped_rows(self) -> Rows:
        """Kept, since matching a million labels takes most of a second."""
        return joined(self.parts or ()).among(self.summary)

    def inputs(self, data: Any = None) -> Inputs:
        """The same rows, by the columns that the user gave."""
        return Inputs.of(self.design, self.rows(data))
