"""What a model asks of the data, if a summary of the rows is not enough for it."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Needs:
    """A model that has needs is given its rows, in memory.

    Attributes:
        model: its name, for messages.
        spread: terms such as "x + g", whose columns it wants beside X.
        times: whether it wants each row's place in the data.
    """

    model: str
    spread: str | None = None
    times: bool = False

    def review(self, weights: Any, counts: Any) -> None:
        if self.times and not (weights is None and counts is None):
            role = "counts" if weights is None else "weights"
            raise ValueError(
                f"{self.model} takes each row as one step in time, so it cannot use {role}. "
                "Leave them out."
            )
