"""What a Gibbs run keeps, which is also what a saved fit holds of it, and what it lacks."""

from dataclasses import dataclass
from typing import Self

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.posterior.simulation import State


@dataclass(frozen=True, eq=False)
class Chains:
    """The kept log variances, as (draw, chain, coefficient) and (draw, chain)."""

    log_local: Array
    log_shared: Array
    sweeps: int

    def state(self) -> State:
        return {"log_local": self.log_local, "log_shared": self.log_shared, "sweeps": self.sweeps}

    @classmethod
    def restore(cls, state: State, coefficients: int) -> Self:
        log_local, log_shared = state["log_local"], state["log_shared"]
        if log_shared.ndim != 2 or log_local.shape != (*log_shared.shape, coefficients):
            raise IndexError("the chains do not fit the design")
        return cls(log_local, log_shared, int(state["sweeps"]))


@dataclass(frozen=True)
class Shortfall:
    """How many times more draws a result needs, and what is wrong with it if that exceeds one.

    `kept` is how many sweeps must be kept for enough of them to fall in a light mode.
    """

    factor: float
    reason: str
    kept: float = 0.0
