"""Whether some rows are those that were fitted, and in words what may differ if they are not."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from linzoo.analytic.numerics import Array, LevelSummary, Summary, united
from linzoo.data import Design, InheritedErrors, Rows, imprint
from linzoo.estimates.rows import occurring
from linzoo.estimates.same_columns import OF_VALUE, Moments
from linzoo.estimates.same_levels import differing_products


def same_rows(first: Summary, second: Summary, inherited: Array | float = 0.0) -> bool:
    """As far as the moments of two summaries show."""
    if (first.columns, first.count) != (second.columns, second.count):
        return False
    ours, theirs = Moments.of_summary(first), Moments.of_summary(second)
    return ours.has_weight_of(theirs) and not ours.differing(theirs, None, inherited)


@dataclass(frozen=True, eq=False)
class Comparison:
    """Of some rows with a fit's summary. Each answer says how they differ, or is None.

    Inherited errors take several passes over the rows, so each check is first made without them.
    """

    design: Design
    fitted: Summary
    rows: Rows

    def change(self) -> str | None:
        """For the rows that the summary was made from, which may have been changed in place."""
        return self._in_columns(Moments.of_rows(self.rows, self.fitted.mean))

    def difference(self, given: Summary) -> str | None:
        """For rows that were read again, and have the summary `given`."""
        if self.fitted.count != given.count:
            counted = self.rows.counts is not None
            return "their number or their counts differ" if counted else "their number differs"
        if found := self._in_columns(Moments.of_summary(given)):
            return found
        if self.fitted.groups and given.groups:
            for ours, theirs in zip(self.fitted.groups.factors, given.groups.factors, strict=True):
                if found := self._in_levels(ours, theirs, self.fitted.drift + given.drift):
                    return found
        return None

    def matches_imprint(self, fitted: Summary) -> bool:
        found = imprint(self.rows)
        if found is None or same_rows(fitted, found):
            return True
        times = [] if self.rows.times is None else [0.0]
        errors = np.concatenate([self._inherited.spread, times, self._inherited.columns[-1:]])
        return same_rows(fitted, found, errors)

    @cached_property
    def _inherited(self) -> InheritedErrors:
        return InheritedErrors.of(self.design, occurring(self.rows), OF_VALUE)

    def _in_columns(self, theirs: Moments) -> str | None:
        ours = Moments.of_summary(self.fitted)
        if not ours.has_weight_of(theirs):
            return self._blame([])
        found = ours.differing(theirs, self.rows, 0.0)
        found = found and ours.differing(theirs, self.rows, self._inherited.columns)
        return self._blame([self._suspects[column] for column in found]) if found else None

    def _in_levels(self, ours: LevelSummary, theirs: LevelSummary, drift: float) -> str | None:
        grouping = ours.grouping
        labels = f"the labels of {grouping.name!r}"
        levels, places = united(theirs.levels, ours.levels)
        if not len(levels) == len(ours.levels) == len(theirs.levels):
            return f"{grouping.name!r} has other levels"
        if not np.array_equal(ours.counts, theirs.counts[places]):
            return f"the levels of {grouping.name!r} have other numbers of rows"

        effects = [[repr(name)] for name in grouping.columns]
        if grouping.intercept:
            effects[0] = []
        suspects = [*effects, [], *self._suspects]
        theirs = replace(theirs, triangles=theirs.triangles[places], between=theirs.between[places])
        if not differing_products(self.fitted, drift, ours, theirs, np.zeros(len(suspects))):
            return None
        errors = np.concatenate([self._inherited.effects[grouping], [0.0], self._inherited.columns])
        found = differing_products(self.fitted, drift, ours, theirs, errors)
        return self._blame([*(suspects[column] for column in found), [labels]]) if found else None

    @property
    def _suspects(self) -> list[list[str]]:
        """What each column of [X y] is made from."""
        offset = [] if self.rows.offset is None else ["the offset"]
        response = [repr(self.design.response), *offset]
        return [*([repr(name)] for name in self.design.names), response]

    def _blame(self, suspects: Sequence[Sequence[str]]) -> str:
        """Every sum is weighted, so no sum can clear the weights or the counts."""
        names = list(dict.fromkeys(name for each in suspects for name in each))
        if self.fitted.has_weights or self.rows.weights is not None:
            names.append("the weights")
        if self.rows.counts is not None:
            names.append("the counts")
        *others, last = names
        return (
            f"they differ in {', '.join(others)} or {last}" if others else f"they differ in {last}"
        )
