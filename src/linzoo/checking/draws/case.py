"""Some draws beside a twin: all that the test asks of either."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import pandas as pd

from linzoo.analytic.numerics import Draws
from linzoo.checking import thresholds
from linzoo.checking.draws import comparisons
from linzoo.checking.draws.gaps import Batch, gaps
from linzoo.checking.draws.wild import View
from linzoo.checking.verdict import Shown, Tested
from linzoo.mcmc.traces import Trace

MIN_REFERENCE_DRAWS, REFERENCE_PER_PILOT = 2000, 8


class Case(ABC):
    """Each kind of twin has a subclass.

    Attributes:
        tolerance: the share of an sd to which the twin's own Monte Carlo error is held.
        draws: the trace's draws under the twin's names, chain after chain.
        scales: the quantities that a missing Jacobian would shift.
    """

    tested: ClassVar[Tested]
    title: str
    tolerance: float
    trace: Trace
    draws: Draws
    known: comparisons.Quantities
    shown: Shown
    scales: Sequence[str] = ()

    @abstractmethod
    def views(self) -> list[View]:
        """Where to look for wild draws. Many values blunt that test, so the fewest come first."""

    def batches(self) -> Iterator[Batch]:
        return comparisons.batches(self.known)

    def swap(self, failed: pd.DataFrame) -> str | None:
        """Which values are in each other's places, if putting them back mends everything."""
        return None

    def compare(self) -> list[tuple[Any, ...]]:
        """The rows of the table."""
        rows: list[tuple[Any, ...]] = []
        for batch in self.batches():
            if batch.quantity:
                scores = gaps(batch, self.trace.shape[0], self.tolerance)
                columns = batch.quantity, batch.statistic, batch.exact, batch.sampled, *scores
                rows += zip(*columns, strict=True)
        return rows


def reference_sizes(values: int, affordable: int = thresholds.REFERENCE_DRAWS) -> tuple[int, int]:
    """How many reference draws to take, and how many for a pilot that only chooses a metric."""
    count = min(thresholds.REFERENCE_DRAWS, thresholds.REFERENCE_NUMBERS // values, affordable)
    count = max(count, MIN_REFERENCE_DRAWS)
    count -= count % thresholds.REFERENCE_BATCHES
    return count, count // REFERENCE_PER_PILOT
