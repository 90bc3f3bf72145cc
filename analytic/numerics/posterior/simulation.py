"""What a caller asks of a twin that simulates."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

# What a posterior needs, beyond its prior and the summary, to be made again without simulating.
# The values are arrays, or what JSON can hold.
type State = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Simulation:
    """How long to run.

    Attributes:
        tolerance: stop once the Monte Carlo error of every mean is below this share of its sd.
        max_sweeps: the cap over all chains. None sets it from the cost of a sweep.
        progress: whether to show a bar. None shows one when the run takes long.
        min_sweeps: how many to run before the first look at the errors.
        saved: the state of an earlier run, to be used instead of sampling.
    """

    seed: int = 0
    tolerance: float = 0.01
    max_sweeps: float | None = None
    progress: bool | None = None
    min_sweeps: int = 4000
    saved: State | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.tolerance, Real) and 0 < float(self.tolerance) < 1):
            raise ValueError(f"tolerance must lie between 0 and 1; got {self.tolerance!r}.")
        cap = self.max_sweeps
        if cap is not None and not (
            isinstance(cap, Real) and float(cap).is_integer() and cap >= 100
        ):
            raise ValueError(f"max_sweeps must be a whole number, at least 100; got {cap!r}.")
        if not (hasattr(self.seed, "__index__") and self.seed >= 0):
            raise ValueError(f"seed must be a whole number, zero or more; got {self.seed!r}.")
