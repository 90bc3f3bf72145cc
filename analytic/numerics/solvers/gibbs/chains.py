"""What a Gibbs run keeps, which is also what a saved fit holds of it."""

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
